// SPDX-License-Identifier: MIT
/* Tensors as a device sees them: their bus addresses, and the beginning and end of its use. */
#include <stdlib.h>

#include "libtm/memory/device.h"
#include "libtm/memory/node.h"
#include "libtm/tensor/tensor.h"
#include "uapi/tm.h"

#define USUAL_BATCH 16

/* Returns how many segments there are, or a negative errno. */
static ptrdiff_t find_segments(struct tm_tensor *tensor, struct tm_device *device,
			       struct tm_segment *segments, size_t capacity)
{
	const struct tmi_mapping *mapping;
	struct tmi_place place;
	ptrdiff_t result = device ? tmi_tensor_pin(tensor, TM_READ, true, &place) :
				    tmi_fail(EINVAL, "the device is NULL");

	if (result)
		return result;
	result = tmi_buffer_mapping(place.buffer, device, &mapping);
	if (!result)
		result = (ptrdiff_t)tmi_mapping_segments(mapping,
							 place.buffer->share.offset + place.offset,
							 tensor->desc.size, segments, capacity);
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
	const struct tm_requirements *requirements;

	if (found < 0)
		return (int)found;
	if (found > 1)
		return tmi_fail(ERANGE,
				"the tensor lies in %td pieces on the bus: "
				"use contiguous memory, or its segments",
				found);
	requirements = tmi_tensor_requirements(tensor);
	if (requirements && requirements->alignment && segment.address % requirements->alignment)
		return tmi_fail(ERANGE, "the tensor is not as aligned on the bus as it requires: "
					"use contiguous memory");
	*out = segment.address;
	return 0;
}

static int send_syncs(const struct tm_device *device, struct tm_ioc_sync *sync)
{
	const int err = sync->count ? tmi_ioctl(device->fd, TM_IOC_DEVICE_SYNC, sync) : 0;

	sync->count = 0;
	if (err == -ENODEV)
		return tmi_fail(ENODEV, "the device's driver has been unbound: open it again");
	return err ? tmi_fail(-err, "cannot sync memory with the device: %m") : 0;
}

static int sync_all(struct tm_device *device, const struct tmi_use *uses, size_t count, bool end)
{
	struct tm_ioc_sync_range ranges[TM_IOC_SYNC_MAX];
	struct tm_ioc_sync sync = { .struct_size = sizeof(sync), .ranges = (uintptr_t)ranges };
	int err = 0;

	for (const struct tmi_use *use = uses; use < uses + count && !err; use++) {
		const struct tmi_mapping *mapping;

		if (!use->claim.size)
			continue;
		err = tmi_buffer_mapping(use->buffer, device, &mapping);
		if (err || !mapping->needs_sync)
			continue;
		ranges[sync.count++] = (struct tm_ioc_sync_range){
			.target = mapping->handle,
			.flags = tmi_sync_flags(use->claim.access, end),
			.offset = use->buffer->share.offset + use->claim.offset - mapping->offset,
			.size = use->claim.size,
		};
		if (sync.count == ARRAY_SIZE(ranges))
			err = send_syncs(device, &sync);
	}
	return err ? err : send_syncs(device, &sync);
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

static enum tmi_route route_of(const struct tm_device *device)
{
	return device ? TMI_DIRECT : TMI_KERNEL_DRIVER;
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

		*err = tmi_use_begin(&uses[i], use->tensor, device, route_of(device), use->access,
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
	err = device ? sync_all(device, uses, count, false) : 0;
	return err ? end_all(device, uses, count, err) : 0;
}

static int end_batch(struct tm_device *device, const struct tm_use *wanted, size_t count,
		     struct tmi_use *uses)
{
	for (size_t i = 0; i < count; i++) {
		const int err = tmi_use_find(&uses[i], wanted[i].tensor, device, route_of(device));

		if (err) {
			while (i--)
				tmi_use_put_back(&uses[i]);
			return err;
		}
	}
	return end_all(device, uses, count, device ? sync_all(device, uses, count, true) : 0);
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
