// SPDX-License-Identifier: GPL-2.0-only
/* Handing tensors to a userspace driver's device: syncs, their cost, limits and ownership. */
#include <pthread.h>

#include "tests/guest/accelerator.h"

DEFINE_NPU_FIXTURE()

TEST_F(npu, a_missing_sync_loses_the_bytes_exactly_where_dma_bounces)
{
	struct tm_allocator *const allocator = ALLOCATOR(.device = self->it.device);
	const struct tm_use uses[] = { { bytes_from(allocator, TRANSFER, 0), TM_READ },
				       { bytes_from(allocator, TRANSFER, 0), TM_WRITE } };

	/* With both uses, without the input's, and without the output's. */
	for (unsigned int round = 0; round < 3; round++) {
		const struct tm_use *const first = &uses[round == 1];
		const size_t count = round ? 1 : 2;

		write_pattern(uses[0].tensor, 100 + round);
		ASSERT_OK(tm_device_begin(self->it.device, first, count, TM_NO_WAIT));
		run_copy(&self->it, uses[0].tensor, uses[1].tensor);
		ASSERT_OK(tm_device_end(self->it.device, first, count));
		EXPECT_EQ(!round || !guest_bounces(), reads_pattern(uses[1].tensor, 100 + round));
	}
	UNREF(uses[0].tensor, uses[1].tensor);
	tm_allocator_destroy(allocator);
}

TEST_F(npu, one_half_is_synced_while_the_device_writes_the_other)
{
	/* DMA debugging tracks every page. */
	const size_t half = guest_is_checked() ? 16 * MIB : 128 * MIB;
	struct tm_allocator *const allocator = ALLOCATOR(.address_limit = FOUR_GIB);
	struct tm_tensor *const whole = bytes_from(allocator, 2 * half, TM_TENSOR_SHAREABLE);
	const struct tm_use lower = { part_of(whole, 0, half), TM_READ_WRITE };
	const struct tm_use upper = { part_of(whole, half, half), TM_WRITE };
	struct tm_tensor *const below = tail_of(lower.tensor), *const above = part_of(whole, half,
										      TRANSFER);

	close(export_of(whole, TM_READ_WRITE));
	write_pattern(below, 1);
	ASSERT_OK(
		tm_device_begin(self->it.device, (struct tm_use[]){ lower, upper }, 2, TM_NO_WAIT));
	run_copy(&self->it, below, above);
	ASSERT_OK(tm_device_end(self->it.device, &lower, 1));
	EXPECT_FAILS(EAGAIN, "a device is using", try_map(above, TM_READ));
	write_pattern(below, 2);
	ASSERT_OK(tm_device_begin(self->it.device, &lower, 1, TM_NO_WAIT));
	ASSERT_OK(tm_device_end(self->it.device, &lower, 1));
	write_pattern(below, 3);
	ASSERT_OK(tm_device_end(self->it.device, &upper, 1));
	EXPECT_TRUE(reads_pattern(below, 3));
	EXPECT_TRUE(reads_pattern(above, 1));
	UNREF(above, below, upper.tensor, lower.tensor, whole);
	tm_allocator_destroy(allocator);
}

TEST_F(npu, segments_cover_the_tensor_and_report_their_count)
{
	struct tm_tensor *const tensor = bytes_from(NULL, 100 * PAGE + 5, 0), *const empty =
										      bytes_from(
											      NULL,
											      0, 0);
	struct tm_segment segments[101];
	uint64_t total = 0, address;
	size_t count, asked;

	EXPECT_FAILS(ENOSPC, "room for 0",
		     tm_tensor_bus_segments(tensor, self->it.device, NULL, 0, &asked));
	ASSERT_OK(tm_tensor_bus_segments(tensor, self->it.device, segments, ARRAY_SIZE(segments),
					 &count));
	EXPECT_EQ(asked, count);
	for (size_t i = 0; i < count; i++) {
		total += segments[i].size;
		EXPECT_GE(FOUR_GIB, segments[i].address + segments[i].size);
	}
	EXPECT_EQ(100 * PAGE + 5, total);
	EXPECT_EQ(count == 1 ? 0 : -ERANGE,
		  tm_tensor_bus_address(tensor, self->it.device, &address));
	EXPECT_TRUE(count == 1 || !guest_has_iommu());
	ASSERT_OK(tm_tensor_bus_segments(empty, self->it.device, NULL, 0, &count));
	EXPECT_EQ(0, count);
	UNREF(empty, tensor);
}

