// SPDX-License-Identifier: MIT
/* Copying a tile: by rows, by transposing, by shuffling several short rows at once, or singly. */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/types.h"

#define CACHE_LINE 64
#define LONG_ROW 2048 /* from here on, libc's choice of instructions is worth a call */

struct rows {
	const char *src;
	char *dst;
	size_t length, count;
	ptrdiff_t src_step, dst_step;
};

/* Each row is one piece, or else two that overlap. */
VEC_INLINE void copy_pieces(struct rows rows, size_t piece)
{
	const size_t second = rows.length - piece;

	if (!second) {
#pragma GCC unroll 4
		for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.count; i++)
			memcpy(rows.dst + i * rows.dst_step, rows.src + i * rows.src_step, piece);
		return;
	}
	for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.count; i++) {
		memcpy(rows.dst + i * rows.dst_step, rows.src + i * rows.src_step, piece);
		memcpy(rows.dst + i * rows.dst_step + second, rows.src + i * rows.src_step + second,
		       piece);
	}
}

VEC_INLINE void copy_vectors(struct rows rows)
{
	const size_t last = rows.length - VEC_BYTES;

	for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.count; i++) {
		const char *src = rows.src + i * rows.src_step;
		char *dst = rows.dst + i * rows.dst_step;

		for (size_t at = 0; at < last; at += VEC_BYTES)
			vec_store(dst + at, vec_load(src + at));
		vec_store(dst + last, vec_load(src + last));
	}
}

static void copy_rows(const struct rows *rows)
{
	const size_t length = rows->length;

	if (length >= LONG_ROW)
		for (ptrdiff_t i = 0; i < (ptrdiff_t)rows->count; i++)
			memcpy(rows->dst + i * rows->dst_step, rows->src + i * rows->src_step,
			       length);
	else if (length >= VEC_BYTES)
		copy_vectors(*rows);
	else if (length >= 32)
		copy_pieces(*rows, 32);
	else if (length >= 16)
		copy_pieces(*rows, 16);
	else if (length >= 8)
		copy_pieces(*rows, 8);
	else if (length >= 4)
		copy_pieces(*rows, 4);
	else if (length >= 2)
		copy_pieces(*rows, 2);
	else
		copy_pieces(*rows, 1);
}

void TMI_ISA_NAME(tmi_zero)(char *dst, size_t length, size_t rows, ptrdiff_t dst_row)
{
	static const char zeros[256] __attribute__((aligned(CACHE_LINE)));

	if (length <= sizeof(zeros))
		copy_rows(&(struct rows){ zeros, dst, length, rows, 0, dst_row });
	else
		for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++)
			memset(dst + row * dst_row, 0, length);
}

/*
 * Where rows are a few bytes apart on both sides, one lookup in each lane makes several. It
 * writes past them, so dst must have no foreign gaps. Returns how many rows it has done.
 */
static size_t shuffle_rows(const struct tmi_tile *tile)
{
	const size_t size = tile->size, pitch = tile->cols * size + tile->pad;
	const size_t reach = (tile->cols - 1) * (size_t)tmi_magnitude(tile->src_col);
	const size_t src_row = (size_t)tile->src_row, back = tile->src_col < 0 ? reach : 0;
	const char *src = tile->src - back;
	char *dst = tile->dst;
	uint8_t lane[VEC_LANE_BYTES];
	size_t group, done = 0;
	vec_u8 index;

	if (!VEC_HAS_LOOKUP || tile->rows < 96 || tile->dst_col != (ptrdiff_t)size ||
	    tile->dst_row != (ptrdiff_t)pitch || pitch > VEC_LANE_BYTES || tile->src_row <= 0 ||
	    reach + size > VEC_LANE_BYTES)
		return 0;
	group = MIN(VEC_LANE_BYTES / pitch, (VEC_LANE_BYTES - reach - size) / src_row + 1);
	if (group == 1 && tile->cols == 1 && !tile->pad)
		return 0;
	memset(lane, 0x80, sizeof(lane));
	for (size_t row = 0; row < group; row++)
		for (size_t at = 0; at < tile->cols * size; at++)
			lane[row * pitch + at] =
				(uint8_t)(back + row * src_row + (at & (size - 1)) +
					  (at >> __builtin_ctzl(size)) * (size_t)tile->src_col);
	index = vec_load_lanes((const char *)lane, 0);
	/* The rows that are left over cover what the last lane reads and writes in excess. */
	for (const size_t end = tile->rows - group * VEC_LANES - VEC_LANE_BYTES; done < end;
	     done += group * VEC_LANES)
		vec_store_lanes(dst + done * pitch, (ptrdiff_t)(group * pitch),
				vec_lookup(vec_load_lanes(src + done * src_row,
							  (ptrdiff_t)(group * src_row)),
					   index));
	return done;
}

