// SPDX-License-Identifier: GPL-2.0-only
/* The planner through its public calls. */
#include <libtm/plan.h>

#include "libtm/base/util.h"
#include "tests/common/random.h"
#include "tests/common/test.h"
#include "tests/common/tiling.h"

#define MOST 20000
#define HARD_COUNT 400
/* For each buffer: more than a sweep and a few windows take, and less than any other solver. */
#define SWEEP_STEPS 29

static struct tm_plan_buffer buffers[MOST];
static uint64_t offsets[MOST];

/* Plans the first `count` buffers, and checks that the plan is valid and as large as it says. */
static struct tm_plan_result plan(struct __test_metadata *_metadata, size_t count,
				  const struct tm_plan_opts *opts)
{
	TM_OPTS(tm_plan_opts, limits, .alignment = opts ? opts->alignment : 0);
	TM_OPTS(tm_plan_result, result);

	ASSERT_OK(tm_plan_solve(buffers, count, opts, offsets, &result));
	limits.capacity = result.size;
	ASSERT_OK(tm_plan_validate(buffers, count, &limits, offsets));
	if (result.size > 1) {
		limits.capacity--;
		EXPECT_EQ(-ENOSPC, tm_plan_validate(buffers, count, &limits, offsets));
	}
	EXPECT_LE(result.bound, result.size);
	return result;
}

#define GIVEN(...)                                                     \
	({                                                             \
		const struct tm_plan_buffer given[] = { __VA_ARGS__ }; \
		memcpy(buffers, given, sizeof(given));                 \
		ARRAY_SIZE(given);                                     \
	})
#define LIVE(from, to, bytes, ...)                                           \
	{                                                                    \
		.lower = (from), .upper = (to), .size = (bytes), __VA_ARGS__ \
	}
#define INSIDE(index, at) .placement = TM_PLAN_ALIAS, .parent = (index), .offset = (at)
#define FIXED(at) .placement = TM_PLAN_FIXED, .offset = (at)

/* Nearly full at all times and with no plan built in: the search does not end by itself. */
static void make_hard_problem(void)
{
	uint64_t seed = 1;

	make_tiling(buffers, HARD_COUNT, 1 << 20, 30, &seed);
	for (size_t i = 0; i < HARD_COUNT; i++)
		buffers[i].size += random_below(&seed, 1000);
}

TEST(nothing_to_plan)
{
	EXPECT_EQ(0, tm_plan_solve(NULL, 0, NULL, NULL, NULL));
	EXPECT_EQ(TM_PLAN_OPTIMAL, plan(_metadata, 0, NULL).status);
	EXPECT_EQ(0, plan(_metadata, GIVEN(LIVE(0, 5, 0), LIVE(3, 3, 0)), NULL).size);
}

TEST(statuses_have_names)
{
	EXPECT_STREQ("best so far", tm_plan_status_name(TM_PLAN_BEST_SO_FAR));
	EXPECT_STREQ("infeasible", tm_plan_status_name(TM_PLAN_INFEASIBLE));
	EXPECT_EQ(NULL, tm_plan_status_name(TM_PLAN_INFEASIBLE + 1));
}

TEST(lifetimes_are_half_open)
{
	EXPECT_EQ(7,
		  plan(_metadata, GIVEN(LIVE(INT64_MIN, 0, 5), LIVE(0, INT64_MAX, 7)), NULL).size);
	EXPECT_EQ(12,
		  plan(_metadata, GIVEN(LIVE(INT64_MIN, 1, 5), LIVE(0, INT64_MAX, 7)), NULL).size);
}

TEST(sizes_reach_the_limit)
{
	const uint64_t half = TM_PLAN_MAX_BYTES / 2;

	EXPECT_EQ(2 * half,
		  plan(_metadata, GIVEN(LIVE(0, 2, half + 1), LIVE(1, 3, half - 1)), NULL).size);
}

TEST(the_plans_alignment_pads_every_buffer)
{
	TM_OPTS(tm_plan_opts, opts, .alignment = 64);
	const size_t count = GIVEN(LIVE(0, 2, 1), LIVE(0, 2, 65), LIVE(1, 3, 64, .alignment = 48));

	EXPECT_EQ(256, plan(_metadata, count, &opts).size);
	EXPECT_EQ(0, offsets[2] % 192);
	EXPECT_EQ(0, offsets[0] % 64);
}

