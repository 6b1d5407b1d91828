// SPDX-License-Identifier: MIT
/* Conversions between tensors and raw memory, under the ownership and cache rules. */
#include <inttypes.h>
#include <string.h>

#include "libtm/convert/checked.h"
#include "libtm/tensor/tensor.h"

#define LONGEST_BRIEF_COPY (16 << 10)

/* A tensor, or raw memory where that is NULL. */
struct end {
	struct tm_tensor *tensor;
	const struct tm_desc *desc;
	void *data;
};

#define END_OF(handle) (&(struct end){ .tensor = (handle), .desc = &(handle)->desc })

/* It is read too where the gaps are others', and must survive the cache maintenance. */
static enum tm_access writing(const struct end *end)
{
	return end->desc->gaps == TM_GAPS_FOREIGN ? TM_READ_WRITE : TM_WRITE;
}

static int map_end(struct end *end, enum tm_access access, int timeout_ms)
{
	return end->tensor ? tm_tensor_map(end->tensor, access, timeout_ms, &end->data) : 0;
}

static int unmap_end(const struct end *end, int err)
{
	const int unmap_err = end->tensor ? tm_tensor_unmap(end->tensor) : 0;

	return err ? err : unmap_err;
}

/* Never waits for one while it has the other, which whoever has the first may be waiting for. */
static inline int map_both(struct end *dst, struct end *src)
{
	struct end *first = src, *second = dst;

	for (;;) {
		struct end *const held = first;
		int err = map_end(first, first == src ? TM_READ : writing(dst), TM_FOREVER);

		if (err)
			return err;
		err = map_end(second, second == src ? TM_READ : writing(dst), TM_NO_WAIT);
		if (likely(!err))
			return 0;
		unmap_end(held, err);
		if (err != -EAGAIN)
			return err;
		first = second;
		second = held;
	}
}

static bool may_be_imported(const struct end *end)
{
	return end->tensor->root->storage.kind == TMI_DMABUF ||
	       end->tensor->root->storage.kind == TMI_PLACED;
}

/* One dma-buf that is mapped twice overlaps itself, though its addresses do not show it. */
static const char *alias_in_destination(const struct end *dst, const struct end *src)
{
	struct tmi_buffer *to, *from;

	if (!dst->tensor || !src->tensor || (!may_be_imported(dst) && !may_be_imported(src)))
		return src->data;
	to = tmi_tensor_buffer(dst->tensor);
	from = tmi_tensor_buffer(src->tensor);
	if (!to || !from || !tmi_buffers_are_aliases(to, from))
		return src->data;
	return to->data + ((char *)src->data - from->data);
}

static inline bool are_apart(const void *a, const void *b, size_t size)
{
	return (uintptr_t)a - (uintptr_t)b >= size && (uintptr_t)b - (uintptr_t)a >= size;
}

/* Spares a small tensor the planning of a conversion that would only move bytes. */
static inline bool is_plain(const struct tm_desc *dst, const struct tm_desc *src,
			    const struct tm_convert_opts *opts)
{
	return !opts && tmi_desc_is_one_run(dst) && tmi_desc_is_identical(dst, src);
}

static inline int move(const struct tm_desc *dst, void *to, const struct tm_desc *src,
		       const void *from, const struct tm_convert_opts *opts)
{
	if (is_plain(dst, src, opts) && are_apart(to, from, (size_t)dst->size)) {
		memcpy(to, from, (size_t)dst->size);
		return 0;
	}
	/* Both were checked when they were set, and a size shows that the shape is known. */
	return !opts && dst->size && src->size ? tmi_convert_checked(src, from, dst, to) :
						 tm_convert(src, from, dst, to, opts);
}

static int run_mapped(struct end *dst, struct end *src, const struct tm_conversion *conversion,
		      const struct tm_convert_opts *opts)
{
	const char *from;
	int err = map_both(dst, src);

	if (err)
		return err;
	from = alias_in_destination(dst, src);
	err = conversion ? tm_conversion_run(conversion, from, dst->data) :
			   move(dst->desc, dst->data, src->desc, from, opts);
	return unmap_end(src, unmap_end(dst, err));
}

