/* SPDX-License-Identifier: MIT */
/*
 * The allocator has three levels: each thread's cache of freed blocks, which takes no lock; the
 * pool, which under one lock makes blocks from slabs and spans; and the heap of spans.
 *
 * With every cache settled:
 *
 *	live = the sizes of the blocks that have a tag
 *	committed = live + set_aside_bytes + spare_bytes + the caches' bytes + heap.free_bytes
 *		    + the slabs' free slots + the fence + the units that holes begin with
 *	granted = the sum of the caches' capacities
 *
 * Lock order: the registry, an allocator, a buffer.
 */
#ifndef LIBTM_ALLOCATOR_ALLOCATOR_H
#define LIBTM_ALLOCATOR_ALLOCATOR_H

#include <limits.h>
#include <string.h>

#include "libtm/allocator/heap.h"
#include "libtm/base/fork.h"
#include "libtm/base/lock.h"
#include "libtm/memory/buffer.h"

#define TMI_THREAD_SLOTS 512
#define TMI_LARGEST_SLAB_CLASS 49 /* 4 KiB */
#define TMI_CROWDED_FACTOR 4 /* times the peak may be committed to keep threads apart */

/*
 * Each granule has a word. At the start of a live block it is the block's tag: its class or
 * TMI_TAG_NO_CLASS, and maybe a flag. At the start of a cached block it links to the next, as
 * that one's granule plus TMI_TAG_LIMIT. Elsewhere, and at the end of a list, it is 0.
 */
#define TMI_TAG_NO_CLASS 0xff
#define TMI_TAG_CLASS_MASK 0xff
#define TMI_TAG_EXTRA 0x100
#define TMI_TAG_LIMIT 0x200
#define TMI_LARGEST_ARENA ((uint64_t)255 << 30) /* so that a link fits in a word */

/* A block that has a buffer. After it is freed, it may wait in one of the allocator's queues. */
struct tmi_shared_block {
	struct tmi_buffer *buffer;
	TAILQ_ENTRY(tmi_shared_block) link;
};

TAILQ_HEAD(tmi_shared_queue, tmi_shared_block);

/* Decides when committed memory has gone unused for long enough. Times are in mallocs. */
struct tmi_retention {
	uint64_t now;
	uint64_t next_review;
	uint64_t patience;
	uint64_t needed_at; /* when the committed memory was last needed */
	uint64_t surplus_since_ns; /* 0 while it is needed */
	size_t recent_peak; /* of live bytes, since then */
	size_t peak_since_release;
	const struct tmi_cache *reviewer; /* whose thread made the last few reviews, and how many */
	unsigned int lone_reviews;
	unsigned int trades; /* of gaps for growth, since that release */
	uint64_t swept_at; /* for idle threads' caches */
	uint64_t swept_ns;
	uint64_t sweep_patience;
	/* The surplus that a release could not decommit, and the scattered blocks in its way. */
	size_t pinned;
	size_t pinned_by;
	/* The last release, so as to learn from one that came too soon. */
	size_t regret_above;
	uint64_t released_needed_at;
	uint64_t released_ns;
};

/* See cache.h. All zeros is empty and closed. */
struct tmi_cache {
	/* Whole words, because a store of one byte costs a hit a tenth more. */
	_Alignas(128) _Atomic uint32_t busy;
	_Atomic uint32_t open;
	int ticks;
	bool idle;
	size_t room; /* capacity, less the bytes held */
	size_t most_room; /* since it was last settled: this is the peak of live bytes */
	uint64_t filled_pairs; /* a bit for each two classes above the slabs' that may have blocks */
	size_t settled_room;
	size_t capacity;
	int64_t owed; /* bytes taken from the pool, less those given back */
	ptrdiff_t users;
	uint64_t settled_at;
	LIST_ENTRY(tmi_cache) link;
	uint32_t heads[TMI_CLASS_COUNT]; /* links, newest first */
};

struct tm_allocator {
	/* Seldom written, for the fast paths. */
	size_t fast_size_limit; /* 0 lets nothing through, here and in `fast_granules` */
	size_t alignment_mask;
	char *base;
	_Atomic uint32_t *words; /* the heap's */
	size_t limit;
	size_t cache_limit;
	uint32_t generation;
	uint32_t block_flags; /* added to every request */
	uint8_t redzone; /* bytes left unused after a watched block, for an overflow to land on */
	bool watched; /* by ASan or Valgrind */
	_Atomic bool crowded; /* threads have lately met at the lock */
	struct tmi_custom *custom; /* if set, there is no arena, heap or cache */
	LIST_ENTRY(tm_allocator) link; /* in the registry */