TEST(a_gap_under_a_fixed_buffer_is_used)
{
	const size_t count = GIVEN(LIVE(0, 4, 10, FIXED(30)), LIVE(1, 3, 30), LIVE(4, 5, 40));

	EXPECT_EQ(40, plan(_metadata, count, NULL).size);
	buffers[1].size++;
	EXPECT_EQ(71, plan(_metadata, count, NULL).bound);
}

TEST(slices_of_a_concatenation_and_its_output_in_place)
{
	const size_t count = GIVEN(LIVE(5, 8, 96, INSIDE(3, 0)), LIVE(0, 5, 32, INSIDE(3, 0)),
				   LIVE(2, 5, 64, INSIDE(0, 32), .alignment = 32), LIVE(4, 6, 96),
				   LIVE(0, 1, 1, FIXED(0)), LIVE(8, 9, 100));

	EXPECT_EQ(128, plan(_metadata, count, NULL).size);
	EXPECT_EQ(32, offsets[3]);
	EXPECT_EQ(64, offsets[2]);
}

TEST(a_long_chain_of_aliases)
{
	for (uint32_t i = 0; i < MOST; i++)
		buffers[i] = (struct tm_plan_buffer)LIVE(i, i + 2, i + 1, INSIDE(i + 1, 1));
	buffers[MOST - 1].placement = TM_PLAN_ANYWHERE;
	EXPECT_EQ(MOST, plan(_metadata, MOST, NULL).size);
	EXPECT_EQ(MOST - 1, offsets[0]);
}

/* No more than 4 bytes are ever live, and yet no plan has 4. */
TEST(proves_that_the_peak_is_out_of_reach)
{
	const size_t count = GIVEN(LIVE(0, 1, 2), LIVE(0, 2, 2), LIVE(1, 3, 1), LIVE(1, 4, 1),
				   LIVE(2, 3, 1), LIVE(2, 4, 1), LIVE(3, 5, 2), LIVE(4, 5, 2));
	TM_OPTS(tm_plan_opts, opts, .capacity = 4);
	struct tm_plan_result result = plan(_metadata, count, NULL);

	EXPECT_EQ(5, result.size);
	EXPECT_EQ(TM_PLAN_OPTIMAL, result.status);
	offsets[0] = 77;
	EXPECT_FAILS(ENOSPC, "need at least 5",
		     tm_plan_solve(buffers, count, &opts, offsets, &result));
	EXPECT_EQ(TM_PLAN_INFEASIBLE, result.status);
	EXPECT_EQ(77, offsets[0]);
}

TEST(finds_plans_that_have_no_gap)
{
	uint64_t seed = 3;

	for (size_t round = 0; round < test_rounds(30); round++) {
		make_tiling(buffers, 150, 1 << 20, 8, &seed);
		if (round % 2)
			mirror_buffers(buffers, 150);
		EXPECT_EQ(1 << 20, plan(_metadata, 150, NULL).size);
	}
}

/* A fixed buffer keeps the sweep out and greedy passes stay high, so the search has to scale. */
TEST(a_long_chain_of_layers)
{
	const size_t count = test_rounds(MOST);
	struct tm_plan_result result;

	for (uint32_t i = 0; i < count; i++)
		buffers[i] = (struct tm_plan_buffer)LIVE(i, i + 2, 1 + i * i % 977);
	EXPECT_LT(plan(_metadata, count, NULL).steps, SWEEP_STEPS * count);
	buffers[0] = (struct tm_plan_buffer)LIVE(0, 1, 0, FIXED(0));
	result = plan(_metadata, count, NULL);
	EXPECT_EQ(TM_PLAN_OPTIMAL, result.status);
	EXPECT_LT(result.steps, 10000 * count);
}

TEST(a_budget_that_runs_out_proves_nothing)
{
	TM_OPTS(tm_plan_opts, opts, .max_steps = 3000000);
	struct tm_plan_result result;

	make_hard_problem();
	result = plan(_metadata, HARD_COUNT, &opts);
	EXPECT_EQ(TM_PLAN_BEST_SO_FAR, result.status);
	EXPECT_LT(result.steps - opts.max_steps, 100000);
	opts.capacity = 2 * result.size;
	EXPECT_EQ(TM_PLAN_FITS, plan(_metadata, HARD_COUNT, &opts).status);
	opts.capacity = result.bound;
	EXPECT_FAILS(ENOSPC, "longer search",
		     tm_plan_solve(buffers, HARD_COUNT, &opts, offsets, &result));
	EXPECT_EQ(TM_PLAN_BEST_SO_FAR, result.status);
}

