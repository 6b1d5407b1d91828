// SPDX-License-Identifier: MIT
/* vivid, set to still colour bars. */
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "demo.h"

/* No header has vivid's own controls. */
enum {
	VIVID_PATTERN = 0xf0f000,
	VIVID_TEXT
};
enum {
	BARS_AT_100_PERCENT = 1,
	NO_TEXT = 2
};

static int set_up_vivid(int fd)
{
	struct v4l2_control bars = { VIVID_PATTERN, BARS_AT_100_PERCENT };
	struct v4l2_control no_text = { VIVID_TEXT, NO_TEXT };
	int webcam = 0;

	if (ioctl(fd, VIDIOC_S_INPUT, &webcam) || ioctl(fd, VIDIOC_S_CTRL, &bars) ||
	    ioctl(fd, VIDIOC_S_CTRL, &no_text))
		return fail("cannot set the camera to colour bars: %m");
	return EXIT_OK;
}

/* read() copies from the driver's own memory, so libtm has no part in the result. */
static int read_picture(struct camera *camera, int fd)
{
	camera->size = (size_t)tm_camera_describe(camera->device)->sizes[0];
	camera->picture = malloc(camera->size);
	if (!camera->picture || read(fd, camera->picture, camera->size) != (ssize_t)camera->size)
		return fail("cannot read a picture from the camera: %m");
	return EXIT_OK;
}

int camera_open(struct camera *camera, const char *path)
{
	TM_OPTS(tm_camera_opts, opts, .format = TM_PIXEL_NV12, .width = 640, .height = 360,
		.frames_per_second = 30);
	const int fd = open(path, O_RDWR | O_CLOEXEC);
	int status;

	if (fd < 0)
		return fail("cannot open %s: %m", path);
	status = set_up_vivid(fd) ||
		 check_call(tm_camera_open(path, &opts, &camera->device), "open the camera") ||
		 read_picture(camera, fd);
	close(fd);
	return status;
}

void camera_close(struct camera *camera)
{
	tm_camera_close(camera->device);
	free(camera->picture);
}

int camera_check_frame(const struct camera *camera, struct tm_frame *frame)
{
	return check_bytes(tm_frame_buffer(frame, 0), camera->picture, camera->size, "a frame");
}

int camera_check_own_buffer(const struct camera *camera)
{
	TM_OPTS(tm_ring_opts, opts, .slots = 2, .flags = TM_RING_DRIVER_BUFFERS);
	struct tm_frame *frame = NULL;
	struct tm_ring *ring = NULL;
	const int err = tm_camera_start(camera->device, &opts, &ring) ?:
				tm_ring_dequeue(ring, DEMO_TIMEOUT_MS, &frame);
	const int status = check_call(err, "import the camera's buffers") ?:
				   camera_check_frame(camera, frame);

	tm_frame_unref(frame);
	tm_ring_destroy(ring);
	return status;
}
