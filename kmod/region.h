/* SPDX-License-Identifier: GPL-2.0-only */
/* Reserved regions that the device tree gives to this module. */
#ifndef TM_REGION_H
#define TM_REGION_H

#include <linux/device.h>
#include <linux/kref.h>

#include "../uapi/tm.h"

struct tm_region {
	struct kref ref;
	struct list_head node;
	struct device *dev; /* a reusable region is this device's CMA area */
	phys_addr_t base;
	u64 size;
	atomic64_t used;
	unsigned long *bitmap; /* the pages in use of a no-map region; NULL for a reusable one */
	char name[TM_IOC_NAME_SIZE];
};

struct tm_region_totals {
	unsigned int count;
	unsigned long reusable_pages;
};

/* Returns a reference, or NULL. */
struct tm_region *tm_region_find(const char *name);
void tm_region_put(struct tm_region *region);

int tm_region_describe(struct tm_ioc_region *info);
struct tm_region_totals tm_region_totals(void);

/* Zeroed memory from a no-map region. */
int tm_region_alloc(struct tm_region *region, size_t size, u64 alignment, phys_addr_t *phys);
void tm_region_free(struct tm_region *region, phys_addr_t phys, size_t size);

int tm_region_init(void);
void tm_region_exit(void);

#endif
