// SPDX-License-Identifier: MIT
/* Cutting a piece into tiles: which loops span one, how large it is, and which comes next. */
#include "libtm/convert/plan.h"

#define TILE_BYTES 32768 /* where no buffer sets the limit: small enough to share out evenly */
#define TINY_TILE 128 /* elements that are only copied */
#define READ_STREAMS 32 /* about as many as a processor prefetches for */

/* Where 4-bit elements only move, and in whole pairs, they are bytes. */
static void pair_nibbles(struct tmi_piece *piece, struct tmi_loop *loops, unsigned int count)
{
	size_t odd = loops->count | piece->pad |
		     (size_t)(piece->start[TMI_SRC] | piece->start[TMI_DST]);

	for (unsigned int i = 1; i < count; i++)
		odd |= (size_t)(loops[i].step[TMI_SRC] | loops[i].step[TMI_DST]);
	if (odd % 2 || loops->step[TMI_SRC] != 1 || loops->step[TMI_DST] != 1)
		return;
	piece->unpacks = piece->packs = false;
	loops->count /= 2;
	piece->pad /= 2;
	for (int side = TMI_SRC; side <= TMI_DST; side++) {
		piece->start[side] /= 2;
		for (unsigned int i = 1; i < count; i++)
			loops[i].step[side] /= 2;
	}
}

/* Where bits only move, a few elements that stay together can move as one. */
static bool widen_element(struct tmi_piece *piece, const struct tmi_loop *inner)
{
	const size_t size = piece->dst_size, run = inner->count * size;

	if (piece->pad || inner->step[TMI_SRC] != (ptrdiff_t)size ||
	    tmi_step(inner, TMI_DST) != size || run > 8 || !is_power_of_two(run))
		return false;
	piece->src_size = piece->dst_size = run;
	return true;
}

static bool is_inside_in_src(const struct tmi_loop *inner, const struct tmi_loop *outer)
{
	return inner->step[TMI_SRC] && tmi_step(inner, TMI_SRC) < tmi_step(outer, TMI_SRC);
}

/* Of two loops, the one that stays nearer on either side goes inside. */
static size_t distance(const struct tmi_loop *loop)
{
	return MIN(tmi_step(loop, TMI_SRC) ?: SIZE_MAX, tmi_step(loop, TMI_DST));
}

/* The second loop of a tile: the source's innermost, or else the destination's next. */
static unsigned int choose_rows(const struct tmi_loop *loops, unsigned int count)
{
	unsigned int rows = 0, longer = 1;

	for (unsigned int i = 1; i < count; i++) {
		if (is_inside_in_src(&loops[i], &loops[rows]))
			rows = i;
		if (loops[i].count > loops[longer].count && loops[longer].count < 16)
			longer = i;
	}
	if (rows)
		return rows;
	/* A plane of a few short rows costs more to start than to do. */
	if (loops[1].count < 8 && loops[0].count * loops[1].count < 128 &&
	    loops[longer].count >= 2 * loops[1].count)
		return longer;
	return 1;
}

/* The nearest loop, but for the columns and rows, that has at least `least` steps. 0 if none has. */
static unsigned int find_nearest(const struct tmi_loop *loops, unsigned int count,
				 unsigned int rows, size_t least)
{
	unsigned int nearest = 0;

	for (unsigned int i = 1; i < count; i++)
		if (i != rows && loops[i].count >= least &&
		    (!nearest || distance(&loops[i]) < distance(&loops[nearest])))
			nearest = i;
	return nearest;
}

/* The third loop: the nearest of the others. 0 if there is none that kernels can take. */
static unsigned int choose_planes(const struct tmi_plan *plan, const struct tmi_piece *piece,
				  const struct tmi_loop *loops, unsigned int count,
				  unsigned int rows)
{
	const size_t tiny = (size_t)TINY_TILE * (plan->cast			       ? 4 :
						 is_inside_in_src(&loops[rows], loops) ? 3 :
											 1);
	unsigned int planes = find_nearest(loops, count, rows, 0);

	/* A tiny tile costs more to start than to do. */
	if (planes && loops[0].count * loops[rows].count * loops[planes].count < tiny) {
		const unsigned int longer =
			find_nearest(loops, count, rows, 2 * loops[planes].count);

		if (longer && !tmi_factor_step(&loops[longer]))
			planes = longer;
	}
	return piece->unpacks || piece->packs || tmi_factor_step(&loops[planes]) ? 0 : planes;
}

