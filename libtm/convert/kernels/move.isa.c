// SPDX-License-Identifier: MIT
/* Copying a tile: by rows, by transposing, by shuffling several short rows at once, or singly. */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/types.h"

#define SMALL_PLANE_BYTES 512
#define PLANES_THAT_STAY_CACHED 64
/* From here on, memcpy() is at least as fast as a loop of vectors. */
#define LONG_ROW (VEC_LANES > 1 ? 512 << 10 : 2048)

struct rows {
	const char *src;
	char *dst;
	size_t length, count;
	ptrdiff_t src_step, dst_step;
};

/* Compilers would split a memcpy() of this size in two. */
typedef char bytes_32 __attribute__((vector_size(32), aligned(1), may_alias));

VEC_INLINE void copy_piece(char *dst, const char *src, size_t piece)
{
	if (piece == 32)
		*(bytes_32 *)dst = *(const bytes_32 *)src;
	else
		memcpy(dst, src, piece);
}

/* Each row is one piece, or else two that overlap. */
VEC_INLINE void copy_pieces(struct rows rows, size_t piece)
{
	const size_t second = rows.length - piece;

	if (!second) {
#pragma GCC unroll 4
		for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.count; i++)
			copy_piece(rows.dst + i * rows.dst_step, rows.src + i * rows.src_step,
				   piece);
		return;
	}
	for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.count; i++) {
		copy_piece(rows.dst + i * rows.dst_step, rows.src + i * rows.src_step, piece);
		copy_piece(rows.dst + i * rows.dst_step + second,
			   rows.src + i * rows.src_step + second, piece);
	}
}

VEC_INLINE void copy_vectors(struct rows rows)
{
	const size_t last = rows.length - VEC_BYTES;

	for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++) {
		const char *src = rows.src + row * rows.src_step;
		char *dst = rows.dst + row * rows.dst_step;
		size_t at = 0;

		if (last >= (size_t)8 * VEC_BYTES) {
			vec_store(dst, vec_load(src));
			for (at = -(uintptr_t)dst % VEC_BYTES; at + (size_t)3 * VEC_BYTES < last;
			     at += (size_t)4 * VEC_BYTES)
				VEC_EACH(vec_store(dst + at + i * VEC_BYTES,
						   vec_load(src + at + i * VEC_BYTES)));
		}
		for (; at < last; at += VEC_BYTES)
			vec_store(dst + at, vec_load(src + at));
		vec_store(dst + last, vec_load(src + last));
	}
}

VEC_INLINE void copy_long_rows(struct rows rows)
{
	for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.count; i++)
		memcpy(rows.dst + i * rows.dst_step, rows.src + i * rows.src_step, rows.length);
}

/* The way to copy a row is chosen once, for all the planes. */
static void copy_planes(const struct tmi_tile *tile, const struct tmi_planes *planes,
			const char *src, char *dst)
{
	const ptrdiff_t src_step = planes->src_step, dst_step = planes->dst_step;
	struct rows rows = { src,	 dst,		tile->cols * tile->size,
			     tile->rows, tile->src_row, tile->dst_row };
	size_t left = planes->count;

#define EACH_PLANE(copy)              \
	do {                          \
		copy;                 \
		rows.src += src_step; \
		rows.dst += dst_step; \
	} while (--left)
	if (rows.length >= LONG_ROW)
		EACH_PLANE(copy_long_rows(rows));
	else if (rows.length > 64)
		EACH_PLANE(copy_vectors(rows));
	else if (rows.length >= 32)
		EACH_PLANE(copy_pieces(rows, 32));
	else if (rows.length >= 16)
		EACH_PLANE(copy_pieces(rows, 16));
	else if (rows.length >= 8)
		EACH_PLANE(copy_pieces(rows, 8));
	else if (rows.length >= 4)
		EACH_PLANE(copy_pieces(rows, 4));
	else if (rows.length >= 2)
		EACH_PLANE(copy_pieces(rows, 2));
	else
		EACH_PLANE(copy_pieces(rows, 1));
#undef EACH_PLANE
}

static void move_rows(const struct tmi_tile *tile)
{
	static const struct tmi_planes one = { .count = 1 };

	copy_planes(tile, &one, tile->src, tile->dst);
}

