/* SPDX-License-Identifier: MIT */
/*
 * One thread's freed blocks of one allocator, in a stack for each class.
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

struct tmi_stack {
	size_t *top; /* one past the newest */
	size_t *bottom;
	size_t *end;
	size_t block_size;
};

struct tmi_cache {
	size_t room; /* capacity, less the bytes held */
	size_t most_room; /* since it was last settled: this is the peak of live bytes */
	size_t settled_room;
	size_t capacity;
	size_t owed; /* bytes taken from the pool, less those given back */
	ptrdiff_t users;
	int ticks;
	unsigned int slot;
	const _Atomic bool *busy;
	LIST_ENTRY(tmi_cache) link;
	uint64_t used_classes[(TMI_CLASS_COUNT + 63) / 64]; /* their stacks may hold something */
	_Alignas(32) struct tmi_stack stacks[TMI_CLASS_COUNT];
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

/* The stack is not empty. */
static inline size_t tmi_cache_pop(struct tmi_cache *cache, struct tmi_stack *stack)
{
	cache->room += stack->block_size;
	cache->most_room = MAX(cache->most_room, cache->room);
	return *--stack->top;
}

static inline bool tmi_cache_push(struct tmi_cache *cache, struct tmi_stack *stack, size_t offset)
{
	size_t *const top = stack->top;
	size_t room;

	if (unlikely(top == stack->end) ||
	    unlikely(__builtin_sub_overflow(cache->room, stack->block_size, &room)))
		return false;
	cache->room = room;
	stack->top = top + 1;
	*top = offset;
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

/* Fills an empty stack of small blocks with a few more. */
void tmi_cache_refill(struct tm_allocator *allocator, struct tmi_cache *cache,
		      unsigned int size_class);

/* Returns the blocks of classes from `first_class` on to the pool. The cache is settled. */
void tmi_cache_flush(struct tm_allocator *allocator, struct tmi_cache *cache,
		     unsigned int first_class);

/* Takes back the capacity that a settled cache is not using. */
void tmi_cache_tighten(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Empties and frees a cache whose thread is not using it. */
void tmi_cache_destroy(struct tm_allocator *allocator, struct tmi_cache *cache);

/* Takes every thread's cache from it, settled, until tmi_caches_resume(). */
int tmi_caches_pause(struct tm_allocator *allocator);
void tmi_caches_resume(struct tm_allocator *allocator);

#endif
