// SPDX-License-Identifier: MIT
/* Validation. A descriptor is a plain struct, and may come from another process. */
#include <float.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

#define RUN 32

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

/* A float's zero point is 0. */
const struct tmi_bounds tmi_zero_points[TMI_TYPE_COUNT] = {
	[TM_BOOL] = { 1, 0 }, /* none */
	[TM_I4] = { -8, 7 },
	[TM_U4] = { 0, 15 },
	[TM_I8] = { INT8_MIN, INT8_MAX },
	[TM_U8] = { 0, UINT8_MAX },
	[TM_I16] = { INT16_MIN, INT16_MAX },
	[TM_U16] = { 0, UINT16_MAX },
	[TM_I32] = { INT32_MIN, INT32_MAX },
	[TM_U32] = { 0, INT32_MAX },
	[TM_I64] = { INT32_MIN, INT32_MAX },
	[TM_U64] = { 0, INT32_MAX },
};

static inline int check_scale(const struct tm_desc *desc, float scale, int32_t zero_point)
{
	const struct tmi_bounds bounds = tmi_zero_points[desc->type];

	if (!tmi_is_scale(scale))
		return tmi_fail(EINVAL, "a quantisation scale of %g is not positive and finite",
				scale);
	if (!tmi_is_zero_point(desc->type, zero_point))
		return tmi_fail(EINVAL, "a zero point of %d is outside %d to %d, for %s",
				zero_point, bounds.lowest, bounds.highest,
				tm_type_name(desc->type));
	return 0;
}

/* Whether RUN scales are good. With a fixed count and no branch, the loops become vectors. */
static bool is_good_run(const struct tm_quant *quant, int64_t first, struct tmi_bounds bounds)
{
	const float *const scales = quant->scales + first;
	int32_t good = -1;

	for (int i = 0; i < RUN; i++)
		good &= -(scales[i] > 0) & -(scales[i] <= FLT_MAX);
	if (quant->zero_points) {
		const int32_t *const points = quant->zero_points + first;

		for (int i = 0; i < RUN; i++)
			good &= -(points[i] >= bounds.lowest) & -(points[i] <= bounds.highest);
	}
	return good;
}

static __attribute__((noinline)) int check_scales(const struct tm_desc *desc)
{
	const struct tmi_bounds bounds = tmi_zero_points[desc->type];
	const struct tm_quant *quant = &desc->quant;
	const int64_t count = desc->dims[quant->axis];
	int64_t i = 0;
	int err = 0;

	while (count - i >= RUN && is_good_run(quant, i, bounds))
		i += RUN;
	for (; !err && i < count; i++)
		err = check_scale(desc, quant->scales[i],
				  quant->zero_points ? quant->zero_points[i] : 0);
	return err;
}

static __attribute__((cold, noinline)) int fail_quant_axis(const struct tm_desc *desc)
{
	return tmi_fail(EINVAL, "quantisation axis %d is not a known axis of %s", desc->quant.axis,
			tmi_shape_text(desc->rank, desc->dims).text);
}

static int check_quant(const struct tm_desc *desc)
{
	const struct tm_quant *quant = &desc->quant;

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
		return fail_quant_axis(desc);
	return check_scales(desc);
}

/* Whether the shape is known, not empty and within the size, and no stride is negative. */
static ALWAYS_INLINE bool fits_forwards(const struct tm_desc *desc, unsigned int block_size,
					int block_shift)
{
	int64_t extent = block_size, count = 1, signs = 0, reach;

	for_each_axis(axis, desc->rank) {
		const int64_t last = (int64_t)((uint64_t)desc->dims[axis] - 1) >>
				     (axis == desc->block_axis ? block_shift : 0);

		signs |= desc->dims[axis] | last | desc->strides[axis];
		if (unlikely(__builtin_mul_overflow(count, desc->dims[axis], &count)) ||
		    unlikely(__builtin_mul_overflow(last, desc->strides[axis], &reach)) ||
		    unlikely(__builtin_add_overflow(extent, reach, &extent)))
			return false;
	}
	return signs >= 0 && (uint64_t)extent <= desc->size && desc->size <= INT64_MAX;
}

static int check_size(const struct tm_desc *desc)
{
	uint64_t extent;

	if (desc->block > 1 &&
	    fits_forwards(desc, tmi_desc_block_size(desc), __builtin_ctz(desc->block)))
		return 0;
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

static int check_fully(const struct tm_desc *desc)
{
	const int err = tmi_check_shape(desc->type, desc->format, desc->rank, desc->dims);

	if (err)
		return err;
	if (desc->gaps > TM_GAPS_FOREIGN)
		return tmi_fail(EINVAL, "gaps is %u: use an enum tm_gaps", desc->gaps);
	if (desc->reserved0[0] || desc->reserved0[1] || desc->reserved1[0] || desc->reserved1[1])
		return tmi_fail(EINVAL, "a reserved field is set: start from tm_desc_init()");
	return check_block(desc) ?: check_size(desc) ?: check_quant(desc);
}

int tmi_desc_check_known_fully(const struct tm_desc *desc)
{
	const int err = check_fully(desc);

	if (err || desc->size || tmi_desc_is_known(desc))
		return err;
	return tmi_fail(ENODATA, "the shape %s is not known yet: set it first",
			desc->rank < 0 ? "(of unknown rank)" :
					 tmi_shape_text(desc->rank, desc->dims).text);
}

/* `otherwise` is the full check. */
static int check_simple(const struct tm_desc *desc, int (*otherwise)(const struct tm_desc *))
{
	const unsigned int element = tmi_desc_usual_element(desc);

	if (!element || desc->reserved1[0] | desc->reserved1[1] || !fits_forwards(desc, element, 0))
		return otherwise(desc);
	return tmi_desc_has_simple_tail(desc, true) ? 0 : check_quant(desc);
}

int tmi_desc_check_unusual(const struct tm_desc *desc)
{
	return check_simple(desc, tmi_desc_check_known_fully);
}

int tm_desc_check(const struct tm_desc *desc)
{
	return likely(tmi_desc_dense_bytes(desc)) ? 0 : check_simple(desc, check_fully);
}
