// SPDX-License-Identifier: GPL-2.0-only
/* Each of the allocator's calls, and its answer to bad input. */
#include <limits.h>
#include <sys/resource.h>

#include "tests/common/allocators.h"
#include "tests/common/process.h"

static const size_t sizes[] = { 0,    1,    63,	   64,	   65,	    1000,     4095,	   4096,
				4097, 5523, 65536, 602112, 3 * MIB, 32 * MIB, 32 * MIB + 1 };

__attribute__((no_sanitize("address"))) static unsigned int read_past(const char *end)
{
	unsigned int sum = 0;

	for (int i = 0; i < 64; i++)
		sum += ((const volatile unsigned char *)end)[i];
	return sum;
}

TEST_F(backend, blocks_are_aligned_distinct_and_readable_past_their_end)
{
	char *blocks[ARRAY_SIZE(sizes)];
	size_t usable[ARRAY_SIZE(sizes)];

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		blocks[i] = tm_allocator_malloc(self->allocator, sizes[i]);
		ASSERT_NE(NULL, blocks[i]);
		EXPECT_EQ(0, (uintptr_t)blocks[i] % 64);
		ASSERT_OK(tm_allocator_usable_size(self->allocator, blocks[i], &usable[i]));
		EXPECT_GE(usable[i], sizes[i]);
		EXPECT_LE(usable[i], sizes[i] + sizes[i] / 8 + 192);
		memset(blocks[i], (int)i + 1, usable[i]);
		read_past(blocks[i] + usable[i]);
	}
	for (size_t i = ARRAY_SIZE(sizes); i--;) {
		ASSERT_OK(tm_allocator_trim(self->allocator));
		read_past(blocks[i] + usable[i]);
		EXPECT_TRUE(all_bytes_are(blocks[i], usable[i], (uint8_t)(i + 1)));
		ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
	}
	ASSERT_OK(tm_allocator_trim(self->allocator));
	EXPECT_EQ(0, stats_of(self->allocator).committed);
}

TEST_F(backend, the_last_block_of_the_reserve_has_a_readable_tail_too)
{
	size_t usable;
	char *block;

	self->opts.reserve = MIB;
	REMAKE_ALLOCATOR();
	block = tm_allocator_malloc(self->allocator, MIB - 64);
	ASSERT_NE(NULL, block);
	ASSERT_OK(tm_allocator_usable_size(self->allocator, block, &usable));
	EXPECT_EQ(0, read_past(block + MIB));
	EXPECT_REFUSED(ENOMEM, "`reserve`", tm_allocator_malloc(self->allocator, 1));
	ASSERT_OK(tm_allocator_free(self->allocator, block));
}

TEST_F(backend, every_alignment_up_to_2_mib_is_given)
{
	for (size_t alignment = 1; alignment <= 2 * MIB; alignment *= 2) {
		void *blocks[9];

		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
			blocks[i] = tm_allocator_malloc_aligned(self->allocator, sizes[i],
								alignment, 0);
			ASSERT_NE(NULL, blocks[i]);
			EXPECT_EQ(0, (uintptr_t)blocks[i] % alignment);
		}
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
	}
	EXPECT_REFUSED(EINVAL, "power of two",
		       tm_allocator_malloc_aligned(self->allocator, 1, 48, 0));
	EXPECT_REFUSED(EINVAL, "2 MiB",
		       tm_allocator_malloc_aligned(self->allocator, 1, 4 * MIB, 0));
	EXPECT_REFUSED(EINVAL, "flags", tm_allocator_malloc_aligned(self->allocator, 1, 0, 1 << 9));
}

TEST_F(backend, the_allocators_own_alignment_holds_for_every_block)
{
	for (self->opts.alignment = 128; self->opts.alignment <= 16 * KIB;
	     self->opts.alignment *= 2) {
		void *blocks[24];

		REMAKE_ALLOCATOR();
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
			blocks[i] = tm_allocator_malloc(self->allocator, sizes[i % 12]);
			ASSERT_NE(NULL, blocks[i]);
			EXPECT_EQ(0, (uintptr_t)blocks[i] % self->opts.alignment);
		}
		ASSERT_OK(tm_allocator_validate(self->allocator));
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
	}
}

