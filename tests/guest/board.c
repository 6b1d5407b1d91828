// SPDX-License-Identifier: GPL-2.0-only
/* What a board has and lacks, as a user of the library meets it. */
#include <grp.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/common/random.h"
#include "tests/guest/accelerator.h"

#define CONTIGUOUS TM_MEMORY_CONTIGUOUS
#define GROUP 4242

TEST(without_cma_scattered_memory_is_plentiful_and_contiguous_says_why_not)
{
	const struct tm_system_info info = system_info();
	const bool has_cma = info.features & TM_SYSTEM_CMA;

	EXPECT_EQ(number_after(read_text("/proc/meminfo"), "CmaTotal:") > 0, has_cma);
	if (has_cma) {
		EXPECT_EQ(0, TRY_ALLOCATOR(.flags = CONTIGUOUS, .reserve = 8 * MIB));
		EXPECT_FAILS(EDQUOT, "max_contiguous_bytes",
			     TRY_ALLOCATOR(.flags = CONTIGUOUS, .reserve = 300 * MIB));
		return;
	}
	tm_tensor_unref(bytes_from(NULL, 256 * MIB, TM_TENSOR_SHAREABLE));
	EXPECT_FAILS(ENOMEM, "need CMA", TRY_ALLOCATOR(.flags = CONTIGUOUS, .reserve = 8 * MIB));
	EXPECT_FAILS(ENOMEM, "need CMA", TRY_ALLOCATOR(.flags = CONTIGUOUS, .reserve = 300 * MIB));
	EXPECT_EQ(0, TRY_ALLOCATOR(.flags = CONTIGUOUS, .reserve = info.largest_without_cma));
}

static __attribute__((noreturn)) void churn_page_cache(void)
{
	static char chunk[256 * KIB];
	const int fd = open(getenv("TM_TEST_DISK"), O_TMPFILE | O_RDWR, 0600);

	alarm(600);
	for (off_t at = 0; write(fd, chunk, sizeof(chunk)) > 0; at += sizeof(chunk))
		if (at % (64 * MIB) == 63 * MIB && (ftruncate(fd, 0) || lseek(fd, 0, SEEK_SET)))
			break;
	_exit(1);
}

static void use_set(struct tm_allocator *pool, size_t pool_size, size_t round)
{
	/* In 64ths of the pool. The second fits only if it is not placed around the first. */
	static const size_t sets[2][4] = { { 12, 12, 4, 12 }, { 20, 1, 40, 1 } };
	struct tm_tensor *tensors[4];

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		tensors[i] = bytes_from(pool, pool_size / 64 * sets[round % 2][i],
					i % 2 ? TM_TENSOR_SHAREABLE | TM_TENSOR_KEEP_OLD_DATA : 0);
	unref_all(tensors, ARRAY_SIZE(tensors));
}

TEST(two_sets_of_contiguous_buffers_alternate_under_page_cache_churn)
{
	const size_t size = system_info().features & TM_SYSTEM_CMA ? 8 * MIB : 2 * MIB;
	struct tm_allocator *pool = ALLOCATOR(.flags = CONTIGUOUS, .reserve = size);
	const pid_t churner = fork();

	if (!churner)
		churn_page_cache();
	for (size_t round = 0; round < 10000; round++)
		use_set(pool, size, round);
	/* And with each set's pool from the kernel, which has to move the page cache aside. */
	for (size_t round = 0; round < test_rounds(100); round++) {
		tm_allocator_destroy(pool);
		pool = ALLOCATOR(.flags = CONTIGUOUS, .reserve = size >> round % 2);
		use_set(pool, size >> round % 2, round);
	}
	tm_allocator_destroy(pool);
	kill(churner, SIGKILL);
	EXPECT_EQ(-SIGKILL, wait_for_child(churner));
}

static uint64_t end_on_the_bus(struct tm_tensor *tensor, struct tm_device *device)
{
	struct tm_segment segments[64];
	uint64_t end = 0;
	size_t count;

	must_work(tm_tensor_bus_segments(tensor, device, segments, ARRAY_SIZE(segments), &count));
	for (size_t i = 0; i < count; i++)
		if (segments[i].address + segments[i].size > end)
			end = segments[i].address + segments[i].size;
	return end;
}

