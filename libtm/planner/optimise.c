// SPDX-License-Identifier: MIT
/* Plans every part greedily, then shares the budget between the solvers on the highest part. */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/first_fit.h"
#include "libtm/planner/greedy.h"
#include "libtm/planner/optimise.h"
#include "libtm/planner/parts.h"
#include "libtm/planner/repair.h"
#include "libtm/planner/search.h"

#define FIRST_SLICE_PER_ITEM 1024
/* Targets that a round may fail to decide, each twice as near to the best plan as the last. */
#define MISSES_PER_ROUND 4
/* In slices shorter than this, as on large problems, greedy passes are the better bet. */
#define AMPLE_DIVES 4
/* What the search can finish it mostly finishes within this many steps, so it has them to itself. */
#define STEPS_BEFORE_REPAIR 120000000
/* A round of the search takes up to five slices to minimise, and one to fit. */
#define REPAIR_SLICES_TO_MINIMISE 4
/* Further than this part of its height above the goal, repairing a plan beats bisecting. */
#define FAR_FRACTION 32

struct optimiser {
	struct budget *budget;
	struct tm_plan_result *result;
	uint64_t capacity;
	uint64_t unit; /* divides the height of every settled plan */
	uint64_t *trial;
	struct part *parts;
	struct part **heap; /* the highest part is first */
	uint32_t part_count;

	/* Only one part at a time has solvers. */
	struct part *active;
	struct greedy *greedy;
	struct search *search;
	struct repair *repair;
};

static uint64_t find_unit(const struct problem *problem)
{
	uint64_t unit = 0;

	for (uint32_t i = 0; i < problem->count && unit != 1; i++) {
		const struct item *const item = &problem->items[i];

		unit = common_divisor(item->size, unit);
		if (item->alignment > 1)
			unit = common_divisor(item->alignment, unit);
		if (item->fixed != NOT_FIXED)
			unit = common_divisor(item->fixed, unit);
	}
	return MAX(unit, 1);
}

/* No part gains by going lower than this. */
static uint64_t goal_of(const struct optimiser *optimiser)
{
	return MAX(optimiser->result->bound, optimiser->capacity);
}

static bool is_ruled_out(const struct optimiser *optimiser)
{
	return optimiser->capacity && optimiser->result->bound > optimiser->capacity;
}

static bool needs_work(const struct optimiser *optimiser, const struct part *part)
{
	return part->top > goal_of(optimiser) && !is_ruled_out(optimiser) &&
	       !budget_is_spent(optimiser->budget);
}

static void drop_solvers(struct optimiser *optimiser)
{
	tmi_plan_greedy_destroy(optimiser->greedy);
	tmi_plan_search_destroy(optimiser->search);
	tmi_plan_repair_destroy(optimiser->repair);
	optimiser->repair = NULL;
	optimiser->greedy = NULL;
	optimiser->search = NULL;
}

static int activate(struct optimiser *optimiser, struct part *part)
{
	if (optimiser->active == part)
		return 0;
	drop_solvers(optimiser);
	optimiser->active = part;
	return tmi_plan_greedy_create(&part->problem, &part->episode, &optimiser->greedy);
}

/* While the first part is worked on, the highest is that one or one of its two children. */
static void publish_size(struct optimiser *optimiser)
{
	uint64_t size = optimiser->result->bound;

	for (uint32_t i = 0; i < MIN(optimiser->part_count, 3); i++)
		size = MAX(size, optimiser->heap[i]->top);
	optimiser->result->size = size;
}

static void keep_if_lower(struct optimiser *optimiser, struct part *part, uint64_t height)
{
	if (height >= part->top - part->base)
		return;
	part->top = part->base + height;
	memcpy(part->offsets, optimiser->trial, part->problem.count * sizeof(*part->offsets));
	publish_size(optimiser);
}

static void pass_greedily(struct optimiser *optimiser, struct part *part)
{
	keep_if_lower(optimiser, part,
		      tmi_plan_greedy_pass(optimiser->greedy, goal_of(optimiser) - part->base,
					   optimiser->budget, optimiser->trial));
}

static enum verdict aim_at(struct optimiser *optimiser, struct part *part, uint64_t target)
{
	const uint64_t settled = target - target % optimiser->unit;
	const enum verdict verdict = tmi_plan_search_run(optimiser->search, settled - part->base,
							 part->slice, optimiser->trial);

	if (verdict == VERDICT_FOUND)
		keep_if_lower(optimiser, part, height_of(&part->problem, optimiser->trial));
	else if (verdict == VERDICT_IMPOSSIBLE)
		optimiser->result->bound = settled + optimiser->unit;
	return verdict;
}

/* The steps for which repairs may go on without a gain, or 0 if it is not their time. */
static uint64_t repair_steps(const struct optimiser *optimiser, const struct part *part)
{
	const uint64_t steps = optimiser->capacity ? part->slice / 4 :
						     part->slice * REPAIR_SLICES_TO_MINIMISE;

	if (optimiser->budget->steps < STEPS_BEFORE_REPAIR ||
	    steps < tmi_plan_repair_cost(&part->problem))
		return 0;
	return steps;
}

static bool is_better_repaired(const struct optimiser *optimiser, const struct part *part)
{
	return part->top > goal_of(optimiser) + part->top / FAR_FRACTION &&
	       repair_steps(optimiser, part);
}

