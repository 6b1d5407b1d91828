// SPDX-License-Identifier: GPL-2.0-only
#include <linux/io.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "dmabuf.h"
#include "lease.h"

static struct sg_table *buf_map(struct dma_buf_attachment *attachment,
				enum dma_data_direction direction)
{
	struct tm_export *export = attachment->dmabuf->priv;
	struct tm_lease *lease;

	if (!valid_dma_direction(direction))
		return ERR_PTR(-EINVAL);
	if (direction != DMA_TO_DEVICE && tm_dmabuf_is_read_only(attachment->dmabuf))
		return ERR_PTR(-EACCES);
	mutex_lock(&export->lock);
	lease = tm_lease_create(attachment->dev, export->span, direction);
	if (!IS_ERR(lease))
		list_add_tail(&lease->node, &export->leases);
	mutex_unlock(&export->lock);
	return IS_ERR(lease) ? ERR_CAST(lease) : &lease->dma.table;
}

static void buf_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
		      enum dma_data_direction direction)
{
	struct tm_lease *lease = container_of(table, struct tm_lease, dma.table);
	struct tm_export *export = attachment->dmabuf->priv;

	mutex_lock(&export->lock);
	list_del(&lease->node);
	tm_lease_destroy(lease);
	mutex_unlock(&export->lock);
}

/* The core waits only after it has called the exporter, which is too late for the caches. */
static int wait_for_fences(struct dma_resv *resv, u32 flags)
{
	enum dma_resv_usage usage = dma_resv_usage_rw(flags & TM_SYNC_WRITE);

	if (flags & TM_SYNC_END)
		return 0;
	if (flags & TM_SYNC_NO_WAIT)
		return tm_fences_have_signaled(resv, usage) ? 0 : -EAGAIN;
	return min(dma_resv_wait_timeout(resv, usage, true, MAX_SCHEDULE_TIMEOUT), 0L);
}

int tm_dmabuf_sync_export(struct tm_export *export, u64 offset, u64 size, u32 flags)
{
	int err = wait_for_fences(&export->resv, flags);
	struct tm_lease *lease;

	if (err)
		return err;
	mutex_lock(&export->lock);
	list_for_each_entry(lease, &export->leases, node)
		tm_lease_sync(lease, offset, size, flags);
	mutex_unlock(&export->lock);
	return 0;
}

static u32 access_of(const struct dma_buf *buf, enum dma_data_direction direction)
{
	if (direction == DMA_FROM_DEVICE || tm_dmabuf_is_read_only(buf))
		return TM_SYNC_READ;
	return TM_SYNC_READ | TM_SYNC_WRITE;
}

static int buf_begin_cpu_access(struct dma_buf *buf, enum dma_data_direction direction)
{
	return tm_dmabuf_sync_export(buf->priv, 0, buf->size, access_of(buf, direction));
}

static int buf_end_cpu_access(struct dma_buf *buf, enum dma_data_direction direction)
{
	return tm_dmabuf_sync_export(buf->priv, 0, buf->size,
				     access_of(buf, direction) | TM_SYNC_END);
}

static int buf_mmap(struct dma_buf *buf, struct vm_area_struct *vma)
{
	const struct tm_export *export = buf->priv;

	if (!(vma->vm_flags & VM_MAYSHARE) ||
	    tm_check_range(vma->vm_pgoff, vma_pages(vma), buf->size >> PAGE_SHIFT))
		return -EINVAL;
	/* An importer can forward an mmap() of its own, writable, file. */
	if (tm_dmabuf_is_read_only(buf)) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_mod(vma, 0, VM_MAYWRITE);
	}
	return tm_span_mmap(export->span, vma, vma->vm_pgoff);
}

static void *vmap_span(const struct tm_span *span)
{
	struct page **pages;
	void *address;

	if (!tm_memory_has_pages(span->memory))
		return memremap(PFN_PHYS(span->runs[0].pfn), span->size, MEMREMAP_WC);
	/* Not charged: the core warns if a vmap fails, and a full cgroup must not cause that. */
	pages = tm_span_pages(span, GFP_KERNEL);
	if (!pages)
		return NULL;
	address = vmap(pages, span->size >> PAGE_SHIFT, VM_MAP,
		       tm_memory_prot(span->memory, PAGE_KERNEL));
	kvfree(pages);
	return address;
}

static int buf_vmap(struct dma_buf *buf, struct iosys_map *map)
{
	struct tm_export *export = buf->priv;
	void *address = vmap_span(export->span);

	if (!address)
		return -ENOMEM;
	iosys_map_set_vaddr(map, address);
	return 0;
}

static void buf_vunmap(struct dma_buf *buf, struct iosys_map *map)
{
	struct tm_export *export = buf->priv;

	if (tm_memory_has_pages(export->span->memory))
		vunmap(map->vaddr);
	else
		memunmap(map->vaddr);
	/* What was written through the mapping must reach the other importers' devices. */
	tm_dmabuf_sync_export(export, 0, buf->size, TM_SYNC_READ | TM_SYNC_END);
}

static void buf_release(struct dma_buf *buf)
{
	tm_export_put(buf->priv);
}

