// SPDX-License-Identifier: GPL-2.0-only
#include <linux/file.h>
#include <linux/slab.h>

#include "arena.h"
#include "compat.h"
#include "dmabuf.h"
#include "mapping.h"
#include "trace.h"

static int keep_span(struct tm_mapping *mapping, struct tm_span *span)
{
	if (IS_ERR(span))
		return PTR_ERR(span);
	mapping->span = span;
	return 0;
}

static int hold_dmabuf(struct tm_mapping *mapping, int fd)
{
	u64 offset = mapping->offset, size = mapping->size;
	struct dma_buf *buf = dma_buf_get(fd);
	const struct tm_export *export;
	int err;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	mapping->buf = buf;
	err = tm_check_range(offset, size, buf->size);
	if (err)
		return err;
	if (offset_in_page(offset) || (offset_in_page(size) && offset + size != buf->size))
		return -EINVAL;
	if (!mapping->read_only && tm_dmabuf_is_read_only(buf))
		return -EACCES;
	/* Not attached, so that only the caller's own begin and end ever sync this mapping. */
	export = tm_dmabuf_export(buf);
	return export ? keep_span(mapping, tm_span_slice(export->span, offset, size)) : 0;
}

static int hold_memory(struct tm_mapping *mapping, int fd)
{
	struct file *file = fget(fd);
	struct tm_memory *memory;
	int err;

	if (!file)
		return -EBADF;
	memory = tm_arena_memory(file);
	if (memory)
		err = tm_check_page_range(mapping->offset, mapping->size, memory->size) ?:
			      keep_span(mapping,
					tm_span_create(memory, mapping->offset, mapping->size));
	else
		err = hold_dmabuf(mapping, fd);
	fput(file);
	return err;
}

/* Mappings may overlap, and an IOMMU's page tables are charged to nobody. */
static int charge_size(struct tm_mapping *mapping)
{
	u64 size = mapping->span ? mapping->size : mapping->buf->size;
	int err = tm_charge(mapping->owner, TM_MAPPED_BYTES, size);

	if (!err)
		mapping->charged = size;
	return err;
}

struct tm_mapping *tm_mapping_create(struct tm_owner *owner, const struct tm_ioc_map *request)
{
	int err = tm_charge(owner, TM_MAPPINGS, 1);
	struct tm_mapping *mapping;

	if (err)
		return ERR_PTR(err);
	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	if (!mapping) {
		tm_uncharge(owner, TM_MAPPINGS, 1);
		return ERR_PTR(-ENOMEM);
	}
	INIT_LIST_HEAD(&mapping->node);
	mapping->owner = tm_owner_get(owner);
	mapping->offset = request->offset;
	mapping->size = request->size;
	mapping->read_only = request->flags & TM_MAP_READ_ONLY;
	err = hold_memory(mapping, request->fd) ?: charge_size(mapping);
	if (err) {
		tm_mapping_destroy(mapping);
		return ERR_PTR(err);
	}
	return mapping;
}

static enum dma_data_direction direction_of(const struct tm_mapping *mapping)
{
	return mapping->read_only ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL;
}

static void detach_foreign(struct tm_mapping *mapping)
{
	if (!IS_ERR(mapping->table))
		dma_buf_unmap_attachment_unlocked(mapping->attachment, mapping->table,
						  direction_of(mapping));
	dma_buf_detach(mapping->buf, mapping->attachment);
}

static int attach_foreign(struct tm_mapping *mapping, struct device *dev)
{
	int err;

	if (!tm_dma_serves_any_memory(dev))
		return -ERANGE;
	mapping->attachment = dma_buf_attach(mapping->buf, dev);
	if (IS_ERR(mapping->attachment))
		return PTR_ERR(mapping->attachment);
	mapping->table =
		dma_buf_map_attachment_unlocked(mapping->attachment, direction_of(mapping));
	err = PTR_ERR_OR_ZERO(mapping->table) ?:
		      tm_dma_adopt(&mapping->dma, dev, mapping->table, direction_of(mapping),
				   mapping->offset, mapping->size);
	if (err)
		detach_foreign(mapping);
	return err;
}

/* Most exporters copy a bounce buffer back when they unmap, so make it a true copy first. */
static void refresh_foreign(struct tm_mapping *mapping)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_dma_sg(mapping->table, sg, i) {
		dma_addr_t address = sg_dma_address(sg);

		/* Behind an IOMMU a segment need not be contiguous in memory. */
		for (u64 left = sg_dma_len(sg), part; left; address += part, left -= part) {
			part = tm_split_page(address, left, PAGE_SIZE);
			dma_sync_single_for_device(mapping->dma.dev, address, part,
						   direction_of(mapping));
			cond_resched();
		}
	}
}

static bool within_limits(const struct tm_dma *dma, u32 limits, u64 alignment)
{
	if (limits & TM_DEVICE_NEVER_BOUNCE && dma->bounced)
		return false;
	if (limits & TM_DEVICE_ONE_SEGMENT && tm_dma_segments(dma, NULL, 0) > 1)
		return false;
	return !alignment || IS_ALIGNED(dma->pieces[0].address, alignment);
}

int tm_mapping_map(struct tm_mapping *mapping, struct device *dev, u32 limits, u64 alignment)
{
	int err;

	if (mapping->span)
		err = tm_dma_map(&mapping->dma, dev, mapping->span, direction_of(mapping),
				 TM_DMA_SEGMENTS |
					 (limits & TM_DEVICE_NEVER_BOUNCE ? 0 : TM_DMA_MAY_BOUNCE));
	else
		err = attach_foreign(mapping, dev);
	mapping->mapped = !err;
	if (!err && !within_limits(&mapping->dma, limits, alignment)) {
		tm_mapping_unmap(mapping);
		err = -ERANGE;
	}
	trace_tm_map(mapping->owner->id, mapping->offset, mapping->size, err);
	return err;
}

void tm_mapping_unmap(struct tm_mapping *mapping)
{
	if (!mapping->mapped)
		return;
	mapping->mapped = false;
	list_del_init(&mapping->node);
	tm_dma_unmap(&mapping->dma);
	if (!mapping->span) {
		if (mapping->dma.needs_sync && !mapping->read_only)
			refresh_foreign(mapping);
		detach_foreign(mapping);
	}
	trace_tm_unmap(mapping->owner->id, mapping->offset, mapping->size, 0);
}

void tm_mapping_revoke(struct tm_mapping *mapping)
{
	tm_mapping_unmap(mapping);
	if (mapping->span)
		tm_span_destroy(mapping->span);
	if (mapping->buf)
		dma_buf_put(mapping->buf);
	mapping->span = NULL;
	mapping->buf = NULL;
}

void tm_mapping_destroy(struct tm_mapping *mapping)
{
	tm_mapping_revoke(mapping);
	if (mapping->quarantined)
		tm_uncharge(mapping->owner, TM_QUARANTINED_BYTES, mapping->size);
	tm_uncharge(mapping->owner, TM_MAPPED_BYTES, mapping->charged);
	tm_uncharge(mapping->owner, TM_MAPPINGS, 1);
	tm_owner_put(mapping->owner);
	kfree(mapping);
}