TEST_F(npu, a_tensor_in_very_many_pieces_is_reached_to_its_end)
{
	struct tm_allocator *const allocators[] = { ALLOCATOR(.address_limit = FOUR_GIB,
							      .limit = 256 * PAGE),
						    ALLOCATOR(.address_limit = FOUR_GIB) };
	struct tm_tensor *pages[240], *whole, *small;
	size_t count = 0;

	/* The two take pages from the kernel in turn, and the limit has the first use them again. */
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		pages[i] = bytes_from(allocators[i % 2], 2 * PAGE, 0);
	unref_all(pages, ARRAY_SIZE(pages));
	whole = bytes_from(allocators[0], ARRAY_SIZE(pages) / 8 * 7 * PAGE, 0);
	EXPECT_EQ(-ENOSPC, tm_tensor_bus_segments(whole, self->it.device, NULL, 0, &count));
	if (!test_has_tag("iommu") && !guest_bounces())
		EXPECT_LT(32, count);
	small = bytes_from(allocators[1], PAGE, 0);
	EXPECT_TRUE(device_copies(&self->it, small, whole));
	UNREF(small, whole);
	tm_allocator_destroy(allocators[0]);
	tm_allocator_destroy(allocators[1]);
}

TEST(one_segment_and_no_bounce_hold_or_are_refused)
{
	struct tm_device *const single = open_edu_with(EDU_ADDRESS_BITS, TM_DEVICE_SINGLE_SEGMENT);
	struct tm_device *const direct = open_edu_with(EDU_ADDRESS_BITS, TM_DEVICE_NO_BOUNCE);
	struct tm_allocator *const scattered = ALLOCATOR(.address_limit = FOUR_GIB);
	struct tm_allocator *const pool =
		ALLOCATOR(.flags = TM_MEMORY_CONTIGUOUS, .reserve = MIB, .address_limit = FOUR_GIB);
	struct tm_tensor *const small = bytes_from(pool, 200 * KIB, 0);
	/* Larger than the page allocator's blocks, and not in the order in which it gives them. */
	struct tm_tensor *const large = bytes_from(scattered, 7 * MIB + 3 * PAGE, 0);
	TM_OPTS(tm_device_info, info);
	uint64_t address;
	size_t pieces;

	ASSERT_OK(tm_device_info(single, &info));
	EXPECT_EQ(EDU_ADDRESS_BITS, info.address_bits);
	EXPECT_EQ(TM_DEVICE_SINGLE_SEGMENT, info.flags);
	EXPECT_EQ(TM_DEVICE_COHERENT | (guest_has_iommu() ? TM_DEVICE_BEHIND_IOMMU : 0),
		  info.properties);
	EXPECT_EQ(0, tm_tensor_bus_address(small, single, &address));
	if (guest_has_iommu()) {
		EXPECT_EQ(0, TRY_ALLOCATOR(.device = single));
	} else {
		EXPECT_FAILS(ERANGE, "TM_MEMORY_CONTIGUOUS", TRY_ALLOCATOR(.device = single));
	}
	if (guest_bounces()) {
		EXPECT_FAILS(ERANGE, "no bouncing", tm_tensor_bus_address(small, direct, &address));
		EXPECT_FAILS(ERANGE, "limits",
			     TRY_ALLOCATOR(.flags = TM_MEMORY_WRITE_COMBINED | TM_MEMORY_CONTIGUOUS,
					   .reserve = PAGE, .device = single));
	} else {
		EXPECT_EQ(0, tm_tensor_bus_address(small, direct, &address));
		EXPECT_EQ(-ENOSPC, tm_tensor_bus_segments(large, direct, NULL, 0, &pieces));
		if (pieces > 1)
			EXPECT_FAILS(ERANGE, "one segment",
				     tm_tensor_bus_segments(large, single, NULL, 0, &pieces));
		else
			EXPECT_EQ(0, tm_tensor_bus_address(large, single, &address));
	}
	UNREF(large, small);
	tm_allocator_destroy(pool);
	tm_allocator_destroy(scattered);
	tm_device_close(direct);
	tm_device_close(single);
}

#define BATCH 20

struct traced {
	const char *name;
	uint32_t memory_flags;
	bool exported;
	struct tm_device *device;
	struct tm_allocator *allocator;
	struct tm_use uses[BATCH];
};

static void clear_up(struct traced *traced)
{
	for (size_t i = 0; i < BATCH; i++)
		tm_tensor_unref(traced->uses[i].tensor);
}

static void make_tensors(struct traced *traced)
{
	for (size_t i = 0; i < BATCH; i++) {
		traced->uses[i] =
			(struct tm_use){ bytes_from(traced->allocator, 1000 + i * i * 150,
						    traced->exported ? TM_TENSOR_SHAREABLE : 0),
					 i % 2 ? TM_READ : TM_WRITE };
		if (traced->exported)
			close(export_of(traced->uses[i].tensor, TM_READ_WRITE));
	}
}

