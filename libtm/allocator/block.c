// SPDX-License-Identifier: MIT
/* What can be asked of a live block, given a pointer. */
#include <limits.h>
#include <stdlib.h>

#include "libtm/allocator/slab.h"
#include "libtm/allocator/watch.h"

static bool describe(const struct tm_allocator *allocator, size_t offset, struct tmi_block *out)
{
	const unsigned int tag = tmi_tag_at(allocator, offset);
	struct tmi_span *span;

	if (!tag)
		return false;
	span = allocator->heap.span_at[offset >> TMI_UNIT_SHIFT];
	*out = (struct tmi_block){
		.data = allocator->base + offset,
		.size = tmi_span_block_size(span),
		.offset = offset,
		.span = span,
	};
	if (tag & TMI_TAG_EXTRA)
		out->extra = span->kind == TMI_SPAN_SLAB ?
				     span->slot_extras + tmi_span_slot(span, offset) :
				     &span->extra;
	return true;
}

static size_t offset_of(const struct tm_allocator *allocator, const void *ptr)
{
	return (uintptr_t)ptr - (uintptr_t)allocator->base;
}

int tmi_block_around(struct tm_allocator *allocator, const void *ptr, struct tmi_block *out)
{
	const struct tmi_span *span;
	bool found;
	size_t offset;
	const int err = tmi_allocator_check_own(allocator);

	if (err)
		return err;
	offset = offset_of(allocator, ptr);
	if (!allocator->custom && offset >= allocator->arena.size)
		return tmi_fail(EINVAL, "%p is not this allocator's memory", ptr);
	tmi_lock(&allocator->lock);
	if (allocator->custom) {
		found = tmi_custom_find(allocator, ptr, out);
	} else {
		span = tmi_heap_find(&allocator->heap, offset);
		found = span && describe(allocator,
					 span->offset + tmi_span_slot(span, offset) *
								tmi_span_block_size(span),
					 out);
	}
	tmi_unlock(&allocator->lock);
	return found ? 0 :
		       tmi_fail(EINVAL, "%p is not in a live block: was it freed already?", ptr);
}

int tmi_block_at(struct tm_allocator *allocator, const void *ptr, struct tmi_block *out)
{
	size_t offset;
	int err = tmi_allocator_check_own(allocator);

	if (err)
		return err;
	offset = offset_of(allocator, ptr);
	if (likely(offset < allocator->heap.tabled && offset % TM_MIN_ALIGNMENT == 0 &&
		   describe(allocator, offset, out)))
		return 0;
	err = tmi_block_around(allocator, ptr, out);
	if (!err && out->data != ptr)
		return tmi_fail(EINVAL, "%p is %td bytes into a block, not its start", ptr,
				(const char *)ptr - out->data);
	return err;
}

int tmi_block_add_extra(struct tm_allocator *allocator, struct tmi_block *block)
{
	struct tmi_span *const span = block->span;

	if (block->extra)
		return 0;
	if (span->kind == TMI_SPAN_SLAB && !span->slot_extras) {
		struct tmi_block_extra *const extras =
			calloc(tmi_slab_slots(span->size_class), sizeof(*extras));
		struct tmi_block_extra *none = NULL;

		if (!extras)
			return tmi_fail_nomem();
		if (!atomic_compare_exchange_strong(&span->slot_extras, &none, extras))
			free(extras);
	}
	*tmi_word_at(allocator, block->offset) |= TMI_TAG_EXTRA;
	if (!describe(allocator, block->offset, block) || !block->extra)
		return tmi_fail(EINVAL, "another thread freed the block at %p", block->data);
	return 0;
}

int tmi_block_buffer(struct tm_allocator *allocator, struct tmi_block *block,
		     struct tmi_buffer **out)
{
	struct tmi_shared_block *shared = tmi_block_shared(block), *winner = NULL;
	int err;

	if (!shared) {
		err = tmi_block_add_extra(allocator, block);
		if (!err)
			err = tmi_shared_create(allocator, block->data, block->size, false,
						&shared);
		if (err)
			return err;
		if (!atomic_compare_exchange_strong(&block->extra->shared, &winner, shared)) {
			tmi_shared_destroy(shared);
			shared = winner;
		}
	}
	*out = shared->buffer;
	return 0;
}

