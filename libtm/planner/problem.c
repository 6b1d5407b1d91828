// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/problem.h"
#include "libtm/planner/sort.h"

struct span {
	uint32_t first, end;
};

/*
 * A section ends at each death that follows a birth. Returns how many there are, and leaves `order`
 * with the buffers that take room, by their first section and their last.
 */
static uint32_t cut_sections(const struct input *input, struct span *spans, struct keyed *order)
{
	const uint32_t *const births = input->births, count = input->birth_count;
	struct keyed *const deaths = order;
	uint32_t sections = 0, born = 0;

	for (uint32_t i = 0; i < count; i++)
		deaths[i] = (struct keyed){ time_key(input->extents[births[i]].upper), i };
	tmi_plan_sort(deaths, count);
	for (uint32_t dead = 0; dead < count; dead++) {
		const uint32_t before = born;

		while (born < count &&
		       time_key(input->extents[births[born]].lower) < deaths[dead].key)
			spans[born++].first = sections;
		sections += born != before;
		spans[deaths[dead].index].end = sections;
	}
	for (uint32_t i = 0; i < count; i++)
		order[i] =
			(struct keyed){ (uint64_t)spans[i].first << 32 | spans[i].end, births[i] };
	tmi_plan_sort(order, count);
	return sections;
}

/* Orders buffers that have one span by size and alignment. `scratch` has room for twice as many. */
static void break_tie(struct keyed *tie, uint32_t count, const struct input *input,
		      struct keyed *scratch)
{
	for (uint32_t i = 0; i < count; i++)
		scratch[i] = (struct keyed){ full_alignment(input, &input->extents[tie[i].index]),
					     tie[i].index };
	tmi_plan_sort(scratch, count);
	for (uint32_t i = 0; i < count; i++)
		scratch[i].key = padded_size(input, &input->extents[scratch[i].index]);
	tmi_plan_sort(scratch, count);
	for (uint32_t i = 0; i < count; i++)
		tie[i].index = scratch[i].index;
}

static void make_items(struct problem *problem, const struct input *input, struct keyed *order)
{
	for (uint32_t first = 0, end = 1; first < problem->count; first = end++) {
		while (end < problem->count && order[end].key == order[first].key)
			end++;
		if (end - first > 1)
			break_tie(order + first, end - first, input, order + problem->count);
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct tm_plan_buffer *const extent = &input->extents[order[i].index];

		problem->items[i] = (struct item){
			.first = (uint32_t)(order[i].key >> 32),
			.end = (uint32_t)order[i].key,
			.size = padded_size(input, extent),
			.alignment = full_alignment(input, extent),
			.fixed = extent->placement == TM_PLAN_FIXED ? extent->offset : NOT_FIXED,
			.buffer = order[i].index,
		};
	}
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

int tmi_plan_measure_load(struct problem *problem)
{
	uint64_t grain = 0;
	bool padded = false;
	int error;

	problem->load = calloc(problem->sections + 1, sizeof(*problem->load));
	if (!problem->load)
		return tmi_fail_nomem();
	for (uint32_t i = 0; i < problem->count && grain != 1; i++)
		grain = common_divisor(problem->items[i].alignment, grain);
	for (uint32_t i = 0; i < problem->count; i++) {
		struct item *const item = &problem->items[i];

		item->stride = round_up_to(item->size, grain);
		padded |= item->stride != item->size;
		problem->load[item->first] += item->stride;
		problem->load[item->end] -= item->stride;
		if (item->fixed != NOT_FIXED)
			problem->bound = MAX(problem->bound, item->fixed + item->size);
	}
	for (uint32_t section = 1; section < problem->sections; section++)
		problem->load[section] += problem->load[section - 1];
	error = padded ? spare_padding(problem) : 0;
	for (uint32_t section = 0; section < problem->sections; section++)
		problem->bound = MAX(problem->bound, problem->load[section]);
	return error;
}

int tmi_plan_problem_init(struct problem *problem, const struct input *input)
{
	const size_t count = input->birth_count;
	struct keyed *const order = malloc((3 * count + 1) * sizeof(*order));
	struct span *const spans = calloc(count + 1, sizeof(*spans));
	int error;

	*problem = (struct problem){ .items = malloc((count + 1) * sizeof(*problem->items)),
				     .count = input->birth_count };
	if (order && spans && problem->items) {
		/* Even one of size 0. */
		for (size_t i = 0; input->has_fixed && i < input->count; i++)
			if (input->buffers[i].placement == TM_PLAN_FIXED)
				problem->bound = MAX(problem->bound, input->buffers[i].offset);
		problem->sections = cut_sections(input, spans, order);
		make_items(problem, input, order);
		error = tmi_plan_measure_load(problem);
	} else {
		error = tmi_fail_nomem();
	}
	free(order);
	free(spans);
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