static int ask_addresses(void *context)
{
	const struct traced *const traced = context;
	struct tm_segment segments[16];
	size_t count;
	int err = 0;

	for (size_t i = 0; i < BATCH && !err; i++)
		err = tm_tensor_bus_segments(traced->uses[i].tensor, traced->device, segments,
					     ARRAY_SIZE(segments), &count);
	return err;
}

static int remake_and_ask(void *context)
{
	clear_up(context);
	make_tensors(context);
	return ask_addresses(context);
}

static int bind_and_allocate(void *context)
{
	const TM_OPTS(tm_device_opts, opts, .address_bits = EDU_ADDRESS_BITS);
	struct traced *const traced = context;

	must_work(tm_device_open(traced->name, &opts, &traced->device));
	traced->allocator = ALLOCATOR(.flags = traced->memory_flags, .device = traced->device,
				      .reserve = traced->memory_flags ? MIB : 0);
	make_tensors(traced);
	return 0;
}

static int warm_up(void *context)
{
	return bind_and_allocate(context) ?: ask_addresses(context) ?: remake_and_ask(context);
}

static int run_batch(void *context)
{
	const struct traced *const traced = context;

	return tm_device_begin(traced->device, traced->uses, BATCH, TM_FOREVER) ?:
		       tm_device_end(traced->device, traced->uses, BATCH);
}

/* The child ends with its tensors mapped, though the device never ran. */
static long calls(int (*before)(void *), int (*measured)(void *), struct traced traced)
{
	long count;

	traced.name = traced.name ?: getenv("TM_TEST_EDU");
	count = count_system_calls(before, measured, &traced);
	must_work(tm_device_release_quarantine(traced.name, NULL));
	return count;
}

TEST(a_bound_allocators_addresses_cost_no_system_call)
{
	for (uint32_t flags = 0; flags <= TM_MEMORY_CONTIGUOUS; flags += TM_MEMORY_CONTIGUOUS) {
		const struct traced traced = { .memory_flags = flags };

		EXPECT_EQ(0, calls(bind_and_allocate, ask_addresses, traced));
		EXPECT_EQ(0, calls(warm_up, remake_and_ask, traced));
	}
}

/* The first tensors take a commit each. The limit has the second ones lie across those. */
static int allocate_across_commits(void *context)
{
	struct traced *const traced = context;

	traced->device = open_edu_with(EDU_ADDRESS_BITS, 0);
	traced->allocator = ALLOCATOR(.device = traced->device, .limit = (3 * BATCH + 1) * PAGE);
	for (size_t halves = 6; halves >= 5; halves--) {
		clear_up(traced);
		for (size_t i = 0; i < BATCH; i++)
			traced->uses[i].tensor =
				bytes_from(traced->allocator, halves * PAGE / 2, 0);
	}
	return 0;
}

TEST(the_address_of_a_block_that_spans_commits_costs_none_either)
{
	EXPECT_EQ(0, calls(allocate_across_commits, ask_addresses, (struct traced){ 0 }));
}

TEST(a_batch_is_one_system_call_or_none)
{
	const long syncs = guest_bounces() ? 2 : 0;

	EXPECT_EQ(syncs, calls(warm_up, run_batch, (struct traced){ 0 }));
	EXPECT_EQ(syncs + 2, calls(warm_up, run_batch, (struct traced){ .exported = true }));
#ifdef __aarch64__
	/* This device is not coherent. */
	EXPECT_EQ(2, calls(warm_up, run_batch, (struct traced){ .name = "vivid.0" }));
#endif
}

TEST_F(npu, a_batch_larger_than_the_modules_is_synced_to_its_end)
{
	struct tm_allocator *const allocator = ALLOCATOR(.device = self->it.device);
	struct tm_use uses[600];
	const size_t last = ARRAY_SIZE(uses) - 1;

	for (size_t i = 0; i <= last; i++)
		uses[i] = (struct tm_use){ bytes_from(allocator, 256, TM_TENSOR_ZEROED),
					   TM_READ_WRITE };
	write_pattern(uses[300].tensor, 4);
	ASSERT_OK(tm_device_begin(self->it.device, uses, last + 1, TM_NO_WAIT));
	run_copy(&self->it, uses[300].tensor, uses[last].tensor);
	ASSERT_OK(tm_device_end(self->it.device, uses, last + 1));
	EXPECT_TRUE(reads_pattern(uses[last].tensor, 4));
	for (size_t i = 0; i <= last; i++)
		tm_tensor_unref(uses[i].tensor);
	tm_allocator_destroy(allocator);
}

