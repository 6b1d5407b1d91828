// SPDX-License-Identifier: MIT
/* Slices, reshapes and permutations: other descriptors of the same memory. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

static __attribute__((cold, noinline)) int fail_outside(const struct tm_desc *desc,
							const int64_t *origin, const int64_t *dims)
{
	return tmi_fail(ERANGE, "a slice of %s at %s is outside the shape %s",
			tmi_shape_text(desc->rank, dims).text,
			tmi_shape_text(desc->rank, origin).text,
			tmi_shape_text(desc->rank, desc->dims).text);
}

/* For a box that is known to lie inside. */
static __attribute__((noinline)) int slice_any(const struct tm_desc *desc, const int64_t *origin,
					       const int64_t *dims, struct tm_desc *out,
					       uint64_t *offset)
{
	struct tm_desc view = *desc;

	if (desc->block > 1 && dims[desc->block_axis] &&
	    origin[desc->block_axis] & (desc->block - 1))
		return tmi_fail(EINVAL,
				"axis %u is stored in blocks: start the slice at a multiple of %u",
				desc->block_axis, desc->block);
	for (int axis = 0; axis < desc->rank; axis++)
		view.dims[axis] = dims[axis];
	if (desc->quant.scales)
		view.quant.scales += origin[desc->quant.axis];
	if (desc->quant.zero_points)
		view.quant.zero_points += origin[desc->quant.axis];
	view.gaps = TM_GAPS_FOREIGN;
	view.size = tmi_desc_extent(&view);
	*offset = !view.size ? 0 :
			       tmi_desc_origin(desc) + (uint64_t)tmi_desc_distance(desc, origin) -
				       tmi_desc_origin(&view);
	*out = view;
	return 0;
}

int tmi_desc_slice(const struct tm_desc *desc, const int64_t *origin, const int64_t *dims,
		   struct tm_desc *view, uint64_t *offset)
{
	uint64_t start = 0, size = tmi_type_bits[desc->type] / 8U, signs = 0;
	const int rank = desc->rank;

	if (unlikely(!origin || !dims) && rank)
		return tmi_fail(EINVAL, "a slice needs an origin and dimensions");
	for_each_axis(axis, rank) {
		const uint64_t first = (uint64_t)origin[axis], count = (uint64_t)dims[axis];
		const uint64_t stride = (uint64_t)desc->strides[axis];

		if (unlikely(!range_fits(first, count, (uint64_t)desc->dims[axis])))
			return fail_outside(desc, origin, dims);
		start += stride * first;
		size += stride * (count - 1);
		signs |= stride | (count - 1);
	}
	if (unlikely(signs > INT64_MAX || desc->block > 1 || tmi_type_bits[desc->type] < 8 ||
		     desc->quant.scales || tmi_desc_holds(view, dims)))
		return slice_any(desc, origin, dims, view, offset);
	*view = *desc;
	tmi_desc_set_head(view, tmi_desc_head(desc->type, desc->format, rank, TM_GAPS_FOREIGN));
	for_each_axis(axis, rank)
		view->dims[axis] = dims[axis];
	view->size = size;
	*offset = start;
	return 0;
}

int tm_desc_slice(const struct tm_desc *desc, const int64_t *origin, const int64_t *dims,
		  struct tm_desc *out, uint64_t *offset)
{
	return tmi_desc_check_known(desc) ?: tmi_desc_slice(desc, origin, dims, out, offset);
}

/* Copies the shape into `view`, with the unknown dimension worked out. */
static int complete_shape(const struct tm_desc *desc, int rank, const int64_t *dims,
			  struct tm_desc *view)
{
	const uint64_t count = tmi_desc_count(desc);
	uint64_t known = 1;
	int unknown = -1, unknowns = 0;

	memset(view->dims, 0, sizeof(view->dims));
	memset(view->strides, 0, sizeof(view->strides));
	view->rank = (int8_t)rank;
	for (int axis = 0; axis < rank; axis++) {
		view->dims[axis] = dims[axis];
		if (dims[axis] == TM_UNKNOWN) {
			unknown = axis;
			unknowns++;
		} else {
			known = tmi_multiply(known, (uint64_t)dims[axis]);
		}
	}
	if (rank == TM_UNKNOWN || unknowns > 1 || (unknowns && !known))
		return tmi_fail(EINVAL, "the new shape %s is ambiguous: give more of it",
				tmi_shape_text(rank, dims).text);
	if (unknowns) {
		view->dims[unknown] = (int64_t)(count / known);
		known *= count / known;
	}
	if (known != count)
		return tmi_fail(EINVAL, "the shape %s cannot hold exactly the %llu elements of %s",
				tmi_shape_text(rank, dims).text, (unsigned long long)count,
				tmi_shape_text(desc->rank, desc->dims).text);
	return 0;
}

