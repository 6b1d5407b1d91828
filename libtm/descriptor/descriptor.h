/* SPDX-License-Identifier: MIT */
/* What the layers above need of descriptors beyond <libtm/desc.h>. */
#ifndef LIBTM_DESCRIPTOR_DESCRIPTOR_H
#define LIBTM_DESCRIPTOR_DESCRIPTOR_H

#include <libtm/desc.h>

#include "libtm/base/util.h"

#define TMI_TYPE_COUNT (TM_U4 + 1)
#define TMI_FORMAT_COUNT (TM_CHW + 1)

#define TMI_TYPE_BITS                                                                           \
	{                                                                                       \
		[TM_BOOL] = 8, [TM_I8] = 8, [TM_U8] = 8, [TM_I16] = 16, [TM_U16] = 16,          \
		[TM_I32] = 32, [TM_U32] = 32, [TM_I64] = 64, [TM_U64] = 64, [TM_F16] = 16,      \
		[TM_BF16] = 16, [TM_F32] = 32, [TM_F64] = 64, [TM_F8E4M3] = 8, [TM_F8E5M2] = 8, \
		[TM_I4] = 4, [TM_U4] = 4,                                                       \
	}

struct tmi_format {
	char axes[6]; /* a letter for each, with K spelt N */
	int8_t rank;
	uint8_t channel_block; /* axis 1 is stored in blocks of this */
	uint8_t last_multiple; /* the last axis is padded to a multiple of this */
};

extern const struct tmi_format tmi_formats[TMI_FORMAT_COUNT] __attribute__((visibility("hidden")));
extern const uint8_t tmi_type_bits[TMI_TYPE_COUNT] __attribute__((visibility("hidden")));

static inline bool tmi_type_is_float(enum tm_type type)
{
	return type >= TM_F16 && type <= TM_F8E5M2;
}

static inline bool tmi_type_is_signed(enum tm_type type)
{
	return type == TM_I4 || type == TM_I8 || type == TM_I16 || type == TM_I32 || type == TM_I64;
}

static inline bool tmi_desc_is_quantised(const struct tm_desc *desc)
{
	return desc->quant.scale != 0 || desc->quant.scales;
}

static inline unsigned int tmi_desc_block_of(const struct tm_desc *desc, int axis)
{
	return axis == desc->block_axis ? desc->block : 1;
}

/* How many strides an axis takes: its indices, or its blocks. */
static inline uint64_t tmi_desc_steps(const struct tm_desc *desc, int axis)
{
	const unsigned int block = tmi_desc_block_of(desc, axis);

	return ((uint64_t)desc->dims[axis] + block - 1) >> __builtin_ctz(block);
}

/* The bytes of one block, or of one element where there are no blocks. */
static inline unsigned int tmi_desc_block_size(const struct tm_desc *desc)
{
	return (tmi_type_bits[desc->type] * desc->block + 7) / 8;
}