TEST_F(npu, a_batch_begins_and_ends_whole_or_not_at_all)
{
	struct tm_device *const device = self->it.device;
	struct tm_tensor *const a = bytes_from(NULL, 64, 0), *const b = bytes_from(NULL, 64, 0);
	struct tm_tensor *const host = tensor_of(NULL, BYTES(64));
	const struct tm_use uses[] = { { a, TM_WRITE }, { b, TM_READ } };
	char bytes[64];
	void *data;

	ASSERT_OK(tm_tensor_map(b, TM_WRITE, TM_NO_WAIT, &data));
	EXPECT_FAILS(EAGAIN, "mapped by the CPU", tm_device_begin(device, uses, 2, TM_NO_WAIT));
	EXPECT_FAILS(ETIMEDOUT, "mapped by the CPU", tm_device_begin(device, uses, 2, 20));
	ASSERT_OK(tm_tensor_unmap(b));
	ASSERT_OK(tm_tensor_import(host, tm_source_host(bytes, sizeof(bytes))));
	EXPECT_FAILS(ENOTSUP, "no bus address",
		     tm_device_begin(device, (struct tm_use[]){ uses[0], { host, TM_READ } }, 2,
				     0));
	EXPECT_FAILS(EINVAL, "twice",
		     tm_device_begin(NULL, (struct tm_use[]){ uses[0], uses[0] }, 2, TM_FOREVER));
	EXPECT_EQ(0, try_map(a, TM_WRITE));

	ASSERT_OK(tm_device_begin(device, uses, 1, TM_NO_WAIT));
	EXPECT_FAILS(EINVAL, "has not begun", tm_device_end(device, uses, 2));
	EXPECT_EQ(-EAGAIN, try_map(a, TM_READ));
	ASSERT_OK(tm_device_begin(device, &uses[1], 1, TM_NO_WAIT));
	EXPECT_EQ(0, try_map(b, TM_READ));
	EXPECT_EQ(-EAGAIN, try_map(b, TM_WRITE));
	ASSERT_OK(tm_device_end(device, uses, 2));
	UNREF(host, b, a);
}

struct rival {
	struct tm_device *device;
	struct tm_use uses[2];
	_Atomic int *inside;
	int err;
};

static void *compete(void *context)
{
	struct rival *const rival = context;

	for (size_t round = 0; round < test_rounds(3000) && !rival->err; round++) {
		rival->err = tm_device_begin(rival->device, rival->uses, 2, 60000);
		if (rival->err)
			break;
		rival->err = ++*rival->inside != 1;
		sched_yield();
		--*rival->inside;
		rival->err |= tm_device_end(rival->device, rival->uses, 2);
	}
	return NULL;
}

TEST_F(npu, batches_in_opposite_orders_do_not_deadlock)
{
	const struct tm_use a = { bytes_from(NULL, 64, 0), TM_WRITE },
			    b = { bytes_from(NULL, 64, 0), TM_WRITE };
	_Atomic int inside = 0;
	struct rival rivals[] = { { self->it.device, { a, b }, &inside, 0 },
				  { open_edu_with(EDU_ADDRESS_BITS, 0), { b, a }, &inside, 0 } };
	pthread_t thread;
	void *data;

	/* A thread that has `b` mapped can still map `a`, for which the batch must not be holding on. */
	ASSERT_OK(tm_tensor_map(b.tensor, TM_WRITE, TM_NO_WAIT, &data));
	ASSERT_EQ(0, pthread_create(&thread, NULL, compete, &rivals[0]));
	usleep(100000);
	ASSERT_OK(tm_tensor_map(a.tensor, TM_WRITE, 30000, &data));
	ASSERT_OK(tm_tensor_unmap(a.tensor));
	ASSERT_OK(tm_tensor_unmap(b.tensor));
	compete(&rivals[1]);
	pthread_join(thread, NULL);
	EXPECT_EQ(0, rivals[0].err);
	EXPECT_EQ(0, rivals[1].err);
	UNREF(a.tensor, b.tensor);
	tm_device_close(rivals[1].device);
}

TEST(preparing_a_block_waits_for_a_driver_that_has_it)
{
	struct tm_tensor *const tensor = bytes_from(NULL, 4096, TM_TENSOR_SHAREABLE);
	const struct tm_use use = { tensor, TM_WRITE };
	void *const data = tm_tensor_mutable_data(tensor);
	struct tm_allocator *const allocator = tm_tensor_allocator(tensor);

	ASSERT_OK(tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
	EXPECT_REFUSED(EAGAIN, "device", tm_allocator_prepare(allocator, data, TM_NO_WAIT));
	ASSERT_OK(tm_device_end(NULL, &use, 1));
	EXPECT_EQ(data, tm_allocator_prepare(allocator, data, TM_NO_WAIT));
	tm_tensor_unref(tensor);
}

TEST_HARNESS_MAIN
