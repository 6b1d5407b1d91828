// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "libtm/base/fork.h"
#include "libtm/memory/arena.h"
#include "libtm/memory/device.h"
#include "libtm/memory/node.h"

#define MOST_MAPPED_FACTOR 4
#define SMALL_MAPPING ((uint64_t)6 << 20) /* more than a small block ever commits */

__thread unsigned int tmi_bulk_threads __attribute__((tls_model("initial-exec")));

const char *tm_backend_name(enum tm_backend backend)
{
	static const char *const names[] = {
		[TM_BACKEND_AUTO] = "auto",	[TM_BACKEND_TM] = "tm",
		[TM_BACKEND_MEMFD] = "memfd",	[TM_BACKEND_DMA_HEAP] = "dma-heap",
		[TM_BACKEND_CUSTOM] = "custom",
	};

	return (size_t)backend < ARRAY_SIZE(names) ? names[backend] : NULL;
}

static const struct tmi_backend *choose_backend(const struct tm_allocator_opts *opts, bool has_node)
{
	switch (opts->backend) {
	case TM_BACKEND_AUTO:
		if (opts->heap)
			return &tmi_backend_dma_heap;
		if (has_node)
			return &tmi_backend_tm;
		return opts->flags & TM_MEMORY_CONTIGUOUS ? &tmi_backend_dma_heap :
							    &tmi_backend_memfd;
	case TM_BACKEND_TM:
		return &tmi_backend_tm;
	case TM_BACKEND_MEMFD:
		return &tmi_backend_memfd;
	case TM_BACKEND_DMA_HEAP:
		return &tmi_backend_dma_heap;
	default:
		return NULL;
	}
}

int tmi_arena_refuse_module_opts(const struct tm_allocator_opts *opts, const char *backend)
{
	const char *const wanted = opts->flags & TM_MEMORY_WRITE_COMBINED ?
					   "write-combined memory" :
				   opts->region	       ? "a reserved region" :
				   opts->address_limit ? "memory below an address limit" :
				   opts->device	       ? "bus addresses" :
							 NULL;

	if (wanted)
		return tmi_fail(ENOTSUP, "the %s backend cannot give %s: that needs the tm module",
				backend, wanted);
	return 0;
}

int tmi_arena_init(struct tmi_arena *arena, const struct tm_allocator_opts *opts)
{
	const int has_node = opts->backend == TM_BACKEND_AUTO ? tmi_node_exists() : 0;
	int err;

	*arena = (struct tmi_arena){
		.backend = choose_backend(opts, has_node > 0),
		.size = (size_t)opts->reserve,
		.alignment = (size_t)opts->alignment,
		.bus_alignment = tmi_page_size(),
		.address_limit = opts->address_limit,
		.flags = opts->flags | (opts->region ? TM_MEMORY_CONTIGUOUS : 0),
		.fixed = tmi_arena_opts_are_fixed(opts),
		.fd = -1,
		.pool_fd = -1,
	};
	if (has_node < 0)
		return has_node;
	if (!arena->backend)
		return tmi_fail(EINVAL, "backend %d cannot be asked for", (int)opts->backend);
	if (opts->heap && arena->backend != &tmi_backend_dma_heap)
		return tmi_fail(EINVAL, "a heap is named, but the backend is %s, not dma-heap",
				tm_backend_name(arena->backend->id));
	err = tmi_generation(&arena->generation);
	if (!err)
		err = tmi_window_reserve(arena->size, TM_MAX_ALIGNMENT,
					 arena->fixed ? PROT_READ : PROT_NONE, &arena->base);
	if (err)
		return err;
	tmi_mapping_cache_init(&arena->bound, opts->device);
	err = arena->backend->open(arena, opts);
	if (!err && arena->fixed)
		err = tmi_arena_map_ahead(arena, 0, arena->size);
	if (err)
		tmi_arena_destroy(arena);
	return err;
}

void tmi_arena_destroy(struct tmi_arena *arena)
{
	tmi_mapping_cache_destroy(&arena->bound);
	if (!tmi_is_inherited(arena->generation))
		tmi_window_release(arena->base, arena->size);
	if (arena->fd >= 0)
		close(arena->fd);
	if (arena->pool_fd >= 0)
		close(arena->pool_fd);
}

int tmi_arena_check_exports(const struct tmi_arena *arena)
{
	if (arena->capabilities & TM_CAN_EXPORT)
		return 0;
	return tmi_fail(ENOTSUP, "shareable memory needs /dev/tm or /dev/udmabuf: "
				 "load one of them (modprobe tm), with access for this user");
}

int tmi_arena_decommit(struct tmi_arena *arena, size_t offset, size_t size)
{
	tmi_mapping_cache_forget(&arena->bound, offset, size);
	return arena->backend->decommit(arena, offset, size);
}

struct tmi_map_request tmi_arena_map_request(const struct tmi_arena *arena,
					     const struct tm_device *device, size_t offset,
					     size_t size, size_t alignment)
{
	const size_t page = tmi_page_size(), start = align_down(offset, page);
	struct tmi_map_request request = {
		.fd = arena->fd,
		.offset = start,
		.size = align_up(offset + size, page) - start,
		.alignment = device->translated ? alignment : 1,
		.largest = UINT64_MAX,
	};

	/* An IOMMU's addresses are aligned to the mapping's size. */
	if (arena->fixed)
		request.size = MIN(MAX(request.size, request.alignment), arena->size - start);
	else /* none of a mapping's pages can be given back while a block uses it */
		request.largest = MAX(request.size * MOST_MAPPED_FACTOR, SMALL_MAPPING);
	return request;
}

int tmi_arena_map(struct tmi_arena *arena, struct tm_device *device,
		  const struct tmi_map_request *request, struct tmi_mapping **out)
{
	if (!(arena->capabilities & TM_CAN_MAP_FOR_DEVICE))
		return tmi_fail(ENOTSUP, "%s memory has no bus address: use the tm backend",
				tm_backend_name(arena->backend->id));
	if (device == arena->bound.device)
		return tmi_mapping_cache_get(&arena->bound, request, out);
	return tmi_mapping_create(device, request, out);
}

int tmi_arena_map_ahead(struct tmi_arena *arena, size_t offset, size_t size)
{
	struct tmi_map_request request;
	struct tmi_mapping *mapping;
	int err;

	if (!arena->bound.device)
		return 0;
	request = tmi_arena_map_request(arena, arena->bound.device, offset, size, 1);
	err = tmi_arena_map(arena, arena->bound.device, &request, &mapping);
	if (!err)
		tmi_mapping_unref(mapping);
	return err;
}
