// SPDX-License-Identifier: MIT
/*
 * Parts meet where no item is live. An item that is live throughout a part may as well lie at its
 * bottom, and taking it out often lets the rest fall apart again.
 */
#include "libtm/base/util.h"
#include "libtm/planner/parts.h"

/* Each round reads every item, and nested lifetimes would take one round for each. */
#define MAX_ROUNDS 8

struct splitter {
	struct problem *whole;
	uint64_t *offsets;
	struct part *parts;
	uint32_t part_count;
};

/* Items [first, end), which are live in sections [first_section, end_section). */
struct run {
	uint32_t first, end, first_section, end_section;
	uint64_t base;
};

/* What the items can all be moved up by multiples of, or 0 if they cannot be moved. */
static uint64_t find_shift(const struct item *items, const struct run *run)
{
	uint64_t shift = 1;

	for (uint32_t i = run->first; i < run->end; i++)
		if (items[i].fixed != NOT_FIXED || !join_alignment(&shift, items[i].alignment))
			return 0;
	return shift;
}

/* Puts the items that span the run at its bottom and leaves the rest, still in order, in it. */
static bool peel(struct splitter *splitter, struct run *run)
{
	struct item *const items = splitter->whole->items;
	const uint64_t shift = find_shift(items, run), old_base = run->base;
	uint32_t kept = run->first;

	while (kept < run->end && items[kept].first == run->first_section)
		kept++;
	for (uint32_t i = kept; shift && i-- > run->first;) {
		const struct item item = items[i];

		if (item.end == run->end_section && item.size % shift == 0)
			continue;
		items[i] = items[--kept];
		items[kept] = item;
	}
	for (; shift && run->first < kept; run->first++) {
		splitter->offsets[run->first] = run->base;
		run->base += items[run->first].size;
	}
	for (uint32_t section = run->first_section; section < run->end_section; section++)
		splitter->whole->load[section] -= run->base - old_base;
	return run->base != old_base;
}

static void add_part(struct splitter *splitter, const struct run *run)
{
	struct item *const items = splitter->whole->items;

	for (uint32_t i = run->first; i < run->end; i++) {
		items[i].first -= run->first_section;
		items[i].end -= run->first_section;
	}
	splitter->parts[splitter->part_count++] = (struct part){
		.problem = { .items = items + run->first,
			     .load = splitter->whole->load + run->first_section,
			     .count = run->end - run->first,
			     .sections = run->end_section - run->first_section },
		.offsets = splitter->offsets + run->first,
		.base = run->base,
	};
}

static void split(struct splitter *splitter, const struct run *outer, unsigned int round)
{
	const struct item *const items = splitter->whole->items;

	for (uint32_t next = outer->first; next < outer->end;) {
		struct run run = { .first = next,
				   .first_section = items[next].first,
				   .end_section = items[next].end,
				   .base = outer->base };

		for (; next < outer->end && items[next].first < run.end_section; next++)
			run.end_section = MAX(run.end_section, items[next].end);
		run.end = next;
		if (round < MAX_ROUNDS && peel(splitter, &run))
			split(splitter, &run, round + 1);
		else
			add_part(splitter, &run);
	}
}

uint32_t tmi_plan_split(struct problem *problem, uint64_t *offsets, struct part *parts)
{
	struct splitter splitter = { .whole = problem, .offsets = offsets, .parts = parts };
	const struct run all = { .end = problem->count };

	split(&splitter, &all, 0);
	return splitter.part_count;
}
