// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libtm/allocator/span.h"
#include "libtm/allocator/table.h"
#include "libtm/base/error.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define FEW_SLIVERS ((size_t)256 << 10)
#define TABLE_STEP ((size_t)16 << 20)
#define SPANS_PER_CHUNK 128
/* How many spans of a bin, or holes, are looked at before the search settles or moves on. */
#define PATIENCE 16

/* Records never go back to libc, so a stale entry of span_at still points at a record. */
struct tmi_span_chunk {
	struct tmi_span_chunk *next;
	struct tmi_span spans[SPANS_PER_CHUNK];
};

bool tmi_heap_add_records(struct tmi_heap *heap)
{
	struct tmi_span_chunk *const chunk = calloc(1, sizeof(*chunk));

	if (!chunk)
		return false;
	chunk->next = heap->chunks;
	heap->chunks = chunk;
	for (size_t i = SPANS_PER_CHUNK; i--;)
		drop_record(heap, &chunk->spans[i]);
	return true;
}

static struct tmi_span *holder_at(const struct tmi_heap *heap, size_t unit, size_t offset)
{
	struct tmi_span *const span = unit < heap->tabled >> TMI_UNIT_SHIFT ? heap->span_at[unit] :
									      NULL;

	return span && span->kind >= TMI_SPAN_BLOCK && offset - span->offset < span->size ? span :
											    NULL;
}

struct tmi_span *tmi_heap_find(const struct tmi_heap *heap, size_t offset)
{
	const size_t unit = offset >> TMI_UNIT_SHIFT;

	for (size_t step = 1;; step *= 2) {
		const size_t below = align_down(unit, step);
		struct tmi_span *span = holder_at(heap, below, offset);

		if (!span)
			span = holder_at(heap, below + step, offset);
		if (span || step >= heap->tabled >> TMI_UNIT_SHIFT)
			return span;
	}
}

static bool fits(const struct tmi_span *span, size_t size, size_t alignment)
{
	return align_up(span->offset, alignment) + size <= span->offset + span->size;
}

static void bin_recent(struct tmi_heap *heap)
{
	while (heap->recent_count)
		add_to_bin(heap, heap->recent[--heap->recent_count]);
}

static struct tmi_span *find_free(struct tmi_heap *heap, size_t size, size_t alignment,
				  size_t patience)
{
	bin_recent(heap);
	for (unsigned int bin = next_filled_bin(heap, tmi_heap_bin_of(size)); bin < TMI_BIN_COUNT;
	     bin = next_filled_bin(heap, bin + 1)) {
		struct tmi_span *span;
		size_t tried = 0;

		LIST_FOREACH(span, &heap->bins[bin], link) {
			if (fits(span, size, alignment))
				return span;
			if (++tried == patience)
				break;
		}
	}
	return NULL;
}

/* Like carve(), for any alignment. */
static struct tmi_span *carve_aligned(struct tmi_heap *heap, struct tmi_span *span, size_t size,
				      size_t alignment, bool large)
{
	if (span->offset & (alignment - 1)) {
		span = split(heap, span, align_up(span->offset, alignment));
		add_free(heap, span->before);
	}
	return carve(heap, span, size, large && alignment <= TMI_UNIT);
}

struct tmi_span *tmi_heap_take(struct tmi_heap *heap, size_t size, size_t alignment, bool large)
{
	struct tmi_span *const span = find_free(heap, size, alignment, PATIENCE);

	if (!span || !have_records(heap))
		return NULL;
	remove_free(heap, span);
	return carve_aligned(heap, span, size, alignment, large);
}

struct tmi_span *tmi_heap_take_low(struct tmi_heap *heap, size_t size)
{
	struct tmi_span *span = heap->ends.after;

	for (size_t tried = 0; tried < 4 * PATIENCE && span != &heap->ends;
	     tried++, span = span->after) {
		if (span->kind == TMI_SPAN_FREE && span->size >= size && have_records(heap)) {
			remove_free(heap, span);
			return carve(heap, span, size, true);
		}
	}
	return NULL;
}

bool tmi_heap_extend(struct tmi_heap *heap, struct tmi_span *span, size_t size)
{
	struct tmi_span *const next = span->after;
	const size_t more = size - span->size;

	if (next->kind != TMI_SPAN_FREE || next->size < more)
		return false;
	remove_free(heap, next);
	if (next->size == more) {
		join(heap, span);
	} else {
		span->size = size;
		next->offset += more;
		next->size -= more;
		add_free(heap, next);
	}
	heap->span_at[anchor_of(span)] = span;
	return true;
}

