// SPDX-License-Identifier: MIT
/* Validation. A descriptor is a plain struct, and may come from another process. */
#include <math.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

int tmi_fail_too_large(int rank, const int64_t *dims)
{
	return tmi_fail(EOVERFLOW, "a tensor of shape %s overflows a 63-bit size",
			tmi_shape_text(rank, dims).text);
}

int tmi_check_shape(enum tm_type type, enum tm_format format, int rank, const int64_t *dims)
{
	if (type < TM_BOOL || type >= TMI_TYPE_COUNT)
		return tmi_fail(EINVAL, "%d is not a type: give tm_desc_init() an enum tm_type",
				(int)type);
	if ((unsigned int)format >= TMI_FORMAT_COUNT)
		return tmi_fail(EINVAL, "%d is not a format: use an enum tm_format", (int)format);
	if (rank < TM_UNKNOWN || rank > TM_MAX_RANK)
		return tmi_fail(EINVAL, "rank %d is not between 0 and %d", rank, TM_MAX_RANK);
	if (format != TM_PLAIN && rank != TM_UNKNOWN && rank != tmi_formats[format].rank)
		return tmi_fail(EINVAL, "%s has %d dimensions, not %d", tm_format_name(format),
				tmi_formats[format].rank, rank);
	if (rank > 0 && !dims)
		return tmi_fail(EINVAL, "dims is NULL, but the rank is %d", rank);
	for (int axis = 0; axis < rank; axis++)
		if (dims[axis] < TM_UNKNOWN)
			return tmi_fail(EINVAL, "shape %s has a negative dimension",
					tmi_shape_text(rank, dims).text);
	return 0;
}

static int check_block(const struct tm_desc *desc)
{
	const struct tmi_format *format = &tmi_formats[desc->format];

	if (!is_power_of_two(desc->block))
		return tmi_fail(EINVAL, "a block of %u is not a power of two", desc->block);
	if (desc->block == 1 ? desc->block_axis != 0 : desc->block_axis >= desc->rank)
		return tmi_fail(EINVAL, "axis %u cannot be in blocks of %u at rank %d",
				desc->block_axis, desc->block, desc->rank);
	if (desc->rank <= 0)
		return 0;
	if (format->channel_block > 1 &&
	    (desc->block != format->channel_block || desc->block_axis != 1))
		return tmi_fail(EINVAL, "%s has C in blocks of %u: use NCHW for other blocks",
				tm_format_name(desc->format), format->channel_block);
	if (desc->block * tmi_type_bits[desc->type] < 8)
		return tmi_fail(EINVAL, "4-bit elements need blocks of at least 2, to fill a byte");
	return 0;
}

static int check_scale(const struct tm_desc *desc, float scale, int32_t zero_point)
{
	const unsigned int bits = MIN(tmi_type_bits[desc->type], 32);
	int64_t lowest = -(1LL << (bits - 1)), highest = -lowest - 1;

	if (!(scale > 0) || isinf(scale))
		return tmi_fail(EINVAL, "a quantisation scale of %g is not positive and finite",
				scale);
	if (tmi_type_is_float(desc->type)) {
		lowest = highest = 0;
	} else if (!tmi_type_is_signed(desc->type)) {
		highest -= lowest;
		lowest = 0;
	}
	if (zero_point < lowest || zero_point > highest)
		return tmi_fail(EINVAL, "a zero point of %d is outside %lld to %lld, for %s",
				zero_point, (long long)lowest, (long long)highest,
				tm_type_name(desc->type));
	return 0;
}

int tmi_desc_check_quant(const struct tm_desc *desc)
{
	const struct tm_quant *quant = &desc->quant;
	int err = 0;

	if (desc->type == TM_BOOL && tmi_desc_is_quantised(desc))
		return tmi_fail(EINVAL, "bool cannot be quantised");
	if (!quant->scales) {
		if (quant->zero_points || quant->axis)
			return tmi_fail(EINVAL, "per-axis quantisation needs its scales");
		if (quant->scale == 0 && !quant->zero_point)
			return 0;
		return check_scale(desc, quant->scale, quant->zero_point);
	}
	if (quant->scale != 0 || quant->zero_point)
		return tmi_fail(EINVAL, "quantisation is per tensor or per axis, not both");
	if (quant->axis < 0 || quant->axis >= desc->rank || desc->dims[quant->axis] < 0)
		return tmi_fail(EINVAL, "quantisation axis %d is not a known axis of %s",
				quant->axis, tmi_shape_text(desc->rank, desc->dims).text);
	for (int64_t i = 0; !err && i < desc->dims[quant->axis]; i++)
		err = check_scale(desc, quant->scales[i],
				  quant->zero_points ? quant->zero_points[i] : 0);
	return err;
}

static int check_size(const struct tm_desc *desc)
{
	uint64_t extent;

	if (!tmi_desc_is_known(desc))
		return desc->size ? tmi_fail(EINVAL, "an unknown shape cannot have a size") : 0;
	extent = tmi_desc_extent(desc);
	if (extent > INT64_MAX || desc->size > INT64_MAX || tmi_desc_count(desc) > INT64_MAX)
		return tmi_fail_too_large(desc->rank, desc->dims);
	if (extent > desc->size)
		return tmi_fail(EINVAL, "the strides reach %llu bytes, but the size is %llu",
				(unsigned long long)extent, (unsigned long long)desc->size);
	return 0;
}

int tm_desc_check(const struct tm_desc *desc)
{
	const int err = tmi_check_shape(desc->type, desc->format, desc->rank, desc->dims);

	if (err)
		return err;
	if (desc->gaps > TM_GAPS_FOREIGN)
		return tmi_fail(EINVAL, "gaps is %u: use an enum tm_gaps", desc->gaps);
	if (desc->reserved0[0] || desc->reserved0[1] || desc->reserved1[0] || desc->reserved1[1])
		return tmi_fail(EINVAL, "a reserved field is set: start from tm_desc_init()");
	return check_block(desc) ?: check_size(desc) ?: tmi_desc_check_quant(desc);
}

int tmi_desc_check_known_fully(const struct tm_desc *desc)
{
	const int err = tm_desc_check(desc);

	if (err || tmi_desc_is_known(desc))
		return err;
	return tmi_fail(ENODATA, "the shape %s is not known yet: set it first",
			desc->rank < 0 ? "(of unknown rank)" :
					 tmi_shape_text(desc->rank, desc->dims).text);
}
