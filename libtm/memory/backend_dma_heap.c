// SPDX-License-Identifier: MIT
/*
 * Arenas made of dma-heap buffers, for vendor kernels without the module. A heap's buffer is
 * exported whole and freed whole. So an ordinary arena is tiled with small ones whose fds are
 * closed at once, a contiguous pool is a single one, and a shareable block has its own, mapped
 * over its place in the arena.
 */
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <sys/mman.h>

#include "libtm/base/error.h"
#include "libtm/memory/arena.h"
#include "libtm/memory/dmabuf.h"
#include "libtm/memory/heaps.h"
#include "libtm/memory/node.h"

/* A buffer stays allocated while any page of it is mapped, so this bounds the waste. */
#define TILE_BYTES ((size_t)256 << 10)

/* Maps a new, zeroed buffer over the range, and returns its fd. */
static int map_new_buffer(struct tmi_arena *arena, size_t offset, size_t size)
{
	struct dma_heap_allocation_data request = { .len = size, .fd_flags = O_RDWR | O_CLOEXEC };
	int err = tmi_ioctl(arena->fd, DMA_HEAP_IOCTL_ALLOC, &request);

	if (err)
		return tmi_fail(-err, "the dma-heap would not give %zu bytes: %m", size);
	err = tmi_window_map(arena->base + offset, size, PROT_READ | PROT_WRITE, (int)request.fd,
			     0);
	if (!err)
		return (int)request.fd;
	close((int)request.fd);
	return err;
}

static int decommit(struct tmi_arena *arena, size_t offset, size_t size)
{
	if (mmap(arena->base + offset, size, PROT_READ,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
		return tmi_fail_errno("cannot decommit %zu bytes", size);
	return 0;
}

static int commit(struct tmi_arena *arena, size_t offset, size_t size)
{
	/* Where every block brings its own buffer, zeros will do between them. */
	if (arena->flags & TM_MEMORY_SHAREABLE)
		return decommit(arena, offset, size);
	for (size_t done = 0; done < size; done += TILE_BYTES) {
		const int fd = map_new_buffer(arena, offset + done, MIN(TILE_BYTES, size - done));

		if (fd < 0) {
			if (done)
				decommit(arena, offset, done);
			errno = -fd;
			return fd;
		}
		close(fd);
	}
	return 0;
}

static int open_arena(struct tmi_arena *arena, const struct tm_allocator_opts *opts)
{
	const int err = tmi_arena_refuse_module_opts(opts, "dma-heap");

	if (err)
		return err;
	if (arena->fixed && opts->alignment > tmi_page_size())
		return tmi_fail(ENOTSUP, "a dma-heap promises no physical alignment above a page");
	arena->fd = tmi_heap_node_open(opts->heap, arena->fixed);
	if (arena->fd < 0)
		return arena->fd;
	arena->capabilities = TM_CAN_EXPORT;
	if (!arena->fixed || arena->flags & TM_MEMORY_SHAREABLE)
		return 0;
	arena->pool_fd = map_new_buffer(arena, 0, arena->size);
	return MIN(arena->pool_fd, 0);
}

static int isolate(struct tmi_arena *arena, struct tmi_share *share)
{
	const int fd = map_new_buffer(arena, share->offset, share->size);

	if (fd < 0)
		return fd;
	if (share->fd >= 0)
		close(share->fd);
	share->fd = fd;
	return 0;
}

static int rejoin(struct tmi_arena *arena, struct tmi_share *share)
{
	if (arena->flags & TM_MEMORY_SHAREABLE)
		return decommit(arena, share->offset, share->size);
	if (!arena->fixed)
		return commit(arena, share->offset, share->size);
	return tmi_window_map(arena->base + share->offset, share->size, PROT_READ | PROT_WRITE,
			      arena->pool_fd, share->offset);
}

static int export(struct tmi_arena *arena, struct tmi_share *share, enum tm_access access,
		  struct tmi_blob blob)
{
	(void)arena;
	(void)access;
	(void)blob;
	return tmi_dmabuf_dup(share->fd);
}

/* Nothing says when an importer has let go, so it keeps the old buffer and we take a new one. */
static int reclaim(struct tmi_arena *arena, struct tmi_share *share)
{
	if (!isolate(arena, share))
		return 0;
	/* In a full heap, our own hold on the old one may be what is in the way. */
	if (share->fd >= 0 && !decommit(arena, share->offset, share->size)) {
		close(share->fd);
		share->fd = -1;
	}
	return isolate(arena, share) ? -EBUSY : 0;
}

const struct tmi_backend tmi_backend_dma_heap = {
	.id = TM_BACKEND_DMA_HEAP,
	.open = open_arena,
	.commit = commit,
	.decommit = decommit,
	.isolate = isolate,
	.rejoin = rejoin,
	.export = export,
	.reclaim = reclaim,
};
