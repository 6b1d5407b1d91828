/* SPDX-License-Identifier: MIT */
/*
 * The largest item first, each as low as it fits. It looks at every pair that is live together, so
 * it is for sparse problems: there it is several times quicker than a skyline, and often enough.
 */
#ifndef LIBTM_PLANNER_FIRST_FIT_H
#define LIBTM_PLANNER_FIRST_FIT_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

/* `height` is NO_PLAN if the problem is too dense, or an item would end above `goal`. */
int tmi_plan_first_fit(const struct problem *problem, uint64_t goal, struct budget *budget,
		       uint64_t *offsets, uint64_t *height);

#endif