/* Takes at most `most` of the loop for a tile, in a number that kernels find round. */
static void set_span(struct tmi_span *span, size_t most)
{
	const size_t count = span->loop.count;

	span->tile = count;
	span->tiles = 1;
	span->last_start = 0;
	if (count <= MAX(most, 1))
		return;
	span->tile = most >= 128 ? most & ~(size_t)63 :
				   (size_t)1 << (63 - __builtin_clzll(most | 1));
	span->tiles = (count + span->tile - 1) / span->tile;
	span->last_start = (span->tiles - 1) * span->tile;
	if (span->tile >= 4 && count - span->last_start < span->tile / 2)
		span->last_start -= span->tile / 2;
}

/* The elements of a tile. */
static size_t choose_area(const struct tmi_piece *piece)
{
	const size_t buffered =
		MAX(piece->gather ? piece->src_size : 0, piece->scatter ? piece->dst_size : 0);

	if (buffered)
		return (size_t)TMI_BUFFER_BYTES >> __builtin_ctzl(buffered);
	return (size_t)TILE_BYTES >> __builtin_ctzl(MAX(piece->src_size, piece->dst_size));
}

/* Transposed tiles follow the source's rows, unless dst's lines would have to be fetched twice. */
static bool follows_dst(const struct tmi_plan *plan, const struct tmi_piece *piece)
{
	if (!piece->is_cast)
		return plan->is_far;
	return !piece->cast_flipped && piece->src_size > 1 &&
	       plan->src->size + plan->dst->size >= TMI_LARGER_THAN_CACHES;
}

/* Each column of a transposed tile is a stream of reads, and each row a run of writes. */
static size_t choose_columns(const struct tmi_plan *plan, const struct tmi_piece *piece,
			     size_t area)
{
	const struct tmi_loop *cols = &piece->cols.loop;
	const size_t rows = piece->rows.loop.count;
	size_t most = MAX(READ_STREAMS, TMI_CACHE_LINE / piece->dst_size * 2);

	if (follows_dst(plan, piece))
		most = (size_t)4 * READ_STREAMS;
	else if (piece->is_cast)
		most = MAX(most, piece->cast_flipped ? 2 * READ_STREAMS :
						       2 * TMI_CACHE_LINE / piece->src_size);
	/* Columns this close together are one stream, which each block of rows reads again. */
	if (tmi_step(cols, TMI_SRC) / 4 <= TMI_CACHE_LINE)
		most = MAX(most, area / 2 / rows);
	/* The gaps between sparse columns take up the cache too. */
	if (tmi_step(cols, TMI_SRC) > rows * piece->src_size && rows * piece->src_size > 16)
		most = MIN(most, TILE_BYTES / 2 / TMI_CACHE_LINE);
	if (cols->count <= 2 * most)
		most = cols->count;
	if (!piece->cast_flipped)
		most = MIN(most,
			   MAX(tmi_steps_that_stay_cached(cols), TMI_CACHE_LINE / piece->src_size));
	return MIN(most, area / MIN(rows, 32));
}

/* Short rows share their cache lines with the next plane's, so those must stay cached. */
static size_t limit_rows(const struct tmi_piece *piece, size_t most)
{
	const struct tmi_loop *rows = &piece->rows.loop, *planes = &piece->planes.loop;
	const size_t pitch = MAX(tmi_step(rows, TMI_SRC), tmi_step(rows, TMI_DST));

	if (planes->count == 1 || distance(planes) >= pitch)
		return most;
	most = MIN(most, MAX(TILE_BYTES / 4 / pitch, 64));
	return MIN(most, MAX(tmi_steps_that_stay_cached(rows), 16));
}

static void choose_sizes(const struct tmi_plan *plan, struct tmi_piece *piece, size_t elements)
{
	struct tmi_span *cols = &piece->cols, *rows = &piece->rows;
	struct tmi_span *whole = piece->lengthened == TMI_ROWS ? rows : cols;
	struct tmi_span *other = whole == rows ? cols : rows;
	size_t area = choose_area(piece);

	/* A thin piece needs a tile for each round, to keep up with the others. */
	while (area > 1024 && plan->rounds > 1 && area * plan->rounds > 2 * elements)
		area /= 2;
	if (piece->spell_out_factors) {
		struct tmi_span *along = piece->cast_flipped ? rows : cols;
		struct tmi_span *across = piece->cast_flipped ? cols : rows;

		set_span(along, TMI_LONGEST_PERIOD / 4);
		set_span(across, (tmi_factor_step(&across->loop) ? TMI_LONGEST_PERIOD : area) /
					 along->tile);
		/* The planes share the tables, so take more where no buffer forbids it. */
		if (!piece->gather && !piece->scatter)
			area *= 4;
	} else if (piece->casts_pixels) {
		set_span(cols, area / 4);
		set_span(rows, 4);
	} else if (piece->lengthened || piece->spare) {
		const size_t width = whole->loop.count + piece->spare;
		/* A lengthened tile leaves room for its planes. */
		const size_t share = MAX(MIN(area / MAX(2 * width, 32), 64),
					 area / (2 * width * piece->planes.loop.count));

		set_span(whole, TMI_CACHE_LINE);

		set_span(other, piece->lengthened ? share : area / width);
	} else if (piece->transposes) {
		set_span(cols, choose_columns(plan, piece, area));
		if (plan->is_far && !piece->is_cast)
			area /= 2;
		set_span(rows, area / cols->tile);
	} else {
		set_span(cols, area);
		set_span(rows, rows->loop.count > 1 ? limit_rows(piece, area / cols->tile) : 1);
	}
	set_span(&piece->planes, piece->planes.loop.count > 1 ?
					 area / ((whole->tile + piece->spare) * other->tile) :
					 1);
}

