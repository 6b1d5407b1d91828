/* SPDX-License-Identifier: GPL-2.0-only */
/* docs/preprocessing.md in double precision, sharing no code or table with the library's. */
#ifndef TESTS_PREPROCESS_REFERENCE_H
#define TESTS_PREPROCESS_REFERENCE_H

#include <libtm/preprocess.h>

struct reference_picture {
	const struct tm_frame_desc *frame;
	const void *const *buffers;
	const struct tm_preprocess_opts *opts;
	int width, height, channels; /* of the tensor */
};

/* Where the picture lands in the tensor. */
struct tm_rect reference_placement(const struct reference_picture *picture);

/* The tensor's channels at (x, y), from 0 to 255, before the mean and the scale. */
void reference_pixel(const struct reference_picture *picture, int x, int y, double out[3]);

#endif
