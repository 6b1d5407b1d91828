// SPDX-License-Identifier: MIT
/*
 * Transposing a tile whose dst rows and src columns are adjacent elements.
 * The last block of a side steps back to end where the tile does, so nothing outside it is touched.
 */
#include "libtm/convert/kernels/shuffle.h"

#define ELEMENTS_WORTH_A_BUFFER 96

/* A block has a pointer for each four rows, and these offsets. */
struct pitch {
	ptrdiff_t one, three;
};

VEC_INLINE struct pitch make_pitch(ptrdiff_t one)
{
	struct pitch pitch = { one, 3 * one };

	OPAQUE(pitch.three);
	return pitch;
}

VEC_INLINE ptrdiff_t offset_in_four(struct pitch pitch, ptrdiff_t i)
{
	OPAQUE(pitch.one);
	return i % 4 == 3 ? pitch.three : i % 4 * pitch.one;
}

/* A block is a lane's worth of rows, and a vector's worth of columns. Returns the next block. */
VEC_INLINE const char *load_block(vec_u8 v[VEC_LANE_BYTES], const char *src, struct pitch pitch,
				  size_t size)
{
	const ptrdiff_t side = (ptrdiff_t)(VEC_LANE_BYTES / size), half = side / 2;
	const char *lanes[VEC_LANES];
	vec_u8 halves[VEC_LANE_BYTES];

	VEC_UNROLL
	for (ptrdiff_t lane = 0; lane < VEC_LANES; lane++) {
		lanes[lane] = src;
		src += side * pitch.one;
		OPAQUE(src);
	}
	VEC_UNROLL
	for (ptrdiff_t i = 0; i < side; i++) {
		VEC_UNROLL
		for (ptrdiff_t lane = 0; lane < VEC_LANES; lane++) {
			lanes[lane] += i && i % 4 == 0 ? 4 * pitch.one : 0;
			OPAQUE(lanes[lane]);
		}
		halves[i] = vec_join_lanes(lanes, offset_in_four(pitch, i));
		/* Each half by itself, while it is in registers. */
		if ((i + 1) % half == 0)
			shuffle(&halves[i + 1 - half], half, size, __builtin_ctzl(half));
	}
	VEC_UNROLL
	for (ptrdiff_t i = 0; i < side; i++)
		v[i] = vec_zip(halves[i / 2], halves[half + i / 2], VEC_LANE_BYTES / 2, i % 2);
	return src;
}

/* `blocks` side by side at a time, so that stores to one cache line follow each other. */
VEC_INLINE const char *transpose_blocks(const char *src, struct pitch src_pitch, char *dst,
					struct pitch dst_pitch, size_t size, ptrdiff_t blocks,
					bool streams)
{
	const ptrdiff_t side = (ptrdiff_t)(VEC_LANE_BYTES / size);
	vec_u8 v[TMI_CACHE_LINE / VEC_BYTES][VEC_LANE_BYTES];

	VEC_UNROLL
	for (ptrdiff_t block = 0; block < blocks; block++)
		src = load_block(v[block], src, src_pitch, size);
	VEC_UNROLL
	for (ptrdiff_t i = 0; i < side; i++) {
		dst += i && i % 4 == 0 ? 4 * dst_pitch.one : 0;
		OPAQUE(dst);
		VEC_UNROLL
		for (ptrdiff_t block = 0; block < blocks; block++) {
			char *const to = dst + offset_in_four(dst_pitch, i) + block * VEC_BYTES;

			if (streams)
				vec_stream(to, v[block][i]);
			else
				vec_store(to, v[block][i]);
		}
	}
	return src;
}

/*
 * A vector's worth of rows as well. It takes the fewest loads, but they should be aligned. Columns
 * from `cols` on are zero, and so may be the vector after each row.
 */
