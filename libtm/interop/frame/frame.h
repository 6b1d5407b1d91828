/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_INTEROP_FRAME_H
#define LIBTM_INTEROP_FRAME_H

#include <libtm/frame.h>

#include "libtm/tensor/tensor.h"

struct tm_frame {
	_Atomic unsigned int references;
	uint32_t generation;
	unsigned int buffer_count;
	struct tm_tensor *buffers[TM_MAX_PLANES]; /* roots, pinned so that they keep their storage */
	struct tmi_buffer *memory[TM_MAX_PLANES];
	struct tm_tensor *planes[TM_MAX_PLANES]; /* views, changed in place with the layout */

	/* The format is 0 in a frame that is a tensor; its buffer then has the first layout. */
	struct tm_frame_desc picture;
	struct tm_frame_desc first_picture;
	bool reshaped;

	uint64_t sequence;
	uint64_t timestamp;

	/* In a ring, which is called in place of tmi_frame_destroy(). */
	unsigned int slot;
	struct tm_ring *ring;
	void (*on_release)(struct tm_frame *frame);
};

static inline int tmi_frame_check_own(const struct tm_frame *frame)
{
	if (!frame)
		return tmi_fail(EINVAL, "the frame is NULL");
	return tmi_is_inherited(frame->generation) ? tmi_fail_inherited("frame") : 0;
}

/* Frames that are one tensor. */
int tmi_frame_create_tensor(const struct tm_desc *desc, const struct tm_tensor_opts *opts,
			    struct tm_frame **out);
int tmi_frame_import_tensor(const struct tm_desc *desc, int fd, struct tm_frame **out);

void tmi_frame_destroy(struct tm_frame *frame);

/* As tm_tensor_export(), for one of its buffers. */
int tmi_frame_export(const struct tm_frame *frame, unsigned int buffer, enum tm_access access,
		     int *fd);

/*
 * Claims all its bytes for somebody who reaches them through the kernel. A party never conflicts
 * with itself, and each claim is matched by an unclaim.
 */
int tmi_frame_claim(struct tm_frame *frame, const void *party, enum tm_access access,
		    struct tmi_deadline *deadline);
void tmi_frame_unclaim(struct tm_frame *frame, const void *party);

/* Another layout of the same kind in the same buffers, for a frame that nobody is using. */
int tmi_frame_set_picture(struct tm_frame *frame, const struct tm_frame_desc *picture);
int tmi_frame_set_tensor(struct tm_frame *frame, const struct tm_desc *desc);
void tmi_frame_restore_layout(struct tm_frame *frame);

/* codes.c */

struct tmi_fourcc_text {
	char text[5];
};

/* Use it as tmi_fourcc_text(code).text within one expression. */
struct tmi_fourcc_text tmi_fourcc_text(uint32_t code);

#endif
