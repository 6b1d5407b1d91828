// SPDX-License-Identifier: MIT
/* Arenas of the kernel module. */
#include <sys/mman.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/memory/arena.h"
#include "libtm/memory/device.h"
#include "libtm/memory/node.h"
#include "uapi/tm.h"

#define FEWEST_ADDRESS_BITS 24

static int fail_quota(size_t size, bool contiguous)
{
	return tmi_fail(EDQUOT,
			"%zu bytes more would pass this user's limit in the tm module: "
			"free some, or raise /sys/module/tm/parameters/max_%s (see `tmctl info`)",
			size, contiguous ? "contiguous_bytes" : "bytes");
}

static int fail_contiguous(int node, const struct tm_ioc_arena_create *request, int err)
{
	struct tm_ioc_info info = { .struct_size = sizeof(info) };
	const char *const below = request->address_bits ? " below the address limit" : "";
	const size_t size = (size_t)request->size;

	if (request->region[0] && err == -ENOMEM)
		return tmi_fail(ENOMEM, "region \"%s\" has no free run of %zu bytes%s",
				request->region, size, below);
	if (request->region[0])
		return fail_quota(size, false);
	if (!tmi_ioctl(node, TM_IOC_INFO, &info) && !(info.features & TM_FEATURE_CMA) &&
	    size > info.buddy_size)
		return tmi_fail(ENOMEM,
				"%zu contiguous bytes need CMA, and without it the most is %zu: "
				"boot a kernel with CONFIG_DMA_CMA and cma=SIZE, or name a region",
				size, (size_t)info.buddy_size);
	if (err == -EDQUOT)
		return fail_quota(size, true);
	return tmi_fail(ENOMEM,
			"no free run of %zu contiguous bytes%s: boot with a larger cma=", size,
			below);
}

static int fail_create(int node, const struct tm_ioc_arena_create *request, int err)
{
	if ((err == -ENOMEM || err == -EDQUOT) && request->flags & TM_ARENA_CONTIGUOUS)
		return fail_contiguous(node, request, err);
	if (err == -EDQUOT && request->flags)
		return fail_quota((size_t)request->size, false);
	if (err == -EDQUOT)
		return tmi_fail(EDQUOT, "this user has too many allocators: destroy some, or raise "
					"/sys/module/tm/parameters/max_arenas");
	if (err == -ENOENT)
		return tmi_fail(ENOENT, "no reserved region is called \"%s\": see `tmctl info`",
				request->region);
	if (err == -EOPNOTSUPP && request->flags & TM_ARENA_WRITE_COMBINE)
		return tmi_fail(ENOTSUP, "this platform has no write-combined memory of that kind");
	if (err == -EOPNOTSUPP && request->region[0])
		return tmi_fail(ENOTSUP, "region \"%s\" is no-map: ask for write-combined memory",
				request->region);
	return tmi_fail(-err, "cannot make an arena of %zu bytes: %m", (size_t)request->size);
}

/* Memory beyond an untranslated device's reach would be bounced, or refused. */
static uint64_t limit_for(const struct tm_allocator_opts *opts)
{
	const struct tm_device *const device = opts->device;
	uint64_t reach;

	if (!device || device->translated || device->address_bits >= 64)
		return opts->address_limit;
	reach = (uint64_t)1 << device->address_bits;
	return opts->address_limit ? MIN(opts->address_limit, reach) : reach;
}

/*
 * A contiguous pool is aligned as well as can be had, so that a block that is aligned within it
 * is aligned on the bus too.
 */
static int create_aligned(int node, struct tm_ioc_arena_create *request, uint64_t least)
{
	int err;

	request->alignment = TM_MAX_ALIGNMENT;
	while (request->alignment > MAX(request->size, least))
		request->alignment /= 2;
	err = tmi_ioctl(node, TM_IOC_ARENA_CREATE, request);
	if (err && request->alignment > least) {
		request->alignment = least;
		err = tmi_ioctl(node, TM_IOC_ARENA_CREATE, request);
	}
	return err;
}

