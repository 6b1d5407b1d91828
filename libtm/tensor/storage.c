// SPDX-License-Identifier: MIT
/* The kinds of storage that a root can have, and the calls that give it storage of its own. */
#include <inttypes.h>

#include "libtm/allocator/cache.h"
#include "libtm/tensor/tensor.h"

int tmi_storage_check_fit(const struct tm_tensor *root, uint64_t address, uint64_t size)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(root);
	const uint64_t alignment = MAX(requirements ? requirements->alignment : 1,
				       tmi_desc_element_alignment(&root->desc));
	const int err = tmi_tensor_check_known(root);

	if (err)
		return err;
	if (size < root->desc.size)
		return tmi_fail(ENOSPC,
				"the layout needs %" PRIu64 " bytes, but the memory has %" PRIu64,
				root->desc.size, size);
	if (address & (alignment - 1))
		return tmi_fail(EINVAL, "the memory is not aligned to %" PRIu64 " bytes",
				alignment);
	return 0;
}

int tmi_storage_check_kind(const struct tm_tensor *root, const struct tmi_arena *arena)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(root);

	if (!requirements)
		return 0;
	if (requirements->contiguous && !(arena && arena->flags & TM_MEMORY_CONTIGUOUS))
		return tmi_fail(ENOTSUP, "the tensor must be contiguous: "
					 "use an allocator with TM_MEMORY_CONTIGUOUS");
	if (requirements->address_limit &&
	    !(arena && arena->address_limit && arena->address_limit <= requirements->address_limit))
		return tmi_fail(ENOTSUP,
				"the tensor must lie below %#" PRIx64 ": "
				"use an allocator with that address_limit",
				requirements->address_limit);
	return 0;
}

static inline int use_default_allocator(struct tm_tensor *root)
{
	struct tm_allocator *allocator = tmi_default_allocator;

	if (unlikely(!allocator || allocator->generation != root->generation)) {
		const int err = tm_allocator_default(&allocator);

		if (err)
			return err;
	}
	root->allocator = allocator;
	return 0;
}

static int block_buffer(struct tm_allocator *allocator, const void *data, struct tmi_buffer **out)
{
	struct tmi_block block;
	int err = tmi_block_at(allocator, data, &block);

	if (!err)
		err = tmi_block_buffer(allocator, &block, out);
	if (!err)
		tmi_buffer_ref(*out);
	return err;
}

static int fail_allocate(const struct tm_tensor *root, const struct tm_desc *desc)
{
	const int err = tmi_desc_check_known(desc);

	if (err)
		return err;
	if (root->flags & TMI_TENSOR_MANAGED)
		return tmi_fail(ENODATA, "the tensor is managed: acquire its manager first");
	if (root->flags & TM_TENSOR_NEVER_ALLOCATE)
		return tmi_fail(ENODATA, "the tensor never allocates: import its memory first");
	return tmi_fail(ENOMEM, "no address space for %" PRIu64 " bytes", desc->size);
}

int tmi_storage_allocate(struct tm_tensor *root, const struct tm_desc *desc,
			 struct tmi_storage *out)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(root);
	const uint32_t flags = root->flags & TMI_TENSOR_BLOCK_FLAGS;
	struct tmi_buffer *buffer = NULL;
	char *data;
	int err = 0;

	if (unlikely(root->flags & (TMI_TENSOR_MANAGED | TM_TENSOR_NEVER_ALLOCATE) ||
		     desc->size > PTRDIFF_MAX || (!desc->size && !tmi_desc_is_known(desc))))
		return fail_allocate(root, desc);
	if (!root->allocator)
		err = use_default_allocator(root);
	if (!err && unlikely(requirements))
		err = tmi_storage_check_kind(root, &root->allocator->arena);
	if (unlikely(err))
		return err;
	data = tm_allocator_malloc_aligned(
		root->allocator, (size_t)desc->size,
		requirements ? (size_t)MIN(requirements->alignment, PTRDIFF_MAX) : 0, flags);
	if (unlikely(!data))
		return -errno;
	/* Such a block can be exported behind the tensor's back. */
	if (unlikely((flags | root->allocator->block_flags) & TM_BLOCK_SHAREABLE)) {
		err = block_buffer(root->allocator, data, &buffer);
		if (err) {
			tm_allocator_free(root->allocator, data);
			return err;
		}
	}
	out->kind = TMI_ALLOCATED;
	out->data = data;
	out->size = (size_t)desc->size;
	out->buffer = buffer;
	return 0;
}

