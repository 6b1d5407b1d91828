// SPDX-License-Identifier: MIT
/* Makes blocks from slabs and spans, and chooses between emptying caches and growing. */
#include <stdlib.h>

#include "libtm/allocator/cache.h"
#include "libtm/allocator/slab.h"
#include "libtm/allocator/span.h"
#include "libtm/allocator/watch.h"

#define MOST_SPARE_COMMIT ((size_t)2 << 20)
#define LEAST_LARGE ((size_t)128 << 10)
#define SMALL_ZONE ((size_t)512 << 10)
#define MOST_TRADES 16
#define FREE_GROWTH ((size_t)1 << 20)

void tmi_pool_give(struct tm_allocator *allocator, size_t offset)
{
	struct tmi_span *const span = allocator->heap.span_at[offset >> TMI_UNIT_SHIFT];

	if (span->kind == TMI_SPAN_SLAB) {
		if (!span->free_slots)
			LIST_INSERT_HEAD(&allocator->slabs[span->size_class], span, link);
		span->free_slots |= (uint64_t)1 << tmi_span_slot(span, offset);
		if (span->free_slots != tmi_slab_all_free(span->size_class))
			return;
		LIST_REMOVE(span, link);
		free(span->slot_extras);
		span->slot_extras = NULL;
	}
	tmi_heap_give(&allocator->heap, span);
}

static ALWAYS_INLINE void flush_class(struct tm_allocator *allocator, struct tmi_cache *cache,
				      size_t size_class)
{
	struct tmi_heap *const heap = &allocator->heap;
	size_t bytes = 0;

	for (uint32_t link = cache->heads[size_class]; link;
	     bytes += allocator->sizes[size_class]) {
		const size_t offset = tmi_link_offset(link);

		link = atomic_load_explicit(tmi_word_at(allocator, offset), memory_order_relaxed);
		tmi_set_tag(allocator, offset, 0);
		if (size_class > TMI_LARGEST_SLAB_CLASS)
			tmi_heap_give(heap, heap->span_at[offset >> TMI_UNIT_SHIFT]);
		else
			tmi_pool_give(allocator, offset);
	}
	cache->heads[size_class] = 0;
	tmi_cache_stock(allocator, cache, -(ptrdiff_t)bytes);
}

static ALWAYS_INLINE void flush_spans(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	for (uint64_t pairs = cache->filled_pairs; pairs; pairs &= pairs - 1) {
		const size_t first =
			TMI_LARGEST_SLAB_CLASS + 1 + 2 * (size_t)__builtin_ctzll(pairs);

		for (size_t size_class = first; size_class < first + 2; size_class++)
			if (cache->heads[size_class])
				flush_class(allocator, cache, size_class);
	}
	cache->filled_pairs = 0;
}

void tmi_pool_flush(struct tm_allocator *allocator, struct tmi_cache *cache)
{
	flush_spans(allocator, cache);
	for (size_t size_class = 1; size_class <= TMI_LARGEST_SLAB_CLASS; size_class++)
		if (cache->heads[size_class])
			flush_class(allocator, cache, size_class);
}

/*
 * Cached blocks push live ones all over the heap, until no gap is left for a large one. So before
 * a large block is placed, the cache is emptied. That costs misses, so nothing counts as large
 * until gaps have had to be traded, and more does if it happens again. When threads are meeting
 * at the lock, their keeping away from it is worth more than the memory.
 */
static inline bool is_large(const struct tm_allocator *allocator, size_t size)
{
	const struct tmi_retention *const retention = &allocator->retention;

	return retention->trades && !tmi_is_crowded(allocator) && size > LEAST_LARGE &&
	       size > retention->peak_since_release / (retention->trades == 1 ? 8 : 32);
}

static struct tmi_span *take_or_null(struct tm_allocator *allocator,
				     const struct tmi_block_request *request)
{
	return tmi_heap_take(&allocator->heap, request->size, request->alignment,
			     is_large(allocator, request->size));
}

static int grow(struct tm_allocator *allocator, struct tmi_block_request *request,
		struct tmi_span **out)
{
	struct tmi_heap *const heap = &allocator->heap;
	/* Small blocks commit ahead, in step with the heap, so that growth is not a call each. */
	const size_t ahead =
		MIN(heap->committed / 32, MIN(MOST_SPARE_COMMIT, allocator->cache_limit / 2));
	int err = tmi_heap_grow(heap, request->size, request->alignment,
				request->size < ahead ? ahead : 0, allocator->limit, out,
				&request->zeroed);

