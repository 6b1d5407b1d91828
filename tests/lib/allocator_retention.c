// SPDX-License-Identifier: GPL-2.0-only
/* How much the allocator holds, what it does at a limit, and that warm calls stay in userspace. */
#include "tests/common/allocators.h"
#include "tests/common/process.h"
#include "tests/common/random.h"

static int cycle(struct tm_allocator *allocator, size_t size)
{
	void *const block = tm_allocator_malloc(allocator, size);

	return block ? tm_allocator_free(allocator, block) : -errno;
}

TEST_F(backend, after_one_large_input_and_many_small_the_memory_is_back)
{
	for (size_t large = 16 * MIB; large <= 64 * MIB; large *= 4) {
		REMAKE_ALLOCATOR();
		ASSERT_OK(cycle(self->allocator, large));
		EXPECT_GE(stats_of(self->allocator).committed, large);
		for (int i = 0; i < 2000; i++)
			ASSERT_OK(cycle(self->allocator, 100 * KIB));
		EXPECT_LE(stats_of(self->allocator).committed, 2 * MIB);
	}
}

TEST_F(backend, the_cache_limit_holds_after_every_free)
{
	void *blocks[64];

	self->opts.cache_limit = 2 * MIB;
	REMAKE_ALLOCATOR();
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = tm_allocator_malloc(self->allocator, 50 * KIB + i * 8 * KIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		ASSERT_OK(tm_allocator_free(self->allocator, blocks[i * 7 % ARRAY_SIZE(blocks)]));
		EXPECT_LE(stats_of(self->allocator).cached, 2 * MIB + 64 * KIB);
	}
	self->opts.cache_limit = 1;
	REMAKE_ALLOCATOR();
	ASSERT_OK(cycle(self->allocator, 100));
	ASSERT_OK(cycle(self->allocator, MIB));
	EXPECT_EQ(0, stats_of(self->allocator).committed);
}

TEST_F(backend, at_the_limit_caches_and_gaps_are_given_up_and_no_failure_lasts)
{
	void *blocks[14], *large;

	self->opts.limit = 8 * MIB;
	REMAKE_ALLOCATOR();
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = tm_allocator_malloc(self->allocator, 500 * KIB);
	EXPECT_REFUSED(ENOMEM, "`limit`", tm_allocator_malloc(self->allocator, 4 * MIB));
	EXPECT_REFUSED(ENOMEM, "`limit`", tm_allocator_malloc(self->allocator, 9 * MIB));
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i += 2)
		ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
	large = tm_allocator_malloc(self->allocator, 4 * MIB);
	ASSERT_NE(NULL, large) TH_LOG("%s", tm_error_message());
	ASSERT_OK(tm_allocator_free(self->allocator, large));
	for (size_t i = 1; i < ARRAY_SIZE(blocks); i += 2)
		ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
	/* Its class's size would pass the limit. */
	ASSERT_OK(cycle(self->allocator, 8 * MIB - 128 * KIB));
}

TEST_F(backend, surplus_that_scattered_blocks_pin_goes_when_they_do)
{
	static void *blocks[2048];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = tm_allocator_malloc(self->allocator, 2000);
	for (size_t every = 8; every <= 8 * ARRAY_SIZE(blocks); every *= ARRAY_SIZE(blocks)) {
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
			if (i % every) {
				ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
				blocks[i] = NULL;
			}
		}
		for (int i = 0; i < 3000; i++)
			ASSERT_OK(cycle(self->allocator, 100));
		EXPECT_EQ(every == 8, stats_of(self->allocator).committed > 3 * MIB);
	}
	ASSERT_OK(tm_allocator_free(self->allocator, blocks[0]));
}

struct loop {
	struct tm_allocator_opts opts;
	struct tm_allocator *allocator;
	int warm_up_rounds;
	int (*round)(struct loop *loop);
};

static int warm_up(void *context)
{
	struct loop *const loop = context;
	int err = tm_allocator_create(&loop->opts, &loop->allocator);

	for (int i = 0; i < loop->warm_up_rounds && !err; i++)
		err = loop->round(loop);
	return err;
}

static int run_rounds(void *context)
{
	struct loop *const loop = context;
	int err = 0;

	for (int i = 0; i < 10 && !err; i++)
		err = loop->round(loop);
	return err;
}

static int map_tensors(struct loop *loop)
{
	TM_OPTS(tm_tensor_opts, opts, .allocator = loop->allocator);
	int err = 0;

	for (int i = 0; i < 200 && !err; i++) {
		const int64_t size = (int64_t)50 << i % 18;
		struct tm_tensor *tensor = NULL;
		struct tm_desc desc;
		void *data;

		err = tm_desc_init(&desc, TM_U8, TM_PLAIN, 1, &size) ||
		      tm_tensor_create(&desc, &opts, &tensor) ||
		      tm_tensor_map(tensor, TM_WRITE, TM_FOREVER, &data) ||
		      tm_tensor_unmap(tensor) || cycle(loop->allocator, (size_t)size);
		tm_tensor_unref(tensor);
	}
	return err;
}

/* One large block in each round, and then thousands of small ones. */
static int long_cycle(struct loop *loop)
{
	int err = cycle(loop->allocator, 20 * MIB);

	for (int i = 0; i < 5000 && !err; i++)
		err = cycle(loop->allocator, 1000);
	return err;
}

static int trim_each_time(struct loop *loop)
{
	return cycle(loop->allocator, MIB) || tm_allocator_trim(loop->allocator);
}

TEST_F(backend, a_warm_loop_makes_no_system_call)
{
	struct loop loop = { .opts = self->opts, .warm_up_rounds = 1, .round = map_tensors };

	if (test_has_tag("sanitizer"))
		SKIP(return, "needs no sanitizer");
	if (test_has_tag("qemu-user"))
		SKIP(return, "needs a real kernel");
	EXPECT_EQ(0, count_system_calls(warm_up, run_rounds, &loop));
	loop.warm_up_rounds = 2;
	loop.round = long_cycle;
	EXPECT_EQ(0, count_system_calls(warm_up, run_rounds, &loop));
	loop.round = trim_each_time;
	EXPECT_LE(20, count_system_calls(warm_up, run_rounds, &loop));
}

TEST_HARNESS_MAIN
