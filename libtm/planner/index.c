// SPDX-License-Identifier: MIT
/* A packed R-tree over points in Z order. Each node holds the boxes and ranks of its children. */
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/index.h"
#include "libtm/planner/sort.h"

#define FANOUT 8

struct index_node {
	uint32_t rank[FANOUT];
	uint32_t max_x[FANOUT], min_y[FANOUT]; /* decide whether any point can match */
	uint32_t min_x[FANOUT], max_y[FANOUT]; /* decide whether all do */
};

static uint64_t spread_bits(uint64_t value)
{
	value = (value | value << 16) & 0x0000ffff0000ffff;
	value = (value | value << 8) & 0x00ff00ff00ff00ff;
	value = (value | value << 4) & 0x0f0f0f0f0f0f0f0f;
	value = (value | value << 2) & 0x3333333333333333;
	return (value | value << 1) & 0x5555555555555555;
}

static struct index_node *node_at(const struct index *index, uint32_t level, uint32_t position)
{
	return &index->nodes[index->level_start[level] + position];
}

static void add_point(struct index *index, uint32_t slot, uint32_t x, uint32_t y)
{
	for (uint32_t level = 0; level < index->levels; level++, slot /= FANOUT) {
		struct index_node *const node = node_at(index, level, slot / FANOUT);
		const uint32_t child = slot % FANOUT;

		node->min_x[child] = MIN(node->min_x[child], x);
		node->max_x[child] = MAX(node->max_x[child], x);
		node->min_y[child] = MIN(node->min_y[child], y);
		node->max_y[child] = MAX(node->max_y[child], y);
	}
}

static bool make_nodes(struct index *index, uint32_t points)
{
	uint32_t total = 0;

	do {
		points = (uint32_t)div_round_up(MAX(points, 1), FANOUT);
		total += points;
		index->level_start[++index->levels] = total;
	} while (points > 1);
	index->nodes = calloc(total, sizeof(*index->nodes));
	for (uint32_t i = 0; index->nodes && i < total; i++) {
		struct index_node *const node = &index->nodes[i];

		for (uint32_t child = 0; child < FANOUT; child++)
			node->rank[child] = node->min_x[child] = node->min_y[child] = UINT32_MAX;
	}
	return index->nodes;
}

int tmi_plan_index_init(struct index *index, const struct problem *problem, enum index_kind kind)
{
	struct keyed *const order = malloc((2 * (size_t)problem->count + 1) * sizeof(*order));
	const bool fixed = kind == INDEX_FIXED;
	uint32_t points = 0;

	*index = (struct index){ .slot = calloc(problem->count + 1, sizeof(*index->slot)) };
	for (uint32_t i = 0; order && index->slot && i < problem->count; i++) {
		const struct item *const item = &problem->items[i];

		index->slot[i] = NO_ITEM;
		if ((item->fixed != NOT_FIXED) == fixed)
			order[points++] = (struct keyed){
				spread_bits(item->first) << 1 | spread_bits(item->end), i
			};
	}
	if (!order || !index->slot || !make_nodes(index, points)) {
		free(order);
		return tmi_fail_nomem();
	}
	tmi_plan_sort(order, points);
	for (uint32_t slot = 0; slot < points; slot++) {
		const struct item *const item = &problem->items[order[slot].index];

		index->slot[order[slot].index] = slot;
		add_point(index, slot, fixed ? item->end : item->first,
			  fixed ? item->first : item->end);
	}
	free(order);
	return 0;
}

void tmi_plan_index_free(struct index *index)
{
	free(index->nodes);
	free(index->slot);
}

static uint32_t lowest_rank(const struct index_node *node)
{
	uint32_t lowest = NO_RANK;

	for (uint32_t child = 0; child < FANOUT; child++)
		lowest = MIN(lowest, node->rank[child]);
	return lowest;
}

void tmi_plan_index_fill(struct index *index, const uint32_t *order, uint32_t count)
{
	for (uint32_t rank = 0; rank < count; rank++) {
		const uint32_t slot = index->slot[order[rank]];

		index->nodes[slot / FANOUT].rank[slot % FANOUT] = rank;
	}
	for (uint32_t level = 1; level < index->levels; level++)
		for (uint32_t i = 0; i < index->level_start[level] - index->level_start[level - 1];
		     i++)
			node_at(index, level, i / FANOUT)->rank[i % FANOUT] =
				lowest_rank(node_at(index, level - 1, i));
}

void tmi_plan_index_set(struct index *index, uint32_t item, uint32_t rank)
{
	uint32_t slot = index->slot[item];

	for (uint32_t level = 0; level < index->levels; level++, slot /= FANOUT) {
		struct index_node *const node = node_at(index, level, slot / FANOUT);

		if (node->rank[slot % FANOUT] == rank)
			break;
		node->rank[slot % FANOUT] = rank;
		rank = lowest_rank(node);
	}
}

struct query {
	uint32_t left, right, best;
};

static void find_below(struct index *index, uint32_t level, uint32_t position, struct query *query)
{
	const struct index_node *const node = node_at(index, level, position);
	const uint32_t left = query->left, right = query->right;
	uint32_t best = query->best, partial = 0;

	index->visits++;
	for (uint32_t child = 0; child < FANOUT; child++) {
		const uint32_t all = (node->min_x[child] >= left) & (node->max_y[child] <= right);

		best = MIN(best, node->rank[child] | (all - 1));
	}
	query->best = best;
	if (!level)
		return;
	for (uint32_t child = 0; child < FANOUT; child++)
		partial |= (uint32_t)((node->max_x[child] >= left) & (node->min_y[child] <= right) &
				      (node->rank[child] < best))
			   << child;
	for (; partial; partial &= partial - 1) {
		const uint32_t child = (uint32_t)__builtin_ctz(partial);

		if (node->rank[child] < query->best)
			find_below(index, level - 1, position * FANOUT + child, query);
	}
}

uint32_t tmi_plan_index_find(struct index *index, uint32_t left, uint32_t right)
{
	struct query query = { left, right, NO_RANK };

	find_below(index, index->levels - 1, 0, &query);
	return query.best;
}