/* Memory in one of our own blocks shares that block's buffer, and so its owners and addresses. */
static int find_block(void *data, size_t size, struct tm_allocator **allocator,
		      struct tmi_block *block)
{
	int err;

	*allocator = size ? tmi_allocator_of(data) : NULL;
	if (!*allocator)
		return 0;
	err = tmi_block_around(*allocator, data, block);
	if (!err && !range_fits((size_t)((char *)data - block->data), size, block->size))
		return tmi_fail(ERANGE, "%zu bytes at %p pass the end of their block", size, data);
	return err;
}

int tmi_storage_lend(const struct tm_tensor *root, void *data, uint64_t size,
		     struct tmi_storage *out)
{
	struct tmi_buffer *buffer = NULL;
	struct tm_allocator *lender;
	struct tmi_block block;
	int err = tmi_storage_check_fit(root, (uintptr_t)data, size);

	if (err)
		return err;
	if (!data && size)
		return tmi_fail(EINVAL, "the memory is NULL, but not empty");
	if (!range_fits((uintptr_t)data, size, UINTPTR_MAX))
		return tmi_fail(EOVERFLOW, "%" PRIu64 " bytes at %p wrap around", size, data);
	err = find_block(data, (size_t)size, &lender, &block);
	if (!err)
		err = tmi_storage_check_kind(root, lender ? &lender->arena : NULL);
	if (err || !out)
		return err;
	if (lender) {
		err = tmi_block_buffer(lender, &block, &buffer);
		if (err)
			return err;
		tmi_buffer_ref(buffer);
		tmi_allocator_count_user(lender, 1);
	}
	*out = (struct tmi_storage){
		.kind = TMI_LENT,
		.data = data,
		.size = (size_t)size,
		.buffer = buffer,
		.lender = lender,
	};
	return 0;
}

int tmi_storage_place(const struct tm_tensor *root, struct tm_tensor *block, uint64_t offset,
		      uint64_t size, struct tmi_storage *out)
{
	struct tmi_place place;
	char *data;
	int err = tmi_tensor_check_own(block);

	if (err)
		return err;
	/* No longer cycle can form: a tensor that another rests on is pinned, and cannot change. */
	if (block->root == root)
		return tmi_fail(EINVAL, "a tensor cannot be stored in itself");
	if (!range_fits(offset, size, block->desc.size))
		return tmi_fail(ERANGE,
				"%" PRIu64 " bytes at %" PRIu64 " pass the block's %" PRIu64, size,
				offset, block->desc.size);
	err = tmi_tensor_pin(block, TM_READ, true, &place);
	if (err)
		return err;
	data = tmi_tensor_first_byte(block);
	data = data ? data + offset : NULL;
	err = tmi_storage_check_fit(root, (uintptr_t)data, size);
	if (!err && !place.buffer->imported)
		err = tmi_storage_check_kind(root, place.buffer->arena);
	if (err) {
		tmi_tensor_unpin(block);
		return err;
	}
	*out = (struct tmi_storage){
		.kind = TMI_PLACED,
		.data = data,
		.size = (size_t)size,
		.buffer = tmi_buffer_ref(place.buffer),
		.read_only = tmi_tensor_is_constant(block),
		.block = tm_tensor_ref(block),
	};
	return 0;
}

static void release_foreign(struct tm_tensor *root, const struct tmi_storage *storage)
{
	/* In a child, what an adopted pointer stands for is still the parent's. */
	const bool own = !tmi_is_inherited(root->generation);

	if (storage->release && own)
		storage->release(storage->data, storage->context);
	if (storage->lender)
		tmi_allocator_count_user(storage->lender, -1);
	if (storage->block && own)
		tmi_tensor_unpin(storage->block);
	tm_tensor_unref(storage->block);
}