/* The axis of `view` whose index is always that of `axis` in `desc`, or -1. */
static int surviving_axis(const struct tm_desc *desc, int axis, const struct tm_desc *view)
{
	uint64_t before = 1, seen = 1;

	for (int outer = 0; outer < axis; outer++)
		before *= (uint64_t)desc->dims[outer];
	for (int candidate = 0; candidate < view->rank; candidate++) {
		if (view->dims[candidate] == desc->dims[axis] &&
		    (seen == before || desc->dims[axis] == 1))
			return candidate;
		seen *= (uint64_t)view->dims[candidate];
	}
	return -1;
}

/* Deals each run of evenly spaced elements out to the new axes, from the innermost. */
static bool restride(const struct tm_desc *desc, struct tm_desc *view)
{
	int64_t run = 1, stride = tmi_desc_block_size(desc);
	int from = desc->rank - 1;

	for (int axis = view->rank - 1; axis >= 0; axis--) {
		const int64_t dim = view->dims[axis];

		if (!dim)
			return false;
		while (run != dim && (run < dim || run % dim)) {
			if (run == 1)
				stride = desc->strides[from];
			else if (desc->dims[from] > 1 &&
				 (uint64_t)desc->strides[from] != (uint64_t)stride * (uint64_t)run)
				return false;
			run *= desc->dims[from--];
		}
		view->strides[axis] = stride;
		stride = (int64_t)((uint64_t)stride * (uint64_t)dim);
		run = run == dim ? 1 : run / dim;
	}
	return true;
}

/* Blocks can be neither merged nor split, so the axes on each side of them reshape alone. */
static bool restride_blocks(const struct tm_desc *desc, struct tm_desc *view)
{
	const int axis = surviving_axis(desc, desc->block_axis, view);
	struct tm_desc rest = *desc;

	if (axis < 0)
		return false;
	rest.dims[desc->block_axis] = view->dims[axis] = 1;
	if (!restride(&rest, view))
		return false;
	view->block_axis = (uint8_t)axis;
	view->dims[axis] = desc->dims[desc->block_axis];
	view->strides[axis] = desc->strides[desc->block_axis];
	return true;
}

static bool restride_dense(const struct tm_desc *desc, struct tm_desc *view)
{
	struct tm_desc dense;

	if (tm_desc_init(&dense, desc->type, TM_PLAIN, view->rank, view->dims) ||
	    !tm_desc_is_dense(&dense))
		return false;
	dense.gaps = view->gaps;
	dense.size = view->size;
	dense.quant = view->quant;
	*view = dense;
	return true;
}

static __attribute__((noinline)) int reshape_any(const struct tm_desc *desc, int rank,
						 const int64_t *dims, struct tm_desc *out)
{
	struct tm_desc view = *desc;
	int err = tmi_check_shape(desc->type, TM_PLAIN, rank, dims);
	bool done;

	if (!err)
		err = complete_shape(desc, rank, dims, &view);
	if (err)
		return err;
	view.format = TM_PLAIN;
	if (desc->quant.scales) {
		view.quant.axis = surviving_axis(desc, desc->quant.axis, &view);
		if (view.quant.axis < 0)
			return tmi_fail(
				EINVAL,
				"axis %d has a scale for each index: keep it in the new shape",
				desc->quant.axis);
	}
	if (desc->block == 1 && tmi_type_bits[desc->type] >= 8 && tmi_desc_count(desc))
		done = restride(desc, &view);
	else
		done = (tm_desc_is_dense(desc) && restride_dense(desc, &view)) ||
		       (desc->block > 1 && tmi_desc_count(desc) && restride_blocks(desc, &view));
	if (!done)
		return tmi_fail(ENOTSUP, "no strides show this %s as %s: copy it to a dense tensor",
				tmi_shape_text(desc->rank, desc->dims).text,
				tmi_shape_text(rank, view.dims).text);
	*out = view;
	return 0;
}

