// SPDX-License-Identifier: MIT
/* Walking a plan's tiles, and taking each through its steps: gather, cast, scatter. */
#include <string.h>

#include "libtm/convert/parallel.h"
#include "libtm/convert/plan.h"

struct scratch {
	char buffers[2][TMI_BUFFER_BYTES] __attribute__((aligned(64)));
	union tmi_word tables[TMI_FACTORS][TMI_LONGEST_PERIOD + TMI_LARGEST_CHUNK];
	/* What the tables were last filled for. */
	struct table_key {
		ptrdiff_t indices[TMI_FACTORS / 2];
		size_t cols, rows;
	} key;
};

struct walk {
	const struct tmi_plan *plan;
	const struct tmi_piece *piece;
	const char *src;
	char *dst;
	struct scratch *scratch;
	/* The tile in hand. */
	ptrdiff_t at[TMI_TRACKS];
	size_t cols, rows, pad;
};

static struct tmi_tile tile_in_place(const struct walk *walk)
{
	const struct tmi_piece *piece = walk->piece;

	return (struct tmi_tile){
		.src = walk->src + (tmi_is_packed(walk->plan->src) ? 0 : walk->at[TMI_SRC]),
		.dst = walk->dst + (tmi_is_packed(walk->plan->dst) ? 0 : walk->at[TMI_DST]),
		.cols = walk->cols,
		.rows = walk->rows,
		.src_col = piece->cols.loop.step[TMI_SRC],
		.src_row = piece->rows.loop.step[TMI_SRC],
		.dst_col = piece->cols.loop.step[TMI_DST],
		.dst_row = piece->rows.loop.step[TMI_DST],
		.size = piece->dst_size,
		.pad = walk->pad,
	};
}

static void fill_table(union tmi_word *table, const union tmi_word *values, ptrdiff_t col_step,
		       ptrdiff_t row_step, const struct table_key *key)
{
	const size_t period = key->cols * key->rows;

	for (ptrdiff_t row = 0; row < (ptrdiff_t)key->rows; row++)
		for (ptrdiff_t col = 0; col < (ptrdiff_t)key->cols; col++)
			table[row * (ptrdiff_t)key->cols + col] =
				values[row * row_step + col * col_step];
	for (size_t i = 0; i < TMI_LARGEST_CHUNK; i++)
		table[period + i] = table[i];
}

/*
 * Where a row of the cast is short, or skips through the factors, they are written out for each
 * element until they repeat. Most tiles can use the tables of the one before.
 */
static void set_factors(const struct walk *walk, struct tmi_cast *cast, bool spell_out)
{
	const struct tmi_piece *piece = walk->piece;
	const struct tmi_loop *along = piece->cast_flipped ? &piece->rows.loop : &piece->cols.loop;
	const struct tmi_loop *across = piece->cast_flipped ? &piece->cols.loop : &piece->rows.loop;
	struct table_key key = { .cols = cast->cols, .rows = 1 };
	bool stale = false;

	if (spell_out) {
		for (int track = TMI_FIRST_INDEX; track < TMI_TRACKS; track++) {
			key.indices[track - TMI_FIRST_INDEX] = walk->at[track];
			key.rows = across->step[track] ? cast->rows : key.rows;
		}
		stale = memcmp(&key, &walk->scratch->key, sizeof(key)) != 0;
		walk->scratch->key = key;
		cast->period = key.cols * key.rows;
	}
	for (int kind = 0; kind < TMI_FACTORS; kind++) {
		const int track = TMI_FIRST_INDEX + kind / 2;
		const union tmi_word *values = walk->plan->factors[kind];
		const ptrdiff_t col_step = along->step[track], row_step = across->step[track];
		union tmi_word *table = walk->scratch->tables[kind];

		if (!values) {
			cast->factors[kind] = (struct tmi_factor){ NULL };
		} else if (!spell_out || !(col_step | row_step)) {
			cast->factors[kind] =
				(struct tmi_factor){ values + walk->at[track], row_step, col_step };
		} else {
			if (stale)
				fill_table(table, values + walk->at[track], col_step, row_step,
					   &key);
			cast->factors[kind] = (struct tmi_factor){ table, 0, true };
		}
	}
}

