// SPDX-License-Identifier: MIT
/* Counts, sizes, dimensions and offsets. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

bool tmi_desc_is_known(const struct tm_desc *desc)
{
	for (int axis = 0; axis < desc->rank; axis++)
		if (desc->dims[axis] < 0)
			return false;
	return desc->rank >= 0;
}

uint64_t tmi_desc_count(const struct tm_desc *desc)
{
	uint64_t count = 1;

	for (int axis = 0; axis < desc->rank; axis++)
		count = tmi_multiply(count, (uint64_t)desc->dims[axis]);
	return count;
}

static uint64_t reach_of(const struct tm_desc *desc, int axis)
{
	return tmi_multiply(tmi_desc_steps(desc, axis) - 1, tmi_magnitude(desc->strides[axis]));
}

uint64_t tmi_desc_extent(const struct tm_desc *desc)
{
	uint64_t extent = tmi_desc_block_size(desc);

	for (int axis = 0; axis < desc->rank; axis++) {
		if (!desc->dims[axis])
			return 0;
		if (__builtin_add_overflow(extent, reach_of(desc, axis), &extent))
			extent = UINT64_MAX;
	}
	return extent;
}

uint64_t tmi_desc_origin(const struct tm_desc *desc)
{
	uint64_t origin = 0;

	for (int axis = 0; axis < desc->rank; axis++) {
		if (!desc->dims[axis])
			return 0;
		if (desc->strides[axis] < 0)
			origin += reach_of(desc, axis);
	}
	return origin;
}

int64_t tmi_desc_distance(const struct tm_desc *desc, const int64_t *index)
{
	int64_t distance = 0;

	for (int axis = 0; axis < desc->rank; axis++) {
		const unsigned int block = tmi_desc_block_of(desc, axis);

		distance += (index[axis] >> __builtin_ctz(block)) * desc->strides[axis] +
			    (index[axis] & (block - 1)) * tmi_type_bits[desc->type] / 8;
	}
	return distance;
}

bool tmi_format_match_axes(enum tm_format a, enum tm_format b, int *b_axes)
{
	for (int axis = 0; axis < tmi_formats[a].rank; axis++) {
		b_axes[axis] = tmi_format_find_axis(b, tmi_formats[a].axes[axis]);
		if (b_axes[axis] < 0)
			return false;
	}
	return tmi_formats[a].rank == tmi_formats[b].rank;
}

int tm_desc_axis(const struct tm_desc *desc, char name)
{
	const int upper = tmi_ascii_upper(name);
	const int err = tm_desc_check(desc);
	const int axis = err ?: tmi_format_find_axis(desc->format, upper == 'K' ? 'N' : upper);

	if (err || axis >= 0)
		return axis;
	return tmi_fail(ENOENT, "the format %s has no axis called '%c'",
			tm_format_name(desc->format), name);
}

static __attribute__((noinline)) int count_any(const struct tm_desc *desc, uint64_t *out)
{
	const int err = tmi_desc_check_unusual(desc);

	if (!err)
		*out = tmi_desc_count(desc);
	return err;
}

int tm_desc_count(const struct tm_desc *desc, uint64_t *out)
{
	const uint64_t bytes = tmi_desc_dense_bytes(desc);

	if (unlikely(!bytes))
		return count_any(desc, out);
	*out = bytes >> __builtin_ctz(tmi_type_bits[desc->type] / 8U);
	return 0;
}

int tm_desc_size(const struct tm_desc *desc, uint64_t *out)
{
	const int err = tmi_desc_check_known(desc);

	if (!err)
		*out = desc->size;
	return err;
}

static __attribute__((noinline)) int find_any_dim(const struct tm_desc *desc, int axis,
						  int64_t *out)
{
	const int err = tmi_check_shape(desc->type, desc->format, desc->rank, desc->dims);

	if (err)
		return err;
	if (desc->rank == TM_UNKNOWN)
		return tmi_fail(ENODATA, "the rank is not known yet: set the shape first");
	if (axis < 0 || axis >= desc->rank)
		return tmi_fail(ERANGE, "there is no axis %d in a shape of rank %d", axis,
				desc->rank);
	if (desc->dims[axis] == TM_UNKNOWN)
		return tmi_fail(ENODATA, "dimension %d is not known yet: set the shape first",
				axis);
	*out = desc->dims[axis];
	return 0;
}

int tm_desc_dim(const struct tm_desc *desc, int axis, int64_t *out)
{
	int64_t signs = 0;

	for_each_axis(any, TM_MAX_RANK)
		signs |= desc->dims[any];
	if (unlikely(signs < 0) || unlikely(!tmi_desc_usual_element(desc)) ||
	    unlikely((unsigned int)axis >= (uint8_t)desc->rank))
		return find_any_dim(desc, axis, out);
	*out = desc->dims[axis];
	return 0;
}

int tm_desc_dim32(const struct tm_desc *desc, int axis, int32_t *out)
{
	int64_t dim;
	const int err = tm_desc_dim(desc, axis, &dim);

	if (err)
		return err;
	if (dim > INT32_MAX)
		return tmi_fail(EOVERFLOW, "dimension %d is %lld, past 32 bits: use tm_desc_dim()",
				axis, (long long)dim);
	*out = (int32_t)dim;
	return 0;
}

static __attribute__((noinline)) int find_any_offset(const struct tm_desc *desc,
						     const int64_t *index, uint64_t *out)
{
	const int err = tmi_desc_check_known(desc);

	if (err)
		return err;
	for (int axis = 0; index && axis < desc->rank; axis++)
		if (index[axis] < 0 || index[axis] >= desc->dims[axis])
			return tmi_fail(ERANGE, "index %s is outside the shape %s",
					tmi_shape_text(desc->rank, index).text,
					tmi_shape_text(desc->rank, desc->dims).text);
	*out = tmi_desc_origin(desc) + (uint64_t)(index ? tmi_desc_distance(desc, index) : 0);
	return 0;
}

int tm_desc_offset(const struct tm_desc *desc, const int64_t *index, uint64_t *out)
{
	uint64_t offset = 0;

	if (unlikely(!index || !tmi_desc_dense_bytes(desc)))
		return find_any_offset(desc, index, out);
	for_each_axis(axis, desc->rank) {
		if (unlikely((uint64_t)index[axis] >= (uint64_t)desc->dims[axis]))
			return find_any_offset(desc, index, out);
		offset += (uint64_t)(index[axis] * desc->strides[axis]);
	}
	*out = offset;
	return 0;
}
