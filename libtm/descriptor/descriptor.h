/* SPDX-License-Identifier: MIT */
/* What the layers above need of descriptors beyond <libtm/desc.h>. */
#ifndef LIBTM_DESCRIPTOR_DESCRIPTOR_H
#define LIBTM_DESCRIPTOR_DESCRIPTOR_H

#include <float.h>
#include <string.h>

#include <libtm/desc.h>

#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/base/util.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Descriptors are read a word at a time, and their encodings are used in place."
#endif

#define TMI_TYPE_COUNT (TM_U4 + 1)
#define TMI_FORMAT_COUNT (TM_CHW + 1)
#define TMI_MOST_NAMED_AXES 5

#define TMI_TYPE_BITS                                                                           \
	{                                                                                       \
		[TM_BOOL] = 8, [TM_I8] = 8, [TM_U8] = 8, [TM_I16] = 16, [TM_U16] = 16,          \
		[TM_I32] = 32, [TM_U32] = 32, [TM_I64] = 64, [TM_U64] = 64, [TM_F16] = 16,      \
		[TM_BF16] = 16, [TM_F32] = 32, [TM_F64] = 64, [TM_F8E4M3] = 8, [TM_F8E5M2] = 8, \
		[TM_I4] = 4, [TM_U4] = 4,                                                       \
	}

/* Unrolled loops over the axes below `rank`, which take half the time of rolled ones. */
#define for_each_axis(axis, rank) \
	_Pragma("GCC unroll 8") for (int axis = 0; axis < TM_MAX_RANK; axis++) if (axis < (rank))
#define for_each_axis_outwards(axis, rank)                                  \
	_Pragma("GCC unroll 8") for (int axis = TM_MAX_RANK - 1; axis >= 0; \
				     axis--) if (axis < (rank))

struct tmi_format {
	char axes[TMI_MOST_NAMED_AXES + 1]; /* a letter for each, with K spelt N */
	int8_t rank;
	int8_t height_axis; /* -1 if there is none */
	uint8_t channel_block; /* axis 1 is stored in blocks of this */
	uint8_t last_multiple; /* the last axis is padded to a multiple of this */
	uint16_t unblocked_ranks; /* a bit for each rank that it can have with no axis in blocks */
	uint16_t dense_ranks; /* and with no padding either */
} __attribute__((aligned(16)));

/* The tables end in zeros, so that any five bits can index them. */
#define TMI_TABLE_SIZE 32

extern const struct tmi_format tmi_formats[TMI_TABLE_SIZE] __attribute__((visibility("hidden")));
extern const uint8_t tmi_type_bits[TMI_TABLE_SIZE] __attribute__((visibility("hidden")));

struct tmi_bounds {
	int32_t lowest, highest;
};

extern const struct tmi_bounds tmi_zero_points[TMI_TYPE_COUNT]
	__attribute__((visibility("hidden")));

static inline bool tmi_is_scale(float scale)
{
	return scale > 0 && scale <= FLT_MAX;
}

static inline bool tmi_is_zero_point(enum tm_type type, int32_t value)
{
	return value >= tmi_zero_points[type].lowest && value <= tmi_zero_points[type].highest;
}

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
	if (!(multiple & (multiple - 1)) && value <= INT64_MAX)
		return align_up(value, multiple);
	return tmi_multiply(div_round_up(value, multiple), multiple);
}

static inline int tmi_ascii_upper(char letter)
{
	return letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
}

/* The first four bytes of a descriptor. They are read as one word, and so must be written as one. */
static inline uint32_t tmi_desc_head(enum tm_type type, enum tm_format format, int rank,
				     enum tm_gaps gaps)
{
	return type | format << 8 | (uint32_t)(uint8_t)rank << 16 | (uint32_t)gaps << 24;
}

static inline uint32_t tmi_desc_head_of(const struct tm_desc *desc)
{
	uint32_t head;

	memcpy(&head, desc, sizeof(head));
	return head;
}

static inline void tmi_desc_set_head(struct tm_desc *desc, uint32_t head)
{
	memcpy(desc, &head, sizeof(head));
}

