// SPDX-License-Identifier: MIT
/*
 * Each buffer takes the lowest gap that it fits at its birth, and lies against whichever side of
 * it stays longer. So a chain of layers alternates between floor and ceiling. Where no gap is wide
 * enough, a window of the births around that one is planned again, by a greedy pass.
 *
 * A rank is a position in input->births.
 */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/planner/first_fit.h"
#include "libtm/planner/greedy.h"
#include "libtm/planner/sweep.h"

#define MOST_TENANTS 64
#define MOST_PAIRS_PER_BIRTH 32
#define STEPS_PER_BIRTH 20
/* How many ranks a first window reaches each way. The more are live, the longer they live. */
#define REACH_PER_TENANT 6
#define WINDOW_GROWTH 4
#define FLOOR_RANK UINT32_MAX

struct tenant {
	uint64_t start, end;
	int64_t upper;
	struct tenant *above;
};

struct sweep {
	const struct input *input;
	struct budget *budget;
	uint64_t *offsets;
	uint32_t next; /* the rank to place */

	/* A list by offset. The dead are dropped from it when a walk meets them. */
	struct tenant floor, ceiling;
	struct tenant *unused, pool[MOST_TENANTS];

	/* No window starts before `settled`. Of the ranks below it, only these are live there. */
	uint32_t settled, survivor_count, survivors[MOST_TENANTS];
	uint32_t allowance; /* the ranks that windows may still plan */
};

static const struct tm_plan_buffer *extent_at(const struct input *input, size_t rank)
{
	return &input->extents[input->births[rank]];
}

/* The first rank in (rank, last] that is born at `death` or later, or else last + 1. */
static inline size_t find_heir(const struct input *input, int64_t death, size_t rank, size_t last)
{
	/* Where time counts layers this is exact, and leaves no branch to mispredict. */
	const uint64_t ticks = (uint64_t)death - (uint64_t)extent_at(input, rank)->lower;

	if (extent_at(input, last)->lower < death)
		return last + 1;
	if (ticks <= last - rank && extent_at(input, rank + (size_t)ticks - 1)->lower < death)
		rank += (size_t)ticks - 1;
	do
		rank++;
	while (extent_at(input, rank)->lower < death);
	return rank;
}

/* NO_PLAN if too many are live together. `freed`, by rank, is zeros before and after. */
static uint64_t find_peak(const struct input *shared, uint64_t *freed, bool *has_ties)
{
	const struct input local = *shared, *const input = &local; /* which no store can change */
	const size_t count = input->birth_count;
	ptrdiff_t pairs_left = MOST_PAIRS_PER_BIRTH * (ptrdiff_t)count;
	uint64_t load = 0, peak = 0;

	for (size_t rank = 0, first_tied = 0; rank < count; rank++) {
		const struct tm_plan_buffer *const extent = extent_at(input, rank);
		const size_t heir = find_heir(input, extent->upper, rank, count - 1);
		const uint64_t size = padded_size(input, extent);

		if (rank && unlikely(extent->lower == extent_at(input, rank - 1)->lower))
			*has_ties = true;
		else
			first_tied = rank;
		load += size - freed[rank];
		peak = MAX(peak, load);
		freed[rank] = 0;
		if (heir == count)
			continue;
		freed[heir] += size;
		/* The order among ties is still the caller's, and must not count. */
		pairs_left -= (ptrdiff_t)(heir - first_tied);
		if (pairs_left < 0) {
			memset(freed, 0, count * sizeof(*freed));
			return NO_PLAN;
		}
	}
	return peak;
}

static int longer_lived_first(const void *left, const void *right, void *context)
{
	const struct input *const input = context;
	const uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
	const struct tm_plan_buffer *const a = &input->extents[i], *const b = &input->extents[j];

	if (a->upper != b->upper)
		return a->upper > b->upper ? -1 : 1;
	if (a->size != b->size)
		return a->size > b->size ? -1 : 1;
	if (a->alignment != b->alignment)
		return a->alignment > b->alignment ? -1 : 1;
	return (i > j) - (i < j);
}

/* So that the caller's order does not shape the plan. */
static void break_ties(struct input *input)
{
	for (uint32_t first = 0, end = 1; end < input->birth_count; first = end++) {
		while (end < input->birth_count &&
		       extent_at(input, end)->lower == extent_at(input, first)->lower)
			end++;
		if (end - first > 1)
			qsort_r(input->births + first, end - first, sizeof(*input->births),
				longer_lived_first, input);
	}
}

