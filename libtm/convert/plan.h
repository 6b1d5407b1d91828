/* SPDX-License-Identifier: MIT */
/*
 * A pair of layouts, reduced to loops.
 *
 * Blocks that an axis does not fill cut the tensor into a few pieces. Within a piece every offset
 * is linear, so it is a nest of plain loops, sorted and merged. Two of them span a tile, which is
 * what kernels work on; the others, and the count of tiles along those two, step between tiles.
 */
#ifndef LIBTM_CONVERT_PLAN_H
#define LIBTM_CONVERT_PLAN_H

#include <libtm/convert.h>

#include "libtm/convert/kernels/kernels.h"

#define TMI_BUFFER_BYTES 8192 /* holds a tile between two steps */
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

/* One of the two loops that span tiles. */
struct tmi_span {
	struct tmi_loop loop;
	size_t tile; /* the most that a tile takes of it */
	size_t tiles;
	size_t last_start; /* the last tile starts early if it would be a sliver */
	unsigned int level; /* where its tiles are counted in `outer` */
};

struct tmi_piece {
	ptrdiff_t start[TMI_TRACKS];
	struct tmi_span cols, rows; /* dst's innermost loop is cols */
	size_t pad; /* what to zero after cols, in the units of an offset */
	size_t tiles;
	size_t src_size, dst_size; /* of an element as kernels see it */
	/* How a tile is cast: along its rows or its columns, and whether each side is buffered. */
	bool cast_flipped, gather, scatter, spell_out_factors, cast_as_one_row, stream;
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

struct tmi_plan {
	const struct tmi_kernels *kernels;
	tmi_cast_fn *cast; /* NULL if the bits only move */
	const struct tm_desc *src, *dst;
	const union tmi_word *factors[TMI_FACTORS];
	int factor_axes[TMI_FACTORS / 2]; /* of dst; -1 where one value serves all */
	bool has_factors;
	bool can_run_in_place;
	unsigned int threads;
	unsigned int piece_count;
	struct tmi_gaps gaps;
	struct tmi_piece pieces[TMI_MOST_PIECES];
};

/* The plan borrows the descriptors, which have been checked, and every array. */
int tmi_plan_init(struct tmi_plan *plan, const struct tm_desc *src, const struct tm_desc *dst,
		  const struct tm_convert_opts *opts);

/* Sets the factors and the choice of cast. Axis i of dst is src_axes[i] of src. */
int tmi_plan_arithmetic(struct tmi_plan *plan, const struct tm_convert_opts *opts,
			const int *src_axes);

/* Padding that follows the innermost axis so closely that it is best written with it. */
struct tmi_lane_padding {
	int axis; /* -1 if it follows each element */
	size_t length; /* in the units of an offset */
};

/* Fails if the elements of `dst` could overlap. */
int tmi_gaps_init(struct tmi_gaps *gaps, const struct tm_desc *dst, struct tmi_lane_padding *lane);
void tmi_gaps_zero(const struct tmi_plan *plan, char *dst, unsigned int part, unsigned int parts);

/* Fills in a piece, but for its start and pad, from sorted and merged loops. */
void tmi_piece_choose_tiles(const struct tmi_plan *plan, struct tmi_piece *piece,
			    struct tmi_loop *loops, unsigned int count);

void tmi_plan_run(const struct tmi_plan *plan, const char *src, char *dst, unsigned int part,
		  unsigned int parts);

static inline bool tmi_is_packed(const struct tm_desc *desc)
{
	return desc->type == TM_I4 || desc->type == TM_U4;
}

#endif
