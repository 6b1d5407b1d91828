// SPDX-License-Identifier: GPL-2.0-only
/* Shareable blocks: what a receiver sees, and what becomes of a block that one still holds. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/common/allocators.h"
#include "tests/common/process.h"

#include "libtm/memory/node.h"
#include "uapi/tm.h"

static char *shareable(struct tm_allocator *allocator, size_t size, uint32_t flags)
{
	return tm_allocator_malloc_aligned(allocator, size, 0, TM_BLOCK_SHAREABLE | flags);
}

/* Whether a receiver finds this value in all of the dma-buf. */
static bool receiver_sees(int fd, uint8_t value)
{
	const size_t size = (size_t)lseek(fd, 0, SEEK_END);
	void *const view = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	const bool same = view != MAP_FAILED && all_bytes_are(view, size, value);

	munmap(view, size);
	return same;
}

TEST_F(backend, an_export_is_its_own_zeroed_pages_and_no_neighbours)
{
	const size_t page = (size_t)getpagesize();

	NEED_EXPORTS();
	for (int round = 0; round < 3; round++) {
		char *const old = tm_allocator_malloc(self->allocator, 16 * page), *block;
		uint64_t offset;
		int fd;

		memset(old, 0xee, 16 * page);
		ASSERT_OK(tm_allocator_free(self->allocator, old));
		block = shareable(self->allocator, page + 1, 0);
		ASSERT_NE(NULL, block);
		ASSERT_OK(tm_allocator_export(self->allocator, block + 100, TM_READ_WRITE, &fd,
					      &offset));
		EXPECT_EQ(100, offset);
		EXPECT_EQ(2 * page, (size_t)lseek(fd, 0, SEEK_END));
		EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
		EXPECT_TRUE(receiver_sees(fd, 0));
		memset(block, 0x55, 2 * page);
		EXPECT_TRUE(receiver_sees(fd, 0x55));
		close(fd);
		ASSERT_OK(tm_allocator_free(self->allocator, block));
	}
}

TEST_F(backend, only_a_shareable_block_is_exported_and_always_as_one_dma_buf)
{
	char *const plain = tm_allocator_malloc(self->allocator, MIB), *block;
	struct stat first, second;
	struct tm_block found;
	int fds[2];

	EXPECT_FAILS(EINVAL, "TM_BLOCK_SHAREABLE",
		     tm_allocator_export(self->allocator, plain, TM_READ_WRITE, &fds[0], NULL));
	ASSERT_OK(tm_allocator_free(self->allocator, plain));
	NEED_EXPORTS();
	self->opts.flags = TM_MEMORY_SHAREABLE;
	REMAKE_ALLOCATOR();
	block = tm_allocator_malloc(self->allocator, 1);
	ASSERT_OK(tm_allocator_find(self->allocator, block + 9, &found));
	EXPECT_TRUE(found.shareable);
	for (int i = 0; i < 2; i++)
		ASSERT_OK(
			tm_allocator_export(self->allocator, block, TM_READ_WRITE, &fds[i], NULL));
	ASSERT_EQ(0, fstat(fds[0], &first) | fstat(fds[1], &second));
	EXPECT_NE(fds[0], fds[1]);
	EXPECT_EQ(first.st_ino, second.st_ino);
	EXPECT_REFUSED(EBUSY, "cannot move", tm_allocator_realloc(self->allocator, block, MIB));
	close(fds[0]);
	close(fds[1]);
	if (self->capabilities & TM_CAN_EXPORT_READ_ONLY) {
		ASSERT_OK(tm_allocator_export(self->allocator, block, TM_READ, &fds[0], NULL));
		EXPECT_EQ(MAP_FAILED, mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fds[0], 0));
		close(fds[0]);
	} else {
		EXPECT_FAILS(ENOTSUP, "read-only",
			     tm_allocator_export(self->allocator, block, TM_READ, &fds[0], NULL));
	}
	ASSERT_OK(tm_allocator_free(self->allocator, block));
}

TEST_F(backend, a_freed_block_is_never_reused_under_its_importer)
{
	char *block;
	int fd;

	NEED_EXPORTS();
	block = shareable(self->allocator, MIB, 0);
	memset(block, 0x11, MIB);
	ASSERT_OK(tm_allocator_export(self->allocator, block, TM_READ_WRITE, &fd, NULL));
	ASSERT_OK(tm_allocator_free(self->allocator, block));
	EXPECT_EQ(variant->id == TM_BACKEND_TM ? MIB : 0, stats_of(self->allocator).set_aside);
	for (int i = 0; i < 6; i++) {
		block = i % 2 ? tm_allocator_malloc(self->allocator, MIB) :
				shareable(self->allocator, MIB, TM_BLOCK_KEEP_OLD_DATA);
		memset(block, 0x22, MIB);
		ASSERT_OK(tm_allocator_free(self->allocator, block));
		if (i == 3)
			ASSERT_OK(tm_allocator_trim(self->allocator));
	}
	EXPECT_TRUE(receiver_sees(fd, 0x11));
	close(fd);
	/* It is asked about again as the program carries on. */
	for (int i = 0; i < 600; i++)
		ASSERT_OK(tm_allocator_free(self->allocator,
					    tm_allocator_malloc(self->allocator, 1)));
	EXPECT_EQ(0, stats_of(self->allocator).set_aside);
}

