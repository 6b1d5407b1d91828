// SPDX-License-Identifier: MIT
/*
 * The skyline is a list of level ledges, each named by its first section. It never rises past
 * the offset of a fixed item that is still to be placed above it.
 */
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/index.h"
#include "libtm/planner/skyline.h"

#define WALL UINT64_MAX
#define STEPS_PER_VISIT 16
#define STEPS_PER_TURN 8
/* Waits for fixed items, on average for each item, before a pass stops trying to get under them. */
#define WAITS_PER_ITEM 64

struct ledge {
	uint64_t height;
	uint32_t previous, end;
};

struct skyline {
	const struct problem *problem;
	struct ledge *ledges;
	struct index movable, fixed;
	uint32_t *fixed_order; /* by offset */
	uint32_t fixed_count;
	/* Items too large to go under a fixed one wait for it, in a list of ranks. */
	uint32_t *first_waiting, *next_waiting;
	uint64_t waits;
	const uint32_t *order;
	uint64_t *offsets;
};

int tmi_plan_skyline_create(const struct problem *problem, struct skyline **out)
{
	struct skyline *const skyline = calloc(1, sizeof(*skyline));
	const size_t slots = problem->count + 1;
	int error;

	if (!skyline)
		return tmi_fail_nomem();
	skyline->problem = problem;
	skyline->ledges = calloc(problem->sections + 1, sizeof(*skyline->ledges));
	skyline->fixed_order = calloc(3 * slots, sizeof(*skyline->fixed_order));
	if (skyline->ledges && skyline->fixed_order)
		error = tmi_plan_list_fixed(problem, skyline->fixed_order, &skyline->fixed_count) ?:
				tmi_plan_index_init(&skyline->movable, problem, INDEX_MOVABLE)	  ?:
				tmi_plan_index_init(&skyline->fixed, problem, INDEX_FIXED);
	else
		error = tmi_fail_nomem();
	if (error) {
		tmi_plan_skyline_destroy(skyline);
		return error;
	}
	skyline->first_waiting = skyline->fixed_order + slots;
	skyline->next_waiting = skyline->first_waiting + slots;
	*out = skyline;
	return 0;
}

void tmi_plan_skyline_destroy(struct skyline *skyline)
{
	if (!skyline)
		return;
	tmi_plan_index_free(&skyline->movable);
	tmi_plan_index_free(&skyline->fixed);
	free(skyline->ledges);
	free(skyline->fixed_order);
	free(skyline);
}

static void split_ledge(struct ledge *ledges, uint32_t ledge, uint32_t section)
{
	if (section == ledge || section == ledges[ledge].end)
		return;
	ledges[section] = (struct ledge){ ledges[ledge].height, ledge, ledges[ledge].end };
	ledges[ledges[ledge].end].previous = section;
	ledges[ledge].end = section;
}

static void join_next_ledge(struct ledge *ledges, uint32_t ledge)
{
	ledges[ledge].end = ledges[ledges[ledge].end].end;
	ledges[ledges[ledge].end].previous = ledge;
}

static void place(struct skyline *skyline, uint32_t valley, uint32_t index, uint64_t offset)
{
	const struct item *const item = &skyline->problem->items[index];

	split_ledge(skyline->ledges, valley, item->end);
	split_ledge(skyline->ledges, valley, item->first);
	skyline->ledges[item->first].height = offset + item->stride;
	skyline->offsets[index] = offset;
}

/* The rank of the lowest fixed item still to be placed in sections [first, end). */
static uint32_t find_ceiling(struct skyline *skyline, uint32_t first, uint32_t end)
{
	return skyline->fixed_count ? tmi_plan_index_find(&skyline->fixed, first + 1, end - 1) :
				      NO_RANK;
}

static uint64_t ceiling_offset(const struct skyline *skyline, uint32_t ceiling)
{
	return ceiling == NO_RANK ? WALL :
				    skyline->problem->items[skyline->fixed_order[ceiling]].fixed;
}

