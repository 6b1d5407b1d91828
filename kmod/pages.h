/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A sparse table of scattered pages. The caller serialises every call.
 *
 * The table takes one reference to each page and counts its holders in page->private: one for the
 * table's entry, and one for each tm_pages_hold(). The page stays charged until the last goes.
 * A compound page has one reference, and counts the holders of all its parts in its head.
 */
#ifndef TM_PAGES_H
#define TM_PAGES_H

#include <linux/mm.h>
#include <linux/xarray.h>

#include "account.h"

struct tm_pages {
	struct xarray leaves;
	unsigned long spare; /* the number of a leaf that may be empty */
	struct tm_owner *owner;
	gfp_t gfp;
	u64 last_address;
};

/* Physically contiguous pages. */
struct tm_run {
	unsigned long pfn;
	unsigned long count;
};

void tm_pages_init(struct tm_pages *pages, struct tm_owner *owner, gfp_t gfp, u64 last_address);
void tm_pages_destroy(struct tm_pages *pages);

/* Whether a page just taken for an address limit leaves the kernel too little of ZONE_DMA. */
bool tm_drains_dma_zone(const struct page *page, u64 last_address);

/* Ranges are [first, end). A commit fills every hole, or none. */
int tm_pages_commit(struct tm_pages *pages, pgoff_t first, pgoff_t end, bool compound);
void tm_pages_decommit(struct tm_pages *pages, pgoff_t first, pgoff_t end);

/* The longest run that starts at `first`. It is empty at a hole. */
struct tm_run tm_pages_run(struct tm_pages *pages, pgoff_t first, pgoff_t end);

void tm_pages_hold(struct tm_run run);
void tm_pages_unhold(struct tm_pages *pages, struct tm_run run);

/* Enters the range in the page tables of `vma`, which covers it. Stops with -ENXIO at a hole. */
int tm_pages_insert(struct tm_pages *pages, struct vm_area_struct *vma, pgoff_t first, pgoff_t end);

#endif