/* The first births that see the last one, such as weights, need never be looked at again. */
static void raise_floor(struct sweep *sweep)
{
	const struct input *const input = sweep->input;

	for (; sweep->next < input->birth_count; sweep->next++) {
		const struct tm_plan_buffer *const extent = extent_at(input, sweep->next);

		if (extent->upper <= extent_at(input, input->birth_count - 1)->lower ||
		    excess_over(sweep->floor.end, full_alignment(input, extent)))
			break;
		sweep->offsets[input->births[sweep->next]] = sweep->floor.end;
		sweep->floor.end += padded_size(input, extent);
	}
	sweep->settled = sweep->next;
}

static void set_aside(struct sweep *sweep, struct tenant *tenant)
{
	tenant->above = sweep->unused;
	sweep->unused = tenant;
}

static void evict_above(struct sweep *sweep, struct tenant *below)
{
	struct tenant *const tenant = below->above;

	below->above = tenant->above;
	set_aside(sweep, tenant);
}

static inline bool move_in(struct sweep *sweep, struct tenant *below, uint64_t start, uint64_t size,
			   int64_t upper)
{
	struct tenant *const tenant = sweep->unused;

	if (unlikely(!tenant))
		return false;
	sweep->unused = tenant->above;
	*tenant = (struct tenant){ start, start + size, upper, below->above };
	below->above = tenant;
	return true;
}

static inline bool fill_gap(struct sweep *sweep, const struct input *input, uint32_t index)
{
	const struct tm_plan_buffer *const extent = &input->extents[index];
	const uint64_t size = padded_size(input, extent), alignment = full_alignment(input, extent);

	for (struct tenant *below = &sweep->floor; below != &sweep->ceiling; below = below->above) {
		uint64_t start = round_up_to(below->end, alignment), slack;

		while (below->above->upper <= extent->lower && below->above != &sweep->ceiling)
			evict_above(sweep, below);
		if (start + size > below->above->start)
			continue;
		slack = below->above->start - start - size;
		slack -= excess_over(slack, alignment);
		/* A mask, as a branch would be mispredicted half of the time. */
		start += slack & -(uint64_t)(below->above->upper > below->upper);
		sweep->offsets[index] = start;
		return move_in(sweep, below, start, size, extent->upper);
	}
	return false;
}

/* False if the next rank finds no room. */
static bool fill_gaps(struct sweep *sweep)
{
	const struct input local = *sweep->input;
	uint32_t rank = sweep->next;

	while (rank < local.birth_count && fill_gap(sweep, &local, local.births[rank]))
		rank++;
	sweep->next = rank;
	return rank == local.birth_count;
}

/* The floor, and those born before `from` and live at it. False if they are too many. */
static bool list_survivors(const struct sweep *sweep, uint32_t from, struct problem *window)
{
	const int64_t opening = extent_at(sweep->input, from)->lower;

	if (sweep->floor.end)
		window->items[window->count++].buffer = FLOOR_RANK;
	for (uint32_t i = 0; i < sweep->survivor_count; i++)
		if (extent_at(sweep->input, sweep->survivors[i])->upper > opening)
			window->items[window->count++].buffer = sweep->survivors[i];
	for (uint32_t rank = sweep->settled; rank < from; rank++) {
		if (extent_at(sweep->input, rank)->upper <= opening)
			continue;
		if (window->count >= MOST_TENANTS)
			return false;
		window->items[window->count++].buffer = rank;
	}
	return true;
}

/* The survivors are fixed. An item's `buffer` is its rank, and each birth is a section. */
static void fill_window(const struct sweep *sweep, uint32_t from, uint32_t to,
			struct problem *window)
{
	const struct input *const input = sweep->input;
	const uint32_t survivors = window->count, count = survivors + to - from;

	window->count = window->sections = count;
	if (sweep->floor.end)
		window->items[0] = (struct item){
			.end = count, .size = sweep->floor.end, .alignment = 1, .buffer = FLOOR_RANK
		};
	for (uint32_t i = sweep->floor.end != 0; i < count; i++) {
		const uint32_t rank = i < survivors ? window->items[i].buffer :
						      from + i - survivors;
		const struct tm_plan_buffer *const extent = extent_at(input, rank);
		const size_t heir = find_heir(input, extent->upper, MAX(rank, from), to - 1);

		window->items[i] = (struct item){
			.first = i,
			.end = survivors + (uint32_t)heir - from,
			.size = padded_size(input, extent),
			.alignment = full_alignment(input, extent),
			.fixed = i < survivors ? sweep->offsets[input->births[rank]] : NOT_FIXED,
			.buffer = rank,
		};
	}
}

