// SPDX-License-Identifier: GPL-2.0-only
#include <linux/dma-direct.h>
#include <linux/dma-map-ops.h>
#include <linux/iommu.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "compat.h"
#include "dma.h"

/* Syncs are explicit here: the DMA API's own would copy stale bounce buffers back at unmap. */
#define MAP_ATTRS (DMA_ATTR_SKIP_CPU_SYNC | DMA_ATTR_NO_WARN | DMA_ATTR_DEBUGGING_IGNORE_CACHELINES)

static struct iommu_domain *paging_domain(struct device *dev)
{
#ifdef CONFIG_IOMMU_API
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	if (domain && domain->type & __IOMMU_DOMAIN_PAGING)
		return domain;
#endif
	return NULL;
}

struct iommu_domain *tm_dma_domain(struct device *dev)
{
	struct iommu_domain *domain = paging_domain(dev);

	return domain && iommu_is_dma_domain(domain) ? domain : NULL;
}

/* A driver may attach a domain of its own. The DMA API then goes on as before, out of our sight. */
static bool is_translated(struct device *dev)
{
	return paging_domain(dev) && tm_dma_is_indirect(dev);
}

static u64 iova_to_phys(void *domain, u64 address)
{
	return iommu_iova_to_phys(domain, address);
}

/* False for a device's own memory and for no-map regions, where a sync would oops. */
static bool is_mapped_ram(phys_addr_t phys)
{
	unsigned long pfn = PHYS_PFN(phys);

	return pfn_valid(pfn) &&
	       (PageHighMem(pfn_to_page(pfn)) || virt_addr_valid(phys_to_virt(phys)));
}

/* False if the address is in a domain that cannot be looked into. */
static bool find_phys(struct device *dev, dma_addr_t address, phys_addr_t *phys)
{
	struct iommu_domain *domain = tm_dma_domain(dev);

	if (!domain && is_translated(dev))
		return false;
	*phys = domain ? iova_to_phys(domain, address) : dma_to_phys(dev, address);
	return true;
}

static void classify(struct tm_dma *dma, const struct sg_table *table)
{
	struct scatterlist *sg;
	unsigned int i;

	/* The DMA API says that everything behind an IOMMU needs syncs, in case it bounces. */
	bool may_sync = !is_translated(dma->dev) || !dev_is_dma_coherent(dma->dev);

	for_each_sgtable_dma_sg(table, sg, i) {
		phys_addr_t phys;
		bool found;

		if (!dma_need_sync(dma->dev, sg_dma_address(sg)))
			continue;
		found = find_phys(dma->dev, sg_dma_address(sg), &phys);
		if (found && tm_is_bounce_buffer(dma->dev, phys))
			dma->bounced = true;
		else if (may_sync && (dma->span || !found || is_mapped_ram(phys)))
			dma->needs_sync = true;
	}
	dma->needs_sync |= dma->bounced;
}

/* Counts the pieces, and stores them if there is an array. 0 if the table is too short. */
static unsigned long cut_pieces(struct tm_dma *dma, const struct sg_table *table, u64 skip,
				struct iommu_domain *domain)
{
	bool split = dma->needs_sync && is_translated(dma->dev);
	unsigned long count = 0;
	struct scatterlist *sg;
	unsigned int i;
	u64 done = 0;

	for_each_sgtable_dma_sg(table, sg, i) {
		u64 at = min_t(u64, skip, sg_dma_len(sg));

		skip -= at;
		while (at < sg_dma_len(sg) && done < dma->size) {
			u64 address = sg_dma_address(sg) + at;
			u64 size = min(sg_dma_len(sg) - at, dma->size - done);

			if (split && domain)
				size = tm_split_contiguous(address, size, PAGE_SIZE, iova_to_phys,
							   domain);
			else if (split)
				size = tm_split_page(address, size, PAGE_SIZE);
			if (count < dma->piece_count)
				dma->pieces[count] = (struct tm_piece){ done, address, size };
			count++;
			at += size;
			done += size;
		}
	}
	return done == dma->size ? count : 0;
}

static int list_pieces(struct tm_dma *dma, const struct sg_table *table, u64 offset)
{
	struct iommu_domain *domain = tm_dma_domain(dma->dev);
	unsigned long count = cut_pieces(dma, table, offset, domain);

	if (!count)
		return -EINVAL;
	dma->pieces = kvmalloc_array(count, sizeof(*dma->pieces), GFP_KERNEL_ACCOUNT);
	if (!dma->pieces)
		return -ENOMEM;
	dma->piece_count = count;
	cut_pieces(dma, table, offset, domain);
	return 0;
}