static bool is_shareable(const struct tmi_block *block)
{
	const struct tmi_shared_block *const shared = tmi_block_shared(block);

	return shared && shared->buffer->shareable;
}

/* Once the caller knows the usable size, it may use all of it. */
static size_t reveal_usable_size(const struct tm_allocator *allocator,
				 const struct tmi_block *block)
{
	const size_t usable = block->size - (is_shareable(block) ? 0 : allocator->redzone);

	tmi_watch(allocator, TMI_WATCH_WIDENED, block->data, usable);
	return usable;
}

static __attribute__((noinline)) int look_up_size(struct tm_allocator *allocator, const void *ptr,
						  size_t *out)
{
	struct tmi_block block;
	const int err = tmi_block_at(allocator, ptr, &block);

	if (!err)
		*out = reveal_usable_size(allocator, &block);
	return err;
}

int tm_allocator_usable_size(struct tm_allocator *allocator, const void *ptr, size_t *out)
{
	const unsigned int size_class = tmi_plain_class(allocator, ptr);

	if (unlikely(!size_class))
		return look_up_size(allocator, ptr, out);
	*out = allocator->sizes[size_class];
	return 0;
}

int tm_allocator_find(struct tm_allocator *allocator, const void *ptr, struct tm_block *out)
{
	struct tmi_block block;
	const int err = tmi_block_around(allocator, ptr, &block);

	if (err)
		return err;
	*out = (struct tm_block){
		.data = block.data,
		.size = reveal_usable_size(allocator, &block),
		.offset = (size_t)((const char *)ptr - block.data),
		.shareable = is_shareable(&block),
	};
	return 0;
}

int tm_allocator_export(struct tm_allocator *allocator, const void *ptr, enum tm_access access,
			int *fd, uint64_t *offset)
{
	struct tmi_block block;
	int result = tmi_block_around(allocator, ptr, &block);

	if (result)
		return result;
	if (!is_shareable(&block))
		return tmi_fail(EINVAL, "the block cannot be exported: use TM_BLOCK_SHAREABLE");
	result = tmi_buffer_export(block.extra->shared->buffer, access, (struct tmi_blob){ 0 });
	if (result < 0)
		return result;
	*fd = result;
	if (offset)
		*offset = (uint64_t)((const char *)ptr - block.data);
	return 0;
}

void *tm_allocator_prepare(struct tm_allocator *allocator, void *ptr, int timeout_ms)
{
	const struct tmi_shared_block *shared;
	struct tmi_block block;

	if (tmi_block_at(allocator, ptr, &block))
		return NULL;
	shared = tmi_block_shared(&block);
	if (shared && tmi_buffer_prepare(shared->buffer, 0, block.size, TMI_DEADLINE(timeout_ms)))
		return NULL;
	return allocator->custom && tmi_custom_prepare(allocator, &block) ? NULL : ptr;
}

int tm_allocator_refcount(struct tm_allocator *allocator, const void *ptr)
{
	struct tmi_block block;
	const int err = tmi_block_at(allocator, ptr, &block);

	return err ? err : block.extra ? block.extra->refcount : 0;
}

/* The new count is the old one times `keep`, which is 0 or 1, plus `change`. */
static int change_refcount(struct tm_allocator *allocator, const void *ptr, int keep,
			   int64_t change)
{
	struct tmi_block block;
	int64_t count;
	int old, err = tmi_block_at(allocator, ptr, &block);

	if (!err)
		err = tmi_block_add_extra(allocator, &block);
	if (err)
		return err;
	old = block.extra->refcount;
	do {
		count = (int64_t)old * keep + change;
		if (count < 0 || count > INT_MAX)
			return tmi_fail(ERANGE, "the count is %d, and cannot become %lld", old,
					(long long)count);
	} while (!atomic_compare_exchange_weak(&block.extra->refcount, &old, (int)count));
	return (int)count;
}

int tm_allocator_set_refcount(struct tm_allocator *allocator, const void *ptr, int count)
{
	return change_refcount(allocator, ptr, 0, count);
}

int tm_allocator_inc_refcount(struct tm_allocator *allocator, const void *ptr, int n)
{
	return change_refcount(allocator, ptr, 1, n);
}

int tm_allocator_dec_refcount(struct tm_allocator *allocator, const void *ptr, int n)
{
	return change_refcount(allocator, ptr, 1, -(int64_t)n);
}