void TMI_ISA_NAME(tmi_zero)(char *dst, size_t length, size_t rows, ptrdiff_t dst_row)
{
	static const char zeros[256] __attribute__((aligned(TMI_CACHE_LINE)));

	if (length <= sizeof(zeros))
		move_rows(&(struct tmi_tile){ zeros, dst, length, rows, .dst_row = dst_row,
					      .size = 1 });
	else
		for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++)
			memset(dst + row * dst_row, 0, length);
}

/*
 * Where rows are a few bytes apart on both sides, one lookup in each lane makes several. It
 * writes past them, so dst must have no foreign gaps. The tile is left with the last few rows.
 */
static void shuffle_rows(struct tmi_tile *tile)
{
	const size_t size = tile->size, pitch = tile->cols * size + tile->pad;
	const size_t reach = (tile->cols - 1) * (size_t)tmi_magnitude(tile->src_col);
	const size_t src_row = (size_t)tile->src_row, back = tile->src_col < 0 ? reach : 0;
	const char *src = tile->src - back;
	char *dst = tile->dst;
	uint8_t lane[VEC_LANE_BYTES];
	size_t group, done = 0;
	vec_u8 index;

	if (!VEC_HAS_LOOKUP || tile->rows < TMI_ROWS_WORTH_SHUFFLING ||
	    tile->dst_col != (ptrdiff_t)size || tile->dst_row != (ptrdiff_t)pitch ||
	    pitch > VEC_LANE_BYTES || tile->src_row <= 0 || reach + size > VEC_LANE_BYTES)
		return;
	group = MIN(VEC_LANE_BYTES / pitch, (VEC_LANE_BYTES - reach - size) / src_row + 1);
	if (group == 1 && tile->cols == 1 && !tile->pad)
		return;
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
	tile->src += done * src_row;
	tile->dst += done * pitch;
	tile->rows -= done;
}

/*
 * Rows with their padding make one or two pieces of 32 bytes: each is read whole, and masked.
 * The tile is left with the last few rows, after which there is nothing to read.
 */
static void mask_rows(struct tmi_tile *tile)
{
	static const char masks[128] = { [0 ... 63] = -1 };
	const size_t length = tile->cols * tile->size, pitch = length + tile->pad;
	const ptrdiff_t src_row = tile->src_row, dst_row = tile->dst_row;
	const char *src = tile->src;
	char *dst = tile->dst;
	bytes_32 low, high;
	size_t count;

	if ((pitch != 32 && pitch != 64) || src_row <= 0 || tile->src_col != (ptrdiff_t)tile->size)
		return;
	low = *(const bytes_32 *)(masks + 64 - length);
	high = *(const bytes_32 *)(masks + 96 - length);
	count = tile->rows - MIN(tile->rows, div_round_up(tile->pad, (size_t)src_row));
#pragma GCC unroll 4
	for (size_t left = count; left; left--, src += src_row, dst += dst_row) {
		*(bytes_32 *)dst = *(const bytes_32 *)src & low;
		if (pitch == 64)
			*(bytes_32 *)(dst + 32) = *(const bytes_32 *)(src + 32) & high;
	}
	tile->rows -= count;
	tile->src = src;
	tile->dst = dst;
}

VEC_INLINE void copy_elements_of(const struct tmi_tile *tile, size_t size)
{
	struct rows line = { tile->src, tile->dst, size, tile->cols, tile->src_col, tile->dst_col };
	const ptrdiff_t src_row = tile->src_row, dst_row = tile->dst_row;

	for (size_t left = tile->rows;; line.src += src_row, line.dst += dst_row) {
		copy_pieces(line, size);
		if (!--left)
			break;
	}
}

static void copy_elements(const struct tmi_tile *tile)
{
	if (tile->size == 1)
		copy_elements_of(tile, 1);
	else if (tile->size == 2)
		copy_elements_of(tile, 2);
	else if (tile->size == 4)
		copy_elements_of(tile, 4);
	else
		copy_elements_of(tile, 8);
}