static bool place_movable(struct skyline *skyline, uint32_t valley)
{
	const struct ledge *const ledge = &skyline->ledges[valley];
	uint32_t rank;

	while ((rank = tmi_plan_index_find(&skyline->movable, valley, ledge->end)) != NO_RANK) {
		const uint32_t index = skyline->order[rank];
		const struct item *const item = &skyline->problem->items[index];
		const uint64_t offset = round_up_to(ledge->height, item->alignment);
		uint32_t ceiling = find_ceiling(skyline, item->first, item->end);

		tmi_plan_index_set(&skyline->movable, index, NO_RANK);
		if (offset + item->size <= ceiling_offset(skyline, ceiling)) {
			place(skyline, valley, index, offset);
			return true;
		}
		if (++skyline->waits > (uint64_t)WAITS_PER_ITEM * skyline->problem->count)
			ceiling = skyline->fixed_count; /* the list that waits for them all */
		skyline->next_waiting[rank] = skyline->first_waiting[ceiling];
		skyline->first_waiting[ceiling] = rank;
	}
	return false;
}

static void wake_waiting(struct skyline *skyline, uint32_t list)
{
	for (uint32_t rank = skyline->first_waiting[list]; rank != NO_RANK;
	     rank = skyline->next_waiting[rank])
		tmi_plan_index_set(&skyline->movable, skyline->order[rank], rank);
	skyline->first_waiting[list] = NO_RANK;
}

/* A fixed item that starts below both of the valley's walls must lie wholly between them. */
static bool place_fixed(struct skyline *skyline, uint32_t valley, uint64_t wall)
{
	const uint32_t ceiling = find_ceiling(skyline, valley, skyline->ledges[valley].end);

	if (ceiling_offset(skyline, ceiling) >= wall)
		return false;
	place(skyline, valley, skyline->fixed_order[ceiling], ceiling_offset(skyline, ceiling));
	tmi_plan_index_set(&skyline->fixed, skyline->fixed_order[ceiling], NO_RANK);
	wake_waiting(skyline, ceiling);
	if (find_ceiling(skyline, 0, skyline->problem->sections) == NO_RANK)
		wake_waiting(skyline, skyline->fixed_count);
	return true;
}

/* Valleys do not affect each other, so a walk finds them and no priority queue is needed. */
static bool fill_valleys(struct skyline *skyline, struct budget *budget)
{
	struct ledge *const ledges = skyline->ledges;
	uint32_t ledge = 0;

	for (uint32_t left = skyline->problem->count; left;) {
		const uint64_t before = ledge ? ledges[ledges[ledge].previous].height : WALL;
		const uint64_t after = ledges[ledges[ledge].end].height;
		const uint64_t height = ledges[ledge].height;

		budget->steps += STEPS_PER_TURN + STEPS_PER_VISIT * (skyline->movable.visits +
								     skyline->fixed.visits);
		skyline->movable.visits = skyline->fixed.visits = 0;
		if (budget_is_spent(budget))
			return false;
		if (before <= height)
			ledge = ledges[ledge].previous;
		else if (after == height)
			join_next_ledge(ledges, ledge);
		else if (after < height)
			ledge = ledges[ledge].end;
		else if (place_movable(skyline, ledge) ||
			 place_fixed(skyline, ledge, MIN(before, after)))
			left--;
		else
			ledges[ledge].height = MIN(before, after);
	}
	return true;
}

uint64_t tmi_plan_skyline_pack(struct skyline *skyline, const uint32_t *order,
			       struct budget *budget, uint64_t *offsets)
{
	const struct problem *const problem = skyline->problem;

	skyline->order = order;
	skyline->offsets = offsets;
	skyline->waits = 0;
	skyline->ledges[0] = (struct ledge){ .end = problem->sections };
	skyline->ledges[problem->sections].height = WALL;
	for (uint32_t list = 0; list <= skyline->fixed_count; list++)
		skyline->first_waiting[list] = NO_RANK;
	tmi_plan_index_fill(&skyline->movable, order, problem->count - skyline->fixed_count);
	tmi_plan_index_fill(&skyline->fixed, skyline->fixed_order, skyline->fixed_count);
	return fill_valleys(skyline, budget) ? height_of(problem, offsets) : NO_PLAN;
}
