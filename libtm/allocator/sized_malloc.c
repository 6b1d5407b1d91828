// SPDX-License-Identifier: MIT
/* The calls that work out a size, and then allocate it. */
#include "libtm/allocator/watch.h"

void *tm_allocator_calloc(struct tm_allocator *allocator, size_t count, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes)) {
		tmi_error_set(EOVERFLOW, "%zu elements of %zu bytes overflow a size", count, size);
		return NULL;
	}
	return tm_allocator_malloc_aligned(allocator, bytes, 0, TM_BLOCK_ZEROED);
}

void *tm_allocator_malloc_2d(struct tm_allocator *allocator, size_t width, size_t height,
			     enum tm_type type, size_t *pitch)
{
	const unsigned int bits = tm_type_bits(type);
	uint64_t row_bits, row;
	size_t bytes;
	void *data;

	if (tmi_allocator_check_own(allocator))
		return NULL;
	if (!bits || !pitch) {
		tmi_error_set(EINVAL, "%s", bits ? "pitch is NULL" : "the element type is unknown");
		return NULL;
	}
	if (__builtin_mul_overflow(width, bits, &row_bits) ||
	    (row = align_up(div_round_up(row_bits, 8), allocator->alignment_mask + 1)) > SIZE_MAX ||
	    __builtin_mul_overflow(row, height, &bytes)) {
		tmi_error_set(EOVERFLOW, "%zu rows of %zu elements overflow a size", height, width);
		return NULL;
	}
	data = tm_allocator_malloc(allocator, bytes);
	if (data)
		*pitch = (size_t)row;
	return data;
}

/* Blocks with no class are not rounded up, so growing one in small steps would be quadratic. */
static void *allocate_to_grow(struct tm_allocator *allocator, size_t old_size, size_t size,
			      uint32_t flags)
{
	const size_t roomy = old_size + old_size / 8;
	void *data = NULL;

	if (size > old_size && size < roomy)
		data = tm_allocator_malloc_aligned(allocator, roomy, 0, flags);
	return data ? data : tm_allocator_malloc_aligned(allocator, size, 0, flags);
}

static bool suits(size_t size, size_t usable)
{
	return size <= usable && size + TM_MIN_ALIGNMENT > usable / 2;
}

static __attribute__((noinline)) void *reallocate(struct tm_allocator *allocator, void *ptr,
						  size_t size)
{
	const struct tmi_shared_block *shared;
	struct tmi_block block;
	size_t usable;
	void *moved;
	bool busy;
	int count;

	if (!ptr)
		return tm_allocator_malloc(allocator, size);
	if (tmi_block_at(allocator, ptr, &block) ||
	    tm_allocator_usable_size(allocator, ptr, &usable))
		return NULL;
	shared = tmi_block_shared(&block);
	busy = shared && (shared->buffer->references > 1 || shared->buffer->mapping_count ||
			  tmi_buffer_is_held_outside(shared->buffer));
	if (suits(size, usable) || (size <= usable && busy))
		return ptr;
	if (size > usable && tmi_block_extend(allocator, &block, size))
		return ptr;
	if (busy) {
		tmi_error_set(
			EBUSY,
			"the block cannot move: it was given to a tensor, device or importer");
		return NULL;
	}
	moved = allocate_to_grow(allocator, usable, size,
				 shared && shared->buffer->shareable ? TM_BLOCK_SHAREABLE : 0);
	count = block.extra ? block.extra->refcount : 0;
	if (moved && count && tm_allocator_set_refcount(allocator, moved, count) < 0) {
		tm_allocator_free(allocator, moved);
		errno = ENOMEM;
		moved = NULL;
	}
	if (!moved)
		return size <= usable ? ptr : NULL;
	memcpy(moved, ptr, MIN(size, usable));
	tm_allocator_free(allocator, ptr);
	return moved;
}

void *tm_allocator_realloc(struct tm_allocator *allocator, void *ptr, size_t size)
{
	const unsigned int size_class = tmi_plain_class(allocator, ptr);
	struct tmi_block block = { .data = ptr };
	void *moved;

	if (unlikely(!size_class))
		return reallocate(allocator, ptr, size);
	block.size = allocator->sizes[size_class];
	if (size <= block.size)
		return suits(size, block.size) ? ptr : reallocate(allocator, ptr, size);
	if (size_class > TMI_LARGEST_SLAB_CLASS) {
		block.offset = (size_t)(block.data - allocator->base);
		block.span = allocator->heap.span_at[block.offset >> TMI_UNIT_SHIFT];
		if (tmi_block_extend(allocator, &block, size))
			return ptr;
	}
	moved = tm_allocator_malloc(allocator, size);
	if (likely(moved)) {
		memcpy(moved, ptr, block.size);
		tm_allocator_free(allocator, ptr);
	}
	return moved;
}