int tm_dma_adopt(struct tm_dma *dma, struct device *dev, const struct sg_table *table,
		 enum dma_data_direction direction, u64 offset, u64 size)
{
	int err;

	*dma = (struct tm_dma){ .dev = dev, .direction = direction, .size = size };
	classify(dma, table);
	err = list_pieces(dma, table, offset);
	/* Many exporters map without a sync, and one for the CPU would then drop dirty lines. */
	if (!err)
		tm_dma_sync_for_device(dma, 0, size);
	return err;
}

static bool reaches(struct device *dev, dma_addr_t first, dma_addr_t last)
{
	return first != DMA_MAPPING_ERROR && last != DMA_MAPPING_ERROR &&
	       last <= min_not_zero(dma_get_mask(dev), dev->bus_dma_limit);
}

static bool reaches_run(struct device *dev, struct tm_run run)
{
	return reaches(dev, phys_to_dma(dev, PFN_PHYS(run.pfn)),
		       phys_to_dma(dev, PFN_PHYS(run.pfn + run.count) - 1));
}

static bool reaches_bounce_pool(struct device *dev)
{
	phys_addr_t start, end;

	return tm_bounce_pool(dev, &start, &end) &&
	       reaches(dev, phys_to_dma_unencrypted(dev, start),
		       phys_to_dma_unencrypted(dev, end - 1));
}

/* The DMA API answers an address that it cannot serve with a kernel warning, so look first. */
static int check_reach(struct device *dev, const struct tm_span *span, bool may_bounce)
{
	bool direct = !is_swiotlb_force_bounce(dev) || !tm_memory_has_pages(span->memory);

	for (unsigned long i = 0; direct && i < span->run_count; i++)
		direct = reaches_run(dev, span->runs[i]);
	return direct || (may_bounce && reaches_bounce_pool(dev)) ? 0 : -ERANGE;
}

bool tm_dma_serves_any_memory(struct device *dev)
{
	return tm_dma_is_indirect(dev) || reaches_bounce_pool(dev) ||
	       (!is_swiotlb_force_bounce(dev) && !dma_addressing_limited(dev));
}

/* Counts the entries that the device's limits call for, and fills `sg` unless it is NULL. */
static unsigned int lay_out(const struct tm_dma *dma, struct scatterlist *sg)
{
	size_t limit = min3((size_t)dma_get_max_seg_size(dma->dev), dma_max_mapping_size(dma->dev),
			    (size_t)SZ_1G);
	unsigned long most = max_t(unsigned long, limit >> PAGE_SHIFT, 1);
	unsigned long boundary = dma_get_seg_boundary(dma->dev) >> PAGE_SHIFT;
	bool has_pages = tm_memory_has_pages(dma->span->memory);
	unsigned int entries = 0;
	unsigned long done = 0;

	for (unsigned long i = 0; i < dma->span->run_count; i++) {
		for (struct tm_run run = dma->span->runs[i]; run.count; entries++) {
			unsigned long count =
				min3(run.count, most, tm_split_boundary(run.pfn, done, boundary));

			if (sg) {
				sg_set_page(sg, has_pages ? pfn_to_page(run.pfn) : NULL,
					    count << PAGE_SHIFT, 0);
				sg = sg_next(sg);
			}
			run.pfn += count;
			run.count -= count;
			done += count;
		}
	}
	return entries;
}

/* Without an IOMMU, dma_map_resource() ignores the bus's offset in some kernels. */
static int map_without_pages(struct tm_dma *dma)
{
	phys_addr_t phys = PFN_PHYS(dma->span->runs[0].pfn);
	dma_addr_t address = phys_to_dma(dma->dev, phys);
	struct scatterlist *sg;
	unsigned int i;

	if (tm_dma_is_indirect(dma->dev)) {
		address = dma_map_resource(dma->dev, phys, dma->size, dma->direction, MAP_ATTRS);
		if (dma_mapping_error(dma->dev, address))
			return -ENOMEM;
	}
	for_each_sgtable_sg(&dma->table, sg, i) {
		sg_dma_address(sg) = address;
		sg_dma_len(sg) = sg->length;
		address += sg->length;
	}
	return 0;
}