VEC_INLINE const char *transpose_square(const char *src, struct pitch src_pitch, char *dst,
					struct pitch dst_pitch, size_t size, ptrdiff_t cols,
					bool zero_next)
{
	const ptrdiff_t side = (ptrdiff_t)(VEC_LANE_BYTES / size);
	vec_u8 v[VEC_LANES][VEC_LANE_BYTES];
	char *to[VEC_LANES];

	VEC_UNROLL
	for (ptrdiff_t lane = 0; lane < VEC_LANES; lane++) {
		VEC_UNROLL
		for (ptrdiff_t i = 0; i < side; i++)
			v[lane][i] = lane * side + i < cols ?
					     vec_load(src + offset_in_four(src_pitch, i)) :
					     (vec_u8){ 0 };
		shuffle(v[lane], side, size, __builtin_ctzl(side));
		to[lane] = dst + lane * side * dst_pitch.one;
		src += side * src_pitch.one;
		OPAQUE(src);
		OPAQUE(to[lane]);
	}
	VEC_UNROLL
	for (ptrdiff_t i = 0; i < side; i++) {
		vec_u8 rows[VEC_LANES];

		VEC_UNROLL
		for (ptrdiff_t lane = 0; lane < VEC_LANES; lane++)
			rows[lane] = v[lane][i];
		vec_transpose_lanes(rows);
		VEC_UNROLL
		for (ptrdiff_t lane = 0; lane < VEC_LANES; lane++)
			v[lane][i] = rows[lane];
	}
	VEC_UNROLL
	for (ptrdiff_t i = 0; i < side * VEC_LANES; i++) {
		char *const row = to[i / side] + offset_in_four(dst_pitch, i % side);

		vec_store(row, v[i / side][i % side]);
		if (zero_next)
			vec_store(row + VEC_BYTES, (vec_u8){ 0 });
	}
	return src;
}

enum stride {
	BLOCK,
	LINE,
	STREAMED_LINE,
	SQUARE
};

VEC_INLINE void transpose_by(const struct tmi_tile *tile, size_t size, enum stride stride)
{
	const ptrdiff_t step = stride == BLOCK || stride == SQUARE ? VEC_BYTES : TMI_CACHE_LINE;
	const ptrdiff_t height = (stride == SQUARE ? VEC_BYTES : VEC_LANE_BYTES) / (ptrdiff_t)size;
	const struct pitch src_pitch = make_pitch(tile->src_col),
			   dst_pitch = make_pitch(tile->dst_row);
	const ptrdiff_t across = (ptrdiff_t)(tile->cols * size), last = across - step;
	const ptrdiff_t src_last = last / (ptrdiff_t)size * tile->src_col,
			pad = (ptrdiff_t)tile->pad;
	const char *const src = tile->src;
	char *const dst = tile->dst;

	for_each_block(row, tile->rows, height)
	{
		const char *from = src + row * size;
		char *to = dst + row * dst_pitch.one, *const final = to + last;

		/* Zeros go first, so that they may reach into the elements. */
		for (ptrdiff_t left = pad; unlikely(left > 0); left -= VEC_BYTES) {
			char *zeros = to + across + left - VEC_BYTES;

			VEC_UNROLL
			for (ptrdiff_t i = 0; i < height; i++, zeros += dst_pitch.one) {
				OPAQUE(zeros);
				vec_store(zeros, (vec_u8){ 0 });
			}
		}
		for (;; from = src + row * size + src_last, to = final) {
			do {
				if (stride == SQUARE)
					from = transpose_square(from, src_pitch, to, dst_pitch,
								size, VEC_BYTES, false);
				else
					from = transpose_blocks(from, src_pitch, to, dst_pitch,
								size, step / VEC_BYTES,
								stride == STREAMED_LINE);
				to += step;
			} while (to <= final);
			if (to == final + step)
				break;
		}
	}
}

#define DEFINE_STRIDE(name, size, stride)             \
	static void name(const struct tmi_tile *tile) \
	{                                             \
		transpose_by(tile, size, stride);     \
	}

DEFINE_STRIDE(blocks_of_1, 1, BLOCK)
DEFINE_STRIDE(blocks_of_2, 2, BLOCK)
DEFINE_STRIDE(blocks_of_4, 4, BLOCK)
DEFINE_STRIDE(blocks_of_8, 8, BLOCK)
DEFINE_STRIDE(lines_of_4, 4, LINE)
DEFINE_STRIDE(lines_of_8, 8, LINE)
DEFINE_STRIDE(squares_of_4, 4, SQUARE)
DEFINE_STRIDE(squares_of_8, 8, SQUARE)
DEFINE_STRIDE(streamed_lines_of_4, 4, STREAMED_LINE)

