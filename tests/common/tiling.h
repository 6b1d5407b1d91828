/* SPDX-License-Identifier: GPL-2.0-only */
/* Planning problems whose answer is known, and changes to a problem that keep its answer. */
#ifndef TESTS_TILING_H
#define TESTS_TILING_H

#include <libtm/plan.h>

/*
 * Buffers that fill `height` bytes at all times, so that only a plan with no gap is optimal.
 * Each one's `offset` is its place in such a plan. `live` is about how many are live at once.
 */
void make_tiling(struct tm_plan_buffer *buffers, size_t count, uint64_t height, unsigned int live,
		 uint64_t *seed);

void shuffle_buffers(struct tm_plan_buffer *buffers, size_t count, uint64_t *seed);

/* Runs time backwards. */
void mirror_buffers(struct tm_plan_buffer *buffers, size_t count);

#endif
