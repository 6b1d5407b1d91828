// SPDX-License-Identifier: MIT
/* Transposing many planes that have a side too short for a vector: each lane takes its own plane. */
#include "libtm/convert/kernels/shuffle.h"

#define LONGEST_COLUMN 128 /* bytes */
#define LINES_THAT_STAY_CACHED 256 /* from one block of some planes to the next */

/* A block's shape, which is constant: its columns, and the most rows that it stores. */
struct block {
	size_t size, cols, rows;
	size_t vectors; /* not 0: with their padding, its rows are this many */
};

/* Row `row` of each plane, out of the vector that holds it. */
VEC_INLINE void store_row(char *dst, ptrdiff_t dst_step, struct block block, vec_u8 rows,
			  size_t row)
{
	const size_t piece = block.cols * block.size;

	if (piece == VEC_LANE_BYTES && !block.vectors) {
		vec_store_lanes(dst, dst_step, rows);
		return;
	}
	VEC_UNROLL
	for (size_t lane = 0; lane < VEC_LANES; lane++, dst += dst_step) {
		const vec_u64 alone = { ((vec_u64)rows)[2 * lane], ((vec_u64)rows)[2 * lane + 1] };

		if (block.vectors)
			vec_store(dst, (vec_u8)alone);
		else
			memcpy(dst,
			       (const char *)&rows + lane * VEC_LANE_BYTES +
				       row * piece % VEC_LANE_BYTES,
			       piece);
		if (block.vectors > 1)
			vec_store(dst + VEC_BYTES, (vec_u8){ 0 });
	}
}

/* A block of each of VEC_LANES planes, of which only `cols` are loaded and `rows` stored. */
VEC_INLINE void transpose_corner(const char *src, char *dst, const struct tmi_tile *tile,
				 const struct tmi_planes *planes, struct block block, size_t cols,
				 size_t rows)
{
	vec_u8 v[VEC_LANE_BYTES];

	VEC_UNROLL
	for (size_t i = 0; i < block.cols; i++, src += tile->src_col) {
		OPAQUE(src);
		v[i] = i < cols ? vec_load_lanes(src, planes->src_step) : (vec_u8){ 0 };
	}
	shuffle(v, block.cols, block.size, __builtin_ctzl(block.cols));
	VEC_UNROLL
	for (size_t i = 0; i < block.rows; i++, dst += tile->dst_row) {
		OPAQUE(dst);
		if (i < rows)
			store_row(dst, planes->dst_step, block,
				  v[i * block.cols * block.size / VEC_LANE_BYTES], i);
	}
}

/* The same block of `count` planes, which are at least VEC_LANES. */
VEC_INLINE void transpose_corners(const char *src, char *dst, const struct tmi_tile *tile,
				  const struct tmi_planes *planes, struct block block, size_t cols,
				  size_t rows, size_t count)
{
	for (size_t left = count;;) {
		transpose_corner(src, dst, tile, planes, block, cols, rows);
		left -= VEC_LANES;
		if (likely(left >= VEC_LANES)) {
			src += VEC_LANES * planes->src_step;
			dst += VEC_LANES * planes->dst_step;
			continue;
		}
		if (!left)
			break;
		/* The last few go with some that have been done. */
		src += (ptrdiff_t)left * planes->src_step;
		dst += (ptrdiff_t)left * planes->dst_step;
		left = VEC_LANES;
	}
}

VEC_INLINE void transpose_planes(const struct tmi_tile *whole, const struct tmi_planes *all,
				 struct block block)
{
	const struct tmi_tile tile = *whole;
	const struct tmi_planes planes = *all;
	const size_t size = block.size,
		     padded = block.vectors ? block.cols : tile.cols + tile.pad / size;
	const size_t most =
		align_up(LINES_THAT_STAY_CACHED / (tile.cols + tile.rows) + 1, VEC_LANES);

	for (size_t first = 0, count; first < planes.count; first += count) {
		count = planes.count - first < most + VEC_LANES ? planes.count - first : most;
		for_each_block(row, MAX(tile.rows, block.rows), block.rows)
		{
			for_each_block(col, padded, block.cols)
			{
				const char *src = tile.src + (ptrdiff_t)first * planes.src_step +
						  row * size + col * tile.src_col;
				char *dst = tile.dst + (ptrdiff_t)first * planes.dst_step +
					    row * tile.dst_row + col * size;
				const size_t cols = tile.cols - MIN((size_t)col, tile.cols);

				if (cols >= block.cols && tile.rows >= block.rows)
					transpose_corners(src, dst, &tile, &planes, block,
							  block.cols, block.rows, count);
				else
					transpose_corners(src, dst, &tile, &planes, block, cols,
							  tile.rows, count);
			}
		}
	}
}

