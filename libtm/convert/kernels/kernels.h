/* SPDX-License-Identifier: MIT */
/* What each instruction set's build offers. All steps are in bytes, and may be negative. */
#ifndef LIBTM_CONVERT_KERNELS_KERNELS_H
#define LIBTM_CONVERT_KERNELS_KERNELS_H

#include <string.h>

#include "libtm/convert/isa.h"
#include "libtm/descriptor/descriptor.h"

#define TMI_CACHE_LINE 64
#define TMI_ROWS_WORTH_SHUFFLING 96 /* of a few bytes each, which a move can do several at a time */
#define TMI_KERNEL_BUFFER_BYTES 4096 /* what a kernel may keep on the stack */

/* A rectangle of elements, and where it lies on each side. */
struct tmi_tile {
	const char *src;
	char *dst;
	size_t cols, rows;
	ptrdiff_t src_col, src_row;
	ptrdiff_t dst_col, dst_row;
	size_t size; /* of an element: 1, 2, 4 or 8 */
	size_t pad; /* bytes to zero after each row of dst, whose columns are then adjacent */
	bool is_far; /* dst is too large to stay in the caches, so stores may pass them by */
};

/* The same tile, several times over. */
struct tmi_planes {
	size_t count;
	ptrdiff_t src_step, dst_step;
};

/* In the order in which they apply. The zero points are int32_t, and the rest float. */
enum tmi_factor_kind {
	TMI_SRC_ZERO_POINT,
	TMI_SRC_SCALE,
	TMI_SCALE,
	TMI_BIAS,
	TMI_DST_SCALE,
	TMI_DST_ZERO_POINT,
	TMI_FACTORS,
};

union tmi_word {
	float real;
	int32_t integer;
} __attribute__((may_alias));

struct tmi_factor {
	const union tmi_word *values; /* NULL leaves the step out */
	ptrdiff_t row_step; /* in values */
	bool by_column; /* else one value serves a whole row */
};

#define TMI_LARGEST_CHUNK 64
#define TMI_QUAD 4 /* rows this long need no gather, if dst is dense and there are no factors */

/* Rows of adjacent elements, from one type to another. 4-bit elements take a byte each. */
struct tmi_cast {
	size_t cols, rows;
	ptrdiff_t src_row, dst_row;
	/* Not 0: columns, a chunk or more, are u8 pixels of 2 to 4 bytes, and rows their channels. */
	size_t src_col;
	enum tm_type from, to;
	bool has_factors;
	/* Not 0: values by column repeat after this many, and run on for TMI_LARGEST_CHUNK more. */
	size_t period;
	struct tmi_factor factors[TMI_FACTORS];
};

/* Copies a tile. It may read the source's gaps, but never before or after the tile. */
typedef void tmi_move_fn(const struct tmi_tile *tile);
TMI_ISA_DECLARE(tmi_move_fn, tmi_move);

/* Uses up `tile`. */
typedef void tmi_move_planes_fn(struct tmi_tile *tile, const struct tmi_planes *planes);

/* For a tile that has no padding, and adjacent columns on both sides. It ignores its pointers. */
typedef void tmi_copy_fn(const struct tmi_tile *tile, const struct tmi_planes *planes,
			 const char *src, char *dst);

/* The kernel for a tile whose dst_col and src_row are both `size`; NULL if it is too small. */
typedef tmi_move_fn *tmi_choose_fn(const struct tmi_tile *tile);
TMI_ISA_DECLARE(tmi_choose_fn, tmi_choose_transpose);

/* Returns how many of the first planes it has done: none, unless they suit it. */
typedef size_t tmi_slivers_fn(const struct tmi_tile *tile, const struct tmi_planes *planes);
TMI_ISA_DECLARE(tmi_slivers_fn, tmi_transpose_slivers);

typedef void tmi_zero_fn(char *dst, size_t length, size_t rows, ptrdiff_t dst_row);
TMI_ISA_DECLARE(tmi_zero_fn, tmi_zero);

/* The sides do not overlap. */
typedef void tmi_cast_fn(const struct tmi_cast *cast, const char *src, char *dst);
TMI_ISA_DECLARE(tmi_cast_fn, tmi_cast_wide_factors);

/* The loop for a cast: for any, and for one without factors whose rows have a chunk. */
typedef tmi_cast_fn *tmi_choose_cast_fn(const struct tmi_cast *cast);
TMI_ISA_DECLARE(tmi_choose_cast_fn, tmi_choose_cast);
TMI_ISA_DECLARE(tmi_choose_cast_fn, tmi_choose_plain_cast);

