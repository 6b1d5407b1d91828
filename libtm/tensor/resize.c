// SPDX-License-Identifier: MIT
/* Giving a tensor another descriptor, and storage that is large enough for it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/tensor/tensor.h"

enum contents {
	DISCARD,
	KEEP
};

static int check_unseen(const struct tm_tensor *tensor)
{
	const struct tmi_storage *const own = tmi_tensor_own_storage((struct tm_tensor *)tensor);

	if (tensor->counts >> 32)
		return tmi_fail(EBUSY, "the tensor cannot change its layout while it has views");
	if (own->kind == TMI_ALLOCATED && own->buffer && tmi_buffer_is_held_outside(own->buffer))
		return tmi_fail(EBUSY, "the tensor cannot change its layout while it is exported: "
				       "use a view, or deallocate it");
	return 0;
}

static int check_room(const struct tmi_storage *storage, const struct tm_desc *desc)
{
	if (storage->kind == TMI_NO_STORAGE || storage->kind == TMI_ALLOCATED)
		return 0;
	if (desc->size > storage->size)
		return tmi_fail(ENOSPC,
				"the new layout needs %" PRIu64
				" bytes, but the tensor was given %zu",
				desc->size, storage->size);
	if ((uintptr_t)storage->data % tmi_desc_element_alignment(desc))
		return tmi_fail(EINVAL, "the tensor's memory is not aligned for %s",
				tm_type_name(desc->type));
	return 0;
}

/* Leaves `larger` empty if the block that it has will do. */
static int find_room(struct tm_tensor *tensor, const struct tm_desc *desc, enum contents contents,
		     struct tmi_storage *larger)
{
	struct tmi_storage *const own = tmi_tensor_own_storage(tensor);
	size_t usable;
	int err = check_room(&tensor->storage, desc);

	if (!err)
		err = check_room(own, desc);
	if (!err && tensor->flags & TMI_TENSOR_MANAGED && desc->size > tensor->managed_size)
		return tmi_fail(ENOSPC,
				"the new layout needs %" PRIu64 " bytes, but %" PRIu64
				" were planned",
				desc->size, tensor->managed_size);
	if (err || own->kind != TMI_ALLOCATED || desc->size <= own->size)
		return err;
	err = tm_allocator_usable_size(tensor->allocator, own->data, &usable);
	if (err)
		return err;
	if (desc->size <= usable) {
		if (tensor->flags & TM_TENSOR_ZEROED)
			memset(own->data + own->size, 0, (size_t)desc->size - own->size);
		own->size = (size_t)desc->size;
		return 0;
	}
	if (own->buffer && own->buffer->mapping_count)
		return tmi_fail(EBUSY, "the tensor cannot grow, as a device has its address: "
				       "deallocate it first");
	err = tmi_storage_allocate(tensor, desc, larger);
	if (!err && contents == KEEP)
		memcpy(larger->data, own->data, own->size);
	return err;
}

static int change(struct tm_tensor *tensor, struct tm_desc *desc, enum contents contents)
{
	struct tmi_storage larger = { 0 };
	struct tmi_user_desc *user_desc = NULL;
	void *arrays = NULL;
	int err = tmi_desc_meet(desc, tmi_tensor_requirements(tensor));

	if (!err && !tm_desc_equal(desc, &tensor->desc))
		err = check_unseen(tensor);
	else if (!err && contents == KEEP)
		return 0;
	if (!err && contents == KEEP)
		err = tmi_user_desc_follow(tensor, desc, &user_desc);
	if (!err && desc->quant.scales)
		err = tmi_tensor_add_extra(tensor);
	/* Views borrow the arrays, and are let through only when nothing changes. */
	if (!err && !(tensor->counts >> 32))
		err = tmi_desc_copy_arrays(desc, &arrays);
	if (!err)
		err = find_room(tensor, desc, contents, &larger);
	if (err) {
		free(arrays);
		tmi_user_desc_destroy(user_desc);
		return err;
	}

	if (larger.kind) {
		tmi_storage_release(tensor, tmi_tensor_own_storage(tensor));
		*tmi_tensor_own_storage(tensor) = larger;
	}
	if (tensor->extra) {
		tmi_user_desc_destroy(tensor->extra->user);
		tensor->extra->user = user_desc;
	}
	if (tensor->counts >> 32)
		return 0;
	tensor->desc = *desc;
	if (tensor->extra) {
		free(tensor->extra->quant_arrays);
		tensor->extra->quant_arrays = arrays;
	}
	return 0;
}

static int start_change(const struct tm_tensor *tensor, struct tm_desc *desc)
{
	const int err = tmi_tensor_check_changeable(tensor, "its layout");

	if (!err)
		*desc = tensor->desc;
	return err;
}

int tm_tensor_set_type(struct tm_tensor *tensor, enum tm_type type)
{
	struct tm_desc desc;
	int err = start_change(tensor, &desc);

	if (!err)
		err = tm_desc_set_type(&desc, type);
	return err ? err : change(tensor, &desc, KEEP);
}

int tm_tensor_set_format(struct tm_tensor *tensor, enum tm_format format)
{
	struct tm_desc desc;
	int err = start_change(tensor, &desc);

	if (!err)
		err = tm_desc_set_format(&desc, format);
	return err ? err : change(tensor, &desc, KEEP);
}

int tm_tensor_set_shape(struct tm_tensor *tensor, int rank, const int64_t *dims)
{
	struct tm_desc desc;
	int err = start_change(tensor, &desc);

	if (!err)
		err = tm_desc_set_shape(&desc, rank, dims);
	return err ? err : change(tensor, &desc, KEEP);
}

int tm_tensor_set_quant(struct tm_tensor *tensor, const struct tm_quant *quant)
{
	struct tm_desc desc;
	int err = start_change(tensor, &desc);

	if (!err)
		err = tm_desc_set_quant(&desc, quant);
	return err ? err : change(tensor, &desc, KEEP);
}

int tm_tensor_reset(struct tm_tensor *tensor, const struct tm_desc *new_desc)
{
	struct tm_desc desc;
	int err = start_change(tensor, &desc);

	if (!err)
		err = new_desc ? tm_desc_check(new_desc) :
				 tmi_fail(EINVAL, "the descriptor is NULL");
	if (err)
		return err;
	desc = *new_desc;
	return change(tensor, &desc, DISCARD);
}