/* One element at a time, along the longer side. */
static void copy_elements(const struct tmi_tile *tile)
{
	const bool across = tile->cols >= MIN(tile->rows, 16);
	const struct tmi_tile t = across ? *tile : tmi_tile_flipped(tile);

	for (ptrdiff_t row = 0; row < (ptrdiff_t)t.rows; row++) {
		/* As a column of its own, a row with a short step can be shuffled. */
		const struct tmi_tile column = { .src = t.src + row * t.src_row,
						 .dst = t.dst + row * t.dst_row,
						 .cols = 1,
						 .rows = t.cols,
						 .src_row = t.src_col,
						 .dst_col = (ptrdiff_t)t.size,
						 .dst_row = t.dst_col,
						 .size = t.size };
		const ptrdiff_t done = t.cols < 128 ? 0 : (ptrdiff_t)shuffle_rows(&column);

		copy_rows(&(struct rows){ column.src + done * t.src_col,
					  column.dst + done * t.dst_col, t.size,
					  t.cols - (size_t)done, t.src_col, t.dst_col });
	}
}

static void move_without_transposing(const struct tmi_tile *whole)
{
	const ptrdiff_t size = (ptrdiff_t)whole->size;
	const size_t length = whole->cols * whole->size;
	const size_t done = length + whole->pad <= VEC_LANE_BYTES ? shuffle_rows(whole) : 0;
	struct tmi_tile tile = *whole;

	tile.src += (ptrdiff_t)done * tile.src_row;
	tile.dst += (ptrdiff_t)done * tile.dst_row;
	tile.rows -= done;
	if (tile.pad)
		TMI_ISA_NAME(tmi_zero)(tile.dst + length, tile.pad, tile.rows, tile.dst_row);
	if (tile.src_col != size || tile.dst_col != size)
		copy_elements(&tile);
	else if (tile.src_row == (ptrdiff_t)length && tile.dst_row == (ptrdiff_t)length)
		memcpy(tile.dst, tile.src, length * tile.rows);
	else
		copy_rows(&(struct rows){ tile.src, tile.dst, length, tile.rows, tile.src_row,
					  tile.dst_row });
}

void TMI_ISA_NAME(tmi_move)(const struct tmi_tile *tile)
{
	const ptrdiff_t size = (ptrdiff_t)tile->size;

	if (tile->dst_col == size && tile->src_row == size && (tile->cols > 1 || tile->pad) &&
	    TMI_ISA_NAME(tmi_transpose)(tile))
		return;
	if (tile->dst_row == size && (tile->src_col == size || tile->src_row == size) &&
	    tile->dst_col != size) {
		const struct tmi_tile flipped = tmi_tile_flipped(tile);

		TMI_ISA_NAME(tmi_move)(&flipped);
		return;
	}
	move_without_transposing(tile);
}

/* Whole cache lines are streamed. The ends of a row share theirs, and are stored as usual. */
static void stream_row(char *dst, const char *src, size_t length)
{
	size_t at = MIN(-(uintptr_t)dst % CACHE_LINE, length);

	if (at)
		memcpy(dst, src, at);
	for (; at + CACHE_LINE <= length; at += CACHE_LINE) {
		VEC_UNROLL
		for (size_t i = 0; i < CACHE_LINE; i += VEC_BYTES)
			vec_stream(dst + at + i, vec_load(src + at + i));
	}
	if (at < length)
		memcpy(dst + at, src + at, length - at);
}

static void stream(const struct tmi_tile *tile)
{
	const size_t length = tile->cols * tile->size;

	if (tile->src_row == (ptrdiff_t)length && tile->dst_row == (ptrdiff_t)length)
		stream_row(tile->dst, tile->src, length * tile->rows);
	else
		for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++)
			stream_row(tile->dst + row * tile->dst_row, tile->src + row * tile->src_row,
				   length);
}

static void end_streaming(void)
{
	vec_stream_end();
}

const struct tmi_kernels TMI_ISA_NAME(tmi_kernels) = {
	.chunk = VEC_CHUNK,
	.move = TMI_ISA_NAME(tmi_move),
	.stream = VEC_HAS_STREAM ? stream : NULL,
	.zero = TMI_ISA_NAME(tmi_zero),
	.cast_narrow = TMI_ISA_NAME(tmi_cast_narrow),
	.cast_wide = TMI_ISA_NAME(tmi_cast_wide),
	.unpack_nibbles = TMI_ISA_NAME(tmi_unpack_nibbles),
	.pack_nibbles = TMI_ISA_NAME(tmi_pack_nibbles),
	.end_streaming = end_streaming,
};