static int transfer(struct end *dst, struct end *src, const struct tm_convert_opts *opts)
{
	struct tm_conversion *conversion;
	int err;

	if (!dst->tensor || tmi_tensor_has_storage(dst->tensor) ||
	    is_plain(dst->desc, src->desc, opts))
		return run_mapped(dst, src, NULL, opts);
	/* A conversion that cannot be done must not leave the tensor with storage. */
	err = tm_conversion_create(src->desc, dst->desc, opts, &conversion);
	if (err)
		return err;
	err = run_mapped(dst, src, conversion, NULL);
	tm_conversion_destroy(conversion);
	return err;
}

/* Threads may race to prepare it. */
static int transfer_prepared(struct end *dst, struct end *src, struct tm_conversion *_Atomic *kept)
{
	struct tm_conversion *conversion = *kept, *winner = NULL;

	if (unlikely(!conversion)) {
		const int err = tm_conversion_create(src->desc, dst->desc, NULL, &conversion);

		if (err)
			return err;
		if (!atomic_compare_exchange_strong(kept, &winner, conversion)) {
			tm_conversion_destroy(conversion);
			conversion = winner;
		}
	}
	return run_mapped(dst, src, conversion, NULL);
}

static struct tmi_user_desc *user_of(const struct tm_tensor *tensor)
{
	return tensor->extra ? tensor->extra->user : NULL;
}

/* Sets raw->desc to the user layout, which may be put in `scratch`. */
static inline int describe_raw(const struct tm_tensor *tensor, size_t size, struct tm_desc *scratch,
			       struct end *raw)
{
	int err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_known(tensor);

	if (err)
		return err;
	raw->desc = user_of(tensor) ? &user_of(tensor)->desc : &tensor->desc;
	if (!user_of(tensor) && !tmi_desc_is_one_run(&tensor->desc)) {
		err = tm_tensor_user_desc(tensor, scratch);
		if (err)
			return err;
		raw->desc = scratch;
	}
	if (size < raw->desc->size)
		return tmi_fail(ENOSPC,
				"the user layout needs %" PRIu64 " bytes, but there are %zu",
				raw->desc->size, size);
	if (!raw->data && raw->desc->size)
		return tmi_fail(EINVAL, "the memory is NULL, but the tensor is not empty");
	return 0;
}

/*
 * A short copy of private memory needs no map: nobody can be given the memory while the root is
 * locked. This takes that lock if the tensor is such a case and the lock is free.
 */
static ALWAYS_INLINE bool hold_briefly(const struct tm_tensor *tensor, enum tm_access access)
{
	struct tm_tensor *root;

	if (unlikely(!tensor || tmi_is_inherited(tensor->generation)) ||
	    tensor->desc.size - 1 >= LONGEST_BRIEF_COPY ||
	    (access & TM_WRITE && tmi_tensor_is_constant(tensor)))
		return false;
	root = tensor->root;
	if (!tmi_tensor_trylock(root))
		return false;
	if (likely(root->storage.kind && tmi_tensor_is_private(root)))
		return true;
	tmi_tensor_unlock(root);
	return false;
}

/* Such a tensor is not empty, so it has an address. */
static inline char *held_bytes(const struct tm_tensor *tensor)
{
	return tensor->root->storage.data + tensor->offset;
}

static __attribute__((noinline)) int copy_raw_any(struct tm_tensor *tensor, void *data, size_t size,
						  bool inward)
{
	struct end raw = { .data = data }, own = { .tensor = tensor };
	struct end *const dst = inward ? &own : &raw, *const src = inward ? &raw : &own;
	struct tmi_user_desc *user;
	struct tm_desc scratch;
	int err = describe_raw(tensor, size, &scratch, &raw);

	if (err)
		return err;
	own.desc = &tensor->desc;
	user = user_of(tensor);
	if (user)
		return transfer_prepared(dst, src, inward ? &user->inward : &user->outward);
	if (raw.desc->size > LONGEST_BRIEF_COPY ||
	    !hold_briefly(tensor, inward ? TM_WRITE : TM_READ))
		return transfer(dst, src, NULL);
	own.data = held_bytes(tensor);
	err = move(dst->desc, dst->data, src->desc, src->data, NULL);
	tmi_tensor_unlock(tensor->root);
	return err;
}

