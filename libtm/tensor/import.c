// SPDX-License-Identifier: MIT
/* Memory from elsewhere in place of a tensor's own, and a tensor's memory as a dma-buf. */
#include <inttypes.h>

#include "libtm/allocator/allocator.h"
#include "libtm/tensor/tensor.h"
#include "uapi/tm.h"

uint32_t tm_tensor_import_sources(const struct tm_tensor *tensor)
{
	return tensor->parent ? 0 : tmi_import_sources_of(tensor->flags);
}

static int check_dmabuf(const struct tm_tensor *tensor, const struct tm_source *source,
			struct tmi_dmabuf_info *info)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(tensor);
	const int err = tmi_dmabuf_inspect(source->fd, info);

	if (err)
		return err;
	if (!range_fits(source->offset, source->size, info->size))
		return tmi_fail(ERANGE,
				"%" PRIu64 " bytes at %" PRIu64
				" pass the end of a dma-buf of %" PRIu64,
				source->size, source->offset, info->size);
	if (requirements && requirements->contiguous && info->scattered)
		return tmi_fail(ENOTSUP, "the tensor must be contiguous, and the dma-buf is not");
	info->writable &= source->access == TM_READ_WRITE;
	return tmi_storage_check_fit(tensor, source->offset, source->size);
}

static int map_dmabuf(const struct tm_tensor *tensor, const struct tm_source *source,
		      const struct tmi_dmabuf_info *info, struct tmi_storage *out)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(tensor);
	struct tmi_buffer *buffer;
	const int err = tmi_buffer_import(
		source->fd, info,
		requirements ? (size_t)MIN(requirements->alignment, TM_MAX_ALIGNMENT) : 0, &buffer);

	if (!err)
		*out = (struct tmi_storage){
			.kind = TMI_DMABUF,
			.data = buffer->data + source->offset,
			.size = (size_t)source->size,
			.buffer = buffer,
		};
	return err;
}

/* With a NULL `out` it only checks. */
static int open_source(const struct tm_tensor *tensor, const struct tm_source *source,
		       struct tmi_storage *out)
{
	struct tmi_dmabuf_info info = { .writable = source->access == TM_READ_WRITE };
	const bool host = source->kind == TM_SOURCE_HOST;
	int err = tmi_tensor_check_changeable(tensor, "its storage");

	if (err)
		return err;
	if ((!host && source->kind != TM_SOURCE_DMABUF) || (host && source->offset) ||
	    (source->access != TM_READ && source->access != TM_READ_WRITE))
		return tmi_fail(EINVAL,
				"the source is malformed: make it with a tm_source_*() call");
	if (!(tm_tensor_import_sources(tensor) & source->kind))
		return tmi_fail(ENOTSUP, "this tensor does not import %s",
				host ? "host memory" : "dma-bufs");
	if (host) {
		if (tmi_tensor_is_importing(tensor))
			err = tmi_storage_check_distinct(&tensor->storage, source->data,
							 source->size);
		if (!err)
			err = tmi_storage_lend(tensor, source->data, source->size, out);
	} else {
		err = check_dmabuf(tensor, source, &info);
		if (!err && out)
			err = map_dmabuf(tensor, source, &info, out);
	}
	if (!err && out)
		out->read_only = !info.writable;
	return err;
}

int tm_tensor_can_import(const struct tm_tensor *tensor, struct tm_source source)
{
	return open_source(tensor, &source, NULL);
}

int tmi_tensor_cover(struct tm_tensor *root, struct tmi_storage *storage)
{
	const int err = likely(root->extra) ? 0 : tmi_tensor_add_extra(root);

	if (err) {
		tmi_storage_release(root, storage);
		return err;
	}
	if (root->extra->importing)
		tmi_storage_release(root, &root->storage);
	else
		root->extra->covered = root->storage;
	root->extra->importing = true;
	tmi_storage_move(&root->storage, storage);
	return 0;
}

int tmi_tensor_import(struct tm_tensor *tensor, const struct tm_source *source)
{
	struct tmi_storage storage;
	const int err = open_source(tensor, source, &storage);

	return err ? err : tmi_tensor_cover(tensor, &storage);
}

int tm_tensor_import(struct tm_tensor *tensor, struct tm_source source)
{
	return tmi_tensor_import(tensor, &source);
}

void tmi_tensor_uncover(struct tm_tensor *root)
{
	root->storage = root->extra->covered;
	root->extra->importing = false;
}

int tm_tensor_unimport(struct tm_tensor *tensor)
{
	int err = tmi_tensor_check_own(tensor);

	if (err || !tmi_tensor_is_importing(tensor))
		return err;
	err = tmi_tensor_check_changeable(tensor, "its storage");
	if (err)
		return err;
	tmi_storage_release(tensor, &tensor->storage);
	tmi_tensor_uncover(tensor);
	return 0;
}