/* The usual case: a run of elements gets a shape that has no zero in it. */
static int reshape_run(const struct tm_desc *desc, int rank, const int64_t *dims,
		       struct tm_desc *view)
{
	uint64_t stride = tmi_type_bits[desc->type] / 8U, known = stride, rest = 1;
	const uint64_t size = desc->size;
	const struct tm_quant quant = { .scale = desc->quant.scale,
					.zero_point = desc->quant.zero_point };
	bool unknown = false;

	if (unlikely((unsigned int)rank > TM_MAX_RANK || !dims || tmi_desc_holds(view, dims)))
		return reshape_any(desc, rank, dims, view);
	for_each_axis(axis, rank) {
		if (unlikely(dims[axis] == TM_UNKNOWN) && !unknown)
			unknown = true;
		else if (unlikely(__builtin_mul_overflow(known, (uint64_t)dims[axis], &known)))
			return reshape_any(desc, rank, dims, view);
	}
	if (unknown && known)
		rest = size / known;
	if (unlikely(known * rest != size))
		return reshape_any(desc, rank, dims, view);
	tmi_desc_start(view, tmi_desc_head(desc->type, TM_PLAIN, rank, desc->gaps), 1, 0);
	view->size = size;
	view->quant.scale = quant.scale;
	view->quant.zero_point = quant.zero_point;
	for_each_axis_outwards(axis, rank) {
		const uint64_t dim = dims[axis] == TM_UNKNOWN ? rest : (uint64_t)dims[axis];

		view->dims[axis] = (int64_t)dim;
		view->strides[axis] = (int64_t)stride;
		stride *= dim;
	}
	return 0;
}

int tmi_desc_reshape(const struct tm_desc *desc, int rank, const int64_t *dims,
		     struct tm_desc *view)
{
	if (likely(!desc->quant.scales && tmi_desc_is_one_run(desc)))
		return reshape_run(desc, rank, dims, view);
	return reshape_any(desc, rank, dims, view);
}

int tm_desc_reshape(const struct tm_desc *desc, int rank, const int64_t *dims, struct tm_desc *out)
{
	const uint64_t bytes = tmi_desc_dense_bytes(desc);

	if (likely(bytes && bytes == desc->size))
		return reshape_run(desc, rank, dims, out);
	return tmi_desc_check_unusual(desc) ?: tmi_desc_reshape(desc, rank, dims, out);
}

static inline bool lists_each_axis(const int *order, int rank)
{
	unsigned int seen = 0, all = 0;

	if (!order)
		return !rank;
	for_each_axis(axis, rank) {
		all |= (unsigned int)order[axis];
		seen |= 1u << (order[axis] & 31);
	}
	return all < 32 && seen == (1u << rank) - 1;
}

static int place_in(const int *order, int axis)
{
	int place = 0;

	while (order[place] != axis)
		place++;
	return place;
}

static __attribute__((noinline)) int permute_in_place(struct tm_desc *desc, const int *order)
{
	const struct tm_desc before = *desc;

	return tmi_desc_permute(&before, order, desc);
}

int tmi_desc_permute(const struct tm_desc *desc, const int *order, struct tm_desc *view)
{
	const int rank = desc->rank;

	if (unlikely(view == desc))
		return permute_in_place(view, order);
	if (unlikely(!lists_each_axis(order, rank)))
		return tmi_fail(EINVAL, "the order must list each of the %d axes once", rank);
	*view = *desc;
	tmi_desc_set_head(view, tmi_desc_head(desc->type, TM_PLAIN, rank, desc->gaps));
	for_each_axis(axis, rank) {
		view->dims[axis] = desc->dims[order[axis]];
		view->strides[axis] = desc->strides[order[axis]];
	}
	if (unlikely(desc->block > 1))
		view->block_axis = (uint8_t)place_in(order, desc->block_axis);
	if (unlikely(desc->quant.scales))
		view->quant.axis = place_in(order, desc->quant.axis);
	return 0;
}

int tm_desc_permute(const struct tm_desc *desc, const int *order, struct tm_desc *out)
{
	return tmi_desc_check_known(desc) ?: tmi_desc_permute(desc, order, out);
}
