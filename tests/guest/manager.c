// SPDX-License-Identifier: GPL-2.0-only
/* A manager's block as a device sees it. */
#include <libtm/manager.h>

#include "tests/common/tensors.h"

TEST(a_plan_is_one_bus_address_plus_offsets_in_every_cycle)
{
	const TM_OPTS(tm_device_opts, device_opts, .address_bits = 32);
	const TM_OPTS(tm_allocator_opts, pool, .flags = TM_MEMORY_CONTIGUOUS, .reserve = 128 * KIB,
		      .address_limit = 1ULL << 32);
	const TM_OPTS(tm_requirements, needs, .contiguous = 1);
	const TM_OPTS(tm_tensor_opts, tensor_opts, .requirements = &needs);
	struct tm_tensor *tensors[3], *block;
	uint64_t base, address, offset;
	TM_OPTS(tm_manager_opts, opts);
	struct tm_manager *manager;
	struct tm_device *device;

	if (!getenv("TM_TEST_EDU"))
		SKIP(return, "needs edu");
	ASSERT_OK(tm_device_open(getenv("TM_TEST_EDU"), &device_opts, &device));
	ASSERT_OK(tm_allocator_create(&pool, &opts.allocator));
	ASSERT_OK(tm_manager_create(&opts, &manager));
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		tensors[i] = tensor_of(&tensor_opts, BYTES(30000));
		ASSERT_OK(tm_manager_keep(manager, tensors[i]));
	}
	for (int cycle = 0; cycle < 3; cycle++) {
		ASSERT_OK(tm_manager_acquire(manager));
		ASSERT_OK(tm_manager_block(manager, &block));
		ASSERT_OK(tm_tensor_bus_address(block, device, &base));
		for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
			ASSERT_OK(tm_manager_offset(manager, tensors[i], &offset));
			ASSERT_OK(tm_tensor_bus_address(tensors[i], device, &address));
			EXPECT_EQ(base + offset, address);
		}
		ASSERT_OK(tm_manager_release(manager));
	}
	unref_all(tensors, ARRAY_SIZE(tensors));
	tm_manager_unref(manager);
	tm_allocator_destroy(opts.allocator);
	tm_device_close(device);
}

TEST_HARNESS_MAIN