/* Brings the source into a buffer whose rows follow each other, and returns the buffer. */
static const char *gather(const struct walk *walk, struct tmi_tile tile)
{
	const struct tmi_plan *plan = walk->plan;
	char *const first = walk->scratch->buffers[0], *const second = walk->scratch->buffers[1];

	tile.size = walk->piece->src_size;
	tile.dst = first;
	tile.dst_col = (ptrdiff_t)tile.size;
	tile.dst_row = (ptrdiff_t)(tile.cols * tile.size);
	tile.pad = 0;
	if (!tmi_is_packed(plan->src)) {
		plan->kernels->move(&tile);
	} else if (tile.src_row != 1) {
		plan->kernels->unpack_nibbles(&tile, walk->at[TMI_SRC], plan->src->type == TM_I4);
	} else {
		struct tmi_tile packed = tmi_tile_flipped(&tile);

		tile.src = packed.dst = second;
		tile.src_row = packed.dst_col = 1;
		tile.src_col = packed.dst_row = (ptrdiff_t)packed.cols;
		plan->kernels->unpack_nibbles(&packed, walk->at[TMI_SRC], plan->src->type == TM_I4);
		plan->kernels->move(&tile);
	}
	return first;
}

/* Takes the result from such a buffer to the destination. */
static void scatter(const struct walk *walk, struct tmi_tile tile, const char *buffer)
{
	const struct tmi_kernels *kernels = walk->plan->kernels;
	const bool flipped = walk->piece->cast_flipped;
	const ptrdiff_t size = (ptrdiff_t)tile.size;

	tile.src = buffer;
	tile.src_col = flipped ? size * (ptrdiff_t)tile.rows : size;
	tile.src_row = flipped ? size : size * (ptrdiff_t)tile.cols;
	if (!tmi_is_packed(walk->plan->dst)) {
		kernels->move(&tile);
		return;
	}
	if (flipped) {
		struct tmi_tile bytes = tile;

		tile.src = bytes.dst = walk->scratch->buffers[buffer == walk->scratch->buffers[0]];
		tile.src_col = bytes.dst_col = 1;
		tile.src_row = bytes.dst_row = (ptrdiff_t)tile.cols;
		bytes.pad = 0;
		kernels->move(&bytes);
	}
	kernels->pack_nibbles(&tile, walk->at[TMI_DST], false);
}

static void cast_tile(const struct walk *walk)
{
	const struct tmi_plan *plan = walk->plan;
	const struct tmi_piece *piece = walk->piece;
	const struct tmi_tile tile = tile_in_place(walk);
	const struct tmi_tile view = piece->cast_flipped ? tmi_tile_flipped(&tile) : tile;
	const ptrdiff_t src_run = (ptrdiff_t)(view.cols * piece->src_size);
	const ptrdiff_t dst_run = (ptrdiff_t)(view.cols * piece->dst_size);
	const bool gathers = piece->gather || walk->src == walk->dst;
	struct tmi_cast cast;

	cast.src = gathers ? gather(walk, view) : view.src;
	if (!plan->cast) {
		scatter(walk, tile, cast.src);
		return;
	}
	cast.src_row = gathers ? src_run : view.src_row;
	cast.dst = piece->scatter ? walk->scratch->buffers[1] : view.dst;
	cast.dst_row = piece->scatter ? dst_run : view.dst_row;
	cast.cols = view.cols;
	cast.rows = view.rows;
	cast.from = plan->src->type;
	cast.to = plan->dst->type;
	cast.has_factors = plan->has_factors;
	cast.period = 0;
	if (plan->has_factors)
		set_factors(walk, &cast, piece->spell_out_factors);
	if (piece->cast_as_one_row && cast.src_row == src_run && cast.dst_row == dst_run) {
		cast.cols *= cast.rows;
		cast.rows = 1;
	}
	plan->cast(&cast);
	if (piece->scatter)
		scatter(walk, tile, cast.dst);
	else if (tile.pad)
		plan->kernels->zero(tile.dst + tile.cols * tile.size, tile.pad, tile.rows,
				    tile.dst_row);
}

