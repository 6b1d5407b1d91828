/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_INTEROP_CAMERA_H
#define LIBTM_INTEROP_CAMERA_H

#include <linux/videodev2.h>

#include <libtm/camera.h>

#include "libtm/interop/ring/ring.h"

struct tm_camera {
	_Atomic unsigned int references; /* its owner's and its ring's */
	uint32_t generation;
	int fd;
	enum v4l2_buf_type type;
	struct tm_frame_desc picture;
	struct tm_requirements requirements;
	_Atomic bool has_ring;
};

static inline bool tmi_camera_is_multiplanar(const struct tm_camera *camera)
{
	return camera->type == V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
}

int tmi_camera_check_own(const struct tm_camera *camera);

/* The message is "the camera cannot `job`", or says that it has gone. -EAGAIN sets none. */
int tmi_camera_ioctl(const struct tm_camera *camera, unsigned long command, void *argument,
		     const char *job);

/* format.c */

/* Sets the format that the options ask for, and reads the picture and the requirements. */
int tmi_camera_configure(struct tm_camera *camera, const struct tm_camera_opts *opts);

/* Has the driver pad its layout to meet the rules. `out` has buffers as large as they ask. */
int tmi_camera_meet(struct tm_camera *camera, const struct tm_requirements *rules,
		    struct tm_frame_desc *out);

#endif
