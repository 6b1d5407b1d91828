/* SPDX-License-Identifier: GPL-2.0-only */
/* QEMU's edu device, run as a userspace driver would run it through libtm. */
#ifndef TESTS_GUEST_ACCELERATOR_H
#define TESTS_GUEST_ACCELERATOR_H

#include <libtm/tm.h>

#include "tests/common/process.h"
#include "tests/common/tensors.h"
#include "tests/kmod/support/guest.h"
#include "tools/tmctl/demo/edu.h"

#define TRANSFER 1024
#define FOUR_GIB ((uint64_t)1 << 32)

struct accelerator {
	struct tm_device *device;
	struct edu edu;
};

static inline struct tm_device *open_edu_with(uint32_t address_bits, uint32_t flags)
{
	const TM_OPTS(tm_device_opts, opts, .address_bits = address_bits, .flags = flags);
	struct tm_device *device;

	must_work(tm_device_open(getenv("TM_TEST_EDU"), &opts, &device));
	return device;
}

static inline struct accelerator open_accelerator(void)
{
	struct accelerator accelerator = { .device = open_edu_with(EDU_ADDRESS_BITS, 0) };

	must_work(edu_open(&accelerator.edu, getenv("TM_TEST_EDU")));
	return accelerator;
}

static inline struct tm_usage usage_of(enum tm_usage_scope scope)
{
	TM_OPTS(tm_usage, usage);

	must_work(tm_system_usage(scope, &usage));
	return usage;
}

/* Whether the process is left with no device and no mapping. */
static inline bool close_accelerator(struct accelerator *accelerator)
{
	edu_close(&accelerator->edu);
	tm_device_close(accelerator->device);
	return !usage_of(TM_USAGE_OF_PROCESS).devices && !usage_of(TM_USAGE_OF_PROCESS).mappings;
}

FIXTURE(npu)
{
	struct accelerator it;
};

/* Defines the fixture's two ends, for a file that uses it. */
#define DEFINE_NPU_FIXTURE()                               \
	FIXTURE_SETUP(npu)                                 \
	{                                                  \
		self->it = open_accelerator();             \
	}                                                  \
	FIXTURE_TEARDOWN(npu)                              \
	{                                                  \
		EXPECT_TRUE(close_accelerator(&self->it)); \
	}

#define ALLOCATOR_OPTS(...)                                                            \
	(&(struct tm_allocator_opts){ .struct_size = sizeof(struct tm_allocator_opts), \
				      __VA_ARGS__ })

static inline struct tm_allocator *allocator_of(const struct tm_allocator_opts *opts)
{
	struct tm_allocator *allocator;

	must_work(tm_allocator_create(opts, &allocator));
	return allocator;
}

#define ALLOCATOR(...) allocator_of(ALLOCATOR_OPTS(__VA_ARGS__))

/* What making such an allocator returns. */
static inline int try_allocator(const struct tm_allocator_opts *opts)
{
	struct tm_allocator *allocator = NULL;
	const int err = tm_allocator_create(opts, &allocator);

	tm_allocator_destroy(allocator);
	return err;
}

#define TRY_ALLOCATOR(...) try_allocator(ALLOCATOR_OPTS(__VA_ARGS__))

static inline struct tm_tensor *bytes_from(struct tm_allocator *allocator, size_t size,
					   uint64_t flags)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = allocator, .flags = flags);
	struct tm_tensor *const tensor = tensor_of(&opts, BYTES((int64_t)size));

	must_work(tm_tensor_allocate(tensor));
	return tensor;
}

static inline struct tm_tensor *part_of(struct tm_tensor *tensor, size_t offset, size_t size)
{
	return slice_of(tensor, AT((int64_t)offset), AT((int64_t)size));
}

static inline uint64_t address_of(struct tm_tensor *tensor, struct tm_device *device)
{
	uint64_t address;

	must_work(tm_tensor_bus_address(tensor, device, &address));
	return address;
}

static inline void write_pattern(struct tm_tensor *tensor, unsigned int seed)
{
	void *data;

	must_work(tm_tensor_map(tensor, TM_WRITE, TM_NO_WAIT, &data));
	fill_pattern(data, tm_tensor_desc(tensor)->size, seed);
	must_work(tm_tensor_unmap(tensor));
}

static inline bool reads_pattern(struct tm_tensor *tensor, unsigned int seed)
{
	void *data;
	bool same;

	must_work(tm_tensor_map(tensor, TM_READ, TM_NO_WAIT, &data));
	same = has_pattern(data, tm_tensor_desc(tensor)->size, seed);
	must_work(tm_tensor_unmap(tensor));
	return same;
}

/* Copies one small tensor to another, a segment at a time, with no beginning or end. */
static inline void run_copy(struct accelerator *accelerator, struct tm_tensor *from,
			    struct tm_tensor *to)
{
	struct tm_segment in[2], out[2];
	size_t in_count, out_count;

	must_work(tm_tensor_bus_segments(from, accelerator->device, in, 2, &in_count));
	must_work(tm_tensor_bus_segments(to, accelerator->device, out, 2, &out_count));
	for (size_t i = 0, o = 0; i < in_count && o < out_count;) {
		const size_t size = (size_t)(in[i].size < out[o].size ? in[i].size : out[o].size);

		must_work(edu_read(&accelerator->edu, in[i].address, size));
		must_work(edu_write(&accelerator->edu, out[o].address, size));
		in[i] = (struct tm_segment){ in[i].address + size, in[i].size - size };
		out[o] = (struct tm_segment){ out[o].address + size, out[o].size - size };
		i += !in[i].size;
		o += !out[o].size;
	}
}

static inline struct tm_tensor *tail_of(struct tm_tensor *tensor)
{
	return part_of(tensor, tm_tensor_desc(tensor)->size - TRANSFER, TRANSFER);
}

/* Has the device copy a new pattern from the end of one tensor to the end of another. */
static inline bool device_copies(struct accelerator *accelerator, struct tm_tensor *from,
				 struct tm_tensor *to)
{
	static unsigned int seed;
	const struct tm_use uses[] = { { tail_of(from), TM_READ }, { tail_of(to), TM_WRITE } };
	bool arrived;

	write_pattern(uses[0].tensor, ++seed);
	must_work(tm_device_begin(accelerator->device, uses, 2, TM_NO_WAIT));
	run_copy(accelerator, uses[0].tensor, uses[1].tensor);
	must_work(tm_device_end(accelerator->device, uses, 2));
	arrived = reads_pattern(uses[1].tensor, seed);
	UNREF(uses[0].tensor, uses[1].tensor);
	return arrived;
}

/* A tensor over a dma-buf, whose fd it closes. */
static inline struct tm_tensor *tensor_over(int fd, size_t size)
{
	const struct tm_desc desc = BYTES((int64_t)size);
	struct tm_tensor *tensor;

	must_work(tm_tensor_from_dmabuf(fd, &desc, &tensor));
	close(fd);
	return tensor;
}

static inline int export_of(struct tm_tensor *tensor, enum tm_access access)
{
	int fd;

	must_work(tm_tensor_export(tensor, access, &fd, NULL));
	return fd;
}

static inline struct tm_system_info system_info(void)
{
	TM_OPTS(tm_system_info, info);

	must_work(tm_system_info(&info));
	return info;
}

#endif