void tmi_storage_release(struct tm_tensor *root, struct tmi_storage *storage)
{
	if (storage->buffer)
		tmi_buffer_unref(storage->buffer);
	if (likely(storage->kind == TMI_ALLOCATED))
		tm_allocator_free(root->allocator, storage->data);
	else
		release_foreign(root, storage);
	*storage = (struct tmi_storage){ 0 };
}

int tmi_storage_find_buffer(const struct tm_tensor *root, struct tmi_buffer **out)
{
	const struct tmi_storage *const storage = &root->storage;

	return storage->kind == TMI_ALLOCATED ?
		       block_buffer(root->allocator, storage->data, out) :
		       tmi_buffer_create(NULL, storage->data, storage->size, false, out);
}

int tm_tensor_allocate(struct tm_tensor *tensor)
{
	const int err = tmi_tensor_check_own(tensor);

	if (err)
		return err;
	tensor = tensor->root;
	if (tensor->storage.kind != TMI_NO_STORAGE)
		return tmi_fail(EEXIST, "the tensor has storage already");
	return tmi_storage_allocate(tensor, &tensor->desc, &tensor->storage);
}

static int check_storage_is_its_own(const struct tm_tensor *tensor)
{
	const int err = tmi_tensor_check_changeable(tensor, "its storage");

	if (!err && tensor->flags & TMI_TENSOR_MANAGED)
		return tmi_fail(EINVAL, "the tensor's storage is its manager's to give and take");
	return err;
}

int tm_tensor_deallocate(struct tm_tensor *tensor)
{
	const int err = check_storage_is_its_own(tensor);

	if (!err)
		tmi_storage_release(tensor, tmi_tensor_own_storage(tensor));
	return err;
}

int tmi_storage_check_distinct(const struct tmi_storage *old, const void *data, uint64_t size)
{
	const bool owned = old->kind == TMI_LENT ? old->release != NULL :
						   old->kind != TMI_NO_STORAGE;

	if (owned && (uintptr_t)data < (uintptr_t)old->data + MAX(old->size, 1) &&
	    (uintptr_t)old->data < (uintptr_t)data + MAX(size, 1))
		return tmi_fail(EINVAL, "the tensor owns this memory already, and would free it");
	return 0;
}

int tm_tensor_set_data(struct tm_tensor *tensor, void *data, size_t size,
		       void (*release)(void *data, void *context), void *context)
{
	struct tmi_storage storage;
	int err = check_storage_is_its_own(tensor);

	if (!err)
		err = tmi_storage_check_distinct(tmi_tensor_own_storage(tensor), data, size);
	if (!err)
		err = tmi_storage_lend(tensor, data, size, &storage);
	if (err)
		return err;
	storage.release = release;
	storage.context = context;
	tmi_storage_release(tensor, tmi_tensor_own_storage(tensor));
	tmi_storage_move(tmi_tensor_own_storage(tensor), &storage);
	return 0;
}

int tmi_tensor_manage(struct tm_tensor *root)
{
	const int err = tmi_tensor_check_known(root);

	if (err)
		return err;
	if (root->flags & TMI_TENSOR_MANAGED)
		return tmi_fail(EEXIST, "the tensor has another manager");
	if (tmi_tensor_own_storage(root)->kind)
		return tmi_fail(EEXIST, "the tensor has storage already: deallocate it first");
	if (root->flags & TM_TENSOR_ZEROED)
		return tmi_fail(ENOTSUP,
				"managed tensors share memory, so cannot be TM_TENSOR_ZEROED");
	root->managed_size = root->desc.size;
	root->times_managed++;
	root->flags |= TMI_TENSOR_MANAGED;
	return 0;
}

int tm_tensor_place(struct tm_tensor *tensor, struct tm_tensor *block, uint64_t offset)
{
	struct tmi_storage storage = { 0 };
	int err = tmi_tensor_check_changeable(tensor, "its storage");

	if (!err && !(tensor->flags & TMI_TENSOR_MANAGED))
		return tmi_fail(EINVAL, "only a managed tensor can be placed");
	if (!err && block)
		err = tmi_storage_place(tensor, block, offset, tensor->managed_size, &storage);
	if (err)
		return err;
	tmi_storage_release(tensor, tmi_tensor_own_storage(tensor));
	tmi_storage_move(tmi_tensor_own_storage(tensor), &storage);
	return 0;
}
