/* SPDX-License-Identifier: MIT */
/*
 * Divides an arena into spans, in constant time, with all records outside it. Not thread-safe.
 *
 *	spans tile [0, arena->size), and their ends are multiples of TMI_UNIT
 *	no two FREE spans are neighbours, nor two HOLEs
 *	a HOLE's whole pages are the only ones not committed, and it ends on a page
 *	a HOLE starts at 0 or one unit before a page, so what precedes it has a readable tail
 *	free_bytes = the sum of FREE sizes;  committed = arena->size - the HOLEs' whole pages
 */
#ifndef LIBTM_ALLOCATOR_HEAP_H
#define LIBTM_ALLOCATOR_HEAP_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "libtm/allocator/size_class.h"
#include "libtm/memory/arena.h"

#define TMI_GRANULE_SHIFT 6
#define TMI_UNIT_SHIFT 9
#define TMI_UNIT ((size_t)1 << TMI_UNIT_SHIFT)
#define TMI_CLASS_OF_UNIT 25
#define TMI_RECENT_SPANS 4
#define TMI_BIN_WORDS 4
#define TMI_BIN_COUNT (TMI_BIN_WORDS * 64)

enum tmi_span_kind {
	TMI_SPAN_UNUSED,
	TMI_SPAN_FREE,
	TMI_SPAN_HOLE,
	TMI_SPAN_BLOCK,
	TMI_SPAN_SLAB
};

/* What few blocks need. All zeros unless the block's tag has TMI_TAG_EXTRA. */
struct tmi_block_extra {
	_Atomic int refcount;
	struct tmi_shared_block *_Atomic shared;
};

struct tmi_span {
	size_t offset;
	size_t size;
	struct tmi_span *before, *after; /* by address */
	LIST_ENTRY(tmi_span) link; /* in a bin, the holes, a class's slabs, or the unused records */
	uint8_t kind; /* enum tmi_span_kind */
	uint8_t size_class; /* SLAB */
	uint16_t bin; /* FREE: its bin, or TMI_BIN_COUNT plus its place among the recent ones */
	uint64_t born; /* BLOCK and SLAB: later ones have larger numbers; 0 for a HOLE */
	uint64_t free_slots; /* SLAB */
	struct tmi_block_extra *_Atomic slot_extras; /* SLAB: one for each slot, made on first use */
	struct tmi_block_extra extra; /* BLOCK */
};

LIST_HEAD(tmi_span_list, tmi_span);

struct tmi_range {
	size_t start, end;
};

struct tmi_heap {
	struct tmi_arena *arena;
	/* By unit. Right for the first unit and the anchor of a span in use; else maybe stale. */
	struct tmi_span **span_at;
	_Atomic uint32_t *words; /* by granule, for the allocator; they are 0 where memory is free */
	_Atomic size_t tabled; /* those two are open below this offset, which no block passes */
	size_t committed;
	size_t free_bytes;
	size_t sliver_bytes; /* free, but sharing pages with blocks when that was last tried */
	/*
	 * A model's large blocks come and go between a few free spans. Looking at each of those is
	 * quicker than moving them from bin to bin.
	 */
	struct tmi_span *recent[TMI_RECENT_SPANS];
	size_t recent_count;
	size_t evictions;
	uint64_t filled_bins[TMI_BIN_WORDS];
	uint64_t births;
	size_t unused_count;
	struct tmi_span_list unused;
	struct tmi_span_list holes;
	struct tmi_span_chunk *chunks;
	struct tmi_span ends; /* closes the ring of spans */
	struct tmi_span_list bins[TMI_BIN_COUNT];
};

static inline unsigned int tmi_heap_bin_of(size_t size)
{
	return tmi_step_of(size) - TMI_STEP_OF_POWER(TMI_UNIT_SHIFT);
}

static inline struct tmi_range tmi_hole_pages(const struct tmi_span *hole)
{
	return (struct tmi_range){ align_up(hole->offset, tmi_page_size()),
				   hole->offset + hole->size };
}

int tmi_heap_init(struct tmi_heap *heap, struct tmi_arena *arena);
void tmi_heap_destroy(struct tmi_heap *heap);

/* A BLOCK from committed memory, or NULL. `size` is a multiple of TMI_UNIT. */
struct tmi_span *tmi_heap_take(struct tmi_heap *heap, size_t size, size_t alignment, bool large);

/* The same from the lowest free memory, if that is among the first few spans. */
struct tmi_span *tmi_heap_take_low(struct tmi_heap *heap, size_t size);

/* Makes a BLOCK larger where it is, if the free memory after it allows. */
bool tmi_heap_extend(struct tmi_heap *heap, struct tmi_span *span, size_t size);

/* What growing for such a block would commit. */
size_t tmi_heap_cost(const struct tmi_heap *heap, size_t size);

/*
 * Commits what a BLOCK needs, and up to `spare` bytes more, without passing `ceiling` in all.
 * `zeroed` is what was committed.
 */
int tmi_heap_grow(struct tmi_heap *heap, size_t size, size_t alignment, size_t spare,
		  size_t ceiling, struct tmi_span **out, struct tmi_range *zeroed);

/* Decommits free memory until no more than `keep` bytes are committed, or none is left. */
void tmi_heap_shrink(struct tmi_heap *heap, size_t keep);

/* The same for every free to call: it does not go over many slivers until there is more to gain. */
void tmi_heap_shrink_if_worthwhile(struct tmi_heap *heap, size_t keep);

/* The BLOCK or SLAB that holds `offset`, or NULL. */
struct tmi_span *tmi_heap_find(const struct tmi_heap *heap, size_t offset);

#endif
