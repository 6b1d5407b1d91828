/* SPDX-License-Identifier: GPL-2.0-only */
/* The same job for OpenCV and libyuv. Each has several recipes, of which the fastest is timed. */
#ifndef TESTS_BENCH_FRAME_PEERS_H
#define TESTS_BENCH_FRAME_PEERS_H

#include <libtm/preprocess.h>

#ifdef __cplusplus
extern "C" {
#endif

/* From NV12, YUYV or RGB without padding, to f32 NCHW or to i8 NHWC. All sides are even. */
struct frame_job {
	enum tm_pixel_format format;
	int src_width, src_height, width, height;
	struct tm_rect picture;
	bool to_floats;
	float gain[3], bias[3]; /* of a pixel; for i8 they are the same in each channel */
	float fill;
	const uint8_t *src;
	void *dst;
	int recipe;
};

/*
 * OpenCV's first two convert the whole frame and then resize it, which gives tm's pixels. The others
 * resize the planes first, and so have half the resolution in colour.
 */
#define OPENCV_SAME_RECIPES 2
#define OPENCV_RECIPES 4
#define LIBYUV_RECIPES 4

void opencv_run(void *job);
void libyuv_run(void *job);

/* Writes the letterbox's border straight into the tensor, for either peer. */
void fill_border(const struct frame_job *job);

#ifdef __cplusplus
}
#endif

#endif