TEST(memory_below_4_gib_stays_there_through_churn)
{
	struct tm_tensor *live[2][8] = { 0 };
	struct tm_allocator *allocators[2];
	uint64_t seed = 7, highest[2] = { 0 };
	struct tm_device *device;

	if (number_after(read_text("/proc/meminfo"), "MemTotal:") < 4 << 20)
		SKIP(return, "needs 6 GiB");
	/* To a device of this width, bus addresses are physical ones. Nothing is cached for reuse. */
	device = open_edu_with(64, TM_DEVICE_NO_BOUNCE);
	allocators[0] = ALLOCATOR(.address_limit = FOUR_GIB, .cache_limit = 1);
	allocators[1] = ALLOCATOR(.cache_limit = 1);
	for (size_t round = 0; round < test_rounds(3000); round++) {
		const size_t side = round % 4 == 0;
		struct tm_tensor **const slot = &live[side][random_below(&seed, 8)];
		uint64_t end;

		tm_tensor_unref(*slot);
		*slot = bytes_from(allocators[side], 1 + random_below(&seed, 200 * KIB), 0);
		end = end_on_the_bus(*slot, device);
		highest[side] = end > highest[side] ? end : highest[side];
	}
	EXPECT_GE(FOUR_GIB, highest[0]);
	EXPECT_LT(FOUR_GIB, highest[1]);
	for (size_t side = 0; side < 2; side++) {
		unref_all(live[side], 8);
		tm_allocator_destroy(allocators[side]);
	}
	tm_device_close(device);
}

static int as_member_of(gid_t group)
{
	const pid_t child = fork();
	int err;

	if (child)
		return wait_for_child(child);
	if (setgroups(1, &group) || setgid(NOBODY) || setuid(NOBODY))
		abort();
	err = TRY_ALLOCATOR(.flags = CONTIGUOUS, .reserve = MIB) ?: TRY_ALLOCATOR();
	if (!err)
		close(export_of(bytes_from(NULL, MIB, TM_TENSOR_SHAREABLE), TM_READ));
	else if (TRY_ALLOCATOR() != err || !strstr(tm_error_message(), "join the group"))
		abort();
	_exit(-err);
}

TEST(the_group_decides_and_nothing_falls_back)
{
	struct stat before;

	ASSERT_EQ(0, stat("/dev/tm", &before));
	ASSERT_EQ(0, chown("/dev/tm", 0, GROUP) || chmod("/dev/tm", 0660));
	EXPECT_EQ(EACCES, as_member_of(GROUP + 1));
	EXPECT_EQ(0, as_member_of(GROUP));
	EXPECT_EQ(0, chown("/dev/tm", before.st_uid, before.st_gid) ||
			     chmod("/dev/tm", before.st_mode));
}

TEST(what_a_backend_lacks_is_an_error)
{
	for (enum tm_backend backend = TM_BACKEND_MEMFD; backend <= TM_BACKEND_DMA_HEAP;
	     backend++) {
		EXPECT_FAILS(ENOTSUP, "write-combined",
			     TRY_ALLOCATOR(.backend = backend, .flags = TM_MEMORY_WRITE_COMBINED,
					   .reserve = MIB));
		EXPECT_FAILS(ENOTSUP, "address limit",
			     TRY_ALLOCATOR(.backend = backend, .address_limit = FOUR_GIB));
		EXPECT_FAILS(ENOTSUP, "region",
			     TRY_ALLOCATOR(.backend = backend, .region = "npu", .reserve = MIB));
	}
	EXPECT_FAILS(ENOENT, "tmctl info", TRY_ALLOCATOR(.region = "nowhere", .reserve = MIB));
	EXPECT_FAILS(EINVAL, "16 MiB", TRY_ALLOCATOR(.address_limit = MIB));
	EXPECT_FAILS(EINVAL, "reserve", TRY_ALLOCATOR(.flags = CONTIGUOUS));
}

TEST(regions_are_listed_counted_and_never_exceeded)
{
	TM_OPTS(tm_region_info, region);
	size_t count = 0;

	for (; !tm_system_region(count, &region); count++) {
		const uint32_t flags = (uint32_t)region.flags;
		struct tm_allocator *const whole =
			ALLOCATOR(.flags = flags, .region = region.name, .reserve = region.size);

		EXPECT_EQ(!strcmp(region.name, "fpga"), !!(flags & TM_MEMORY_WRITE_COMBINED));
		ASSERT_OK(tm_system_region(count, &region));
		EXPECT_EQ(region.size, region.used);
		EXPECT_FAILS(ENOMEM, region.name,
			     TRY_ALLOCATOR(.flags = flags, .region = region.name, .reserve = PAGE));
		tm_allocator_destroy(whole);
		ASSERT_OK(tm_system_region(count, &region));
		EXPECT_EQ(0, region.used);
	}
	EXPECT_FAILS(ENOENT, "no region", tm_system_region(count, &region));
	EXPECT_EQ(system_info().region_count, count);
	if (!count)
		SKIP(return, "needs a reserved region");
	EXPECT_FAILS(ENOTSUP, "no-map", TRY_ALLOCATOR(.region = "fpga", .reserve = MIB));
	EXPECT_FAILS(ENOMEM, "address limit",
		     TRY_ALLOCATOR(.region = "npu", .reserve = MIB, .address_limit = GIB));
}

