/* SPDX-License-Identifier: MIT */
/*
 * The form that the solvers work on. Time is cut into sections, one for each largest set of
 * buffers that are live together, and two items conflict exactly when they share a section.
 */
#ifndef LIBTM_PLANNER_PROBLEM_H
#define LIBTM_PLANNER_PROBLEM_H

#include "libtm/base/util.h"
#include "libtm/planner/extent.h"

#define NO_ITEM UINT32_MAX
#define NOT_FIXED UINT64_MAX
#define NO_PLAN UINT64_MAX

struct item {
	uint32_t first, end; /* live in sections [first, end) */
	uint64_t size;
	uint64_t stride; /* size, and the padding up to where any other item could start */
	uint64_t alignment;
	uint64_t fixed; /* its offset, or NOT_FIXED */
	uint32_t buffer; /* the caller's index */
};

struct problem {
	struct item *items; /* by first, end, size and alignment: the caller's order is forgotten */
	uint64_t *load; /* for each section, the least height of its items in one stack */
	uint32_t count, sections;
	uint64_t bound; /* no plan is lower */
};

int tmi_plan_problem_init(struct problem *problem, const struct input *input);
void tmi_plan_problem_free(struct problem *problem);

/* From the other fields: sets the strides, allocates and fills `load`, and raises the bound. */
int tmi_plan_measure_load(struct problem *problem);

/* Lists the fixed items by offset. `list` has room for every item. */
int tmi_plan_list_fixed(const struct problem *problem, uint32_t *list, uint32_t *count);

static inline uint64_t height_of(const struct problem *problem, const uint64_t *offsets)
{
	uint64_t height = 0;

	for (uint32_t i = 0; i < problem->count; i++)
		height = MAX(height, offsets[i] + problem->items[i].size);
	return height;
}

#endif