/* Narrows the walk to the span's tile that `counters` name. Returns its length. */
static inline size_t enter_span(struct walk *walk, const struct tmi_span *span,
				const size_t *counters)
{
	size_t index, first, end;

	if (span->tiles == 1)
		return span->tile;
	index = counters[span->level];
	first = MIN(index * span->tile, span->last_start);
	end = index + 1 == span->tiles ? span->loop.count :
					 MIN(first + span->tile, span->last_start);
	for (int track = 0; track < TMI_TRACKS; track++)
		walk->at[track] += (ptrdiff_t)first * span->loop.step[track];
	return end - first;
}

static void walk_piece(struct walk *walk, size_t first, size_t end)
{
	const struct tmi_piece *piece = walk->piece;
	const struct tmi_span *cols = &piece->cols;
	size_t counters[TMI_MOST_LOOPS];

	for (size_t level = 0, rest = first; level < piece->depth; level++) {
		counters[level] = rest ? rest % piece->outer[level].count : 0;
		rest = rest ? rest / piece->outer[level].count : 0;
	}
	for (size_t tile = first; tile < end; tile++) {
		memcpy(walk->at, piece->start, sizeof(walk->at));
		for (unsigned int level = 0; level < piece->depth; level++)
			for (int track = 0; track < TMI_TRACKS; track++)
				walk->at[track] += (ptrdiff_t)counters[level] *
						   piece->outer[level].step[track];
		walk->cols = enter_span(walk, cols, counters);
		walk->rows = enter_span(walk, &piece->rows, counters);
		walk->pad = cols->tiles == 1 || counters[cols->level] == cols->tiles - 1 ?
				    piece->pad :
				    0;
		if (walk->scratch) {
			cast_tile(walk);
		} else {
			const struct tmi_tile whole = tile_in_place(walk);

			walk->plan->kernels->move(&whole);
		}
		for (unsigned int level = 0; level < piece->depth; level++) {
			if (++counters[level] < piece->outer[level].count)
				break;
			counters[level] = 0;
		}
	}
}

static void walk_pieces(struct walk *walk, unsigned int part, unsigned int parts)
{
	for (unsigned int i = 0; i < walk->plan->piece_count; i++) {
		walk->piece = &walk->plan->pieces[i];
		if (walk->scratch)
			walk->scratch->key = (struct table_key){ .cols = 0 };
		walk_piece(walk, tmi_part_start(walk->piece->tiles, part, parts),
			   tmi_part_start(walk->piece->tiles, part + 1, parts));
	}
}

/* On its own, so that plain moves do not pay for this much stack. */
static __attribute__((noinline)) void walk_with_scratch(struct walk walk, unsigned int part,
							unsigned int parts)
{
	struct scratch scratch;
	tmi_float_mode mode;

	walk.scratch = &scratch;
	tmi_float_mode_enter(&mode);
	walk_pieces(&walk, part, parts);
	tmi_float_mode_leave(&mode);
}

void tmi_plan_run(const struct tmi_plan *plan, const char *src, char *dst, unsigned int part,
		  unsigned int parts)
{
	struct walk walk;

	walk.plan = plan;
	walk.src = src;
	walk.dst = dst;
	walk.scratch = NULL;
	if (plan->cast || tmi_is_packed(plan->src) || src == dst)
		walk_with_scratch(walk, part, parts);
	else
		walk_pieces(&walk, part, parts);
	if (plan->gaps.run != plan->gaps.size)
		tmi_gaps_zero(plan, dst, part, parts);
}