#define SHARED_OPERATIONS                                                               \
	.map_dma_buf = buf_map, .unmap_dma_buf = buf_unmap,                             \
	.begin_cpu_access = buf_begin_cpu_access, .end_cpu_access = buf_end_cpu_access, \
	.mmap = buf_mmap, .release = buf_release

static const struct dma_buf_ops writable_operations = {
	SHARED_OPERATIONS,
	.vmap = buf_vmap,
	.vunmap = buf_vunmap,
};

/* An importer does not say whether it will write through a vmap, and a refusal is a warning. */
static const struct dma_buf_ops read_only_operations = { SHARED_OPERATIONS };

struct dma_buf *tm_dmabuf_create(struct tm_export *export, bool read_only)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *buf;

	info.ops = read_only ? &read_only_operations : &writable_operations;
	info.size = export->span->size;
	info.flags = read_only ? O_RDONLY : O_RDWR;
	info.resv = &export->resv;
	info.priv = export;
	buf = dma_buf_export(&info);
	if (!IS_ERR(buf))
		kref_get(&export->ref);
	return buf;
}

struct tm_export *tm_dmabuf_export(const struct dma_buf *buf)
{
	return buf->ops->release == buf_release ? buf->priv : NULL;
}

/* User memory is touched outside the lock: a fault there can take as long as the user likes. */
static int copy_blob(struct tm_export *export, struct tm_ioc_buf_info *info, u32 room)
{
	void *copy = NULL;
	int err;

	mutex_lock(&export->lock);
	info->blob_size = export->blob ? export->blob->size : 0;
	room = min(room, info->blob_size);
	if (room)
		copy = kmemdup(export->blob->bytes, room, GFP_KERNEL);
	mutex_unlock(&export->lock);
	if (!room)
		return 0;
	if (!copy)
		return -ENOMEM;
	err = copy_to_user(u64_to_user_ptr(info->blob), copy, room) ? -EFAULT : 0;
	kfree(copy);
	return err;
}

int tm_dmabuf_info(struct tm_call *call)
{
	struct tm_ioc_buf_info *info = &call->arg.buf_info;
	struct dma_buf *buf = dma_buf_get(info->fd);
	u32 room = info->blob_size;
	struct tm_export *export;
	int err = 0;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	info->size = buf->size;
	info->flags = tm_dmabuf_is_read_only(buf) ? TM_BUF_READ_ONLY : 0;
	info->blob_size = 0;
	export = tm_dmabuf_export(buf);
	if (export) {
		info->flags |= TM_BUF_OURS;
		if (export->span->memory->flags & TM_ARENA_CONTIGUOUS)
			info->flags |= TM_BUF_CONTIGUOUS;
		if (!tm_memory_is_cached(export->span->memory))
			info->flags |= TM_BUF_WRITE_COMBINE;
		err = copy_blob(export, info, room);
	}
	dma_buf_put(buf);
	return err ?: tm_reply(call);
}

static int sync_buf(struct dma_buf *buf, const struct tm_ioc_sync_range *range)
{
	struct tm_export *export = tm_dmabuf_export(buf);
	enum dma_data_direction direction = DMA_BIDIRECTIONAL;

	if (export)
		return tm_dmabuf_sync_export(export, range->offset, range->size, range->flags);
	if (!(range->flags & TM_SYNC_WRITE))
		direction = DMA_FROM_DEVICE;
	else if (!(range->flags & TM_SYNC_READ))
		direction = DMA_TO_DEVICE;
	if (range->flags & TM_SYNC_END)
		return dma_buf_end_cpu_access(buf, direction);
	return wait_for_fences(buf->resv, range->flags) ?: dma_buf_begin_cpu_access(buf, direction);
}

static int sync_bufs(const struct tm_ioc_sync_range *ranges, struct dma_buf **bufs, u32 count)
{
	int err = 0;
	u32 held;

	for (held = 0; !err && held < count; held++) {
		const struct tm_ioc_sync_range *range = &ranges[held];

		bufs[held] = dma_buf_get(range->target);
		if (IS_ERR(bufs[held])) {
			err = PTR_ERR(bufs[held]);
			break;
		}
		err = tm_check_range(range->offset, range->size, bufs[held]->size);
		if (!err && range->flags & TM_SYNC_WRITE && tm_dmabuf_is_read_only(bufs[held]))
			err = -EACCES;
	}
	for (u32 i = 0; !err && i < count; i++)
		err = fatal_signal_pending(current) ? -EINTR : sync_buf(bufs[i], &ranges[i]);
	while (held--)
		dma_buf_put(bufs[held]);
	return err;
}

int tm_dmabuf_cpu_sync(struct tm_call *call)
{
	struct tm_ioc_sync_range *ranges = tm_copy_sync_ranges(call);
	u32 count = call->arg.sync.count;
	struct dma_buf *only_buf, **bufs;
	int err;

	if (IS_ERR(ranges))
		return PTR_ERR(ranges);
	bufs = count > 1 ? kmalloc_array(count, sizeof(*bufs), GFP_KERNEL) : &only_buf;
	err = bufs ? sync_bufs(ranges, bufs, count) : -ENOMEM;
	if (count > 1)
		kfree(bufs);
	tm_free_sync_ranges(call, ranges);
	return err;
}
