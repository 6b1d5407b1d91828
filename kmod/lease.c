// SPDX-License-Identifier: GPL-2.0-only
/*
 * A bounced mapping is a second copy of the buffer, and copying it back is right only if its device
 * was the last to write. Importers do not say when that is: a GPU keeps a writable mapping that it
 * may never use, and a camera may map for DMA and then write through vmap. So a device owns a page
 * for as long as the page is unchanged since it was handed over, which a digest tells. That costs
 * one more pass over memory that is being copied anyway, and nothing without bouncing.
 */
#include <linux/highmem.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "lease.h"

/* Renews a page's digest, and returns whether it differed. */
static bool page_changed(struct tm_lease *lease, pgoff_t index)
{
	void *bytes = kmap_local_page(lease->pages[index]);
	u64 digest = siphash(bytes, PAGE_SIZE, &lease->key);

	kunmap_local(bytes);
	swap(digest, lease->digests[index]);
	return digest != lease->digests[index];
}

static int watch_pages(struct tm_lease *lease)
{
	pgoff_t count = lease->dma.size >> PAGE_SHIFT;

	lease->pages = tm_span_pages(lease->dma.span, GFP_KERNEL_ACCOUNT);
	lease->digests = kvcalloc(count, sizeof(*lease->digests), GFP_KERNEL_ACCOUNT);
	if (!lease->pages || !lease->digests)
		return -ENOMEM;
	get_random_bytes(&lease->key, sizeof(lease->key));
	for (pgoff_t index = 0; index < count; index++) {
		page_changed(lease, index);
		cond_resched();
	}
	return 0;
}

static void free_lease(struct tm_lease *lease)
{
	tm_dma_unmap(&lease->dma);
	kvfree(lease->digests);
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
	err = tm_dma_map(&lease->dma, dev, span, direction, true);
	if (err) {
		kfree(lease);
		return ERR_PTR(err);
	}
	if (lease->dma.bounced && direction != DMA_TO_DEVICE && watch_pages(lease)) {
		free_lease(lease);
		return ERR_PTR(-ENOMEM);
	}
	return lease;
}

void tm_lease_destroy(struct tm_lease *lease)
{
	tm_lease_sync(lease, 0, lease->dma.size, TM_SYNC_READ, true);
	free_lease(lease);
}

/* The range lies within one page. */
static void sync_watched(struct tm_lease *lease, u64 offset, u64 size, u32 flags)
{
	pgoff_t index = offset >> PAGE_SHIFT;
	bool changed = page_changed(lease, index);

	if (flags & TM_SYNC_END && flags & TM_SYNC_WRITE)
		tm_dma_sync_for_device(&lease->dma, offset, size);
	else if (changed)
		tm_dma_sync_for_device(&lease->dma, (u64)index << PAGE_SHIFT, PAGE_SIZE);

	if (!(flags & TM_SYNC_END)) {
		tm_dma_sync_for_cpu(&lease->dma, offset, size);
		page_changed(lease, index);
	}
}

void tm_lease_sync(struct tm_lease *lease, u64 offset, u64 size, u32 flags, bool maybe_dirty)
{
	struct tm_dma *dma = &lease->dma;

	if (lease->digests) {
		for (u64 part; size; offset += part, size -= part) {
			part = min_t(u64, size, PAGE_SIZE - offset_in_page(offset));
			sync_watched(lease, offset, part, flags);
		}
	} else if (flags & TM_SYNC_END) {
		tm_dma_sync_for_device(dma, offset, size);
	} else if (dma->direction != DMA_TO_DEVICE) {
		/* A sync for the CPU invalidates, and would throw its dirty lines away. */
		if (maybe_dirty)
			tm_dma_sync_for_device(dma, offset, size);
		tm_dma_sync_for_cpu(dma, offset, size);
	}
}
