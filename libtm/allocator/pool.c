// SPDX-License-Identifier: MIT
/* Makes blocks from slabs and spans, and chooses between emptying caches and growing. */
#include <stdlib.h>

#include "libtm/allocator/cache.h"
#include "libtm/allocator/slab.h"
#include "libtm/allocator/watch.h"

#define MOST_SPARE_COMMIT ((size_t)2 << 20)

static struct tmi_span *take_or_null(struct tm_allocator *allocator,
				     const struct tmi_request *request)
{
	return tmi_heap_take(&allocator->heap, request->size, request->alignment);
}

static int grow(struct tm_allocator *allocator, struct tmi_request *request, struct tmi_span **out)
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
 * Committing more lets the caches keep what they have, which is faster. That is worth a little
 * memory, and more when the alternative has threads waiting for each other.
 */
static bool may_grow_freely(const struct tm_allocator *allocator, size_t size)
{
	const size_t peak = allocator->retention.peak_since_release;
	const size_t budget = peak + (allocator->contended ? peak : peak / 8) + ((size_t)1 << 20);

	return range_fits(allocator->heap.committed, size, MIN(budget, allocator->limit)) &&
	       !allocator->arena.fixed && tmi_kept_bytes(allocator) < allocator->cache_limit / 2;
}

static __attribute__((noinline)) int take_with_effort(struct tm_allocator *allocator,
						      struct tmi_cache *cache,
						      struct tmi_request *request,
						      struct tmi_span **out)
{
	if (!may_grow_freely(allocator, request->size)) {
		if (cache)
			tmi_cache_flush(allocator, cache, TMI_LARGEST_SLAB_CLASS + 1);
		*out = take_or_null(allocator, request);
		if (*out)
			return 0;
		if (cache)
			tmi_cache_flush(allocator, cache, 0);
		tmi_shared_poll(allocator, 8);
		tmi_shared_drop_spares(allocator);
		*out = take_or_null(allocator, request);
		if (*out)
			return 0;
	}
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

static inline int take_span(struct tm_allocator *allocator, struct tmi_cache *cache,
			    struct tmi_request *request, struct tmi_span **out)
{
	*out = take_or_null(allocator, request);
	return *out ? 0 : take_with_effort(allocator, cache, request, out);
}

static int add_slab(struct tm_allocator *allocator, struct tmi_cache *cache,
		    unsigned int size_class)
{
	struct tmi_request request = {
		.size = tmi_class_size(size_class) * tmi_slab_slots(size_class),
		.alignment = TMI_UNIT,
	};
	struct tmi_span *slab;
	const int err = take_span(allocator, cache, &request, &slab);

	if (err)
		return err;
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
		  struct tmi_request *request, size_t *out)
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

void tmi_pool_release(struct tm_allocator *allocator, size_t keep)
{
	struct tmi_cache *cache;

	if (!tmi_caches_pause(allocator)) {
		LIST_FOREACH(cache, &allocator->cache_list, link) {
			tmi_cache_flush(allocator, cache, 0);
			tmi_cache_tighten(allocator, cache);
		}
		tmi_caches_resume(allocator);
	}
	tmi_shared_poll(allocator, SIZE_MAX);
	tmi_shared_drop_spares(allocator);
	tmi_heap_shrink(&allocator->heap, keep);
}