/* Keeps `outer` sorted by distance. */
static void add_outer(struct tmi_piece *piece, size_t *distances, const struct tmi_loop *loop,
		      size_t how_far, struct tmi_span *span)
{
	unsigned int at = piece->depth++;

	for (; at && distances[at - 1] > how_far; at--) {
		piece->outer[at] = piece->outer[at - 1];
		distances[at] = distances[at - 1];
	}
	piece->cols.level += piece->cols.level >= at;
	piece->rows.level += piece->rows.level >= at;
	piece->planes.level += piece->planes.level >= at;
	piece->outer[at] = *loop;
	distances[at] = how_far;
	piece->tiles *= loop->count;
	if (span)
		span->level = at;
}

static void add_span(struct tmi_piece *piece, size_t *distances, struct tmi_span *span,
		     size_t how_far)
{
	if (span->tiles > 1)
		add_outer(piece, distances, &(struct tmi_loop){ .count = span->tiles }, how_far,
			  span);
}

static void order_tiles(const struct tmi_plan *plan, struct tmi_piece *piece,
			const struct tmi_loop *loops, unsigned int count, unsigned int spanned)
{
	const size_t down = distance(&piece->rows.loop) * piece->rows.tile;
	size_t across = distance(&piece->cols.loop) * piece->cols.tile;
	size_t distances[TMI_MOST_LOOPS];

	piece->depth = 0;
	piece->tiles = 1;
	piece->cols.level = piece->rows.level = piece->planes.level = TMI_MOST_LOOPS;
	if (piece->transposes)
		across = follows_dst(plan, piece) ? 0 : MAX(across, down + 1);
	add_span(piece, distances, &piece->cols, across);
	add_span(piece, distances, &piece->rows, down);
	add_span(piece, distances, &piece->planes,
		 distance(&piece->planes.loop) * piece->planes.tile);
	for (unsigned int i = 1; i < count; i++)
		if (!(spanned & 1u << i))
			add_outer(piece, distances, &loops[i], distance(&loops[i]), NULL);
}

/* Whether the next tile goes on exactly as a larger one would, which then saves starting it. */
static bool can_stretch(const struct tmi_piece *piece)
{
	if (piece->gather || piece->scatter || piece->spell_out_factors)
		return false;
	if (piece->planes.level == 0)
		return true;
	if (piece->planes.tile > 1)
		return false;
	if (piece->cols.level == 0)
		return piece->casts_pixels || piece->rows.tile == 1 ||
		       (piece->transposes && piece->rows.tile <= 4);
	return piece->rows.level == 0 && !piece->casts_pixels;
}

void tmi_piece_choose_tiles(const struct tmi_plan *plan, struct tmi_piece *piece,
			    struct tmi_loop *loops, unsigned int count)
{
	unsigned int rows, planes;
	size_t elements = 1;

	piece->src_size = tmi_cast_size(plan->src->type);
	piece->dst_size = tmi_cast_size(plan->dst->type);
	piece->unpacks = tmi_is_packed(plan->src);
	piece->packs = tmi_is_packed(plan->dst);
	if (!plan->cast && piece->packs)
		pair_nibbles(piece, loops, count);
	if (!plan->cast && !piece->packs && count > 1 && widen_element(piece, loops)) {
		loops++;
		count--;
	}
	if (count == 1)
		loops[count++] = (struct tmi_loop){ .count = 1 };
	rows = choose_rows(loops, count);
	planes = choose_planes(plan, piece, loops, count, rows);
	piece->cols.loop = loops[0];
	piece->rows.loop = loops[rows];
	piece->planes.loop = planes ? loops[planes] : (struct tmi_loop){ .count = 1 };
	piece->transposes = is_inside_in_src(&loops[rows], &loops[0]);
	tmi_piece_choose_steps(plan, piece);
	for (unsigned int i = 0; i < count; i++)
		elements *= loops[i].count;
	choose_sizes(plan, piece, elements);
	order_tiles(plan, piece, loops, count, 1u << rows | 1u << planes);
	piece->stretches = can_stretch(piece);
}