int tm_tensor_from_dmabuf(int fd, const struct tm_desc *desc, struct tm_tensor **out)
{
	uint32_t label[TM_IOC_BLOB_MAX / sizeof(uint32_t)] = { 0 };
	struct tm_tensor *tensor;
	struct tm_desc labelled;
	int err;

	if (!desc) {
		const int length = tmi_dmabuf_read_blob(fd, label, sizeof(label));

		if (length < 0)
			return length;
		if (!length)
			return tmi_fail(ENODATA, "dma-buf %d has no label: give its descriptor",
					fd);
		err = tm_desc_decode(label, (size_t)length, &labelled);
		if (err)
			return err;
		desc = &labelled;
	}
	err = tm_tensor_create(desc, NULL, &tensor);
	if (err)
		return err;
	err = tm_tensor_import(tensor, tm_source_dmabuf(fd, 0, desc->size));
	if (err)
		tm_tensor_unref(tensor);
	else
		*out = tensor;
	return err;
}

/* Only the tensor that owns the block labels it, and that cannot change while it is exported. */
static struct tmi_blob label_for(const struct tm_tensor *root, void *bytes, size_t capacity)
{
	struct tmi_blob label = { .bytes = bytes };

	if (root->storage.kind != TMI_ALLOCATED || root->storage.buffer->labelled ||
	    tm_desc_encode(&root->desc, bytes, capacity, &label.size))
		label.size = 0;
	return label;
}

bool tmi_tensor_is_exportable(struct tm_tensor *root)
{
	const struct tmi_buffer *buffer;
	bool exportable;

	tmi_tensor_lock(root);
	buffer = root->storage.buffer;
	if (root->storage.kind)
		exportable = buffer && (buffer->shareable || buffer->imported);
	else
		exportable = !(root->flags & (TMI_TENSOR_MANAGED | TM_TENSOR_NEVER_ALLOCATE)) &&
			     (root->flags | (root->allocator ? root->allocator->block_flags : 0)) &
				     TM_BLOCK_SHAREABLE;
	tmi_tensor_unlock(root);
	return exportable;
}

uint64_t tmi_tensor_sure_alignment(const struct tm_tensor *tensor)
{
	const struct tm_tensor *const root = tensor->root;
	const struct tm_requirements *const requirements = tmi_tensor_requirements(root);
	uint64_t bits = (uintptr_t)tm_tensor_data(root);

	if (!bits)
		bits = MAX(requirements ? requirements->alignment : 0,
			   root->flags & TM_TENSOR_NEVER_ALLOCATE ?
				   tmi_desc_element_alignment(&root->desc) :
				   TM_MIN_ALIGNMENT);
	bits |= tensor->offset;
	return bits & -bits;
}

/* What is known of the memory's kind, as an arena would say it. */
static void describe_kind(struct tm_tensor *root, struct tmi_arena *kind)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(root);
	const struct tmi_arena *arena = NULL;

	tmi_tensor_lock(root);
	if (root->storage.buffer)
		arena = root->storage.buffer->arena;
	else if (root->allocator && root->storage.kind != TMI_LENT &&
		 !(root->flags & (TMI_TENSOR_MANAGED | TM_TENSOR_NEVER_ALLOCATE)))
		arena = &root->allocator->arena;
	tmi_tensor_unlock(root);
	if (arena) {
		kind->flags = arena->flags;
		kind->address_limit = arena->address_limit;
	} else if (requirements) {
		kind->flags = requirements->contiguous ? TM_MEMORY_CONTIGUOUS : 0;
		kind->address_limit = requirements->address_limit;
	}
}

int tmi_tensor_check_memory_suits(const struct tm_tensor *tensor, const struct tm_tensor *receiver)
{
	struct tmi_arena kind = { 0 };

	describe_kind(tensor->root, &kind);
	return tmi_storage_check_fit(receiver, tmi_tensor_sure_alignment(tensor), tensor->desc.size) ?:
		       tmi_storage_check_kind(receiver, &kind);
}

int tm_tensor_export(struct tm_tensor *tensor, enum tm_access access, int *fd, uint64_t *offset)
{
	uint32_t label[TM_IOC_BLOB_MAX / sizeof(uint32_t)];
	struct tmi_place place;
	int result = tmi_tensor_check_own(tensor);

	if (result)
		return result;
	if (!tmi_tensor_is_exportable(tensor->root))
		return tmi_fail(EINVAL,
				"the tensor has no shareable memory: use TM_TENSOR_SHAREABLE "
				"for it or its acquired manager, or import a dma-buf");
	result = tmi_tensor_pin(tensor, access, true, &place);
	if (result)
		return result;
	if (place.offset && !offset)
		result = tmi_fail(EINVAL,
				  "the tensor starts %zu bytes into its dma-buf: take `offset`",
				  place.offset);
	else
		result = tmi_buffer_export(place.buffer, access,
					   label_for(tensor->root, label, sizeof(label)));
	tmi_tensor_unpin(tensor);
	if (result < 0)
		return result;
	*fd = result;
	if (offset)
		*offset = place.offset;
	return 0;
}
