// SPDX-License-Identifier: MIT
/* Equality, equivalence and density. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

#define HALF_A_BYTE INT64_MIN

/*
 * What index `x`, a power of two, adds to an offset. Blocks are powers of two, so any other index
 * adds the sum of what its bits add, and two layouts that agree on these agree everywhere.
 */
static int64_t step_to(const struct tm_desc *desc, int axis, int64_t x)
{
	const unsigned int block = tmi_desc_block_of(desc, axis);
	const int64_t bits = x * tmi_type_bits[desc->type];

	if (x >= block)
		return (x >> __builtin_ctz(block)) * desc->strides[axis];
	return bits < 8 ? HALF_A_BYTE : bits / 8;
}

static ALWAYS_INLINE bool match_axes(const struct tm_desc *a, const struct tm_desc *b, int *b_axes)
{
	const bool by_name = a->format && b->format && a->format != b->format;
	const int rank = a->rank;

	if (rank != b->rank)
		return false;
	if (rank < 0 && by_name)
		return tmi_format_match_axes(a->format, b->format, b_axes);
	for_each_axis(axis, rank) {
		const int other =
			by_name && axis < TMI_MOST_NAMED_AXES ?
				tmi_format_find_axis(b->format, tmi_formats[a->format].axes[axis]) :
				axis;

		if (other < 0 || a->dims[axis] != b->dims[other])
			return false;
		b_axes[axis] = other;
	}
	return true;
}

int tmi_desc_match_axes(const struct tm_desc *a, const struct tm_desc *b, int *b_axes)
{
	if (match_axes(a, b, b_axes))
		return 0;
	return tmi_fail(EINVAL, "%s %s and %s %s are not the same shape: %s",
			tm_format_name(a->format), tmi_shape_text(a->rank, a->dims).text,
			tm_format_name(b->format), tmi_shape_text(b->rank, b->dims).text,
			a->format && b->format ? "each lists its dimensions in its format's order" :
						 "plain axes are matched by position");
}

bool tmi_desc_same_quant(const struct tm_desc *a, const struct tm_desc *b, int b_axis)
{
	const struct tm_quant *x = &a->quant, *y = &b->quant;

	if (!x->scales || !y->scales)
		return x->scales == y->scales && x->scale == y->scale &&
		       x->zero_point == y->zero_point;
	if (y->axis != b_axis)
		return false;
	for (int64_t i = 0; i < a->dims[x->axis]; i++)
		if (x->scales[i] != y->scales[i] ||
		    (x->zero_points ? x->zero_points[i] : 0) !=
			    (y->zero_points ? y->zero_points[i] : 0))
			return false;
	return true;
}

/* All but the quantisation. The descriptors need not be valid. */
static inline bool same_layout(const struct tm_desc *a, const struct tm_desc *b)
{
	if (memcmp(a, b, offsetof(struct tm_desc, dims)) != 0 || a->rank > TM_MAX_RANK)
		return false;
	for (int axis = 0; axis < a->rank; axis++)
		if (a->dims[axis] != b->dims[axis] || a->strides[axis] != b->strides[axis])
			return false;
	return true;
}

/* Of two that are the same, one check will do. */
static ALWAYS_INLINE bool are_dense_twins(const struct tm_desc *a, const struct tm_desc *b)
{
	return likely(tmi_desc_is_identical(a, b)) && likely(tmi_desc_dense_bytes(a));
}

static __attribute__((noinline)) bool are_equal(const struct tm_desc *a, const struct tm_desc *b)
{
	return same_layout(a, b) && !tm_desc_check(a) && !tm_desc_check(b) &&
	       tmi_desc_same_quant(a, b, a->quant.axis);
}

bool tm_desc_equal(const struct tm_desc *a, const struct tm_desc *b)
{
	if (are_dense_twins(a, b))
		return true;
	return are_equal(a, b);
}

static bool steps_alike(const struct tm_desc *a, int axis, const struct tm_desc *b, int b_axis)
{
	if (likely((a->block | b->block) == 1))
		return a->strides[axis] == b->strides[b_axis];
	/* An empty tensor's strides may be anything, and overflow. */
	if (!tmi_desc_count(a))
		return true;
	for (int64_t x = 1; x < a->dims[axis] && x <= MAX(a->block, b->block); x *= 2)
		if (step_to(a, axis, x) != step_to(b, b_axis, x))
			return false;
	return true;
}

static __attribute__((noinline)) bool are_equivalent(const struct tm_desc *a,
						     const struct tm_desc *b)
{
	int b_axes[TM_MAX_RANK] = { 0 };

	if (a->type != b->type || tmi_desc_check_known(a) || tmi_desc_check_known(b) ||
	    !match_axes(a, b, b_axes) || !tmi_desc_same_quant(a, b, b_axes[a->quant.axis]))
		return false;
	for (int axis = 0; axis < a->rank; axis++)
		if (a->dims[axis] > 1 && !steps_alike(a, axis, b, b_axes[axis]))
			return !tmi_desc_count(a);
	return true;
}

bool tm_desc_equivalent(const struct tm_desc *a, const struct tm_desc *b)
{
	if (are_dense_twins(a, b))
		return true;
	return are_equivalent(a, b);
}

/* The bytes that `count` adjacent elements take. */
static int64_t bytes_of(const struct tm_desc *desc, uint64_t count)
{
	const unsigned int bits = tmi_type_bits[desc->type];

	if (bits >= 8)
		return (int64_t)MIN(tmi_multiply(count, bits / 8), INT64_MAX);
	return count == 1 ? HALF_A_BYTE : count % 2 ? INT64_MAX : (int64_t)(count / 2);
}

static __attribute__((noinline)) bool is_dense(const struct tm_desc *desc)
{
	uint64_t inner = 1;

	if (tmi_desc_check_unusual(desc))
		return false;
	if (!tmi_desc_count(desc))
		return true;
	for (int axis = desc->rank - 1; axis >= 0; axis--) {
		for (int64_t x = 1; x < desc->dims[axis] && x <= desc->block; x *= 2)
			if (step_to(desc, axis, x) != bytes_of(desc, inner * (uint64_t)x))
				return false;
		inner *= (uint64_t)desc->dims[axis];
	}
	return true;
}

bool tm_desc_is_dense(const struct tm_desc *desc)
{
	if (likely(tmi_desc_dense_bytes(desc)))
		return true;
	return is_dense(desc);
}

bool tmi_desc_can_serve_as(const struct tm_desc *have, const struct tm_desc *want)
{
	if (!tm_desc_equivalent(have, want) || have->size < want->size)
		return false;
	return have->gaps == TM_GAPS_PADDING || want->gaps == TM_GAPS_FOREIGN || !want->size ||
	       bytes_of(want, tmi_desc_count(want)) == (int64_t)want->size;
}
