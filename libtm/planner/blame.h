/* SPDX-License-Identifier: MIT */
/*
 * Why a board is a dead end, as facts of the form "this item has at least this level". A move
 * that brought about none of them is undone without trying its alternative, so trouble at one
 * time never makes the search reshuffle another.
 */
#ifndef LIBTM_PLANNER_BLAME_H
#define LIBTM_PLANNER_BLAME_H

#include "libtm/planner/board.h"

struct fact {
	uint32_t item;
	int64_t level;
};

struct blame {
	int64_t *level; /* for each item; 0, which always holds, if it is not to blame */
	bool *listed;
	uint32_t *items, item_count;
	struct fact *facts; /* a stack of the reasons for the refusals on the board */
	uint32_t fact_count, max_facts;
};

int tmi_plan_blame_init(struct blame *blame, uint32_t items);
void tmi_plan_blame_free(struct blame *blame);

static inline bool blame_has_room(const struct blame *blame, const struct board *board)
{
	return blame->fact_count + board->problem->count <= blame->max_facts;
}

/*
 * After a failed move, undoes moves back to the last guess that is to blame, and refuses it.
 * MOVE_POINTLESS: no guess is to blame, so no plan exists.
 */
enum outcome tmi_plan_blame_backjump(struct blame *blame, struct board *board);

#endif
