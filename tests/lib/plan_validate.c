// SPDX-License-Identifier: GPL-2.0-only
/* The validator on broken plans, and the checks of buffers that it shares with the planner. */
#include <libtm/plan.h>

#include "libtm/base/util.h"
#include "tests/common/random.h"
#include "tests/common/test.h"

#define COUNT 5

FIXTURE(plan)
{
	struct tm_plan_buffer buffers[COUNT];
	uint64_t offsets[COUNT];
	struct tm_plan_opts opts;
};

FIXTURE_SETUP(plan)
{
	*self = (FIXTURE_DATA(plan)){
		.buffers = { { .lower = 0, .upper = 4, .size = 100 },
			     { .lower = 4, .upper = 8, .size = 100, .alignment = 48 },
			     { .lower = 0,
			       .upper = 9,
			       .size = 20,
			       .placement = TM_PLAN_FIXED,
			       .offset = 100 },
			     { .lower = 6,
			       .upper = 9,
			       .size = 10,
			       .placement = TM_PLAN_ALIAS,
			       .parent = 1,
			       .offset = 90 },
			     { .lower = 8, .upper = 9, .size = 8 } },
		.offsets = { 0, 0, 100, 90, 120 },
		.opts = { .struct_size = sizeof(self->opts), .capacity = 128 },
	};
	ASSERT_OK(tm_plan_validate(self->buffers, COUNT, &self->opts, self->offsets));
}

FIXTURE_TEARDOWN(plan)
{
}

#define EXPECT_INVALID(error, words) \
	EXPECT_FAILS(error, words,   \
		     tm_plan_validate(self->buffers, COUNT, &self->opts, self->offsets))

/* Faults in the buffers stop the planner too. */
#define EXPECT_REFUSED(error, words)                                                         \
	do {                                                                                 \
		EXPECT_INVALID(error, words);                                                \
		EXPECT_FAILS(error, words,                                                   \
			     tm_plan_solve(self->buffers, COUNT, &self->opts, self->offsets, \
					   NULL));                                           \
	} while (0)

TEST_F(plan, one_byte_of_overlap)
{
	self->offsets[4] = 119;
	EXPECT_INVALID(EINVAL, "buffer 2 and buffer 4 both hold offset 119 at time 8");
}

TEST_F(plan, one_tick_of_overlap)
{
	self->buffers[0].upper++;
	EXPECT_INVALID(EINVAL, "buffer 0 and buffer 1 both hold offset 0 at time 4");
}

TEST_F(plan, an_alias_keeps_its_parent)
{
	self->offsets[4] = 0;
	EXPECT_INVALID(EINVAL, "buffer 1 and buffer 4");
	self->buffers[3].upper = 8;
	ASSERT_OK(tm_plan_validate(self->buffers, COUNT, NULL, self->offsets));
}

TEST_F(plan, misplaced)
{
	self->offsets[3]--;
	EXPECT_INVALID(EINVAL, "buffer 3 is not 90 bytes into buffer 1");
	self->offsets[2]++;
	EXPECT_INVALID(EINVAL, "buffer 2 is at 101 but was fixed at 100");
	self->offsets[1] = 16;
	EXPECT_INVALID(EINVAL, "alignment, 48");
	self->offsets[0] = UINT64_MAX - 50;
	EXPECT_INVALID(EINVAL, "buffer 0 ends past 2^64");
}

TEST_F(plan, past_the_capacity)
{
	self->opts.capacity--;
	EXPECT_INVALID(ENOSPC, "buffer 4 ends at 128");
}

TEST_F(plan, padding_takes_room)
{
	self->opts.alignment = 20;
	EXPECT_INVALID(ENOSPC, "buffer 4 ends at 140");
}

TEST_F(plan, lifetimes)
{
	self->buffers[4].upper = 8;
	EXPECT_REFUSED(EINVAL, "buffer 4 is never live");
	self->buffers[4].upper = 7;
	EXPECT_REFUSED(EINVAL, "buffer 4 is never live");
}

TEST_F(plan, fixed_buffers)
{
	self->buffers[4].placement = TM_PLAN_FIXED;
	self->buffers[4].offset = self->offsets[4] = 110;
	EXPECT_REFUSED(EINVAL, "buffer 2 and buffer 4 both hold offset 110");
	self->buffers[2].alignment = 64;
	EXPECT_REFUSED(EINVAL, "buffer 2 is fixed at 100, which is no multiple");
	self->buffers[0].placement = TM_PLAN_ALIAS + 1;
	EXPECT_REFUSED(EINVAL, "unknown placement");
}

TEST_F(plan, aliases)
{
	struct tm_plan_buffer *const alias = &self->buffers[3];

	alias->alignment = 4;
	EXPECT_REFUSED(EINVAL, "buffer 3 starts 90 bytes into buffer 1");
	alias->size++;
	EXPECT_REFUSED(EINVAL, "buffer 3 does not fit in its parent");
	alias->parent = COUNT;
	EXPECT_REFUSED(EINVAL, "does not exist");
	alias->parent = 3;
	alias->offset = 0;
	EXPECT_REFUSED(EINVAL, "buffer 3 is an alias of itself");
}

TEST_F(plan, limits)
{
	self->buffers[0].size = self->buffers[4].size = TM_PLAN_MAX_BYTES / 2;
	EXPECT_REFUSED(EOVERFLOW, "buffer 4");
	self->buffers[1].alignment = UINT64_MAX;
	EXPECT_REFUSED(EOVERFLOW, "buffer 1");
	self->buffers[0].size = UINT64_MAX;
	EXPECT_REFUSED(EOVERFLOW, "buffer 0");
	EXPECT_FAILS(E2BIG, "more than",
		     tm_plan_solve(self->buffers, TM_PLAN_MAX_BUFFERS + 1, NULL, self->offsets,
				   NULL));
	EXPECT_FAILS(EINVAL, "NULL", tm_plan_solve(self->buffers, COUNT, NULL, NULL, NULL));
	EXPECT_FAILS(EINVAL, "NULL", tm_plan_validate(NULL, COUNT, NULL, self->offsets));
}

TEST(agrees_with_painting_every_byte)
{
	size_t verdicts[2] = { 0 };
	uint64_t seed = 1;

	for (size_t round = 0; round < test_rounds(20000); round++) {
		struct tm_plan_buffer buffers[40] = { 0 };
		const size_t count = 2 + round % (ARRAY_SIZE(buffers) - 1);
		uint64_t offsets[ARRAY_SIZE(buffers)], painted[64] = { 0 };
		bool clash = false;

		for (size_t i = 0; i < count; i++) {
			const int64_t lower = (int64_t)random_below(&seed, 56);

			buffers[i].lower = lower - 30;
			buffers[i].upper = buffers[i].lower + 1 + (int64_t)random_below(&seed, 8);
			buffers[i].size = random_below(&seed, 6);
			offsets[i] = random_below(&seed, 56);
			for (int64_t time = lower; time < buffers[i].upper + 30; time++) {
				const uint64_t bytes = ((1ULL << buffers[i].size) - 1)
						       << offsets[i];

				clash |= (painted[time] & bytes) != 0;
				painted[time] |= bytes;
			}
		}
		ASSERT_EQ(clash ? -EINVAL : 0, tm_plan_validate(buffers, count, NULL, offsets));
		verdicts[clash]++;
	}
	EXPECT_GT(MIN(verdicts[0], verdicts[1]), MAX(verdicts[0], verdicts[1]) / 4);
}

TEST_HARNESS_MAIN