static void add_hole(struct tmi_heap *heap, struct tmi_span *span)
{
	span->kind = TMI_SPAN_HOLE;
	span->born = 0;
	LIST_INSERT_HEAD(&heap->holes, span, link);
}

/* How much of `hole` must be committed for a block to fit there, or SIZE_MAX if it cannot. */
static size_t cost_of(const struct tmi_span *hole, size_t size, size_t alignment)
{
	const struct tmi_span *const first = hole->before->kind == TMI_SPAN_FREE ? hole->before :
										   hole;
	const struct tmi_span *const last = hole->after->kind == TMI_SPAN_FREE ? hole->after : hole;
	const uint64_t end = align_up(first->offset, alignment) + size;
	const struct tmi_range pages = tmi_hole_pages(hole);

	if (end > last->offset + last->size)
		return SIZE_MAX;
	return MIN(align_up(MAX(end + TMI_UNIT, pages.start + 1), tmi_page_size()), pages.end) -
	       pages.start;
}

static struct tmi_span *cheapest_hole(const struct tmi_heap *heap, size_t size, size_t alignment,
				      size_t *cost)
{
	struct tmi_span *hole, *best = NULL;
	size_t tried = 0;

	*cost = SIZE_MAX;
	LIST_FOREACH(hole, &heap->holes, link) {
		const size_t candidate = cost_of(hole, size, alignment);

		if (candidate < *cost) {
			*cost = candidate;
			best = hole;
		}
		if (++tried >= PATIENCE && best)
			break;
	}
	return best;
}

size_t tmi_heap_cost(const struct tmi_heap *heap, size_t size)
{
	size_t cost;

	return cheapest_hole(heap, size, TMI_UNIT, &cost) ? cost : size;
}

static int open_tables(struct tmi_heap *heap, size_t wanted)
{
	const size_t start = heap->tabled;
	const size_t end = (size_t)MIN(align_up(wanted, TABLE_STEP), heap->arena->size);
	int err;

	if (wanted <= start)
		return 0;
	err = tmi_table_open(heap->span_at + (start >> TMI_UNIT_SHIFT), heap->span_at + (end >> TMI_UNIT_SHIFT)) ?:
		      tmi_table_open((void *)(heap->words + (start >> TMI_GRANULE_SHIFT)),
				     (void *)(heap->words + (end >> TMI_GRANULE_SHIFT)));
	if (!err)
		heap->tabled = end;
	return err;
}

int tmi_heap_grow(struct tmi_heap *heap, size_t size, size_t alignment, size_t spare,
		  size_t ceiling, struct tmi_span **out, struct tmi_range *zeroed)
{
	struct tmi_span *span;
	struct tmi_range pages;
	size_t bytes;
	int err;

	if (!have_records(heap))
		return tmi_fail_nomem();
	span = cheapest_hole(heap, size, alignment, &bytes);
	if (!span || bytes > ceiling - heap->committed) {
		const bool at_limit = span;

		span = find_free(heap, size, alignment, SIZE_MAX);
		if (!span)
			return tmi_fail(ENOMEM,
					"no room for %zu bytes within the allocator's %s of %zu",
					size, at_limit ? "`limit`" : "`reserve`",
					at_limit ? ceiling : heap->arena->size);
		remove_free(heap, span);
		*out = carve_aligned(heap, span, size, alignment, false);
		return 0;
	}

	pages = tmi_hole_pages(span);
	/* A large heap grows by whole huge pages, which are several times cheaper to get and use. */
	if (heap->committed >= 32 * HUGE_PAGE || tmi_bulk_threads)
		spare = align_up(pages.start + bytes + spare, HUGE_PAGE) - pages.start - bytes;
	spare = align_down(MIN(spare,
			       MIN(ceiling - heap->committed, pages.end - pages.start) - bytes),
			   tmi_page_size());
	err = tmi_arena_commit(heap->arena, pages.start, bytes + spare);
	if (!err)
		bytes += spare;
	else if (spare)
		err = tmi_arena_commit(heap->arena, pages.start, bytes);
	if (err)
		return err;
	/* Only now, or under mlockall() a refused request would leave its records locked. */
	if (open_tables(heap, pages.start + bytes)) {
		tmi_arena_decommit(heap->arena, pages.start, bytes);
		return tmi_fail_nomem();
	}
	heap->committed += bytes;
	*zeroed = (struct tmi_range){ pages.start, pages.start + bytes };

	LIST_REMOVE(span, link);
	if (zeroed->end < pages.end)
		add_hole(heap, split(heap, span, zeroed->end - TMI_UNIT));
	*out = carve_aligned(heap, coalesce(heap, span), size, alignment, false);
	return 0;
}