/* The padding rounds rows up to whole vectors, and so each of those is stored just once. */
VEC_INLINE void transpose_padded(const struct tmi_tile *tile, size_t size)
{
	const struct pitch src_pitch = make_pitch(tile->src_col),
			   dst_pitch = make_pitch(tile->dst_row);
	const ptrdiff_t side = VEC_BYTES / (ptrdiff_t)size, cols = (ptrdiff_t)tile->cols;
	const ptrdiff_t padded = cols + (ptrdiff_t)(tile->pad / size);
	const char *const src = tile->src;
	char *const dst = tile->dst;

	for_each_block(row, tile->rows, side)
	{
		const char *from = src + row * size;
		char *to = dst + row * dst_pitch.one;
		ptrdiff_t col = 0;

		/* Stores are faster if those to one cache line follow each other. */
		if (VEC_LANES == 2 && cols <= side && padded == 2 * side) {
			transpose_square(from, src_pitch, to, dst_pitch, size, cols, true);
			continue;
		}
		for (; col < cols; col += side, to += VEC_BYTES)
			from = transpose_square(from, src_pitch, to, dst_pitch, size, cols - col,
						false);
		for (; col < padded; col += side, to += VEC_BYTES) {
			char *zeros = to;

			VEC_UNROLL
			for (ptrdiff_t i = 0; i < side; i++, zeros += dst_pitch.one) {
				OPAQUE(zeros);
				vec_store(zeros, (vec_u8){ 0 });
			}
		}
	}
}

static void padded_of_4(const struct tmi_tile *tile)
{
	transpose_padded(tile, 4);
}

/* Fewer rows than a block has, of columns so far apart that a whole block can be loaded. */
static void few_rows_of_4(const struct tmi_tile *tile)
{
	const struct tmi_tile t = *tile;
	const struct pitch pitch = make_pitch(t.src_col);

	for_each_block(col, t.cols, VEC_FLOATS)
	{
		vec_u8 v[VEC_LANE_BYTES];

		load_block(v, t.src + col * t.src_col, pitch, 4);
		VEC_UNROLL
		for (ptrdiff_t i = 0; i < 3; i++)
			if (i < (ptrdiff_t)t.rows)
				vec_store(t.dst + i * t.dst_row + col * 4, v[i]);
	}
}

static void far_lines_of_4(const struct tmi_tile *tile)
{
	((uintptr_t)tile->dst % TMI_CACHE_LINE ? lines_of_4 : streamed_lines_of_4)(tile);
}

static tmi_move_fn *choose_stride(const struct tmi_tile *tile)
{
	const size_t size = tile->size, across = tile->cols * size;

	if (size < 4)
		return size == 1 ? blocks_of_1 : blocks_of_2;
	if (VEC_HAS_STREAM && tile->is_far && size == 4 && !tile->pad &&
	    !(((size_t)tile->dst_row | across) % TMI_CACHE_LINE))
		return far_lines_of_4;
	/* Squares leave lines half written, which rows that evict each other cannot afford. */
	if (VEC_LANES > 1 && tile->rows * size >= VEC_BYTES && tile->dst_row % 2048 &&
	    (!(((uintptr_t)tile->src | (size_t)tile->src_col) % VEC_BYTES) || tile->rows >= 32))
		return size == 4 ? squares_of_4 : squares_of_8;
	if (VEC_BYTES < TMI_CACHE_LINE && across >= TMI_CACHE_LINE &&
	    -across % TMI_CACHE_LINE < VEC_BYTES)
		return size == 4 ? lines_of_4 : lines_of_8;
	return size == 4 ? blocks_of_4 : blocks_of_8;
}

/*
 * Three is the commonest width, and no power of two. But of three lanes that hold pixels, each
 * position belongs to a given channel in exactly one: two selections gather the channel, and a
 * lookup puts it in order.
 */
struct thirds {
	vec_u8 is[3]; /* the positions that are 0, 1 and 2 modulo 3 */
	vec_u8 order[3];
};