/* As a tile of one column, a long row with a short step can be shuffled. */
static void gather_rows(const struct tmi_tile *tile)
{
	struct tmi_tile line = { .cols = 1,
				 .src_row = tile->src_col,
				 .dst_col = (ptrdiff_t)tile->size,
				 .dst_row = tile->dst_col,
				 .size = tile->size };

	for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++) {
		line.src = tile->src + row * tile->src_row;
		line.dst = tile->dst + row * tile->dst_row;
		line.rows = tile->cols;
		shuffle_rows(&line);
		move_rows(&line);
	}
}

/* A row with a short step is one channel of some pixels. */
static bool pick_channel(const struct tmi_tile *tile)
{
	struct tmi_tile line = *tile;
	tmi_move_fn *kernel;

	line.rows = 1;
	line.src_row = (ptrdiff_t)tile->size;
	line.pad = 0;
	kernel = tile->dst_col == line.src_row ? TMI_ISA_NAME(tmi_choose_transpose)(&line) : NULL;
	for (ptrdiff_t row = 0; kernel && row < (ptrdiff_t)tile->rows; row++) {
		line.src = tile->src + row * tile->src_row;
		line.dst = tile->dst + row * tile->dst_row;
		kernel(&line);
	}
	return kernel;
}

static void move_any(const struct tmi_tile *whole)
{
	const ptrdiff_t size = (ptrdiff_t)whole->size;
	const size_t length = whole->cols * whole->size;
	struct tmi_tile tile = *whole;

	shuffle_rows(&tile);
	if (tile.pad) {
		mask_rows(&tile);
		TMI_ISA_NAME(tmi_zero)(tile.dst + length, tile.pad, tile.rows, tile.dst_row);
	}
	if (tile.src_col == size && tile.dst_col == size) {
		move_rows(&tile);
		return;
	}
	if (tile.cols < MIN(tile.rows, 16))
		tile = tmi_tile_flipped(&tile);
	if (tile.cols >= 32 && tile.src_col <= 4 * size && pick_channel(&tile))
		return;
	if (tile.cols >= TMI_ROWS_WORTH_SHUFFLING)
		gather_rows(&tile);
	else
		copy_elements(&tile);
}

/* Whole cache lines are streamed. The ends of a row share theirs, and are stored as usual. */
static void stream_rows(const struct tmi_tile *tile)
{
	const size_t length = tile->cols * tile->size;

	for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++) {
		const char *src = tile->src + row * tile->src_row;
		char *dst = tile->dst + row * tile->dst_row;
		size_t at = -(uintptr_t)dst % TMI_CACHE_LINE;

		if (at)
			memcpy(dst, src, at);
		for (; at + TMI_CACHE_LINE <= length; at += TMI_CACHE_LINE) {
			VEC_UNROLL
			for (size_t i = 0; i < TMI_CACHE_LINE; i += VEC_BYTES)
				vec_stream(dst + at + i, vec_load(src + at + i));
		}
		if (at < length)
			memcpy(dst + at, src + at, length - at);
	}
}

static tmi_move_fn *choose_kernel(struct tmi_tile *tile)
{
	const ptrdiff_t size = (ptrdiff_t)tile->size;
	ptrdiff_t length;

	if (tile->dst_row == size && tile->dst_col != size)
		*tile = tmi_tile_flipped(tile);
	if (tile->cols == 1) /* either step will do, and this one is the easiest */
		tile->src_col = size;
	else if (tile->rows == 1 && tile->src_col > size && tile->src_col <= 4 * size && !tile->pad)
		tile->src_row = size;
	if (tile->dst_col == size && tile->src_row == size &&
	    (tile->cols > 1 || (tile->pad && size + tile->pad <= VEC_LANE_BYTES)))
		return TMI_ISA_NAME(tmi_choose_transpose)(tile) ?: move_any;
	if (tile->dst_col != size || tile->src_col != size || tile->pad)
		return move_any;
	length = (ptrdiff_t)tile->cols * size;
	if (tile->src_row == length && tile->dst_row == length) {
		tile->cols *= tile->rows;
		tile->rows = 1;
	} else if (length < VEC_LANE_BYTES && tile->rows >= TMI_ROWS_WORTH_SHUFFLING) {
		return move_any;
	}
	if (VEC_HAS_STREAM && tile->is_far && tile->cols * tile->size >= 8 * TMI_CACHE_LINE)
		return stream_rows;
	return move_rows;
}

