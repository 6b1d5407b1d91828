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

#define FOCUS 64 /* the sections of a wide valley that one move looks at */
#define MAX_MEAN_SPAN 256 /* sections for each item: keeps memory linear */
/* A dive may meet a multiple of 100 conflicts, or of one for every 4 items if that is more. */
#define CONFLICTS_PER_DIVE 100
#define ITEMS_PER_CONFLICT 4
#define CONFLICTS_PER_HALVING 512
#define TROUBLE_PER_CONFLICT 1024

struct search {
	struct board board;
	struct blame blame;
	uint32_t *priority; /* for each item */
	uint32_t *trouble; /* for each section, a fading count of its overflows */
	int32_t *candidates; /* for each section of a valley, as differences */
	uint64_t *weight_before; /* for each section, a sum over those before it */
	uint64_t dives, conflicts, noise;
	uint32_t snug_bonus;
};

uint64_t tmi_plan_search_cost(const struct problem *problem, uint64_t capacity)
{
	uint64_t cells = 0;

	if (capacity > BOARD_MAX_CAPACITY)
		return UINT64_MAX;
	for (uint32_t i = 0; i < problem->count; i++)
		cells += problem->items[i].end - problem->items[i].first;
	if (cells > (uint64_t)MAX_MEAN_SPAN * problem->count)
		return UINT64_MAX;
	return 8ULL * FOCUS * problem->count + 16 * cells;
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
	search->weight_before = calloc(problem->sections + 1, sizeof(*search->weight_before));
	if (search->priority && search->trouble && search->candidates && search->weight_before)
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
	free(search->weight_before);
	free(search);
}

/* The section of a valley that has the fewest options for its trouble. */
static uint32_t choose_section(struct search *search, uint32_t first, uint32_t end)
{
	const struct board *const board = &search->board;
	const int64_t floor = board->floor[first];
	int32_t *const candidates = search->candidates, count = 0;
	uint64_t best_options = 1, best_trouble = 0;
	uint32_t best = first;

	memset(&candidates[first], 0, (end - first + 1) * sizeof(*candidates));
	for (uint32_t i = board->born_start[first], last = board->born_start[end]; i < last; i++) {
		if (board->level[i] == floor) {
			candidates[board->problem->items[i].first]++;
			candidates[MIN(board->problem->items[i].end, end)]--;
		}
	}
	for (uint32_t section = first; section < end && best_options; section++) {
		const bool may_waste = floor / 2 + board->unplaced[section] < board->capacity;
		const uint64_t trouble = search->trouble[section] + 1;
		uint64_t options;

		count += candidates[section];
		options = (uint64_t)count + may_waste;
		if (options == 1) /* no guess at all */
			options = 0;
		if (options * best_trouble < best_options * trouble) {
			best = section;
			best_options = options;
			best_trouble = trouble;
		}
	}
	board->budget->steps +=
		board->born_start[end] - board->born_start[first] + 3 * (end - first);
	return best;
}

/* An item leaves less waste if it touches a wall, and less again if it ends level with it. */
static uint32_t bonus_beside(const struct search *search, uint32_t section, int64_t floor,
			     int64_t top)
{
	const struct board *const board = &search->board;
	const int64_t wall = section < board->problem->sections ? board->floor[section] : PLACED;

	return (wall > floor) * search->snug_bonus + (wall == top) * search->snug_bonus / 2;
}

static uint32_t choose_item(const struct search *search, uint32_t section)
{
	const struct board *const board = &search->board;
	const int64_t floor = board->floor[section];
	uint32_t index, best = NO_ITEM, best_score = 0;

	for_each_item_in(board, section, section + 1, index)
	{
		const struct item *const item = &board->problem->items[index];
		int64_t top;
		uint32_t score;

		if (board->level[index] != floor)
			continue;
		/* What a backjump took off this very spot goes back: it was not the trouble. */
		if (board->offsets[index] == (uint64_t)floor / 2)
			return index;
		top = floor + 2 * (int64_t)item->size;
		score = search->priority[index] +
			bonus_beside(search, item->first - 1, floor, top) +
			bonus_beside(search, item->end, floor, top);
		if (best == NO_ITEM || score > best_score) {
			best = index;
			best_score = score;
		}
	}
	return best;
}

/* Works in the first valley: only in a valley is it certain that nothing must go under an item. */
static enum outcome make_move(struct search *search)
{
	struct board *const board = &search->board;
	const uint32_t sections = board->problem->sections;
	const int64_t *const floors = board->floor;
	enum outcome outcome = MOVE_POINTLESS;
	uint32_t start, end;

	while (floors[board->first_open] == PLACED)
		board->first_open++;
	start = end = board->first_open;
	/* A move in the lowest valley is never pointless, so this ends. */
	while (outcome == MOVE_POINTLESS) {
		const uint32_t first = end;
		const int64_t floor = floors[first];
		const bool walled = floor != PLACED && (!first || floors[first - 1] > floor);
		/* No item of the first sections reaches further than this. */
		const uint32_t reach = walled && !is_floating(floor) ?
					       MIN(first + FOCUS + board->longest_span, sections) :
					       sections;

		while (end < reach && floors[end] == floor)
			end++;
		if (!walled || (end < reach && floors[end] < floor))
			continue;
		if (is_floating(floor)) {
			outcome = tmi_plan_board_raise(board, first, end);
		} else {
			const uint32_t section =
				choose_section(search, first, MIN(end, first + FOCUS));

			outcome =
				tmi_plan_board_place(board, choose_item(search, section), section);
		}
	}
	board->budget->steps += end - start;
	return outcome;
}

static void note_conflict(struct search *search)
{
	if (search->board.overfull_section != NO_ITEM)
		search->trouble[search->board.overfull_section] += TROUBLE_PER_CONFLICT;
	if (++search->conflicts % CONFLICTS_PER_HALVING == 0)
		for (uint32_t section = 0; section < search->board.problem->sections; section++)
			search->trouble[section] /= 2;
}

/* Every section weighs the same, or, if `by_trouble`, two thirds of the weight follows trouble. */
static void weigh_sections(struct search *search, bool by_trouble)
{
	const uint32_t sections = search->board.problem->sections;
	uint64_t total = 0;

	for (uint32_t section = 0; by_trouble && section < sections; section++)
		total += search->trouble[section];
	for (uint32_t section = 0; section < sections; section++)
		search->weight_before[section + 1] =
			search->weight_before[section] + 1 + total / sections +
			(by_trouble ? 2 * search->trouble[section] : 0);
}

/* Long items go first, being the hardest to fit in later. Each dive has its own taste. */
static void choose_tactics(struct search *search)
{
	const struct problem *const problem = search->board.problem;
	const uint32_t size_quarters = noise_below(&search->noise, 4) ? 1 : 4;

	search->snug_bonus = noise_below(&search->noise, 2) * SCORE_OCTAVE;
	search->snug_bonus <<= noise_below(&search->noise, 4);
	weigh_sections(search, noise_below(&search->noise, 2));
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *const item = &problem->items[i];

		search->priority[i] = score_of(search->weight_before[item->end] -
					       search->weight_before[item->first]) +
				      score_of(item->size) * size_quarters / 4 +
				      noise_below(&search->noise, SCORE_OCTAVE / 2);
	}
	search->board.budget->steps += 12ULL * problem->count;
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
		search->conflicts +
		MAX(CONFLICTS_PER_DIVE, board->problem->count / ITEMS_PER_CONFLICT) *
			luby(++search->dives);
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
