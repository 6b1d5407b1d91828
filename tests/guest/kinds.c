// SPDX-License-Identifier: GPL-2.0-only
/* Every kind of memory serves as any other does, and a device finds the right bytes in it. */
#include "tests/guest/accelerator.h"

#define POOL (2 * MIB)

FIXTURE(kind)
{
	struct accelerator npu;
	struct tm_allocator_opts opts;
	struct tm_allocator *allocator;
};

FIXTURE_VARIANT(kind)
{
	uint32_t flags;
	bool bound;
	const char *region;
	uint64_t first, end; /* of the physical addresses that it may have */
};

#define CONTIGUOUS TM_MEMORY_CONTIGUOUS
#define COMBINED TM_MEMORY_WRITE_COMBINED

/* clang-format off */
FIXTURE_VARIANT_ADD(kind, ordinary){ 0 };
FIXTURE_VARIANT_ADD(kind, bound){ .bound = true };
FIXTURE_VARIANT_ADD(kind, low){ .end = FOUR_GIB };
FIXTURE_VARIANT_ADD(kind, contiguous){ CONTIGUOUS, .end = FOUR_GIB };
FIXTURE_VARIANT_ADD(kind, contiguous_bound){ CONTIGUOUS, .bound = true };
FIXTURE_VARIANT_ADD(kind, combined){ COMBINED, .end = FOUR_GIB };
FIXTURE_VARIANT_ADD(kind, contiguous_combined){ CONTIGUOUS | COMBINED, .end = FOUR_GIB };
FIXTURE_VARIANT_ADD(kind, reusable){ CONTIGUOUS, false, "npu", 0x70000000, 0x74000000 };
FIXTURE_VARIANT_ADD(kind, no_map){ CONTIGUOUS | COMBINED, true, "fpga", 0x78000000, 0x79000000 };
/* clang-format on */

FIXTURE_SETUP(kind)
{
	if (variant->region && !system_info().region_count)
		SKIP(return, "needs a reserved region");
	if (variant->flags & COMBINED && guest_bounces())
		SKIP(return, "needs direct DMA");
	self->npu = open_accelerator();
	self->opts = *ALLOCATOR_OPTS(.flags = variant->flags, .region = variant->region,
				     .reserve = variant->flags ? POOL : 0,
				     .address_limit = variant->region ? 0 : variant->end,
				     .device = variant->bound ? self->npu.device : NULL);
	self->allocator = allocator_of(&self->opts);
}

FIXTURE_TEARDOWN(kind)
{
	if (!self->allocator)
		return;
	EXPECT_EQ(0, tm_allocator_validate(self->allocator));
	tm_allocator_destroy(self->allocator);
	EXPECT_TRUE(close_accelerator(&self->npu));
}

TEST_F(kind, fresh_and_recycled_blocks_read_back_what_the_device_wrote)
{
	const void *first_place = NULL;

	for (int round = 0; round < 2; round++) {
		struct tm_tensor *const small = bytes_from(self->allocator, TRANSFER + 100, 0);
		struct tm_tensor *const large = bytes_from(self->allocator, 100 * KIB, 0);
		struct tm_tensor *const neighbour = bytes_from(self->allocator, TRANSFER + 100, 0);

		first_place = first_place ?: tm_tensor_data(large);
		EXPECT_EQ(first_place, tm_tensor_data(large));
		fill_tensor(neighbour, 0x11);
		EXPECT_TRUE(round ? device_copies(&self->npu, large, small) :
				    device_copies(&self->npu, small, large));
		EXPECT_TRUE(tensor_is_all(neighbour, 0x11));
		if (variant->flags & CONTIGUOUS && variant->end && !guest_has_iommu() &&
		    !guest_bounces()) {
			EXPECT_LE(variant->first, address_of(large, self->npu.device));
			EXPECT_GE(variant->end, address_of(large, self->npu.device) + 100 * KIB);
		}
		fill_tensor(small, 0xee);
		UNREF(neighbour, large, small);
	}
}

TEST_F(kind, an_export_is_the_same_memory_to_the_cpu_and_the_device)
{
	struct tm_tensor *const source = bytes_from(self->allocator, TRANSFER, 0);
	struct tm_tensor *const shared = bytes_from(self->allocator, 3 * PAGE, TM_TENSOR_SHAREABLE);
	struct tm_tensor *const imported = tensor_over(export_of(shared, TM_READ_WRITE), 3 * PAGE);

	EXPECT_TRUE(tensor_is_all(imported, 0));
	write_pattern(shared, 200);
	EXPECT_TRUE(reads_pattern(imported, 200));
	EXPECT_TRUE(device_copies(&self->npu, source, imported));
	EXPECT_EQ(0, memcmp(tm_tensor_data(source),
			    (const char *)tm_tensor_data(shared) + 3 * PAGE - TRANSFER, TRANSFER));
	UNREF(imported, shared, source);
}

