// SPDX-License-Identifier: GPL-2.0-only
/*
 * Nobody says who owns an export's bytes. A GPU keeps a writable mapping that it may never use, a
 * camera may map for DMA and then write through vmap, and CPU access is begun by readers who know
 * nothing of a writer, or by a process that dies before the end. So no bracket is remembered, and
 * a sync does only what is harmless to a line that somebody else is writing.
 *
 * A bounced mapping is a second copy of the buffer. A third, the base, has each cache line as it
 * was when those two last agreed, so the one that differs from it has been written.
 */
#include <linux/highmem.h>
#include <linux/slab.h>

#include "compat.h"
#include "lease.h"

#define LINE L1_CACHE_BYTES

enum move {
	LEAVE,
	PUSH,
	FETCH
};

/* The copies of one page. */
struct copies {
	u64 offset; /* in the export */
	u8 *memory;
	const u8 *bounce; /* NULL if it cannot be read in place */
	u8 *base;
};

static enum move choose_move(const struct copies *page, size_t at, u32 flags)
{
	bool by_cpu = memcmp(page->memory + at, page->base + at, LINE);
	bool by_device = page->bounce ? memcmp(page->bounce + at, page->base + at, LINE) : !by_cpu;

	/* If both wrote, the CPU's bytes count only when it ends a write. */
	if (by_cpu && (!by_device || (flags & TM_SYNC_END && flags & TM_SYNC_WRITE)))
		return PUSH;
	return by_device && !(flags & TM_SYNC_END) ? FETCH : LEAVE;
}

static void make_move(struct tm_dma *dma, const struct copies *page, size_t at, size_t size,
		      enum move move)
{
	if (move == LEAVE)
		return;
	/* The device may be writing. Read twice, its newer bytes would make the older look ours. */
	if (move == FETCH && page->bounce) {
		memcpy(page->base + at, page->bounce + at, size);
		memcpy(page->memory + at, page->base + at, size);
		return;
	}
	if (move == PUSH)
		tm_dma_sync_for_device(dma, page->offset + at, size);
	else
		tm_dma_sync_for_cpu(dma, page->offset + at, size);
	/* Memory may have newer stores by now, which must still count as changes. */
	memcpy(page->base + at, (page->bounce ?: page->memory) + at, size);
}

/* Each run of lines that need the same move takes one sync. */
static void merge_lines(struct tm_dma *dma, const struct copies *page, size_t first, size_t end,
			u32 flags)
{
	enum move move = LEAVE;

	for (size_t at = first; at < end; at += LINE) {
		enum move next = choose_move(page, at, flags);

		if (next != move) {
			make_move(dma, page, first, at - first, move);
			first = at;
			move = next;
		}
	}
	make_move(dma, page, first, end - first, move);
}

static struct copies map_copies(struct tm_lease *lease, u64 offset, const void *bounce)
{
	if (bounce && !tm_see_bounce_buffer(lease->dma.dev, bounce, PAGE_SIZE))
		bounce = NULL;
	return (struct copies){
		.offset = offset,
		.memory = kmap_local_page(lease->pages[offset >> PAGE_SHIFT]),
		.bounce = bounce,
		.base = lease->base + offset,
	};
}

/* The range lies within one page of a mapping that the device can write. */
static void sync_page(struct tm_lease *lease, u64 offset, size_t size, u32 flags)
{
	struct tm_dma *dma = &lease->dma;
	size_t at = offset_in_page(offset);
	const void *bounce = tm_dma_bounce_buffer(dma, offset - at);

	if (bounce) {
		struct copies page = map_copies(lease, offset - at, bounce);

		merge_lines(dma, &page, round_down(at, LINE), round_up(at + size, LINE), flags);
		kunmap_local(page.memory);
	} else if (flags & TM_SYNC_END) {
		tm_dma_sync_for_device(dma, offset, size);
	} else if (TM_CAN_EVICT) {
		tm_evict(page_address(lease->pages[offset >> PAGE_SHIFT]) + at, size);
	} else {
		/* A sync for the CPU invalidates, and would throw its dirty lines away. */
		tm_dma_sync_for_device(dma, offset, size);
		tm_dma_sync_for_cpu(dma, offset, size);
	}
}

void tm_lease_sync(struct tm_lease *lease, u64 offset, u64 size, u32 flags)
{
	if (flags & TM_SYNC_END && !lease->base) {
		tm_dma_sync_for_device(&lease->dma, offset, size);
		return;
	}
	for (u64 part; lease->pages && size; offset += part, size -= part) {
		part = min_t(u64, size, PAGE_SIZE - offset_in_page(offset));
		sync_page(lease, offset, part, flags);
		cond_resched();
	}
}

static int watch_pages(struct tm_lease *lease)
{
	struct tm_dma *dma = &lease->dma;

	lease->pages = tm_span_pages(dma->span, GFP_KERNEL_ACCOUNT);
	if (!lease->pages)
		return -ENOMEM;
	if (!dma->bounced)
		return 0;
	lease->base = kvmalloc(dma->size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!lease->base)
		return -ENOMEM;
	for (u64 offset = 0; offset < dma->size; offset += PAGE_SIZE) {
		struct copies page = map_copies(lease, offset, tm_dma_bounce_buffer(dma, offset));

		memcpy(page.base, page.bounce ?: page.memory, PAGE_SIZE);
		kunmap_local(page.memory);
		cond_resched();
	}
	return 0;
}

static void free_lease(struct tm_lease *lease)
{
	tm_dma_unmap(&lease->dma);
	kvfree(lease->base);
	kvfree(lease->pages);
	kfree(lease);
}

struct tm_lease *tm_lease_create(struct device *dev, const struct tm_span *span,
				 enum dma_data_direction direction)
{
	struct tm_lease *lease = kzalloc(sizeof(*lease), GFP_KERNEL_ACCOUNT);
	int err;

	if (!lease)
		return ERR_PTR(-ENOMEM);
	/* Else a sync for the device refreshes no bounce buffer, and may drop dirty lines. */
	if (direction == DMA_FROM_DEVICE)
		direction = DMA_BIDIRECTIONAL;
	err = tm_dma_map(&lease->dma, dev, span, direction, TM_DMA_MAY_BOUNCE);
	if (err) {
		kfree(lease);
		return ERR_PTR(err);
	}
	if (lease->dma.needs_sync && direction != DMA_TO_DEVICE && watch_pages(lease)) {
		free_lease(lease);
		return ERR_PTR(-ENOMEM);
	}
	return lease;
}

void tm_lease_destroy(struct tm_lease *lease)
{
	tm_lease_sync(lease, 0, lease->dma.size, TM_SYNC_READ);
	free_lease(lease);
}
