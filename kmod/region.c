// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitmap.h>
#include <linux/dma-mapping.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/of_reserved_mem.h>
#include <linux/platform_device.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "region.h"

static DEFINE_MUTEX(regions_lock); /* the list and the bitmaps */
static LIST_HEAD(regions);

struct tm_region *tm_region_find(const char *name)
{
	struct tm_region *region, *found = NULL;

	mutex_lock(&regions_lock);
	list_for_each_entry(region, &regions, node) {
		if (!strcmp(region->name, name)) {
			kref_get(&region->ref);
			found = region;
		}
	}
	mutex_unlock(&regions_lock);
	return found;
}

static void free_region(struct kref *ref)
{
	struct tm_region *region = container_of(ref, struct tm_region, ref);

	of_reserved_mem_device_release(region->dev);
	put_device(region->dev);
	kvfree(region->bitmap);
	kfree(region);
}

void tm_region_put(struct tm_region *region)
{
	kref_put(&region->ref, free_region);
}

int tm_region_describe(struct tm_ioc_region *info)
{
	const struct tm_region *region;
	int err = -ENOENT;
	u32 index = 0;

	mutex_lock(&regions_lock);
	list_for_each_entry(region, &regions, node) {
		if (index++ != info->index)
			continue;
		info->flags = region->bitmap ? TM_REGION_NO_MAP : 0;
		info->size = region->size;
		info->used = atomic64_read(&region->used);
		memcpy(info->name, region->name, sizeof(info->name));
		err = 0;
	}
	mutex_unlock(&regions_lock);
	return err;
}

struct tm_region_totals tm_region_totals(void)
{
	struct tm_region_totals totals = {};
	const struct tm_region *region;

	mutex_lock(&regions_lock);
	list_for_each_entry(region, &regions, node) {
		totals.count++;
		if (!region->bitmap)
			totals.reusable_pages += region->size >> PAGE_SHIFT;
	}
	mutex_unlock(&regions_lock);
	return totals;
}

static int zero_unmapped(phys_addr_t phys, size_t size)
{
	while (size) {
		size_t part = min_t(size_t, size, SZ_2M);
		void *address;

		if (fatal_signal_pending(current))
			return -EINTR;
		address = memremap(phys, part, MEMREMAP_WC);
		if (!address)
			return -ENOMEM;
		memset(address, 0, part);
		/* Drain the write buffers before a device or another CPU can look. */
		wmb();
		memunmap(address);
		phys += part;
		size -= part;
		cond_resched();
	}
	return 0;
}

int tm_region_alloc(struct tm_region *region, size_t size, u64 alignment, phys_addr_t *phys)
{
	unsigned long total = region->size >> PAGE_SHIFT, count = size >> PAGE_SHIFT;
	unsigned long mask = (alignment >> PAGE_SHIFT) - 1, first;
	int err;

	mutex_lock(&regions_lock);
	first = bitmap_find_next_zero_area_off(region->bitmap, total, 0, count, mask,
					       PHYS_PFN(region->base) & mask);
	if (first < total)
		bitmap_set(region->bitmap, first, count);
	mutex_unlock(&regions_lock);
	if (first >= total)
		return -ENOMEM;

	*phys = region->base + PFN_PHYS(first);
	err = zero_unmapped(*phys, size);
	if (err)
		tm_region_free(region, *phys, size);
	return err;
}

void tm_region_free(struct tm_region *region, phys_addr_t phys, size_t size)
{
	mutex_lock(&regions_lock);
	bitmap_clear(region->bitmap, PHYS_PFN(phys - region->base), size >> PAGE_SHIFT);
	mutex_unlock(&regions_lock);
}

static int read_region(struct tm_region *region, struct device_node *memory)
{
	const struct reserved_mem *reserved = of_reserved_mem_lookup(memory);
	struct device *dev = region->dev;
	const char *name;

	if (of_property_read_string(dev->of_node, "label", &name) ||
	    strscpy(region->name, name, sizeof(region->name)) <= 0)
		return dev_err_probe(dev, -EINVAL, "needs a label of 1 to 63 characters\n");
	if (!reserved || !reserved->size || !PAGE_ALIGNED(reserved->base | reserved->size))
		return dev_err_probe(dev, -EINVAL, "needs a memory-region of whole pages\n");
	region->base = reserved->base;
	region->size = reserved->size;

	if (of_property_read_bool(memory, "no-map")) {
		region->bitmap = kvcalloc(BITS_TO_LONGS(region->size >> PAGE_SHIFT), sizeof(long),
					  GFP_KERNEL);
		return region->bitmap ? 0 : -ENOMEM;
	}
	if (!of_property_read_bool(memory, "reusable") || of_reserved_mem_device_init(dev))
		return dev_err_probe(
			dev, -EINVAL,
			"needs no-map memory, or a reusable shared-dma-pool and CMA\n");
	return dma_coerce_mask_and_coherent(dev, DMA_BIT_MASK(64));
}

static int publish_region(struct tm_region *region)
{
	const struct tm_region *other;
	int err = 0;

	mutex_lock(&regions_lock);
	list_for_each_entry(other, &regions, node)
		if (other->base == region->base || !strcmp(other->name, region->name))
			err = dev_err_probe(region->dev, -EEXIST, "has the label or memory of %s\n",
					    dev_name(other->dev));
	if (!err)
		list_add_tail(&region->node, &regions);
	mutex_unlock(&regions_lock);
	return err;
}

static void withdraw_region(void *data)
{
	struct tm_region *region = data;

	mutex_lock(&regions_lock);
	list_del(&region->node);
	mutex_unlock(&regions_lock);
	tm_region_put(region);
}

static int probe_region(struct platform_device *platform)
{
	struct tm_region *region = kzalloc(sizeof(*region), GFP_KERNEL);
	struct device_node *memory;
	int err;

	if (!region)
		return -ENOMEM;
	kref_init(&region->ref);
	region->dev = get_device(&platform->dev);
	memory = of_parse_phandle(region->dev->of_node, "memory-region", 0);
	if (memory)
		err = read_region(region, memory) ?: publish_region(region);
	else
		err = dev_err_probe(region->dev, -EINVAL, "needs a memory-region\n");
	of_node_put(memory);
	if (err) {
		tm_region_put(region);
		return err;
	}
	return devm_add_action_or_reset(region->dev, withdraw_region, region);
}

static const struct of_device_id region_matches[] = { { .compatible = "tm,region" }, {} };
MODULE_DEVICE_TABLE(of, region_matches);

static struct platform_driver region_driver = {
	.probe = probe_region,
	.driver.name = "tm-region",
	.driver.of_match_table = region_matches,
	/* Binding again would hand out memory that is still in use. */
	.driver.suppress_bind_attrs = true,
};

int tm_region_init(void)
{
	return platform_driver_register(&region_driver);
}

void tm_region_exit(void)
{
	platform_driver_unregister(&region_driver);
}
