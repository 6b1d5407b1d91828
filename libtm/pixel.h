/* SPDX-License-Identifier: MIT */
/*
 * Frame descriptors: a picture's pixel format, size, colour encoding and planes, without its memory.
 *
 *	struct tm_frame_desc frame;
 *	tm_frame_desc_init(&frame, TM_PIXEL_NV12, 1920, 1080);
 *	frame.matrix = TM_MATRIX_BT709;
 *	frame.range = TM_RANGE_LIMITED;
 *
 * A frame descriptor is a plain value whose fields may be set by hand: every call checks them. It
 * owns nothing, and the calls keep no state, so any thread may make them.
 */
#ifndef LIBTM_PIXEL_H
#define LIBTM_PIXEL_H

#include <libtm/desc.h>

#define TM_MAX_PLANES 3
#define TM_MAX_FRAME_SIDE 65536

/* Letters are bytes in the order of their addresses, as in GStreamer. DRM's XRGB8888 is BGRX. */
enum tm_pixel_format {
	TM_PIXEL_GREY = 1,
	TM_PIXEL_RGB,
	TM_PIXEL_BGR,
	TM_PIXEL_RGBX,
	TM_PIXEL_BGRX,
	TM_PIXEL_XRGB,
	TM_PIXEL_XBGR,
	TM_PIXEL_RGBA,
	TM_PIXEL_BGRA,
	TM_PIXEL_ARGB,
	TM_PIXEL_ABGR,
	TM_PIXEL_YUYV, /* two pixels of a row share U and V */
	TM_PIXEL_UYVY,
	TM_PIXEL_NV12, /* a plane of Y, and one of U and V in turn, which four pixels share */
	TM_PIXEL_NV21, /* V and U in turn */
	TM_PIXEL_I420, /* planes of Y, U and V */
	TM_PIXEL_NV12M, /* NV12, laid out with a buffer for each plane */
};

enum tm_colour_matrix {
	TM_MATRIX_UNKNOWN, /* or none, as for RGB */
	TM_MATRIX_BT601,
	TM_MATRIX_BT709,
	TM_MATRIX_BT2020, /* non-constant luminance */
};

enum tm_colour_range {
	TM_RANGE_UNKNOWN,
	TM_RANGE_LIMITED, /* black is 16 and white 235 */
	TM_RANGE_FULL,
};

struct tm_plane {
	uint64_t offset; /* of its first row in its buffer */
	uint32_t pitch; /* bytes from row to row */
	uint32_t buffer; /* an index; buffers are numbered from 0 in the order of the planes */
};

/* Where a size is odd, the last pixels have U and V to themselves. Unused entries are zero. */
struct tm_frame_desc {
	uint8_t format; /* enum tm_pixel_format */
	uint8_t matrix; /* enum tm_colour_matrix */
	uint8_t range; /* enum tm_colour_range */
	uint8_t reserved0[5];
	uint32_t width, height;
	struct tm_plane planes[TM_MAX_PLANES];
	uint64_t sizes[TM_MAX_PLANES]; /* bytes of each buffer, padding included */
	uint64_t reserved1[2];
};

/* Names such as "NV12", "BT.709" and "limited", or NULL for a value that is none. Static strings. */
TM_API const char *tm_pixel_format_name(enum tm_pixel_format format);
TM_API const char *tm_colour_matrix_name(enum tm_colour_matrix matrix);
TM_API const char *tm_colour_range_name(enum tm_colour_range range);

/* In any letter case. */
TM_API int tm_pixel_format_parse(const char *name, enum tm_pixel_format *out);
TM_API int tm_colour_matrix_parse(const char *name, enum tm_colour_matrix *out);
TM_API int tm_colour_range_parse(const char *name, enum tm_colour_range *out);

/* 0 for a value that is no format. */
TM_API unsigned int tm_pixel_format_planes(enum tm_pixel_format format);

/* Lays the planes out with no padding. The matrix and the range are unknown. */
TM_API int tm_frame_desc_init(struct tm_frame_desc *desc, enum tm_pixel_format format,
			      uint32_t width, uint32_t height);

/*
 * Lays it out afresh as V4L2 does: the first plane has this pitch and room for this many rows, and
 * the others follow at once, in proportion. 0 is the least that fits.
 */
TM_API int tm_frame_desc_set_pitch(struct tm_frame_desc *desc, uint32_t pitch, uint32_t rows);

/*
 * Pads the layout, unless it meets the rules already. Every plane gets the row multiple and starts
 * at the alignment. The height multiple counts rows of the first plane, and the minimum size is
 * that of the first buffer. Pitches stay in proportion, as above.
 */
TM_API int tm_frame_desc_apply(struct tm_frame_desc *desc,
			       const struct tm_requirements *requirements);

/* 0 if the layout meets those rules as it is, else -EINVAL and the rule that it breaks. */
TM_API int tm_frame_desc_meets(const struct tm_frame_desc *desc,
			       const struct tm_requirements *requirements);

/* Whether the fields agree, and the planes lie within `sizes` and clear of each other. */
TM_API int tm_frame_desc_check(const struct tm_frame_desc *desc);

/* That, and whether it fits `count` buffers of these real sizes: for a descriptor from outside. */
TM_API int tm_frame_desc_fits(const struct tm_frame_desc *desc, const uint64_t *sizes,
			      unsigned int count);

/* How many buffers a checked descriptor uses. */
TM_API unsigned int tm_frame_desc_buffers(const struct tm_frame_desc *desc);

/*
 * A plane as a TM_U8, TM_HWC view that starts planes[plane].offset bytes into its buffer. Its gaps
 * are foreign. NV12's are {H, W, 1} and {H / 2, W / 2, 2}, and YUYV's is {H, W, 2}.
 */
TM_API int tm_frame_desc_plane(const struct tm_frame_desc *desc, unsigned int plane,
			       struct tm_desc *out);

#define TM_FRAME_DESC_ENCODED_SIZE 88

/* Writes a little-endian form that is the same for every program, 32-bit or 64-bit. */
TM_API int tm_frame_desc_encode(const struct tm_frame_desc *desc,
				uint8_t buffer[TM_FRAME_DESC_ENCODED_SIZE]);

/*
 * Reads untrusted bytes: -EBADMSG if they are malformed, -EPROTONOSUPPORT if they are of a later
 * version. Give the result to tm_frame_desc_fits() with the memory that came with it.
 */
TM_API int tm_frame_desc_decode(const void *buffer, size_t length, struct tm_frame_desc *out);

#endif
