// SPDX-License-Identifier: MIT
/* Tensors as a device sees them: their bus addresses, and the beginning and end of its use. */
#include <stdlib.h>

#include "libtm/memory/device.h"
#include "libtm/memory/node.h"
#include "libtm/tensor/tensor.h"
#include "uapi/tm.h"

#define USUAL_BATCH 16
/* By this route a use syncs nothing, which leaves the syncs to be batched here. */
#define CLAIM_ONLY TMI_KERNEL_DRIVER

/* What it, its allocator and the block that it is placed in have asked for. */
static size_t alignment_of(const struct tm_tensor *tensor, const struct tmi_buffer *buffer)
{
	uint64_t alignment = buffer->arena ? buffer->arena->alignment : 1;

	for (; tensor; tensor = tensor->root->storage.block) {
		const struct tm_requirements *const requirements =
			tmi_tensor_requirements(tensor->root);

		if (requirements)
			alignment = MAX(alignment, requirements->alignment);
	}
	return (size_t)alignment;
}

static ptrdiff_t segments_at(const struct tm_tensor *tensor, const struct tmi_place *place,
			     struct tm_device *device, struct tm_segment *segments, size_t capacity)
{
	const uint64_t offset = place->buffer->share.offset + place->offset;
	const size_t alignment = alignment_of(tensor, place->buffer);
	const struct tmi_mapping *mapping;
	struct tm_segment first;
	const int err = tmi_buffer_mapping(place->buffer, device, alignment, &mapping);

	if (err || !tensor->desc.size)
		return err;
	/* A view is as far from that alignment on the bus as its pointer is. */
	tmi_mapping_segments(mapping, offset, 1, &first, 1);
	if ((first.address - (uintptr_t)tmi_tensor_first_byte(tensor)) & (alignment - 1))
		return tmi_fail(ERANGE,
				"the tensor is not aligned to %zu bytes on the bus: "
				"use contiguous memory that is not bounced",
				alignment);
	return (ptrdiff_t)tmi_mapping_segments(mapping, offset, tensor->desc.size, segments,
					       capacity);
}

/* Returns how many segments there are, or a negative errno. */
static ptrdiff_t find_segments(struct tm_tensor *tensor, struct tm_device *device,
			       struct tm_segment *segments, size_t capacity)
{
	struct tmi_place place;
	ptrdiff_t result = device ? tmi_tensor_pin(tensor, TM_READ, true, &place) :
				    tmi_fail(EINVAL, "the device is NULL");

	if (result)
		return result;
	result = segments_at(tensor, &place, device, segments, capacity);
	tmi_tensor_unpin(tensor);
	return result;
}

int tm_tensor_bus_segments(struct tm_tensor *tensor, struct tm_device *device,
			   struct tm_segment *segments, size_t capacity, size_t *count)
{
	const ptrdiff_t found = find_segments(tensor, device, segments, capacity);

	if (found < 0)
		return (int)found;
	*count = (size_t)found;
	if (*count > capacity)
		return tmi_fail(ENOSPC, "the tensor has %zu segments, and there is room for %zu",
				*count, capacity);
	return 0;
}

int tm_tensor_bus_address(struct tm_tensor *tensor, struct tm_device *device, uint64_t *out)
{
	struct tm_segment segment = { 0 };
	const ptrdiff_t found = find_segments(tensor, device, &segment, 1);

	if (found < 0)
		return (int)found;
	if (found > 1)
		return tmi_fail(ERANGE,
				"the tensor lies in %td pieces on the bus: "
				"use contiguous memory, or its segments",
				found);
	*out = segment.address;
	return 0;
}

/* Gathers ranges, so that those for one fd take one system call. The first error ends it. */
struct syncs {
	struct tm_device *device; /* or NULL, to sync for the CPU */
	int fd;
	int err;
	uint32_t count;
	struct tm_ioc_sync_range ranges[TM_IOC_SYNC_MAX];
};

static void start_syncs(struct syncs *syncs, struct tm_device *device)
{
	syncs->device = device;
	syncs->fd = -1;
	syncs->err = 0;
	syncs->count = 0;
}