static ALWAYS_INLINE int copy_raw(struct tm_tensor *tensor, void *data, size_t size, bool inward)
{
	const struct tm_conversion *conversion;
	const struct tmi_user_desc *user;
	char *own, *dst, *src;
	int err = 0;

	if (!data || !hold_briefly(tensor, inward ? TM_WRITE : TM_READ))
		return copy_raw_any(tensor, data, size, inward);
	own = held_bytes(tensor);
	dst = inward ? own : data;
	src = inward ? data : own;
	user = user_of(tensor);
	if (!user && size >= tensor->desc.size && tmi_desc_is_one_run(&tensor->desc) &&
	    are_apart(dst, src, (size_t)tensor->desc.size)) {
		memcpy(dst, src, (size_t)tensor->desc.size);
	} else if (user && size >= user->desc.size && user->desc.size <= LONGEST_BRIEF_COPY &&
		   (conversion = inward ? user->inward : user->outward)) {
		err = tm_conversion_run(conversion, src, dst);
	} else {
		tmi_tensor_unlock(tensor->root);
		return copy_raw_any(tensor, data, size, inward);
	}
	tmi_tensor_unlock(tensor->root);
	return err;
}

int tm_tensor_copy_from(struct tm_tensor *tensor, const void *data, size_t size)
{
	return copy_raw(tensor, (void *)data, size, true);
}

int tm_tensor_copy_to(struct tm_tensor *tensor, void *data, size_t size)
{
	return copy_raw(tensor, data, size, false);
}

static ALWAYS_INLINE bool hold_both_briefly(const struct tm_tensor *dst,
					    const struct tm_tensor *src)
{
	if (!hold_briefly(dst, TM_WRITE))
		return false;
	if (hold_briefly(src, TM_READ))
		return true;
	tmi_tensor_unlock(dst->root);
	return false;
}

static inline int let_both_go(const struct tm_tensor *dst, const struct tm_tensor *src, int err)
{
	tmi_tensor_unlock(src->root);
	tmi_tensor_unlock(dst->root);
	return err;
}

int tm_tensor_copy(struct tm_tensor *dst, struct tm_tensor *src, const struct tm_convert_opts *opts)
{
	if (!opts && hold_both_briefly(dst, src))
		return let_both_go(dst, src,
				   move(&dst->desc, held_bytes(dst), &src->desc, held_bytes(src),
					NULL));
	return tmi_tensor_check_own(dst)	 ?:
		       tmi_tensor_check_own(src) ?:
						   transfer(END_OF(dst), END_OF(src), opts);
}

static bool serves_as(const struct tm_desc *have, const struct tm_desc *want)
{
	return tmi_desc_is_identical(have, want) ||
	       (tmi_desc_is_known(have) && tmi_desc_can_serve_as(have, want));
}

int tm_tensor_convert(struct tm_tensor *dst, struct tm_tensor *src,
		      const struct tm_conversion *conversion)
{
	const int err = tmi_tensor_check_own(dst) ?: tmi_tensor_check_own(src);

	if (err)
		return err;
	if (!conversion)
		return tmi_fail(EINVAL, "the conversion is NULL");
	if (!serves_as(&src->desc, tm_conversion_src_desc(conversion)) ||
	    !serves_as(&dst->desc, tm_conversion_dst_desc(conversion)))
		return tmi_fail(EINVAL, "the conversion was prepared for other descriptors");
	if (hold_both_briefly(dst, src))
		return let_both_go(dst, src,
				   tm_conversion_run(conversion, held_bytes(src), held_bytes(dst)));
	return run_mapped(END_OF(dst), END_OF(src), conversion, NULL);
}

static int check_shareable(const struct tm_tensor *tensor, const struct tm_desc *have)
{
	int err = tmi_tensor_check_known(tensor);

	if (err || tmi_desc_is_identical(have, &tensor->desc))
		return err;
	err = tmi_desc_check_known(have);
	if (!err && !tmi_desc_can_serve_as(have, &tensor->desc))
		return tmi_fail(ENOTSUP, "the layouts are not equivalent, so sharing needs a copy");
	return err;
}

/* Into the tensor's own storage: what it shared before is not the caller's to have written. */
static int copy_instead(struct tm_tensor *tensor, struct end *src)
{
	struct tmi_storage shared;
	int err = tmi_tensor_check_changeable(tensor, "its storage");

	if (err || !tmi_tensor_is_importing(tensor))
		return err ? err : transfer(END_OF(tensor), src, NULL);
	shared = tensor->storage;
	tmi_tensor_uncover(tensor);
	err = transfer(END_OF(tensor), src, NULL);
	if (err)
		tmi_tensor_cover(tensor, &shared);
	else
		tmi_storage_release(tensor, &shared);
	return err;
}

