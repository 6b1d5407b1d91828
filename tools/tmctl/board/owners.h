/* SPDX-License-Identifier: MIT */
#ifndef TMCTL_BOARD_OWNERS_H
#define TMCTL_BOARD_OWNERS_H

#include <jansson.h>

/*
 * The processes that hold something in the module, largest first: pid, uid, command, alive and
 * each counter. Root sees them all in debugfs, dead ones too; others see what /proc shows them.
 */
json_t *list_owners(void);

/* The counters of the whole machine, or NULL with errno set. Needs no access to /dev/tm. */
json_t *read_totals(void);

#endif
