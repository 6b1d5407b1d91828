// SPDX-License-Identifier: MIT
/* A frame into a model's input, under the ownership and cache rules. */
#include <libtm/preprocess.h>

#include "libtm/interop/frame/frame.h"

/*
 * A driver may start its data anywhere in a buffer, so a frame suits a preprocessor if each of its
 * buffers differs by no more than such a shift.
 */
static bool find_shifts(const struct tm_frame_desc *have, const struct tm_frame_desc *want,
			ptrdiff_t *shifts)
{
	const unsigned int planes = tm_pixel_format_planes(have->format);
	bool suits = have->format == want->format && have->width == want->width &&
		     have->height == want->height;

	for (unsigned int i = 0; i < planes; i++)
		shifts[have->planes[i].buffer] =
			(ptrdiff_t)(have->planes[i].offset - want->planes[i].offset);
	for (unsigned int i = 0; i < planes; i++) {
		const struct tm_plane *const a = &have->planes[i], *const b = &want->planes[i];

		suits &= a->buffer == b->buffer && a->pitch == b->pitch &&
			 (ptrdiff_t)(a->offset - b->offset) == shifts[a->buffer];
	}
	return suits;
}

/* A caller may state what the frame's source left unknown, but not contradict it. */
static bool colours_agree(const struct tm_frame_desc *have, const struct tm_frame_desc *want)
{
	return (!have->matrix || !want->matrix || have->matrix == want->matrix) &&
	       (!have->range || !want->range || have->range == want->range);
}

static int check_ends(const struct tm_frame *frame, const struct tm_preprocessor *preprocessor,
		      const struct tm_tensor *dst, ptrdiff_t *shifts)
{
	const int err = tmi_frame_check_own(frame) ?: tmi_tensor_check_own(dst);
	const struct tm_frame_desc *want;

	if (err)
		return err;
	if (!preprocessor)
		return tmi_fail(EINVAL, "the preprocessor is NULL");
	want = tm_preprocessor_src_desc(preprocessor);
	if (!find_shifts(&frame->picture, want, shifts) || !colours_agree(&frame->picture, want))
		return tmi_fail(EINVAL, "the preprocessor was made for another layout or colour "
					"encoding: make it from tm_ring_describe()'s");
	if (!tm_desc_equal(&dst->desc, tm_preprocessor_dst_desc(preprocessor)))
		return tmi_fail(EINVAL, "the preprocessor was made for another tensor: "
					"make it from tm_tensor_desc()'s");
	for (unsigned int i = 0; i < frame->buffer_count; i++)
		if (dst->root == frame->buffers[i])
			return tmi_fail(EINVAL,
					"the tensor lies in the frame that it is made from");
	return 0;
}

int tm_frame_preprocess(struct tm_frame *frame, const struct tm_preprocessor *preprocessor,
			struct tm_tensor *dst, int timeout_ms)
{
	const void *sources[TM_MAX_PLANES] = { 0 };
	ptrdiff_t shifts[TM_MAX_PLANES] = { 0 };
	unsigned int mapped = 0;
	void *data;
	int err = check_ends(frame, preprocessor, dst, shifts);

	while (!err && mapped < frame->buffer_count) {
		err = tm_tensor_map(frame->buffers[mapped], TM_READ, timeout_ms, &data);
		if (!err) {
			sources[mapped] = (char *)data + shifts[mapped];
			mapped++;
		}
	}
	/* Reading too: the other images of a batch must survive the cache maintenance. */
	if (!err)
		err = tm_tensor_map(dst, TM_READ_WRITE, timeout_ms, &data);
	if (!err) {
		const int run_err = tm_preprocessor_run(preprocessor, sources, data);

		err = tm_tensor_unmap(dst) ?: run_err;
	}
	while (mapped--)
		err = tm_tensor_unmap(frame->buffers[mapped]) ?: err;
	return err;
}