static bool continue_with(const struct tmi_planes *planes, size_t count, ptrdiff_t src_step,
			  ptrdiff_t dst_step)
{
	return planes->src_step == (ptrdiff_t)count * src_step &&
	       planes->dst_step == (ptrdiff_t)count * dst_step;
}

/* The inner loop goes along the planes, where they outnumber the rows. */
static void move_across_planes(const struct tmi_tile *tile, const struct tmi_planes *planes)
{
	const bool has_runs = tile->src_col == (ptrdiff_t)tile->size &&
			      tile->dst_col == tile->src_col;
	/* Single elements take a pass each, over the same cache lines. */
	const size_t most = has_runs || tile->pad ||
					    tmi_magnitude(planes->src_step) <= VEC_LANE_BYTES ?
				    planes->count :
				    PLANES_THAT_STAY_CACHED;

	for (ptrdiff_t done = 0; done < (ptrdiff_t)planes->count; done += (ptrdiff_t)most) {
		for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++) {
			struct tmi_tile slice = {
				.src = tile->src + row * tile->src_row + done * planes->src_step,
				.dst = tile->dst + row * tile->dst_row + done * planes->dst_step,
				.cols = tile->cols,
				.rows = MIN(planes->count - (size_t)done, most),
				.src_col = tile->src_col,
				.src_row = planes->src_step,
				.dst_col = tile->dst_col,
				.dst_row = planes->dst_step,
				.size = tile->size,
				.pad = tile->pad,
			};

			if (slice.pad) {
				move_any(&slice);
			} else if (has_runs) {
				move_rows(&slice);
			} else {
				slice = tmi_tile_flipped(&slice);
				copy_elements(&slice);
			}
		}
	}
}

static tmi_move_planes_fn move_planes;

/*
 * Planes too small for a vector, whose pixels follow each other from plane to plane, are
 * transposed together. Their other side is a buffer that has one long row for each channel.
 */
static __attribute__((noinline)) void
transpose_together(const struct tmi_tile *tile, const struct tmi_planes *planes, bool to_pixels)
{
	char buffer[TMI_KERNEL_BUFFER_BYTES] __attribute__((aligned(VEC_BYTES)));
	const size_t channels = to_pixels ? tile->cols : tile->rows,
		     each = to_pixels ? tile->rows : tile->cols;
	const size_t most = sizeof(buffer) / (channels * each * tile->size);
	const ptrdiff_t size = (ptrdiff_t)tile->size, run = (ptrdiff_t)each * size;

	for (size_t done = 0, count; done < planes->count; done += count) {
		struct tmi_tile pixels = *tile, runs;

		count = MIN(planes->count - done, most);
		pixels.src += (ptrdiff_t)done * planes->src_step;
		pixels.dst += (ptrdiff_t)done * planes->dst_step;
		pixels.is_far = false;
		runs = (struct tmi_tile){ pixels.src, pixels.dst,    each,
					  channels,   size,	     tile->src_col,
					  size,	      tile->dst_row, tile->size,
					  0,	      false };
		if (to_pixels) {
			pixels.src = runs.dst = buffer;
			pixels.src_col = runs.dst_row = (ptrdiff_t)count * run;
			pixels.rows *= count;
			move_planes(&runs, &(struct tmi_planes){ count, planes->src_step, run });
			TMI_ISA_NAME(tmi_move)(&pixels);
		} else {
			runs.src = pixels.dst = buffer;
			runs.src_row = pixels.dst_row = (ptrdiff_t)count * run;
			pixels.cols *= count;
			TMI_ISA_NAME(tmi_move)(&pixels);
			move_planes(&runs, &(struct tmi_planes){ count, run, planes->dst_step });
		}
	}
}

