// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/problem.h"
#include "libtm/planner/sort.h"

/* A section ends at each death that follows a birth. Returns how many there are. */
static uint32_t cut_sections(struct item *items, uint32_t count, const struct extent *extents,
			     struct keyed *events)
{
	uint32_t sections = 0;
	bool growing = false;

	for (uint32_t i = 0; i < count; i++) {
		const struct extent *const extent = &extents[items[i].buffer];

		events[i] = (struct keyed){ time_key(extent->upper), i };
		events[count + i] = (struct keyed){ time_key(extent->lower), count + i };
	}
	tmi_plan_sort(events, 2 * (size_t)count);
	for (uint32_t i = 0; i < 2 * count; i++) {
		const uint32_t index = events[i].index;

		if (index >= count) {
			items[index - count].first = sections;
		} else {
			sections += growing;
			items[index].end = sections;
		}
		growing = index >= count;
	}
	return sections;
}

static void sort_items(struct item *sorted, const struct item *items, uint32_t count,
		       struct keyed *order)
{
	for (uint32_t i = 0; i < count; i++)
		order[i] = (struct keyed){ items[i].alignment, i };
	tmi_plan_sort(order, count);
	for (uint32_t i = 0; i < count; i++)
		order[i].key = items[order[i].index].size;
	tmi_plan_sort(order, count);
	for (uint32_t i = 0; i < count; i++)
		order[i].key = (uint64_t)items[order[i].index].first << 32 |
			       items[order[i].index].end;
	tmi_plan_sort(order, count);
	for (uint32_t i = 0; i < count; i++)
		sorted[i] = items[order[i].index];
}

/* The top item of a stack needs no padding, so each section is spared its largest. */
static int spare_padding(struct problem *problem)
{
	const size_t leaves = problem->sections;
	uint64_t *const tree = calloc(2 * leaves + 1, sizeof(*tree));

	if (!tree)
		return tmi_fail_nomem();
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *const item = &problem->items[i];
		const uint64_t padding = item->stride - item->size;

		for (size_t left = leaves + item->first, right = leaves + item->end;
		     padding && left < right; left = (left + 1) / 2, right /= 2) {
			if (left % 2)
				tree[left] = MAX(tree[left], padding);
			if (right % 2)
				tree[right - 1] = MAX(tree[right - 1], padding);
		}
	}
	for (size_t node = 2; node < 2 * leaves; node++)
		tree[node] = MAX(tree[node], tree[node / 2]);
	for (size_t section = 0; section < leaves; section++)
		problem->load[section] -= tree[leaves + section];
	free(tree);
	return 0;
}

static int measure_load(struct problem *problem)
{
	uint64_t grain = 0;
	int error;

	for (uint32_t i = 0; i < problem->count && grain != 1; i++)
		grain = common_divisor(problem->items[i].alignment, grain);
	for (uint32_t i = 0; i < problem->count; i++) {
		struct item *const item = &problem->items[i];

		item->stride = round_up_to(item->size, grain);
		problem->load[item->first] += item->stride;
		problem->load[item->end] -= item->stride;
		if (item->fixed != NOT_FIXED)
			problem->bound = MAX(problem->bound, item->fixed + item->size);
	}
	for (uint32_t section = 1; section < problem->sections; section++)
		problem->load[section] += problem->load[section - 1];
	error = spare_padding(problem);
	for (uint32_t section = 0; section < problem->sections; section++)
		problem->bound = MAX(problem->bound, problem->load[section]);
	return error;
}

int tmi_plan_problem_init(struct problem *problem, const struct tm_plan_buffer *buffers,
			  const struct extent *extents, size_t count)
{
	struct keyed *const scratch = malloc((4 * count + 1) * sizeof(*scratch));
	struct item *const items = calloc(count + 1, sizeof(*items));
	int error;

	*problem = (struct problem){ .items = calloc(count + 1, sizeof(*problem->items)),
				     .load = calloc(count + 1, sizeof(*problem->load)) };
	if (scratch && items && problem->items && problem->load) {
		for (uint32_t i = 0; i < count; i++) {
			const bool fixed = buffers[i].placement == TM_PLAN_FIXED;

			if (extents[i].size)
				items[problem->count++] = (struct item){
					.size = extents[i].size,
					.alignment = extents[i].alignment,
					.fixed = fixed ? buffers[i].offset : NOT_FIXED,
					.buffer = i,
				};
			else if (fixed)
				problem->bound = MAX(problem->bound, buffers[i].offset);
		}
		problem->sections = cut_sections(items, problem->count, extents, scratch);
		sort_items(problem->items, items, problem->count, scratch);
		error = measure_load(problem);
	} else {
		error = tmi_fail_nomem();
	}
	free(scratch);
	free(items);
	if (error)
		tmi_plan_problem_free(problem);
	return error;
}

void tmi_plan_problem_free(struct problem *problem)
{
	free(problem->items);
	free(problem->load);
}

int tmi_plan_list_fixed(const struct problem *problem, uint32_t *list, uint32_t *count)
{
	struct keyed *const order = malloc((2 * (size_t)problem->count + 1) * sizeof(*order));

	if (!order)
		return tmi_fail_nomem();
	*count = 0;
	for (uint32_t i = 0; i < problem->count; i++)
		if (problem->items[i].fixed != NOT_FIXED)
			order[(*count)++] = (struct keyed){ problem->items[i].fixed, i };
	tmi_plan_sort(order, *count);
	for (uint32_t i = 0; i < *count; i++)
		list[i] = order[i].index;
	free(order);
	return 0;
}
