// SPDX-License-Identifier: MIT
/* capture CAMERA CARD: camera to model input to screen, with no copy. */
#include <stdio.h>
#include <stdlib.h>

#include <libtm/camera.h>
#include <libtm/display.h>
#include <libtm/preprocess.h>

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", tm_error_message());
		exit(1);
	}
}

static void capture(const char *video, struct tm_display *display, struct tm_tensor *input)
{
	TM_OPTS(tm_camera_opts, mode, .format = TM_PIXEL_NV12, .width = 640, .height = 480);
	TM_OPTS(tm_requirements, needs, .row_multiple = 64); /* the accelerator's */
	TM_OPTS(tm_requirements, screen);
	TM_OPTS(tm_ring_opts, slots, .requirements = &needs);
	struct tm_preprocessor *to_input;
	struct tm_camera *camera;
	struct tm_frame *frame;
	struct tm_ring *ring;

	check(tm_display_requirements(display, &screen));
	check(tm_requirements_join(&needs, &screen));
	check(tm_camera_open(video, &mode, &camera));
	check(tm_camera_start(camera, &slots, &ring));
	check(tm_preprocessor_create(tm_ring_describe(ring), tm_tensor_desc(input), NULL,
				     &to_input));
	for (int i = 0; i < 10; i++) {
		check(tm_ring_dequeue(ring, TM_FOREVER, &frame));
		check(tm_frame_preprocess(frame, to_input, input, TM_FOREVER)); /* then infer */
		check(tm_display_show(display, frame, TM_FOREVER));
		tm_frame_unref(frame); /* refilled once it is off the screen */
	}
	tm_preprocessor_destroy(to_input);
	tm_ring_destroy(ring);
	tm_camera_close(camera);
}

int main(int argc, char **argv)
{
	/* The test guest names its devices in these variables. */
	const char *const video = argc == 3 ? argv[1] : getenv("TM_TEST_CAMERA");
	const char *const card = argc == 3 ? argv[2] : getenv("TM_TEST_VKMS");
	struct tm_display *display;
	struct tm_tensor *input;
	struct tm_desc desc;
	struct tm_gpu *gpu;

	if (!video || !card) {
		printf("usage: %s /dev/videoN /dev/dri/cardN\nneeds %s\n", argv[0],
		       video ? "vkms" : "camera");
		return 77;
	}
	check(tm_desc_init(&desc, TM_F32, TM_NCHW, TM_DIMS(1, 3, 224, 224)));
	check(tm_tensor_create(&desc, NULL, &input));
	check(tm_gpu_open(card, &gpu));
	check(tm_display_create(gpu, NULL, &display));
	capture(video, display, input);
	tm_display_destroy(display);
	tm_gpu_close(gpu);
	tm_tensor_unref(input);
	return 0;
}
