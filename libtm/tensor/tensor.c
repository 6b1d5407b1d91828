// SPDX-License-Identifier: MIT
/* A tensor's life, its views and its plain properties. */
#include <stdlib.h>
#include <string.h>

#include "libtm/allocator/cache.h"
#include "libtm/base/sized.h"
#include "libtm/tensor/handle.h"

#define ALL_TENSOR_FLAGS                                                          \
	(TMI_TENSOR_BLOCK_FLAGS | TM_TENSOR_CONSTANT | TM_TENSOR_NEVER_ALLOCATE | \
	 TM_TENSOR_NO_HOST_IMPORT | TM_TENSOR_NO_DMABUF_IMPORT)

int tmi_tensor_add_extra(struct tm_tensor *tensor)
{
	if (!tensor->extra)
		tensor->extra = calloc(1, sizeof(*tensor->extra));
	return tensor->extra ? 0 : tmi_fail_nomem();
}

int tmi_desc_copy_arrays(struct tm_desc *desc, void **arrays)
{
	struct tm_quant *const quant = &desc->quant;
	size_t count;
	float *scales;

	*arrays = NULL;
	if (!quant->scales)
		return 0;
	count = (size_t)desc->dims[quant->axis];
	scales = calloc(MAX(count, 1), sizeof(*quant->scales) + sizeof(*quant->zero_points));
	if (!scales)
		return tmi_fail_nomem();
	quant->scales = memcpy(scales, quant->scales, count * sizeof(*scales));
	if (quant->zero_points)
		quant->zero_points = memcpy(scales + count, quant->zero_points,
					    count * sizeof(*quant->zero_points));
	*arrays = scales;
	return 0;
}

int tmi_desc_meet(struct tm_desc *desc, const struct tm_requirements *requirements)
{
	return requirements && tmi_desc_is_known(desc) ? tm_desc_apply(desc, requirements) : 0;
}

static int own_quant_arrays(struct tm_tensor *tensor)
{
	const int err = tmi_tensor_add_extra(tensor);

	return err ? err : tmi_desc_copy_arrays(&tensor->desc, &tensor->extra->quant_arrays);
}

/* All but the descriptor. */
static inline void init_handle(struct tm_tensor *tensor, uint32_t generation,
			       struct tm_tensor *root)
{
	/* In two parts, as GCC clears more than 80 bytes with a slow string instruction. */
	tmi_handle_clear(tensor);
	tensor->storage = (struct tmi_storage){ 0 };
	atomic_init(&tensor->counts, 1);
	tensor->generation = generation;
	tensor->root = root;
}

static int set_requirements(struct tm_tensor *tensor, const struct tm_requirements *requirements)
{
	int err = tmi_tensor_add_extra(tensor);

	if (err)
		return err;
	tensor->extra->requirements.struct_size = sizeof(*requirements);
	err = tm_requirements_join(&tensor->extra->requirements, requirements);
	return err ? err : tmi_desc_meet(&tensor->desc, &tensor->extra->requirements);
}

static inline int apply_opts(struct tm_tensor *tensor, const struct tm_tensor_opts *opts)
{
	struct tm_tensor_opts resized;
	int err = 0;

	if (unlikely(opts->struct_size != sizeof(*opts))) {
		err = tmi_sized_read(&resized, opts);
		if (err)
			return err;
		opts = &resized;
	}
	if (opts->flags & ~(uint64_t)ALL_TENSOR_FLAGS)
		return tmi_fail(EINVAL, "unknown tensor flags in %#llx",
				(unsigned long long)opts->flags);
	tensor->flags = (uint32_t)opts->flags;
	if (opts->allocator) {
		err = tmi_allocator_check_own(opts->allocator);
		if (err)
			return err;
		tensor->allocator = opts->allocator;
		tensor->holds_allocator = true;
		tmi_allocator_count_user(tensor->allocator, 1);
	}
	if (opts->name)
		err = tm_tensor_set_name(tensor, opts->name);
	return !err && opts->requirements ? set_requirements(tensor, opts->requirements) : err;
}

int tm_tensor_create(const struct tm_desc *desc, const struct tm_tensor_opts *opts,
		     struct tm_tensor **out)
{
	struct tm_tensor *tensor;
	uint32_t generation;
	int err;

	if (unlikely(!desc || !out))
		return tmi_fail(EINVAL, "%s is NULL", desc ? "`out`" : "the descriptor");
	err = tmi_desc_check_known(desc);
	if (likely(!err) || err == -ENODATA)
		err = tmi_generation(&generation);
	if (unlikely(err))
		return err;
	tensor = tmi_handle_take();
	if (!tensor)
		return tmi_fail_nomem();
	init_handle(tensor, generation, tensor);
	tensor->desc = *desc;
	if (opts)
		err = apply_opts(tensor, opts);
	if (!err && unlikely(desc->quant.scales))
		err = own_quant_arrays(tensor);
	if (unlikely(err)) {
		tm_tensor_unref(tensor);
		return err;
	}
	*out = tensor;
	return 0;
}

