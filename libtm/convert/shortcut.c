// SPDX-License-Identifier: MIT
/*
 * Small tensors, for which choosing tiles would take longer than converting. Most have at most three
 * loops, and no padding but that of a single block, and then the whole tensor is one tile.
 */
#include "libtm/convert/shortcut.h"

#define MOST_REARRANGED 1024 /* elements; from here on, the choice of tiles pays for itself */

enum {
	COLS,
	ROWS,
	PLANES,
	LOOPS
};

struct loop {
	size_t count;
	ptrdiff_t step[2]; /* of each side */
};

struct loops {
	size_t elements;
	size_t pad; /* bytes, after the columns */
	struct loop of[LOOPS];
};

/* The loop in hand, the steps that would carry it on, and the bytes of dst that it all spans. */
struct nest {
	struct loop *loop;
	uint64_t count, src_next, dst_next, span;
};

static ALWAYS_INLINE bool add_loop(struct loops *loops, struct nest *nest, uint64_t count,
				   uint64_t from, uint64_t to)
{
	if ((int64_t)to < (int64_t)nest->span)
		return false;
	if (from != nest->src_next || to != nest->dst_next) {
		if ((int64_t)from < 0 || nest->loop == &loops->of[PLANES])
			return false;
		nest->loop->count = (size_t)nest->count;
		nest->loop += nest->count != 1;
		nest->loop->step[TMI_SRC] = (ptrdiff_t)from;
		nest->loop->step[TMI_DST] = (ptrdiff_t)to;
		nest->count = 1;
	}
	nest->count *= count;
	nest->src_next = from * count;
	nest->dst_next = to * count;
	nest->span += nest->dst_next - to;
	return true;
}

/* The innermost loop, where dst has blocks. */
static inline bool add_lanes(const struct tm_desc *dst, int64_t from, struct loops *loops,
			     struct nest *nest)
{
	const uint64_t size = nest->span;
	const uint64_t lanes = MIN((uint64_t)dst->dims[dst->block_axis], dst->block);

	if (!add_loop(loops, nest, lanes, (uint64_t)from, size))
		return false;
	/* A single lane is still the loop that the padding follows. */
	if (lanes == 1) {
		nest->loop++->count = 1;
		nest->src_next = UINT64_MAX;
		nest->dst_next = 0;
	}
	nest->span = size * dst->block;
	if (dst->gaps == TM_GAPS_PADDING)
		loops->pad = (size_t)(nest->span - lanes * size);
	return true;
}

/*
 * False unless dst's axes nest in their order, make few enough loops, and leave no other padding. One
 * side may have blocks, if they are all full or there is only one.
 */
static ALWAYS_INLINE bool find_loops(const struct tm_desc *src, const struct tm_desc *dst,
				     const int *src_axes, bool has_blocks, struct loops *loops)
{
	const size_t src_size = tmi_cast_size(src->type), dst_size = tmi_cast_size(dst->type);
	struct nest nest = { loops->of, 1, src_size, dst_size, dst_size };
	size_t rows;

	loops->pad = 0;
	loops->of[COLS] = (struct loop){ 1, { (ptrdiff_t)src_size, (ptrdiff_t)dst_size } };
	loops->of[ROWS] = loops->of[PLANES] = (struct loop){ .count = 1 };
	if (has_blocks && dst->block > 1 &&
	    (src->block > 1 ||
	     !add_lanes(dst, src->strides[src_axes[dst->block_axis]], loops, &nest)))
		return false;
	for (ptrdiff_t axis = (uint8_t)dst->rank; axis--;) {
		const int src_axis = src_axes[axis];
		const uint64_t block = has_blocks ? tmi_desc_block_of(src, src_axis) *
							    tmi_desc_block_of(dst, (int)axis) :
						    1;
		uint64_t dim = (uint64_t)dst->dims[axis];
		uint64_t from = (uint64_t)src->strides[src_axis], to = (uint64_t)dst->strides[axis];

		if (dim != (uint64_t)src->dims[src_axis])
			return false;
		if (block > 1 && dim > 1) {
			if ((dim > block && dim & (block - 1)) ||
			    (src->block > 1 &&
			     !add_loop(loops, &nest, MIN(dim, block), src_size, to)))
				return false;
			*(src->block > 1 ? &to : &from) *= block;
			dim = MAX(dim >> __builtin_ctzll(block), 1);
		}
		if (dim != 1 && !add_loop(loops, &nest, dim, from, to))
			return false;
	}
	nest.loop->count = (size_t)nest.count;
	rows = loops->of[ROWS].count * loops->of[PLANES].count;
	loops->elements = loops->of[COLS].count * rows;
	return loops->elements &&
	       (dst->gaps != TM_GAPS_PADDING ||
		loops->elements * dst_size + (has_blocks ? loops->pad * rows : 0) == dst->size);
}