#define LANE_OF(f, ...)                                                                       \
	f(0, __VA_ARGS__), f(1, __VA_ARGS__), f(2, __VA_ARGS__), f(3, __VA_ARGS__),           \
		f(4, __VA_ARGS__), f(5, __VA_ARGS__), f(6, __VA_ARGS__), f(7, __VA_ARGS__),   \
		f(8, __VA_ARGS__), f(9, __VA_ARGS__), f(10, __VA_ARGS__), f(11, __VA_ARGS__), \
		f(12, __VA_ARGS__), f(13, __VA_ARGS__), f(14, __VA_ARGS__), f(15, __VA_ARGS__)

VEC_INLINE uint8_t is_third(size_t byte, size_t size, size_t third)
{
	return byte / size % 3 == third ? 0xff : 0;
}

/* Pixel p of a channel is at position 3p + channel. 11 undoes 3, modulo any power of two to 16. */
VEC_INLINE uint8_t third_order(size_t byte, size_t size, size_t channel, bool to_pixels)
{
	const size_t at = byte / size;
	const size_t from = to_pixels ? (at - channel) * 11 : at * 3 + channel;

	return (uint8_t)((from * size + byte % size) % VEC_LANE_BYTES);
}

VEC_INLINE struct thirds make_thirds(size_t size, bool to_pixels)
{
	struct thirds thirds;

	VEC_UNROLL
	for (size_t i = 0; i < 3; i++) {
		const uint8_t is[] = { LANE_OF(is_third, size, i) };
		const uint8_t order[] = { LANE_OF(third_order, size, i, to_pixels) };

		thirds.is[i] = vec_load_lanes((const char *)is, 0);
		thirds.order[i] = vec_load_lanes((const char *)order, 0);
	}
	return thirds;
}

VEC_INLINE void shuffle_thirds(vec_u8 v[3], const struct thirds *thirds, size_t size,
			       bool to_pixels)
{
	const size_t side = VEC_LANE_BYTES / size;
	vec_u8 in[3];

	VEC_UNROLL
	for (size_t i = 0; i < 3; i++)
		in[i] = to_pixels ? vec_lookup(v[i], thirds->order[i]) : v[i];
	VEC_UNROLL
	for (size_t out = 0; out < 3; out++) {
		v[out] = in[0];
		VEC_UNROLL
		for (size_t i = 1; i < 3; i++) {
			const size_t channel = to_pixels ? i : out, lane = to_pixels ? out : i;

			v[out] = vec_select(thirds->is[(channel + 2 * lane * side) % 3], in[i],
					    v[out]);
		}
		if (!to_pixels)
			v[out] = vec_lookup(v[out], thirds->order[out]);
	}
}

/* Lane 0 of each vector, then lane 1 of each, and so on; as whole vectors where they make any. */
VEC_INLINE void store_pixels(char *dst, vec_u8 *v, size_t width)
{
	const size_t pitch = width * VEC_LANE_BYTES, whole = width / VEC_LANES * VEC_LANES;

	VEC_UNROLL
	for (size_t i = 0; i < width; i++) {
		if (i < whole && i % VEC_LANES == 0)
			vec_transpose_lanes(&v[i]);
		if (i < whole)
			vec_store(dst + i % VEC_LANES * pitch + i / VEC_LANES * VEC_BYTES, v[i]);
		else
			vec_store_lanes(dst + i * VEC_LANE_BYTES, (ptrdiff_t)pitch, v[i]);
	}
}

/* Between planes and pixels of `width` elements, which are adjacent. Missing planes are zero. */
VEC_INLINE void shuffle_pixels(const struct tmi_tile *tile, size_t size, size_t width,
			       bool to_pixels)
{
	const struct thirds thirds = make_thirds(size, to_pixels);
	const struct tmi_tile t = *tile;

	for_each_block(at, to_pixels ? t.rows : t.cols, VEC_BYTES / size)
	{
		const size_t in_plane = at * size, in_pixels = in_plane * width;
		vec_u8 v[VEC_LANE_BYTES];

		VEC_UNROLL
		for (size_t i = 0; i < width; i++) {
			if (!to_pixels)
				v[i] = vec_load_lanes(t.src + in_pixels + i * VEC_LANE_BYTES,
						      (ptrdiff_t)width * VEC_LANE_BYTES);
			else if (i < t.cols)
				v[i] = vec_load(t.src + (ptrdiff_t)i * t.src_col + in_plane);
			else
				v[i] = (vec_u8){ 0 };
		}
		if (width == 3)
			shuffle_thirds(v, &thirds, size, to_pixels);
		else
			shuffle(v, width, size,
				__builtin_ctzl(to_pixels ? width : VEC_LANE_BYTES / size));
		if (to_pixels)
			store_pixels(t.dst + in_pixels, v, width);
		VEC_UNROLL
		for (size_t i = 0; i < width; i++)
			if (!to_pixels && i < t.rows)
				vec_store(t.dst + (ptrdiff_t)i * t.dst_row + in_plane, v[i]);
	}
}

