// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/planner/first_fit.h"
#include "libtm/planner/sort.h"

#define MOST_PAIRS_PER_ITEM 32
#define STEPS_PER_ITEM 30
#define STEPS_PER_PAIR 4

/* Items are in the order of their births, so an item's younger neighbours are those that follow. */
struct neighbours {
	uint32_t *older_start; /* item i's older ones are older[older_start[i] to older_start[i + 1]) */
	uint32_t *older;
};

/* Each item's are the last one's, and that one, less those that have died. False if too many. */
static bool list_older(const struct problem *problem, struct neighbours *lists)
{
	const struct item *const items = problem->items;
	uint32_t used = 0;

	lists->older_start[0] = lists->older_start[1] = 0;
	for (uint32_t i = 1; i < problem->count; i++) {
		const uint32_t start = lists->older_start[i - 1], end = used;

		if (end + (end - start) >= MOST_PAIRS_PER_ITEM * problem->count)
			return false;
		for (uint32_t at = start; at <= end; at++) {
			const uint32_t other = at < end ? lists->older[at] : i - 1;

			lists->older[used] = other;
			used += items[other].end > items[i].first;
		}
		lists->older_start[i + 1] = used;
	}
	return true;
}

/* One item's search for the lowest offset. */
struct probe {
	uint64_t offset, size, alignment;
	struct keyed *above; /* the neighbours that it has not yet reached */
	size_t count;
};

/* Rises above a neighbour that is in the way. False if that one is higher up. */
static inline bool climb(struct probe *probe, uint64_t start, const struct item *neighbour)
{
	if (start >= probe->offset + probe->size)
		return false;
	probe->offset = MAX(probe->offset, round_up_to(start + neighbour->size, probe->alignment));
	return true;
}

/* Most are climbed as they are met, which leaves few to sort. */
static inline void meet(struct probe *probe, const struct item *items, const uint64_t *offsets,
			uint32_t index)
{
	if (offsets[index] != NO_PLAN && !climb(probe, offsets[index], &items[index]))
		probe->above[probe->count++] = (struct keyed){ offsets[index], index };
}

static uint64_t lowest_fit(const struct problem *problem, const struct neighbours *lists,
			   const uint64_t *offsets, uint32_t index, struct keyed *scratch)
{
	const struct item *const items = problem->items, *const item = &items[index];
	struct probe probe = { 0, item->size, item->alignment, scratch, 0 };

	for (uint32_t at = lists->older_start[index]; at < lists->older_start[index + 1]; at++)
		meet(&probe, items, offsets, lists->older[at]);
	for (uint32_t i = index + 1; i < problem->count && items[i].first < item->end; i++)
		meet(&probe, items, offsets, i);
	if (probe.count > 1)
		tmi_plan_sort(scratch, probe.count);
	for (size_t i = 0; i < probe.count; i++)
		if (!climb(&probe, scratch[i].key, &items[scratch[i].index]))
			break;
	return probe.offset;
}

/* `order` is also scratch: it has room for three entries an item. */
static uint64_t place_all(const struct problem *problem, const struct neighbours *lists,
			  uint64_t goal, struct keyed *order, uint64_t *offsets)
{
	uint64_t height = 0;

	for (uint32_t i = 0; i < problem->count; i++) {
		offsets[i] = problem->items[i].fixed == NOT_FIXED ? NO_PLAN :
								    problem->items[i].fixed;
		order[i] = (struct keyed){ ~problem->items[i].size, i };
	}
	tmi_plan_sort(order, problem->count);
	for (uint32_t rank = 0; rank < problem->count && height <= goal; rank++) {
		const uint32_t i = order[rank].index;

		if (offsets[i] == NO_PLAN)
			offsets[i] = lowest_fit(problem, lists, offsets, i, order + problem->count);
		height = MAX(height, offsets[i] + problem->items[i].size);
	}
	return height <= goal ? height : NO_PLAN;
}

int tmi_plan_first_fit(const struct problem *problem, uint64_t goal, struct budget *budget,
		       uint64_t *offsets, uint64_t *height)
{
	const size_t count = problem->count;
	const size_t words = (MOST_PAIRS_PER_ITEM + 1) * count + 2;
	struct keyed *const order = malloc(3 * count * sizeof(*order) + words * sizeof(uint32_t));
	struct neighbours lists;

	*height = NO_PLAN;
	if (!order)
		return tmi_fail_nomem();
	lists.older_start = (uint32_t *)(order + 3 * count);
	lists.older = lists.older_start + count + 1;
	if (list_older(problem, &lists)) {
		budget->steps += (uint64_t)STEPS_PER_ITEM * count +
				 (uint64_t)STEPS_PER_PAIR * lists.older_start[count];
		*height = place_all(problem, &lists, goal, order, offsets);
	}
	free(order);
	return 0;
}