/* Loads take a whole lane of each column, but half of that is half the work. */
#define DEFINE_BLOCK(size, piece)                                                                \
	static void pieces_of_##piece##_##size(const struct tmi_tile *tile,                      \
					       const struct tmi_planes *planes)                  \
	{                                                                                        \
		const size_t side = VEC_LANE_BYTES / (size);                                     \
                                                                                                 \
		if (tile->rows <= side / 2)                                                      \
			transpose_planes(tile, planes,                                           \
					 (struct block){ size, (piece) / (size), side / 2, 0 }); \
		else                                                                             \
			transpose_planes(tile, planes,                                           \
					 (struct block){ size, (piece) / (size), side, 0 });     \
	}
#define LIST_BLOCK(size, piece) [(size) / 2][(piece) / 4] = pieces_of_##piece##_##size,
#define EACH_BLOCK(f) f(1, 4) f(1, 8) f(1, 16) f(2, 4) f(2, 8) f(2, 16) f(4, 8) f(4, 16)

EACH_BLOCK(DEFINE_BLOCK)

/* A few channels in a large block. */
static void padded_of_4(const struct tmi_tile *tile, const struct tmi_planes *planes)
{
	if (tile->cols * 4 + tile->pad == VEC_BYTES)
		transpose_planes(tile, planes, (struct block){ 4, 4, 4, 1 });
	else
		transpose_planes(tile, planes, (struct block){ 4, 4, 4, 2 });
}

/* Whether this kernel is the fastest, as found by measuring. Rows then have at least 4 bytes. */
static bool are_slivers(const struct tmi_tile *tile)
{
	const size_t size = tile->size, across = tile->cols * size + tile->pad,
		     down = tile->rows * size;
	/* Pixels that lie close together have better kernels. */
	const bool are_pixels = tmi_magnitude(tile->src_col) <= VEC_LANE_BYTES;

	if (tile->dst_col != (ptrdiff_t)size || tile->src_row != (ptrdiff_t)size || size == 8 ||
	    MIN(tile->cols, tile->rows) < 2 || tile->pad & (size - 1))
		return false;
	/* Other kernels would take such a side through a buffer. */
	if (tmi_is_odd_side(down, size) && across >= 4 && across <= 4 * LONGEST_COLUMN)
		return true;
	if (tmi_is_odd_side(across, size))
		return across > 8 ? (down > 2 || !are_pixels) && down <= LONGEST_COLUMN :
				    down > 4 && down < LONGEST_COLUMN / 2;
	if (size < 4 && down > 4 && down <= LONGEST_COLUMN &&
	    (across > VEC_LANE_BYTES ? tile->pad :
				       across >= 4 && tile->dst_row != (ptrdiff_t)across))
		return true;
	if (across < VEC_LANE_BYTES && size == 1)
		return across >= 4 && down >= 4 && down <= 8;
	if (across < VEC_LANE_BYTES)
		return across >= 8 && down >= 8 && down <= (across == 8 ? 32 : VEC_LANE_BYTES);
	if (size == 4 && (MAX(across, down) <= VEC_BYTES ||
			  ((across < TMI_CACHE_LINE || tile->pad) && down < VEC_BYTES)))
		return true;
	if (down < 4)
		return !are_pixels;
	if (tile->pad && across == VEC_LANE_BYTES && tile->dst_row != VEC_LANE_BYTES)
		return true;
	if (across < VEC_BYTES)
		return down <= LONGEST_COLUMN && (down < VEC_BYTES || across > VEC_LANE_BYTES ||
						  tile->dst_row != (ptrdiff_t)across);
	return down < VEC_LANE_BYTES && !are_pixels;
}

size_t TMI_ISA_NAME(tmi_transpose_slivers)(const struct tmi_tile *tile,
					   const struct tmi_planes *planes)
{
	static void (*const kernels[][5])(const struct tmi_tile *,
					  const struct tmi_planes *) = { EACH_BLOCK(LIST_BLOCK) };
	const size_t size = tile->size, down = tile->rows * size;
	const size_t across = tile->cols * size + tile->pad;
	const size_t piece = (size_t)1 << (63 - __builtin_clzll(MIN(across, VEC_LANE_BYTES)));
	struct tmi_planes safe = { planes->count, planes->src_step, planes->dst_step };

	if (!are_slivers(tile))
		return 0;
	/* Loads reach past a short column, so later planes must lie behind it. */
	for (size_t end = down; end < VEC_LANE_BYTES && safe.count; end += (size_t)safe.src_step)
		safe.count = safe.src_step > 0 ? safe.count - 1 : 0;
	if (safe.count < VEC_LANES)
		return 0;
	if (size == 4 && tile->cols <= 4 && tile->pad &&
	    (across == VEC_BYTES || across == 2 * VEC_BYTES))
		padded_of_4(tile, &safe);
	else
		kernels[size / 2][piece / 4](tile, &safe);
	return safe.count;
}
