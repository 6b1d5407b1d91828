/* SPDX-License-Identifier: MIT */
/*
 * The state of an exact search, which stacks items from the bottom up under a capacity.
 *
 * Any plan can be settled until each item rests on another or on the ground, so only settled
 * plans are searched. Each item has a level, which says how low it can still go:
 *
 *   2 * x      at x or higher, and what is placed would hold it at x
 *   2 * x - 1  at x or higher, but it floats: it needs an item that is not placed yet under it
 *   PLACED
 *
 * For every section s:  floor[s] = the lowest level of its items
 *                       least_offset(floor[s]) + unplaced[s] <= capacity, or there is a conflict
 */
#ifndef LIBTM_PLANNER_BOARD_H
#define LIBTM_PLANNER_BOARD_H

#include "libtm/planner/budget.h"
#include "libtm/planner/problem.h"

#define PLACED INT64_MAX
/* Leaves room to double an offset and add a size to it. */
#define BOARD_MAX_CAPACITY (1ULL << 60)

enum move_kind {
	MOVE_PLACE, /* the one kind that is a guess: `item` goes at `level` */
	MOVE_REFUSE, /* that guess failed, so `item` goes higher */
	MOVE_RAISE_LOWEST, /* floating items at the floor of some sections go up to `support` */
	MOVE_RAISE_ALL, /* so does every floating item that is connected to them */
};

struct move {
	enum move_kind kind;
	uint32_t item;
	uint32_t first, end; /* the sections that prompted it */
	uint32_t changes_start, levels_end; /* its changes to levels come before those to floors */
	uint32_t facts_start; /* MOVE_REFUSE: why the guess failed */
	int64_t level, support;
};

struct change {
	int64_t *cell, old;
};

struct board {
	const struct problem *problem;
	struct budget *budget;
	int64_t capacity;

	uint32_t *cover, *cover_start; /* the items of each section, longest first */
	uint32_t *born_start; /* the first item that starts in each section or later */

	uint32_t *fixed, fixed_count; /* by offset */
	uint32_t longest_span;

	int64_t *level; /* for each item */
	uint64_t *offsets; /* where each item is, or was last, placed */
	int64_t *floor, *unplaced; /* for each section */
	uint32_t *lowest; /* for each section, an item that was at its floor: saves most scans */
	uint32_t items_left;
	uint32_t first_open; /* the sections before it are finished */
	uint32_t dirty_first, dirty_end;

	struct move *moves;
	struct change *changes;
	uint32_t move_count, max_moves, change_count, max_changes;

	uint32_t *group, group_count, group_first, group_end; /* the items that are being raised */
	bool *in_group;

	/* After a move fails, one of these says where. */
	uint32_t overfull_section, stranded_item;
};

/* The lowest offset that a level allows. */
static inline int64_t least_offset(int64_t level)
{
	return (level + 1) >> 1;
}

static inline bool is_floating(int64_t level)
{
	return level & 1 && level != PLACED;
}

static inline int64_t highest_offset(const struct board *board, uint32_t index)
{
	const struct item *const item = &board->problem->items[index];

	return item->fixed == NOT_FIXED ? board->capacity - (int64_t)item->size :
					  (int64_t)item->fixed;
}

/* Walks the items that are live in some sections: those of the first, then those born later. */
struct walk {
	const uint32_t *cover, *cover_end;
	uint32_t born, born_end;
};

static inline struct walk walk_sections(const struct board *board, uint32_t first, uint32_t end)
{
	const struct walk walk = { board->cover + board->cover_start[first],
				   board->cover + board->cover_start[first + 1],
				   board->born_start[first + 1], board->born_start[end] };

	board->budget->steps += (uint32_t)(walk.cover_end - walk.cover) + walk.born_end - walk.born;
	return walk;
}

static inline bool walk_next(struct walk *walk, uint32_t *index)
{
	if (walk->cover != walk->cover_end) {
		*index = *walk->cover++;
		return true;
	}
	*index = walk->born++;
	return *index < walk->born_end;
}

#define for_each_item_in(board, first, end, index) \
	for (struct walk walk_ = walk_sections(board, first, end); walk_next(&walk_, &(index));)

/* Records for each item: generous for small problems, and a few for each beyond that. */
static inline uint32_t room_for(uint32_t items, uint32_t generous, uint32_t few)
{
	return generous * MIN(items, 8192) + few * items;
}

enum outcome {
	MOVE_MADE,
	MOVE_FAILED, /* it is on the board, and led to a conflict */
	MOVE_POINTLESS, /* nothing was done */
};

int tmi_plan_board_init(struct board *board, const struct problem *problem, struct budget *budget);
void tmi_plan_board_free(struct board *board);

/* Takes every item off. Fails if the fixed items alone rule out the capacity. */
enum outcome tmi_plan_board_clear(struct board *board, uint64_t capacity);

/* Whether a refusal and a raise, or any one move, can be recorded. */
bool tmi_plan_board_has_room(const struct board *board);

/* The item covers `section`, does not float, and has no neighbour with a lower level. */
enum outcome tmi_plan_board_place(struct board *board, uint32_t index, uint32_t section);
enum outcome tmi_plan_board_refuse(struct board *board, uint32_t index, uint32_t section);

/* Sections [first, end) share one floating floor. */
enum outcome tmi_plan_board_raise(struct board *board, uint32_t first, uint32_t end);

/* Fills `group` with the items that such a raise takes. */
void tmi_plan_board_gather(struct board *board, enum move_kind kind, uint32_t first, uint32_t end);

void tmi_plan_board_undo(struct board *board);

#endif