/* The goal comes first: with no room to waste, wrong guesses show soonest. Then it bisects. */
static void search_round(struct optimiser *optimiser, struct part *part, bool bisect)
{
	uint64_t low = goal_of(optimiser), target = low;

	for (unsigned int misses = 0; low < part->top && needs_work(optimiser, part);) {
		const enum verdict verdict = aim_at(optimiser, part, target);

		if (verdict != VERDICT_FOUND)
			low = target - target % optimiser->unit + optimiser->unit;
		misses += verdict == VERDICT_UNKNOWN;
		if (!bisect || misses > MISSES_PER_ROUND || is_better_repaired(optimiser, part))
			return;
		target = misses == MISSES_PER_ROUND ? part->top - 1 :
						      low + (part->top - 1 - low) / 2;
	}
}

static int repair_round(struct optimiser *optimiser, struct part *part)
{
	const uint64_t steps = repair_steps(optimiser, part);
	uint64_t height = 0;
	int error = 0;

	if (!steps || !needs_work(optimiser, part))
		return 0;
	if (!optimiser->repair)
		error = tmi_plan_repair_create(&part->problem, optimiser->budget,
					       &optimiser->repair);
	while (!error && height != NO_PLAN && needs_work(optimiser, part)) {
		height = tmi_plan_repair_run(optimiser->repair, part->offsets,
					     goal_of(optimiser) - part->base,
					     optimiser->budget->steps + steps, optimiser->trial);
		keep_if_lower(optimiser, part, height);
	}
	return error;
}

static int improve(struct optimiser *optimiser, struct part *part)
{
	struct budget *const budget = optimiser->budget;
	const uint64_t old_top = part->top;
	const uint64_t dives = part->slice / tmi_plan_search_cost(&part->problem, part->top);
	const bool ample = dives >= AMPLE_DIVES;
	const uint64_t last_step = budget->steps + (ample ? part->slice / 2 : part->slice);
	int error = activate(optimiser, part);

	while (!error && budget->steps < last_step && needs_work(optimiser, part))
		pass_greedily(optimiser, part);
	if (!error && needs_work(optimiser, part) && dives && (ample || part->top == old_top)) {
		if (!optimiser->search)
			error = tmi_plan_search_create(&part->problem, budget, &optimiser->search);
		if (!error)
			search_round(optimiser, part, ample && !optimiser->capacity);
	}
	if (part->top == old_top)
		part->slice *= 2;
	return error ?: repair_round(optimiser, part);
}

static void sift_down(struct optimiser *optimiser, uint32_t slot)
{
	struct part **const heap = optimiser->heap, *const part = heap[slot];

	for (uint32_t child; (child = 2 * slot + 1) < optimiser->part_count; slot = child) {
		if (child + 1 < optimiser->part_count && heap[child + 1]->top > heap[child]->top)
			child++;
		if (heap[child]->top <= part->top)
			break;
		heap[slot] = heap[child];
	}
	heap[slot] = part;
}

static int plan_first(struct optimiser *optimiser, struct part *part)
{
	uint64_t height;
	int error = tmi_plan_first_fit(&part->problem, goal_of(optimiser) - part->base,
				       optimiser->budget, part->offsets, &height);

	part->slice = (uint64_t)FIRST_SLICE_PER_ITEM * part->problem.count;
	part->top = height == NO_PLAN ? NO_PLAN : part->base + height;
	if (!error && height == NO_PLAN) {
		error = activate(optimiser, part);
		if (!error)
			pass_greedily(optimiser, part);
	}
	return error;
}

static int plan_parts(struct optimiser *optimiser)
{
	int error = 0;

	for (uint32_t i = 0; i < optimiser->part_count; i++)
		optimiser->heap[i] = &optimiser->parts[i];
	for (uint32_t i = optimiser->part_count; i-- > 0;) {
		error = plan_first(optimiser, optimiser->heap[i]);
		if (error)
			return error;
		sift_down(optimiser, i);
	}
	publish_size(optimiser);
	tmi_plan_budget_enforce(optimiser->budget);
	while (!error && optimiser->part_count && needs_work(optimiser, optimiser->heap[0])) {
		error = improve(optimiser, optimiser->heap[0]);
		sift_down(optimiser, 0);
	}
	return error;
}

int tmi_plan_optimise(struct problem *problem, struct budget *budget, uint64_t *offsets)
{
	struct optimiser optimiser = {
		.budget = budget,
		.result = budget->so_far,
		.capacity = budget->opts->capacity,
		.unit = find_unit(problem),
		.trial = malloc((problem->count + 1) * sizeof(uint64_t)),
		.parts = malloc((problem->sections + 1) * sizeof(struct part)),
		.heap = malloc((problem->sections + 1) * sizeof(struct part *)),
	};
	int error;

	optimiser.result->bound = problem->bound;
	if (optimiser.trial && optimiser.parts && optimiser.heap) {
		optimiser.part_count = tmi_plan_split(problem, offsets, optimiser.parts);
		error = plan_parts(&optimiser);
	} else {
		error = tmi_fail_nomem();
	}
	for (uint32_t i = 0; i < optimiser.part_count; i++)
		for (uint32_t item = 0; item < optimiser.parts[i].problem.count; item++)
			optimiser.parts[i].offsets[item] += optimiser.parts[i].base;
	drop_solvers(&optimiser);
	free(optimiser.trial);
	free(optimiser.parts);
	free(optimiser.heap);
	return error;
}