static int send_syncs(struct syncs *syncs)
{
	const unsigned long command = syncs->device ? TM_IOC_DEVICE_SYNC : TM_IOC_CPU_SYNC;
	struct tm_ioc_sync sync = { .struct_size = sizeof(sync),
				    .count = syncs->count,
				    .ranges = (uintptr_t)syncs->ranges };
	const int err = sync.count && !syncs->err ? tmi_ioctl(syncs->fd, command, &sync) : 0;

	syncs->count = 0;
	if (err)
		syncs->err = err == -ENODEV ?
				     tmi_device_fail_unbound(syncs->device) :
				     tmi_fail(-err, "cannot sync memory with the device: %m");
	return syncs->err;
}

static void add_sync(struct syncs *syncs, int fd, struct tm_ioc_sync_range range)
{
	if (fd != syncs->fd || syncs->count == ARRAY_SIZE(syncs->ranges))
		send_syncs(syncs);
	syncs->fd = fd;
	if (range.size)
		syncs->ranges[syncs->count++] = range;
}

static int sync_device(struct tm_device *device, const struct tmi_use *uses, size_t count, bool end)
{
	const struct tmi_mapping *mapping = NULL;
	const struct tmi_buffer *mapped = NULL;
	struct syncs syncs;

	start_syncs(&syncs, device);
	for (const struct tmi_use *use = uses; use < uses + count; use++) {
		/* What a device has only read is still the CPU's copy. */
		if (!use->claim.size || (end && !(use->claim.access & TM_WRITE)))
			continue;
		if (!mapping || use->buffer != mapped) {
			const int err = tmi_buffer_mapping(use->buffer, device,
							   alignment_of(use->tensor, use->buffer),
							   &mapping);

			if (err)
				return err;
			mapped = use->buffer;
		}
		if (mapping->needs_sync)
			add_sync(&syncs, device->fd,
				 (struct tm_ioc_sync_range){
					 .target = mapping->handle,
					 .flags = tmi_sync_flags(use->claim.access, end),
					 .offset = use->buffer->share.offset + use->claim.offset -
						   mapping->offset,
					 .size = use->claim.size,
				 });
	}
	return send_syncs(&syncs);
}

/* With the kernel drivers that may have imported the module's exports. -EAGAIN at a fence. */
static int sync_exports(const struct tmi_use *uses, size_t count, bool end)
{
	struct syncs syncs;

	start_syncs(&syncs, NULL);
	for (const struct tmi_use *use = uses; use < uses + count; use++) {
		const uint32_t flags = tmi_sync_flags(use->claim.access, end) |
				       (end ? 0 : TM_SYNC_NO_WAIT);

		if (tmi_buffer_syncs_by_range(use->buffer))
			add_sync(&syncs, use->buffer->sync_fd,
				 tmi_buffer_sync_range(use->buffer, &use->claim, flags));
	}
	return send_syncs(&syncs);
}

static int fetch_all(const struct tmi_use *uses, size_t count, struct tmi_deadline *deadline)
{
	int err = sync_exports(uses, count, false);
	const bool fenced = err == -EAGAIN;

	if (fenced)
		err = 0;
	for (const struct tmi_use *use = uses; use < uses + count && !err; use++)
		if (fenced || !tmi_buffer_syncs_by_range(use->buffer))
			err = tmi_buffer_fetch(use->buffer, &use->claim, deadline);
	return err;
}

/* The first error wins, but every use ends, and with it its hold on the device. */
static int end_all(struct tm_device *device, const struct tmi_use *uses, size_t count, int err)
{
	for (size_t i = 0; i < count; i++) {
		const int this_err = tmi_use_end(&uses[i]);

		err = err ? err : this_err;
		tm_device_close(device);
	}
	return err;
}

/* The same, after the device has had them. A dma-buf that syncs whole does so as its use ends. */
static int hand_back_all(struct tm_device *device, struct tmi_use *uses, size_t count, int err)
{
	const int sync_err = sync_exports(uses, count, true);

	for (size_t i = 0; i < count; i++)
		if (!tmi_buffer_syncs_by_range(uses[i].buffer))
			uses[i].route = TMI_DIRECT;
	return end_all(device, uses, count, err ? err : sync_err);
}

