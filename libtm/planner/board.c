// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/board.h"
#include "libtm/planner/sort.h"

#define STEPS_PER_MOVE 30

static int list_covers(struct board *board)
{
	const struct problem *const problem = board->problem;
	struct keyed *const order = calloc(2 * (size_t)problem->count, sizeof(*order));
	uint32_t *const start = board->cover_start;

	if (!order)
		return tmi_fail_nomem();
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *const item = &problem->items[i];

		order[i] = (struct keyed){ item->end - item->first, i };
		board->born_start[item->first + 1]++;
		board->longest_span = MAX(board->longest_span, item->end - item->first);
		for (uint32_t section = item->first; section < item->end; section++)
			start[section]++;
	}
	for (uint32_t section = 0; section < problem->sections; section++) {
		start[section + 1] += start[section];
		board->born_start[section + 1] += board->born_start[section];
	}
	tmi_plan_sort(order, problem->count);
	board->cover = calloc(start[problem->sections] + 1, sizeof(*board->cover));
	for (uint32_t i = 0; board->cover && i < problem->count; i++) {
		const struct item *const item = &problem->items[order[i].index];

		for (uint32_t section = item->first; section < item->end; section++)
			board->cover[--start[section]] = order[i].index;
	}
	free(order);
	board->budget->steps += 4ULL * start[problem->sections];
	return board->cover ? 0 : tmi_fail_nomem();
}

int tmi_plan_board_init(struct board *board, const struct problem *problem, struct budget *budget)
{
	const uint32_t items = problem->count, sections = problem->sections + 1;
	/* These keep memory linear. A dive that needs more is abandoned. */
	const uint32_t max_moves = room_for(items, 32, 4);
	const uint32_t max_changes = room_for(items, 256, 32) + 2 * sections;

	*board = (struct board){
		.problem = problem,
		.budget = budget,
		.cover_start = calloc(sections, sizeof(*board->cover_start)),
		.born_start = calloc(sections, sizeof(*board->born_start)),
		.level = calloc(items, sizeof(*board->level)),
		.offsets = calloc(items, sizeof(*board->offsets)),
		.floor = calloc(sections, sizeof(*board->floor)),
		.unplaced = calloc(sections, sizeof(*board->unplaced)),
		.lowest = calloc(sections, sizeof(*board->lowest)),
		.moves = malloc(max_moves * sizeof(*board->moves)),
		.changes = malloc(max_changes * sizeof(*board->changes)),
		.max_moves = max_moves,
		.max_changes = max_changes,
		.fixed = calloc(items, sizeof(*board->fixed)),
		.group = calloc(items, sizeof(*board->group)),
		.in_group = calloc(items, sizeof(*board->in_group)),
	};
	if (!board->cover_start || !board->born_start || !board->level || !board->offsets ||
	    !board->floor || !board->unplaced || !board->lowest || !board->moves ||
	    !board->changes || !board->fixed || !board->group || !board->in_group)
		return tmi_fail_nomem();
	return tmi_plan_list_fixed(problem, board->fixed, &board->fixed_count) ?:
										 list_covers(board);
}

void tmi_plan_board_free(struct board *board)
{
	free(board->cover);
	free(board->cover_start);
	free(board->born_start);
	free(board->fixed);
	free(board->level);
	free(board->offsets);
	free(board->floor);
	free(board->unplaced);
	free(board->lowest);
	free(board->moves);
	free(board->changes);
	free(board->group);
	free(board->in_group);
}

bool tmi_plan_board_has_room(const struct board *board)
{
	const uint32_t cells = board->problem->count + board->problem->sections;

	return board->move_count + 2 <= board->max_moves &&
	       board->change_count + 2 * cells <= board->max_changes;
}

static void change(struct board *board, int64_t *cell, int64_t value)
{
	board->changes[board->change_count++] = (struct change){ cell, *cell };
	*cell = value;
}

/* The level at which an item would rest on something that ends at `top`. */
static int64_t level_on(const struct board *board, uint32_t index, int64_t top)
{
	const uint64_t offset = round_up_to((uint64_t)top, board->problem->items[index].alignment);

	return 2 * (int64_t)MIN(offset, (uint64_t)board->capacity);
}

/* An item that would hit a fixed one floats until that is placed. */
static int64_t dodge_fixed(const struct board *board, uint32_t index, int64_t level)
{
	const struct item *const items = board->problem->items, *const item = &items[index];

	for (uint32_t i = 0; i < board->fixed_count && item->fixed == NOT_FIXED; i++) {
		const struct item *const pin = &items[board->fixed[i]];
		const uint64_t offset = (uint64_t)least_offset(level);

		if (pin->fixed >= offset + item->size)
			break;
		if (pin->fixed + pin->size > offset && pin->first < item->end &&
		    item->first < pin->end)
			level = level_on(board, index, (int64_t)(pin->fixed + pin->size)) - 1;
		board->budget->steps += 2;
	}
	return level;
}