/* Takes over where kernels would do badly one plane at a time. */
static bool move_small_planes(const struct tmi_tile *tile, const struct tmi_planes *planes,
			      tmi_move_fn *kernel)
{
	const ptrdiff_t size = (ptrdiff_t)tile->size, cols = (ptrdiff_t)tile->cols,
			rows = (ptrdiff_t)tile->rows;
	const bool transposes = tile->dst_col == size && tile->src_row == size &&
				MIN(cols, rows) > 1;

	if (transposes && cols * size < VEC_LANE_BYTES &&
	    (kernel == move_any || tile->pad > VEC_LANE_BYTES) && cols <= rows &&
	    planes->dst_step == rows * tile->dst_row)
		transpose_together(tile, planes, true);
	else if (transposes && kernel == move_any && rows * size < VEC_LANE_BYTES && !tile->pad &&
		 planes->src_step == cols * tile->src_col)
		transpose_together(tile, planes, false);
	else if (kernel == move_rows ? rows < 8 && planes->count >= 16 :
				       kernel == move_any && cols * rows < 64 &&
					       planes->count > (size_t)MAX(cols, rows))
		move_across_planes(tile, planes);
	else
		return false;
	return true;
}

/* Whether the rows are so short that they are elements, which the rows and planes transpose. */
static bool has_wide_elements(const struct tmi_tile *tile, const struct tmi_planes *planes)
{
	const ptrdiff_t size = (ptrdiff_t)tile->size, run = (ptrdiff_t)tile->cols * size;

	if (run > 8 || !is_power_of_two((size_t)run) || tile->src_col != size ||
	    tile->dst_col != size || tile->pad)
		return false;
	return (tile->dst_row == run && planes->src_step == run) ||
	       (tile->src_row == run && planes->dst_step == run);
}

static void move_planes(struct tmi_tile *tile, const struct tmi_planes *planes)
{
	size_t left = planes->count, done;
	tmi_move_fn *kernel;

	if (left > 1 && continue_with(planes, tile->rows, tile->src_row, tile->dst_row)) {
		tile->rows *= left;
		left = 1;
	} else if (left > 1 && !tile->pad &&
		   continue_with(planes, tile->cols, tile->src_col, tile->dst_col)) {
		tile->cols *= left;
		left = 1;
	} else if (left > 1 && has_wide_elements(tile, planes)) {
		tile->size *= tile->cols;
		tile->cols = left;
		tile->src_col = planes->src_step;
		tile->dst_col = planes->dst_step;
		left = 1;
	}
	kernel = choose_kernel(tile);
	done = left >= 4 ? TMI_ISA_NAME(tmi_transpose_slivers)(tile, planes) : 0;
	if (done == left)
		return;
	if (!done && left >= 4 && tile->cols * tile->rows * tile->size <= SMALL_PLANE_BYTES &&
	    move_small_planes(tile, planes, kernel))
		return;
	tile->src += (ptrdiff_t)done * planes->src_step;
	tile->dst += (ptrdiff_t)done * planes->dst_step;
	left -= done;
	if (kernel == move_rows) {
		copy_planes(tile, &(struct tmi_planes){ left, planes->src_step, planes->dst_step },
			    tile->src, tile->dst);
		return;
	}
	for (;; tile->src += planes->src_step, tile->dst += planes->dst_step) {
		kernel(tile);
		if (!--left)
			break;
	}
}

void TMI_ISA_NAME(tmi_move)(const struct tmi_tile *tile)
{
	struct tmi_tile copy = *tile;

	move_planes(&copy, &(struct tmi_planes){ .count = 1 });
}

static void end_streaming(void)
{
	vec_stream_end();
}

const struct tmi_kernels TMI_ISA_NAME(tmi_kernels) = {
	.floats = VEC_FLOATS,
	.casts_pixels = VEC_HAS_LOOKUP,
	.move = TMI_ISA_NAME(tmi_move),
	.move_planes = move_planes,
	.copy_planes = copy_planes,
	.choose_move = choose_kernel,
	.zero = TMI_ISA_NAME(tmi_zero),
	.choose_cast = TMI_ISA_NAME(tmi_choose_cast),
	.unpack_nibbles = TMI_ISA_NAME(tmi_unpack_nibbles),
	.pack_nibbles = TMI_ISA_NAME(tmi_pack_nibbles),
	.end_streaming = end_streaming,
};
