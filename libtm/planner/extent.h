/* SPDX-License-Identifier: MIT */
/* What the caller's buffers mean: checked, in order, and with aliases folded into their roots. */
#ifndef LIBTM_PLANNER_EXTENT_H
#define LIBTM_PLANNER_EXTENT_H

#include <libtm/plan.h>

#include "libtm/base/util.h"

/* A public call's arguments. */
struct input {
	const struct tm_plan_buffer *buffers;
	size_t count;
	struct tm_plan_opts opts; /* its alignment is at least 1 */
	/*
	 * The buffers themselves, or if any is an alias, a copy. There a root's lifetime and alignment
	 * also serve its aliases, each of which has size 0 and the root as its parent.
	 */
	const struct tm_plan_buffer *extents;
	struct tm_plan_buffer *copy;
	uint32_t *births; /* the extents that take room, by `lower` */
	uint32_t birth_count;
	bool has_fixed;
};

/* Checks them. After 0, the caller frees the input. */
int tmi_plan_read(struct input *input, const struct tm_plan_buffer *buffers, size_t count,
		  const struct tm_plan_opts *opts, const uint64_t *offsets);
void tmi_plan_input_free(struct input *input);

/* Fails if two of the births that are live together overlap at these offsets, which are aligned. */
int tmi_plan_check_overlap(const struct input *input, const uint64_t *offsets);

static inline uint64_t common_divisor(uint64_t a, uint64_t b)
{
	if (b && !(b & (b - 1)))
		return (a | b) & -(a | b);
	while (b) {
		const uint64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/* Makes *alignment a multiple of `other` too, unless that is too large. */
static inline bool join_alignment(uint64_t *alignment, uint64_t other)
{
	if (likely(other <= 1 || other == *alignment))
		return true;
	return !__builtin_mul_overflow(*alignment / common_divisor(*alignment, other), other,
				       alignment) &&
	       *alignment <= TM_PLAN_MAX_BYTES;
}

/* `multiple` is at least 1, and TM_PLAN_MAX_BYTES rules out overflow. */
static inline uint64_t round_up_to(uint64_t value, uint64_t multiple)
{
	if (unlikely(multiple & (multiple - 1)))
		return (value + multiple - 1) / multiple * multiple;
	return (value + multiple - 1) & ~(multiple - 1);
}

static inline uint64_t excess_over(uint64_t value, uint64_t multiple)
{
	return unlikely(multiple & (multiple - 1)) ? value % multiple : value & (multiple - 1);
}

static inline uint64_t padded_size(const struct input *input, const struct tm_plan_buffer *extent)
{
	return round_up_to(extent->size, input->opts.alignment);
}

/* Of an extent that is no alias. 0 if it is too large, which tmi_plan_read() refuses. */
static inline uint64_t full_alignment(const struct input *input,
				      const struct tm_plan_buffer *extent)
{
	uint64_t alignment = input->opts.alignment;

	return join_alignment(&alignment, extent->alignment) ? alignment : 0;
}

#endif
