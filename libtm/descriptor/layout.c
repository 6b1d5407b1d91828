// SPDX-License-Identifier: MIT
/* Making and changing descriptors. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

static __attribute__((noinline)) uint64_t padded_steps(const struct tm_desc *desc, int axis)
{
	const unsigned int multiple = tmi_formats[desc->format].last_multiple;
	const unsigned int block = tmi_desc_block_of(desc, axis);
	const uint64_t steps = tmi_desc_steps(desc, axis);

	return axis == desc->rank - 1 && multiple > block ? align_up(steps, multiple / block) :
							    steps;
}

int tmi_desc_lay_out(struct tm_desc *desc, uint64_t row_multiple, uint64_t height_multiple)
{
	const int rank = desc->rank, row_axis = tmi_desc_row_axis(desc);
	const unsigned int last_multiple = tmi_formats[desc->format].last_multiple;
	const bool is_grouped = (desc->block | last_multiple) > 1;
	uint64_t stride = tmi_desc_block_size(desc);
	int64_t before[TM_MAX_RANK];
	bool empty = false;

	memcpy(before, desc->strides, sizeof(before));
	for_each_axis_outwards(axis, rank) {
		uint64_t steps = (uint64_t)desc->dims[axis];

		if (unlikely(is_grouped))
			steps = padded_steps(desc, axis);
		if (axis == row_axis) {
			stride = tmi_round_up(stride, row_multiple);
			steps = tmi_round_up(steps, height_multiple);
		}
		desc->strides[axis] = (int64_t)stride;
		if (likely(steps))
			stride = tmi_multiply(stride, steps);
		else
			empty = true;
	}
	if (row_axis < 0)
		stride = tmi_multiply(tmi_round_up(stride, row_multiple), height_multiple);
	/* A byte holds two 4-bit elements, so their count can overflow before the size does. */
	if (stride > INT64_MAX || (stride > INT64_MAX / 2 && tmi_desc_count(desc) > INT64_MAX)) {
		memcpy(desc->strides, before, sizeof(before));
		return tmi_fail_too_large(rank, desc->dims);
	}
	tmi_desc_set_head(desc, tmi_desc_head(desc->type, desc->format, rank, TM_GAPS_PADDING));
	desc->size = empty ? 0 : stride;
	return 0;
}

static __attribute__((noinline)) int init_in_general(struct tm_desc *desc, enum tm_type type,
						     enum tm_format format, int rank,
						     const int64_t *dims)
{
	struct tm_desc made = { .type = type, .format = format, .rank = (int8_t)rank, .block = 1 };
	int err = tmi_check_shape(type, format, rank, dims);

	if (err)
		return err;
	for (int axis = 0; axis < rank; axis++)
		made.dims[axis] = dims[axis];
	if (rank > 0 && tmi_formats[format].channel_block > 1) {
		made.block = tmi_formats[format].channel_block;
		made.block_axis = 1;
	} else if (rank > 0 && tmi_type_bits[type] == 4) {
		made.block = 2;
		made.block_axis = (uint8_t)(rank - 1);
	}
	if (tmi_desc_is_known(&made))
		err = tmi_desc_lay_out(&made, 1, 1);
	if (!err)
		*desc = made;
	return err;
}

/* For whole-byte elements, and dimensions that are known to give a size. */
static ALWAYS_INLINE void pack(struct tm_desc *desc, enum tm_type type, int rank,
			       const int64_t *dims)
{
	uint64_t stride = tmi_type_bits[type] / 8U;

	for_each_axis_outwards(axis, rank) {
		const int64_t dim = dims[axis];

		desc->dims[axis] = dim;
		desc->strides[axis] = (int64_t)stride;
		stride *= (uint64_t)dim;
	}
	desc->size = stride;
}

int tm_desc_init(struct tm_desc *desc, enum tm_type type, enum tm_format format, int rank,
		 const int64_t *dims)
{
	uint64_t count = 1;

	/* The usual descriptor is made for every tensor, so it is written in place and only once. */
	if (unlikely(type - 1u >= TM_F8E5M2 || (unsigned int)format >= TMI_FORMAT_COUNT ||
		     (unsigned int)rank > TM_MAX_RANK || (!dims && rank) ||
		     tmi_desc_holds(desc, dims) || !(tmi_formats[format].dense_ranks >> rank & 1)))
		return init_in_general(desc, type, format, rank, dims);
	for_each_axis(axis, rank) {
		if (unlikely(__builtin_mul_overflow(count, (uint64_t)dims[axis], &count)))
			return init_in_general(desc, type, format, rank, dims);
	}
	if (unlikely((count - 1) >> 59))
		return init_in_general(desc, type, format, rank, dims);

	tmi_desc_start(desc, tmi_desc_head(type, format, rank, TM_GAPS_PADDING), 1, 0);
	pack(desc, type, rank, dims);
	return 0;
}

static __attribute__((noinline)) int set_any_type(struct tm_desc *desc, enum tm_type type)
{
	const struct tm_quant quant = desc->quant;
	const bool same = type == desc->type;
	int64_t dims[TM_MAX_RANK];
	int err;

	/* Dimensions that lie in the descriptor itself would send tm_desc_init() the long way. */
	memcpy(dims, desc->dims, sizeof(dims));
	err = tm_desc_check(desc) ?: tm_desc_init(desc, type, desc->format, desc->rank, dims);
	if (!err && same)
		desc->quant = quant;
	return err;
}

