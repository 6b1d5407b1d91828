// SPDX-License-Identifier: MIT
/*
 * Gives memory back without being asked, and without a thread: mallocs are the clock.
 *
 * Memory is surplus while live bytes stay under half of it. It goes after `patience` mallocs, or
 * a few seconds. If it is then soon wanted again, the program's cycle is longer than we thought,
 * and patience grows to cover it: so a loop settles, and makes no more system calls.
 */
#include "libtm/allocator/cache.h"

#define FIRST_PATIENCE 512
#define LONGEST_SURPLUS_NS (5 * (uint64_t)1000000000)
#define LONE_REVIEWS 1024
#define SLACK ((size_t)2 << 20)

/* The coarse clock is never a system call. */
static uint64_t coarse_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + 1;
}

void tmi_retention_init(struct tmi_retention *retention)
{
	*retention = (struct tmi_retention){ .patience = FIRST_PATIENCE,
					     .sweep_patience = FIRST_PATIENCE,
					     .regret_above = SIZE_MAX };
}

static size_t live_bytes(const struct tm_allocator *allocator)
{
	return (size_t)MAX(allocator->live, 0);
}

static void start_watching(struct tm_allocator *allocator)
{
	allocator->retention.needed_at = allocator->retention.now;
	allocator->retention.surplus_since_ns = 0;
	allocator->retention.recent_peak = live_bytes(allocator);
}

/* Memory that has been surplus since `start` is needed again. */
static void outlast(struct tmi_retention *retention, uint64_t start)
{
	retention->patience = MAX(retention->patience, 4 * (retention->now - start));
}

static bool has_surplus(const struct tm_allocator *allocator)
{
	const size_t needed = allocator->retention.recent_peak + allocator->set_aside_bytes;
	const size_t factor = tmi_is_crowded(allocator) ? 2 * TMI_CROWDED_FACTOR : 2;

	if (allocator->heap.committed <= allocator->retention.pinned + SLACK &&
	    live_bytes(allocator) > allocator->retention.pinned_by / 2)
		return false;
	return allocator->heap.committed > SLACK &&
	       (allocator->heap.committed - SLACK) / factor > needed;
}

static void release_surplus(struct tm_allocator *allocator, uint64_t now_ns)
{
	struct tmi_retention *const retention = &allocator->retention;
	const size_t before = allocator->heap.committed;

	/* Other threads' caches may know of a peak that they have not reported. */
	if (tmi_caches_pause(allocator))
		return;
	tmi_caches_resume(allocator);
	if (!has_surplus(allocator)) {
		outlast(retention, retention->needed_at);
		return;
	}
	tmi_pool_release(allocator, retention->recent_peak / 4 * 5 + SLACK / 2);
	retention->peak_since_release = retention->recent_peak;
	retention->trades = 0;
	retention->regret_above = allocator->heap.committed / 2 + before / 2;
	retention->released_needed_at = retention->needed_at;
	retention->released_ns = now_ns;
	retention->pinned = retention->pinned_by = 0;
	if (has_surplus(allocator)) {
		retention->pinned = allocator->heap.committed;
		retention->pinned_by = live_bytes(allocator);
	}
}

/* Threads that keep away from the lock no longer meet there, so their reports show them instead. */
static void review_crowding(struct tm_allocator *allocator)
{
	struct tmi_retention *const retention = &allocator->retention;

	if (retention->reviewer != tmi_own_cache(allocator))
		retention->lone_reviews = 0;
	retention->reviewer = tmi_own_cache(allocator);
	if (++retention->lone_reviews == LONE_REVIEWS)
		atomic_store_explicit(&allocator->crowded, false, memory_order_relaxed);
	retention->lone_reviews %= LONE_REVIEWS;
}

static bool is_idle(struct tm_allocator *allocator, const struct tmi_cache *cache)
{
	return cache != tmi_own_cache(allocator) && cache->settled_room > SLACK / 2 &&
	       cache->settled_at < allocator->retention.swept_at;
}

/*
 * A thread that has gone quiet may have freed much that still counts as live. Its cache is
 * settled for it, and left with no room, so that it has to report its next free.
 */
static void sweep_idle_caches(struct tm_allocator *allocator, uint64_t now_ns)
{
	struct tmi_retention *const retention = &allocator->retention;
	struct tmi_cache *cache;
	bool found = false;

	if (retention->now - retention->swept_at < retention->sweep_patience &&
	    now_ns - retention->swept_ns < LONGEST_SURPLUS_NS)
		return;
	LIST_FOREACH(cache, &allocator->cache_list, link) {
		cache->idle = is_idle(allocator, cache);
		found |= cache->idle;
	}
	if (found && !tmi_caches_pause(allocator)) {
		LIST_FOREACH(cache, &allocator->cache_list, link)
			if (cache->idle)
				tmi_cache_tighten(allocator, cache);
		tmi_caches_resume(allocator);
		/* The thread may only be slow, and a barrier is a system call. */
		retention->sweep_patience = MIN(4 * retention->sweep_patience, UINT32_MAX);
	}
	retention->swept_at = retention->now;
	retention->swept_ns = now_ns;
}

void tmi_retention_review(struct tm_allocator *allocator)
{
	struct tmi_retention *const retention = &allocator->retention;
	const uint64_t now_ns = coarse_ns();

	retention->next_review = retention->now + TMI_CACHE_TICKS;
	review_crowding(allocator);
	tmi_shared_poll(allocator, 1);
	if (!allocator->arena.fixed)
		sweep_idle_caches(allocator, now_ns);
	if (allocator->arena.fixed || !has_surplus(allocator)) {
		if (retention->surplus_since_ns)
			outlast(retention, retention->needed_at);
		start_watching(allocator);
		return;
	}
	if (!retention->surplus_since_ns)
		retention->surplus_since_ns = now_ns;
	if (retention->now - retention->needed_at < retention->patience &&
	    now_ns - retention->surplus_since_ns < LONGEST_SURPLUS_NS)
		return;
	release_surplus(allocator, now_ns);
	start_watching(allocator);
}

void tmi_retention_note_growth(struct tm_allocator *allocator)
{
	struct tmi_retention *const retention = &allocator->retention;

	if (allocator->heap.committed <= retention->regret_above)
		return;
	retention->regret_above = SIZE_MAX;
	if (coarse_ns() - retention->released_ns < LONGEST_SURPLUS_NS)
		outlast(retention, retention->released_needed_at);
}

void tmi_retention_shed(struct tm_allocator *allocator)
{
	struct tmi_cache *const cache = tmi_own_cache(allocator);
	/* Well below the limit, so that the next free does not come straight back. */
	const size_t target = allocator->cache_limit / 4 * 3;
	struct tmi_heap *const heap = &allocator->heap;

	if (tmi_cache_is_open(cache)) {
		tmi_cache_settle(allocator, cache);
		tmi_cache_tighten(allocator, cache);
		if (tmi_kept_bytes(allocator) <= allocator->cache_limit)
			return;
	}
	/* Spares go first, as that disturbs no other thread. */
	if (allocator->granted + allocator->spare_bytes > target)
		tmi_shared_drop_spares(allocator);
	if (allocator->granted > target)
		tmi_pool_release(allocator, SIZE_MAX);
	if (tmi_kept_bytes(allocator) > target)
		tmi_heap_shrink_if_worthwhile(heap, heap->committed -
							    MIN(tmi_kept_bytes(allocator) - target,
								heap->free_bytes));
}
