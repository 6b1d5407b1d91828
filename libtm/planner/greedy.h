/* SPDX-License-Identifier: MIT */
/* Greedy passes that learn: what stuck out above the goal is placed earlier the next time. */
#ifndef LIBTM_PLANNER_GREEDY_H
#define LIBTM_PLANNER_GREEDY_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

struct greedy;

/* `episode` counts fresh starts, and lets a new object go on where an earlier one stopped. */
int tmi_plan_greedy_create(const struct problem *problem, uint32_t *episode, struct greedy **out);
void tmi_plan_greedy_destroy(struct greedy *greedy);

/* Makes one plan and returns its height, or NO_PLAN if the budget ran out. */
uint64_t tmi_plan_greedy_pass(struct greedy *greedy, uint64_t goal, struct budget *budget,
			      uint64_t *offsets);

#endif
