// SPDX-License-Identifier: GPL-2.0-only
/* Sweeps the planner, conversion and preprocessing. See tests/common/sweep.h. */
#include "tests/common/random.h"
#include "tests/common/sweep.h"
#include "tests/common/tensors.h"

#include "libtm/base/util.h"

#define BUFFERS 24
/* Enough for a second thread. */
#define HEIGHT 128
#define WIDTH 160
#define VALUES (3 * HEIGHT * WIDTH)

struct problem {
	struct tm_plan_buffer buffers[BUFFERS];
	struct tm_plan_opts opts;
	uint64_t offsets[BUFFERS];
};

/* The same buffers and steps give the same plan, whatever the memory at hand. */
SWEEP_JOB(plan)
{
	const struct problem *const problem = context;
	uint64_t offsets[BUFFERS] = { 0 };

	STEP(tm_plan_solve(problem->buffers, BUFFERS, &problem->opts, offsets, NULL));
	ALWAYS(sweep_goes_on() ? !memcmp(offsets, problem->offsets, sizeof(offsets)) :
				 all_bytes_are(offsets, sizeof(offsets), 0));
	STEP(tm_plan_validate(problem->buffers, BUFFERS, &problem->opts, offsets));
}

static void make_problem(struct problem *problem, uint64_t *seed)
{
	for (size_t i = 0; i < BUFFERS; i++) {
		const int64_t lower = (int64_t)random_below(seed, 12);

		problem->buffers[i] = (struct tm_plan_buffer){
			.lower = lower,
			.upper = lower + 1 + (int64_t)random_below(seed, 6),
			.size = 1 + random_below(seed, 100),
			.alignment = 1 << random_below(seed, 4),
		};
	}
	problem->buffers[0].placement = TM_PLAN_FIXED;
	problem->buffers[1] = problem->buffers[2];
	problem->buffers[1].placement = TM_PLAN_ALIAS;
	problem->buffers[1].parent = 2;
}

TEST(planning_for_the_least_and_for_a_capacity)
{
	struct problem problem = { .opts = { sizeof(problem.opts), .max_steps = 300000 } };
	TM_OPTS(tm_plan_result, result);
	uint64_t seed = 1;

	make_problem(&problem, &seed);
	ASSERT_OK(tm_plan_solve(problem.buffers, BUFFERS, &problem.opts, problem.offsets, &result));
	/* Greedy plans alone did not settle it. */
	ASSERT_LT(problem.opts.max_steps / 2, result.steps);
	EXPECT_TRUE(sweep(NULL, plan, &problem));

	problem.opts.capacity = result.size;
	problem.opts.max_steps *= 10;
	ASSERT_OK(tm_plan_solve(problem.buffers, BUFFERS, &problem.opts, problem.offsets, NULL));
	EXPECT_TRUE(sweep(NULL, plan, &problem));
}

TEST(planning_by_a_sweep_and_a_window)
{
	struct problem problem = { .opts = { sizeof(problem.opts) } };
	uint64_t seed = 1;

	for (int round = 0; round < 8; round++) {
		make_problem(&problem, &seed);
		problem.buffers[0].placement = TM_PLAN_ANYWHERE;
		problem.opts.alignment = 8;
		problem.opts.max_steps = 1;
		ASSERT_OK(tm_plan_solve(problem.buffers, BUFFERS, &problem.opts, problem.offsets,
					NULL));
		EXPECT_TRUE(sweep(NULL, plan, &problem));
	}
}

FIXTURE(picture)
{
	struct tm_frame_desc frame;
	struct tm_desc from, to;
	uint8_t pixels[VALUES];
	float expected[VALUES], values[VALUES];
};