/* Largest first, and failing that by a skyline, which needs the strides and loads too. */
static int pack_window(const struct sweep *sweep, struct problem *window, uint64_t *offsets,
		       uint64_t *height)
{
	const uint64_t goal = sweep->ceiling.start;
	struct greedy *greedy = NULL;
	uint32_t episode = 0;
	int error = tmi_plan_first_fit(window, goal, sweep->budget, offsets, height);

	if (error || *height <= goal)
		return error;
	error = tmi_plan_measure_load(window) ?: tmi_plan_greedy_create(window, &episode, &greedy);
	if (error)
		return error;
	*height = tmi_plan_greedy_pass(greedy, goal, sweep->budget, offsets);
	tmi_plan_greedy_destroy(greedy);
	return 0;
}

/* False if too many see its last birth. */
static bool adopt_window(struct sweep *sweep, const struct problem *window, const uint64_t *offsets)
{
	while (sweep->floor.above != &sweep->ceiling)
		evict_above(sweep, &sweep->floor);
	sweep->survivor_count = 0;
	for (uint32_t i = sweep->floor.end != 0; i < window->count; i++) {
		const struct item *const item = &window->items[i];
		struct tenant *below = &sweep->floor;

		sweep->offsets[sweep->input->births[item->buffer]] = offsets[i];
		if (item->fixed != NOT_FIXED)
			sweep->survivors[sweep->survivor_count++] = item->buffer;
		if (item->end < window->count)
			continue;
		while (below->above->start < offsets[i])
			below = below->above;
		if (!move_in(sweep, below, offsets[i], item->size,
			     extent_at(sweep->input, item->buffer)->upper))
			return false;
	}
	return true;
}

/* Moves on to `to` if ranks [from, to) can be planned. */
static int plan_window(struct sweep *sweep, uint32_t from, uint32_t to)
{
	const size_t room = 1 + MOST_TENANTS + to - from;
	uint64_t *const offsets = malloc(room * (sizeof(*offsets) + sizeof(struct item)));
	struct problem window = { 0 };
	uint64_t height = NO_PLAN;
	int error = 0;

	if (!offsets)
		return tmi_fail_nomem();
	window.items = (struct item *)(offsets + room);
	if (list_survivors(sweep, from, &window)) {
		fill_window(sweep, from, to, &window);
		error = pack_window(sweep, &window, offsets, &height);
	}
	if (height <= sweep->ceiling.start && adopt_window(sweep, &window, offsets)) {
		sweep->settled = from;
		sweep->next = to;
	} else if (height <= sweep->ceiling.start) {
		sweep->allowance = 0;
	}
	free(window.load);
	free(offsets);
	return error;
}

/* Tries ever wider windows around the next rank, which it leaves if none works. */
static int plan_around(struct sweep *sweep)
{
	const uint32_t stuck = sweep->next, count = sweep->input->birth_count;
	uint32_t reach = 0;
	int error = 0;

	for (const struct tenant *tenant = &sweep->floor; tenant != &sweep->ceiling;
	     tenant = tenant->above)
		reach += REACH_PER_TENANT;
	for (bool whole = false; !error && !whole && sweep->next == stuck; reach *= WINDOW_GROWTH) {
		uint32_t from = stuck - MIN(reach, stuck - sweep->settled);
		uint32_t to = MIN(stuck + reach, count);

		whole = 2 * (to - from) > count - sweep->settled;
		if (whole) {
			from = sweep->settled;
			to = count;
		}
		if (to - from > sweep->allowance)
			break;
		sweep->allowance -= to - from;
		error = plan_window(sweep, from, to);
	}
	return error;
}

int tmi_plan_sweep(struct input *input, struct budget *budget, uint64_t *offsets, uint64_t *height)
{
	bool has_ties = false;
	const uint64_t peak = find_peak(input, offsets, &has_ties);
	struct sweep sweep; /* no initialiser: clearing the arrays would show in a small plan */

	*height = NO_PLAN;
	if (peak == NO_PLAN)
		return 0;
	if (has_ties)
		break_ties(input);
	budget->steps += (uint64_t)STEPS_PER_BIRTH * input->birth_count;
	sweep.input = input;
	sweep.budget = budget;
	sweep.offsets = offsets;
	sweep.next = sweep.survivor_count = 0;
	sweep.allowance = input->birth_count;
	sweep.floor = (struct tenant){ 0, 0, INT64_MAX, &sweep.ceiling };
	sweep.ceiling = (struct tenant){ peak, peak, INT64_MAX, &sweep.ceiling };
	sweep.unused = NULL;
	for (size_t i = MIN(input->birth_count, MOST_TENANTS); i--;)
		set_aside(&sweep, &sweep.pool[i]);
	raise_floor(&sweep);
	while (!fill_gaps(&sweep)) {
		const uint32_t stuck = sweep.next;
		const int error = plan_around(&sweep);

		if (sweep.next == stuck)
			return error;
	}
	*height = peak;
	return 0;
}