static int open_arena(struct tmi_arena *arena, const struct tm_allocator_opts *opts)
{
	struct tm_ioc_arena_create request = { .struct_size = sizeof(request),
					       .size = arena->size };
	const int node = tmi_node_fd();
	int err;

	if (node < 0)
		return node;
	err = tmi_node_set_name(request.region, opts->region ? opts->region : "");
	if (err)
		return err;
	/* Scattered pages would work or fail by luck. */
	if (opts->device && opts->device->single_segment && !opts->device->translated &&
	    !(arena->flags & TM_MEMORY_CONTIGUOUS))
		return tmi_fail(ERANGE, "the device takes one segment and has no IOMMU: "
					"ask for TM_MEMORY_CONTIGUOUS");
	arena->address_limit = limit_for(opts);
	if (arena->address_limit) {
		request.address_bits = 63 - (uint32_t)__builtin_clzll(arena->address_limit);
		if (request.address_bits < FEWEST_ADDRESS_BITS)
			return tmi_fail(EINVAL, "an address limit cannot be below 16 MiB");
	}
	if (arena->flags & TM_MEMORY_WRITE_COMBINED)
		request.flags |= TM_ARENA_WRITE_COMBINE;
	if (arena->flags & TM_MEMORY_CONTIGUOUS) {
		request.flags |= TM_ARENA_CONTIGUOUS;
		err = create_aligned(node, &request, MAX(opts->alignment, tmi_page_size()));
		arena->bus_alignment = (size_t)request.alignment;
	} else {
		err = tmi_ioctl(node, TM_IOC_ARENA_CREATE, &request);
	}
	if (err)
		return fail_create(node, &request, err);
	arena->fd = request.fd;
	arena->capabilities = TM_CAN_EXPORT | TM_CAN_EXPORT_READ_ONLY | TM_CAN_LABEL_EXPORTS |
			      TM_CAN_MAP_FOR_DEVICE | (arena->fixed ? 0 : TM_CAN_PIN);
	return tmi_window_map(arena->base, arena->size, PROT_READ | PROT_WRITE, arena->fd, 0);
}

static int commit(struct tmi_arena *arena, size_t offset, size_t size)
{
	struct tm_ioc_commit request = {
		.struct_size = sizeof(request),
		.flags = TM_COMMIT_BLOCKS,
		.offset = offset,
		.size = size,
		.address = (uintptr_t)(arena->base + offset),
	};
	const int err = tmi_ioctl(arena->fd, TM_IOC_COMMIT, &request);

	if (err == -EDQUOT)
		return fail_quota(size, false);
	return err ? tmi_fail(-err, "the kernel would not commit %zu bytes: %m", size) : 0;
}

static int range_command(const struct tmi_arena *arena, unsigned long command, size_t offset,
			 size_t size)
{
	struct tm_ioc_range range = { .struct_size = sizeof(range),
				      .offset = offset,
				      .size = size };

	return tmi_ioctl(arena->fd, command, &range);
}

static int decommit(struct tmi_arena *arena, size_t offset, size_t size)
{
	const int err = range_command(arena, TM_IOC_DECOMMIT, offset, size);

	return err ? tmi_fail(-err, "cannot decommit %zu bytes: %m", size) : 0;
}

static int export(struct tmi_arena *arena, struct tmi_share *share, enum tm_access access,
		  struct tmi_blob blob)
{
	struct tm_ioc_export request = {
		.struct_size = sizeof(request),
		.flags = access & TM_WRITE ? 0 : TM_EXPORT_READ_ONLY,
		.offset = share->offset,
		.size = share->size,
		.blob = (uintptr_t)blob.bytes,
		.blob_size = (uint32_t)blob.size,
	};
	const int err = tmi_ioctl(arena->fd, TM_IOC_EXPORT, &request);

	return err ? tmi_fail(-err, "cannot export %zu bytes: %m", share->size) : request.fd;
}

static int reclaim(struct tmi_arena *arena, struct tmi_share *share)
{
	return range_command(arena, TM_IOC_RECLAIM, share->offset, share->size) ? -EBUSY : 0;
}

const struct tmi_backend tmi_backend_tm = {
	.id = TM_BACKEND_TM,
	.open = open_arena,
	.commit = commit,
	.decommit = decommit,
	.export = export,
	.reclaim = reclaim,
};