struct pixel_kernels {
	tmi_move_fn *interleave, *deinterleave;
};

#define DEFINE_PIXELS(size, width)                                             \
	static void interleave_##size##_##width(const struct tmi_tile *tile)   \
	{                                                                      \
		shuffle_pixels(tile, size, width, true);                       \
	}                                                                      \
	static void deinterleave_##size##_##width(const struct tmi_tile *tile) \
	{                                                                      \
		shuffle_pixels(tile, size, width, false);                      \
	}
#define LIST_PIXELS(size, width) \
	[(size) / 2][width] = { interleave_##size##_##width, deinterleave_##size##_##width },

#if VEC_HAS_LOOKUP
#define EACH_THIRDS(f) f(1, 3) f(2, 3) f(4, 3)
#else
#define EACH_THIRDS(f)
#endif
#define EACH_PIXELS(f) \
	f(1, 2) f(1, 4) f(1, 8) f(1, 16) f(2, 2) f(2, 4) f(2, 8) f(4, 2) f(4, 4) EACH_THIRDS(f)

EACH_PIXELS(DEFINE_PIXELS)

static const struct pixel_kernels pixel_kernels[3][VEC_LANE_BYTES + 1] = { EACH_PIXELS(
	LIST_PIXELS) };

/* The narrowest pixel that has a kernel and holds `count` elements, which fit a lane. */
static size_t pixel_width(size_t count)
{
	if (count == 3 && VEC_HAS_LOOKUP)
		return 3;
	return count <= 2 ? 2 : count <= 4 ? 4 : count <= 8 ? 8 : 16;
}

static bool is_pixel_width(size_t bytes, size_t size)
{
	return bytes <= VEC_LANE_BYTES && pixel_width(bytes >> size / 2) * size == bytes;
}

/* Pixels of other widths, or with gaps between them, pass through a buffer. */
static __attribute__((noinline)) void transpose_by_buffer(const struct tmi_tile *tile,
							  bool to_pixels)
{
	char buffer[TMI_KERNEL_BUFFER_BYTES] __attribute__((aligned(VEC_BYTES)));
	const size_t size = tile->size, channels = to_pixels ? tile->cols : tile->rows;
	const size_t width = pixel_width(channels), total = to_pixels ? tile->rows : tile->cols;
	const size_t most = TMI_KERNEL_BUFFER_BYTES / (width * size);
	const struct pixel_kernels *kernels = &pixel_kernels[size / 2][width];
	const ptrdiff_t pitch = (ptrdiff_t)(width * size);

	for (size_t at = 0, count; at < total; at += count) {
		struct tmi_tile planes = *tile, pixels = *tile;

		/* What is left at the end must fill a vector. */
		count = total - at <= most ? total - at : MIN(most, total - at - VEC_BYTES);
		pixels.cols = channels;
		pixels.rows = count;
		pixels.src_col = pixels.dst_col = (ptrdiff_t)size;
		if (to_pixels) {
			planes.src += at * size;
			planes.rows = count;
			pixels.src = planes.dst = buffer;
			pixels.src_row = pitch;
			pixels.dst += (ptrdiff_t)at * tile->dst_row;
			kernels->interleave(&planes);
			TMI_ISA_NAME(tmi_move)(&pixels);
		} else {
			pixels.src += (ptrdiff_t)at * tile->src_col;
			pixels.src_row = tile->src_col;
			pixels.dst_row = pitch;
			pixels.pad = (width - channels) * size;
			planes.src = pixels.dst = buffer;
			planes.dst += at * size;
			planes.cols = count;
			TMI_ISA_NAME(tmi_move)(&pixels);
			kernels->deinterleave(&planes);
		}
	}
}

static void zero_padding(const struct tmi_tile *tile)
{
	char *const padding = tile->dst + tile->cols * tile->size;

	if (tile->pad)
		TMI_ISA_NAME(tmi_zero)(padding, tile->pad, tile->rows, tile->dst_row);
}

static void transpose_to_pixels(const struct tmi_tile *tile)
{
	transpose_by_buffer(tile, true);
}

static void transpose_from_pixels(const struct tmi_tile *tile)
{
	const size_t size = tile->size, pitch = (size_t)tile->src_col;
	const bool has_gaps = pitch > tile->rows * size;
	const bool is_sparse = size == 4 && tile->src_col > VEC_LANE_BYTES;
	struct tmi_tile body = *tile;

	zero_padding(tile);
	if (!(is_sparse || is_pixel_width(pitch, size)) || pitch < tile->rows * size ||
	    (has_gaps && tile->cols * size == VEC_BYTES)) {
		transpose_by_buffer(tile, false);
		return;
	}
	/* The gap after the last pixel may not be there to read. */
	body.cols -= has_gaps;
	(is_sparse ? few_rows_of_4 :
		     pixel_kernels[size / 2][pitch >> size / 2].deinterleave)(&body);
	for (size_t row = 0; has_gaps && row < tile->rows; row++)
		memcpy(tile->dst + (ptrdiff_t)row * tile->dst_row + body.cols * size,
		       tile->src + body.cols * pitch + row * size, size);
}

/* One row, of every other word. The last load ends with the last word, which makes them odd ones. */
static void even_words(const struct tmi_tile *tile)
{
	const size_t last = tile->cols * 4 - VEC_BYTES;
	const char *const src = tile->src;
	char *const dst = tile->dst;

	for (size_t at = 0; at < last; at += VEC_BYTES)
		vec_store(dst + at, vec_even_words(vec_load(src + 2 * at),
						   vec_load(src + 2 * at + VEC_BYTES)));
	vec_store(
		dst + last,
		vec_even_words(vec_load(src + 2 * last),
			       (vec_u8)((vec_u64)vec_load(src + 2 * last + VEC_BYTES - 4) >> 32)));
}

tmi_move_fn *TMI_ISA_NAME(tmi_choose_transpose)(const struct tmi_tile *tile)
{
	const size_t size = tile->size, across = tile->cols * size, down = tile->rows * size;
	const size_t pitch = across + tile->pad;

	if (size < 8 && down >= VEC_BYTES && tile->dst_row == (ptrdiff_t)pitch &&
	    is_pixel_width(pitch, size))
		return pixel_kernels[size / 2][pitch >> size / 2].interleave;
	if (size == 4 && tile->pad && down >= VEC_BYTES && pitch % VEC_BYTES == 0 &&
	    pitch <= TMI_CACHE_LINE)
		return padded_of_4;
	if (across >= VEC_BYTES && down >= VEC_LANE_BYTES)
		return choose_stride(tile);
	if (size < 8 && across >= VEC_BYTES && tile->src_col == (ptrdiff_t)down && !tile->pad &&
	    is_pixel_width(down, size))
		return pixel_kernels[size / 2][tile->rows].deinterleave;
	if (size == 4 && down == 4 && across >= VEC_BYTES && tile->src_col == 8 && !tile->pad)
		return even_words;
	if (size < 8 && across > VEC_BYTES && tile->src_col > (ptrdiff_t)down &&
	    is_pixel_width((size_t)tile->src_col, size))
		return transpose_from_pixels;
	if (size < 8 && tile->cols * tile->rows >= ELEMENTS_WORTH_A_BUFFER) {
		if (down >= VEC_BYTES && across < VEC_LANE_BYTES && tile->cols > 1)
			return transpose_to_pixels;
		if (across >= VEC_BYTES && tile->rows > 1)
			return transpose_from_pixels;
	}
#ifdef TMI_NARROWER_NAME
	return TMI_NARROWER_NAME(tmi_choose_transpose)(tile);
#else
	return NULL;
#endif
}
