/* SPDX-License-Identifier: GPL-2.0-only */
/* A kernel driver's mapping of an export, and who owns its bytes. Under the export's lock. */
#ifndef TM_LEASE_H
#define TM_LEASE_H

#include "dma.h"

struct tm_lease {
	struct list_head node;
	struct tm_dma dma;

	struct page **pages; /* if the device can write, and needs syncs */
	u8 *base; /* if it is also bounced: the bytes on which memory and device last agreed */
};

struct tm_lease *tm_lease_create(struct device *dev, const struct tm_span *span,
				 enum dma_data_direction direction);

/* Fetches what the device wrote, and unmaps. */
void tm_lease_destroy(struct tm_lease *lease);

/* `flags` are TM_SYNC_*. Beginnings and ends need not pair up. */
void tm_lease_sync(struct tm_lease *lease, u64 offset, u64 size, u32 flags);

#endif
