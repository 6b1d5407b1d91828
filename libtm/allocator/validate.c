// SPDX-License-Identifier: MIT
/* Checks the invariants that heap.h and allocator.h state. */
#include "libtm/allocator/cache.h"
#include "libtm/allocator/slab.h"

#define REQUIRE(condition)                                                                     \
	do {                                                                                   \
		if (!(condition))                                                              \
			return tmi_fail(EUCLEAN, "the allocator is damaged: not true that %s", \
					#condition);                                           \
	} while (0)

struct totals {
	size_t committed, free_bytes, live, untagged;
	size_t free_spans, holes, open_slabs;
};

static int check_blocks(const struct tm_allocator *allocator, const struct tmi_span *span,
			struct totals *totals)
{
	const bool slab = span->kind == TMI_SPAN_SLAB;
	const size_t size = tmi_span_block_size(span);

	REQUIRE(tmi_heap_find(&allocator->heap, span->offset + span->size - 1) == span);
	REQUIRE(!slab || !(size & allocator->alignment_mask));
	REQUIRE(span == allocator->fence || !(span->offset & allocator->alignment_mask));
	if (slab) {
		REQUIRE(span->size == size * tmi_slab_slots(span->size_class));
		REQUIRE(span->free_slots < tmi_slab_all_free(span->size_class));
		totals->open_slabs += span->free_slots != 0;
	}
	for (size_t slot = 0; slot * size < span->size; slot++) {
		const size_t offset = span->offset + slot * size;
		const unsigned int tag = tmi_tag_at(allocator, offset);
		const unsigned int size_class = tag & TMI_TAG_CLASS_MASK;

		REQUIRE(allocator->heap.span_at[offset >> TMI_UNIT_SHIFT] == span);
		if (slab && span->free_slots >> slot & 1) {
			REQUIRE(!tag);
			continue;
		}
		REQUIRE(!tag || size_class == TMI_TAG_NO_CLASS ||
			tmi_class_size(size_class) == size);
		*(tag ? &totals->live : &totals->untagged) += size;
	}
	return 0;
}

static int check_span(const struct tm_allocator *allocator, const struct tmi_span *span,
		      struct totals *totals)
{
	const size_t end = span->offset + span->size;

	REQUIRE(span->size && span->size % TMI_UNIT == 0 && span->after->before == span);
	REQUIRE(span->after == &allocator->heap.ends ? end == allocator->arena.size :
						       end == span->after->offset);
	totals->committed += span->size;
	if (span->kind == TMI_SPAN_BLOCK || span->kind == TMI_SPAN_SLAB)
		return check_blocks(allocator, span, totals);
	REQUIRE(span->after->kind != span->kind && !tmi_tag_at(allocator, span->offset));
	if (span->kind == TMI_SPAN_FREE) {
		totals->free_bytes += span->size;
		totals->free_spans++;
		return 0;
	}
	REQUIRE(span->kind == TMI_SPAN_HOLE && end % tmi_page_size() == 0);
	REQUIRE(!span->offset || (span->offset + TMI_UNIT) % tmi_page_size() == 0);
	REQUIRE(tmi_hole_pages(span).start < end);
	totals->committed -= end - tmi_hole_pages(span).start;
	totals->holes++;
	return 0;
}

static int check_lists(const struct tm_allocator *allocator, struct totals *totals)
{
	const struct tmi_heap *const heap = &allocator->heap;
	const struct tmi_span *span;

	for (unsigned int bin = 0; bin < TMI_BIN_COUNT; bin++) {
		REQUIRE((heap->filled_bins[bin / 64] >> bin % 64 & 1) !=
			LIST_EMPTY(&heap->bins[bin]));
		LIST_FOREACH(span, &heap->bins[bin], link) {
			REQUIRE(span->kind == TMI_SPAN_FREE && span->bin == bin);
			REQUIRE(tmi_heap_bin_of(span->size) == bin);
			totals->free_spans--;
		}
	}
	for (size_t place = 0; place < heap->recent_count; place++) {
		span = heap->recent[place];
		REQUIRE(span->kind == TMI_SPAN_FREE && span->bin == TMI_BIN_COUNT + place);
		totals->free_spans--;
	}
	LIST_FOREACH(span, &heap->holes, link) {
		REQUIRE(span->kind == TMI_SPAN_HOLE);
		totals->holes--;
	}
	for (unsigned int size_class = 0; size_class <= TMI_LARGEST_SLAB_CLASS; size_class++) {
		LIST_FOREACH(span, &allocator->slabs[size_class], link) {
			REQUIRE(span->kind == TMI_SPAN_SLAB && span->size_class == size_class);
			REQUIRE(span->free_slots);
			totals->open_slabs--;
		}
	}
	REQUIRE(!totals->free_spans && !totals->holes && !totals->open_slabs);
	return 0;
}

/* A block that has been freed but is not back in the pool. */
static int check_held(const struct tm_allocator *allocator, size_t offset, size_t size)
{
	const struct tmi_span *const span = tmi_heap_find(&allocator->heap, offset);

	REQUIRE(span && tmi_span_block_size(span) == size && (offset - span->offset) % size == 0);
	REQUIRE(span->kind != TMI_SPAN_SLAB ||
		!(span->free_slots >> tmi_span_slot(span, offset) & 1));
	REQUIRE(!tmi_tag_at(allocator, offset));
	return 0;
}

static int check_cache(const struct tm_allocator *allocator, const struct tmi_cache *cache)
{
	size_t bytes = 0;

	for (size_t size_class = 0; size_class < TMI_CLASS_COUNT; size_class++) {
		for (uint32_t link = cache->heads[size_class]; link;
		     link = *tmi_word_at(allocator, tmi_link_offset(link))) {
			const int err = check_held(allocator, tmi_link_offset(link),
						   allocator->sizes[size_class]);

			if (err)
				return err;
			bytes += allocator->sizes[size_class];
			REQUIRE(bytes <= cache->capacity);
		}
	}
	REQUIRE(bytes == cache->capacity - cache->room);
	return 0;
}

static int check_queue(const struct tm_allocator *allocator, const struct tmi_shared_queue *queue,
		       size_t count, size_t bytes)
{
	const struct tmi_shared_block *shared;

	TAILQ_FOREACH(shared, queue, link) {
		const int err =
			check_held(allocator, shared->buffer->share.offset, shared->buffer->size);

		if (err)
			return err;
		bytes -= shared->buffer->size;
		count--;
	}
	REQUIRE(!count && !bytes);
	return 0;
}

static int check_all(const struct tm_allocator *allocator)
{
	const struct tmi_heap *const heap = &allocator->heap;
	size_t granted = 0, held = allocator->spare_bytes + allocator->set_aside_bytes;
	const struct tmi_cache *cache;
	struct totals totals = { 0 };
	int err = 0;

	REQUIRE(!heap->ends.after->offset);
	held += allocator->fence ? TMI_UNIT : 0;
	for (const struct tmi_span *span = heap->ends.after; !err && span != &heap->ends;
	     span = span->after)
		err = check_span(allocator, span, &totals);
	LIST_FOREACH(cache, &allocator->cache_list, link) {
		err = err ? err : check_cache(allocator, cache);
		granted += cache->capacity;
		held += cache->capacity - cache->room;
	}
	if (!err)
		err = check_lists(allocator, &totals);
	if (!err)
		err = check_queue(allocator, &allocator->spare, allocator->spare_count,
				  allocator->spare_bytes);
	if (!err)
		err = check_queue(allocator, &allocator->set_aside, allocator->set_aside_count,
				  allocator->set_aside_bytes);
	if (err)
		return err;
	REQUIRE(totals.committed == heap->committed && heap->committed <= allocator->limit);
	REQUIRE(totals.free_bytes == heap->free_bytes && granted == allocator->granted);
	/* A free that is waiting for the lock has dropped its tag, but still counts as live. */
	REQUIRE(totals.live <= (size_t)allocator->live);
	REQUIRE(totals.live + totals.untagged == (size_t)allocator->live + held);
	return 0;
}

int tm_allocator_validate(struct tm_allocator *allocator)
{
	int err = tmi_allocator_check_own(allocator);

	if (err || allocator->custom)
		return err;
	tmi_lock(&allocator->lock);
	err = tmi_caches_pause(allocator);
	if (!err) {
		err = check_all(allocator);
		tmi_caches_resume(allocator);
	}
	tmi_unlock(&allocator->lock);
	return err;
}
