// SPDX-License-Identifier: MIT
/*
 * An item's priority is the weight of its sections, times a power of its size, times a boost.
 * An episode starts with the weight on the fullest sections, and each of its passes adds weight
 * and boost where the plan was too high. Episodes take the powers in turn, and grow longer.
 */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/greedy.h"
#include "libtm/planner/score.h"
#include "libtm/planner/skyline.h"
#include "libtm/planner/sort.h"

#define STEPS_PER_ITEM 40
#define LONGEST_EPISODE_LOG2 6
/* Averages over all sections: what each starts with, what the peak adds, and what a pass adds. */
#define PLAIN_WEIGHT 16
#define PEAK_WEIGHT 64
#define OVERFLOW_WEIGHT 32

/* In 64ths. The smallest only breaks ties. */
static const uint32_t size_powers[] = { 1, 64, 32 };

struct greedy {
	const struct problem *problem;
	struct skyline *skyline;
	uint64_t *weight_before; /* for each section, the sum of the weights of those before it */
	int32_t *marks; /* differences of a count that is positive in the sections to weigh */
	uint32_t *boost, *order;
	struct keyed *keys;
	uint32_t *episode, passes_left, size_power;
	uint64_t noise;
};

int tmi_plan_greedy_create(const struct problem *problem, uint32_t *episode, struct greedy **out)
{
	struct greedy *const greedy = malloc(sizeof(*greedy));
	int error;

	if (!greedy)
		return tmi_fail_nomem();
	*greedy = (struct greedy){
		.problem = problem,
		.weight_before = calloc(problem->sections + 1, sizeof(*greedy->weight_before)),
		.marks = calloc(problem->sections + 1, sizeof(*greedy->marks)),
		.boost = calloc(problem->count, sizeof(*greedy->boost)),
		.order = calloc(problem->count, sizeof(*greedy->order)),
		.keys = calloc(2 * (size_t)problem->count, sizeof(*greedy->keys)),
		.episode = episode,
		.noise = *episode,
	};
	if (greedy->weight_before && greedy->marks && greedy->boost && greedy->order &&
	    greedy->keys)
		error = tmi_plan_skyline_create(problem, &greedy->skyline);
	else
		error = tmi_fail_nomem();
	if (error) {
		tmi_plan_greedy_destroy(greedy);
		return error;
	}
	*out = greedy;
	return 0;
}

void tmi_plan_greedy_destroy(struct greedy *greedy)
{
	if (!greedy)
		return;
	tmi_plan_skyline_destroy(greedy->skyline);
	free(greedy->weight_before);
	free(greedy->marks);
	free(greedy->boost);
	free(greedy->order);
	free(greedy->keys);
	free(greedy);
}

static void mark_sections(struct greedy *greedy, uint32_t first, uint32_t end)
{
	greedy->marks[first]++;
	greedy->marks[end]--;
}

/* Shares out `average` for every section among the marked ones, and clears the marks. */
static void weigh_marked(struct greedy *greedy, uint64_t average)
{
	const uint32_t sections = greedy->problem->sections;
	uint64_t marked = 0, added = 0, share;

	for (uint32_t section = 0; section < sections; section++) {
		greedy->marks[section + 1] += greedy->marks[section];
		marked += greedy->marks[section] > 0;
	}
	share = average * sections / MAX(marked, 1);
	for (uint32_t section = 0; section < sections; section++) {
		added += greedy->marks[section] > 0 ? share : 0;
		greedy->weight_before[section + 1] += added;
	}
	memset(greedy->marks, 0, (sections + 1) * sizeof(*greedy->marks));
}

static void start_episode(struct greedy *greedy)
{
	const struct problem *const problem = greedy->problem;
	const uint32_t episode = (*greedy->episode)++;
	const uint32_t round = episode / ARRAY_SIZE(size_powers);
	uint64_t peak = 0;

	greedy->size_power = size_powers[episode % ARRAY_SIZE(size_powers)];
	greedy->passes_left = 1U << MIN(2 * round, LONGEST_EPISODE_LOG2);
	memset(greedy->boost, 0, problem->count * sizeof(*greedy->boost));
	for (uint32_t section = 0; section < problem->sections; section++) {
		greedy->weight_before[section + 1] = greedy->weight_before[section] + PLAIN_WEIGHT;
		peak = MAX(peak, problem->load[section]);
	}
	/* Where many sections are nearly as full, a heavy peak misleads: some rounds have none. */
	if (round % 3 == 2)
		return;
	for (uint32_t section = 0; section < problem->sections; section++)
		if (problem->load[section] == peak)
			mark_sections(greedy, section, section + 1);
	weigh_marked(greedy, PEAK_WEIGHT);
}

static void order_items(struct greedy *greedy)
{
	const struct problem *const problem = greedy->problem;
	uint32_t movable = 0;

	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *const item = &problem->items[i];
		const uint32_t score = score_of(greedy->weight_before[item->end] -
						greedy->weight_before[item->first]) +
				       score_of(item->size) * greedy->size_power / 64 +
				       greedy->boost[i];

		if (item->fixed == NOT_FIXED)
			greedy->keys[movable++] = (struct keyed){ ~score, i };
	}
	tmi_plan_sort(greedy->keys, movable);
	for (uint32_t rank = 0; rank < movable; rank++)
		greedy->order[rank] = greedy->keys[rank].index;
}

static void learn(struct greedy *greedy, const uint64_t *offsets, uint64_t goal)
{
	for (uint32_t i = 0; i < greedy->problem->count; i++) {
		const struct item *const item = &greedy->problem->items[i];

		if (offsets[i] + item->size > goal) {
			greedy->boost[i] +=
				SCORE_OCTAVE / 2 + noise_below(&greedy->noise, SCORE_OCTAVE);
			mark_sections(greedy, item->first, item->end);
		}
	}
	weigh_marked(greedy, OVERFLOW_WEIGHT);
}

uint64_t tmi_plan_greedy_pass(struct greedy *greedy, uint64_t goal, struct budget *budget,
			      uint64_t *offsets)
{
	uint64_t height;

	if (!greedy->passes_left)
		start_episode(greedy);
	order_items(greedy);
	budget->steps += (uint64_t)STEPS_PER_ITEM * greedy->problem->count;
	height = tmi_plan_skyline_pack(greedy->skyline, greedy->order, budget, offsets);
	if (--greedy->passes_left && height != NO_PLAN)
		learn(greedy, offsets, goal);
	return height;
}
