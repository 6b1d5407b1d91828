/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An arena's memory, and spans of it. Exports and device mappings hold spans, and spans hold the
 * memory, so nothing here refers to the arena's file.
 */
#ifndef TM_MEMORY_H
#define TM_MEMORY_H

#include "contiguous.h"

#define TM_MAX_ARENA_SIZE (BITS_PER_LONG == 64 ? 1ULL << 44 : 1ULL << 31)

struct tm_memory {
	struct kref ref;
	struct tm_owner *owner;
	u64 size;
	u32 flags; /* TM_ARENA_*; any of them makes the memory fixed */
	struct mutex lock; /* `pages`; nests inside mmap_lock */
	struct tm_pages pages; /* without TM_ARENA_CONTIGUOUS */
	struct tm_contiguous block; /* with it */
};

/* A range of pages that stay allocated, whatever happens to the arena. It never changes. */
struct tm_span {
	struct tm_memory *memory;
	u64 size;
	unsigned long run_count;
	struct tm_run runs[];
};

struct tm_memory *tm_memory_create(struct tm_owner *owner,
				   const struct tm_ioc_arena_create *request);
void tm_memory_put(struct tm_memory *memory);

static inline bool tm_memory_is_fixed(const struct tm_memory *memory)
{
	return memory->flags;
}

static inline bool tm_memory_is_cached(const struct tm_memory *memory)
{
	return !(memory->flags & TM_ARENA_WRITE_COMBINE);
}

static inline bool tm_memory_has_pages(const struct tm_memory *memory)
{
	return !memory->block.region || !memory->block.region->bitmap;
}

static inline pgprot_t tm_memory_prot(const struct tm_memory *memory, pgprot_t prot)
{
	return tm_memory_is_cached(memory) ? prot : pgprot_writecombine(prot);
}

/* Takes a checked range of whole pages. Returns an ERR_PTR: -ENXIO at a hole. */
struct tm_span *tm_span_create(struct tm_memory *memory, u64 offset, u64 size);
struct tm_span *tm_span_slice(const struct tm_span *span, u64 offset, u64 size);
void tm_span_destroy(struct tm_span *span);

/* Maps the span's pages from `first` on over the whole of `vma`, as VM_PFNMAP. */
int tm_span_mmap(const struct tm_span *span, struct vm_area_struct *vma, pgoff_t first);

/* Returns an array of the span's pages for kvfree(), or NULL. */
struct page **tm_span_pages(const struct tm_span *span, gfp_t gfp);

#endif
