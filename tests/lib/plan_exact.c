// SPDX-License-Identifier: GPL-2.0-only
/* The planner's proofs, against brute force and against problems with a known plan. */
#include "libtm/base/util.h"
#include "libtm/planner/repair.h"
#include "libtm/planner/search.h"
#include "tests/common/random.h"
#include "tests/common/test.h"
#include "tests/common/tiling.h"

#define MOST_FORCED 9
#define MOST_TILES 60

struct brute_force {
	const struct tm_plan_buffer *buffers;
	size_t count;
	uint64_t offsets[MOST_FORCED], best;
	bool placed[MOST_FORCED];
};

static bool is_free(const struct brute_force *force, size_t index, uint64_t offset)
{
	const struct tm_plan_buffer *const a = &force->buffers[index];

	for (size_t i = 0; i < force->count; i++) {
		const struct tm_plan_buffer *const b = &force->buffers[i];

		if (force->placed[i] && a->lower < b->upper && b->lower < a->upper &&
		    offset < force->offsets[i] + b->size && force->offsets[i] < offset + a->size)
			return false;
	}
	return true;
}

/* Every order by offset, each buffer at the first free place that is not below the one before. */
static void try_orders(struct brute_force *force, uint64_t from, size_t next_tie, uint64_t height)
{
	bool complete = true;

	for (size_t i = 0; i < force->count && height < force->best; i++) {
		const uint64_t alignment = force->buffers[i].alignment;
		uint64_t offset = 0;

		if (force->placed[i])
			continue;
		complete = false;
		while (!is_free(force, i, offset))
			offset += alignment;
		if (offset < from || (offset == from && i < next_tie))
			continue;
		force->offsets[i] = offset;
		force->placed[i] = true;
		try_orders(force, offset, i, MAX(height, offset + force->buffers[i].size));
		force->placed[i] = false;
	}
	if (complete)
		force->best = MIN(force->best, height);
}

/* Fixes some buffers where they collide with no other fixed one, and returns the least size. */
static uint64_t pin_and_force(struct tm_plan_buffer *buffers, size_t count, bool pin,
			      uint64_t *seed)
{
	struct brute_force force = { .buffers = buffers, .count = count, .best = UINT64_MAX };
	uint64_t height = 0;

	for (size_t i = 0; pin && i < count; i++) {
		const uint64_t offset =
			random_below(seed, 12) / buffers[i].alignment * buffers[i].alignment;

		if (random_below(seed, 4) || !is_free(&force, i, offset))
			continue;
		buffers[i].placement = TM_PLAN_FIXED;
		buffers[i].offset = force.offsets[i] = offset;
		force.placed[i] = true;
		height = MAX(height, offset + buffers[i].size);
	}
	try_orders(&force, 0, 0, height);
	return force.best;
}

/* Greedy passes solve most small problems, so the search is also run alone. */
static enum verdict search_alone(struct __test_metadata *_metadata,
				 const struct tm_plan_buffer *buffers, size_t count,
				 uint64_t capacity, uint64_t steps)
{
	TM_OPTS(tm_plan_opts, opts, .capacity = capacity);
	uint64_t placed[MOST_TILES], offsets[MOST_TILES] = { 0 };
	enum verdict verdict = VERDICT_IMPOSSIBLE;
	struct input input;
	struct problem problem;
	struct search *search;
	struct budget budget;

	tmi_plan_budget_init(&budget, &opts, NULL);
	ASSERT_OK(tmi_plan_read(&input, buffers, count, NULL, offsets));
	ASSERT_OK(tmi_plan_problem_init(&problem, &input));
	ASSERT_OK(tmi_plan_search_create(&problem, &budget, &search));
	if (capacity >= problem.bound)
		verdict = tmi_plan_search_run(search, capacity, steps, placed);
	if (verdict == VERDICT_FOUND) {
		for (size_t i = 0; i < count; i++)
			offsets[problem.items[i].buffer] = placed[i];
		ASSERT_OK(tm_plan_validate(buffers, count, &opts, offsets));
	}
	tmi_plan_search_destroy(search);
	tmi_plan_problem_free(&problem);
	tmi_plan_input_free(&input);
	return verdict;
}

FIXTURE(kind){};

FIXTURE_VARIANT(kind)
{
	uint64_t least_alignment, alignments;
	bool pin;
};

FIXTURE_VARIANT_ADD(kind, plain){ 1, 1, false };
FIXTURE_VARIANT_ADD(kind, one_alignment){ 4, 1, false };
FIXTURE_VARIANT_ADD(kind, many_alignments){ 1, 4, false };
FIXTURE_VARIANT_ADD(kind, pinned){ 1, 1, true };
FIXTURE_VARIANT_ADD(kind, pinned_and_aligned){ 1, 4, true };

FIXTURE_SETUP(kind)
{
}

FIXTURE_TEARDOWN(kind)
{
}

