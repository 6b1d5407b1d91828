/* SPDX-License-Identifier: MIT */
/*
 * One thread's freed blocks of one allocator, in a list for each class.
 *
 * The owner uses it with no atomic instruction: it raises `busy` and then looks at `open`. Another
 * thread takes it by clearing `open`, forcing a barrier on every thread with membarrier(2), and
 * waiting for `busy` to fall. Under the allocator's lock, nobody else can be doing that, so the
 * owner needs no flag there.
 */
#ifndef LIBTM_ALLOCATOR_CACHE_H
#define LIBTM_ALLOCATOR_CACHE_H

#include "libtm/allocator/allocator.h"

/* How many mallocs a cache serves before it reports to the pool. */
#define TMI_CACHE_TICKS 256

#define TMI_PLACE_OF(slot) \
	(offsetof(struct tm_allocator, caches) + (slot) * sizeof(struct tmi_cache))

struct tmi_thread {
	/* Of its slot in any allocator, ready to add. Slot 0's until it has one, and after it exits. */
	size_t place;
	bool asked_for_slot;
};

extern __thread struct tmi_thread tmi_thread
	__attribute__((tls_model("initial-exec"), visibility("hidden")));

static inline struct tmi_cache *tmi_own_cache(struct tm_allocator *allocator)
{
	return (void *)((char *)allocator + tmi_thread.place);
}

static inline bool tmi_cache_is_open(const struct tmi_cache *cache)
{
	return atomic_load_explicit(&cache->open, memory_order_acquire);
}

/* Whether this thread may use its cache. Nothing may block before tmi_cache_leave(). */
static inline bool tmi_cache_enter(struct tmi_cache *cache)
{
	atomic_store_explicit(&cache->busy, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	return tmi_cache_is_open(cache);
}

static inline void tmi_cache_leave(struct tmi_cache *cache)
{
	atomic_store_explicit(&cache->busy, false, memory_order_release);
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
	tmi_cache_count_malloc(cache, allocator->sizes[size_class]);
	return true;
}

static inline bool tmi_cache_push(struct tm_allocator *allocator, struct tmi_cache *cache,
				  size_t size_class, size_t granule)
{
	size_t room;

	if (unlikely(__builtin_sub_overflow(cache->room, (size_t)allocator->sizes[size_class],
					    &room)))
		return false;
	cache->room = room;
	atomic_store_explicit(&allocator->words[granule], cache->heads[size_class],
			      memory_order_relaxed);
	cache->heads[size_class] = (uint32_t)granule + TMI_TAG_LIMIT;
	cache->filled_pairs |= allocator->pair_bits[size_class];
	return true;
}

/* Counts a tensor that will need the allocator, or with -1 one that no longer does. */
void tmi_allocator_count_user_locked(struct tm_allocator *allocator, int change);

static inline void tmi_allocator_count_user(struct tm_allocator *allocator, int change)
{
	struct tmi_cache *const cache = tmi_own_cache(allocator);
	const bool open = tmi_cache_enter(cache);

	if (likely(open))
		cache->users += change;
	tmi_cache_leave(cache);
	if (unlikely(!open))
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

void tmi_caches_init(struct tm_allocator *allocator);
struct tmi_cache *tmi_cache_create(struct tm_allocator *allocator);

/* Takes the lock, and returns this thread's cache, settled, or NULL if it can have none. */
static inline struct tmi_cache *tmi_cache_lock(struct tm_allocator *allocator)
{
	struct tmi_cache *cache;

	if (unlikely(!tmi_thread.asked_for_slot))
		tmi_thread_ask_for_slot();
	tmi_allocator_lock(allocator);
	cache = tmi_own_cache(allocator);
	if (unlikely(!tmi_cache_is_open(cache)))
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

/* Empties and closes a cache whose thread is not using it. */
void tmi_cache_destroy(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Takes every thread's cache from it, settled, until tmi_caches_resume(). */
int tmi_caches_pause(struct tm_allocator *allocator);
void tmi_caches_resume(struct tm_allocator *allocator);

#endif
