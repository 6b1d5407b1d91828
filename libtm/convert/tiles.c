// SPDX-License-Identifier: MIT
/* The choices that decide speed: which loops span a tile, how large it is, and what comes next. */
#include <stdlib.h>
#include <string.h>

#include "libtm/convert/plan.h"

static size_t src_step(const struct tmi_loop *loop)
{
	return (size_t)tmi_magnitude(loop->step[TMI_SRC]);
}

static size_t dst_step(const struct tmi_loop *loop)
{
	return (size_t)loop->step[TMI_DST];
}

/* Where bits only move, a few elements that stay together can move as one. */
static bool widen_element(struct tmi_piece *piece, const struct tmi_loop *inner)
{
	const size_t size = piece->dst_size, run = inner->count * size;

	if (piece->pad || inner->step[TMI_SRC] != (ptrdiff_t)size || dst_step(inner) != size ||
	    run > 8 || !is_power_of_two(run))
		return false;
	piece->src_size = piece->dst_size = run;
	return true;
}

/* The second loop of a tile: the source's innermost, or else the destination's next. */
static unsigned int choose_rows(const struct tmi_loop *loops, unsigned int count)
{
	unsigned int rows = 0, longest = 1;

	for (unsigned int i = 1; i < count; i++) {
		if (src_step(&loops[i]) && src_step(&loops[i]) < src_step(&loops[rows]))
			rows = i;
		if (loops[i].count > loops[longest].count)
			longest = i;
	}
	rows = MAX(rows, 1);
	/* A tiny tile costs more to start than to do. */
	if (loops[0].count * loops[rows].count < 64 &&
	    loops[longest].count >= 2 * loops[rows].count)
		return longest;
	return rows;
}

static bool varies(const struct tmi_loop *loop)
{
	return loop->step[TMI_FIRST_INDEX] | loop->step[TMI_FIRST_INDEX + 1] |
	       loop->step[TMI_FIRST_INDEX + 2];
}

static bool skips_factors(const struct tmi_loop *loop)
{
	return (size_t)(loop->step[TMI_FIRST_INDEX] | loop->step[TMI_FIRST_INDEX + 1] |
			loop->step[TMI_FIRST_INDEX + 2]) > 1;
}

/* Whether a cast along `along` can use one side of the tensor where it lies. */
static bool is_castable(const struct tmi_plan *plan, const struct tmi_loop *along,
			const struct tmi_loop *across, enum tmi_track side, size_t size)
{
	if (along->step[side] != (ptrdiff_t)size ||
	    tmi_is_packed(side == TMI_SRC ? plan->src : plan->dst))
		return false;
	return along->count >= plan->kernels->chunk || across->count == 1 ||
	       across->step[side] == (ptrdiff_t)(along->count * size);
}

static void choose_steps(const struct tmi_plan *plan, struct tmi_piece *piece, bool transposes)
{
	const struct tmi_loop *along = &piece->cols.loop, *across = &piece->rows.loop;
	const size_t chunk = plan->kernels->chunk;

	/* The narrower type is the cheaper one to transpose. */
	piece->cast_flipped = transposes && piece->dst_size < piece->src_size;
	if (transposes && piece->dst_size == piece->src_size)
		piece->cast_flipped = along->count < chunk && across->count > along->count;
	if (tmi_is_packed(plan->src) || tmi_is_packed(plan->dst))
		piece->cast_flipped = transposes && tmi_is_packed(plan->dst);
	if (piece->cast_flipped) {
		along = &piece->rows.loop;
		across = &piece->cols.loop;
	}
	piece->gather = !is_castable(plan, along, across, TMI_SRC, piece->src_size);
	piece->scatter = !is_castable(plan, along, across, TMI_DST, piece->dst_size);
	piece->spell_out_factors = along->count < chunk ? varies(along) || varies(across) :
							  skips_factors(along);
	piece->cast_as_one_row = piece->spell_out_factors || !(varies(along) || varies(across));
	/* Tables that cover several rows are read as one. */
	if (piece->spell_out_factors && varies(across) && along->count >= chunk)
		piece->gather = piece->scatter = true;
}

static void set_span(struct tmi_span *span, size_t most)
{
	const size_t count = span->loop.count;

	span->tile = count;
	span->tiles = 1;
	span->last_start = 0;
	if (count <= most)
		return;
	span->tile = most >= 128 ? most & ~(size_t)63 : (size_t)1 << (63 - __builtin_clzll(most));
	span->tiles = (count + span->tile - 1) / span->tile;
	span->last_start = (span->tiles - 1) * span->tile;
	if (span->tile >= 4 && count - span->last_start < span->tile / 2)
		span->last_start -= span->tile / 2;
}

static void choose_sizes(struct tmi_piece *piece, bool transposes)
{
	const size_t size = MAX(piece->src_size, piece->dst_size);
	struct tmi_span *along = piece->cast_flipped ? &piece->rows : &piece->cols;
	struct tmi_span *across = piece->cast_flipped ? &piece->cols : &piece->rows;
	size_t area = TMI_BUFFER_BYTES >> __builtin_ctzl(size), most;

	if (piece->spell_out_factors && varies(&across->loop))
		area = TMI_LONGEST_PERIOD;
	most = area;
	if (transposes)
		most = MAX(area / MIN(across->loop.count, 16), 64);
	if (piece->spell_out_factors)
		most = MIN(most, TMI_LONGEST_PERIOD / 4);
	set_span(along, most);
	set_span(across, area / along->tile);
}

/* Of two loops, the one that stays nearer on either side goes inside. */
static size_t distance(const struct tmi_loop *loop)
{
	return loop->step[TMI_SRC] ? MIN(src_step(loop), dst_step(loop)) : dst_step(loop);
}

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
	piece->outer[at] = *loop;
	distances[at] = how_far;
	piece->tiles *= loop->count;
	if (span)
		span->level = at;
}

void tmi_piece_choose_tiles(const struct tmi_plan *plan, struct tmi_piece *piece,
			    struct tmi_loop *loops, unsigned int count)
{
	size_t distances[TMI_MOST_LOOPS];
	unsigned int rows;
	bool transposes;

	piece->src_size = tmi_cast_size(plan->src->type);
	piece->dst_size = tmi_cast_size(plan->dst->type);
	if (!plan->cast && !tmi_is_packed(plan->src) && count > 1 && widen_element(piece, loops)) {
		loops++;
		count--;
	}
	if (count == 1)
		loops[count++] = (struct tmi_loop){ .count = 1 };
	rows = choose_rows(loops, count);
	piece->cols.loop = loops[0];
	piece->rows.loop = loops[rows];
	transposes = src_step(&loops[rows]) && src_step(&loops[rows]) < src_step(&loops[0]);
	piece->cast_flipped = piece->spell_out_factors = piece->stream = false;
	if (plan->cast || tmi_is_packed(plan->src))
		choose_steps(plan, piece, transposes);
	choose_sizes(piece, transposes);

	piece->depth = 0;
	piece->tiles = 1;
	piece->cols.level = piece->rows.level = TMI_MOST_LOOPS;
	for (unsigned int i = 0; i < count; i++) {
		struct tmi_span *span = !i ? &piece->cols : i == rows ? &piece->rows : NULL;

		if (!span)
			add_outer(piece, distances, &loops[i], distance(&loops[i]), NULL);
		else if (span->tiles > 1)
			add_outer(piece, distances, &(struct tmi_loop){ .count = span->tiles },
				  distance(&loops[i]) * span->tile, span);
	}
}
