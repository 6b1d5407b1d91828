/* SPDX-License-Identifier: MIT */
/*
 * A tensor that is not a view is a root, and has the storage. Views hold only an offset, so they
 * follow the root through allocation, import and placing.
 */
#ifndef LIBTM_TENSOR_TENSOR_H
#define LIBTM_TENSOR_TENSOR_H

#include <sys/queue.h>

#include <libtm/copy.h>

#include "libtm/allocator/allocator.h"
#include "libtm/base/fork.h"
#include "libtm/descriptor/descriptor.h"
#include "libtm/memory/buffer.h"

#define TMI_TENSOR_BLOCK_FLAGS (TM_TENSOR_SHAREABLE | TM_TENSOR_KEEP_OLD_DATA | TM_TENSOR_ZEROED)
#define TMI_TENSOR_MANAGED (1U << 31)

/* One atomic operation counts a view as both a reference and a view. */
#define TMI_ONE_VIEW (((uint64_t)1 << 32) + 1)

enum tmi_storage_kind {
	TMI_NO_STORAGE,
	TMI_ALLOCATED,
	TMI_LENT,
	TMI_DMABUF,
	TMI_PLACED
};

struct tmi_storage {
	char *data;
	size_t size;
	struct tmi_buffer *buffer; /* a reference; NULL while only maps can reach it */
	uint8_t kind; /* enum tmi_storage_kind */
	bool read_only;
	void (*release)(void *data, void *context); /* LENT */
	void *context;
	struct tm_tensor *block; /* PLACED: a reference and a pin */
	struct tm_allocator *lender; /* LENT: the allocator whose block it is in, if any */
};

struct tmi_user_desc {
	struct tm_desc desc;
	void *quant_arrays;
	struct tm_conversion *_Atomic inward, *_Atomic outward; /* prepared on first use */
};

/* What few tensors have. */
struct tmi_tensor_extra {
	char *name;
	void *quant_arrays;
	struct tm_requirements requirements;
	struct tmi_storage covered; /* its own storage, while an import has taken its place */
	bool importing;
	struct tmi_user_desc *user;
};

struct tm_tensor {
	/* These start as zeros. */
	struct tm_tensor *parent;
	size_t offset; /* from the root's first byte */
	struct tmi_tensor_extra *extra;
	uint32_t flags;
	uint32_t lifetime; /* its manager's note */
	_Atomic uint32_t private_maps; /* those that have no claim, as there is no buffer */
	uint8_t private_access;
	_Atomic bool has_claimed; /* it has been mapped through a buffer, and may be still */

	/* A root's. The lock covers pins, private maps, and the first allocation and buffer. */
	_Atomic bool locked;
	bool holds_allocator; /* false for the default one, which is never destroyed */
	uint32_t pins; /* claimed maps, device uses and placed tensors, through it or its views */
	uint32_t times_managed;
	LIST_HEAD(, tmi_quiet_map) mapped_views; /* those with private maps */
	struct tm_allocator *allocator;
	struct tmi_storage storage;

	_Atomic uint64_t counts; /* references, and above them views */
	struct tm_tensor *root;
	uint32_t generation;
	uint32_t manager_slot; /* these two while it is managed */
	uint64_t managed_size;
	struct tmi_quiet_map quiet; /* under its buffer's mutex; until there is one, only a link */

	struct tm_desc desc;
};

void tmi_tensor_lock_contended(struct tm_tensor *root);

static inline bool tmi_tensor_trylock(struct tm_tensor *root)
{
	bool was_locked;

	if (!__libc_single_threaded)
		return !atomic_exchange_explicit(&root->locked, true, memory_order_acquire);
	was_locked = atomic_load_explicit(&root->locked, memory_order_relaxed);
	atomic_store_explicit(&root->locked, true, memory_order_relaxed);
	return !was_locked;
}

/* Threads seldom meet here, so a waiter polls, and unlocking needs no atomic instruction. */
static inline void tmi_tensor_lock(struct tm_tensor *root)
{
	if (unlikely(!tmi_tensor_trylock(root)))
		tmi_tensor_lock_contended(root);
}

static inline void tmi_tensor_unlock(struct tm_tensor *root)
{
	atomic_store_explicit(&root->locked, false, memory_order_release);
}

static inline bool tmi_tensor_is_in_use(const struct tm_tensor *root)
{
	return root->pins || root->private_maps || !LIST_EMPTY(&root->mapped_views);
}