TEST_F(backend, an_export_outlives_its_allocator)
{
	char *block;
	int fd;

	NEED_EXPORTS();
	block = shareable(self->allocator, 64 * KIB, 0);
	memset(block, 0x33, 64 * KIB);
	ASSERT_OK(tm_allocator_export(self->allocator, block, TM_READ_WRITE, &fd, NULL));
	ASSERT_OK(tm_allocator_free(self->allocator, block));
	REMAKE_ALLOCATOR();
	EXPECT_TRUE(receiver_sees(fd, 0x33));
	close(fd);
}

TEST_F(backend, with_64_fds_there_can_be_10000_blocks_and_a_failed_export_leaks_none)
{
	static char *blocks[10000];
	const struct rlimit few = { 64, 64 };
	/* Each shareable block of a dma-heap is an fd. */
	const uint32_t flags = self->capabilities & TM_CAN_EXPORT &&
					       variant->id != TM_BACKEND_DMA_HEAP ?
				       TM_BLOCK_SHAREABLE :
				       0;
	int fds[64], exported = 0, err = 0;
	size_t before;

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &few));
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		blocks[i] = tm_allocator_malloc_aligned(self->allocator, 100, 0, flags);
		ASSERT_NE(NULL, blocks[i]);
	}
	before = count_open_fds();
	while (flags && !(err = tm_allocator_export(self->allocator, blocks[exported],
						    TM_READ_WRITE, &fds[exported], NULL)))
		exported++;
	EXPECT_EQ(flags ? -EMFILE : 0, err);
	while (exported)
		close(fds[--exported]);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
	EXPECT_EQ(before, count_open_fds());
}

static int export_cycle(struct tm_allocator *allocator, size_t size)
{
	char *const block = shareable(allocator, size, TM_BLOCK_KEEP_OLD_DATA);
	int fd;

	return !block || tm_allocator_export(allocator, block, TM_READ_WRITE, &fd, NULL) ||
	       close(fd) || tm_allocator_free(allocator, block);
}

static struct tm_ioc_usage usage_of_this_process(void)
{
	struct tm_ioc_usage usage = { .struct_size = sizeof(usage), .scope = TM_USAGE_OPEN };

	if (tmi_node_exists() && tmi_ioctl(tmi_node_fd(), TM_IOC_USAGE, &usage))
		abort();
	return usage;
}

TEST_F(backend, export_cycles_leave_fds_mappings_and_the_modules_counters_as_they_were)
{
	const size_t cycles = variant->id == TM_BACKEND_TM ? 10000 : test_rounds(10000);
	struct tm_ioc_usage before, after;
	size_t fds, mappings;

	NEED_EXPORTS();
	ASSERT_OK(export_cycle(self->allocator, 1) || tm_allocator_trim(self->allocator));
	before = usage_of_this_process();
	fds = count_open_fds();
	mappings = count_memory_mappings();
	for (size_t i = 0; i < cycles; i++)
		ASSERT_OK(export_cycle(self->allocator, 1 + i % 5 * 4096));
	ASSERT_OK(tm_allocator_trim(self->allocator));
	after = usage_of_this_process();
	EXPECT_EQ(fds, count_open_fds());
	EXPECT_EQ(mappings, count_memory_mappings());
	EXPECT_EQ(0, memcmp(&before, &after, sizeof(before)));
}

struct traced {
	struct tm_allocator_opts opts;
	struct tm_allocator *allocator;
};

static int one_cycle(void *context)
{
	return export_cycle(((struct traced *)context)->allocator, 6 * MIB);
}

static int first_cycle(void *context)
{
	struct traced *const traced = context;

	return tm_allocator_create(&traced->opts, &traced->allocator) || one_cycle(context);
}

TEST(a_warm_export_is_one_system_call_and_its_free_another)
{
	struct traced traced = { .opts.struct_size = sizeof(traced.opts) };

	if (!tmi_node_exists())
		SKIP(return, "needs the module");
	/* The third is the caller's own close(). */
	EXPECT_EQ(3, count_system_calls(first_cycle, one_cycle, &traced));
}

static int small_cycle(void *context)
{
	return export_cycle(((struct traced *)context)->allocator, 4096);
}

static sem_t has_cache;

static void *get_a_cache_and_idle(void *allocator)
{
	tm_allocator_free(allocator, tm_allocator_malloc(allocator, 64));
	sem_post(&has_cache);
	pause();
	return NULL;
}

static int small_cycle_beside_a_thread(void *context)
{
	struct traced *const traced = context;
	pthread_t thread;

	return tm_allocator_create(&traced->opts, &traced->allocator) ||
	       sem_init(&has_cache, 0, 0) ||
	       pthread_create(&thread, NULL, get_a_cache_and_idle, traced->allocator) ||
	       sem_wait(&has_cache) || small_cycle(context);
}

TEST(a_block_that_cannot_be_kept_goes_without_interrupting_other_threads)
{
	struct traced traced = { .opts = { .struct_size = sizeof(traced.opts), .cache_limit = 1 } };

	if (!tmi_node_exists())
		SKIP(return, "needs the module");
	/* Commit, export, close, reclaim and decommit, and no membarrier(). */
	EXPECT_EQ(5, count_system_calls(small_cycle_beside_a_thread, small_cycle, &traced));
}

TEST_HARNESS_MAIN
