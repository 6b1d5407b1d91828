/* SPDX-License-Identifier: MIT */
/*
 * One thread's freed blocks of one allocator, in a list for each class.
 *
 * The owner uses it with no atomic instruction: it raises its `busy` flag and then looks the cache
 * up. Another thread takes it by clearing that pointer, forcing a barrier on every thread with
 * membarrier(2), and waiting for the flag to fall. Under the allocator's lock, nobody else can be
 * doing that, so the owner needs no flag there.
 */
#ifndef LIBTM_ALLOCATOR_CACHE_H
#define LIBTM_ALLOCATOR_CACHE_H

#include "libtm/allocator/allocator.h"

/* How many mallocs a cache serves before it reports to the pool. */
#define TMI_CACHE_TICKS 256

struct tmi_cache {
	size_t room; /* capacity, less the bytes held */
	size_t most_room; /* since it was last settled: this is the peak of live bytes */
	uint64_t filled_pairs; /* a bit for each two classes above the slabs' that may have blocks */
	size_t settled_room;
	size_t capacity;
	int64_t owed; /* bytes taken from the pool, less those given back */
	ptrdiff_t users;
	int ticks;
	unsigned int slot;
	uint64_t settled_at;
	bool idle;
	const _Atomic bool *busy;
	LIST_ENTRY(tmi_cache) link;
	uint32_t heads[TMI_CLASS_COUNT]; /* links, newest first */
	/* Constants, here to be at hand. */
	uint32_t sizes[TMI_CLASS_COUNT];
	uint64_t pair_bits[TMI_CLASS_COUNT];
};

struct tmi_thread {
	unsigned int slot; /* 0, which has no caches, until it has its own and after it exits */
	_Atomic bool busy;
	bool asked_for_slot;
};

extern __thread struct tmi_thread tmi_thread
	__attribute__((tls_model("initial-exec"), visibility("hidden")));

/* This thread's cache, or NULL. Nothing may block before tmi_cache_leave(). */
static inline struct tmi_cache *tmi_cache_enter(struct tm_allocator *allocator)
{
	atomic_store_explicit(&tmi_thread.busy, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&allocator->caches[tmi_thread.slot], memory_order_acquire);
}

static inline void tmi_cache_leave(void)
{
	atomic_store_explicit(&tmi_thread.busy, false, memory_order_release);
}

static inline size_t tmi_link_offset(uint32_t link)
{
	return (size_t)(link - TMI_TAG_LIMIT) << TMI_GRANULE_SHIFT;
}

static inline void tmi_cache_count_malloc(struct tmi_cache *cache, size_t size)
{
	cache->room += size;
	cache->most_room = MAX(cache->most_room, cache->room);
}

/* Makes the newest block of a class live, if there is one and it is aligned well enough. */
static inline bool tmi_cache_pop(struct tm_allocator *allocator, struct tmi_cache *cache,
				 size_t size_class, size_t alignment, size_t *offset)
{
	const size_t link = cache->heads[size_class];
	_Atomic uint32_t *const word = allocator->words + (ptrdiff_t)link - TMI_TAG_LIMIT;

	*offset = (link - TMI_TAG_LIMIT) << TMI_GRANULE_SHIFT;
	if (unlikely(!link) || *offset & (alignment - 1))
		return false;
	cache->heads[size_class] = atomic_load_explicit(word, memory_order_relaxed);
	atomic_store_explicit(word, (uint32_t)size_class, memory_order_relaxed);
	tmi_cache_count_malloc(cache, cache->sizes[size_class]);
	return true;
}

static inline bool tmi_cache_push(struct tm_allocator *allocator, struct tmi_cache *cache,
				  size_t size_class, size_t granule)
{
	size_t room;

	if (unlikely(__builtin_sub_overflow(cache->room, (size_t)cache->sizes[size_class], &room)))
		return false;
	cache->room = room;
	atomic_store_explicit(&allocator->words[granule], cache->heads[size_class],
			      memory_order_relaxed);
	cache->heads[size_class] = (uint32_t)granule + TMI_TAG_LIMIT;
	cache->filled_pairs |= cache->pair_bits[size_class];
	return true;
}

/* Counts a tensor that will need the allocator, or with -1 one that no longer does. */
void tmi_allocator_count_user_locked(struct tm_allocator *allocator, int change);

static inline void tmi_allocator_count_user(struct tm_allocator *allocator, int change)
{
	struct tmi_cache *const cache = tmi_cache_enter(allocator);

	if (likely(cache))
		cache->users += change;
	tmi_cache_leave();
	if (unlikely(!cache))
		tmi_allocator_count_user_locked(allocator, change);
}

/* Gives this thread a slot if it can have one. Not under an allocator's lock. */
void tmi_thread_ask_for_slot(void);

/* The rest is for use under the allocator's lock. */

/* Brings the allocator's counts up to date with what the cache has done. */
static inline void tmi_cache_settle(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	tmi_note_peak(allocator,
		      allocator->live + (ptrdiff_t)(cache->most_room - cache->settled_room));
	allocator->live += (ptrdiff_t)(cache->room - cache->settled_room);
	cache->settled_room = cache->most_room = cache->room;
	allocator->retention.now += (uint64_t)(TMI_CACHE_TICKS - cache->ticks);
	cache->ticks = TMI_CACHE_TICKS;
	cache->settled_at = allocator->retention.now;
}

/* Counts blocks that come from the pool, or go back, each with the capacity that it takes up. */
static inline void tmi_cache_stock(struct tm_allocator *allocator, struct tmi_cache *cache,
				   ptrdiff_t bytes)
{
	cache->capacity += (size_t)bytes;
	allocator->granted += (size_t)bytes;
	cache->owed = MAX(cache->owed + bytes, 0);
}

struct tmi_cache *tmi_cache_create(struct tm_allocator *allocator);

/* Takes the lock, and returns this thread's cache, settled, or NULL if it can have none. */
static inline struct tmi_cache *tmi_cache_lock(struct tm_allocator *allocator)
{
	struct tmi_cache *cache;

	if (unlikely(!tmi_thread.asked_for_slot))
		tmi_thread_ask_for_slot();
	tmi_allocator_lock(allocator);
	cache = atomic_load_explicit(&allocator->caches[tmi_thread.slot], memory_order_relaxed);
	if (unlikely(!cache))
		return tmi_cache_create(allocator);
	tmi_cache_settle(allocator, cache);
	return cache;
}

/* Keeps a freed block, making room if the rules allow. If so, the cache needs settling. */
bool tmi_cache_keep(struct tm_allocator *allocator, struct tmi_cache *cache,
		    unsigned int size_class, size_t offset);

static inline bool tmi_depot_has_blocks(const struct tm_allocator *allocator)
{
	return allocator->depot && allocator->depot->capacity;
}

/* Takes all that is in the depot into a settled cache. */
void tmi_cache_collect(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Fills an empty list of small blocks with a few more. */
void tmi_cache_refill(struct tm_allocator *allocator, struct tmi_cache *cache,
		      unsigned int size_class);

/* Takes back the capacity that a settled cache is not using. */
void tmi_cache_tighten(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Empties and frees a cache whose thread is not using it. */
void tmi_cache_destroy(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Takes every thread's cache from it, settled, until tmi_caches_resume(). */
int tmi_caches_pause(struct tm_allocator *allocator);
void tmi_caches_resume(struct tm_allocator *allocator);

#endif
