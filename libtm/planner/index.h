/* SPDX-License-Identifier: MIT */
/* Points with ranks: finds the lowest rank among those with x >= left and y <= right. */
#ifndef LIBTM_PLANNER_INDEX_H
#define LIBTM_PLANNER_INDEX_H

#include "libtm/planner/problem.h"

#define NO_RANK UINT32_MAX

enum index_kind {
	INDEX_MOVABLE, /* (first, end) of items that are not fixed: finds those inside a span */
	INDEX_FIXED, /* (end, first) of fixed items: finds those that reach into a span */
};

struct index {
	struct index_node *nodes;
	uint32_t *slot; /* for each item, its place in the tree, or NO_ITEM */
	uint32_t levels, level_start[12];
	uint64_t visits; /* the work done */
};

int tmi_plan_index_init(struct index *index, const struct problem *problem, enum index_kind kind);
void tmi_plan_index_free(struct index *index);

/* Gives every item its place in `order` as its rank. */
void tmi_plan_index_fill(struct index *index, const uint32_t *order, uint32_t count);

/* NO_RANK hides the item. */
void tmi_plan_index_set(struct index *index, uint32_t item, uint32_t rank);

uint32_t tmi_plan_index_find(struct index *index, uint32_t left, uint32_t right);

#endif
