// SPDX-License-Identifier: MIT
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>

#include "libtm/allocator/cache.h"

#define REFILL_BLOCKS 16
#define LEAST_GRANT ((size_t)256 << 10)

void tmi_caches_init(struct tm_allocator *allocator)
{
	for (unsigned int size_class = 1; size_class < TMI_CLASS_COUNT; size_class++)
		allocator->sizes[size_class] = (uint32_t)tmi_class_size(size_class);
	for (unsigned int i = 0; i < TMI_CLASS_COUNT - TMI_LARGEST_SLAB_CLASS - 1; i++)
		allocator->pair_bits[TMI_LARGEST_SLAB_CLASS + 1 + i] = (uint64_t)1 << i / 2;
}

static void set_open(struct tmi_cache *cache, bool open)
{
	atomic_store_explicit(&cache->open, open, memory_order_release);
}

static struct tmi_cache *add_cache(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	cache->ticks = TMI_CACHE_TICKS;
	cache->owed = cache->users = 0;
	LIST_INSERT_HEAD(&allocator->cache_list, cache, link);
	return cache;
}

struct tmi_cache *tmi_cache_create(struct tm_allocator *allocator)
{
	if (tmi_thread.place == TMI_PLACE_OF(0) || allocator->closing)
		return NULL;
	set_open(tmi_own_cache(allocator), true);
	return add_cache(allocator, tmi_own_cache(allocator));
}

/* For a change that is not a malloc or a free, in a settled cache. */
static void set_room(struct tmi_cache *cache, size_t room)
{
	cache->room = cache->settled_room = cache->most_room = room;
}

void tmi_cache_tighten(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	allocator->granted -= cache->room;
	cache->capacity -= cache->room;
	set_room(cache, 0);
}

/* Moves every block, with the capacity that it takes up, from one cache to another. */
static void move_blocks(struct tm_allocator *allocator, struct tmi_cache *from,
			struct tmi_cache *to)
{
	const size_t bytes = from->capacity - from->room;

	for (size_t size_class = 1; size_class < TMI_CLASS_COUNT; size_class++) {
		uint32_t last = from->heads[size_class], next;

		if (!last)
			continue;
		if (to->heads[size_class]) {
			while ((next = *tmi_word_at(allocator, tmi_link_offset(last))))
				last = next;
			atomic_store_explicit(tmi_word_at(allocator, tmi_link_offset(last)),
					      to->heads[size_class], memory_order_relaxed);
		}
		to->heads[size_class] = from->heads[size_class];
		from->heads[size_class] = 0;
	}
	to->filled_pairs |= from->filled_pairs;
	from->filled_pairs = 0;
	tmi_cache_stock(allocator, from, -(ptrdiff_t)bytes);
	tmi_cache_stock(allocator, to, (ptrdiff_t)bytes);
}

void tmi_cache_collect(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	if (tmi_depot_has_blocks(allocator))
		move_blocks(allocator, allocator->depot, cache);
	/* A thread that only allocates gains room that it will never use. */
	if (cache->room > allocator->heap.committed)
		tmi_cache_tighten(allocator, cache);
}

static void pass_on(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	if (!allocator->depot)
		allocator->depot = add_cache(allocator, &allocator->caches[0]);
	move_blocks(allocator, cache, allocator->depot);
}

/*
 * A thread may hold what it took from the pool, and a batch more. So one that only frees passes
 * its blocks on, and does not hoard them while their maker's memory grows.
 */
static bool make_room(struct tm_allocator *allocator, struct tmi_cache *cache, size_t bytes)
{
	const size_t batch = MAX(allocator->heap.committed / 8, LEAST_GRANT);
	const size_t fair = (size_t)MIN((uint64_t)cache->owed, SIZE_MAX / 2) + batch;
	size_t kept, grant;

	if (cache->room < bytes && cache->capacity - cache->room + bytes > fair)
		pass_on(allocator, cache);
	if (cache->room >= bytes)
		return true;
	kept = tmi_kept_bytes(allocator);
	grant = bytes - cache->room;
	if (!range_fits(kept, grant, allocator->cache_limit))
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
	return make_room(allocator, cache, allocator->sizes[size_class]) &&
	       tmi_cache_push(allocator, cache, size_class, offset >> TMI_GRANULE_SHIFT);
}

void tmi_cache_refill(struct tm_allocator *allocator, struct tmi_cache *cache,
		      unsigned int size_class)
{
	const size_t size = allocator->sizes[size_class];
	size_t offsets[REFILL_BLOCKS], count;

	if (cache->heads[size_class] || LIST_EMPTY(&allocator->slabs[size_class]) ||
	    !make_room(allocator, cache, REFILL_BLOCKS * size))
		return;
	count = tmi_pool_take_slots(allocator, size_class, offsets, REFILL_BLOCKS);
	cache->owed += (int64_t)(count * size);
	while (count)
		tmi_cache_push(allocator, cache, size_class, offsets[--count] >> TMI_GRANULE_SHIFT);
	set_room(cache, cache->room);
}

void tmi_cache_destroy(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	set_open(cache, false);
	tmi_cache_settle(allocator, cache);
	tmi_pool_flush(allocator, cache);
	tmi_cache_tighten(allocator, cache);
	allocator->users += cache->users;
	if (cache == allocator->depot)
		allocator->depot = NULL;
	LIST_REMOVE(cache, link);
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
	for (int tries = 0; atomic_load_explicit(&cache->busy, memory_order_acquire); tries++) {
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
		set_open(cache, false);
		others |= cache != allocator->depot && cache != tmi_own_cache(allocator);
	}
	err = others ? barrier_on_all_threads() : 0;
	if (err) {
		tmi_caches_resume(allocator);
		return err;
	}
	LIST_FOREACH(cache, &allocator->cache_list, link) {
		if (cache != allocator->depot)
			wait_until_idle(cache);
		tmi_cache_settle(allocator, cache);
	}
	return 0;
}

void tmi_caches_resume(struct tm_allocator *allocator)
{
	struct tmi_cache *cache;

	LIST_FOREACH(cache, &allocator->cache_list, link)
		set_open(cache, cache != allocator->depot);
}

void tmi_allocator_count_user_locked(struct tm_allocator *allocator, int change)
{
	if (tmi_is_inherited(allocator->generation))
		return;
	tmi_cache_lock(allocator);
	allocator->users += change;
	tmi_allocator_unlock(allocator);
}