TEST_F(backend, calloc_zeroes_memory_that_was_used_before)
{
	for (size_t i = 0; i < 13; i++) {
		char *block = tm_allocator_malloc(self->allocator, sizes[i]);

		ASSERT_NE(NULL, block);
		memset(block, 0xff, sizes[i]);
		ASSERT_OK(tm_allocator_free(self->allocator, block));
		/* Part old and part new from the kernel, and then all old. */
		for (size_t times = 3; times; times -= 1 + (times == 3)) {
			block = tm_allocator_calloc(self->allocator, times, sizes[i]);
			ASSERT_NE(NULL, block);
			EXPECT_TRUE(all_bytes_are(block, times * sizes[i], 0));
			memset(block, 0xff, times * sizes[i]);
			ASSERT_OK(tm_allocator_free(self->allocator, block));
		}
	}
	EXPECT_REFUSED(EOVERFLOW, "overflow",
		       tm_allocator_calloc(self->allocator, SIZE_MAX / 2, 3));
}

TEST_F(backend, realloc_keeps_the_bytes_and_the_count)
{
	char *block = tm_allocator_realloc(self->allocator, NULL, 100);

	ASSERT_NE(NULL, block);
	memset(block, 7, 100);
	EXPECT_EQ(3, tm_allocator_set_refcount(self->allocator, block, 3));
	EXPECT_EQ(block, tm_allocator_realloc(self->allocator, block, 120));
	block = tm_allocator_realloc(self->allocator, block, MIB);
	ASSERT_NE(NULL, block);
	EXPECT_REFUSED(ENOMEM, "more than", tm_allocator_realloc(self->allocator, block, SIZE_MAX));
	block = tm_allocator_realloc(self->allocator, block, 100);
	ASSERT_NE(NULL, block);
	EXPECT_LT(stats_of(self->allocator).live, KIB);
	EXPECT_TRUE(all_bytes_are(block, 100, 7));
	EXPECT_EQ(3, tm_allocator_refcount(self->allocator, block));
	ASSERT_OK(tm_allocator_free(self->allocator, block));
}

TEST_F(backend, realloc_grows_into_free_memory_without_moving)
{
	char *block;

	ASSERT_OK(
		tm_allocator_free(self->allocator, tm_allocator_malloc(self->allocator, 40 * MIB)));
	block = tm_allocator_malloc(self->allocator, 10 * KIB);
	for (size_t size = 20 * KIB; size < 39 * MIB; size += size / 2) {
		ASSERT_EQ(block, tm_allocator_realloc(self->allocator, block, size));
		block[size - 1] = 1;
		ASSERT_OK(tm_allocator_validate(self->allocator));
	}
	ASSERT_OK(tm_allocator_free(self->allocator, block));
}

TEST_F(backend, rows_of_a_2d_block_are_aligned)
{
	size_t pitch, usable;
	void *block = tm_allocator_malloc_2d(self->allocator, 300, 7, TM_F16, &pitch);

	ASSERT_NE(NULL, block);
	EXPECT_EQ(640, pitch);
	ASSERT_OK(tm_allocator_usable_size(self->allocator, block, &usable));
	EXPECT_GE(usable, 7 * pitch);
	ASSERT_OK(tm_allocator_free(self->allocator, block));
	block = tm_allocator_malloc_2d(self->allocator, 129, 1, TM_I4, &pitch);
	EXPECT_EQ(128, pitch);
	ASSERT_OK(tm_allocator_free(self->allocator, block));
	EXPECT_REFUSED(EOVERFLOW, "overflow",
		       tm_allocator_malloc_2d(self->allocator, SIZE_MAX / 2, 8, TM_F32, &pitch));
	EXPECT_REFUSED(EINVAL, "type", tm_allocator_malloc_2d(self->allocator, 1, 1, 0, &pitch));
}

