/* SPDX-License-Identifier: MIT */
/*
 * Tensors: a descriptor, and storage that is allocated, lent, imported or managed.
 *
 *	tm_tensor_create(&desc, NULL, &tensor);
 *	tm_tensor_map(tensor, TM_WRITE, TM_FOREVER, &data);
 *	... fill it ...
 *	tm_tensor_unmap(tensor);
 *	tm_tensor_unref(tensor);
 *
 * Any thread may ref, unref, read, view, map, copy or export a tensor, or give it to a device. A
 * call that changes a tensor or its storage must have it, and its views, to itself. Such a call
 * gives -EBUSY if a map, a device, a view or an export would be left wrong.
 *
 * A forked child can only unref its parent's tensors; other calls give -ECHILD.
 */
#ifndef LIBTM_TENSOR_H
#define LIBTM_TENSOR_H

#include <libtm/allocator.h>
#include <libtm/desc.h>

struct tm_tensor;

enum tm_tensor_flags {
	/* How its storage is allocated: see enum tm_block_flags. */
	TM_TENSOR_SHAREABLE = TM_BLOCK_SHAREABLE,
	TM_TENSOR_KEEP_OLD_DATA = TM_BLOCK_KEEP_OLD_DATA,
	TM_TENSOR_ZEROED = TM_BLOCK_ZEROED,

	TM_TENSOR_CONSTANT = 1 << 8, /* see tm_tensor_set_constant() */
	TM_TENSOR_NEVER_ALLOCATE = 1 << 9, /* its storage can only be imported, set or managed */
	TM_TENSOR_NO_HOST_IMPORT = 1 << 10,
	TM_TENSOR_NO_DMABUF_IMPORT = 1 << 11,
};

struct tm_tensor_opts {
	size_t struct_size;
	struct tm_allocator *allocator; /* by default, tm_allocator_default()'s */
	const char *name; /* copied */
	/* Copied. Every layout is padded to meet them, and storage that does not is refused. */
	const struct tm_requirements *requirements;
	uint64_t flags; /* enum tm_tensor_flags */
};

/*
 * A tensor with one reference and no storage yet: it is allocated when something first writes,
 * exports or asks for an address. The descriptor is copied, and its shape may still be unknown.
 */
TM_API int tm_tensor_create(const struct tm_desc *desc, const struct tm_tensor_opts *opts,
			    struct tm_tensor **out);

TM_API struct tm_tensor *tm_tensor_ref(struct tm_tensor *tensor);

/* The last one ends the tensor's maps and frees it. It never waits. */
TM_API void tm_tensor_unref(struct tm_tensor *tensor);

/* Properties. A pointer that is returned is borrowed until that property changes. */

TM_API const struct tm_desc *tm_tensor_desc(const struct tm_tensor *tensor);
TM_API const char *tm_tensor_name(const struct tm_tensor *tensor); /* "" if it has none */
TM_API int tm_tensor_set_name(struct tm_tensor *tensor, const char *name);
TM_API int tm_tensor_requirements(const struct tm_tensor *tensor, struct tm_requirements *out);

/* NULL while that is the default one and it has not been needed. */
TM_API struct tm_allocator *tm_tensor_allocator(const struct tm_tensor *tensor);

/* -EBUSY while it has storage from the present one. */
TM_API int tm_tensor_set_allocator(struct tm_tensor *tensor, struct tm_allocator *allocator);

/* Nothing can write a constant tensor or its views: -EACCES. A read-only import counts as one. */
TM_API bool tm_tensor_is_constant(const struct tm_tensor *tensor);
TM_API int tm_tensor_set_constant(struct tm_tensor *tensor, bool constant);

/*
 * These change the descriptor as the tm_desc_set_*() calls do. They keep the bytes, and convert
 * nothing. Allocated storage grows if it has to; any other that is too small is -ENOSPC.
 */
TM_API int tm_tensor_set_type(struct tm_tensor *tensor, enum tm_type type);
TM_API int tm_tensor_set_format(struct tm_tensor *tensor, enum tm_format format);
TM_API int tm_tensor_set_shape(struct tm_tensor *tensor, int rank, const int64_t *dims);
TM_API int tm_tensor_set_quant(struct tm_tensor *tensor, const struct tm_quant *quant);

/*
 * Starts over with a new descriptor and no user layout. Storage that is large enough is used
 * again; the contents are unspecified.
 */
TM_API int tm_tensor_reset(struct tm_tensor *tensor, const struct tm_desc *desc);

/* Storage */

/* -EEXIST if it has storage already. */
TM_API int tm_tensor_allocate(struct tm_tensor *tensor);

/* Lets go of allocated, adopted or borrowed storage, if it has any. */
TM_API int tm_tensor_deallocate(struct tm_tensor *tensor);

/*
 * Puts `size` bytes in place of its own storage. With `release`, the tensor adopts them and calls
 * that once when it lets go; without, it borrows them. On failure they stay the caller's.
 */
