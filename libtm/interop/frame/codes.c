// SPDX-License-Identifier: MIT
/* What V4L2 and DRM call each pixel format. */
#include <linux/videodev2.h>

#include "libtm/descriptor/pixel.h"
#include "libtm/interop/frame/frame.h"

enum api {
	V4L2,
	DRM
};

/* DRM's codes are spelled out, so that this builds without libdrm. A test compares them. */
static const uint32_t codes[TMI_PIXEL_FORMAT_COUNT][2] = {
	[TM_PIXEL_GREY] = { V4L2_PIX_FMT_GREY, v4l2_fourcc('R', '8', ' ', ' ') },
	[TM_PIXEL_RGB] = { V4L2_PIX_FMT_RGB24, v4l2_fourcc('B', 'G', '2', '4') },
	[TM_PIXEL_BGR] = { V4L2_PIX_FMT_BGR24, v4l2_fourcc('R', 'G', '2', '4') },
	[TM_PIXEL_RGBX] = { V4L2_PIX_FMT_RGBX32, v4l2_fourcc('X', 'B', '2', '4') },
	[TM_PIXEL_BGRX] = { V4L2_PIX_FMT_XBGR32, v4l2_fourcc('X', 'R', '2', '4') },
	[TM_PIXEL_XRGB] = { V4L2_PIX_FMT_XRGB32, v4l2_fourcc('B', 'X', '2', '4') },
	[TM_PIXEL_XBGR] = { V4L2_PIX_FMT_BGRX32, v4l2_fourcc('R', 'X', '2', '4') },
	[TM_PIXEL_RGBA] = { V4L2_PIX_FMT_RGBA32, v4l2_fourcc('A', 'B', '2', '4') },
	[TM_PIXEL_BGRA] = { V4L2_PIX_FMT_ABGR32, v4l2_fourcc('A', 'R', '2', '4') },
	[TM_PIXEL_ARGB] = { V4L2_PIX_FMT_ARGB32, v4l2_fourcc('B', 'A', '2', '4') },
	[TM_PIXEL_ABGR] = { V4L2_PIX_FMT_BGRA32, v4l2_fourcc('R', 'A', '2', '4') },
	[TM_PIXEL_YUYV] = { V4L2_PIX_FMT_YUYV, v4l2_fourcc('Y', 'U', 'Y', 'V') },
	[TM_PIXEL_UYVY] = { V4L2_PIX_FMT_UYVY, v4l2_fourcc('U', 'Y', 'V', 'Y') },
	[TM_PIXEL_NV12] = { V4L2_PIX_FMT_NV12, v4l2_fourcc('N', 'V', '1', '2') },
	[TM_PIXEL_NV21] = { V4L2_PIX_FMT_NV21, v4l2_fourcc('N', 'V', '2', '1') },
	[TM_PIXEL_I420] = { V4L2_PIX_FMT_YUV420, v4l2_fourcc('Y', 'U', '1', '2') },
	[TM_PIXEL_NV12M] = { V4L2_PIX_FMT_NV12M, v4l2_fourcc('N', 'V', '1', '2') },
};

struct tmi_fourcc_text tmi_fourcc_text(uint32_t code)
{
	struct tmi_fourcc_text name = { 0 };

	for (int i = 0; i < 4; i++) {
		const char letter = (char)(code >> 8 * i & 0x7f);

		name.text[i] = letter >= ' ' && letter <= '~' ? letter : '?';
	}
	return name;
}

static uint32_t code_of(enum tm_pixel_format format, enum api api)
{
	return (unsigned int)format < ARRAY_SIZE(codes) ? codes[format][api] : 0;
}

static int format_of(uint32_t code, enum api api, enum tm_pixel_format *out)
{
	for (unsigned int format = TM_PIXEL_GREY; format < ARRAY_SIZE(codes); format++) {
		if (codes[format][api] == code) {
			*out = format;
			return 0;
		}
	}
	return tmi_fail(ENOTSUP, "%s format '%s' is not one of libtm's linear 8-bit pixel formats",
			api == DRM ? "DRM" : "V4L2", tmi_fourcc_text(code).text);
}

uint32_t tm_pixel_format_to_v4l2(enum tm_pixel_format format)
{
	return code_of(format, V4L2);
}

uint32_t tm_pixel_format_to_drm(enum tm_pixel_format format)
{
	return code_of(format, DRM);
}

int tm_pixel_format_from_v4l2(uint32_t code, enum tm_pixel_format *out)
{
	return format_of(code, V4L2, out);
}

int tm_pixel_format_from_drm(uint32_t code, enum tm_pixel_format *out)
{
	return format_of(code, DRM, out);
}
