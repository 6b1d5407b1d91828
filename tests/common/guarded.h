/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef TESTS_GUARDED_H
#define TESTS_GUARDED_H

#include <stdbool.h>
#include <stddef.h>

#define GUARDED_AREAS 16
#define GUARDED_ROOM (16 << 20)

/*
 * `size` bytes that touch an inaccessible page, before them or after them. The next call for the
 * same area hands out the same memory.
 */
void *guarded(unsigned int area, size_t size, bool at_end);

#endif