	if (err || request->zeroed.start == request->zeroed.end)
		return err;
	tmi_watch(allocator, TMI_WATCH_HIDDEN, allocator->base + request->zeroed.start,
		  request->zeroed.end - request->zeroed.start);
	allocator->peak_committed = MAX(allocator->peak_committed, heap->committed);
	allocator->highest_end = MAX(allocator->highest_end, request->zeroed.end);
	tmi_update_fast_granules(allocator);
	tmi_retention_note_growth(allocator);
	err = tmi_arena_map_ahead(&allocator->arena, (*out)->offset,
				  MAX((*out)->size, request->zeroed.end - (*out)->offset));
	if (err) {
		tmi_heap_give(heap, *out);
		tmi_heap_shrink(heap,
				heap->committed - (request->zeroed.end - request->zeroed.start));
	}
	return err;
}

/*
 * A slab in the middle of the heap splits it for as long as a thread caches one of its slots. So
 * before the first large block, some memory is fenced off where slabs will find the lowest place.
 */
static void fence_off_small_zone(struct tm_allocator *allocator,
				 const struct tmi_block_request *large)
{
	struct tmi_block_request zone = { .size = SMALL_ZONE, .alignment = TMI_UNIT };
	struct tmi_span *span;

	if (allocator->fence || large->size < SMALL_ZONE || large->size_class == TMI_TAG_NO_CLASS ||
	    MIN(allocator->limit, allocator->cache_limit) < 64 * SMALL_ZONE ||
	    grow(allocator, &zone, &span))
		return;
	allocator->fence = split(&allocator->heap, span, span->offset + span->size - TMI_UNIT);
	carve(&allocator->heap, allocator->fence, TMI_UNIT, false);
	allocator->fence->born = 0;
	tmi_heap_give(&allocator->heap, span);
}

/*
 * Where the gaps between live blocks are all too small, and growing would leave the heap too large
 * for its peak, the gaps pay for it. The new layout usually lasts; if not, the heap may grow.
 */
static void trade_gaps_for(struct tm_allocator *allocator, struct tmi_cache *cache, size_t size)
{
	struct tmi_heap *const heap = &allocator->heap;
	uint64_t budget;

	if (cache)
		tmi_cache_settle(allocator, cache);
	budget = MAX(allocator->retention.peak_since_release,
		     (uint64_t)MAX(allocator->live, 0) + size);
	/* The rest of 1.5 times what was asked for goes to rounding up to classes. */
	budget = budget / 8 * 11 + allocator->set_aside_bytes + 2 * FREE_GROWTH;
	if (tmi_is_crowded(allocator) || allocator->retention.trades >= MOST_TRADES ||
	    heap->committed + (uint64_t)tmi_heap_cost(heap, size) <= budget)
		return;
	allocator->retention.trades++;
	tmi_heap_shrink(heap, (size_t)budget - size);
}

/* Committing a little more lets the caches keep what they have. */
static bool may_grow_freely(const struct tm_allocator *allocator, size_t size)
{
	const uint64_t peak = allocator->retention.peak_since_release;
	const uint64_t budget = tmi_is_crowded(allocator) ? peak * TMI_CROWDED_FACTOR :
							    peak + peak / 8;

	return range_fits(allocator->heap.committed, size,
			  MIN(budget + FREE_GROWTH, allocator->limit)) &&
	       !is_large(allocator, size) && !allocator->arena.fixed &&
	       tmi_kept_bytes(allocator) < allocator->cache_limit / 2;
}

static int take_with_effort(struct tm_allocator *allocator, struct tmi_cache *cache,
			    struct tmi_block_request *request, struct tmi_span **out)
{
	if (!may_grow_freely(allocator, request->size)) {
		/* Small blocks are many and hold little, so they are the last to go. */
		if (cache)
			flush_spans(allocator, cache);
		*out = take_or_null(allocator, request);
		if (*out)
			return 0;
		if (cache)
			tmi_pool_flush(allocator, cache);
		tmi_shared_poll(allocator, 8);
		tmi_shared_drop_spares(allocator);
		*out = take_or_null(allocator, request);
		if (*out)
			return 0;
	}
	fence_off_small_zone(allocator, request);
	trade_gaps_for(allocator, cache, request->size);
	if (!grow(allocator, request, out))
		return 0;

	/* First with what all the caches held, and then with the free memory given back too. */
	tmi_pool_release(allocator, SIZE_MAX);
	*out = take_or_null(allocator, request);
	if (*out)
		return 0;
	tmi_heap_shrink(&allocator->heap, 0);
	request->zeroed = (struct tmi_range){ 0 };
	return grow(allocator, request, out);
}

/* A fixed pool cannot grow out of the gaps that come of placing blocks around cached ones. */
static inline bool is_cluttered(const struct tm_allocator *allocator)
{
	return allocator->arena.fixed &&
	       allocator->granted + allocator->spare_bytes > allocator->arena.size / 8;
}