/*
 * Between 4-bit elements and a byte for each. The steps of the packed side, and `pad`, count
 * halves of a byte, and the tile starts `first` of them after that side's pointer.
 */
typedef void tmi_nibble_fn(const struct tmi_tile *tile, ptrdiff_t first, bool is_signed);
TMI_ISA_DECLARE(tmi_nibble_fn, tmi_unpack_nibbles);
TMI_ISA_DECLARE(tmi_nibble_fn, tmi_pack_nibbles);

struct tmi_kernels {
	size_t floats; /* in a vector: rows of fewer elements than this are slow to cast */
	bool casts_pixels; /* see tmi_cast.src_col */
	tmi_move_fn *move;
	tmi_move_planes_fn *move_planes;
	tmi_copy_fn *copy_planes;
	/* May restate the tile in the form that the kernel takes. */
	tmi_move_fn *(*choose_move)(struct tmi_tile *tile);
	tmi_zero_fn *zero;
	tmi_choose_cast_fn *choose_cast;
	tmi_nibble_fn *unpack_nibbles, *pack_nibbles;
	void (*end_streaming)(void);
};

TMI_ISA_DECLARE(const struct tmi_kernels, tmi_kernels);

/* Those of the instruction set in use. */
static inline const struct tmi_kernels *tmi_kernels(void)
{
	static const struct tmi_kernels *const builds[] = TMI_ISA_TABLE(tmi_kernels);

	return builds[tmi_isa()];
}

/* A cast without factors. Field by field, since compilers may clear it by a slow instruction. */
static inline void tmi_cast_one_row(struct tmi_cast *cast, enum tm_type from, enum tm_type to,
				    size_t count)
{
	cast->cols = count;
	cast->rows = 1;
	cast->from = from;
	cast->to = to;
	cast->src_row = cast->dst_row = 0;
	cast->src_col = cast->period = 0;
	cast->has_factors = false;
}

/* Visits 0, step, 2 * step and so on, and ends with total - step. */
#define for_each_block(at, total, step)                                                 \
	for (ptrdiff_t at##_next = 0, at##_end = (ptrdiff_t)(total), at;                \
	     (at) = MIN(at##_next, at##_end - (ptrdiff_t)(step)), at##_next < at##_end; \
	     at##_next += (ptrdiff_t)(step))

/* Sets `count` elements of `out` to an expression of x, each of `in`. Neither need be aligned. */
#define TMI_MAP(out_type, out, in_type, in, count, expression)                               \
	do {                                                                                 \
		typedef __typeof__(in_type) any_in __attribute__((aligned(1), may_alias));   \
		typedef __typeof__(out_type) any_out __attribute__((aligned(1), may_alias)); \
		const any_in *const in_ = (const void *)(in);                                \
		any_out *const out_ = (void *)(out);                                         \
		_Pragma("omp simd") for (size_t i = 0; i < (count); i++)                     \
		{                                                                            \
			const in_type x = in_[i];                                            \
			out_[i] = (expression);                                              \
		}                                                                            \
	} while (0)

/* Whether 32 bits cannot carry a cast. f32 cannot hold an i32, and would round bf16 twice. */
static inline bool tmi_cast_is_wide(enum tm_type from, enum tm_type to, bool has_factors)
{
	const unsigned int wide = 1 << TM_U32 | 1 << TM_I64 | 1 << TM_U64 | 1 << TM_F64;

	return (1u << from | 1u << to) & wide ||
	       (has_factors ? to == TM_I32 : from == TM_I32 && to == TM_BF16);
}

/* The bytes that an element takes in a tmi_cast. */
static inline size_t tmi_cast_size(enum tm_type type)
{
	static const uint8_t bits[] = TMI_TYPE_BITS; /* here, so that constants fold */

	return (bits[type] + 7u) / 8;
}

/* Whether a side of a tile, of so many bytes, is shorter than a lane, and no pixel that has a kernel. */
static inline bool tmi_is_odd_side(size_t bytes, size_t size)
{
	return bytes < 16 && !is_power_of_two(bytes) && bytes != 3 * size;
}

static inline float tmi_largest_f8(enum tm_type type)
{
	return type == TM_F8E4M3 ? 448 : 57344;
}

/* The same tile, with rows for columns. */
static inline struct tmi_tile tmi_tile_flipped(const struct tmi_tile *tile)
{
	return (struct tmi_tile){
		tile->src,     tile->dst,     tile->rows, tile->cols, tile->src_row, tile->src_col,
		tile->dst_row, tile->dst_col, tile->size, 0,	      tile->is_far
	};
}

#endif
