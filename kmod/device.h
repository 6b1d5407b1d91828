/* SPDX-License-Identifier: GPL-2.0-only */
/* A device's file: the handles of its mappings, and the commands on them. */
#ifndef TM_DEVICE_H
#define TM_DEVICE_H

#include "command.h"

int tm_device_open(struct tm_call *call);

#endif
