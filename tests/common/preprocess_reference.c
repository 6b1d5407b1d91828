// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "tests/common/preprocess_reference.h"

static struct tm_rect crop_of(const struct reference_picture *picture)
{
	if (picture->opts->crop.width)
		return picture->opts->crop;
	return (struct tm_rect){ 0, 0, (int)picture->frame->width, (int)picture->frame->height };
}

struct tm_rect reference_placement(const struct reference_picture *picture)
{
	const struct tm_rect crop = crop_of(picture);
	struct tm_rect rect = { 0, 0, picture->width, picture->height };

	if (picture->opts->fit == TM_FIT_STRETCH)
		return rect;
	if ((double)crop.width * rect.height > (double)crop.height * rect.width)
		rect.height = (int)fmax(round((double)crop.height * rect.width / crop.width), 1);
	else
		rect.width = (int)fmax(round((double)crop.width * rect.height / crop.height), 1);
	if (picture->opts->fit == TM_FIT_LETTERBOX) {
		rect.x = (picture->width - rect.width) / 2;
		rect.y = (picture->height - rect.height) / 2;
	}
	return rect;
}

static int byte_at(const struct reference_picture *picture, int index, long x, int y)
{
	const struct tm_plane *plane = &picture->frame->planes[index];
	const uint8_t *buffer = picture->buffers[plane->buffer];

	return buffer[plane->offset + (size_t)y * plane->pitch + (size_t)x];
}

/* Component c of R, G, B or of Y, U, V. A packed format's name spells its bytes. */
static int sample(const struct reference_picture *picture, int x, int y, int c)
{
	const char *name = tm_pixel_format_name(picture->frame->format);
	const int pair = x / 2 * 2;

	switch (picture->frame->format) {
	case TM_PIXEL_GREY:
		return byte_at(picture, 0, x, y);
	case TM_PIXEL_YUYV:
	case TM_PIXEL_UYVY:
		return byte_at(picture, 0, 2L * (c ? pair : x) + (strchr(name, "YUV"[c]) - name),
			       y);
	case TM_PIXEL_NV12:
	case TM_PIXEL_NV12M:
		return c ? byte_at(picture, 1, pair + c - 1, y / 2) : byte_at(picture, 0, x, y);
	case TM_PIXEL_NV21:
		return c ? byte_at(picture, 1, pair + 2 - c, y / 2) : byte_at(picture, 0, x, y);
	case TM_PIXEL_I420:
		return c ? byte_at(picture, c, x / 2, y / 2) : byte_at(picture, 0, x, y);
	default:
		return byte_at(picture, 0, (long)strlen(name) * x + (strchr(name, "RGB"[c]) - name),
			       y);
	}
}

static double position(int index, int count, int length, enum tm_filter filter)
{
	const double centre = (index + 0.5) * length / count;

	/* The nudge is for x87, where a quotient that is whole could come out just below. */
	return filter == TM_FILTER_NEAREST ? floor(centre + 1e-9) :
					     fmin(fmax(centre - 0.5, 0), length - 1);
}

static double interpolate(const struct reference_picture *picture, double x, double y, int c)
{
	const int left = (int)x, top = (int)y, right = (int)ceil(x), bottom = (int)ceil(y);
	const double across = x - left, down = y - top;

	return (1 - down) * ((1 - across) * sample(picture, left, top, c) +
			     across * sample(picture, right, top, c)) +
	       down * ((1 - across) * sample(picture, left, bottom, c) +
		       across * sample(picture, right, bottom, c));
}

static void to_channels(const struct reference_picture *picture, const double in[3], double out[3])
{
	static const double red[] = { 0, 0.299, 0.2126, 0.2627 },
			    blue[] = { 0, 0.114, 0.0722, 0.0593 };
	const struct tm_frame_desc *frame = picture->frame;
	const double kr = red[frame->matrix], kb = blue[frame->matrix];
	const bool limited = frame->range == TM_RANGE_LIMITED;
	const bool is_yuv = frame->format >= TM_PIXEL_YUYV;
	const double chroma = limited ? 255. / 224 : 1;

	for (int c = 0; c < 3; c++)
		out[c] = limited ? (in[c] - 16) * 255 / 219 : in[c];
	if (picture->channels == 1) {
		if (!is_yuv)
			out[0] = 0.299 * out[0] + 0.587 * out[1] + 0.114 * out[2];
		return;
	}
	if (is_yuv) {
		const double luma = out[0];

		out[0] = luma + 2 * (1 - kr) * (in[2] - 128) * chroma;
		out[2] = luma + 2 * (1 - kb) * (in[1] - 128) * chroma;
		out[1] = (luma - kr * out[0] - kb * out[2]) / (1 - kr - kb);
	}
	if (picture->opts->order == TM_ORDER_BGR) {
		const double first = out[0];

		out[0] = out[2];
		out[2] = first;
	}
}

void reference_pixel(const struct reference_picture *picture, int x, int y, double out[3])
{
	const struct tm_rect crop = crop_of(picture), rect = reference_placement(picture);
	const enum tm_filter filter = picture->opts->filter;
	double in[3], from_x, from_y;

	x -= rect.x;
	y -= rect.y;
	if (x < 0 || y < 0 || x >= rect.width || y >= rect.height) {
		for (int c = 0; c < 3; c++)
			out[c] = picture->opts->fill[c];
		return;
	}
	from_x = crop.x + position(x, rect.width, crop.width, filter);
	from_y = crop.y + position(y, rect.height, crop.height, filter);
	for (int c = 0; c < 3; c++)
		in[c] = interpolate(picture, from_x, from_y, c);
	to_channels(picture, in, out);
	for (int c = 0; c < 3; c++)
		out[c] = fmin(fmax(out[c], 0), 255);
}
