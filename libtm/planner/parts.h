/* SPDX-License-Identifier: MIT */
/* Cuts a problem into parts that can be planned one by one, with no loss. */
#ifndef LIBTM_PLANNER_PARTS_H
#define LIBTM_PLANNER_PARTS_H

#include "libtm/planner/problem.h"

struct part {
	struct problem problem; /* borrows a run of the whole problem's items and loads */
	uint64_t *offsets; /* likewise; they count from `base` */
	uint64_t base;

	uint64_t top; /* base plus the height of the best plan */
	uint64_t slice; /* the steps for each attempt to improve it */
	uint32_t episode;
};

/*
 * Reorders and rewrites the problem's items and loads. Items that belong to no part get their
 * offsets here. `parts` has room for one for each section. Returns how many there are.
 */
uint32_t tmi_plan_split(struct problem *problem, uint64_t *offsets, struct part *parts);

#endif
