// SPDX-License-Identifier: GPL-2.0-only
/* Dma-bufs as a userspace driver's device sees them. Other exporters sync theirs whole. */
#include "tests/guest/accelerator.h"

#define SIZE (4 * PAGE)

FIXTURE(import)
{
	struct accelerator npu;
	struct tm_tensor *whole, *parts[4];
};

FIXTURE_VARIANT(import)
{
	enum tm_backend exporter; /* or vgem */
	const char *path, *need;
};

FIXTURE_VARIANT_ADD(import, tm){ TM_BACKEND_TM, "/dev/tm", "the module" };
FIXTURE_VARIANT_ADD(import, dma_heap){ TM_BACKEND_DMA_HEAP, "/dev/dma_heap/system", "a dma-heap" };
FIXTURE_VARIANT_ADD(import, udmabuf){ TM_BACKEND_MEMFD, "/dev/udmabuf", "udmabuf" };
FIXTURE_VARIANT_ADD(import, vgem){ TM_BACKEND_AUTO, "/dev/dri", "vgem" };

static int new_dmabuf(enum tm_backend exporter)
{
	struct tm_allocator *allocator;
	struct tm_tensor *tensor;
	int fd;

	if (exporter == TM_BACKEND_AUTO)
		return gpu_export_new(gpu_open(), SIZE / PAGE);
	allocator = ALLOCATOR(.backend = exporter);
	tensor = bytes_from(allocator, SIZE, TM_TENSOR_SHAREABLE);
	fd = export_of(tensor, TM_READ_WRITE);
	tm_tensor_unref(tensor);
	tm_allocator_destroy(allocator);
	return fd;
}

FIXTURE_SETUP(import)
{
	if (access(variant->path, F_OK))
		SKIP(return, "needs %s", variant->need);
	self->npu = open_accelerator();
	self->whole = tensor_over(new_dmabuf(variant->exporter), SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(self->parts); i++)
		self->parts[i] = part_of(self->whole, i * PAGE + 64, TRANSFER);
	address_of(self->parts[0], self->npu.device);
}

FIXTURE_TEARDOWN(import)
{
	if (!self->whole)
		return;
	unref_all(self->parts, ARRAY_SIZE(self->parts));
	tm_tensor_unref(self->whole);
	EXPECT_TRUE(close_accelerator(&self->npu));
}

TEST_F(import, the_device_copies_within_it)
{
	EXPECT_TRUE(device_copies(&self->npu, self->parts[0], self->parts[3]));
}

TEST_F(import, a_second_map_keeps_what_the_first_has_written)
{
	void *data;

	ASSERT_OK(tm_tensor_map(self->parts[0], TM_WRITE, TM_NO_WAIT, &data));
	fill_pattern(data, TRANSFER, 1);
	write_pattern(self->parts[1], 2);
	ASSERT_OK(tm_tensor_unmap(self->parts[0]));
	EXPECT_TRUE(reads_pattern(self->parts[0], 1));
	EXPECT_TRUE(reads_pattern(self->parts[1], 2));
}

TEST_F(import, writes_through_mutable_data_reach_the_device)
{
	const struct tm_use uses[] = { { self->parts[1], TM_WRITE }, { self->parts[0], TM_READ } };

	fill_pattern(tm_tensor_mutable_data(self->parts[2]), TRANSFER, 3);
	fill_pattern(tm_tensor_mutable_data(self->parts[0]), TRANSFER, 4);
	ASSERT_OK(tm_device_begin(self->npu.device, uses, 2, TM_NO_WAIT));
	run_copy(&self->npu, self->parts[0], self->parts[1]);
	ASSERT_OK(tm_device_end(self->npu.device, uses, 2));
	EXPECT_TRUE(reads_pattern(self->parts[1], 4));
	EXPECT_TRUE(reads_pattern(self->parts[2], 3));
}

TEST_F(import, the_cpu_writes_one_part_while_the_device_writes_another)
{
	const struct tm_use uses[] = { { self->parts[0], TM_READ }, { self->parts[1], TM_WRITE } };

	write_pattern(self->parts[0], 5);
	ASSERT_OK(tm_device_begin(self->npu.device, uses, 2, TM_NO_WAIT));
	run_copy(&self->npu, self->parts[0], self->parts[1]);
	ASSERT_OK(tm_device_end(self->npu.device, &uses[0], 1));
	write_pattern(self->parts[2], 6);
	write_pattern(self->parts[3], 7);
	ASSERT_OK(tm_device_end(self->npu.device, &uses[1], 1));
	for (unsigned int i = 1; i < 4; i++)
		EXPECT_TRUE(reads_pattern(self->parts[i], 4 + i));
}

TEST_F(import, its_exporter_may_export_it_in_the_middle_of_a_write)
{
	struct tm_allocator *const allocator = ALLOCATOR(.backend = variant->exporter);
	struct tm_tensor *const mapped = bytes_from(allocator, SIZE, TM_TENSOR_SHAREABLE);
	struct tm_tensor *const prepared = bytes_from(allocator, SIZE, TM_TENSOR_SHAREABLE);
	void *data;

	ASSERT_OK(tm_tensor_map(mapped, TM_WRITE, TM_NO_WAIT, &data));
	fill_pattern(data, SIZE, 8);
	fill_pattern(tm_tensor_mutable_data(prepared), SIZE, 9);
	close(export_of(mapped, TM_READ_WRITE));
	close(export_of(prepared, TM_READ_WRITE));
	ASSERT_OK(tm_tensor_unmap(mapped));
	EXPECT_TRUE(reads_pattern(mapped, 8));
	EXPECT_TRUE(reads_pattern(prepared, 9));
	UNREF(prepared, mapped);
	tm_allocator_destroy(allocator);
}

TEST_F(import, a_beginning_waits_for_fences)
{
	const struct tm_use use = { self->parts[0], TM_READ };
	const int gpu = gpu_open(), fd = export_of(self->whole, TM_READ_WRITE);
	const int fence = gpu_add_fence(gpu, gpu_import(gpu, fd), true);

	ASSERT_LE(0, fence);
	EXPECT_FAILS(ETIMEDOUT, "fence", tm_device_begin(self->npu.device, &use, 1, 10));
	ASSERT_EQ(0, gpu_signal(gpu, fence));
	ASSERT_OK(tm_device_begin(self->npu.device, &use, 1, TM_NO_WAIT));
	ASSERT_OK(tm_device_end(self->npu.device, &use, 1));
	EXPECT_EQ(0, try_map(self->whole, TM_WRITE));
	close(fd);
	close(gpu);
}

TEST_HARNESS_MAIN