static inline void lift(struct board *board, uint32_t index, int64_t level)
{
	const struct item *const item = &board->problem->items[index];

	if (board->fixed_count && level != PLACED)
		level = dodge_fixed(board, index, level);
	change(board, &board->level[index], level);
	board->dirty_first = MIN(board->dirty_first, item->first);
	board->dirty_end = MAX(board->dirty_end, item->end);
	if (level != PLACED && least_offset(level) > highest_offset(board, index))
		board->stranded_item = index;
}

static int64_t find_floor(struct board *board, uint32_t section)
{
	const uint32_t *const begin = board->cover + board->cover_start[section];
	const uint32_t *const end = board->cover + board->cover_start[section + 1];
	const int64_t *const level = board->level, old = board->floor[section];
	const uint32_t *item = begin;
	uint32_t lowest = *begin;
	int64_t floor = PLACED;

	for (; item != end && floor != old; item++) {
		lowest = level[*item] < floor ? *item : lowest;
		floor = MIN(floor, level[*item]);
	}
	board->lowest[section] = lowest;
	board->budget->steps += (uint32_t)(item - begin) + 4;
	return floor;
}

static enum outcome update_floors(struct board *board)
{
	board->budget->steps += board->dirty_end - board->dirty_first;
	for (uint32_t section = board->dirty_first; section < board->dirty_end; section++) {
		int64_t floor;

		if (board->level[board->lowest[section]] == board->floor[section])
			continue;
		floor = find_floor(board, section);
		if (floor == board->floor[section])
			continue;
		change(board, &board->floor[section], floor);
		if (floor != PLACED &&
		    least_offset(floor) + board->unplaced[section] > board->capacity) {
			board->overfull_section = section;
			return MOVE_FAILED;
		}
	}
	return board->stranded_item == NO_ITEM ? MOVE_MADE : MOVE_FAILED;
}

enum outcome tmi_plan_board_clear(struct board *board, uint64_t capacity)
{
	const struct problem *const problem = board->problem;

	board->capacity = (int64_t)capacity;
	board->items_left = problem->count;
	board->move_count = board->change_count = board->first_open = 0;
	for (uint32_t i = 0; i < problem->count; i++) {
		const uint64_t fixed = problem->items[i].fixed;

		board->level[i] = fixed == NOT_FIXED ? dodge_fixed(board, i, 0) :
						       2 * (int64_t)fixed;
		board->offsets[i] = NO_PLAN;
		if (least_offset(board->level[i]) > highest_offset(board, i))
			return MOVE_FAILED;
	}
	for (uint32_t section = 0; section < problem->sections; section++) {
		board->floor[section] = 0;
		board->floor[section] = find_floor(board, section);
		board->unplaced[section] = (int64_t)problem->load[section];
		if (least_offset(board->floor[section]) + board->unplaced[section] >
		    board->capacity)
			return MOVE_FAILED;
	}
	return MOVE_MADE;
}

static struct move *begin_move(struct board *board, enum move_kind kind, uint32_t first,
			       uint32_t end)
{
	struct move *const move = &board->moves[board->move_count++];

	*move = (struct move){
		.kind = kind, .first = first, .end = end, .changes_start = board->change_count
	};
	board->dirty_first = board->problem->sections;
	board->dirty_end = 0;
	board->overfull_section = board->stranded_item = NO_ITEM;
	return move;
}

static enum outcome end_move(struct board *board, struct move *move)
{
	move->levels_end = board->change_count;
	board->budget->steps += STEPS_PER_MOVE + 2 * (move->levels_end - move->changes_start);
	return update_floors(board);
}

static bool are_alike(const struct item *a, const struct item *b)
{
	return a->first == b->first && a->end == b->end && a->alignment == b->alignment &&
	       a->fixed == NOT_FIXED && b->fixed == NOT_FIXED;
}

/* Whether one directly on the other could trade places, and nothing else would notice. */
static bool can_swap(const struct item *a, const struct item *b)
{
	return are_alike(a, b) && a->size % a->alignment == 0 && b->size % b->alignment == 0;
}

static void add_unplaced(struct board *board, const struct item *item, int64_t bytes)
{
	int64_t *const unplaced = board->unplaced;

	for (uint32_t section = item->first, end = item->end; section < end; section++)
		unplaced[section] += bytes;
	board->budget->steps += item->end - item->first;
}

enum outcome tmi_plan_board_place(struct board *board, uint32_t index, uint32_t section)
{
	const struct item *const items = board->problem->items, *const item = &items[index];
	struct move *const move = begin_move(board, MOVE_PLACE, section, section + 1);
	const int64_t level = board->level[index], top = level / 2 + (int64_t)item->size;
	uint32_t other;

