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
	size_t cols, rows, planes, pad;
};

static inline struct tmi_tile tile_in_place(const struct walk *walk)
{
	const struct tmi_piece *piece = walk->piece;

	return (struct tmi_tile){
		.src = walk->src + (walk->piece->unpacks ? 0 : walk->at[TMI_SRC]),
		.dst = walk->dst + (walk->piece->packs ? 0 : walk->at[TMI_DST]),
		.cols = walk->cols,
		.rows = walk->rows,
		.src_col = piece->cols.loop.step[TMI_SRC],
		.src_row = piece->rows.loop.step[TMI_SRC],
		.dst_col = piece->cols.loop.step[TMI_DST],
		.dst_row = piece->rows.loop.step[TMI_DST],
		.size = piece->dst_size,
		.pad = walk->pad,
		.is_far = walk->plan->is_far && (!piece->cast_flipped || walk->plan->cast),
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

static struct tmi_planes planes_in_place(const struct walk *walk)
{
	const ptrdiff_t *step = walk->piece->planes.loop.step;

	return (struct tmi_planes){ walk->planes, step[TMI_SRC], step[TMI_DST] };
}

/* Of a plane in a buffer, where the tile has `rows`. */
static size_t buffered_rows(const struct tmi_piece *piece, size_t rows)
{
	return rows + (piece->lengthened ? piece->spare : 0);
}

/* Brings the source into a buffer whose rows and planes follow each other, and returns it. */
static inline const char *gather(const struct walk *walk, struct tmi_tile tile)
{
	const struct tmi_plan *plan = walk->plan;
	char *const first = walk->scratch->buffers[0], *const second = walk->scratch->buffers[1];
	struct tmi_planes planes = planes_in_place(walk);

	tile.size = walk->piece->src_size;
	tile.dst = first;
	tile.dst_col = (ptrdiff_t)tile.size;
	tile.pad = walk->piece->lengthened ? 0 : walk->piece->spare * tile.size;
	tile.dst_row = (ptrdiff_t)(tile.cols * tile.size + tile.pad);
	tile.is_far = false;
	planes.dst_step = tile.dst_row * (ptrdiff_t)buffered_rows(walk->piece, tile.rows);
	if (walk->piece->lengthened == TMI_ROWS) {
		/* The last plane's gap may not be there to read. */
		tile.rows += (planes.count - 1) * buffered_rows(walk->piece, tile.rows);
		planes.count = 1;
	}
	if (!walk->piece->unpacks) {
		plan->kernels->move_planes(&tile, &planes);
	} else if (tile.src_row != 1) {
		plan->kernels->unpack_nibbles(&tile, walk->at[TMI_SRC], plan->src->type == TM_I4);
	} else {
		struct tmi_tile packed = tmi_tile_flipped(&tile);

		tile.src = packed.dst = second;
		tile.src_row = packed.dst_col = 1;
		tile.src_col = packed.dst_row = (ptrdiff_t)packed.cols;
		plan->kernels->unpack_nibbles(&packed, walk->at[TMI_SRC], plan->src->type == TM_I4);
		plan->kernels->move_planes(&tile, &planes);
	}
	return first;
}

/* Takes the result from such a buffer to the destination. */
static ALWAYS_INLINE void scatter(const struct walk *walk, struct tmi_tile tile, char *buffer)
{
	const struct tmi_kernels *kernels = walk->plan->kernels;
	const bool flipped = walk->piece->cast_flipped;
	const ptrdiff_t size = (ptrdiff_t)tile.size;
	struct tmi_planes planes = planes_in_place(walk);

	tile.src = buffer;
	tile.src_col = flipped ? size * (ptrdiff_t)tile.rows : size;
	tile.src_row = flipped ? size : size * (ptrdiff_t)tile.cols;
	planes.src_step = flipped ?
				  tile.src_col * (ptrdiff_t)buffered_rows(walk->piece, tile.cols) :
				  tile.src_row * (ptrdiff_t)buffered_rows(walk->piece, tile.rows);
	if (flipped && walk->piece->spare) {
		kernels->zero(buffer + (ptrdiff_t)tile.cols * tile.src_col, tile.pad * tile.rows,
			      planes.count, planes.src_step);
		tile.cols += walk->piece->spare;
		tile.pad = 0;
	}
	if (!walk->piece->packs) {
		kernels->move_planes(&tile, &planes);
		return;
	}
	if (flipped) {
		struct tmi_tile bytes = tile;

		tile.src = bytes.dst = walk->scratch->buffers[buffer == walk->scratch->buffers[0]];
		tile.src_col = bytes.dst_col = 1;
		tile.src_row = bytes.dst_row = (ptrdiff_t)tile.cols;
		bytes.pad = 0;
		bytes.is_far = false;
		kernels->move_planes(&bytes, &planes);
	}
	kernels->pack_nibbles(&tile, walk->at[TMI_DST], false);
}

static inline void join_rows(const struct tmi_piece *piece, struct tmi_cast *cast)
{
	if (cast->src_row == (ptrdiff_t)(cast->cols * piece->src_size) &&
	    cast->dst_row == (ptrdiff_t)(cast->cols * piece->dst_size) && !cast->src_col) {
		cast->cols *= cast->rows;
		cast->rows = 1;
	}
}

/* In as few calls as the steps allow, each with rows that are as long and as many. */
static void cast_planes(const struct walk *walk, struct tmi_cast *cast, const char *src, char *dst,
			struct tmi_planes planes)
{
	const struct tmi_piece *piece = walk->piece;
	tmi_cast_fn *loop;

	if (piece->cast_as_one_row)
		join_rows(piece, cast);
	if (piece->cast_as_one_row && planes.count > cast->rows && !cast->src_col &&
	    (cast->rows == 1 || cast->cols >= walk->plan->kernels->floats)) {
		const struct tmi_planes rows = { cast->rows, cast->src_row, cast->dst_row };

		cast->rows = planes.count;
		cast->src_row = planes.src_step;
		cast->dst_row = planes.dst_step;
		planes = rows;
		join_rows(piece, cast);
	}
	loop = walk->plan->kernels->choose_cast(cast);
	for (;; src += planes.src_step, dst += planes.dst_step) {
		loop(cast, src, dst);
		if (!--planes.count)
			break;
	}
}

static void cast_tile(const struct walk *walk)
{
	const struct tmi_plan *plan = walk->plan;
	const struct tmi_piece *piece = walk->piece;
	struct tmi_tile tile = tile_in_place(walk);
	struct tmi_tile view = piece->cast_flipped ? tmi_tile_flipped(&tile) : tile;
	struct tmi_planes planes = planes_in_place(walk);
	struct tmi_cast cast;

	memset(&cast, 0, offsetof(struct tmi_cast, factors));
	cast.src_row = view.src_row;
	cast.dst_row = view.dst_row;
	if (piece->gather) {
		view.src = gather(walk, view);
		if (piece->spare && !piece->lengthened) {
			view.cols = tile.cols += piece->spare;
			tile.pad = 0;
		}
		cast.src_row = (ptrdiff_t)(view.cols * piece->src_size);
		planes.src_step = cast.src_row * (ptrdiff_t)buffered_rows(piece, view.rows);
	}
	if (!plan->cast) {
		scatter(walk, tile, walk->scratch->buffers[0]);
		return;
	}
	if (piece->scatter) {
		view.dst = walk->scratch->buffers[1];
		cast.dst_row = (ptrdiff_t)(view.cols * piece->dst_size);
		planes.dst_step = cast.dst_row * (ptrdiff_t)buffered_rows(piece, view.rows);
	}
	cast.cols = view.cols;
	/* Between buffers, casting the spare rows too makes one long row of it all. */
	cast.rows = piece->gather && piece->scatter ? buffered_rows(piece, view.rows) : view.rows;
	cast.src_col = piece->casts_pixels ? (size_t)view.src_col : 0;
	cast.from = plan->src->type;
	cast.to = plan->dst->type;
	cast.has_factors = plan->has_factors;
	if (plan->has_factors || piece->casts_pixels)
		set_factors(walk, &cast, piece->spell_out_factors);
	cast_planes(walk, &cast, view.src, view.dst, planes);
	if (piece->scatter)
		scatter(walk, tile, walk->scratch->buffers[1]);
	for (ptrdiff_t i = 0; tile.pad && !piece->scatter && i < (ptrdiff_t)walk->planes; i++)
		plan->kernels->zero(tile.dst + i * planes.dst_step + tile.cols * tile.size,
				    tile.pad, tile.rows, tile.dst_row);
}

/* Narrows the walk to the span's tile that `counters` name, or to `run` of them. Returns its length. */
static inline size_t enter_span(struct walk *walk, const struct tmi_span *span,
				const size_t *counters, size_t run)
{
	size_t index, after, first;

	if (span->tiles == 1)
		return span->tile;
	index = counters[span->level];
	after = index + (span->level ? 1 : run);
	first = MIN(index * span->tile, span->last_start);
	for (int track = 0; track < TMI_TRACKS; track++)
		walk->at[track] += (ptrdiff_t)first * span->loop.step[track];
	if (after == span->tiles)
		return span->loop.count - first;
	if (span == &walk->piece->cols)
		walk->pad = 0;
	return MIN(after * span->tile, span->last_start) - first;
}

static inline void enter_tile(struct walk *walk, const size_t *counters, size_t run)
{
	const struct tmi_piece *piece = walk->piece;

	memcpy(walk->at, piece->start, sizeof(walk->at));
	for (unsigned int level = 0; level < piece->depth; level++)
		for (int track = 0; track < TMI_TRACKS; track++)
			walk->at[track] +=
				(ptrdiff_t)counters[level] * piece->outer[level].step[track];
	walk->pad = piece->pad;
	walk->cols = enter_span(walk, &piece->cols, counters, run);
	walk->rows = enter_span(walk, &piece->rows, counters, run);
	walk->planes = enter_span(walk, &piece->planes, counters, run);
}

static inline void do_tile(const struct walk *walk)
{
	if (walk->piece->is_cast) {
		cast_tile(walk);
	} else {
		struct tmi_tile whole = tile_in_place(walk);
		const struct tmi_planes planes = planes_in_place(walk);

		walk->plan->kernels->move_planes(&whole, &planes);
	}
}

static void walk_piece(struct walk *walk, size_t first, size_t end)
{
	const struct tmi_piece *piece = walk->piece;
	const bool repeats = piece->depth && piece->cols.level && piece->rows.level &&
			     piece->planes.level;
	size_t counters[TMI_MOST_LOOPS];

	/* In two halves, since compilers would clear it whole with a slow string instruction. */
	memset(counters, 0, sizeof(counters) / 2);
	memset(counters + TMI_MOST_LOOPS / 2, 0, sizeof(counters) / 2);
	for (size_t level = 0, rest = first; rest && level < piece->depth; level++) {
		counters[level] = rest % piece->outer[level].count;
		rest /= piece->outer[level].count;
	}
	for (size_t tile = first, run; tile < end; tile += run) {
		run = piece->stretches ? MIN(end - tile, piece->outer[0].count - counters[0]) : 1;
		enter_tile(walk, counters, run);
		do_tile(walk);
		/* Along a plain loop, the next tile is the same but for its place. */
		for (; repeats && tile + run < end && counters[0] + run < piece->outer[0].count;
		     run++) {
			for (int track = 0; track < TMI_TRACKS; track++)
				walk->at[track] += piece->outer[0].step[track];
			do_tile(walk);
		}
		counters[0] += run - 1;
		for (unsigned int level = 0; level < piece->depth; level++) {
			if (++counters[level] < piece->outer[level].count)
				break;
			counters[level] = 0;
		}
	}
}

static void walk_pieces(struct walk *walk, unsigned int part, unsigned int parts)
{
	const struct tmi_plan *plan = walk->plan;

	for (unsigned int round = 0; round < plan->rounds; round++) {
		for (const struct tmi_piece *piece = plan->pieces;
		     piece < plan->pieces + plan->piece_count; piece++) {
			const size_t first = tmi_part_start(piece->tiles, part, parts);
			const size_t count = tmi_part_start(piece->tiles, part + 1, parts) - first;

			walk->piece = piece;
			if (walk->scratch)
				walk->scratch->key = (struct table_key){ .cols = 0 };
			walk_piece(walk, first + tmi_part_start(count, round, plan->rounds),
				   first + tmi_part_start(count, round + 1, plan->rounds));
		}
	}
}

/* On its own, so that plain moves do not pay for this much stack. */
static __attribute__((noinline)) void walk_with_scratch(struct walk *walk, unsigned int part,
							unsigned int parts)
{
	struct scratch scratch;
	tmi_float_mode mode;

	walk->scratch = &scratch;
	tmi_float_mode_enter(&mode);
	walk_pieces(walk, part, parts);
	tmi_float_mode_leave(&mode);
	walk->scratch = NULL;
}

static void run_plan(const struct tmi_plan *plan, const char *src, char *dst, unsigned int part,
		     unsigned int parts)
{
	bool is_cast = false;
	struct walk walk;

	walk.plan = plan;
	walk.src = src;
	walk.dst = dst;
	walk.scratch = NULL;
	for (unsigned int i = 0; i < plan->piece_count; i++)
		is_cast |= plan->pieces[i].is_cast;
	if (is_cast)
		walk_with_scratch(&walk, part, parts);
	else
		walk_pieces(&walk, part, parts);
	if (plan->gaps.run != plan->gaps.size)
		tmi_gaps_zero(&plan->gaps, plan->kernels->zero, dst, part, parts);
	if (plan->is_far)
		plan->kernels->end_streaming();
}

static __attribute__((noinline)) void run_in_place(const struct tmi_plan *usual, char *data,
						   unsigned int part, unsigned int parts)
{
	struct tmi_plan plan = *usual;

	tmi_plan_in_place(&plan);
	run_plan(&plan, data, data, part, parts);
}

void tmi_plan_run(const struct tmi_plan *plan, const char *src, char *dst, unsigned int part,
		  unsigned int parts)
{
	if (unlikely(src == dst) && plan->piece_count)
		run_in_place(plan, dst, part, parts);
	else
		run_plan(plan, src, dst, part, parts);
}