/* Its descriptor was checked when it was set. */
static inline int tmi_tensor_check_known(const struct tm_tensor *tensor)
{
	return likely(tensor->desc.size) ? 0 : tmi_desc_check_known_fully(&tensor->desc);
}

static inline int tmi_tensor_check_own(const struct tm_tensor *tensor)
{
	if (unlikely(!tensor))
		return tmi_fail(EINVAL, "the tensor is NULL");
	return tmi_is_inherited(tensor->generation) ? tmi_fail_inherited("tensor") : 0;
}

/* By fields: wider loads of what has just been stored by fields would stall the processor. */
static inline void tmi_storage_move(struct tmi_storage *to, const volatile struct tmi_storage *from)
{
	to->data = from->data;
	to->size = from->size;
	to->buffer = from->buffer;
	to->kind = from->kind;
	to->read_only = from->read_only;
	to->release = from->release;
	to->context = from->context;
	to->block = from->block;
	to->lender = from->lender;
}

static inline bool tmi_tensor_is_importing(const struct tm_tensor *root)
{
	return root->extra && root->extra->importing;
}

static inline struct tmi_storage *tmi_tensor_own_storage(struct tm_tensor *root)
{
	return tmi_tensor_is_importing(root) ? &root->extra->covered : &root->storage;
}

/* Whether nobody else has the memory. An allocated block may have been lent to another tensor. */
static inline bool tmi_tensor_is_private(const struct tm_tensor *root)
{
	const struct tm_allocator *const allocator = root->allocator;

	if (root->storage.buffer || root->storage.kind != TMI_ALLOCATED)
		return !root->storage.buffer;
	return !allocator->custom &&
	       !(tmi_tag_at(allocator, (size_t)(root->storage.data - allocator->base)) &
		 TMI_TAG_EXTRA);
}

/* NULL where an empty tensor was imported from NULL, or there is no storage. */
static inline char *tmi_tensor_first_byte(const struct tm_tensor *tensor)
{
	char *const data = tensor->root->storage.data;

	return data ? data + tensor->offset : NULL;
}

static inline bool tmi_tensor_is_constant(const struct tm_tensor *tensor)
{
	while (tensor->parent && !(tensor->flags & TM_TENSOR_CONSTANT))
		tensor = tensor->parent;
	return tensor->flags & TM_TENSOR_CONSTANT || tensor->storage.read_only;
}

static inline unsigned int tmi_desc_element_alignment(const struct tm_desc *desc)
{
	return MAX(tmi_type_bits[desc->type] / 8U, 1U);
}

/* tensor.c */

int tmi_tensor_add_extra(struct tm_tensor *tensor);

/* Points a descriptor at copies of its per-axis arrays, in `*arrays`, which is else NULL. */
int tmi_desc_copy_arrays(struct tm_desc *desc, void **arrays);

__attribute__((cold)) int tmi_tensor_fail_unchangeable(const struct tm_tensor *tensor,
						       const char *change);

/* 0 for a root that nothing has pinned; `change` says what was wanted, as in "its shape". */
static inline int tmi_tensor_check_changeable(const struct tm_tensor *tensor, const char *change)
{
	const int err = tmi_tensor_check_own(tensor);

	if (!err && unlikely(tensor->parent || tmi_tensor_is_in_use(tensor)))
		return tmi_tensor_fail_unchangeable(tensor, change);
	return err;
}

/* Lays a descriptor out as the requirements, which may be NULL, ask. */
int tmi_desc_meet(struct tm_desc *desc, const struct tm_requirements *requirements);

static inline const struct tm_requirements *tmi_tensor_requirements(const struct tm_tensor *root)
{
	return root->extra && root->extra->requirements.struct_size ? &root->extra->requirements :
								      NULL;
}

/* storage.c */

/* `out` is zeros, and other threads may be reading the fields that stay so. */
int tmi_storage_allocate(struct tm_tensor *root, const struct tm_desc *desc,
			 struct tmi_storage *out);
int tmi_storage_place(const struct tm_tensor *root, struct tm_tensor *block, uint64_t offset,
		      uint64_t size, struct tmi_storage *out);
void tmi_storage_release(struct tm_tensor *root, struct tmi_storage *storage);

/* Whether the root's layout and requirements let it use `size` bytes at this address. */
int tmi_storage_check_fit(const struct tm_tensor *root, uint64_t address, uint64_t size);

/* Whether memory of this kind is as contiguous and as low as the root requires. */
int tmi_storage_check_kind(const struct tm_tensor *root, const struct tmi_arena *arena);

