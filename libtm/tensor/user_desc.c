// SPDX-License-Identifier: MIT
/* The layout in which a tensor's user keeps raw memory. */
#include <stdlib.h>

#include "libtm/tensor/tensor.h"

void tmi_user_desc_destroy(struct tmi_user_desc *user)
{
	if (!user)
		return;
	tm_conversion_destroy(user->inward);
	tm_conversion_destroy(user->outward);
	free(user->quant_arrays);
	free(user);
}

static int clone_desc(const struct tm_desc *desc, struct tmi_user_desc **out)
{
	struct tmi_user_desc *const user = calloc(1, sizeof(*user));
	int err;

	if (!user)
		return tmi_fail_nomem();
	user->desc = *desc;
	err = tmi_desc_copy_arrays(&user->desc, &user->quant_arrays);
	if (err)
		free(user);
	else
		*out = user;
	return err;
}

int tmi_user_desc_follow(const struct tm_tensor *tensor, const struct tm_desc *desc,
			 struct tmi_user_desc **out)
{
	int axes[TM_MAX_RANK];
	int64_t dims[TM_MAX_RANK];
	struct tm_desc user;

	*out = NULL;
	if (!tensor->extra || !tensor->extra->user)
		return 0;
	user = tensor->extra->user->desc;
	if (tmi_desc_is_known(desc) && !tmi_desc_match_axes(desc, &user, axes))
		return clone_desc(&user, out);
	if (tmi_desc_is_known(desc) && desc->rank == user.rank &&
	    desc->format == tensor->desc.format &&
	    !tmi_desc_match_axes(&tensor->desc, &user, axes)) {
		for (int axis = 0; axis < desc->rank; axis++)
			dims[axes[axis]] = desc->dims[axis];
		if (!tm_desc_set_shape(&user, desc->rank, dims))
			return clone_desc(&user, out);
	}
	return tmi_fail(EINVAL, "the user layout cannot follow this change: set it to NULL first");
}

int tm_tensor_set_user_desc(struct tm_tensor *tensor, const struct tm_desc *desc)
{
	struct tmi_user_desc *user = NULL;
	int axes[TM_MAX_RANK];
	int err = tmi_tensor_check_own(tensor);

	if (!err)
		err = tmi_tensor_add_extra(tensor);
	if (!err && desc) {
		err = tmi_desc_check_known(desc) ?: tmi_desc_check_known(&tensor->desc);
		if (!err)
			err = tmi_desc_match_axes(&tensor->desc, desc, axes);
		if (!err)
			err = clone_desc(desc, &user);
	}
	if (err)
		return err;
	tmi_user_desc_destroy(tensor->extra->user);
	tensor->extra->user = user;
	return 0;
}

static enum tm_format without_padding(enum tm_format format)
{
	switch (format) {
	case TM_NHWC4:
		return TM_NHWC;
	case TM_HW4:
		return TM_HW;
	case TM_NC4:
		return TM_NC;
	default:
		return tmi_formats[format].channel_block > 1 ? TM_NCHW : format;
	}
}

int tm_tensor_user_desc(const struct tm_tensor *tensor, struct tm_desc *out)
{
	const struct tm_desc *desc;
	int err = tmi_tensor_check_own(tensor);

	if (err)
		return err;
	if (tensor->extra && tensor->extra->user) {
		*out = tensor->extra->user->desc;
		return 0;
	}
	desc = &tensor->desc;
	err = tm_desc_init(out, desc->type, without_padding(desc->format), desc->rank, desc->dims);
	if (!err)
		out->quant = desc->quant;
	return err;
}
