/* SPDX-License-Identifier: MIT */
/* The exact search: finds a plan within a capacity, or proves that there is none. */
#ifndef LIBTM_PLANNER_SEARCH_H
#define LIBTM_PLANNER_SEARCH_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

struct search;

enum verdict {
	VERDICT_FOUND,
	VERDICT_IMPOSSIBLE,
	VERDICT_UNKNOWN,
};

/* About the steps that one dive takes, or UINT64_MAX if the problem is too large to search. */
uint64_t tmi_plan_search_cost(const struct problem *problem, uint64_t capacity);

int tmi_plan_search_create(const struct problem *problem, struct budget *budget,
			   struct search **out);
void tmi_plan_search_destroy(struct search *search);

/* The capacity is at least the problem's bound. What one run learns guides the next. */
enum verdict tmi_plan_search_run(struct search *search, uint64_t capacity, uint64_t steps,
				 uint64_t *offsets);

#endif