static __attribute__((noinline)) bool find_blocked_loops(const struct tm_desc *src,
							 const struct tm_desc *dst,
							 const int *src_axes, struct loops *loops)
{
	return find_loops(src, dst, src_axes, true, loops);
}

/* The rows of a tile are the source's innermost loop, if that is not the columns. */
static ALWAYS_INLINE void set_move(const struct tmi_kernels *kernels, struct tmi_move *move,
				   const struct loop *cols, const struct loop *rows,
				   const struct loop *planes, size_t size, size_t pad)
{
	struct tmi_tile *tile = &move->tile;

	tile->src = tile->dst = NULL;
	tile->cols = cols->count;
	tile->src_col = cols->step[TMI_SRC];
	tile->dst_col = cols->step[TMI_DST];
	if (planes->step[TMI_SRC] == (ptrdiff_t)size && tile->src_col != (ptrdiff_t)size) {
		const struct loop *const inner = planes;

		planes = rows;
		rows = inner;
	}
	tile->rows = rows->count;
	tile->src_row = rows->step[TMI_SRC];
	tile->dst_row = rows->step[TMI_DST];
	tile->size = size;
	tile->pad = pad;
	tile->is_far = false;
	move->planes =
		(struct tmi_planes){ planes->count, planes->step[TMI_SRC], planes->step[TMI_DST] };
	move->copies_rows = tile->src_col == (ptrdiff_t)size && tile->dst_col == (ptrdiff_t)size &&
			    !pad && rows->count * planes->count < TMI_ROWS_WORTH_SHUFFLING;
	if (!move->copies_rows)
		move->kernel = planes->count == 1 ? kernels->choose_move(tile) : NULL;
}

/* Whether a side is as a buffer would be: dense, and in dst's order. */
static inline bool is_dense(const struct loops *loops, enum tmi_track side, size_t size)
{
	const struct loop *of = loops->of;
	const ptrdiff_t row = (ptrdiff_t)(size * of[COLS].count);

	return (side == TMI_SRC || !loops->pad) && of[COLS].step[side] == (ptrdiff_t)size &&
	       (of[ROWS].count == 1 || of[ROWS].step[side] == row) &&
	       (of[PLANES].count == 1 || of[PLANES].step[side] == row * (ptrdiff_t)of[ROWS].count);
}

/* Sets the move between a side and its buffer. */
static void set_buffered_move(const struct tmi_kernels *kernels, struct tmi_move *move,
			      const struct loops *loops, enum tmi_track side, size_t size)
{
	struct loop of[LOOPS];
	size_t step = size;

	for (int i = 0; i < LOOPS; step *= of[i++].count) {
		of[i].count = loops->of[i].count;
		of[i].step[side] = loops->of[i].step[side];
		of[i].step[!side] = (ptrdiff_t)step;
	}
	set_move(kernels, move, &of[COLS], &of[ROWS], &of[PLANES], size,
		 side == TMI_DST ? loops->pad : 0);
}

