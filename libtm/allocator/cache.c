// SPDX-License-Identifier: MIT
#include <linux/membarrier.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "libtm/allocator/cache.h"

#define FIRST_DEPTH 8
#define MOST_DEPTH 1024
#define REFILL_BLOCKS 16
#define LEAST_GRANT ((size_t)256 << 10)

struct tmi_cache *tmi_cache_create(struct tm_allocator *allocator)
{
	struct tmi_cache *cache;

	if (!tmi_thread.slot || allocator->closing)
		return NULL;
	cache = aligned_alloc(64, align_up(sizeof(*cache), 64));
	if (!cache)
		return NULL;
	*cache = (struct tmi_cache){
		.ticks = TMI_CACHE_TICKS,
		.slot = tmi_thread.slot,
		.busy = &tmi_thread.busy,
	};
	LIST_INSERT_HEAD(&allocator->cache_list, cache, link);
	atomic_store_explicit(&allocator->caches[cache->slot], cache, memory_order_relaxed);
	return cache;
}

/* For a change that is not a malloc or a free, in a settled cache. */
static void set_room(struct tmi_cache *cache, size_t room)
{
	cache->room = cache->settled_room = cache->most_room = room;
}

static void flush_oldest(struct tm_allocator *allocator, struct tmi_cache *cache,
			 struct tmi_stack *stack, size_t count)
{
	const size_t bytes = count * stack->block_size;

	for (size_t i = 0; i < count; i++)
		tmi_pool_give(allocator, stack->bottom[i]);
	stack->top -= count;
	if (stack->top != stack->bottom)
		memmove(stack->bottom, stack->bottom + count,
			(size_t)(stack->top - stack->bottom) * sizeof(*stack->top));
	cache->owed -= MIN(cache->owed, bytes);
	set_room(cache, cache->room + bytes);
}

void tmi_cache_flush(struct tm_allocator *allocator, struct tmi_cache *cache,
		     unsigned int first_class)
{
	uint64_t wanted = ~(uint64_t)0 << first_class % 64;

	for (size_t word = first_class / 64; word < ARRAY_SIZE(cache->used_classes); word++) {
		for (uint64_t bits = cache->used_classes[word] & wanted; bits; bits &= bits - 1) {
			struct tmi_stack *const stack =
				&cache->stacks[word * 64 + (size_t)__builtin_ctzll(bits)];

			if (stack->top != stack->bottom)
				flush_oldest(allocator, cache, stack,
					     (size_t)(stack->top - stack->bottom));
		}
		wanted = ~(uint64_t)0;
	}
}

void tmi_cache_tighten(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	allocator->granted -= cache->room;
	cache->capacity -= cache->room;
	set_room(cache, 0);
}

/* Makes space for one more, or for `wanted` if the stack is empty. */
static bool make_depth(struct tm_allocator *allocator, struct tmi_cache *cache,
		       unsigned int size_class, size_t wanted)
{
	struct tmi_stack *const stack = &cache->stacks[size_class];
	const size_t held = (size_t)(stack->top - stack->bottom);
	const size_t depth = MAX(2 * held, MAX(wanted, FIRST_DEPTH));
	size_t *offsets;

	if ((size_t)(stack->end - stack->top) >= wanted)
		return true;
	if (depth > MOST_DEPTH) {
		flush_oldest(allocator, cache, stack, held / 2);
		return true;
	}
	offsets = reallocarray(stack->bottom, depth, sizeof(*offsets));
	if (!offsets)
		return false;
	*stack = (struct tmi_stack){ offsets + held, offsets, offsets + depth,
				     tmi_class_size(size_class) };
	cache->used_classes[size_class / 64] |= (uint64_t)1 << size_class % 64;
	return true;
}

/*
 * A thread may hold what it took from the pool, and a batch more. So one that only frees passes
 * its blocks on, and does not hoard them while their maker's memory grows.
 */