static int finish_share(int err, struct tm_tensor *tensor, struct end *src, bool *copied)
{
	const bool copy = err && copied;

	if (copy)
		err = tensor->parent ? transfer(END_OF(tensor), src, NULL) :
				       copy_instead(tensor, src);
	if (!err && copied)
		*copied = copy;
	return err;
}

int tm_tensor_share_data(struct tm_tensor *tensor, void *data, size_t size, bool *copied)
{
	const struct tm_source source = tm_source_host(data, size);
	struct end raw = { .data = data };
	struct tm_desc scratch;
	int err = describe_raw(tensor, size, &scratch, &raw);

	if (err)
		return err;
	if (raw.desc != &tensor->desc)
		err = check_shareable(tensor, raw.desc);
	if (!err)
		err = tmi_tensor_import(tensor, &source);
	return finish_share(err, tensor, &raw, copied);
}

int tm_tensor_share(struct tm_tensor *tensor, struct tm_tensor *src, bool *copied)
{
	struct tmi_storage storage;
	int err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_own(src);

	if (err)
		return err;
	if (src->root == tensor)
		return tmi_fail(EINVAL, "a tensor cannot share its own memory");
	err = tmi_tensor_check_changeable(tensor, "its storage") ?:
		      check_shareable(tensor, &src->desc);
	/* Placing allocates the source, which a refusal must not do. */
	if (!err && !tmi_tensor_has_storage(src))
		err = tmi_tensor_check_memory_suits(src, tensor);
	if (!err)
		err = tmi_storage_place(tensor, src, 0, src->desc.size, &storage);
	if (!err)
		err = tmi_tensor_cover(tensor, &storage);
	return finish_share(err, tensor, END_OF(src), copied);
}

static int converted_copy(struct tm_tensor *tensor, const struct tm_desc *wanted,
			  struct tm_tensor **out)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = tm_tensor_allocator(tensor),
		      .flags = tensor->root->flags & TM_TENSOR_SHAREABLE);
	struct tm_tensor *copy;
	int err = tm_tensor_create(wanted, &opts, &copy);

	if (err)
		return err;
	err = tm_tensor_allocate(copy) ?: tm_tensor_copy(copy, tensor, NULL);
	if (err)
		tm_tensor_unref(copy);
	else
		*out = copy;
	return err;
}

int tm_tensor_view_as(struct tm_tensor *tensor, const struct tm_desc *wanted,
		      struct tm_tensor **out, bool *copied)
{
	bool copy;
	int err = tmi_tensor_check_own(tensor);

	if (!err)
		err = wanted ? tmi_desc_check_known(wanted) : tmi_fail(EINVAL, "`wanted` is NULL");
	if (err)
		return err;
	copy = !serves_as(&tensor->desc, wanted);
	err = copy ? converted_copy(tensor, wanted, out) : tm_tensor_view(tensor, wanted, 0, out);
	if (!err && copied)
		*copied = copy;
	return err;
}

int tm_tensor_clone(struct tm_tensor *tensor, struct tm_tensor **out)
{
	TM_OPTS(tm_tensor_opts, opts);
	struct tm_tensor *clone;
	struct tm_desc desc;
	int err = tmi_tensor_check_own(tensor);

	if (err)
		return err;
	desc = tensor->desc;
	opts.allocator = tm_tensor_allocator(tensor);
	opts.name = tensor->extra ? tensor->extra->name : NULL;
	opts.requirements = tmi_tensor_requirements(tensor);
	opts.flags = tensor->root->flags & TM_TENSOR_SHAREABLE;
	if (desc.gaps == TM_GAPS_FOREIGN)
		err = tm_desc_set_shape(&desc, desc.rank, tensor->desc.dims);
	if (!err)
		err = tm_tensor_create(&desc, &opts, &clone);
	if (err)
		return err;
	if (user_of(tensor))
		err = tm_tensor_set_user_desc(clone, &user_of(tensor)->desc);
	if (!err && tmi_tensor_has_storage(tensor))
		err = tm_tensor_allocate(clone) ?: tm_tensor_copy(clone, tensor, NULL);
	if (err)
		tm_tensor_unref(clone);
	else
		*out = clone;
	return err;
}
