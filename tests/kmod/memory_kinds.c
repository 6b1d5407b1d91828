// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>

#include <tests/common/random.h>

#include "support/accelerator.h"

#define UNCACHED_BLOCK (TM_ARENA_CONTIGUOUS | TM_ARENA_WRITE_COMBINE)

static bool has_cma(int tm)
{
	return raw_info(tm).features & TM_FEATURE_CMA;
}

/* The regions are those of docs/devicetree/regions.dtso. The size is 0 if there is none. */
static struct tm_ioc_region find_region(int tm, const char *name)
{
	struct tm_ioc_region region = ARG(region);

	for (; !raw_call(tm, TM_IOC_REGION, &region); region.index++)
		if (!strcmp(region.name, name))
			return region;
	return ARG(region);
}

/* Everything that any kind of memory must be good for. The test's own assertions need its name. */
static void exercise(struct __test_metadata *_metadata, FIXTURE_DATA(accelerator) * self,
		     struct tm_ioc_arena_create request)
{
	bool uncached = request.flags & TM_ARENA_WRITE_COMBINE;
	uint8_t source[301];
	struct raw_mapping mapping;
	struct raw_buffer buffer;
	size_t frame_size;

	request.size = MIB;
	request.address_bits = 32;
	ASSERT_EQ(0, raw_buffer_create(&buffer, self->tm, request));
	EXPECT_TRUE(is_all(buffer.bytes, MIB, 0));
	memset(buffer.bytes + 1, 0xff, MIB - 2);
	memset(buffer.bytes + 3, 0, MIB / 2);
	fill_pattern(source, sizeof(source), 1);
	memcpy(buffer.bytes + PAGE + 5, source, sizeof(source));
	EXPECT_EQ(-EOPNOTSUPP, raw_decommit(buffer.arena, 0, PAGE));
	EXPECT_EQ(-EFAULT, read_direct(buffer.bytes, PAGE, 2));

	OPENED(dmabuf, raw_export(buffer.arena, PAGE, MIB / 4, 0));
	struct tm_ioc_buf_info info = ARG(buf_info, .fd = dmabuf);
	uint8_t *shared = raw_mmap(dmabuf, 0, MIB / 4);

	ASSERT_NE(NULL, shared);
	EXPECT_TRUE(has_pattern(shared + 5, sizeof(source), 1));
	ASSERT_EQ(0, raw_call(self->tm, TM_IOC_BUF_INFO, &info));
	EXPECT_EQ(uncached, !!(info.flags & TM_BUF_WRITE_COMBINE));
	EXPECT_EQ(!!(request.flags & TM_ARENA_CONTIGUOUS), !!(info.flags & TM_BUF_CONTIGUOUS));
	raw_buffer_destroy(&buffer);

	OPENED(camera, camera_open(request.flags & TM_ARENA_CONTIGUOUS && !guest_bounces() ?
					   "TM_TEST_CAMERA_CONTIG" :
					   "TM_TEST_CAMERA",
				   &frame_size));

	ASSERT_EQ(0, camera_capture(camera, dmabuf));
	ASSERT_EQ(0, raw_cpu_sync(self->tm, dmabuf, READ_WRITE, 0, MIB / 4));
	EXPECT_FALSE(is_all(shared + frame_size - CAMERA_WIDTH, CAMERA_WIDTH, 0));
	ASSERT_EQ(0, raw_cpu_sync(self->tm, dmabuf, READ_WRITE | TM_SYNC_END, 0, MIB / 4));
	close(camera);

	if (uncached && guest_bounces() && !request.region[0]) {
		EXPECT_EQ(-ERANGE, raw_map(self->device, dmabuf, 0, MIB / 4, 0, &mapping));
		return;
	}
	ASSERT_EQ(0, raw_map(self->device, dmabuf, 0, MIB / 4, 0, &mapping));
	EXPECT_TRUE(device_copies(self, mapping.handle, shared, 0, MIB / 8));
}

TEST_F(accelerator, contiguous)
{
	exercise(_metadata, self, ARG(arena_create, .flags = TM_ARENA_CONTIGUOUS));
}

TEST_F(accelerator, write_combined)
{
	exercise(_metadata, self, ARG(arena_create, .flags = TM_ARENA_WRITE_COMBINE));
	exercise(_metadata, self, ARG(arena_create, .flags = UNCACHED_BLOCK));
}

TEST_F(accelerator, reserved_regions)
{
	if (!raw_info(self->tm).region_count)
		SKIP(return, "needs a reserved region");
	exercise(_metadata, self, ARG(arena_create, .flags = TM_ARENA_CONTIGUOUS, .region = "npu"));
	exercise(_metadata, self, ARG(arena_create, .flags = UNCACHED_BLOCK, .region = "fpga"));
}

