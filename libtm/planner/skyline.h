/* SPDX-License-Identifier: MIT */
/* One greedy pass: fills each valley of the skyline with the first item in an order that fits. */
#ifndef LIBTM_PLANNER_SKYLINE_H
#define LIBTM_PLANNER_SKYLINE_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

struct skyline;

int tmi_plan_skyline_create(const struct problem *problem, struct skyline **out);
void tmi_plan_skyline_destroy(struct skyline *skyline);

/* `order` lists the items that are not fixed. Returns the height, or NO_PLAN past the budget. */
uint64_t tmi_plan_skyline_pack(struct skyline *skyline, const uint32_t *order,
			       struct budget *budget, uint64_t *offsets);

#endif
