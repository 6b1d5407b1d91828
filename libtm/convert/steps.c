// SPDX-License-Identifier: MIT
/* What a tile goes through: which way it is cast, and which of its sides pass through a buffer. */
#include "libtm/convert/plan.h"

#define LANE_BYTES 16
#define TINY_PLANE 24 /* elements */
#define LARGER_THAN_L2 (1 << 20)

static bool continues(const struct tmi_loop *inner, const struct tmi_loop *outer,
		      enum tmi_track side)
{
	return outer->step[side] == inner->step[side] * (ptrdiff_t)inner->count;
}

static bool is_adjacent(const struct tmi_loop *loop, enum tmi_track side, size_t size)
{
	return loop->step[side] == (ptrdiff_t)size;
}

/* Whether the planes carry on a short side. */
static bool goes_on(const struct tmi_piece *piece, const struct tmi_loop *loop, enum tmi_track side,
		    size_t size)
{
	return loop->count * size < TMI_CACHE_LINE && is_adjacent(loop, side, size) &&
	       continues(loop, &piece->planes.loop, side);
}

/* The elements of a small gap after a side, if with those the planes would carry it on. */
static size_t find_spare(const struct tmi_piece *piece, const struct tmi_loop *loop,
			 enum tmi_track side, size_t size)
{
	const size_t pitch = (size_t)piece->planes.loop.step[side], length = loop->count * size;

	if (pitch >= LANE_BYTES || pitch <= length || pitch & (size - 1) ||
	    !is_adjacent(loop, side, size) || tmi_factor_step(&piece->cols.loop) ||
	    tmi_factor_step(&piece->rows.loop))
		return 0;
	return (pitch - length) >> __builtin_ctzl(size);
}

/* The columns may take in their padding, unless a single lookup in src makes each row. */
static size_t spare_columns(const struct tmi_piece *piece)
{
	const struct tmi_loop *cols = &piece->cols.loop;
	const size_t spare = find_spare(piece, cols, TMI_DST, piece->dst_size);

	if (piece->planes.loop.count >= TMI_ROWS_WORTH_SHUFFLING &&
	    (cols->count - 1) * tmi_step(cols, TMI_SRC) < LANE_BYTES)
		return 0;
	return spare * piece->dst_size == piece->pad ? spare : 0;
}

/* The rows may take in their gap, unless it is most of a small plane. */
static size_t spare_rows(const struct tmi_piece *piece)
{
	const struct tmi_loop *rows = &piece->rows.loop;
	const size_t spare = piece->pad ? 0 : find_spare(piece, rows, TMI_SRC, piece->src_size);

	return spare < 3 * rows->count || piece->cols.loop.count >= LANE_BYTES ? spare : 0;
}

/* Whether small planes are best transposed where they lie, one in each lane. Found by measuring. */
static bool suit_slivers(const struct tmi_plan *plan, const struct tmi_piece *piece, size_t across,
			 size_t down)
{
	const size_t size = piece->dst_size;

	if (piece->planes.loop.count < 8)
		return false;
	if (plan->cast)
		return piece->pad && piece->cols.loop.count > 4 && piece->rows.loop.count >= 8;
	if (size == 8 || down <= 4 || down > 8 * LANE_BYTES)
		return false;
	if (size > 1 && MIN(across, down) >= LANE_BYTES)
		return true;
	if (size == 4)
		return across <= TMI_CACHE_LINE &&
		       down <= (across == 12 ? LANE_BYTES : 2 * LANE_BYTES - size);
	if (piece->pad)
		return across + piece->pad >= 8;
	if (down > 8 && tmi_is_odd_side(down, size))
		return across >= 4 && across <= 8 * LANE_BYTES;
	return size == 1 && across > 8 && across < 2 * LANE_BYTES && down < LANE_BYTES;
}

/*
 * A short side wastes a transposition's vectors and cache lines. But if the planes carry it on in
 * memory, then in a buffer it is one long side with them.
 */
