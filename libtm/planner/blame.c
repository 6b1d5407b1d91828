// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/blame.h"

int tmi_plan_blame_init(struct blame *blame, uint32_t items)
{
	const uint32_t max_facts = room_for(items, 256, 8);

	*blame = (struct blame){ .level = calloc(items, sizeof(*blame->level)),
				 .listed = calloc(items, sizeof(*blame->listed)),
				 .items = calloc(items, sizeof(*blame->items)),
				 .facts = malloc(max_facts * sizeof(*blame->facts)),
				 .max_facts = max_facts };
	return blame->level && blame->listed && blame->items && blame->facts ? 0 : tmi_fail_nomem();
}

void tmi_plan_blame_free(struct blame *blame)
{
	free(blame->level);
	free(blame->listed);
	free(blame->items);
	free(blame->facts);
}

static void add_fact(struct blame *blame, uint32_t item, int64_t level)
{
	if (level <= blame->level[item])
		return;
	blame->level[item] = level;
	if (!blame->listed[item])
		blame->items[blame->item_count++] = item;
	blame->listed[item] = true;
}

/* The weakest level that puts an item above `offset`. */
static int64_t level_above(int64_t offset)
{
	return MAX(2 * offset + 1, 0);
}

/* Items that the section would be too full without are left out, longest first. */
static void blame_overfull(struct blame *blame, struct board *board, uint32_t section)
{
	const int64_t room = board->capacity - least_offset(board->floor[section]);
	int64_t bytes = board->unplaced[section];
	uint32_t index;

	for_each_item_in(board, section, section + 1, index)
	{
		const int64_t stride = (int64_t)board->problem->items[index].stride;

		if (board->level[index] == PLACED)
			continue;
		if (bytes - stride > MAX(room, 0))
			bytes -= stride;
		else
			add_fact(blame, index, 1);
	}
	for (uint32_t i = 0; i < blame->item_count; i++)
		blame->level[blame->items[i]] = level_above(board->capacity - bytes);
}

/* What had to hold before the move, for the move to give `item` the level that is blamed. */
static int64_t level_before(const struct blame *blame, const struct board *board,
			    const struct move *move, uint32_t item, int64_t old)
{
	const struct item *const items = board->problem->items;

	if (move->kind == MOVE_REFUSE || item == move->item)
		return move->level;
	/* It had been refused this offset, and so was refused the next one too. */
	if (old == move->level + 1 && is_floating(board->level[item]) &&
	    blame->level[item] > move->level + 2 * (int64_t)items[move->item].size)
		return old;
	/* It could not go underneath. */
	return level_above(move->level / 2 - (int64_t)items[item].size);
}

/* Rewinds the facts that the last move brought about. Returns the highest, or 0 if none. */
static int64_t rewind_facts(struct blame *blame, const struct board *board, const struct move *move)
{
	const bool raised = move->kind == MOVE_RAISE_LOWEST || move->kind == MOVE_RAISE_ALL;
	int64_t highest = 0;

	for (uint32_t i = move->changes_start; i < move->levels_end; i++) {
		const uint32_t item = (uint32_t)(board->changes[i].cell - board->level);

		if (blame->level[item] <= board->changes[i].old)
			continue;
		highest = MAX(highest, blame->level[item]);
		blame->level[item] =
			raised ? 0 : level_before(blame, board, move, item, board->changes[i].old);
	}
	board->budget->steps += move->levels_end - move->changes_start;
	return highest;
}

/* The group floated above what was placed, and nothing else could end below `top`. */
static void blame_raise(struct blame *blame, struct board *board, const struct move *move,
			int64_t top)
{
	uint32_t index;

	tmi_plan_board_gather(board, move->kind, move->first, move->end);
	for_each_item_in(board, board->group_first, board->group_end, index)
	{
		const int64_t size = (int64_t)board->problem->items[index].size;

		if (board->in_group[index] || board->level[index] == PLACED)
			add_fact(blame, index, board->level[index]);
		else
			add_fact(blame, index, level_above(top - size - 1));
	}
}

/* Moves the facts to the stack, and leaves none. */
static void push_facts(struct blame *blame)
{
	while (blame->item_count) {
		const uint32_t item = blame->items[--blame->item_count];

		if (blame->level[item])
			blame->facts[blame->fact_count++] =
				(struct fact){ item, blame->level[item] };
		blame->level[item] = 0;
		blame->listed[item] = false;
	}
}

static enum outcome refuse_guess(struct blame *blame, struct board *board, const struct move *guess)
{
	const uint32_t facts_start = blame->fact_count;
	enum outcome outcome;

	add_fact(blame, guess->item, guess->level);
	board->budget->steps += 4ULL * blame->item_count;
	push_facts(blame);
	outcome = tmi_plan_board_refuse(board, guess->item, guess->first);
	board->moves[board->move_count - 1].facts_start = facts_start;
	/* With nothing left to put on its floor, the section has to afford a gap. */
	if (outcome == MOVE_MADE && board->floor[guess->first] == guess->level + 1 &&
	    tmi_plan_board_raise(board, guess->first, guess->end) == MOVE_FAILED)
		return MOVE_FAILED;
	return outcome;
}

enum outcome tmi_plan_blame_backjump(struct blame *blame, struct board *board)
{
	if (board->overfull_section != NO_ITEM)
		blame_overfull(blame, board, board->overfull_section);
	else
		add_fact(blame, board->stranded_item,
			 level_above(highest_offset(board, board->stranded_item)));
	while (board->move_count) {
		const struct move move = board->moves[board->move_count - 1];
		const int64_t blamed = rewind_facts(blame, board, &move);

		tmi_plan_board_undo(board);
		if (move.kind == MOVE_REFUSE) {
			for (uint32_t i = move.facts_start; blamed && i < blame->fact_count; i++)
				add_fact(blame, blame->facts[i].item, blame->facts[i].level);
			blame->fact_count = move.facts_start;
		} else if (blamed && move.kind == MOVE_PLACE) {
			return refuse_guess(blame, board, &move);
		} else if (blamed) {
			blame_raise(blame, board, &move, MIN(least_offset(blamed), move.support));
		}
	}
	push_facts(blame);
	return MOVE_POINTLESS;
}
