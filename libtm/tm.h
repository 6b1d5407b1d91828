/* SPDX-License-Identifier: MIT */
/* libtm: tensor memory for Linux. core.h states the conventions that every call follows. */
#ifndef LIBTM_TM_H
#define LIBTM_TM_H

#include <libtm/core.h>

#endif