static void lengthen_side(const struct tmi_plan *plan, struct tmi_piece *piece)
{
	const struct tmi_loop *cols = &piece->cols.loop, *rows = &piece->rows.loop;
	const size_t across = cols->count * piece->dst_size, down = rows->count * piece->src_size;
	const bool cols_go_on = goes_on(piece, cols, TMI_DST, piece->dst_size);
	const bool rows_go_on = goes_on(piece, rows, TMI_SRC, piece->src_size);
	const bool needs_no_spare = (cols_go_on || rows_go_on) &&
				    cols->count * rows->count < TINY_PLANE;
	const size_t width = cols->count + (needs_no_spare ? 0 : spare_columns(piece));
	const size_t height = rows->count + (needs_no_spare ? 0 : spare_rows(piece));
	const bool can_widen = cols_go_on || width > cols->count;

	/* Small squares are done well enough as they lie, if they fill their cache lines. */
	if (!plan->cast && MIN(across, down) >= LANE_BYTES && continues(cols, rows, TMI_DST))
		return;
	/* Beyond the second-level cache, a pass through a buffer costs more than it saves. */
	if (!plan->cast && piece->dst_size == 4 && across + piece->pad >= LANE_BYTES &&
	    down >= 12 && (piece->pad || plan->dst->size >= LARGER_THAN_L2))
		return;
	if (suit_slivers(plan, piece, across, down))
		return;
	if ((rows_go_on || height > rows->count) && (!can_widen || height <= width)) {
		piece->lengthened = TMI_ROWS;
		piece->spare = height - rows->count;
	} else if (can_widen) {
		piece->lengthened = TMI_COLUMNS;
		piece->spare = width - cols->count;
	}
}

/* Whether source lines would be evicted before a transposition has used all of them. */
static bool thrashes(const struct tmi_piece *piece)
{
	const size_t cached = tmi_steps_that_stay_cached(&piece->cols.loop);

	return cached < piece->cols.loop.count && cached * piece->src_size / 2 < TMI_CACHE_LINE &&
	       piece->rows.loop.count * piece->src_size >= TMI_CACHE_LINE;
}

static bool fills_vectors(const struct tmi_piece *piece, size_t size)
{
	const struct tmi_loop *cols = &piece->cols.loop, *rows = &piece->rows.loop;
	const size_t across = cols->count * size + piece->pad, down = rows->count * size;

	/* Small planes fill them too, one in each lane. */
	if (piece->planes.loop.count >= 16 && cols->count >= 4 && cols->count * rows->count >= 20 &&
	    (piece->src_size < piece->dst_size ? continues(cols, rows, TMI_DST) : rows->count >= 8))
		return true;
	return MIN(across, down) >= LANE_BYTES || MAX(across, down) / 2 >= LANE_BYTES;
}

/* Whether to cast along the source's rows and transpose afterwards. */
static bool casts_first(const struct tmi_plan *plan, const struct tmi_piece *piece)
{
	const size_t cols = piece->cols.loop.count, rows = piece->rows.loop.count;
	const size_t narrower = MIN(piece->src_size, piece->dst_size);

	if (piece->unpacks || piece->packs)
		return piece->packs;
	if (piece->lengthened)
		return piece->lengthened == TMI_COLUMNS;
	if (thrashes(piece) || (piece->pad && piece->dst_size == 4 && rows >= 4))
		return true;
	if (piece->src_size == piece->dst_size)
		return rows > cols && (cols < 4 * plan->kernels->floats || piece->pad);
	/* The narrower type is the cheaper one to transpose. */
	return (piece->dst_size == narrower) == fills_vectors(piece, narrower);
}

static bool can_cast_pixels(const struct tmi_plan *plan, const struct tmi_piece *piece)
{
	const struct tmi_loop *cols = &piece->cols.loop, *channels = &piece->rows.loop;
	const ptrdiff_t pitch = cols->step[TMI_SRC];

	/* Only these casts have a loop of their own, without which a gather is faster. */
	if (plan->src->type != TM_U8 || (plan->dst->type != TM_F32 && plan->dst->type != TM_F16) ||
	    plan->factors[TMI_SRC_SCALE] || plan->factors[TMI_DST_SCALE])
		return false;
	return pitch >= 2 && pitch <= 4 && cols->count >= TMI_LARGEST_CHUNK &&
	       !tmi_factor_step(cols) && !plan->is_in_place && plan->kernels->casts_pixels &&
	       (channels->count == 1 ||
		(tmi_step(channels, TMI_SRC) == 1 && channels->count <= (size_t)pitch));
}

/* Zero is cast to zero, so a gather can add the padding, and the cast write whole rows of dst. */
static bool pads_first(const struct tmi_plan *plan, const struct tmi_piece *piece)
{
	const struct tmi_loop *cols = &piece->cols.loop, *rows = &piece->rows.loop;
	const size_t size = piece->dst_size, pitch = cols->count * size + piece->pad;

	if (!piece->pad || !plan->cast || plan->has_factors || piece->lengthened ||
	    piece->unpacks || piece->packs || piece->pad & (size - 1) || pitch > 2 * LANE_BYTES ||
	    !is_adjacent(rows, TMI_DST, pitch))
		return false;
	return piece->src_size < size || (piece->src_size == size && 2 * piece->pad <= pitch &&
					  !piece->transposes && !continues(cols, rows, TMI_SRC));
}