/* All else becomes 0. In pieces: a struct this large would be cleared by a slow instruction. */
static inline void tmi_desc_start(struct tm_desc *desc, uint32_t head, uint8_t block,
				  uint8_t block_axis)
{
	const uint64_t first = head | (uint64_t)(block | block_axis << 8) << 32;

	memcpy(desc, &first, sizeof(first));
	desc->size = 0;
	memset(desc->dims, 0, sizeof(desc->dims));
	memset(desc->strides, 0, sizeof(desc->strides));
	memset(&desc->quant, 0, sizeof(*desc) - offsetof(struct tm_desc, quant));
}

/* Whether writing the descriptor could change an argument. */
static inline bool tmi_desc_holds(const struct tm_desc *desc, const void *argument)
{
	return (uintptr_t)argument - (uintptr_t)desc < sizeof(*desc);
}

/* Byte for byte, so descriptors that are equal need not be identical. Neither is checked. */
static inline bool tmi_desc_is_identical(const struct tm_desc *a, const struct tm_desc *b)
{
	uint32_t __attribute__((vector_size(16))) x, y, differences = { 0 };
	uint64_t halves[2];

#pragma GCC unroll 12
	for (size_t at = 0; at < sizeof(*a); at += sizeof(x)) {
		memcpy(&x, (const char *)a + MIN(at, sizeof(*a) - sizeof(x)), sizeof(x));
		memcpy(&y, (const char *)b + MIN(at, sizeof(*b) - sizeof(y)), sizeof(y));
		differences |= x ^ y;
	}
	memcpy(halves, &differences, sizeof(halves));
	return !(halves[0] | halves[1]);
}

/* The part of tm_desc_check() that comes before a layout can be worked out. */
int tmi_check_shape(enum tm_type type, enum tm_format format, int rank, const int64_t *dims);

__attribute__((cold)) int tmi_fail_too_large(int rank, const int64_t *dims);

/*
 * The bytes of an element, if they are whole and the first eight bytes are valid, with a known rank
 * and no blocks. Otherwise 0.
 */
static inline unsigned int tmi_desc_usual_element(const struct tm_desc *desc)
{
	const uint32_t allowed =
		tmi_desc_head(TMI_TABLE_SIZE - 1, TMI_TABLE_SIZE - 1, 15, TM_GAPS_FOREIGN);
	uint32_t blocks;

	memcpy(&blocks, &desc->block, sizeof(blocks));
	if (unlikely((tmi_desc_head_of(desc) & ~allowed) | (blocks ^ 1)) ||
	    unlikely(!(tmi_formats[desc->format].unblocked_ranks >> desc->rank & 1)))
		return 0;
	return tmi_type_bits[desc->type] / 8U;
}

/*
 * Whether the quantisation and the reserved words are all zeros, but perhaps for a valid scale and
 * zero point of the whole tensor. The type has been checked.
 */
static inline bool tmi_desc_has_simple_tail(const struct tm_desc *desc, bool may_have_scale)
{
	const uint64_t rest = (uintptr_t)desc->quant.scales | (uintptr_t)desc->quant.zero_points |
			      (uint32_t)desc->quant.axis | desc->reserved1[0] | desc->reserved1[1];
	uint64_t scale_and_zero_point;

	memcpy(&scale_and_zero_point, &desc->quant, sizeof(scale_and_zero_point));
	return likely(!(scale_and_zero_point | rest)) ||
	       (may_have_scale && !rest && tmi_is_scale(desc->quant.scale) &&
		tmi_is_zero_point(desc->type, desc->quant.zero_point));
}

static ALWAYS_INLINE uint64_t tmi_desc_run_bytes(const struct tm_desc *desc, bool may_have_scale)
{
	uint64_t run = tmi_desc_usual_element(desc);

	if (unlikely(!run) || unlikely(!tmi_desc_has_simple_tail(desc, may_have_scale)))
		return 0;
	/* A negative dimension counts as a huge one. */
	for_each_axis_outwards(axis, desc->rank) {
		if (unlikely((uint64_t)desc->strides[axis] != run) ||
		    unlikely(__builtin_mul_overflow(run, (uint64_t)desc->dims[axis], &run)))
			return 0;
	}
	return likely(run <= desc->size) && likely(desc->size <= INT64_MAX) ? run : 0;
}

/*
 * The bytes that the elements of the usual descriptor take: one that is valid, dense and not
 * quantised. 0 for any other.
 */