	_Alignas(64) struct tmi_lock lock;
	bool closing;
	ptrdiff_t live; /* below 0 when frees have been settled before their mallocs */
	ptrdiff_t users; /* tensors; the same */
	size_t peak;
	size_t peak_committed;
	size_t highest_end; /* of anything ever committed */
	size_t granted;
	size_t spare_bytes;
	size_t set_aside_bytes;
	struct tmi_shared_queue spare; /* shareable blocks that can be used again, newest first */
	struct tmi_shared_queue set_aside; /* longest since asked about first */
	size_t spare_count;
	size_t set_aside_count;
	LIST_HEAD(, tmi_cache) cache_list;
	struct tmi_cache *depot; /* no thread's: blocks on their way from a consumer to a producer */
	struct tmi_span *fence; /* one unit that is nobody's, to keep slabs apart from large blocks */
	struct tmi_retention retention;
	struct tmi_span_list slabs[TMI_LARGEST_SLAB_CLASS + 1]; /* those with a free slot */
	struct tmi_heap heap;
	struct tmi_arena arena;

	/* The rest starts a page, and is wiped on fork: a child meets only slow paths. */
	_Alignas(128) _Atomic size_t fast_granules; /* those of heap.tabled */
	uint32_t sizes[TMI_CLASS_COUNT];
	uint64_t pair_bits[TMI_CLASS_COUNT];
	/* By thread slot. The first is the depot's and never opens, for threads with no slot. */
	struct tmi_cache caches[TMI_THREAD_SLOTS];
};

/* What a block is to be. */
struct tmi_block_request {
	size_t size; /* rounded up */
	size_t alignment;
	unsigned int size_class; /* or TMI_TAG_NO_CLASS */
	struct tmi_range zeroed; /* out: memory that has just come from the kernel */
};

/* A live block that has been looked up. */
struct tmi_block {
	char *data;
	size_t size;
	size_t offset;
	struct tmi_span *span; /* NULL in a custom allocator */
	struct tmi_block_extra *extra; /* NULL if it has none yet */
};

static inline _Atomic uint32_t *tmi_word_at(const struct tm_allocator *allocator, size_t offset)
{
	return &allocator->words[offset >> TMI_GRANULE_SHIFT];
}

/* A rotation, so that a misaligned pointer comes out too large, as a foreign one does. */
static inline size_t tmi_granule_of(const struct tm_allocator *allocator, const void *ptr)
{
	const size_t offset = (uintptr_t)ptr - (uintptr_t)allocator->base;

	return offset >> TMI_GRANULE_SHIFT |
	       offset << (sizeof(offset) * CHAR_BIT - TMI_GRANULE_SHIFT);
}

static inline bool tmi_is_fast_granule(const struct tm_allocator *allocator, size_t granule)
{
	return granule < atomic_load_explicit(&allocator->fast_granules, memory_order_relaxed);
}

static inline void tmi_update_fast_granules(struct tm_allocator *allocator)
{
	if (allocator->fast_size_limit)
		allocator->fast_granules = allocator->heap.tabled >> TMI_GRANULE_SHIFT;
}

/* 0 unless a live block starts there. */
static inline unsigned int tmi_tag_at(const struct tm_allocator *allocator, size_t offset)
{
	const uint32_t tag =
		atomic_load_explicit(tmi_word_at(allocator, offset), memory_order_relaxed);

	return tag < TMI_TAG_LIMIT ? tag : 0;
}

static inline void tmi_set_tag(const struct tm_allocator *allocator, size_t offset,
			       unsigned int tag)
{
	atomic_store_explicit(tmi_word_at(allocator, offset), tag, memory_order_relaxed);
}

/* The class of a live block that has one and nothing else, and so needs no looking up; or 0. */
static inline unsigned int tmi_plain_class(const struct tm_allocator *allocator, const void *ptr)
{
	unsigned int tag;

	if (unlikely(!allocator || !tmi_is_fast_granule(allocator, tmi_granule_of(allocator, ptr))))
		return 0;
	tag = atomic_load_explicit(&allocator->words[tmi_granule_of(allocator, ptr)],
				   memory_order_relaxed);
	return likely(tag < TMI_CLASS_COUNT) ? tag : 0;
}

static inline int tmi_allocator_check_own(const struct tm_allocator *allocator)
{
	if (unlikely(!allocator))
		return tmi_fail(EINVAL, "the allocator is NULL");
	return tmi_is_inherited(allocator->generation) ? tmi_fail_inherited("allocator") : 0;
}

static inline bool tmi_maps_each_block(const struct tm_allocator *allocator)
{
	return allocator->arena.bound.device && !allocator->arena.fixed;
}

static inline bool tmi_is_crowded(const struct tm_allocator *allocator)
{
	return atomic_load_explicit(&allocator->crowded, memory_order_relaxed);
}

static inline void tmi_note_crowding(struct tm_allocator *allocator)
{
	if (!tmi_is_crowded(allocator))
		atomic_store_explicit(&allocator->crowded, true, memory_order_relaxed);
}

static inline void tmi_allocator_lock(struct tm_allocator *allocator)
{
	if (unlikely(!tmi_trylock(&allocator->lock))) {
		tmi_lock_contended(&allocator->lock);
		tmi_note_crowding(allocator);
	}
}

/* allocator.c */

/* NULL until first used; a child finds its parent's here. */
extern struct tm_allocator *_Atomic tmi_default_allocator __attribute__((visibility("hidden")));

int tmi_allocator_new(struct tm_allocator **out);
void tmi_allocator_unlock_closing(struct tm_allocator *allocator);

