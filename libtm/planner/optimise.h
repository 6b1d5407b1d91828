/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_PLANNER_OPTIMISE_H
#define LIBTM_PLANNER_OPTIMISE_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

/*
 * Gives each item an offset, and keeps the size and the bound in budget->so_far. Afterwards the
 * problem's items are in another order, and only say which buffer each offset is for.
 */
int tmi_plan_optimise(struct problem *problem, struct budget *budget, uint64_t *offsets);

#endif