/* Factors may change along one axis. Its indices are the rows or, if it is last, the columns. */
static bool set_factors(const struct tmi_plan *plan, struct tmi_cast *cast)
{
	const int *axes = plan->factor_axes, axis = MAX(MAX(axes[0], axes[1]), axes[2]);
	const size_t count = cast->cols, channels = axis < 0 ? 1 : (size_t)plan->dst->dims[axis];
	size_t inner = 1;

	for (int i = axis + 1; axis >= 0 && i < plan->dst->rank; i++)
		inner *= (size_t)plan->dst->dims[i];
	if (channels > 1) {
		if (inner > 1 && inner * channels != count)
			return false;
		cast->cols = inner > 1 ? inner : channels;
		cast->rows = inner > 1 ? channels : count / channels;
		cast->src_row = (ptrdiff_t)(cast->cols * tmi_cast_size(cast->from));
		cast->dst_row = (ptrdiff_t)(cast->cols * tmi_cast_size(cast->to));
	}
	for (int kind = 0; kind < TMI_FACTORS; kind++) {
		const bool changes = plan->factors[kind] && axes[kind / 2] >= 0;

		if (changes && axes[kind / 2] != axis)
			return false;
		cast->factors[kind] = (struct tmi_factor){ plan->factors[kind],
							   changes && inner > 1,
							   changes && inner == 1 && channels > 1 };
	}
	cast->has_factors = true;
	/* Shorter rows are cast one at a time. */
	return cast->rows <= 4 || cast->cols >= (inner > 1 ? 1 : 4) * plan->kernels->floats;
}

static inline bool has_factors(const struct tm_desc *src, const struct tm_desc *dst,
			       const struct tm_convert_opts *opts)
{
	return tmi_desc_is_quantised(src) || tmi_desc_is_quantised(dst) || opts->scale ||
	       opts->bias;
}

/* Of the plan, only the arithmetic has been made. */
static void set_cast(struct tmi_shortcut *shortcut, const struct tmi_plan *plan,
		     const struct loops *loops)
{
	const enum tm_type from = plan->src->type, to = plan->dst->type;
	const size_t src_size = tmi_cast_size(from), dst_size = tmi_cast_size(to);
	const bool gathers = !is_dense(loops, TMI_SRC, src_size);
	const bool scatters = !is_dense(loops, TMI_DST, dst_size);

	tmi_cast_one_row(&shortcut->cast, from, to, loops->elements);
	if (((gathers || scatters) && loops->elements > MOST_REARRANGED) ||
	    (plan->has_factors && !set_factors(plan, &shortcut->cast)))
		return;
	shortcut->loop = plan->kernels->choose_cast(&shortcut->cast);
	shortcut->kind = !plan->has_factors && tmi_cast_is_exact(from, to) ? TMI_EXACT_CAST :
									     TMI_ONE_CAST;
	if (!gathers && !scatters)
		return;
	shortcut->kind = TMI_BUFFERED_CAST;
	shortcut->gathers = gathers;
	shortcut->scatters = scatters;
	if (gathers)
		set_buffered_move(plan->kernels, &shortcut->in, loops, TMI_SRC, src_size);
	if (scatters)
		set_buffered_move(plan->kernels, &shortcut->out, loops, TMI_DST, dst_size);
}

/* False if the bits only move after all. */
static __attribute__((noinline)) bool
try_cast(struct tmi_shortcut *shortcut, const struct tm_desc *src, const struct tm_desc *dst,
	 const int *src_axes, const struct tm_convert_opts *opts, const struct loops *loops)
{
	struct tmi_plan plan;

	plan.kernels = shortcut->kernels;
	plan.src = src;
	plan.dst = dst;
	plan.has_factors = false;
	if (has_factors(src, dst, opts)) {
		memcpy(plan.src_axes, src_axes, sizeof(plan.src_axes));
		if ((src->block | dst->block) != 1 || tmi_plan_arithmetic(&plan, opts))
			return true;
		if (!plan.cast)
			return false;
	}
	set_cast(shortcut, &plan, loops);
	return true;
}