/* Unnamed drivers conflict with each other, so such a batch would wait for itself. */
static bool clashes_with(const struct tm_use *wanted, const struct tmi_use *uses, size_t count)
{
	const struct tmi_buffer *const buffer = tmi_tensor_buffer(wanted->tensor);
	const struct tmi_claim claim = {
		.offset =
			(uintptr_t)tmi_tensor_first_byte(wanted->tensor) - (uintptr_t)buffer->data,
		.size = (size_t)wanted->tensor->desc.size,
		.access = wanted->access,
	};

	for (size_t i = 0; i < count; i++)
		if (uses[i].buffer == buffer && tmi_claims_conflict(&uses[i].claim, &claim))
			return true;
	return false;
}

/* Begins `first` and then the rest in turn. Returns how many it began, and sets `err`. */
static size_t begin_from(struct tm_device *device, const struct tm_use *wanted, size_t count,
			 size_t first, struct tmi_deadline *deadline, struct tmi_use *uses,
			 int *err)
{
	for (size_t i = 0; i < count; i++) {
		const struct tm_use *const use = &wanted[(first + i) % count];

		*err = tmi_use_begin(&uses[i], use->tensor, device, CLAIM_ONLY, use->access,
				     i ? TMI_DEADLINE(TM_NO_WAIT) : deadline);
		if (*err)
			return i;
		tmi_device_ref(device);
	}
	return count;
}

/* It waits only while it holds nothing, so that it cannot deadlock with another batch or a map. */
static int begin_batch(struct tm_device *device, const struct tm_use *wanted, size_t count,
		       int timeout_ms, struct tmi_use *uses)
{
	struct tmi_deadline *const deadline = TMI_DEADLINE(timeout_ms);
	size_t first = 0, begun;
	int err = 0;

	while ((begun = begin_from(device, wanted, count, first, deadline, uses, &err)) < count) {
		first = (first + begun) % count;
		if (err == -EAGAIN && !device && clashes_with(&wanted[first], uses, begun))
			err = tmi_fail(
				EINVAL,
				"the batch has a kernel driver write memory that it uses twice");
		end_all(device, uses, begun, err);
		if (err != -EAGAIN || !begun || timeout_ms == TM_NO_WAIT)
			return err;
	}
	if (!device)
		return 0;
	err = fetch_all(uses, count, deadline);
	if (!err)
		err = sync_device(device, uses, count, false);
	return err ? end_all(device, uses, count, err) : 0;
}

static int end_batch(struct tm_device *device, const struct tm_use *wanted, size_t count,
		     struct tmi_use *uses)
{
	for (size_t i = 0; i < count; i++) {
		const int err = tmi_use_find(&uses[i], wanted[i].tensor, device, CLAIM_ONLY);

		if (err) {
			while (i--)
				tmi_use_put_back(&uses[i]);
			return err;
		}
	}
	if (!device)
		return end_all(NULL, uses, count, 0);
	return hand_back_all(device, uses, count, sync_device(device, uses, count, true));
}

static int run_batch(struct tm_device *device, const struct tm_use *wanted, size_t count,
		     const int *begin_timeout_ms)
{
	struct tmi_use few[USUAL_BATCH], *uses = few;
	int err;

	if (count && !wanted)
		return tmi_fail(EINVAL, "`uses` is NULL");
	if (device && tmi_is_inherited(device->generation))
		return tmi_fail_inherited("device");
	if (count > ARRAY_SIZE(few))
		uses = reallocarray(NULL, count, sizeof(*uses));
	if (!uses)
		return tmi_fail_nomem();
	err = begin_timeout_ms ? begin_batch(device, wanted, count, *begin_timeout_ms, uses) :
				 end_batch(device, wanted, count, uses);
	if (uses != few)
		free(uses);
	return err;
}

int tm_device_begin(struct tm_device *device, const struct tm_use *uses, size_t count,
		    int timeout_ms)
{
	return run_batch(device, uses, count, &timeout_ms);
}

int tm_device_end(struct tm_device *device, const struct tm_use *uses, size_t count)
{
	return run_batch(device, uses, count, NULL);
}
