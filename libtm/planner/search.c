// SPDX-License-Identifier: MIT
/*
 * Which guess to make next, and when to start again. A dive that goes wrong early seldom
 * recovers, so most are cut short, and the next begins with the sections that overflowed.
 */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/blame.h"
#include "libtm/planner/score.h"
#include "libtm/planner/search.h"

#define MAX_ITEMS 16384
#define MAX_MEAN_SPAN 256 /* sections for each item: keeps memory linear */
#define CONFLICTS_PER_DIVE 100 /* times the Luby sequence */
#define CONFLICTS_PER_HALVING 512
#define TROUBLE_PER_CONFLICT 1024

struct search {
	struct board board;
	struct blame blame;
	uint32_t *priority; /* for each item */
	uint32_t *trouble; /* for each section, a fading count of its overflows */
	int32_t *candidates; /* for each section of a valley, as differences */
	uint64_t dives, conflicts, noise;
	bool lowest_first;
};

struct choice {
	uint32_t section;
	uint64_t options, trouble;
};

uint64_t tmi_plan_search_cost(const struct problem *problem, uint64_t capacity)
{
	uint64_t cells = 0;

	if (problem->count > MAX_ITEMS || capacity > BOARD_MAX_CAPACITY)
		return UINT64_MAX;
	for (uint32_t i = 0; i < problem->count; i++)
		cells += problem->items[i].end - problem->items[i].first;
	if (cells > (uint64_t)MAX_MEAN_SPAN * problem->count)
		return UINT64_MAX;
	return 2ULL * problem->count * problem->sections + 16 * cells;
}

int tmi_plan_search_create(const struct problem *problem, struct budget *budget,
			   struct search **out)
{
	struct search *const search = calloc(1, sizeof(*search));
	int error;

	if (!search)
		return tmi_fail_nomem();
	search->noise = budget->steps;
	search->priority = calloc(problem->count, sizeof(*search->priority));
	search->trouble = calloc(problem->sections, sizeof(*search->trouble));
	search->candidates = calloc(problem->sections + 1, sizeof(*search->candidates));
	if (search->priority && search->trouble && search->candidates)
		error = tmi_plan_board_init(&search->board, problem, budget) ?:
				tmi_plan_blame_init(&search->blame, problem->count);
	else
		error = tmi_fail_nomem();
	if (error) {
		tmi_plan_search_destroy(search);
		return error;
	}
	*out = search;
	return 0;
}

void tmi_plan_search_destroy(struct search *search)
{
	if (!search)
		return;
	tmi_plan_board_free(&search->board);
	tmi_plan_blame_free(&search->blame);
	free(search->priority);
	free(search->trouble);
	free(search->candidates);
	free(search);
}

/* Updates the choice with the section that has the fewest options for its trouble. */
static void weigh_valley(struct search *search, uint32_t first, uint32_t end, struct choice *choice)
{
	const struct board *const board = &search->board;
	const int64_t floor = board->floor[first];
	int32_t *const candidates = search->candidates, count = 0;

	memset(&candidates[first], 0, (end - first + 1) * sizeof(*candidates));
	for (uint32_t i = board->born_start[first], last = board->born_start[end]; i < last; i++) {
		if (board->level[i] == floor) {
			candidates[board->problem->items[i].first]++;
			candidates[board->problem->items[i].end]--;
		}
	}
	for (uint32_t section = first; section < end; section++) {
		const bool may_waste = floor / 2 + board->unplaced[section] < board->capacity;
		const uint64_t trouble = search->trouble[section] + 1;
		uint64_t options;

		count += candidates[section];
		options = (uint64_t)count + may_waste;
		if (options == 1) /* no guess at all */
			options = 0;
		if (choice->section == NO_ITEM ||
		    options * choice->trouble < choice->options * trouble)
			*choice = (struct choice){ section, options, trouble };
	}
	board->budget->steps +=
		board->born_start[end] - board->born_start[first] + 3 * (end - first);
}

/* An item that a backjump took off this very spot goes back: it was not the trouble. */
static uint32_t choose_item(const struct search *search, uint32_t section)
{
	const struct board *const board = &search->board;
	const int64_t floor = board->floor[section];
	uint32_t index, best = NO_ITEM;

	for_each_item_in(board, section, section + 1, index)
	{
		if (board->level[index] != floor)
			continue;
		if (board->offsets[index] == (uint64_t)floor / 2)
			return index;
		if (best == NO_ITEM || search->priority[index] > search->priority[best])
			best = index;
	}
	return best;
}

