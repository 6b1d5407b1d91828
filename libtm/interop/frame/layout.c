// SPDX-License-Identifier: MIT
/* Changing a frame's layout in place, which allocates nothing. */
#include <inttypes.h>

#include "libtm/interop/frame/frame.h"

int tmi_frame_set_picture(struct tm_frame *frame, const struct tm_frame_desc *picture)
{
	const struct tm_frame_desc *const first = &frame->first_picture;
	const int err = tm_frame_desc_fits(picture, first->sizes, frame->buffer_count);
	bool same_kind = picture->format == first->format;

	if (err)
		return err;
	for (unsigned int i = 0; i < TM_MAX_PLANES; i++)
		same_kind &= picture->planes[i].buffer == first->planes[i].buffer;
	if (!same_kind)
		return tmi_fail(EINVAL, "a frame cannot change its pixel format or its buffers");
	for (unsigned int i = 0; i < TM_MAX_PLANES && frame->planes[i]; i++) {
		tm_frame_desc_plane(picture, i, &frame->planes[i]->desc);
		frame->planes[i]->offset = (size_t)picture->planes[i].offset;
	}
	frame->picture = *picture;
	frame->reshaped = true;
	return 0;
}

int tmi_frame_set_tensor(struct tm_frame *frame, const struct tm_desc *desc)
{
	const struct tm_desc *const first = &frame->buffers[0]->desc;
	const struct tm_quant *const quant = &first->quant;
	const int err = tmi_desc_check_known(desc);

	if (err)
		return err;
	if (desc->type != first->type || desc->format != first->format)
		return tmi_fail(EINVAL, "a frame cannot change its type or its format");
	if (quant->scales &&
	    (quant->axis >= desc->rank || desc->dims[quant->axis] != first->dims[quant->axis]))
		return tmi_fail(EINVAL, "axis %d has a scale for each index, and cannot change",
				quant->axis);
	if (desc->size > first->size)
		return tmi_fail(ENOSPC,
				"the shape needs %" PRIu64 " bytes, but the frame has %" PRIu64,
				desc->size, first->size);
	frame->planes[0]->desc = *desc;
	frame->planes[0]->desc.quant = *quant;
	frame->reshaped = true;
	return 0;
}

void tmi_frame_restore_layout(struct tm_frame *frame)
{
	if (!frame->reshaped)
		return;
	if (frame->picture.format)
		tmi_frame_set_picture(frame, &frame->first_picture);
	else
		frame->planes[0]->desc = frame->buffers[0]->desc;
	frame->reshaped = false;
}

static int resize_picture(struct tm_frame *frame, int rank, const int64_t *dims)
{
	const struct tm_frame_desc *const first = &frame->first_picture;
	struct tm_frame_desc picture = frame->picture;

	if (rank != 2 || !dims || dims[0] < 1 || dims[1] < 1)
		return tmi_fail(EINVAL, "a picture's shape is {height, width}, each at least 1");
	if (dims[0] > first->height || dims[1] > first->width)
		return tmi_fail(ENOSPC, "%" PRId64 "x%" PRId64 " is more than the frame's %ux%u",
				dims[1], dims[0], first->width, first->height);
	picture.height = (uint32_t)dims[0];
	picture.width = (uint32_t)dims[1];
	return tmi_frame_set_picture(frame, &picture);
}

static int resize_tensor(struct tm_frame *frame, int rank, const int64_t *dims)
{
	struct tm_desc desc = frame->buffers[0]->desc;
	int err = tm_desc_set_shape(&desc, rank, dims);

	if (!err)
		err = tmi_desc_meet(&desc, tmi_tensor_requirements(frame->buffers[0]));
	return err ? err : tmi_frame_set_tensor(frame, &desc);
}

int tm_frame_set_shape(struct tm_frame *frame, int rank, const int64_t *dims)
{
	int err = tmi_frame_check_own(frame);

	if (err)
		return err;
	err = frame->references > 1 ?
		      -EAGAIN :
		      tmi_frame_claim(frame, frame, TM_WRITE, TMI_DEADLINE(TM_NO_WAIT));
	if (err == -EAGAIN)
		return tmi_fail(EBUSY, "the frame cannot change its shape while it is mapped, "
				       "or has another holder");
	if (err)
		return err;
	err = (frame->picture.format ? resize_picture : resize_tensor)(frame, rank, dims);
	tmi_frame_unclaim(frame, frame);
	return err;
}
