/* SPDX-License-Identifier: MIT */
/* What the layers above need of pixel formats beyond <libtm/pixel.h>. */
#ifndef LIBTM_DESCRIPTOR_PIXEL_H
#define LIBTM_DESCRIPTOR_PIXEL_H

#include <libtm/pixel.h>

#include "libtm/descriptor/descriptor.h"

#define TMI_PIXEL_FORMAT_COUNT (TM_PIXEL_NV12M + 1)

/* Sample x of a row of one of R, G, B or Y, U, V is byte `first + x * step` of that plane's row. */
struct tmi_component {
	uint8_t plane, first, step;
};

struct tmi_pixel_format {
	uint8_t planes;
	uint8_t components; /* 1 or 3 */
	uint8_t shift_x, shift_y; /* U and V have a sample for 2^shift pixels; shift_x marks YUV */
	struct tmi_component component[3];
};

extern const struct tmi_pixel_format tmi_pixel_formats[TMI_PIXEL_FORMAT_COUNT]
	__attribute__((visibility("hidden")));

struct tmi_plane_shape {
	uint32_t rows, columns, column_bytes;
};

/* These take a descriptor whose format and size are in range. */
struct tmi_plane_shape tmi_plane_shape(const struct tm_frame_desc *desc, unsigned int plane);

/* The bytes from a plane's first sample to the end of its last. */
uint64_t tmi_plane_extent(const struct tm_frame_desc *desc, unsigned int plane);

#endif
