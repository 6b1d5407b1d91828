/* SPDX-License-Identifier: MIT */
/*
 * The first attempt, straight from the input: one walk through time, with the peak of live bytes
 * as its ceiling. A plan that it finds is optimal, and most inference graphs need nothing more.
 */
#ifndef LIBTM_PLANNER_SWEEP_H
#define LIBTM_PLANNER_SWEEP_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

/*
 * For an input with no fixed buffer; it reorders births that tie. `offsets` is zeros, one for each
 * buffer, and only those of the births change. `height` is NO_PLAN if it gives up.
 */
int tmi_plan_sweep(struct input *input, struct budget *budget, uint64_t *offsets, uint64_t *height);

#endif