TEST_F(backend, a_count_starts_at_zero_and_never_frees)
{
	for (size_t i = 0; i < 2 * 13; i++) {
		char *const block = tm_allocator_malloc(self->allocator, sizes[i / 2]);
		char *const other = tm_allocator_malloc(self->allocator, sizes[i / 2]);

		EXPECT_EQ(0, tm_allocator_refcount(self->allocator, block));
		EXPECT_EQ(5, tm_allocator_inc_refcount(self->allocator, block, 5));
		EXPECT_EQ(0, tm_allocator_refcount(self->allocator, other));
		EXPECT_FAILS(ERANGE, "is 5", tm_allocator_dec_refcount(self->allocator, block, 6));
		EXPECT_FAILS(ERANGE, "is 5",
			     tm_allocator_inc_refcount(self->allocator, block, INT_MAX));
		EXPECT_FAILS(ERANGE, "-1", tm_allocator_set_refcount(self->allocator, block, -1));
		EXPECT_EQ(0, tm_allocator_dec_refcount(self->allocator, block, 5));
		EXPECT_EQ(9, tm_allocator_set_refcount(self->allocator, block, 9));
		ASSERT_OK(tm_allocator_free(self->allocator, other));
		ASSERT_OK(tm_allocator_free(self->allocator, block));
		EXPECT_FAILS(EINVAL, "freed", tm_allocator_refcount(self->allocator, block));
	}
}

TEST_F(backend, a_bad_free_changes_nothing)
{
	char on_stack[128];

	EXPECT_EQ(0, tm_allocator_free(self->allocator, NULL));
	EXPECT_FAILS(EINVAL, "not this allocator's", tm_allocator_free(self->allocator, on_stack));
	EXPECT_FAILS(EINVAL, "NULL", tm_allocator_free(NULL, on_stack));
	EXPECT_REFUSED(EINVAL, "NULL", tm_allocator_malloc(NULL, 1));
	for (size_t i = 4; i < ARRAY_SIZE(sizes); i++) {
		char *const block = tm_allocator_malloc(self->allocator, sizes[i]);
		const uint64_t live = stats_of(self->allocator).live;

		EXPECT_FAILS(EINVAL, "1 bytes into", tm_allocator_free(self->allocator, block + 1));
		EXPECT_FAILS(EINVAL, "64 bytes into",
			     tm_allocator_free(self->allocator, block + 64));
		EXPECT_EQ(live, stats_of(self->allocator).live);
		ASSERT_OK(tm_allocator_free(self->allocator, block));
		EXPECT_FAILS(EINVAL, "freed already", tm_allocator_free(self->allocator, block));
		ASSERT_OK(tm_allocator_validate(self->allocator));
	}
}