/* Turns the top of a free span into a hole: about `wanted` bytes, or all that it can spare. */
static void decommit_span(struct tmi_heap *heap, struct tmi_span *span, size_t wanted)
{
	const size_t page = tmi_page_size(), end = span->offset + span->size;
	const bool needs_tail = span->offset && span->before->kind != TMI_SPAN_HOLE;
	size_t lowest = needs_tail ? align_up(span->offset + TMI_UNIT, page) : span->offset;
	size_t stop = span->after->kind == TMI_SPAN_HOLE ? end + TMI_UNIT : align_down(end, page);
	size_t start;

	tmi_mapping_cache_exclude_held(&heap->arena->bound, &lowest, &stop);
	if (stop <= lowest || !have_records(heap))
		return;
	start = stop - MIN(stop - lowest, align_up(wanted, page));
	if (tmi_arena_decommit(heap->arena, start, stop - start))
		return;
	heap->committed -= stop - start;
	tmi_table_forget(heap->span_at + (start >> TMI_UNIT_SHIFT),
			 heap->span_at + (MIN(stop, end) >> TMI_UNIT_SHIFT));
	tmi_table_forget((void *)(heap->words + (start >> TMI_GRANULE_SHIFT)),
			 (void *)(heap->words + (MIN(stop, end) >> TMI_GRANULE_SHIFT)));

	remove_free(heap, span);
	if (start > span->offset + TMI_UNIT) {
		span = split(heap, span, start - TMI_UNIT);
		add_free(heap, span->before);
	}
	if (stop < end)
		add_free(heap, split(heap, span, stop));
	if (span->after->kind == TMI_SPAN_HOLE) {
		LIST_REMOVE(span->after, link);
		join(heap, span);
	}
	if (span->before->kind == TMI_SPAN_HOLE) {
		join(heap, span->before);
		return;
	}
	add_hole(heap, span);
}

/* Largest first, for the fewest system calls. */
void tmi_heap_shrink(struct tmi_heap *heap, size_t keep)
{
	if (heap->arena->fixed || heap->committed <= keep || !heap->free_bytes)
		return;
	bin_recent(heap);
	for (unsigned int bin = tmi_heap_bin_of(heap->free_bytes) + 1;
	     bin-- && heap->committed > keep;) {
		struct tmi_span *span = LIST_FIRST(&heap->bins[bin]);

		while (span && heap->committed > keep) {
			struct tmi_span *const next = LIST_NEXT(span, link);

			decommit_span(heap, span, heap->committed - keep);
			span = next;
		}
	}
}

void tmi_heap_shrink_if_worthwhile(struct tmi_heap *heap, size_t keep)
{
	heap->sliver_bytes = MIN(heap->sliver_bytes, heap->free_bytes);
	if (heap->sliver_bytes > FEW_SLIVERS && heap->free_bytes < heap->sliver_bytes / 8 * 9)
		return;
	tmi_heap_shrink(heap, keep);
	heap->sliver_bytes = heap->committed > keep ? heap->free_bytes : 0;
}

static size_t span_table_bytes(const struct tmi_heap *heap)
{
	return (heap->arena->size >> TMI_UNIT_SHIFT) * sizeof(struct tmi_span *);
}

/* The words follow the spans in one mapping. */
static size_t table_bytes(const struct tmi_heap *heap)
{
	return span_table_bytes(heap) +
	       (heap->arena->size >> TMI_GRANULE_SHIFT) * sizeof(*heap->words);
}

int tmi_heap_init(struct tmi_heap *heap, struct tmi_arena *arena)
{
	struct tmi_span *whole;

	heap->arena = arena;
	heap->span_at = tmi_table_create(table_bytes(heap));
	if (!heap->span_at)
		return -ENOMEM;
	heap->words = (void *)((char *)heap->span_at + span_table_bytes(heap));
	if (!tmi_heap_add_records(heap))
		return tmi_fail_nomem();
	heap->ends.before = heap->ends.after = &heap->ends;
	heap->ends.size = arena->size;
	whole = split(heap, &heap->ends, 0);
	if (arena->fixed) {
		heap->committed = arena->size;
		add_free(heap, whole);
	} else {
		add_hole(heap, whole);
	}
	return open_tables(heap, MAX(heap->committed, TMI_UNIT));
}

void tmi_heap_destroy(struct tmi_heap *heap)
{
	while (heap->chunks) {
		struct tmi_span_chunk *const chunk = heap->chunks;

		heap->chunks = chunk->next;
		for (size_t i = 0; i < SPANS_PER_CHUNK; i++)
			free(chunk->spans[i].slot_extras);
		free(chunk);
	}
	if (heap->span_at)
		tmi_table_destroy(heap->span_at, table_bytes(heap));
}