TEST_F(accelerator, a_region_gives_its_own_memory_or_none)
{
	const struct {
		const char *name;
		uint64_t base;
	} regions[] = { { "npu", 0x70000000 }, { "fpga", 0x78000000 } };

	if (!raw_info(self->tm).region_count)
		SKIP(return, "needs a reserved region");
	EXPECT_EQ(TM_REGION_NO_MAP, find_region(self->tm, "fpga").flags);
	EXPECT_EQ(-EOPNOTSUPP, raw_create(self->tm, ARG(arena_create, .flags = TM_ARENA_CONTIGUOUS,
							.size = PAGE, .region = "fpga")));
	for (size_t i = 0; i < COUNT_OF(regions); i++) {
		struct tm_ioc_arena_create request = ARG(arena_create, .flags = UNCACHED_BLOCK);
		uint64_t size = find_region(self->tm, regions[i].name).size;
		struct raw_mapping mapping;
		struct raw_buffer whole;

		snprintf(request.region, sizeof(request.region), "%s", regions[i].name);
		for (int life = 0; life < 2; life++) {
			request.size = size;
			ASSERT_EQ(0, raw_buffer_create(&whole, self->tm, request));
			EXPECT_TRUE(is_all(whole.bytes + size - MIB, MIB, 0));
			memset(whole.bytes + size - MIB, 0xff, MIB);
			EXPECT_EQ(size, find_region(self->tm, regions[i].name).used);
			request.size = PAGE;
			EXPECT_EQ(-ENOMEM, raw_create(self->tm, request));
			ASSERT_EQ(0, raw_map(self->device, whole.arena, 0, size, 0, &mapping));
			EXPECT_EQ(1, mapping.count);
			EXPECT_TRUE(guest_has_iommu() || mapping.first.address == regions[i].base);
			ASSERT_EQ(0, raw_unmap(self->device, mapping.handle));
			raw_buffer_destroy(&whole);
		}
		request.address_bits = 30;
		EXPECT_EQ(-ENOMEM, raw_create(self->tm, request));
		EXPECT_EQ(0, find_region(self->tm, regions[i].name).used);
	}
}

TEST_F(kmod, large_contiguous_memory_needs_cma)
{
	BUFFER(scattered, .size = 256 * MIB);
	int arena = raw_arena(self->tm, 8 * MIB, TM_ARENA_CONTIGUOUS);

	EXPECT_EQ(has_cma(self->tm) ? 0 : -ENOMEM, arena < 0 ? arena : 0);
	EXPECT_LE(0, raw_arena(self->tm, raw_info(self->tm).buddy_size, TM_ARENA_CONTIGUOUS));
}

TEST_F(accelerator, alignment_holds_on_the_bus)
{
	if (guest_bounces())
		SKIP(return, "needs direct DMA");
	for (uint64_t alignment = 2 * PAGE; alignment <= 2 * MIB; alignment *= 2) {
		/* An IOMMU aligns a mapping to its size. */
		size_t size = guest_has_iommu() ? alignment : 2 * PAGE;
		BUFFER(spoiler, .size = PAGE, .flags = TM_ARENA_CONTIGUOUS);
		BUFFER(buffer, .size = size, .flags = TM_ARENA_CONTIGUOUS, .alignment = alignment,
		       .address_bits = 32);
		struct tm_ioc_segment segment;
		struct tm_ioc_map map = ARG(map, .fd = buffer.arena, .size = size,
					    .alignment = alignment,
					    .segments = USER_POINTER(&segment), .segment_count = 1);

		ASSERT_EQ(0, raw_call(self->device, TM_IOC_MAP, &map));
		EXPECT_EQ(0, segment.address % alignment);
		map.alignment = 4 * GIB;
		EXPECT_EQ(-ERANGE, raw_call(self->device, TM_IOC_MAP, &map));
	}
}

TEST_F(kmod, an_address_limit_holds_through_churn)
{
	OPENED(device, raw_open_edu(self->tm, TM_DEVICE_NEVER_BOUNCE, 32));
	BUFFER(anywhere, .size = MIB);
	struct raw_mapping mapping;
	uint64_t seed = 7;

	if (number_after(read_text("/proc/meminfo"), "MemTotal:") < 5 << 20)
		SKIP(return, "needs 6 GiB");
	/* Memory without a limit is out of reach here, so the mappings below prove something. */
	ASSERT_EQ(-ERANGE, raw_map(device, anywhere.arena, 0, MIB, 0, &mapping));
	for (size_t round = 0; round < soak_rounds(60); round++) {
		size_t size = (1 + random_below(&seed, 100)) * PAGE;
		BUFFER(low, .size = size, .flags = round % 2, .address_bits = 31 + round % 3 % 2);

		ASSERT_EQ(0, raw_map(device, low.arena, 0, size, 0, &mapping));
		ASSERT_EQ(0, raw_unmap(device, mapping.handle));
		raw_buffer_destroy(&low);
	}
}

TEST_F(kmod, contiguous_sets_alternate_under_page_cache_churn)
{
	const size_t sizes[2][2] = { { 6 * MIB, 16 * PAGE }, { 3 * PAGE, 5 * MIB } };
	int file = open(getenv("TM_TEST_DISK") ?: "", O_TMPFILE | O_RDWR, 0600);
	static const uint8_t data[256 << 10];

	if (!has_cma(self->tm))
		SKIP(return, "needs CMA");
	for (size_t round = 0; round < soak_rounds(guest_is_checked() ? 10 : 100); round++) {
		OPENED(first, raw_arena(self->tm, sizes[round % 2][0], TM_ARENA_CONTIGUOUS));
		OPENED(second, raw_arena(self->tm, sizes[round % 2][1], TM_ARENA_CONTIGUOUS));

		close(first);
		close(second);
		ASSERT_LT(0,
			  pwrite(file, data, sizeof(data), (off_t)(round % 7000) * sizeof(data)));
	}
}

TEST_HARNESS_MAIN