struct tm_tensor *tm_tensor_ref(struct tm_tensor *tensor)
{
	if (tensor)
		atomic_fetch_add_explicit(&tensor->counts, 1, memory_order_relaxed);
	return tensor;
}

static void destroy_extra(struct tm_tensor *tensor)
{
	struct tmi_tensor_extra *const extra = tensor->extra;

	if (extra->importing)
		tmi_storage_release(tensor, &extra->covered);
	free(extra->name);
	free(extra->quant_arrays);
	tmi_user_desc_destroy(extra->user);
	free(extra);
}

static inline void destroy(struct tm_tensor *tensor)
{
	/* In this order: another thread may be turning private maps into claims. */
	if (unlikely(atomic_load_explicit(&tensor->private_maps, memory_order_acquire) ||
		     atomic_load_explicit(&tensor->has_claimed, memory_order_relaxed)))
		tmi_tensor_drop_maps(tensor);
	if (tensor->storage.kind == TMI_ALLOCATED && likely(!tensor->storage.buffer))
		tm_allocator_free(tensor->allocator, tensor->storage.data);
	else if (tensor->storage.kind != TMI_NO_STORAGE)
		tmi_storage_release(tensor, &tensor->storage);
	if (unlikely(tensor->extra))
		destroy_extra(tensor);
	if (tensor->holds_allocator)
		tmi_allocator_count_user(tensor->allocator, -1);
	tmi_handle_give(tensor);
}

/* A loop, as views of views, and tensors that share each other, can form a chain of any length. */
void tm_tensor_unref(struct tm_tensor *tensor)
{
	uint64_t hold = 1;

	while (tensor) {
		struct tm_tensor *next = tensor->parent;

		/* The only holder has nobody to race with. */
		if (atomic_load_explicit(&tensor->counts, memory_order_acquire) != hold &&
		    atomic_fetch_sub_explicit(&tensor->counts, hold, memory_order_acq_rel) != hold)
			return;
		hold = next ? TMI_ONE_VIEW : 1;
		if (unlikely(tensor->storage.block))
			next = tm_tensor_ref(tensor->storage.block);
		destroy(tensor);
		tensor = next;
	}
}

/* A view whose descriptor is still to be filled in. */
static inline int begin_view(const struct tm_tensor *parent, struct tm_tensor **view)
{
	const int err = tmi_tensor_check_own(parent) ?: tmi_tensor_check_known(parent);

	if (err)
		return err;
	*view = tmi_handle_take();
	return *view ? 0 : tmi_fail_nomem();
}

/* Per-axis arrays stay the parent's, which cannot change while it has a view. */
static inline int finish_view(int err, struct tm_tensor *parent, struct tm_tensor *view,
			      uint64_t offset, struct tm_tensor **out)
{
	if (unlikely(err)) {
		tmi_handle_give(view);
		return err;
	}
	init_handle(view, parent->generation, parent->root);
	view->parent = parent;
	view->offset = parent->offset + (size_t)offset;
	atomic_fetch_add_explicit(&parent->counts, TMI_ONE_VIEW, memory_order_relaxed);
	*out = view;
	return 0;
}

int tm_tensor_slice(struct tm_tensor *parent, const int64_t *origin, const int64_t *dims,
		    struct tm_tensor **out)
{
	struct tm_tensor *view;
	uint64_t offset = 0;
	int err = begin_view(parent, &view);

	if (err)
		return err;
	err = tmi_desc_slice(&parent->desc, origin, dims, &view->desc, &offset);
	return finish_view(err, parent, view, offset, out);
}

int tm_tensor_reshape(struct tm_tensor *parent, int rank, const int64_t *dims,
		      struct tm_tensor **out)
{
	struct tm_tensor *view;
	const int err = begin_view(parent, &view);

	if (err)
		return err;
	return finish_view(tmi_desc_reshape(&parent->desc, rank, dims, &view->desc), parent, view,
			   0, out);
}

int tm_tensor_permute(struct tm_tensor *parent, const int *order, struct tm_tensor **out)
{
	struct tm_tensor *view;
	const int err = begin_view(parent, &view);

	if (err)
		return err;
	return finish_view(tmi_desc_permute(&parent->desc, order, &view->desc), parent, view, 0,
			   out);
}

