/* SPDX-License-Identifier: MIT */
/* The heap's steps on single spans, inline because a cache miss is little else. */
#ifndef LIBTM_ALLOCATOR_SPAN_H
#define LIBTM_ALLOCATOR_SPAN_H

#include "libtm/allocator/heap.h"

/* The most records that one operation can need. Having them first, it cannot fail halfway. */
#define SPANS_IN_HAND 4

bool tmi_heap_add_records(struct tmi_heap *heap);

static inline void drop_record(struct tmi_heap *heap, struct tmi_span *span)
{
	span->kind = TMI_SPAN_UNUSED;
	LIST_INSERT_HEAD(&heap->unused, span, link);
	heap->unused_count++;
}

static inline bool have_records(struct tmi_heap *heap)
{
	return likely(heap->unused_count >= SPANS_IN_HAND) || tmi_heap_add_records(heap);
}

/* Cuts `span` at `offset`, and returns the second part, which has no kind yet. */
static inline struct tmi_span *split(struct tmi_heap *heap, struct tmi_span *span, size_t offset)
{
	struct tmi_span *const rest = LIST_FIRST(&heap->unused);

	LIST_REMOVE(rest, link);
	heap->unused_count--;
	rest->offset = offset;
	rest->size = span->offset + span->size - offset;
	span->size -= rest->size;
	rest->before = span;
	rest->after = span->after;
	span->after->before = rest;
	span->after = rest;
	return rest;
}

/* `span` swallows its successor, which is in no list. */
static inline void join(struct tmi_heap *heap, struct tmi_span *span)
{
	struct tmi_span *const next = span->after;

	span->size += next->size;
	span->after = next->after;
	next->after->before = span;
	drop_record(heap, next);
}

static inline void add_to_bin(struct tmi_heap *heap, struct tmi_span *span)
{
	const unsigned int bin = tmi_heap_bin_of(span->size);

	span->bin = (uint16_t)bin;
	LIST_INSERT_HEAD(&heap->bins[bin], span, link);
	heap->filled_bins[bin / 64] |= 1ULL << bin % 64;
}

static inline void set_recent(struct tmi_heap *heap, size_t place, struct tmi_span *span)
{
	heap->recent[place] = span;
	span->bin = (uint16_t)(TMI_BIN_COUNT + place);
}

static inline void add_free(struct tmi_heap *heap, struct tmi_span *span)
{
	size_t place = heap->recent_count;

	if (likely(place < TMI_RECENT_SPANS)) {
		heap->recent_count++;
	} else {
		place = heap->evictions++ % TMI_RECENT_SPANS;
		add_to_bin(heap, heap->recent[place]);
	}
	set_recent(heap, place, span);
	span->kind = TMI_SPAN_FREE;
	heap->free_bytes += span->size;
}

static inline void remove_free(struct tmi_heap *heap, struct tmi_span *span)
{
	const size_t bin = span->bin;

	heap->free_bytes -= span->size;
	if (likely(bin >= TMI_BIN_COUNT)) {
		set_recent(heap, bin - TMI_BIN_COUNT, heap->recent[--heap->recent_count]);
		return;
	}
	LIST_REMOVE(span, link);
	if (LIST_EMPTY(&heap->bins[bin]))
		heap->filled_bins[bin / 64] &= ~(1ULL << bin % 64);
}

/* Merges a span that is in no list with its free neighbours. The result is in no list either. */
static inline struct tmi_span *coalesce(struct tmi_heap *heap, struct tmi_span *span)
{
	if (span->after->kind == TMI_SPAN_FREE) {
		remove_free(heap, span->after);
		join(heap, span);
	}
	if (span->before->kind == TMI_SPAN_FREE) {
		span = span->before;
		remove_free(heap, span);
		join(heap, span);
	}
	return span;
}

static inline void tmi_heap_give(struct tmi_heap *heap, struct tmi_span *span)
{
	add_free(heap, coalesce(heap, span));
}

/*
 * A span's anchor is its unit with the most trailing zeros. Any other of its units, rounded up
 * or down to some power of two, lands on it: so one store makes a span of any size findable.
 */
static inline size_t anchor_of(const struct tmi_span *span)
{
	const uint64_t before_first = (span->offset >> TMI_UNIT_SHIFT) - (uint64_t)1;
	const uint64_t last = (span->offset + span->size - 1) >> TMI_UNIT_SHIFT;

	return last & ~(uint64_t)0 << (63 - __builtin_clzll(before_first ^ last));
}

/*
 * Cuts a block out of free memory that is in no list, and frees the rest. A large block goes
 * beside the older neighbour. The younger is likely to be its input and to be freed first, which
 * then widens the free memory and does not leave a gap.
 */
static inline struct tmi_span *carve(struct tmi_heap *heap, struct tmi_span *span, size_t size,
				     bool large)
{
	if (span->size > size) {
		const bool high = large && span->after->born < span->before->born;
		struct tmi_span *const upper =
			split(heap, span, span->offset + (high ? span->size - size : size));

		add_free(heap, high ? span : upper);
		span = high ? upper : span;
	}
	span->kind = TMI_SPAN_BLOCK;
	span->born = ++heap->births;
	heap->span_at[span->offset >> TMI_UNIT_SHIFT] = span;
	heap->span_at[anchor_of(span)] = span;
	return span;
}

/* The first bin from `bin` on that has a span, or TMI_BIN_COUNT. */
static inline unsigned int next_filled_bin(const struct tmi_heap *heap, unsigned int bin)
{
	uint64_t bits = heap->filled_bins[bin / 64] & ~(uint64_t)0 << bin % 64;
	unsigned int word = bin / 64;

	while (!bits) {
		if (++word == TMI_BIN_WORDS)
			return TMI_BIN_COUNT;
		bits = heap->filled_bins[word];
	}
	return word * 64 + (unsigned int)__builtin_ctzll(bits);
}

/* tmi_heap_take() for a class above the slabs'. Its size is its bin's floor, so any span fits. */
static inline struct tmi_span *tmi_heap_take_class(struct tmi_heap *heap, unsigned int size_class,
						   size_t size, bool large)
{
	const unsigned int bin = next_filled_bin(heap, size_class - TMI_CLASS_OF_UNIT);
	struct tmi_span *span = bin < TMI_BIN_COUNT ? LIST_FIRST(&heap->bins[bin]) : NULL;
	/* A span that is too small wraps around to more than this. */
	size_t least_excess = span ? span->size - size : PTRDIFF_MAX;

	for (size_t i = 0; i < heap->recent_count; i++) {
		if (heap->recent[i]->size - size < least_excess) {
			span = heap->recent[i];
			least_excess = span->size - size;
		}
	}
	if (unlikely(!span || heap->unused_count < SPANS_IN_HAND))
		return NULL;
	remove_free(heap, span);
	return carve(heap, span, size, large);
}

#endif
