/* SPDX-License-Identifier: MIT */
/*
 * A pair of layouts, reduced to loops.
 *
 * Blocks that an axis does not fill cut the tensor into a few pieces. Within a piece every offset
 * is linear, so it is a nest of plain loops, sorted and merged. Three of them span a tile, which is
 * what kernels work on; the others, and the count of tiles along those three, step between tiles.
 */
#ifndef LIBTM_CONVERT_PLAN_H
#define LIBTM_CONVERT_PLAN_H

#include <libtm/convert.h>

#include "libtm/convert/kernels/kernels.h"

#define TMI_BUFFER_BYTES 16384 /* holds a tile between two steps */
#define TMI_LARGER_THAN_CACHES (24 << 20)
#define TMI_LONGEST_PERIOD 512 /* of factors that are spelt out for a tile */

#define TMI_MOST_PIECES 4
#define TMI_MOST_LOOPS (TM_MAX_RANK + 4)

/*
 * What a loop advances: an offset on each side, in bytes (in halves for a 4-bit type), and an
 * index into each pair of factors.
 */
enum tmi_track {
	TMI_SRC,
	TMI_DST,
	TMI_FIRST_INDEX,
	TMI_TRACKS = TMI_FIRST_INDEX + TMI_FACTORS / 2
};

struct tmi_loop {
	size_t count;
	ptrdiff_t step[TMI_TRACKS];
};

/* One of the three loops that span tiles. */
struct tmi_span {
	struct tmi_loop loop;
	size_t tile; /* the most that a tile takes of it */
	size_t tiles;
	size_t last_start; /* the last tile starts early if it would be a sliver */
	unsigned int level; /* where its tiles are counted in `outer` */
};

struct tmi_piece {
	ptrdiff_t start[TMI_TRACKS];
	struct tmi_span cols, rows, planes; /* dst's innermost loop is cols */
	size_t pad; /* what to zero after cols, in the units of an offset */
	size_t src_size, dst_size; /* of an element as kernels see it */
	bool unpacks, packs; /* that side's offsets count halves of a byte */
	bool transposes; /* src's innermost loop is rows */
	enum {
		TMI_NEITHER,
		TMI_COLUMNS,
		TMI_ROWS
	} lengthened; /* by the planes, in a buffer */
	/*
	 * What buffers add to the lengthened side, or else to the columns: dst's padding, or the gap
	 * after src's rows. That side is never cut, and no factor changes within the tile.
	 */
	size_t spare;

	/* A tile either just moves, or is cast, with a buffer on each side that needs one. */
	bool is_cast, gather, scatter;
	bool cast_flipped; /* a row of the cast is a column of the tile */
	bool cast_as_one_row; /* the factors allow rows to be joined */
	bool casts_pixels; /* see tmi_cast.src_col */
	bool spell_out_factors;

	size_t tiles;
	bool stretches; /* any run of tiles along outer[0] can be done as one */
	unsigned int depth;
	struct tmi_loop outer[TMI_MOST_LOOPS]; /* innermost first */
};

/* The destination as runs of bytes that pieces write, with padding between them. */
struct tmi_gaps {
	size_t run, size; /* equal if there is no padding */
	unsigned int depth;
	struct {
		size_t count, step;
	} levels[TM_MAX_RANK]; /* innermost first */
};

enum tmi_cast_width {
	TMI_NO_CAST, /* the bits only move */
	TMI_NARROW_CAST,
	TMI_WIDE_CAST
};

struct tmi_plan {
	const struct tmi_kernels *kernels;
	enum tmi_cast_width cast;
	const struct tm_desc *src, *dst;
	const union tmi_word *factors[TMI_FACTORS];
	int factor_axes[TMI_FACTORS / 2]; /* of dst; -1 where one value serves all */
	bool has_factors;
	bool can_run_in_place;
	bool is_in_place; /* made for that: every tile is gathered before it is written */
	bool is_far; /* dst is too large for the caches */
	int src_axes[TM_MAX_RANK]; /* for each axis of dst */
	unsigned int threads;
	unsigned int piece_count;
	unsigned int rounds; /* pieces share cache lines, so they take this many turns each */
	struct tmi_gaps gaps;
	struct tmi_piece pieces[TMI_MOST_PIECES];
};

/* The plan borrows the descriptors, which have been checked, and every array. */
int tmi_plan_init(struct tmi_plan *plan, const struct tm_desc *src, const struct tm_desc *dst,
		  const struct tm_convert_opts *opts);

/* Makes the plan again, for running in place. */
void tmi_plan_in_place(struct tmi_plan *plan);

/* Sets the factors and the choice of cast. */
int tmi_plan_arithmetic(struct tmi_plan *plan, const struct tm_convert_opts *opts);

/* Padding that follows the innermost axis so closely that it is best written with it. */
struct tmi_lane_padding {
	int axis; /* -1 if it follows each element */
	size_t length; /* in the units of an offset */
};

/* Fails if the elements of `dst` could overlap. With no `lane`, all but a block's padding is here. */
int tmi_gaps_init(struct tmi_gaps *gaps, const struct tm_desc *dst, struct tmi_lane_padding *lane);
void tmi_gaps_zero(const struct tmi_gaps *gaps, tmi_zero_fn *zero, char *dst, unsigned int part,
		   unsigned int parts);

/* Fills in a piece, but for its start and pad, from sorted and merged loops. */
void tmi_piece_choose_tiles(const struct tmi_plan *plan, struct tmi_piece *piece,
			    struct tmi_loop *loops, unsigned int count);

/* Decides what a tile goes through, once its three loops are chosen. */
void tmi_piece_choose_steps(const struct tmi_plan *plan, struct tmi_piece *piece);

void tmi_plan_run(const struct tmi_plan *plan, const char *src, char *dst, unsigned int part,
		  unsigned int parts);

static inline size_t tmi_step(const struct tmi_loop *loop, enum tmi_track track)
{
	return (size_t)tmi_magnitude(loop->step[track]);
}

/* 0 if no factor changes along the loop, and 1 if none does more than go on to its next value. */
static inline size_t tmi_factor_step(const struct tmi_loop *loop)
{
	const ptrdiff_t *step = &loop->step[TMI_FIRST_INDEX];

	return (size_t)(step[0] | step[1] | step[2]);
}

/*
 * How many steps of a loop can read the source side by side. A first-level cache has 8 ways of
 * 4 KiB, so addresses that are a multiple of a large power of two apart evict each other.
 */
static inline size_t tmi_steps_that_stay_cached(const struct tmi_loop *loop)
{
	return (size_t)8 * 4096 >> __builtin_ctzl(tmi_step(loop, TMI_SRC) | 4096);
}

static inline bool tmi_is_packed(const struct tm_desc *desc)
{
	return desc->type == TM_I4 || desc->type == TM_U4;
}

#endif