/* The strides of the usual descriptor only grow or shrink with its elements. */
int tm_desc_set_type(struct tm_desc *desc, enum tm_type type)
{
	const uint64_t bytes = tmi_desc_usual_bytes(desc);
	const int rank = desc->rank;

	if (unlikely((bytes - 1) >> 59 || type - 1u >= TM_F8E5M2 ||
		     !tmi_formats[desc->format].dense_ranks))
		return set_any_type(desc, type);
	tmi_desc_set_head(desc, tmi_desc_head(type, desc->format, rank, TM_GAPS_PADDING));
	pack(desc, type, rank, desc->dims);
	return 0;
}

int tm_desc_set_format(struct tm_desc *desc, enum tm_format format)
{
	int new_axes[TM_MAX_RANK] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	int64_t dims[TM_MAX_RANK];
	struct tm_quant quant = desc->quant;
	int err = tm_desc_check(desc) ?: tmi_check_shape(desc->type, format, TM_UNKNOWN, NULL);

	if (err)
		return err;
	if (desc->format && format && !tmi_format_match_axes(desc->format, format, new_axes))
		return tmi_fail(EINVAL, "%s and %s have different axes: go by way of TM_PLAIN",
				tm_format_name(desc->format), tm_format_name(format));
	for (int axis = 0; axis < desc->rank; axis++)
		dims[new_axes[axis]] = desc->dims[axis];
	if (quant.scales)
		quant.axis = new_axes[quant.axis];
	err = tm_desc_init(desc, desc->type, format, desc->rank, dims);
	if (!err)
		desc->quant = quant;
	return err;
}

static __attribute__((noinline)) int set_any_shape(struct tm_desc *desc, int rank,
						   const int64_t *dims)
{
	const struct tm_quant quant = desc->quant;
	int err = tm_desc_check(desc) ?: tmi_check_shape(desc->type, desc->format, rank, dims);

	if (err)
		return err;
	if (quant.scales && (quant.axis >= rank || dims[quant.axis] != desc->dims[quant.axis]))
		return tmi_fail(EINVAL, "axis %d has a scale for each index, so it must stay %lld",
				quant.axis, (long long)desc->dims[quant.axis]);
	err = tm_desc_init(desc, desc->type, desc->format, rank, dims);
	if (!err)
		desc->quant = quant;
	return err;
}

int tm_desc_set_shape(struct tm_desc *desc, int rank, const int64_t *dims)
{
	if (likely(tmi_desc_usual_bytes(desc)))
		return tm_desc_init(desc, desc->type, desc->format, rank, dims);
	return set_any_shape(desc, rank, dims);
}

int tm_desc_set_block(struct tm_desc *desc, int axis, unsigned int block)
{
	struct tm_desc made = *desc;
	int err = tmi_desc_check_known(desc);

	if (err)
		return err;
	if (axis < 0 || axis >= desc->rank || !is_power_of_two(block) || block > 128)
		return tmi_fail(
			EINVAL,
			"blocks of %u on axis %d of %d: give an axis and a power of two up to 128",
			block, axis, desc->rank);
	made.block = (uint8_t)block;
	made.block_axis = block > 1 ? (uint8_t)axis : 0;
	err = tmi_desc_lay_out(&made, 1, 1) ?: tm_desc_check(&made);
	if (!err)
		*desc = made;
	return err;
}

int tm_desc_set_strides(struct tm_desc *desc, const int64_t *strides, enum tm_gaps gaps)
{
	struct tm_desc made = *desc;
	int err = tmi_desc_check_known(desc);

	if (err)
		return err;
	if ((unsigned int)gaps > TM_GAPS_FOREIGN)
		return tmi_fail(EINVAL, "gaps is %d: use an enum tm_gaps", (int)gaps);
	if (desc->rank && !strides)
		return tmi_fail(EINVAL, "strides is NULL, but the rank is %d", desc->rank);
	for (int axis = 0; axis < desc->rank; axis++)
		made.strides[axis] = strides[axis];
	made.gaps = gaps;
	made.size = tmi_desc_extent(&made);
	/* The last row is padded like the others. */
	for (int axis = 0; made.size && gaps == TM_GAPS_PADDING && axis < desc->rank; axis++)
		made.size = MAX(made.size, tmi_multiply(tmi_magnitude(strides[axis]),
							tmi_desc_steps(desc, axis)));
	err = tm_desc_check(&made);
	if (!err)
		*desc = made;
	return err;
}

int tm_desc_set_quant(struct tm_desc *desc, const struct tm_quant *quant)
{
	struct tm_desc made = *desc;
	int err;

	made.quant = quant ? *quant : (struct tm_quant){ 0 };
	if (quant && !tmi_desc_is_quantised(&made))
		return tmi_fail(EINVAL, "the quantisation has no scale: pass NULL to remove it");
	err = tm_desc_check(&made);
	if (!err)
		*desc = made;
	return err;
}
