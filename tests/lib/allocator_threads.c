// SPDX-License-Identifier: GPL-2.0-only
/* Threads and forked children. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "tests/common/allocators.h"
#include "tests/common/process.h"
#include "tests/common/random.h"

#include "libtm/allocator/cache.h"

#define THREADS 4
#define SLOTS 64

struct shared {
	struct tm_allocator *allocator;
	uint64_t *_Atomic slots[SLOTS];
	void *counted;
	pthread_barrier_t barrier;
	_Atomic uint64_t next_seed;
	_Atomic int faults;
	size_t rounds;
};

/* A block starts with its length in words, and ends with the complement of that. */
static void check_and_free(struct shared *shared, uint64_t *block)
{
	if (block &&
	    (block[block[0] - 1] != ~block[0] || tm_allocator_free(shared->allocator, block)))
		shared->faults++;
}

static void *swap_blocks(void *context)
{
	struct shared *const shared = context;
	uint64_t random = ++shared->next_seed;

	/* One is like a thread that found every slot taken. */
	tmi_thread.asked_for_slot = random == 1;
	for (size_t i = 0; i < shared->rounds; i++) {
		const size_t words =
			2 + random_below(&random, (uint64_t)8 << random_below(&random, 13));
		uint64_t *const block = tm_allocator_malloc(shared->allocator, words * 8);
		const uint64_t choice = random_below(&random, 2000);

		if (!block ||
		    tm_allocator_inc_refcount(shared->allocator, shared->counted, 1) < 1) {
			shared->faults++;
			break;
		}
		block[0] = words;
		block[words - 1] = ~(uint64_t)words;
		if (choice < 200)
			shared->faults += tm_allocator_inc_refcount(shared->allocator, block, 1) !=
					  1;
		check_and_free(shared,
			       choice % 2 ?
				       block :
				       atomic_exchange(&shared->slots[random_below(&random, SLOTS)],
						       block));
		if (choice == 0)
			shared->faults += tm_allocator_trim(shared->allocator) != 0;
		if (choice == 1)
			shared->faults += tm_allocator_validate(shared->allocator) != 0;
	}
	return NULL;
}

TEST_F(backend, threads_free_each_others_blocks_while_others_trim)
{
	struct shared shared = { .allocator = self->allocator, .rounds = test_rounds(100000) };
	pthread_t threads[THREADS];

	shared.counted = tm_allocator_malloc(self->allocator, 1);
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, swap_blocks, &shared));
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	for (int i = 0; i < SLOTS; i++)
		check_and_free(&shared, shared.slots[i]);
	EXPECT_EQ(0, (int)shared.faults);
	EXPECT_EQ(THREADS * shared.rounds,
		  (size_t)tm_allocator_refcount(self->allocator, shared.counted));
	ASSERT_OK(tm_allocator_free(self->allocator, shared.counted));
}

static void *cache_a_block(void *context)
{
	struct shared *const shared = context;

	shared->slots[0] = tm_allocator_malloc(shared->allocator, 5 * MIB);
	shared->faults += tm_allocator_free(shared->allocator, shared->slots[0]) != 0;
	return NULL;
}

static void *cache_a_block_and_idle(void *context)
{
	struct shared *const shared = context;

	cache_a_block(shared);
	pthread_barrier_wait(&shared->barrier);
	pthread_barrier_wait(&shared->barrier);
	return NULL;
}

TEST_F(backend, a_thread_that_exits_strands_nothing)
{
	struct shared shared = { .allocator = self->allocator };
	pthread_t thread;

	/* More than there are slots for threads, so those must come back too. */
	for (int i = 0; i < 600; i++) {
		ASSERT_EQ(0, pthread_create(&thread, NULL, cache_a_block, &shared));
		ASSERT_EQ(0, pthread_join(thread, NULL));
	}
	EXPECT_EQ(0, (int)shared.faults);
	EXPECT_LT(stats_of(self->allocator).peak_committed, 7 * MIB);
}

static void *make_a_tensor(void *allocator)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = allocator);
	struct tm_tensor *tensor;
	struct tm_desc desc;

	/* With a cache, which then counts the tensor. */
	if (tm_allocator_free(allocator, tm_allocator_malloc(allocator, 1)) ||
	    tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(100)) ||
	    tm_tensor_create(&desc, &opts, &tensor))
		return NULL;
	return tensor;
}

TEST_F(backend, a_thread_does_not_inherit_the_counts_of_the_last_in_its_slot)
{
	const size_t fds = count_open_fds();
	struct tm_allocator *allocator;
	void *tensors[2];
	pthread_t thread;

	ASSERT_OK(tm_allocator_create(&self->opts, &allocator));
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		ASSERT_EQ(0, pthread_create(&thread, NULL, make_a_tensor, allocator));
		ASSERT_EQ(0, pthread_join(thread, &tensors[i]));
		ASSERT_NE(NULL, tensors[i]);
	}
	tm_allocator_destroy(allocator);
	tm_tensor_unref(tensors[0]);
	EXPECT_EQ(fds + 1, count_open_fds());
	tm_tensor_unref(tensors[1]);
	EXPECT_EQ(fds, count_open_fds());
}