static int take_span(struct tm_allocator *allocator, struct tmi_cache *cache,
		     struct tmi_block_request *request, struct tmi_span **out)
{
	const bool cluttered = is_cluttered(allocator);

	if (cluttered)
		tmi_shared_drop_spares(allocator);
	if (cache && (cluttered || is_large(allocator, request->size)))
		flush_spans(allocator, cache);
	*out = take_or_null(allocator, request);
	return *out ? 0 : take_with_effort(allocator, cache, request, out);
}

__attribute__((flatten)) bool tmi_pool_take_quickly(struct tm_allocator *allocator,
						    struct tmi_cache *cache,
						    unsigned int size_class, size_t *out)
{
	const size_t size = allocator->sizes[size_class];
	const bool large = is_large(allocator, size);
	const struct tmi_span *span;

	if (unlikely(is_cluttered(allocator)))
		return false;
	if (large)
		flush_spans(allocator, cache);
	span = tmi_heap_take_class(&allocator->heap, size_class, size, large);
	if (unlikely(!span))
		return false;
	/* As if the block had gone into the cache and been taken from there. */
	tmi_cache_stock(allocator, cache, (ptrdiff_t)size);
	tmi_cache_count_malloc(cache, size);
	*out = span->offset;
	return true;
}

bool tmi_pool_extend(struct tm_allocator *allocator, struct tmi_cache *cache, struct tmi_span *span,
		     size_t size)
{
	if (tmi_heap_extend(&allocator->heap, span, size))
		return true;
	if (cache)
		flush_spans(allocator, cache);
	return tmi_heap_extend(&allocator->heap, span, size);
}

static int add_slab(struct tm_allocator *allocator, struct tmi_cache *cache,
		    unsigned int size_class)
{
	struct tmi_block_request request = {
		.size = tmi_class_size(size_class) * tmi_slab_slots(size_class),
		.alignment = TMI_UNIT,
	};
	struct tmi_span *slab = tmi_heap_take_low(&allocator->heap, request.size);
	const int err = slab ? 0 : take_span(allocator, cache, &request, &slab);

	if (err)
		return err;
	/* Its cached slots will keep it for long, so it counts as old. */
	slab->born = 1;
	slab->kind = TMI_SPAN_SLAB;
	slab->size_class = (uint8_t)size_class;
	slab->free_slots = tmi_slab_all_free(size_class);
	for (size_t offset = slab->offset; offset < slab->offset + slab->size; offset += TMI_UNIT)
		allocator->heap.span_at[offset >> TMI_UNIT_SHIFT] = slab;
	LIST_INSERT_HEAD(&allocator->slabs[size_class], slab, link);
	return 0;
}

size_t tmi_pool_take_slots(struct tm_allocator *allocator, unsigned int size_class, size_t *offsets,
			   size_t count)
{
	const size_t size = tmi_class_size(size_class);
	struct tmi_span *slab;
	size_t taken = 0;

	while (taken < count && (slab = LIST_FIRST(&allocator->slabs[size_class]))) {
		offsets[taken++] = slab->offset + size * (size_t)__builtin_ctzll(slab->free_slots);
		slab->free_slots &= slab->free_slots - 1;
		if (!slab->free_slots)
			LIST_REMOVE(slab, link);
	}
	return taken;
}

int tmi_pool_take(struct tm_allocator *allocator, struct tmi_cache *cache,
		  struct tmi_block_request *request, size_t *out)
{
	const unsigned int size_class = request->size_class;
	struct tmi_span *span;
	int err;

	if (size_class > TMI_LARGEST_SLAB_CLASS || request->alignment > TMI_UNIT) {
		err = take_span(allocator, cache, request, &span);
		if (!err)
			*out = span->offset;
		return err;
	}
	err = LIST_EMPTY(&allocator->slabs[size_class]) ? add_slab(allocator, cache, size_class) :
							  0;
	/* The search for a slab that failed has emptied the caches, which may have freed a slot. */
	return tmi_pool_take_slots(allocator, size_class, out, 1) ? 0 : err;
}

void tmi_pool_release(struct tm_allocator *allocator, size_t keep)
{
	struct tmi_cache *cache;

	if (!tmi_caches_pause(allocator)) {
		LIST_FOREACH(cache, &allocator->cache_list, link) {
			tmi_pool_flush(allocator, cache);
			tmi_cache_tighten(allocator, cache);
		}
		tmi_caches_resume(allocator);
	}
	tmi_shared_poll(allocator, SIZE_MAX);
	tmi_shared_drop_spares(allocator);
	if (allocator->fence)
		tmi_heap_give(&allocator->heap, allocator->fence);
	allocator->fence = NULL;
	tmi_heap_shrink(&allocator->heap, keep);
}