TM_API int tm_tensor_set_data(struct tm_tensor *tensor, void *data, size_t size,
			      void (*release)(void *data, void *context), void *context);

/* Its first byte, or NULL if it has no storage. It allocates nothing and waits for nothing. */
TM_API const void *tm_tensor_data(const struct tm_tensor *tensor);

/*
 * Allocates if need be, and prepares the memory as tm_allocator_prepare() does. NULL with errno
 * set on failure. Unlike a map, it does not keep devices off the memory afterwards.
 */
TM_API void *tm_tensor_mutable_data(struct tm_tensor *tensor);

/*
 * Gives the CPU the tensor until the unmap: waits for devices whose use conflicts and for fences,
 * and then syncs caches. Memory that nobody else can see needs no system call. Maps may nest.
 * -ENODATA for TM_READ if there is no storage yet.
 */
TM_API int tm_tensor_map(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
			 void **data);
TM_API int tm_tensor_unmap(struct tm_tensor *tensor);

/*
 * Views. Each is a tensor with one reference, which keeps its parent alive and follows whatever
 * storage the parent has or gets. See tm_desc_slice() and its neighbours for the arguments.
 */

TM_API int tm_tensor_slice(struct tm_tensor *parent, const int64_t *origin, const int64_t *dims,
			   struct tm_tensor **out);
TM_API int tm_tensor_reshape(struct tm_tensor *parent, int rank, const int64_t *dims,
			     struct tm_tensor **out);
TM_API int tm_tensor_permute(struct tm_tensor *parent, const int *order, struct tm_tensor **out);

/* Any descriptor over the parent's bytes from `offset` on. */
TM_API int tm_tensor_view(struct tm_tensor *parent, const struct tm_desc *desc, uint64_t offset,
			  struct tm_tensor **out);

/* Borrowed; NULL unless the tensor is a view. */
TM_API struct tm_tensor *tm_tensor_parent(const struct tm_tensor *tensor);

/* Import and export */

enum tm_source_kind {
	TM_SOURCE_HOST = 1 << 0,
	TM_SOURCE_DMABUF = 1 << 1,
};

/* Memory to import. Make one with the three functions that follow. */
struct tm_source {
	enum tm_source_kind kind;
	enum tm_access access; /* TM_READ makes the tensor constant while it is imported */
	int fd;
	void *data;
	uint64_t offset;
	uint64_t size;
};

/* The caller keeps the memory alive. A libtm block keeps its bus addresses and ownership rules. */
static inline struct tm_source tm_source_host(void *data, size_t size)
{
	const struct tm_source source = { TM_SOURCE_HOST, TM_READ_WRITE, -1, data, 0, size };

	return source;
}

static inline struct tm_source tm_source_const_host(const void *data, size_t size)
{
	const struct tm_source source = { TM_SOURCE_HOST, TM_READ, -1, (void *)data, 0, size };

	return source;
}

/* The fd stays the caller's, who may close it at once. A read-only one imports as TM_READ. */
static inline struct tm_source tm_source_dmabuf(int fd, uint64_t offset, uint64_t size)
{
	const struct tm_source source = { TM_SOURCE_DMABUF, TM_READ_WRITE, fd, NULL, offset, size };

	return source;
}

/* The kinds of source that it accepts, as a mask. A view accepts none. */
TM_API uint32_t tm_tensor_import_sources(const struct tm_tensor *tensor);

/*
 * 0 if an import would be accepted now, else its error and message. It changes nothing. Whether
 * a foreign dma-buf is contiguous, or low enough, shows only when a device is given it.
 */
TM_API int tm_tensor_can_import(const struct tm_tensor *tensor, struct tm_source source);

/* Uses the memory, with no copy, in place of any other storage or earlier import. */
TM_API int tm_tensor_import(struct tm_tensor *tensor, struct tm_source source);

/* Brings back the storage from before the import. Without an import, it does nothing. */
TM_API int tm_tensor_unimport(struct tm_tensor *tensor);

/*
 * A new tensor over the start of a dma-buf. Where `desc` is NULL, the one that tm_tensor_export()
 * labelled it with is checked and used, or there is none and that is -ENODATA.
 */
TM_API int tm_tensor_from_dmabuf(int fd, const struct tm_desc *desc, struct tm_tensor **out);

/*
 * A new close-on-exec fd, the caller's to close, for the dma-buf that holds a shareable or
 * imported tensor. With TM_READ, no receiver can write to it. A view exports all of its parent;
 * `offset` is where the tensor starts, and may be NULL only if that is 0.
 */
TM_API int tm_tensor_export(struct tm_tensor *tensor, enum tm_access access, int *fd,
			    uint64_t *offset);

/*
 * For a user's own memory manager: gives a managed tensor the bytes of `block` from `offset` on,
 * and keeps `block` alive while it has them. A NULL block takes them away.
 */
TM_API int tm_tensor_place(struct tm_tensor *tensor, struct tm_tensor *block, uint64_t offset);

#endif