static uint64_t fingerprint(size_t count)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t state = offsets[i] << 32 ^ buffers[i].size << 12 ^
				 (uint64_t)buffers[i].lower;

		sum += random_next(&state);
	}
	return sum;
}

TEST(the_plan_depends_on_neither_order_nor_machine)
{
	/* A change to the solvers changes this. It must then be the same on every architecture. */
	const uint64_t expected = 14643082424184947523U;
	TM_OPTS(tm_plan_opts, opts, .max_steps = 20000000);
	uint64_t seed = 4;

	make_hard_problem();
	for (int round = 0; round < 2; round++) {
		plan(_metadata, HARD_COUNT, &opts);
		EXPECT_EQ(expected, fingerprint(HARD_COUNT));
		shuffle_buffers(buffers, HARD_COUNT, &seed);
	}
}

/* Layers of `outputs` buffers, a quarter of which skip up to `reach` layers. */
static void make_graph(size_t count, size_t outputs, uint64_t reach, uint64_t *seed)
{
	for (size_t i = 0; i < count; i++) {
		const int64_t layer = (int64_t)(i / outputs);
		const int64_t skip = random_below(seed, 4) ? 0 : (int64_t)random_below(seed, reach);

		buffers[i] = (struct tm_plan_buffer)LIVE(layer, layer + 2 + skip,
							 100 << random_below(seed, 9));
	}
}

TEST(a_long_graph_takes_one_sweep)
{
	TM_OPTS(tm_plan_opts, opts, .alignment = 64);
	struct tm_plan_result result;
	uint64_t seed = 1;

	make_graph(MOST, 1, 16, &seed);
	for (size_t i = 0; i < 300; i++)
		buffers[i * 50] = (struct tm_plan_buffer)LIVE(0, MOST, 1 + i);
	result = plan(_metadata, MOST, &opts);
	EXPECT_EQ(TM_PLAN_OPTIMAL, result.status);
	EXPECT_LT(result.steps, SWEEP_STEPS * MOST);
	/* Windows were needed, and add to the steps. */
	EXPECT_NE(0, result.steps % MOST);
	/* Room to spare is not spread over. */
	opts.capacity = 4 * result.size;
	EXPECT_EQ(result.size, plan(_metadata, MOST, &opts).size);
}

/* Largest first does not reach the peak here, and a skyline of the whole would cost ten times more. */
TEST(a_skyline_is_kept_to_the_crowded_moments)
{
	uint64_t seed = 5;
	struct tm_plan_result result;

	make_graph(MOST, 1, 100, &seed);
	buffers[0].upper = MOST;
	result = plan(_metadata, MOST, NULL);
	EXPECT_EQ(TM_PLAN_OPTIMAL, result.status);
	EXPECT_LT(result.steps, 4 * SWEEP_STEPS * MOST);
}

TEST(the_order_of_tied_births_does_not_choose_the_solver)
{
	const size_t count = 151;
	uint64_t expected = 0;

	for (size_t round = 0; round < 2; round++) {
		for (size_t i = 0; i < count; i++)
			buffers[round ? count - 1 - i : i] = (struct tm_plan_buffer)LIVE(
				i == 150, i < 100 || i == 150 ? 2 : 1, 64 * (i % 150 % 100 + 1));
		plan(_metadata, count, NULL);
		expected = round ? expected : fingerprint(count);
		EXPECT_EQ(expected, fingerprint(count));
	}
}