TEST(usage_follows_allocators)
{
	struct tm_allocator *const pool = ALLOCATOR(.flags = CONTIGUOUS, .reserve = MIB);
	TM_OPTS(tm_usage, usage);

	EXPECT_EQ(MIB, usage_of(TM_USAGE_OF_PROCESS).contiguous_bytes);
	EXPECT_LE(MIB, usage_of(TM_USAGE_OF_USER).bytes);
	EXPECT_EQ((uint64_t)number_after(read_text("/sys/module/tm/parameters/max_bytes"), ""),
		  usage_of(TM_USAGE_ALLOWED).bytes);
	tm_allocator_destroy(pool);
	EXPECT_EQ(0, usage_of(TM_USAGE_OF_PROCESS).bytes);
	EXPECT_FAILS(EINVAL, "scope", tm_system_usage((enum tm_usage_scope)4, &usage));
}

TEST(heaps_are_found_and_can_be_named)
{
	struct tm_heap_info **heaps;
	size_t count = 0;

	ASSERT_OK(tm_system_heaps(&heaps));
	for (; heaps[count]; count++) {
		const struct tm_heap_info heap = *heaps[count];
		struct tm_allocator *const allocator = ALLOCATOR(.heap = heap.name);
		struct tm_tensor *const tensor = bytes_from(allocator, 5523, TM_TENSOR_SHAREABLE);
		const int fd = export_of(tensor, TM_READ_WRITE);

		EXPECT_NE(NULL, strstr(read_text("/proc/self/fdinfo/%d", fd), heap.name));
		close(fd);
		tm_tensor_unref(tensor);
		tm_allocator_destroy(allocator);
	}
	free(heaps);
	EXPECT_FAILS(ENOENT, "name a heap", TRY_ALLOCATOR(.heap = "nowhere"));
	EXPECT_FAILS(EINVAL, "not the name", TRY_ALLOCATOR(.heap = ".."));
	EXPECT_FAILS(ENOTSUP, "not contiguous",
		     TRY_ALLOCATOR(.heap = "qcom,system", .flags = CONTIGUOUS, .reserve = MIB));
	if (access("/dev/dma_heap/system", F_OK))
		SKIP(return, "needs a dma-heap");
	EXPECT_LT(0, count);
}

TEST(a_cma_heap_gives_contiguous_memory_without_the_module)
{
	const struct tm_allocator_opts *const opts = ALLOCATOR_OPTS(.backend = TM_BACKEND_DMA_HEAP,
								    .flags = CONTIGUOUS,
								    .reserve = 8 * MIB);
	struct tm_tensor *plain, *shared, *imported;
	struct tm_allocator *pool;
	struct tm_device *device;
	uint64_t address;

	if (!guest_is_checked()) {
		EXPECT_FAILS(ENOTSUP, "CMA heap", try_allocator(opts));
		SKIP(return, "needs a CMA heap");
	}
	pool = allocator_of(opts);
	/* CMA may lie above 4 GiB. The device never runs. */
	device = open_edu_with(64, TM_DEVICE_NO_BOUNCE);
	plain = bytes_from(pool, MIB, 0);
	shared = bytes_from(pool, 5 * MIB, TM_TENSOR_SHAREABLE);
	fill_tensor(plain, 3);
	EXPECT_FAILS(ENOTSUP, "tm backend", tm_tensor_bus_address(plain, device, &address));
	imported = tensor_over(export_of(shared, TM_READ_WRITE), 5 * MIB);
	EXPECT_EQ(0, tm_tensor_bus_address(imported, device, &address))
	TH_LOG("%s", tm_error_message());
	EXPECT_TRUE(tensor_is_all(plain, 3));
	UNREF(imported, shared, plain);
	tm_allocator_destroy(pool);
	tm_device_close(device);
}

TEST_HARNESS_MAIN