static bool make_room(struct tm_allocator *allocator, struct tmi_cache *cache, size_t bytes)
{
	const size_t fair = cache->owed + MAX(allocator->heap.committed / 8, LEAST_GRANT);
	size_t kept, grant;

	if (cache->room < bytes && cache->capacity - cache->room + bytes > fair)
		tmi_cache_flush(allocator, cache, 0);
	if (cache->room >= bytes)
		return true;
	kept = tmi_kept_bytes(allocator);
	grant = bytes - cache->room;
	if (!range_fits(kept, grant, allocator->cache_limit) || bytes > fair)
		return false;
	grant += MIN((allocator->cache_limit - kept - grant) / 4,
		     MIN(MAX(cache->capacity / 4, LEAST_GRANT),
			 fair - MIN(fair, cache->capacity + grant)));
	allocator->granted += grant;
	cache->capacity += grant;
	set_room(cache, cache->room + grant);
	return true;
}

bool tmi_cache_keep(struct tm_allocator *allocator, struct tmi_cache *cache,
		    unsigned int size_class, size_t offset)
{
	return make_depth(allocator, cache, size_class, 1) &&
	       make_room(allocator, cache, tmi_class_size(size_class)) &&
	       tmi_cache_push(cache, &cache->stacks[size_class], offset);
}

void tmi_cache_refill(struct tm_allocator *allocator, struct tmi_cache *cache,
		      unsigned int size_class)
{
	struct tmi_stack *const stack = &cache->stacks[size_class];
	size_t count;

	if (stack->top != stack->bottom || LIST_EMPTY(&allocator->slabs[size_class]) ||
	    !make_depth(allocator, cache, size_class, REFILL_BLOCKS) ||
	    !make_room(allocator, cache, REFILL_BLOCKS * stack->block_size))
		return;
	count = tmi_pool_take_slots(allocator, size_class, stack->bottom, REFILL_BLOCKS);
	stack->top += count;
	cache->owed += count * stack->block_size;
	set_room(cache, cache->room - count * stack->block_size);
}

void tmi_cache_destroy(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	atomic_store_explicit(&allocator->caches[cache->slot], NULL, memory_order_relaxed);
	tmi_cache_settle(allocator, cache);
	tmi_cache_flush(allocator, cache, 0);
	tmi_cache_tighten(allocator, cache);
	allocator->users += cache->users;
	LIST_REMOVE(cache, link);
	for (size_t i = 0; i < TMI_CLASS_COUNT; i++)
		free(cache->stacks[i].bottom);
	free(cache);
}

/* Registering waits out an RCU grace period, so it is left until a barrier is first needed. */
static int barrier_on_all_threads(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) &&
	    (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) ||
	     syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)))
		return tmi_fail_errno("cannot reach other threads' caches, as membarrier() fails");
	return 0;
}

/* Sleeps in the end, for a real-time thread's yield lets no lesser one run. */
static void wait_until_idle(const struct tmi_cache *cache)
{
	for (int tries = 0; atomic_load_explicit(cache->busy, memory_order_acquire); tries++) {
		if (tries < 100)
			sched_yield();
		else
			nanosleep(&(struct timespec){ .tv_nsec = 50000 }, NULL);
	}
}

int tmi_caches_pause(struct tm_allocator *allocator)
{
	struct tmi_cache *cache;
	bool others = false;
	int err;

	LIST_FOREACH(cache, &allocator->cache_list, link) {
		atomic_store_explicit(&allocator->caches[cache->slot], NULL, memory_order_relaxed);
		others |= cache->slot != tmi_thread.slot;
	}
	err = others ? barrier_on_all_threads() : 0;
	if (err) {
		tmi_caches_resume(allocator);
		return err;
	}
	LIST_FOREACH(cache, &allocator->cache_list, link) {
		wait_until_idle(cache);
		tmi_cache_settle(allocator, cache);
	}
	return 0;
}

void tmi_caches_resume(struct tm_allocator *allocator)
{
	struct tmi_cache *cache;

	LIST_FOREACH(cache, &allocator->cache_list, link)
		atomic_store_explicit(&allocator->caches[cache->slot], cache, memory_order_release);
}

void tmi_allocator_count_user_locked(struct tm_allocator *allocator, int change)
{
	if (tmi_is_inherited(allocator->generation))
		return;
	tmi_cache_lock(allocator);
	allocator->users += change;
	tmi_allocator_unlock(allocator);
}