	move->item = index;
	move->level = level;
	board->offsets[index] = (uint64_t)level / 2;
	board->items_left--;
	lift(board, index, PLACED);
	add_unplaced(board, item, -(int64_t)item->stride);
	for_each_item_in(board, item->first, item->end, other)
	{
		const int64_t old = board->level[other];

		/* Alignment can bridge the gap to an item that floats just above the top. */
		if (old >= 2 * top && (!is_floating(old) || old > level_on(board, other, top)))
			continue;
		/* What was refused at this offset would only repeat that plan by going next. */
		if (old == level + 1 && can_swap(item, &items[other]))
			lift(board, other, 2 * top + 1);
		else
			lift(board, other, level_on(board, other, top));
	}
	return end_move(board, move);
}

static bool are_twins(const struct item *a, const struct item *b)
{
	return a->size == b->size && are_alike(a, b);
}

enum outcome tmi_plan_board_refuse(struct board *board, uint32_t index, uint32_t section)
{
	const struct item *const items = board->problem->items;
	struct move *const move = begin_move(board, MOVE_REFUSE, section, section + 1);
	uint32_t first = index, end = index + 1;

	move->item = index;
	move->level = board->level[index];
	while (first && are_twins(&items[first - 1], &items[index]))
		first--;
	while (end < board->problem->count && are_twins(&items[end], &items[index]))
		end++;
	for (uint32_t twin = first; twin < end; twin++)
		if (board->level[twin] == move->level)
			lift(board, twin, move->level + 1);
	return end_move(board, move);
}

void tmi_plan_board_gather(struct board *board, enum move_kind kind, uint32_t first, uint32_t end)
{
	const int64_t floor = board->floor[first];
	uint32_t index;

	while (board->group_count)
		board->in_group[board->group[--board->group_count]] = false;
	board->group_first = first;
	board->group_end = end;
	do {
		first = board->group_first;
		end = board->group_end;
		for_each_item_in(board, first, end, index)
		{
			const struct item *const item = &board->problem->items[index];
			const int64_t level = board->level[index];

			if ((kind == MOVE_RAISE_ALL ? !is_floating(level) : level != floor) ||
			    board->in_group[index])
				continue;
			board->in_group[index] = true;
			board->group[board->group_count++] = index;
			board->group_first = MIN(board->group_first, item->first);
			board->group_end = MAX(board->group_end, item->end);
		}
	} while (kind == MOVE_RAISE_ALL &&
		 (first != board->group_first || end != board->group_end));
}

/* The lowest of a group rests on an item outside it. Finds the one that can end lowest. */
static uint32_t find_support(const struct board *board, int64_t *top)
{
	uint32_t index, support = NO_ITEM;

	*top = board->capacity;
	for_each_item_in(board, board->group_first, board->group_end, index)
	{
		int64_t end;

		if (board->level[index] == PLACED || board->in_group[index])
			continue;
		end = least_offset(board->level[index]) +
		      (int64_t)board->problem->items[index].size;
		if (end < *top) {
			*top = end;
			support = index;
		}
	}
	return support;
}

enum outcome tmi_plan_board_raise(struct board *board, uint32_t first, uint32_t end)
{
	enum move_kind kind = MOVE_RAISE_LOWEST;
	struct move *move;
	uint32_t support;
	int64_t top;

	tmi_plan_board_gather(board, kind, first, end);
	support = find_support(board, &top);
	/* Small floating items would take turns to climb on each other, all the way to the top. */
	if (support != NO_ITEM && is_floating(board->level[support])) {
		kind = MOVE_RAISE_ALL;
		tmi_plan_board_gather(board, kind, first, end);
		find_support(board, &top);
	}
	if (top <= least_offset(board->floor[first]))
		return MOVE_POINTLESS;
	move = begin_move(board, kind, first, end);
	move->support = top;
	for (uint32_t i = 0; i < board->group_count; i++) {
		const uint32_t index = board->group[i];

		if (least_offset(board->level[index]) < top)
			lift(board, index, level_on(board, index, top) - 1);
	}
	return end_move(board, move);
}

void tmi_plan_board_undo(struct board *board)
{
	const struct move *const move = &board->moves[--board->move_count];

	board->budget->steps += board->change_count - move->changes_start;
	for (uint32_t i = board->change_count; i-- > move->changes_start;)
		*board->changes[i].cell = board->changes[i].old;
	board->change_count = move->changes_start;
	if (move->kind == MOVE_PLACE) {
		const struct item *const item = &board->problem->items[move->item];

		add_unplaced(board, item, (int64_t)item->stride);
		board->items_left++;
		board->first_open = MIN(board->first_open, item->first);
	}
}