static ALWAYS_INLINE uint64_t tmi_desc_usual_bytes(const struct tm_desc *desc)
{
	return tmi_desc_run_bytes(desc, false);
}

/* The same, but it may be quantised as a whole. */
static ALWAYS_INLINE uint64_t tmi_desc_dense_bytes(const struct tm_desc *desc)
{
	return tmi_desc_run_bytes(desc, true);
}

/* tm_desc_check(), and -ENODATA unless the shape is known. It takes no short cut. */
int tmi_desc_check_known_fully(const struct tm_desc *desc);

/* The same answer, and sooner for descriptors that are only strided, or quantised along an axis. */
int tmi_desc_check_unusual(const struct tm_desc *desc);

/*
 * The same answer, in a few nanoseconds for a dense descriptor. After 0, every element lies in
 * the first desc->size bytes, and that is below 2^63 (but may be above SIZE_MAX).
 */
static inline int tmi_desc_check_known(const struct tm_desc *desc)
{
	return likely(tmi_desc_dense_bytes(desc)) ? 0 : tmi_desc_check_unusual(desc);
}

/* The rest take descriptors that have been checked, and all but the first a known shape. */

bool tmi_desc_is_known(const struct tm_desc *desc);

/* The position of a letter of tmi_format.axes, or -1. */
static inline int tmi_format_find_axis(enum tm_format format, int name)
{
	const uint64_t ones = 0x0101010101;
	uint64_t letters, found;

	/* The lowest byte that is zero, once the name is taken from each, is the first to borrow. */
	memcpy(&letters, &tmi_formats[format], sizeof(letters));
	letters ^= (uint8_t)name * ones;
	found = (letters - ones) & ~letters & ones << 7;
	return found && name ? __builtin_ctzll(found) / 8 : -1;
}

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

	for_each_axis_outwards(axis, desc->rank) {
		if (unlikely((uint64_t)desc->strides[axis] != run))
			return false;
		run *= (uint64_t)desc->dims[axis];
	}
	return run && run == desc->size && desc->block == 1;
}

/* As the public calls. */
int tmi_desc_slice(const struct tm_desc *desc, const int64_t *origin, const int64_t *dims,
		   struct tm_desc *view, uint64_t *offset);
int tmi_desc_reshape(const struct tm_desc *desc, int rank, const int64_t *dims,
		     struct tm_desc *view);
int tmi_desc_permute(const struct tm_desc *desc, const int *order, struct tm_desc *view);

/* The axis whose steps are rows, or -1 if the whole tensor is one row. */
static inline int tmi_desc_row_axis(const struct tm_desc *desc)
{
	const int height = tmi_formats[desc->format].height_axis;

	return height >= 0 ? height : MAX(desc->rank - 2, -1);
}

/*
 * Whether memory laid out as `have` can be used as `want` with no copy: they are equivalent,
 * `have` is as large, and what `want` would zero as padding is not somebody else's.
 */
bool tmi_desc_can_serve_as(const struct tm_desc *have, const struct tm_desc *want);

/* Sets strides, gaps and size from the other fields, with rows padded as asked, or fails and sets none. */
int tmi_desc_lay_out(struct tm_desc *desc, uint64_t row_multiple, uint64_t height_multiple);

/* Checks a caller's requirements, which may be NULL, as tmi_sized_borrow() reads them. */
static inline int tmi_requirements_borrow(struct tm_requirements *spare,
					  const struct tm_requirements **rules)
{
	const int err = tmi_sized_borrow(spare, rules);

	if (!err && unlikely((*rules)->alignment & ((*rules)->alignment - 1)))
		return tmi_fail(EINVAL, "an alignment of %llu is not a power of two",
				(unsigned long long)(*rules)->alignment);
	return err;
}

/* Finds a name, in any letter case, or fails with a list of them. Only names[0] may be NULL. */
int tmi_parse_name(const char *what, const char *const *names, unsigned int count, const char *name,
		   unsigned int *out);

/* Room for "{1, 3, 224, 224}" at any rank, and the text itself, for messages. */
struct tmi_shape_text {
	char text[TM_MAX_RANK * 22 + 3];
};

struct tmi_shape_text tmi_shape_text(int rank, const int64_t *dims);

#endif