/* The allocator is gone afterwards if it was closing, and has lost its last block and user. */
static inline void tmi_allocator_unlock(struct tm_allocator *allocator)
{
	if (unlikely(allocator->closing))
		tmi_allocator_unlock_closing(allocator);
	else
		tmi_unlock(&allocator->lock);
}

/* registry.c */

void tmi_registry_add(struct tm_allocator *allocator);
void tmi_registry_remove(struct tm_allocator *allocator);

/* The allocator whose arena holds `ptr`, or NULL. */
struct tm_allocator *tmi_allocator_of(const void *ptr);

/* pool.c: under the lock. Blocks are offsets here, and have no tags. */

int tmi_pool_take(struct tm_allocator *allocator, struct tmi_cache *cache,
		  struct tmi_block_request *request, size_t *out);
void tmi_pool_give(struct tm_allocator *allocator, size_t offset);

/* Serves a thread's miss in a class above the slabs', unless that takes more than a free span. */
bool tmi_pool_take_quickly(struct tm_allocator *allocator, struct tmi_cache *cache,
			   unsigned int size_class, size_t *out);

/* Grows a live block that is a whole span into the free memory after it, if there is enough. */
bool tmi_pool_extend(struct tm_allocator *allocator, struct tmi_cache *cache, struct tmi_span *span,
		     size_t size);

/* Gives all of a cache's blocks to the pool. */
void tmi_pool_flush(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Takes up to `count` more slots that need no new slab, and returns how many. */
size_t tmi_pool_take_slots(struct tm_allocator *allocator, unsigned int size_class, size_t *offsets,
			   size_t count);

/* Empties every cache and queue that it can, and decommits down to `keep` bytes. */
void tmi_pool_release(struct tm_allocator *allocator, size_t keep);

/* retention.c: under the lock */

void tmi_retention_init(struct tmi_retention *retention);
void tmi_retention_review(struct tm_allocator *allocator);
void tmi_retention_note_growth(struct tm_allocator *allocator);
void tmi_retention_shed(struct tm_allocator *allocator);

static inline size_t tmi_kept_bytes(const struct tm_allocator *allocator)
{
	return allocator->heap.free_bytes + allocator->spare_bytes + allocator->granted;
}

/* After a free: holds the allocator to its cache_limit. */
static inline void tmi_retention_enforce(struct tm_allocator *allocator)
{
	if (unlikely(tmi_kept_bytes(allocator) > allocator->cache_limit))
		tmi_retention_shed(allocator);
}

static inline void tmi_note_peak(struct tm_allocator *allocator, ptrdiff_t live)
{
	if (live > (ptrdiff_t)allocator->retention.recent_peak) {
		struct tmi_retention *const retention = &allocator->retention;

		retention->recent_peak = (size_t)live;
		retention->peak_since_release = MAX(retention->peak_since_release, (size_t)live);
		allocator->peak = MAX(allocator->peak, (size_t)live);
	}
}

/* shared.c */

/* A spare block that suits the request, or NULL. Under the lock, as are the next two. */
struct tmi_shared_block *tmi_shared_take_spare(struct tm_allocator *allocator,
					       const struct tmi_block_request *request);

/* Asks again about up to `most` of the blocks that are set aside. */
void tmi_shared_poll(struct tm_allocator *allocator, size_t most);
void tmi_shared_drop_spares(struct tm_allocator *allocator);
void tmi_shared_destroy_all(struct tm_allocator *allocator);

int tmi_shared_create(struct tm_allocator *allocator, void *data, size_t size, bool shareable,
		      struct tmi_shared_block **out);
void tmi_shared_destroy(struct tmi_shared_block *shared);

/* Frees a block that has lost its tag. Takes the lock. */
void tmi_shared_free(struct tm_allocator *allocator, struct tmi_shared_block *shared);

/* malloc.c */

/* Makes a live block larger without moving it, if that can be done. */
bool tmi_block_extend(struct tm_allocator *allocator, const struct tmi_block *block, size_t size);

/* block.c */

/* The live block that starts at `ptr`. */
int tmi_block_at(struct tm_allocator *allocator, const void *ptr, struct tmi_block *out);

/* The live block that holds `ptr`. */
int tmi_block_around(struct tm_allocator *allocator, const void *ptr, struct tmi_block *out);
int tmi_block_add_extra(struct tm_allocator *allocator, struct tmi_block *block);

static inline struct tmi_shared_block *tmi_block_shared(const struct tmi_block *block)
{
	return block->extra ? block->extra->shared : NULL;
}

/* The block's buffer, made on first use. It is the block's own reference. */
int tmi_block_buffer(struct tm_allocator *allocator, struct tmi_block *block,
		     struct tmi_buffer **out);

/* custom.c */

int tmi_custom_alloc(struct tm_allocator *allocator, size_t size, size_t alignment, char **out);
int tmi_custom_free(struct tm_allocator *allocator, void *ptr);
bool tmi_custom_find(struct tm_allocator *allocator, const void *ptr, struct tmi_block *out);
int tmi_custom_prepare(const struct tm_allocator *allocator, const struct tmi_block *block);
void tmi_custom_destroy(struct tmi_custom *custom);

#endif