/* Checks both of those for a pointer, and unless `out` is NULL makes it storage. */
int tmi_storage_lend(const struct tm_tensor *root, void *data, uint64_t size,
		     struct tmi_storage *out);

/* Fails if letting go of `old` would free any of these bytes. */
int tmi_storage_check_distinct(const struct tmi_storage *old, const void *data, uint64_t size);

/* A reference to the buffer for a root that has none yet. */
int tmi_storage_find_buffer(const struct tm_tensor *root, struct tmi_buffer **out);

/* From now on it does not allocate, and cannot grow beyond its present size. */
int tmi_tensor_manage(struct tm_tensor *root);

/* It keeps the storage that it was placed in, if any, as though it had borrowed that. */
static inline void tmi_tensor_unmanage(struct tm_tensor *root)
{
	root->flags &= ~TMI_TENSOR_MANAGED;
}

/* import.c */

static inline uint32_t tmi_import_sources_of(uint64_t flags)
{
	return (flags & TM_TENSOR_NO_HOST_IMPORT ? 0 : TM_SOURCE_HOST) |
	       (flags & TM_TENSOR_NO_DMABUF_IMPORT ? 0 : TM_SOURCE_DMABUF);
}

/* Spares its caller the copy of a source that it has just made, which stalls the processor. */
int tmi_tensor_import(struct tm_tensor *tensor, const struct tm_source *source);

/* Puts new storage, which it takes, in place of the root's import or over its own. */
int tmi_tensor_cover(struct tm_tensor *root, struct tmi_storage *storage);

/* Brings the root's own storage back, in place of an import that the caller has taken. */
void tmi_tensor_uncover(struct tm_tensor *root);

/* Whether its storage, or else what it would allocate, is or can become a dma-buf. */
bool tmi_tensor_is_exportable(struct tm_tensor *root);

/* Of its first byte: in its storage, or else in what it is expected to get. */
uint64_t tmi_tensor_sure_alignment(const struct tm_tensor *tensor);

/* 0 if that memory is sure to meet what `receiver`, a root, requires. */
int tmi_tensor_check_memory_suits(const struct tm_tensor *tensor, const struct tm_tensor *receiver);

/* user_desc.c */

/* The tensor's user layout for when it has `desc`, or NULL if it has none. The caller frees it. */
int tmi_user_desc_follow(const struct tm_tensor *tensor, const struct tm_desc *desc,
			 struct tmi_user_desc **out);
void tmi_user_desc_destroy(struct tmi_user_desc *user);

/* access.c */

/* Where a tensor lies in its buffer. */
struct tmi_place {
	struct tmi_buffer *buffer;
	size_t offset;
};

/*
 * Checks the access, allocates if it writes or `allocate` is set, makes a buffer, and keeps the
 * storage from changing until tmi_tensor_unpin().
 */
int tmi_tensor_pin(struct tm_tensor *tensor, enum tm_access access, bool allocate,
		   struct tmi_place *out);
void tmi_tensor_unpin(struct tm_tensor *tensor);

bool tmi_tensor_has_storage(const struct tm_tensor *tensor);

/* NULL while its storage is private. */
struct tmi_buffer *tmi_tensor_buffer(const struct tm_tensor *tensor);

/* Ends all of a dying tensor's maps. */
void tmi_tensor_drop_maps(struct tm_tensor *tensor);

enum tmi_route {
	TMI_DIRECT, /* it reaches the pages as the CPU does: I/O, or a userspace driver's device */
	TMI_KERNEL_DRIVER, /* it has imported the dma-buf: a camera or a display */
};

/*
 * A use by somebody other than the CPU, named by `party`, which never conflicts with itself. It
 * holds a reference and a pin, and conflicting maps wait for it.
 */
struct tmi_use {
	struct tm_tensor *tensor;
	enum tmi_route route;
	struct tmi_buffer *buffer;
	struct tmi_claim claim;
};

int tmi_use_begin(struct tmi_use *use, struct tm_tensor *tensor, const void *party,
		  enum tmi_route route, enum tm_access access, struct tmi_deadline *deadline);

/* Finds a use again, for a caller that did not keep it. It must be ended, or put back. */
int tmi_use_find(struct tmi_use *use, struct tm_tensor *tensor, const void *party,
		 enum tmi_route route);
void tmi_use_put_back(const struct tmi_use *use);

/* It is over even if the sync fails. This may drop the tensor's last reference. */
int tmi_use_end(const struct tmi_use *use);

#endif