TEST_F(backend, an_idle_threads_cache_is_taken_at_the_limit_and_at_destroy)
{
	struct shared shared = { 0 };
	pthread_t thread;
	void *block;

	self->opts.limit = 8 * MIB;
	ASSERT_OK(tm_allocator_create(&self->opts, &shared.allocator));
	pthread_barrier_init(&shared.barrier, NULL, 2);
	ASSERT_EQ(0, pthread_create(&thread, NULL, cache_a_block_and_idle, &shared));
	pthread_barrier_wait(&shared.barrier);
	EXPECT_FAILS(EINVAL, "freed already", tm_allocator_free(shared.allocator, shared.slots[0]));
	block = tm_allocator_malloc(shared.allocator, 7 * MIB);
	EXPECT_NE(NULL, block);
	EXPECT_EQ(0, tm_allocator_free(shared.allocator, block));
	tm_allocator_destroy(shared.allocator);
	pthread_barrier_wait(&shared.barrier);
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

static void *work_twice_and_idle(void *context)
{
	struct shared *const shared = context;

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < SLOTS; i++)
			shared->slots[i] = tm_allocator_malloc(shared->allocator, 250 * KIB);
		for (int i = 0; i < SLOTS; i++)
			shared->faults += tm_allocator_free(shared->allocator, shared->slots[i]) !=
					  0;
	}
	pthread_barrier_wait(&shared->barrier);
	pthread_barrier_wait(&shared->barrier);
	return NULL;
}

TEST_F(backend, an_idle_threads_cache_goes_back_without_being_asked)
{
	struct shared shared = { .allocator = self->allocator };
	pthread_t thread;

	pthread_barrier_init(&shared.barrier, NULL, 2);
	ASSERT_EQ(0, pthread_create(&thread, NULL, work_twice_and_idle, &shared));
	pthread_barrier_wait(&shared.barrier);
	for (int i = 0; i < 4000; i++)
		ASSERT_OK(tm_allocator_free(self->allocator,
					    tm_allocator_malloc(self->allocator, 100)));
	EXPECT_LT(stats_of(self->allocator).committed, 2 * MIB);
	pthread_barrier_wait(&shared.barrier);
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

static void *free_what_arrives(void *context)
{
	struct shared *const shared = context;

	for (size_t i = 0; i < shared->rounds; i++) {
		pthread_barrier_wait(&shared->barrier);
		shared->faults += tm_allocator_free(shared->allocator, shared->slots[i % 2]) != 0;
	}
	return NULL;
}

TEST_F(backend, a_consumer_does_not_hoard_its_producers_memory)
{
	struct shared shared = { .allocator = self->allocator, .rounds = 500 };
	pthread_t thread;

	pthread_barrier_init(&shared.barrier, NULL, 2);
	ASSERT_EQ(0, pthread_create(&thread, NULL, free_what_arrives, &shared));
	for (size_t i = 0; i < shared.rounds; i++) {
		shared.slots[i % 2] = tm_allocator_malloc(self->allocator, 200 * KIB);
		pthread_barrier_wait(&shared.barrier);
	}
	ASSERT_EQ(0, pthread_join(thread, NULL));
	EXPECT_EQ(0, (int)shared.faults);
	EXPECT_LT(stats_of(self->allocator).peak_committed, 2 * MIB);
}

/* The number of the first thing that is wrong, or 0. */
static int use_inherited(struct tm_allocator *allocator, const struct tm_allocator_opts *opts,
			 char *block, struct tm_tensor *tensor)
{
	const size_t fds = count_open_fds();
	struct tm_allocator *own;
	unsigned char resident;
	void *data;

	if (tm_allocator_malloc(allocator, 1000) || errno != ECHILD ||
	    !strstr(tm_error_message(), "parent"))
		return 1;
	if (tm_allocator_free(allocator, block) != -ECHILD ||
	    tm_allocator_usable_size(allocator, block, &(size_t){ 0 }) != -ECHILD ||
	    tm_allocator_realloc(allocator, block, 1001) || tm_allocator_trim(allocator) != -ECHILD)
		return 2;
	if (tm_tensor_map(tensor, TM_WRITE, TM_FOREVER, &data) != -ECHILD || tm_tensor_data(tensor))
		return 3;
	if (!mincore(block - (uintptr_t)block % getpagesize(), 1, &resident))
		return 4;
	tm_allocator_destroy(allocator);
	tm_tensor_unref(tensor);
	if (count_open_fds() != fds - 1)
		return 5;
	if (tm_allocator_create(opts, &own) || !tm_allocator_calloc(own, 1, MIB))
		return 6;
	return tm_allocator_default(&own) || !tm_allocator_calloc(own, 1, MIB) ? 7 : 0;
}

TEST_F(backend, a_forked_child_cannot_touch_its_parents_memory)
{
	char *const block = tm_allocator_malloc(self->allocator, 1000);
	struct tm_allocator *process_wide;
	struct tm_tensor *tensor;
	struct tm_desc desc;
	pid_t child;

	if (test_has_tag("qemu-user"))
		SKIP(goto out, "needs a real kernel");
	ASSERT_OK(tm_allocator_default(&process_wide));
	ASSERT_OK(tm_allocator_free(self->allocator, tm_allocator_malloc(self->allocator, 1000)));
	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(100000)));
	ASSERT_OK(tm_tensor_create(&desc, &self->tensor_opts, &tensor));
	memset(tm_tensor_mutable_data(tensor), 6, 100000);
	memset(block, 5, 1000);
	child = fork();
	if (!child)
		syscall(SYS_exit_group, use_inherited(self->allocator, &self->opts, block, tensor));
	EXPECT_EQ(0, wait_for_child(child));
	EXPECT_TRUE(all_bytes_are(block, 1000, 5));
	EXPECT_TRUE(all_bytes_are(tm_tensor_data(tensor), 100000, 6));
	tm_tensor_unref(tensor);
out:
	ASSERT_OK(tm_allocator_free(self->allocator, block));
}

TEST_HARNESS_MAIN