static inline uint64_t tmi_magnitude(int64_t value)
{
	return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* These two stop at UINT64_MAX, so that one check at the end finds any overflow. */
static inline uint64_t tmi_multiply(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline uint64_t tmi_round_up(uint64_t value, uint64_t multiple)
{
	return tmi_multiply(div_round_up(value, multiple), multiple);
}

static inline int tmi_ascii_upper(char letter)
{
	return letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
}

/* The parts of tm_desc_check() that come before a layout can be worked out, or can come after. */
int tmi_check_shape(enum tm_type type, enum tm_format format, int rank, const int64_t *dims);
int tmi_desc_check_quant(const struct tm_desc *desc);

__attribute__((cold)) int tmi_fail_too_large(int rank, const int64_t *dims);

/* tm_desc_check(), and -ENODATA unless the shape is known. */
int tmi_desc_check_known_fully(const struct tm_desc *desc);

/*
 * The same answer, in a few nanoseconds for the usual descriptor. After 0, every element lies in
 * the first desc->size bytes, and that is below 2^63 (but may be above SIZE_MAX).
 */
static inline int tmi_desc_check_known(const struct tm_desc *desc)
{
	const int rank = desc->rank;
	uint64_t extent, wide = 0, count = 1;

	if (unlikely(desc->type - 1u >= TM_F8E5M2 || desc->format >= TMI_FORMAT_COUNT ||
		     (unsigned int)rank > TM_MAX_RANK || desc->block != 1 ||
		     (desc->format && (tmi_formats[desc->format].rank != rank ||
				       tmi_formats[desc->format].channel_block != 1)) ||
		     desc->gaps > TM_GAPS_FOREIGN ||
		     (desc->block_axis | desc->reserved0[0] | desc->reserved0[1] |
		      desc->reserved1[0] | desc->reserved1[1]) ||
		     tmi_desc_is_quantised(desc) || desc->quant.zero_point ||
		     desc->quant.zero_points || desc->quant.axis))
		return tmi_desc_check_known_fully(desc);

	extent = tmi_type_bits[desc->type] / 8;
	for (int axis = 0; axis < rank; axis++) {
		const uint64_t last = (uint64_t)desc->dims[axis] - 1;

		count *= last + 1;
		wide |= last | count | (uint64_t)desc->strides[axis];
		extent += last * (uint64_t)desc->strides[axis];
	}
	/* Nothing has overflowed if every factor is below 2^30. */
	if (unlikely(wide >> 30 || extent > desc->size || desc->size > INT64_MAX))
		return tmi_desc_check_known_fully(desc);
	return 0;
}

/* The rest take descriptors that have been checked, and all but the first a known shape. */

bool tmi_desc_is_known(const struct tm_desc *desc);

/* The position of a letter of tmi_format.axes, or -1. */
int tmi_format_find_axis(enum tm_format format, int name);

/* `b_axis` is where the axis of a's scales, if it has any, lies in `b`. */
bool tmi_desc_same_quant(const struct tm_desc *a, const struct tm_desc *b, int b_axis);

/* As tmi_desc_match_axes(), by name alone: whether two formats, not TM_PLAIN, have the same axes. */
bool tmi_format_match_axes(enum tm_format a, enum tm_format b, int *b_axes);

/* b_axes[i] is the axis of `b` that is axis i of `a`. Fails if their axes or dimensions differ. */
int tmi_desc_match_axes(const struct tm_desc *a, const struct tm_desc *b, int *b_axes);

/* UINT64_MAX if there are more. */
uint64_t tmi_desc_count(const struct tm_desc *desc);

/* The bytes from the lowest element to the end of the highest one's block; UINT64_MAX if more. */
uint64_t tmi_desc_extent(const struct tm_desc *desc);

/* The offset of the first element: 0 unless a stride is negative. */
uint64_t tmi_desc_origin(const struct tm_desc *desc);

/* As tm_desc_offset(), but counted from the first element, and for an index that is in range. */
int64_t tmi_desc_distance(const struct tm_desc *desc, const int64_t *index);

/* Whether whole-byte elements fill a descriptor that is not empty, in order. */
static inline bool tmi_desc_is_one_run(const struct tm_desc *desc)
{
	uint64_t run = tmi_type_bits[desc->type] / 8U;

	for (int axis = desc->rank - 1; axis >= 0; axis--) {
		if ((uint64_t)desc->strides[axis] != run)
			return false;
		run *= (uint64_t)desc->dims[axis];
	}
	return run && run == desc->size && desc->block == 1;
}

/* As the public calls, but `view` is not `desc`, and is overwritten even when they fail. */
int tmi_desc_slice(const struct tm_desc *desc, const int64_t *origin, const int64_t *dims,
		   struct tm_desc *view, uint64_t *offset);
int tmi_desc_reshape(const struct tm_desc *desc, int rank, const int64_t *dims,
		     struct tm_desc *view);
int tmi_desc_permute(const struct tm_desc *desc, const int *order, struct tm_desc *view);

/* The axis whose steps are rows, or -1 if the whole tensor is one row. */
int tmi_desc_row_axis(const struct tm_desc *desc);

/*
 * Whether memory laid out as `have` can be used as `want` with no copy: they are equivalent,
 * `have` is as large, and what `want` would zero as padding is not somebody else's.
 */
bool tmi_desc_can_serve_as(const struct tm_desc *have, const struct tm_desc *want);

/* Sets strides, gaps and size from the other fields, with rows padded as asked. */
int tmi_desc_lay_out(struct tm_desc *desc, uint64_t row_multiple, uint64_t height_multiple);

/* Finds a name, in any letter case, or fails with a list of them. Only names[0] may be NULL. */
int tmi_parse_name(const char *what, const char *const *names, unsigned int count, const char *name,
		   unsigned int *out);

/* Room for "{1, 3, 224, 224}" at any rank, and the text itself, for messages. */
struct tmi_shape_text {
	char text[TM_MAX_RANK * 22 + 3];
};

struct tmi_shape_text tmi_shape_text(int rank, const int64_t *dims);

#endif