/* Narrow quads are put together a word at a time, which pays only beside long runs of stores. */
static bool casts_quads(const struct tmi_plan *plan, const struct tmi_piece *piece,
			const struct tmi_loop *along, const struct tmi_loop *across)
{
	if (along->count != TMI_QUAD || plan->kernels->floats <= TMI_QUAD || plan->has_factors ||
	    plan->cast != TMI_NARROW_CAST || piece->pad || piece->scatter)
		return false;
	return piece->src_size == 4 ? across->count >= 32 :
				      piece->dst_size == 4 && across->count >= 256;
}

/*
 * Rows shorter than a chunk are joined into one, through a buffer where they lie apart. But those
 * that fill a vector can be cast four at a time, where they are, and the cast gathers quads itself.
 */
static void choose_for_short_rows(const struct tmi_plan *plan, struct tmi_piece *piece,
				  const struct tmi_loop *along, const struct tmi_loop *across)
{
	const size_t floats = plan->kernels->floats;
	const bool src_is_apart = !piece->gather && !continues(along, across, TMI_SRC);
	const bool dst_is_apart = !piece->scatter && !continues(along, across, TMI_DST);
	/* Cast where they lie, bytes would waste vectors, and a few rows be written out of order. */
	const bool is_cheap_to_gather = piece->dst_size == 1 ?
						piece->src_size == 1 :
						piece->dst_size > piece->src_size &&
							across->count < piece->planes.loop.count;
	/* Rows such as 3x3 weights would take two vectors each, and many planes repay a table. */
	const bool prefers_table = !src_is_apart && !dst_is_apart && !piece->gather &&
				   !piece->scatter && along->count > floats &&
				   4 * along->count <= 5 * floats && piece->planes.loop.count >= 32;

	if (src_is_apart && !dst_is_apart && casts_quads(plan, piece, along, across))
		return;
	if (!prefers_table && along->count >= floats && across->count >= 4 &&
	    plan->cast == TMI_NARROW_CAST && !tmi_factor_step(along) &&
	    (tmi_factor_step(across) ||
	     (!piece->pad && (dst_is_apart || (src_is_apart && !is_cheap_to_gather)))))
		return;
	piece->gather |= src_is_apart;
	piece->scatter |= dst_is_apart;
	piece->spell_out_factors = tmi_factor_step(along) || tmi_factor_step(across);
}

void tmi_piece_choose_steps(const struct tmi_plan *plan, struct tmi_piece *piece)
{
	const struct tmi_loop *along, *across;

	piece->lengthened = TMI_NEITHER;
	piece->spare = 0;
	if (piece->transposes && piece->planes.loop.count > 1)
		lengthen_side(plan, piece);
	piece->is_cast = plan->cast || piece->unpacks || plan->is_in_place || piece->lengthened ||
			 (piece->transposes && thrashes(piece));
	piece->gather = piece->scatter = piece->cast_flipped = piece->cast_as_one_row = false;
	piece->casts_pixels = piece->spell_out_factors = false;
	if (!piece->is_cast)
		return;
	if (pads_first(plan, piece)) {
		piece->spare = piece->pad >> __builtin_ctzl(piece->dst_size);
		piece->gather = piece->cast_as_one_row = true;
		piece->scatter = plan->is_far;
		return;
	}

	piece->casts_pixels = !piece->spare && can_cast_pixels(plan, piece);
	piece->cast_flipped = piece->transposes && !piece->casts_pixels && casts_first(plan, piece);
	along = piece->cast_flipped ? &piece->rows.loop : &piece->cols.loop;
	across = piece->cast_flipped ? &piece->cols.loop : &piece->rows.loop;
	piece->gather = !plan->cast || piece->unpacks || plan->is_in_place ||
			(!piece->casts_pixels && !is_adjacent(along, TMI_SRC, piece->src_size));
	/* Only a move can stream. */
	piece->scatter = !plan->cast || piece->packs || plan->is_far ||
			 !is_adjacent(along, TMI_DST, piece->dst_size);
	if (along->count < 4 * plan->kernels->floats && piece->spare) {
		piece->gather = piece->scatter = true;
	} else if (along->count < 4 * plan->kernels->floats && across->count > 1) {
		choose_for_short_rows(plan, piece, along, across);
	} else if (tmi_factor_step(along) > 1) {
		piece->spell_out_factors = true;
		/* A table that covers several rows is read as one. */
		if (tmi_factor_step(across))
			piece->gather = piece->scatter = true;
	}
	piece->cast_as_one_row = piece->spell_out_factors ||
				 !(tmi_factor_step(along) || tmi_factor_step(across));
}