TEST_F(kind, agrees_with_brute_force)
{
	uint64_t seed = 1;

	for (size_t round = 0; round < test_rounds(3000); round++) {
		const size_t count = 3 + round % (MOST_FORCED - 3);
		struct tm_plan_buffer buffers[MOST_FORCED] = { 0 };
		uint64_t offsets[MOST_FORCED], least;
		TM_OPTS(tm_plan_result, result);
		TM_OPTS(tm_plan_opts, opts);

		for (size_t i = 0; i < count; i++) {
			buffers[i].lower = (int64_t)random_below(&seed, 6);
			buffers[i].upper = buffers[i].lower + 1 + (int64_t)random_below(&seed, 3);
			buffers[i].size = 2 + random_below(&seed, 6);
			buffers[i].alignment =
				variant->least_alignment + random_below(&seed, variant->alignments);
		}
		least = pin_and_force(buffers, count, variant->pin, &seed);

		ASSERT_OK(tm_plan_solve(buffers, count, NULL, offsets, &result));
		ASSERT_EQ(least, result.size);
		ASSERT_EQ(TM_PLAN_OPTIMAL, result.status);
		opts.capacity = least;
		ASSERT_OK(tm_plan_validate(buffers, count, &opts, offsets));
		opts.capacity = least - 1;
		ASSERT_EQ(-ENOSPC, tm_plan_solve(buffers, count, &opts, offsets, &result));
		ASSERT_EQ(TM_PLAN_INFEASIBLE, result.status);
		ASSERT_EQ(least, result.bound);
		ASSERT_EQ(VERDICT_FOUND, search_alone(_metadata, buffers, count, least, 1 << 30));
		ASSERT_EQ(VERDICT_IMPOSSIBLE,
			  search_alone(_metadata, buffers, count, least - 1, 1 << 30));
	}
}

/* These have few plans, so a backjump that goes too far soon "proves" that there is none. */
TEST_F(kind, never_rules_out_a_plan_that_exists)
{
	const size_t rounds = test_rounds(1500);
	uint64_t seed = 2;
	size_t found = 0;

	for (size_t round = 0; round < rounds; round++) {
		const uint64_t grain = variant->least_alignment,
			       height = 8 + random_below(&seed, 40);
		struct tm_plan_buffer buffers[MOST_TILES];
		size_t count = 10 + round % (MOST_TILES - 10);
		enum verdict verdict;

		make_tiling(buffers, count, height, 3 + round % 4, &seed);
		shuffle_buffers(buffers, count, &seed);
		count -= (size_t)random_below(&seed, count / 5);
		for (struct tm_plan_buffer *tile = buffers; tile != buffers + count; tile++) {
			const uint64_t alignment = grain + random_below(&seed, variant->alignments);

			tile->offset *= grain;
			tile->size = tile->size * grain - random_below(&seed, grain);
			tile->alignment = tile->offset % alignment ? grain : alignment;
			if (variant->pin && !random_below(&seed, 10))
				tile->placement = TM_PLAN_FIXED;
		}
		verdict = search_alone(_metadata, buffers, count, height * grain, 2000000);
		ASSERT_NE(VERDICT_IMPOSSIBLE, verdict) TH_LOG("round %zu", round);
		found += verdict == VERDICT_FOUND;
	}
	EXPECT_GT(found, rounds * 9 / 10);
}

/* The planner turns to repairs only after a long search, so they are run alone too. */
TEST(repairs_lower_a_greedy_plan_and_keep_it_valid)
{
	const TM_OPTS(tm_plan_opts, one_pass, .max_steps = 1);
	uint64_t seed = 9, offsets[MOST_TILES], best[MOST_TILES];

	for (uint64_t alignments = 1; alignments <= 7; alignments += 6) {
		struct tm_plan_buffer buffers[MOST_TILES];
		TM_OPTS(tm_plan_opts, limits);
		TM_OPTS(tm_plan_result, greedy);
		struct problem problem;
		struct repair *repair;
		struct budget budget;
		struct input input;
		uint64_t height;

		make_tiling(buffers, MOST_TILES, 4096, 12, &seed);
		for (size_t i = 0; i < MOST_TILES; i++)
			buffers[i].alignment = 1 + random_below(&seed, alignments);
		ASSERT_OK(tm_plan_solve(buffers, MOST_TILES, &one_pass, offsets, &greedy));
		tmi_plan_budget_init(&budget, &limits, NULL);
		ASSERT_OK(tmi_plan_read(&input, buffers, MOST_TILES, NULL, offsets));
		ASSERT_OK(tmi_plan_problem_init(&problem, &input));
		ASSERT_OK(tmi_plan_repair_create(&problem, &budget, &repair));
		for (size_t i = 0; i < MOST_TILES; i++)
			best[i] = offsets[problem.items[i].buffer];
		limits.capacity = greedy.size;
		while (limits.capacity > problem.bound &&
		       (height = tmi_plan_repair_run(repair, best, problem.bound, 5000000, best)) !=
			       NO_PLAN) {
			ASSERT_LT(height, limits.capacity);
			limits.capacity = height;
			for (size_t i = 0; i < MOST_TILES; i++)
				offsets[problem.items[i].buffer] = best[i];
			ASSERT_OK(tm_plan_validate(buffers, MOST_TILES, &limits, offsets));
		}
		EXPECT_LT(limits.capacity - problem.bound, (greedy.size - problem.bound) * 3 / 4);
		tmi_plan_repair_destroy(repair);
		tmi_plan_problem_free(&problem);
		tmi_plan_input_free(&input);
	}
}

TEST_HARNESS_MAIN