int tm_dma_map(struct tm_dma *dma, struct device *dev, const struct tm_span *span,
	       enum dma_data_direction direction, unsigned int flags)
{
	/* A bounce would copy through the kernel's cached mapping. */
	bool may_bounce = flags & TM_DMA_MAY_BOUNCE && tm_memory_is_cached(span->memory);
	int err;

	if (!dev->dma_mask)
		return -ERANGE;
	if (!is_translated(dev)) {
		err = check_reach(dev, span, may_bounce);
		if (err)
			return err;
	}

	*dma = (struct tm_dma){
		.dev = dev, .direction = direction, .span = span, .size = span->size
	};
	err = sg_alloc_table(&dma->table, lay_out(dma, NULL), GFP_KERNEL_ACCOUNT);
	if (err)
		return err;
	lay_out(dma, dma->table.sgl);
	if (tm_memory_has_pages(span->memory))
		err = dma_map_sgtable(dev, &dma->table, direction, MAP_ATTRS);
	else
		err = map_without_pages(dma);
	if (err) {
		sg_free_table(&dma->table);
		return -ENOMEM;
	}

	if (tm_memory_has_pages(span->memory))
		classify(dma, &dma->table);
	dma->needs_sync &= tm_memory_is_cached(span->memory);
	if (dma->bounced && !may_bounce)
		err = -ERANGE;
	else if (dma->needs_sync || flags & TM_DMA_SEGMENTS)
		err = list_pieces(dma, &dma->table, 0);
	if (err) {
		tm_dma_unmap(dma);
		return err;
	}
	/* Zeroing left dirty lines, which could later overwrite what the device wrote. */
	tm_dma_sync_for_device(dma, 0, dma->size);
	return 0;
}

void tm_dma_unmap(struct tm_dma *dma)
{
	kvfree(dma->pieces);
	if (!dma->span)
		return;
	if (tm_memory_has_pages(dma->span->memory))
		dma_unmap_sgtable(dma->dev, &dma->table, dma->direction, MAP_ATTRS);
	else if (tm_dma_is_indirect(dma->dev))
		dma_unmap_resource(dma->dev, sg_dma_address(dma->table.sgl), dma->size,
				   dma->direction, MAP_ATTRS);
	sg_free_table(&dma->table);
}

static void piece_for_device(void *context, u64 address, u64 size)
{
	const struct tm_dma *dma = context;

	dma_sync_single_for_device(dma->dev, address, size, dma->direction);
	cond_resched();
}

static void piece_for_cpu(void *context, u64 address, u64 size)
{
	const struct tm_dma *dma = context;

	dma_sync_single_for_cpu(dma->dev, address, size, dma->direction);
	cond_resched();
}

void tm_dma_sync_for_device(struct tm_dma *dma, u64 offset, u64 size)
{
	if (dma->needs_sync)
		tm_split_range(dma->pieces, dma->piece_count, offset, size, piece_for_device, dma);
}

void tm_dma_sync_for_cpu(struct tm_dma *dma, u64 offset, u64 size)
{
	if (dma->needs_sync && dma->direction != DMA_TO_DEVICE)
		tm_split_range(dma->pieces, dma->piece_count, offset, size, piece_for_cpu, dma);
}

static void keep_address(void *context, u64 address, u64 size)
{
	*(u64 *)context = address;
}

const void *tm_dma_bounce_buffer(const struct tm_dma *dma, u64 offset)
{
	phys_addr_t phys;
	u64 address;

	if (!dma->bounced)
		return NULL;
	tm_split_range(dma->pieces, dma->piece_count, offset, 1, keep_address, &address);
	if (!find_phys(dma->dev, address, &phys) || !tm_is_bounce_buffer(dma->dev, phys))
		return NULL;
	return phys_to_virt(phys);
}

u32 tm_dma_segments(const struct tm_dma *dma, struct tm_ioc_segment *segments, u32 room)
{
	u32 count = 0;

	for (unsigned long i = 0; i < dma->piece_count; i++) {
		const struct tm_piece *piece = &dma->pieces[i];

		if (!i || piece[-1].address + piece[-1].size != piece->address) {
			if (count < room)
				segments[count] = (struct tm_ioc_segment){ piece->address, 0 };
			count++;
		}
		if (count <= room)
			segments[count - 1].size += piece->size;
	}
	return count;
}
