/* SPDX-License-Identifier: GPL-2.0-only */
/* /dev/tm itself. */
#ifndef TM_CONTROL_H
#define TM_CONTROL_H

int tm_control_init(void);
void tm_control_exit(void);

#endif