FIXTURE_SETUP(picture)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < VALUES; i++)
		self->pixels[i] = (uint8_t)random_below(&seed, 256);
	ASSERT_OK(tm_frame_desc_init(&self->frame, TM_PIXEL_NV12, 200, 150));
	self->frame.matrix = TM_MATRIX_BT709;
	self->frame.range = TM_RANGE_LIMITED;
	self->from = DESC(TM_U8, TM_NHWC, 1, HEIGHT, WIDTH, 3);
	self->to = DESC(TM_F32, TM_NCHW, 1, 3, HEIGHT, WIDTH);
}

FIXTURE_TEARDOWN(picture)
{
}

/* It also clears them, for the next step. */
static bool has_expected_values(FIXTURE_DATA(picture) * self)
{
	const bool same =
		!memcmp((void *)self->values, (void *)self->expected, sizeof(self->values));

	memset(self->values, 0, sizeof(self->values));
	return same;
}

static const float scales[] = { 1, 2, 3 };

SWEEP_JOB(convert)
{
	const TM_OPTS(tm_convert_opts, opts, .scale = scales, .channels = 3, .threads = 2);
	FIXTURE_DATA(picture) *const self = context;
	struct tm_conversion *conversion = NULL;

	STEP(tm_convert(&self->from, self->pixels, &self->to, self->values, &opts));
	CHECK(has_expected_values(self));
	STEP(tm_conversion_create(&self->from, &self->to, &opts, &conversion));
	STEP(tm_conversion_run(conversion, self->pixels, self->values));
	CHECK(has_expected_values(self));
	tm_conversion_destroy(conversion);
}

TEST_F(picture, conversion_on_threads)
{
	const TM_OPTS(tm_convert_opts, opts, .scale = scales, .channels = 3);

	ASSERT_OK(tm_convert(&self->from, self->pixels, &self->to, self->expected, &opts));
	EXPECT_TRUE(sweep_first_use(convert, self));
	EXPECT_TRUE(sweep(NULL, convert, self));
}

SWEEP_JOB(preprocess)
{
	const TM_OPTS(tm_preprocess_opts, opts, .fit = TM_FIT_LETTERBOX, .threads = 2);
	FIXTURE_DATA(picture) *const self = context;
	struct tm_preprocessor *preprocessor = NULL;

	STEP(tm_preprocessor_create(&self->frame, &self->to, &opts, &preprocessor));
	STEP(tm_preprocessor_run(preprocessor, (const void *[]){ self->pixels }, self->values));
	CHECK(has_expected_values(self));
	tm_preprocessor_destroy(preprocessor);
}

TEST_F(picture, preprocessing_on_threads)
{
	const TM_OPTS(tm_preprocess_opts, opts, .fit = TM_FIT_LETTERBOX);
	struct tm_preprocessor *preprocessor;

	ASSERT_OK(tm_preprocessor_create(&self->frame, &self->to, &opts, &preprocessor));
	ASSERT_OK(tm_preprocessor_run(preprocessor, (const void *[]){ self->pixels },
				      self->expected));
	tm_preprocessor_destroy(preprocessor);
	EXPECT_TRUE(sweep_first_use(preprocess, self));
	EXPECT_TRUE(sweep(NULL, preprocess, self));
}

TEST_F(picture, what_is_prepared_runs_without_any_call_that_could_fail)
{
	struct tm_preprocessor *preprocessor;
	struct tm_conversion *conversion;

	ASSERT_OK(tm_preprocessor_create(&self->frame, &self->to, NULL, &preprocessor));
	ASSERT_OK(tm_conversion_create(&self->from, &self->to, NULL, &conversion));
	faults_arm(0, true);
	EXPECT_EQ(0, tm_preprocessor_run(preprocessor, (const void *[]){ self->pixels },
					 self->values));
	EXPECT_EQ(0, tm_conversion_run(conversion, self->pixels, self->values));
	faults_disarm();
	EXPECT_EQ(NULL, faults_struck());
	tm_conversion_destroy(conversion);
	tm_preprocessor_destroy(preprocessor);
}

TEST_HARNESS_MAIN