TEST(sweeps_are_valid_and_ignore_the_order)
{
	size_t swept = 0;
	uint64_t seed = 6;

	for (size_t round = 0; round < test_rounds(600); round++) {
		TM_OPTS(tm_plan_opts, opts, .alignment = round % 5 * 12, .max_steps = 1);
		const size_t count = 1 + random_below(&seed, round % 8 ? 100 : 2000);
		const int64_t scale = 1 + (int64_t)random_below(&seed, 3);
		const uint64_t lasting = 2 + random_below(&seed, 400);
		struct tm_plan_result result;
		uint64_t expected;

		make_graph(count, 1 + round % 3, 2 << random_below(&seed, 6), &seed);
		for (size_t i = 0; i < count; i++) {
			buffers[i].lower *= scale;
			buffers[i].upper *= scale;
			buffers[i].size *= random_below(&seed, 30) != 0;
			if (!random_below(&seed, lasting))
				buffers[i].upper = INT64_MAX;
			if (round % 7 == 0 && buffers[i].size <= 400)
				buffers[i].alignment = buffers[i].size / 20;
		}
		result = plan(_metadata, count, &opts);
		swept += result.steps < SWEEP_STEPS * count;
		expected = fingerprint(count);
		shuffle_buffers(buffers, count, &seed);
		plan(_metadata, count, &opts);
		ASSERT_EQ(expected, fingerprint(count));
		/* With a fixed buffer, other code finds the bound. */
		buffers[count] = (struct tm_plan_buffer)LIVE(0, 0, 0, FIXED(0));
		ASSERT_EQ(plan(_metadata, count + 1, &opts).bound, result.bound);
	}
	EXPECT_GT(swept, test_rounds(600) / 10);
}

TEST(a_time_limit_ends_an_endless_search)
{
	TM_OPTS(tm_plan_opts, opts, .time_limit_ns = 50000000);
	const uint64_t start = monotonic_ns();

	make_hard_problem();
	EXPECT_EQ(TM_PLAN_BEST_SO_FAR, plan(_metadata, HARD_COUNT, &opts).status);
	EXPECT_GE(monotonic_ns() - start, opts.time_limit_ns);
}

static int stop_at_the_fifth(void *context, const struct tm_plan_result *so_far)
{
	struct tm_plan_result *slot = context;

	while (slot->steps)
		slot++;
	*slot = *so_far;
	return slot - (struct tm_plan_result *)context >= 4;
}

TEST(progress_is_reported_and_can_stop_the_search)
{
	struct tm_plan_result seen[8] = { 0 }, result;
	TM_OPTS(tm_plan_opts, opts, .progress = stop_at_the_fifth, .context = seen);

	make_hard_problem();
	result = plan(_metadata, HARD_COUNT, &opts);
	EXPECT_EQ(0, seen[5].steps);
	EXPECT_EQ(seen[4].steps, result.steps);
	EXPECT_EQ(seen[4].size, result.size);
	EXPECT_GE(seen[0].size, seen[4].size);
	EXPECT_LT(seen[0].steps, seen[4].steps);
}

/* Every movable buffer is too large for every gap, which would take a step for each pair. */
TEST(many_fixed_buffers_take_linear_work)
{
	TM_OPTS(tm_plan_opts, opts, .max_steps = 1);
	const size_t count = test_rounds(MOST);
	struct tm_plan_result result;

	for (uint32_t i = 0; i < count; i += 2) {
		buffers[i] = (struct tm_plan_buffer)LIVE(0, 1, 1, FIXED(i));
		buffers[i + 1] = (struct tm_plan_buffer)LIVE(0, 1, 2);
	}
	result = plan(_metadata, count, &opts);
	EXPECT_EQ(2 * count - 1, result.size);
	EXPECT_LT(result.steps, 5000 * count);
}

TEST(large_problems_with_every_feature)
{
	TM_OPTS(tm_plan_opts, opts, .max_steps = test_rounds(50000000));
	const size_t count = test_rounds(MOST);
	uint64_t seed = 5;

	for (uint32_t i = 0; i < count; i++) {
		buffers[i] = (struct tm_plan_buffer)LIVE(
			i, i + 1 + (int64_t)random_below(&seed, 200), random_below(&seed, 100000));
		buffers[i].alignment = 1 << random_below(&seed, 8);
		if (i % 10 == 9)
			buffers[i] = (struct tm_plan_buffer)LIVE(i, i + 5, buffers[i - 1].size / 2,
								 INSIDE(i - 1, 0));
	}
	plan(_metadata, count, &opts);
	for (size_t i = 0; i < count; i += 10) {
		buffers[i].placement = TM_PLAN_FIXED;
		buffers[i].offset = offsets[i];
	}
	plan(_metadata, count, &opts);
}

TEST_HARNESS_MAIN
