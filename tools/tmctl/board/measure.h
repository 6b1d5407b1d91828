/* SPDX-License-Identifier: MIT */
#ifndef TMCTL_BOARD_MEASURE_H
#define TMCTL_BOARD_MEASURE_H

#include <jansson.h>

#include <libtm/tm.h>

/*
 * Allocates a tensor of `opts->reserve` bytes, checks it, and adds its figures to `row`. Returns
 * NULL, or what went wrong. `allocated` is set once the memory has been had.
 */
const char *measure_memory(const struct tm_allocator_opts *opts, struct tm_device *device,
			   json_t *row, bool *allocated);

#endif