/* Only in a valley of the floors is it certain that nothing else has to go under an item. */
static enum outcome make_move(struct search *search)
{
	struct board *const board = &search->board;
	const uint32_t sections = board->problem->sections;
	const int64_t *const floors = board->floor;
	struct choice choice = { .section = NO_ITEM };

	board->budget->steps += sections;
	for (uint32_t first = 0, end; first < sections; first = end) {
		const int64_t floor = floors[first];

		for (end = first + 1; end < sections && floors[end] == floor;)
			end++;
		if (floor == PLACED || (first && floors[first - 1] < floor) ||
		    (end < sections && floors[end] < floor))
			continue;
		if (is_floating(floor)) {
			/* This is never pointless in the lowest valley, so some move is made. */
			const enum outcome outcome = tmi_plan_board_raise(board, first, end);

			if (outcome != MOVE_POINTLESS)
				return outcome;
			continue;
		}
		if (search->lowest_first && choice.section != NO_ITEM) {
			if (floor > floors[choice.section])
				continue;
			if (floor < floors[choice.section])
				choice.section = NO_ITEM;
		}
		weigh_valley(search, first, end, &choice);
	}
	return tmi_plan_board_place(board, choose_item(search, choice.section), choice.section);
}

static void note_conflict(struct search *search)
{
	if (search->board.overfull_section != NO_ITEM)
		search->trouble[search->board.overfull_section] += TROUBLE_PER_CONFLICT;
	if (++search->conflicts % CONFLICTS_PER_HALVING == 0)
		for (uint32_t section = 0; section < search->board.problem->sections; section++)
			search->trouble[section] /= 2;
}

/* Long items go first, since they are the hardest to fit in later. Each dive has its own taste. */
static void choose_tactics(struct search *search)
{
	const struct problem *const problem = search->board.problem;
	const uint32_t size_quarters = noise_below(&search->noise, 4) ? 1 : 4;

	search->lowest_first = noise_below(&search->noise, 2);
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *const item = &problem->items[i];

		search->priority[i] = score_of(item->end - item->first) +
				      score_of(item->size) * size_quarters / 4 +
				      noise_below(&search->noise, SCORE_OCTAVE / 2);
	}
	search->board.budget->steps += 8ULL * problem->count;
}

/* 1, 1, 2, 1, 1, 2, 4, ...: unbounded, so that in the end a dive is long enough for a proof. */
static uint64_t luby(uint64_t position)
{
	while (!is_power_of_two(position + 1))
		position -= (1ULL << (63 - __builtin_clzll(position))) - 1;
	return (position + 1) / 2;
}

static enum verdict dive(struct search *search, uint64_t capacity, uint64_t last_step)
{
	struct board *const board = &search->board;
	const uint64_t last_conflict =
		search->conflicts + CONFLICTS_PER_DIVE * luby(++search->dives);
	enum outcome outcome = tmi_plan_board_clear(board, capacity);

	if (outcome == MOVE_FAILED)
		return VERDICT_IMPOSSIBLE;
	search->blame.fact_count = 0;
	choose_tactics(search);
	while (outcome != MOVE_POINTLESS) {
		if (outcome == MOVE_MADE && !board->items_left)
			return VERDICT_FOUND;
		if (search->conflicts >= last_conflict || board->budget->steps >= last_step ||
		    budget_is_spent(board->budget) || !tmi_plan_board_has_room(board) ||
		    !blame_has_room(&search->blame, board))
			return VERDICT_UNKNOWN;
		if (outcome == MOVE_MADE) {
			outcome = make_move(search);
		} else {
			note_conflict(search);
			outcome = tmi_plan_blame_backjump(&search->blame, board);
		}
	}
	return VERDICT_IMPOSSIBLE;
}

enum verdict tmi_plan_search_run(struct search *search, uint64_t capacity, uint64_t steps,
				 uint64_t *offsets)
{
	struct budget *const budget = search->board.budget;
	const uint64_t last_step = budget->steps + steps;
	enum verdict verdict = VERDICT_UNKNOWN;

	while (verdict == VERDICT_UNKNOWN && budget->steps < last_step && !budget_is_spent(budget))
		verdict = dive(search, capacity, last_step);
	if (verdict == VERDICT_FOUND)
		memcpy(offsets, search->board.offsets,
		       search->board.problem->count * sizeof(*offsets));
	return verdict;
}