TEST_F(kind, a_manager_plans_it)
{
	const TM_OPTS(tm_manager_opts, opts, .allocator = self->allocator,
		      .flags = TM_TENSOR_SHAREABLE);
	struct tm_tensor *chain[3], *block;
	struct tm_manager *manager;

	ASSERT_OK(tm_manager_create(&opts, &manager));
	for (size_t i = 0; i < ARRAY_SIZE(chain); i++) {
		chain[i] = tensor_of(NULL, BYTES(20000));
		ASSERT_OK(tm_manager_begin_lifetime(manager, chain[i]));
		if (i)
			ASSERT_OK(tm_manager_end_lifetime(manager, chain[i - 1]));
	}
	ASSERT_OK(tm_manager_end_lifetime(manager, chain[2]));
	ASSERT_OK(tm_manager_acquire(manager));
	ASSERT_OK(tm_manager_block(manager, &block));
	close(export_of(block, TM_READ_WRITE));
	EXPECT_EQ(tm_tensor_data(chain[0]), tm_tensor_data(chain[2]));
	EXPECT_TRUE(device_copies(&self->npu, chain[1], chain[2]));
	ASSERT_OK(tm_manager_release(manager));
	unref_all(chain, ARRAY_SIZE(chain));
	tm_manager_unref(manager);
}

/* Only scattered and bounced memory may be refused, and none may be given misaligned. */
static bool is_aligned_on_the_bus(struct tm_tensor *tensor, struct tm_device *device,
				  uint64_t alignment, bool contiguous)
{
	uint64_t address;
	const int err = tm_tensor_bus_address(tensor, device, &address);

	if (err)
		return err == -ERANGE && strstr(tm_error_message(), "not aligned") &&
		       (!contiguous || guest_bounces());
	return address % alignment == 0 && (uintptr_t)tm_tensor_data(tensor) % alignment == 0;
}

TEST_F(kind, alignment_holds_on_the_bus)
{
	struct tm_tensor *tensors[12];
	struct tm_allocator *aligned;

	self->opts.alignment = 64 * KIB;
	aligned = allocator_of(&self->opts);
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		const TM_OPTS(tm_requirements, needs, .alignment = (uint64_t)128 << i);
		const TM_OPTS(tm_tensor_opts, opts, .allocator = self->allocator,
			      .requirements = &needs);
		const bool by_allocator = i % 3 == 0;
		const uint64_t alignment = by_allocator ? 64 * KIB : needs.alignment;

		tensors[i] = by_allocator ?
				     bytes_from(aligned, 100, i % 2 ? TM_TENSOR_SHAREABLE : 0) :
				     tensor_of(&opts, BYTES(100));
		EXPECT_TRUE(is_aligned_on_the_bus(tensors[i], self->npu.device, alignment,
						  variant->flags & CONTIGUOUS))
		TH_LOG("tensor %zu: %s", i, tm_error_message());
	}
	unref_all(tensors, ARRAY_SIZE(tensors));
	tm_allocator_destroy(aligned);
}

/* On arm64 these fault in device memory, which is what a careless uncached mapping is. */
TEST_F(kind, memset_and_unaligned_memcpy_work)
{
	uint8_t *const block = tm_allocator_malloc(self->allocator, 16 * KIB);
	uint8_t bytes[5001];

	ASSERT_NE(NULL, block);
	memset(block, 0xff, 16 * KIB);
	memset(block + 1, 0, 16 * KIB - 2);
	EXPECT_TRUE(is_all(block + 1, 16 * KIB - 2, 0));
	for (unsigned int size = 1, shift = 1; size < sizeof(bytes);
	     size = 3 * size + 1, shift += 2) {
		fill_pattern(bytes, size, shift);
		memcpy(block + shift, bytes, size);
		memcpy(block + 8 * KIB + 3, block + shift, size);
		EXPECT_TRUE(has_pattern(block + 8 * KIB + 3, size, shift));
	}
	EXPECT_EQ(0xff, block[0] & block[16 * KIB - 1]);
	EXPECT_EQ(0, tm_allocator_free(self->allocator, block));
}

/* On arm64 vivid's platform device is not coherent, so its syncs reach the cache code. */
TEST_F(kind, a_platform_device_syncs_it)
{
	const TM_OPTS(tm_device_opts, opts, .address_bits = 64);
	const struct tm_use use = { bytes_from(self->allocator, 5523, 0), TM_READ_WRITE };
	struct tm_device *device;

	ASSERT_OK(tm_device_open("vivid.0", &opts, &device));
	write_pattern(use.tensor, 5);
	ASSERT_OK(tm_device_begin(device, &use, 1, TM_NO_WAIT));
	ASSERT_OK(tm_device_end(device, &use, 1));
	EXPECT_TRUE(reads_pattern(use.tensor, 5));
	tm_device_close(device);
	tm_tensor_unref(use.tensor);
}

TEST_HARNESS_MAIN