TEST_F(backend, any_interior_pointer_finds_its_block)
{
	char *blocks[ARRAY_SIZE(sizes)];
	struct tm_block found;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		blocks[i] = tm_allocator_malloc(self->allocator, sizes[i]);
	for (size_t i = 1; i < ARRAY_SIZE(sizes); i++) {
		for (size_t step = 0; step <= 50; step++) {
			const size_t offset = (uint64_t)(sizes[i] - 1) * step / 50;

			ASSERT_OK(tm_allocator_find(self->allocator, blocks[i] + offset, &found));
			ASSERT_EQ(blocks[i], found.data);
			EXPECT_EQ(offset, found.offset);
			EXPECT_FALSE(found.shareable);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		EXPECT_EQ(blocks[i], tm_allocator_prepare(self->allocator, blocks[i], TM_NO_WAIT));
		ASSERT_OK(tm_allocator_free(self->allocator, blocks[i]));
		EXPECT_FAILS(EINVAL, "not in a live",
			     tm_allocator_find(self->allocator, blocks[i] + sizes[i] / 2, &found));
	}
}

TEST_F(backend, statistics_add_up_and_catch_a_peak_served_from_the_cache)
{
	void *const small = tm_allocator_malloc(self->allocator, MIB - 64);
	struct tm_allocator_stats stats;
	void *both[2];

	ASSERT_OK(tm_allocator_free(self->allocator, small));
	ASSERT_OK(tm_allocator_free(self->allocator,
				    tm_allocator_malloc(self->allocator, 64 * KIB - 64)));
	both[0] = tm_allocator_malloc(self->allocator, MIB - 64);
	both[1] = tm_allocator_malloc(self->allocator, 64 * KIB - 64);
	ASSERT_OK(tm_allocator_free(self->allocator, both[0]));
	stats = stats_of(self->allocator);
	EXPECT_EQ(64 * KIB, stats.live);
	EXPECT_EQ(MIB + 64 * KIB, stats.peak);
	EXPECT_GE(stats.cached, MIB);
	EXPECT_EQ(stats.committed, stats.live + stats.cached);
	EXPECT_EQ(stats.committed, stats.peak_committed);
	ASSERT_OK(tm_allocator_free(self->allocator, both[1]));
}

TEST_F(backend, live_blocks_outlive_destroy_and_then_nothing_is_left)
{
	struct tm_allocator *allocator;
	size_t fds;
	char *block;

	ASSERT_OK(tm_allocator_free(self->allocator, tm_allocator_malloc(self->allocator, 1)));
	fds = count_open_fds();
	ASSERT_OK(tm_allocator_create(&self->opts, &allocator));
	block = tm_allocator_malloc(allocator, MIB);
	tm_allocator_destroy(allocator);
	memset(block, 1, MIB);
	EXPECT_EQ(fds + 1, count_open_fds());
	ASSERT_OK(tm_allocator_free(allocator, block));
	EXPECT_EQ(fds, count_open_fds());
}

TEST(wrong_options_are_named)
{
	struct tm_allocator *allocator = NULL;
	const struct {
		struct tm_allocator_opts opts;
		int error;
		const char *words;
	} cases[] = {
		{ { .alignment = 96 }, EINVAL, "alignment 96" },
		{ { .flags = 1 << 20 }, EINVAL, "flags" },
		{ { .backend = TM_BACKEND_CUSTOM }, EINVAL, "backend" },
		{ { .flags = TM_MEMORY_CONTIGUOUS }, EINVAL, "`reserve`" },
		{ { .reserve = UINT64_MAX }, ENOMEM, "address space" },
		{ { .backend = TM_BACKEND_MEMFD, .heap = "system" }, EINVAL, "heap" },
		{ { .heap = "../tm" }, EINVAL, "not the name" },
		{ { .heap = "no such heap" }, ENOENT, "no such heap" },
		{ { .backend = TM_BACKEND_MEMFD, .address_limit = 1ULL << 32 },
		  ENOTSUP,
		  "address limit" },
		{ { .backend = TM_BACKEND_MEMFD, .flags = TM_MEMORY_CONTIGUOUS, .reserve = MIB },
		  ENOTSUP,
		  "contiguous" },
		{ { .backend = TM_BACKEND_MEMFD, .flags = TM_MEMORY_WRITE_COMBINED, .reserve = MIB },
		  ENOTSUP,
		  "write-combined" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct tm_allocator_opts opts = cases[i].opts;

		opts.struct_size = sizeof(opts);
		EXPECT_FAILS(cases[i].error, cases[i].words,
			     tm_allocator_create(&opts, &allocator));
	}
	EXPECT_EQ(NULL, allocator);
}

TEST(the_default_backend_is_the_module_where_there_is_one)
{
	struct tm_allocator_info info = { .struct_size = sizeof(info) };
	const bool have_module = !access("/dev/tm", F_OK);
	TM_OPTS(tm_allocator_opts, opts, .backend = TM_BACKEND_TM);
	struct tm_allocator *allocator, *again;

	ASSERT_OK(tm_allocator_default(&allocator));
	ASSERT_OK(tm_allocator_default(&again));
	EXPECT_EQ(allocator, again);
	ASSERT_OK(tm_allocator_info(allocator, &info));
	EXPECT_STREQ(have_module ? "tm" : "memfd", tm_backend_name(info.backend));
	if (!have_module)
		EXPECT_FAILS(ENOENT, "modprobe tm", tm_allocator_create(&opts, &allocator));
	if (!(info.capabilities & TM_CAN_EXPORT))
		EXPECT_REFUSED(ENOTSUP, "modprobe tm",
			       tm_allocator_malloc_aligned(allocator, 1, 0, TM_BLOCK_SHAREABLE));
}

struct counts {
	int blocks, prepared, destroyed;
	size_t misalign;
};

static void *counted_alloc(void *context, size_t size, size_t alignment)
{
	struct counts *const counts = context;
	void *block;

	if (size > MIB || posix_memalign(&block, alignment, size + counts->misalign))
		return NULL;
	counts->blocks++;
	return (char *)memset(block, 0xff, size) + counts->misalign;
}

static void counted_free(void *context, void *ptr, size_t size)
{
	struct counts *const counts = context;

	memset(ptr, 0, size);
	counts->blocks--;
	free((char *)ptr - counts->misalign);
}

static int counted_prepare(void *context, void *ptr, size_t size)
{
	return ptr && size && ((struct counts *)context)->prepared++ ? -EIO : 0;
}

static void counted_destroy(void *context)
{
	((struct counts *)context)->destroyed++;
}

static void *as_told(void *context, size_t size, size_t alignment)
{
	(void)size;
	(void)alignment;
	return *(char **)context;
}

static void keep(void *context, void *ptr, size_t size)
{
	(void)context;
	(void)ptr;
	(void)size;
}

TEST(a_custom_allocators_blocks_start_afresh_and_may_not_overlap)
{
	const TM_OPTS(tm_allocator_ops, ops, .alloc = as_told, .free = keep);
	static _Alignas(64) char memory[1024];
	struct tm_allocator *allocator;
	char *next = memory;

	ASSERT_OK(tm_allocator_create_custom(&ops, &next, &allocator));
	for (int round = 0; round < 2; round++) {
		next = memory;
		ASSERT_EQ(next, tm_allocator_malloc(allocator, 256));
		EXPECT_EQ(1, tm_allocator_inc_refcount(allocator, memory, 1));
		next = memory + 128;
		EXPECT_REFUSED(EEXIST, "still in use", tm_allocator_malloc(allocator, 256));
		next = memory + 512;
		ASSERT_EQ(next, tm_allocator_malloc(allocator, 64));
		EXPECT_EQ(320, stats_of(allocator).live);
		ASSERT_OK(tm_allocator_free(allocator, memory));
		ASSERT_OK(tm_allocator_free(allocator, next));
	}
	tm_allocator_destroy(allocator);
}

TEST(a_custom_allocator_answers_the_same_calls)
{
	TM_OPTS(tm_allocator_ops, ops, .alloc = counted_alloc, .free = counted_free,
		.prepare = counted_prepare, .destroy = counted_destroy);
	struct counts counts = { 0 };
	struct tm_allocator *allocator;
	struct tm_block found;
	char *block;

	ASSERT_OK(tm_allocator_create_custom(&ops, &counts, &allocator));
	block = tm_allocator_calloc(allocator, 10, 100);
	ASSERT_NE(NULL, block);
	EXPECT_EQ(2, tm_allocator_inc_refcount(allocator, block, 2));
	block = tm_allocator_realloc(allocator, block, 5000);
	EXPECT_TRUE(all_bytes_are(block, 1000, 0));
	EXPECT_EQ(2, tm_allocator_refcount(allocator, block));
	ASSERT_OK(tm_allocator_find(allocator, block + 4999, &found));
	EXPECT_EQ(block, found.data);
	EXPECT_EQ(found.size, stats_of(allocator).live);
	EXPECT_EQ(block, tm_allocator_prepare(allocator, block, TM_FOREVER));
	EXPECT_REFUSED(EIO, "prepare", tm_allocator_prepare(allocator, block, TM_FOREVER));
	EXPECT_FAILS(EINVAL, "into a block", tm_allocator_free(allocator, block + 64));
	EXPECT_FAILS(EINVAL, "not in a live", tm_allocator_free(allocator, &counts));
	EXPECT_REFUSED(ENOMEM, "custom", tm_allocator_malloc(allocator, 2 * MIB));
	EXPECT_REFUSED(ENOTSUP, "shareable",
		       tm_allocator_malloc_aligned(allocator, 1, 0, TM_BLOCK_SHAREABLE));
	counts.misalign = 8;
	EXPECT_REFUSED(EINVAL, "not aligned", tm_allocator_malloc(allocator, 1));
	counts.misalign = 0;
	EXPECT_EQ(1, counts.blocks);

	tm_allocator_destroy(allocator);
	EXPECT_EQ(0, counts.destroyed);
	ASSERT_OK(tm_allocator_free(allocator, block));
	EXPECT_EQ(0, counts.blocks);
	EXPECT_EQ(1, counts.destroyed);
	ops.free = NULL;
	EXPECT_FAILS(EINVAL, "`free`", tm_allocator_create_custom(&ops, &counts, &allocator));
}

TEST_HARNESS_MAIN