void tmi_shortcut_init(struct tmi_shortcut *shortcut, const struct tm_desc *src,
		       const struct tm_desc *dst, const struct tm_convert_opts *opts)
{
	static const int same_axes[TM_MAX_RANK] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	const bool has_blocks = (src->block | dst->block) != 1;
	const int *src_axes = same_axes;
	int named_axes[TM_MAX_RANK];
	struct loops loops;
	const struct loop *const cols = &loops.of[COLS];
	size_t size;

	shortcut->kind = TMI_NO_SHORTCUT;
	if ((dst->size > TMI_SMALL_TENSOR &&
	     (dst->size > TMI_LARGEST_SHORTCUT || opts->threads > 1)) ||
	    src->size > INT32_MAX || src->rank != dst->rank || tmi_is_packed(src) ||
	    tmi_is_packed(dst))
		return;
	if (src->format != dst->format && src->format && dst->format) {
		if (!tmi_format_match_axes(dst->format, src->format, named_axes))
			return;
		src_axes = named_axes;
	}
	if (!(has_blocks ? find_blocked_loops(src, dst, src_axes, &loops) :
			   find_loops(src, dst, src_axes, false, &loops)))
		return;
	shortcut->kernels = tmi_kernels();
	shortcut->rearranges = has_blocks ||
			       (loops.of[ROWS].count > 1 &&
				cols->step[TMI_SRC] != (ptrdiff_t)tmi_cast_size(src->type));
	if ((src->type != dst->type || has_factors(src, dst, opts)) &&
	    try_cast(shortcut, src, dst, src_axes, opts, &loops))
		return;
	size = tmi_cast_size(dst->type);
	if (cols->count * size == dst->size && cols->step[TMI_SRC] == cols->step[TMI_DST]) {
		shortcut->kind = TMI_ONE_COPY;
		shortcut->size = (size_t)dst->size;
	} else if (loops.elements <= MOST_REARRANGED ||
		   (!has_blocks && cols->step[TMI_SRC] == cols->step[TMI_DST] &&
		    cols->count * size >= TMI_CACHE_LINE && dst->size <= TMI_SMALL_TENSOR)) {
		shortcut->kind = TMI_ONE_MOVE;
		set_move(shortcut->kernels, &shortcut->in, cols, &loops.of[ROWS], &loops.of[PLANES],
			 size, loops.pad);
		/* A plan would find the same plane. */
		shortcut->rearranges &= has_blocks || loops.of[PLANES].count > 1;
	}
}

void tmi_shortcut_from_plan(struct tmi_shortcut *shortcut, const struct tmi_plan *plan)
{
	const struct tmi_piece *piece = plan->pieces;
	const struct tmi_loop *const spans[] = { &piece->cols.loop, &piece->rows.loop,
						 &piece->planes.loop };
	struct loop of[LOOPS];

	shortcut->kind = TMI_NO_SHORTCUT;
	if (plan->piece_count != 1 || piece->tiles != 1 || piece->is_cast || plan->threads > 1 ||
	    plan->is_far || plan->gaps.run != plan->gaps.size || piece->start[TMI_SRC] ||
	    piece->start[TMI_DST])
		return;
	for (int i = 0; i < LOOPS; i++)
		of[i] = (struct loop){ spans[i]->count,
				       { spans[i]->step[TMI_SRC], spans[i]->step[TMI_DST] } };
	shortcut->kind = TMI_ONE_MOVE;
	shortcut->kernels = plan->kernels;
	set_move(plan->kernels, &shortcut->in, &of[COLS], &of[ROWS], &of[PLANES], piece->dst_size,
		 piece->pad);
}

static __attribute__((noinline)) void move_tile(const struct tmi_kernels *kernels,
						const struct tmi_move *move, const char *src,
						char *dst)
{
	const struct tmi_tile *shape = &move->tile;
	struct tmi_tile tile = { src,
				 dst,
				 shape->cols,
				 shape->rows,
				 shape->src_col,
				 shape->src_row,
				 shape->dst_col,
				 shape->dst_row,
				 shape->size,
				 .pad = shape->pad };

	if (move->kernel)
		move->kernel(&tile);
	else
		kernels->move_planes(&tile, &move->planes);
}

void tmi_shortcut_move(const struct tmi_shortcut *shortcut, const struct tmi_move *move,
		       const char *src, char *dst)
{
	if (move->copies_rows)
		shortcut->kernels->copy_planes(&move->tile, &move->planes, src, dst);
	else
		move_tile(shortcut->kernels, move, src, dst);
}

void tmi_shortcut_cast_by_buffers(const struct tmi_shortcut *shortcut, const char *src, char *dst)
{
	char buffers[2][MOST_REARRANGED * sizeof(double)] __attribute__((aligned(TMI_CACHE_LINE)));

	if (shortcut->gathers)
		tmi_shortcut_move(shortcut, &shortcut->in, src, buffers[0]);
	shortcut->loop(&shortcut->cast, shortcut->gathers ? buffers[0] : src,
		       shortcut->scatters ? buffers[1] : dst);
	if (shortcut->scatters)
		tmi_shortcut_move(shortcut, &shortcut->out, buffers[1], dst);
}
