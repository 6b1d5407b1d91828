/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory mapped for a device through the DMA API, and syncs of any range of it. */
#ifndef TM_DMA_H
#define TM_DMA_H

#include <linux/dma-mapping.h>
#include <linux/scatterlist.h>

#include "memory.h"
#include "split.h"

struct tm_dma {
	struct device *dev;
	enum dma_data_direction direction;
	const struct tm_span *span; /* NULL if another exporter made the mapping */
	struct sg_table table; /* with a span */
	u64 size;
	struct tm_piece *pieces;
	unsigned long piece_count;
	bool needs_sync;
	bool bounced;
};

/* The IOMMU domain that confines the device to what the DMA API has mapped, or NULL. */
struct iommu_domain *tm_dma_domain(struct device *dev);

#define TM_DMA_MAY_BOUNCE BIT(0)
#define TM_DMA_SEGMENTS BIT(1) /* without it, there are pieces only if syncs need them */

/* Maps a span, which must outlive the mapping, and syncs it for the device. */
int tm_dma_map(struct tm_dma *dma, struct device *dev, const struct tm_span *span,
	       enum dma_data_direction direction, unsigned int flags);

/* If not, the DMA API may answer another exporter's mapping with a kernel warning. */
bool tm_dma_serves_any_memory(struct device *dev);

/* Describes and syncs a range of another exporter's mapping, using only its DMA addresses. */
int tm_dma_adopt(struct tm_dma *dma, struct device *dev, const struct sg_table *table,
		 enum dma_data_direction direction, u64 offset, u64 size);

/* Undoes either. It copies nothing back from a bounce buffer. */
void tm_dma_unmap(struct tm_dma *dma);

void tm_dma_sync_for_device(struct tm_dma *dma, u64 offset, u64 size);
void tm_dma_sync_for_cpu(struct tm_dma *dma, u64 offset, u64 size);

/* Where the byte at `offset` is bounced, or NULL if it is not. */
const void *tm_dma_bounce_buffer(const struct tm_dma *dma, u64 offset);

/* Stores the first `room` ranges that are contiguous on the bus, and returns how many there are. */
u32 tm_dma_segments(const struct tm_dma *dma, struct tm_ioc_segment *segments, u32 room);

#endif
