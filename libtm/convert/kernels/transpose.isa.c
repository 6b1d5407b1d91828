// SPDX-License-Identifier: MIT
/*
 * Transposing a tile whose dst rows and src columns are adjacent elements.
 *
 * Everything is made of one step, the perfect shuffle of some vectors, lane by lane. It rotates the
 * bits of each element's index by one, so the right number of steps swaps row with column. The
 * last block of a side steps back to end where the tile does, so nothing outside it is touched.
 */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/vector.h"

#define BUFFER_BYTES 4096

VEC_INLINE void shuffle(vec_u8 v[VEC_LANE_BYTES], size_t count, size_t size, int steps)
{
	VEC_UNROLL
	for (int step = 0; step < steps; step++) {
		vec_u8 next[VEC_LANE_BYTES];

		VEC_UNROLL
		for (size_t i = 0; i < count; i++)
			next[i] = vec_zip(v[i / 2], v[i / 2 + count / 2], size, i % 2);
		VEC_UNROLL
		for (size_t i = 0; i < count; i++)
			v[i] = next[i];
	}
}

/* Visits 0, step, 2 * step and so on, and ends with total - step. */
#define for_each_block(at, total, step)                                                      \
	for (ptrdiff_t at = 0, at##_last = (ptrdiff_t)((total) - (step)); (at) <= at##_last; \
	     (at) = (at) == at##_last ? PTRDIFF_MAX : MIN((at) + (ptrdiff_t)(step), at##_last))

/* A block is a lane's worth of rows, and a vector's worth of columns. */
VEC_INLINE void transpose_blocks(const struct tmi_tile *tile, size_t size)
{
	const ptrdiff_t side = (ptrdiff_t)(VEC_LANE_BYTES / size);
	const struct tmi_tile t = *tile;

	for_each_block(row, t.rows, side)
	{
		for_each_block(col, t.cols, side * VEC_LANES)
		{
			const char *src = t.src + col * t.src_col + row * size;
			char *dst = t.dst + row * t.dst_row + col * size;
			vec_u8 v[VEC_LANE_BYTES];

			VEC_UNROLL
			for (ptrdiff_t i = 0; i < side; i++)
				v[i] = vec_load_lanes(src + i * t.src_col, side * t.src_col);
			shuffle(v, side, size, __builtin_ctzl(side));
			VEC_UNROLL
			for (ptrdiff_t i = 0; i < side; i++)
				vec_store(dst + i * t.dst_row, v[i]);
		}
	}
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

/* From planes to pixels of `width` elements, which are adjacent. Missing planes are zero. */
VEC_INLINE void interleave(const struct tmi_tile *tile, size_t size, size_t width)
{
	const struct thirds thirds = make_thirds(size, true);
	const struct tmi_tile t = *tile;

	for_each_block(row, t.rows, VEC_BYTES / size)
	{
		vec_u8 v[VEC_LANE_BYTES];

		VEC_UNROLL
		for (size_t i = 0; i < width; i++)
			v[i] = i < t.cols ?
				       vec_load(t.src + (ptrdiff_t)i * t.src_col + row * size) :
				       (vec_u8){ 0 };
		if (width == 3)
			shuffle_thirds(v, &thirds, size, true);
		else
			shuffle(v, width, size, __builtin_ctzl(width));
		VEC_UNROLL
		for (size_t i = 0; i < width; i++)
			vec_store_lanes(t.dst + row * size * width + i * VEC_LANE_BYTES,
					(ptrdiff_t)width * VEC_LANE_BYTES, v[i]);
	}
}

VEC_INLINE void deinterleave(const struct tmi_tile *tile, size_t size, size_t width)
{
	const struct thirds thirds = make_thirds(size, false);
	const struct tmi_tile t = *tile;

	for_each_block(col, t.cols, VEC_BYTES / size)
	{
		vec_u8 v[VEC_LANE_BYTES];

		VEC_UNROLL
		for (size_t i = 0; i < width; i++)
			v[i] = vec_load_lanes(t.src + col * size * width + i * VEC_LANE_BYTES,
					      (ptrdiff_t)width * VEC_LANE_BYTES);
		if (width == 3)
			shuffle_thirds(v, &thirds, size, false);
		else
			shuffle(v, width, size, __builtin_ctzl(VEC_LANE_BYTES / size));
		VEC_UNROLL
		for (size_t i = 0; i < width; i++)
			if (i < t.rows)
				vec_store(t.dst + (ptrdiff_t)i * t.dst_row + col * size, v[i]);
	}
}

struct pixel_kernels {
	tmi_move_fn *interleave, *deinterleave;
};

#define DEFINE_PIXELS(size, width)                                             \
	static void interleave_##size##_##width(const struct tmi_tile *tile)   \
	{                                                                      \
		interleave(tile, size, width);                                 \
	}                                                                      \
	static void deinterleave_##size##_##width(const struct tmi_tile *tile) \
	{                                                                      \
		deinterleave(tile, size, width);                               \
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
	char buffer[BUFFER_BYTES] __attribute__((aligned(VEC_BYTES)));
	const size_t size = tile->size, channels = to_pixels ? tile->cols : tile->rows;
	const size_t width = pixel_width(channels), total = to_pixels ? tile->rows : tile->cols;
	const size_t most = BUFFER_BYTES / (width * size);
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
	if (tile->pad)
		TMI_ISA_NAME(tmi_zero)
	(tile->dst + tile->cols * tile->size, tile->pad, tile->rows, tile->dst_row);
}

static void transpose_from_pixels(const struct tmi_tile *tile)
{
	const size_t size = tile->size, pitch = (size_t)tile->src_col;
	const bool has_gaps = pitch > tile->rows * size;
	struct tmi_tile body = *tile;

	zero_padding(tile);
	if (!is_pixel_width(pitch, size) || pitch < tile->rows * size ||
	    (has_gaps && tile->cols * size == VEC_BYTES)) {
		transpose_by_buffer(tile, false);
		return;
	}
	/* The gap after the last pixel may not be there to read. */
	body.cols -= has_gaps;
	pixel_kernels[size / 2][pitch >> size / 2].deinterleave(&body);
	for (size_t row = 0; has_gaps && row < tile->rows; row++)
		memcpy(tile->dst + (ptrdiff_t)row * tile->dst_row + body.cols * size,
		       tile->src + body.cols * pitch + row * size, size);
}

bool TMI_ISA_NAME(tmi_transpose)(const struct tmi_tile *tile)
{
	const size_t size = tile->size, across = tile->cols * size, down = tile->rows * size;
	const size_t pitch = across + tile->pad;

	if (size < 8 && down >= VEC_BYTES && tile->dst_row == (ptrdiff_t)pitch &&
	    is_pixel_width(pitch, size)) {
		pixel_kernels[size / 2][pitch >> size / 2].interleave(tile);
	} else if (across >= VEC_BYTES && down >= VEC_LANE_BYTES) {
		zero_padding(tile);
		if (size == 4)
			transpose_blocks(tile, 4);
		else if (size == 1)
			transpose_blocks(tile, 1);
		else if (size == 2)
			transpose_blocks(tile, 2);
		else
			transpose_blocks(tile, 8);
	} else if (size < 8 && down >= VEC_BYTES && across < VEC_LANE_BYTES && tile->cols > 1) {
		transpose_by_buffer(tile, true);
	} else if (size < 8 && across >= VEC_BYTES && tile->rows > 1) {
		transpose_from_pixels(tile);
	} else {
#ifdef TMI_NARROWER_NAME
		return TMI_NARROWER_NAME(tmi_transpose)(tile);
#else
		return false;
#endif
	}
	return true;
}