static int check_view(const struct tm_tensor *parent, const struct tm_desc *desc, uint64_t offset)
{
	const int err = desc ? tmi_desc_check_known(desc) :
			       tmi_fail(EINVAL, "the descriptor is NULL");

	if (err)
		return err;
	if (!range_fits(offset, desc->size, parent->desc.size))
		return tmi_fail(ERANGE, "a view of %llu bytes at %llu passes its parent's %llu",
				(unsigned long long)desc->size, (unsigned long long)offset,
				(unsigned long long)parent->desc.size);
	if ((parent->offset + offset) % tmi_desc_element_alignment(desc))
		return tmi_fail(EINVAL, "a view at byte %llu of the storage is not aligned for %s",
				(unsigned long long)(parent->offset + offset),
				tm_type_name(desc->type));
	return 0;
}

int tm_tensor_view(struct tm_tensor *parent, const struct tm_desc *desc, uint64_t offset,
		   struct tm_tensor **out)
{
	struct tm_tensor *view;
	int err = begin_view(parent, &view);

	if (err)
		return err;
	err = finish_view(check_view(parent, desc, offset), parent, view, offset, &view);
	if (err)
		return err;
	view->desc = *desc;
	err = desc->quant.scales ? own_quant_arrays(view) : 0;
	if (err)
		tm_tensor_unref(view);
	else
		*out = view;
	return err;
}

struct tm_tensor *tm_tensor_parent(const struct tm_tensor *tensor)
{
	return tensor->parent;
}

const struct tm_desc *tm_tensor_desc(const struct tm_tensor *tensor)
{
	return &tensor->desc;
}

const char *tm_tensor_name(const struct tm_tensor *tensor)
{
	return tensor->extra && tensor->extra->name ? tensor->extra->name : "";
}

int tm_tensor_set_name(struct tm_tensor *tensor, const char *name)
{
	int err = tmi_tensor_check_own(tensor);
	char *copy;

	if (!err)
		err = tmi_tensor_add_extra(tensor);
	if (err)
		return err;
	copy = strdup(name ? name : "");
	if (!copy)
		return tmi_fail_nomem();
	free(tensor->extra->name);
	tensor->extra->name = copy;
	return 0;
}

int tm_tensor_requirements(const struct tm_tensor *tensor, struct tm_requirements *out)
{
	struct tm_requirements requirements = { 0 };
	const int err = tmi_tensor_check_own(tensor);

	if (err)
		return err;
	if (tmi_tensor_requirements(tensor))
		requirements = *tmi_tensor_requirements(tensor);
	requirements.alignment =
		MAX(requirements.alignment, tmi_desc_element_alignment(&tensor->desc));
	return tmi_sized_write(out, &requirements);
}

struct tm_allocator *tm_tensor_allocator(const struct tm_tensor *tensor)
{
	struct tm_allocator *allocator;

	if (tmi_tensor_check_own(tensor))
		return NULL;
	/* Another thread's first map may be setting it. */
	tmi_tensor_lock(tensor->root);
	allocator = tensor->root->allocator;
	tmi_tensor_unlock(tensor->root);
	return allocator;
}

int tmi_tensor_fail_unchangeable(const struct tm_tensor *tensor, const char *change)
{
	if (tensor->parent)
		return tmi_fail(EINVAL,
				"a view cannot change %s: change its parent, or make another",
				change);
	return tmi_fail(EBUSY, "the tensor cannot change %s while it is mapped or in use", change);
}

int tm_tensor_set_allocator(struct tm_tensor *tensor, struct tm_allocator *allocator)
{
	int err = tmi_tensor_check_changeable(tensor, "its allocator");

	if (!err && allocator)
		err = tmi_allocator_check_own(allocator);
	if (err || allocator == tensor->allocator)
		return err;
	if (tmi_tensor_own_storage(tensor)->kind == TMI_ALLOCATED)
		return tmi_fail(EBUSY,
				"the tensor has storage from its allocator: deallocate it first");
	if (allocator)
		tmi_allocator_count_user(allocator, 1);
	if (tensor->holds_allocator)
		tmi_allocator_count_user(tensor->allocator, -1);
	tensor->allocator = allocator;
	tensor->holds_allocator = allocator;
	return 0;
}

bool tm_tensor_is_constant(const struct tm_tensor *tensor)
{
	return tmi_tensor_is_constant(tensor);
}

int tm_tensor_set_constant(struct tm_tensor *tensor, bool constant)
{
	const int err = tmi_tensor_check_own(tensor);

	if (err)
		return err;
	if (!constant) {
		if (tensor->root->storage.read_only ||
		    (tensor->parent && tmi_tensor_is_constant(tensor->parent)))
			return tmi_fail(EACCES, "the tensor's parent or memory is read-only");
		tensor->flags &= ~(uint32_t)TM_TENSOR_CONSTANT;
		return 0;
	}
	if (!tmi_tensor_is_constant(tensor) && tmi_tensor_is_in_use(tensor))
		return tmi_fail(EBUSY, "the tensor cannot become constant while it is in use");
	tensor->flags |= TM_TENSOR_CONSTANT;
	return 0;
}
