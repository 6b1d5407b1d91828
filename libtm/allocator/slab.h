/* SPDX-License-Identifier: MIT */
/* A slab is a span cut into equal slots for small blocks; one word says which are free. */
#ifndef LIBTM_ALLOCATOR_SLAB_H
#define LIBTM_ALLOCATOR_SLAB_H

#include "libtm/allocator/heap.h"

#define TMI_MOST_SLOTS 64

/* A multiple of eight, which makes the slab whole units. */
static inline unsigned int tmi_slab_slots(unsigned int size_class)
{
	const size_t size = tmi_class_size(size_class);

	return size <= 256 ? TMI_MOST_SLOTS : size <= 512 ? 32 : size <= 1024 ? 16 : 8;
}

static inline uint64_t tmi_slab_all_free(unsigned int size_class)
{
	return ~(uint64_t)0 >> (TMI_MOST_SLOTS - tmi_slab_slots(size_class));
}

/* The size of the blocks in a BLOCK or a SLAB. */
static inline size_t tmi_span_block_size(const struct tmi_span *span)
{
	return span->kind == TMI_SPAN_SLAB ? tmi_class_size(span->size_class) : span->size;
}

static inline unsigned int tmi_span_slot(const struct tmi_span *span, size_t offset)
{
	if (span->kind != TMI_SPAN_SLAB)
		return 0;
	return (uint32_t)(offset - span->offset) / (uint32_t)tmi_class_size(span->size_class);
}

#endif
