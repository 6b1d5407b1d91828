// SPDX-License-Identifier: GPL-2.0-only
/* libyuv's scaling and conversion, then normalising loops that are built for this processor. */
#ifdef __AVX2__
#include <immintrin.h>
#endif
#include <libyuv.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "tests/bench/frame/peers.h"

#define MOST_PIXELS (4096 * 2160)

enum {
	THROUGH_ARGB = 1, /* for which libyuv has its fastest conversions */
	BY_PLANES = 2 /* scale one component at a time */
};

static uint8_t large[4 * MOST_PIXELS] __attribute__((aligned(64)));
static uint8_t small[4 * MOST_PIXELS] __attribute__((aligned(64)));
static uint8_t colours[4 * MOST_PIXELS] __attribute__((aligned(64)));

/* The picture at its final size. */
struct pixels {
	const uint8_t *channels[3];
	int step;
};

static struct pixels rgb_at(const uint8_t *bytes)
{
	return (struct pixels){ { bytes, bytes + 1, bytes + 2 }, 3 };
}

static struct pixels argb_at(const uint8_t *bytes)
{
	return (struct pixels){ { bytes + 2, bytes + 1, bytes }, 4 };
}

static bool is_resized(const struct frame_job *job)
{
	return job->src_width != job->picture.width || job->src_height != job->picture.height;
}

static const uint8_t *scale_plane(const struct frame_job *job, const uint8_t *from, int index,
				  int shift_x, int shift_y)
{
	const int width = job->src_width >> shift_x, columns = job->picture.width >> shift_x;
	uint8_t *to = small + index * job->picture.width * job->picture.height;

	if (!is_resized(job))
		return from;
	ScalePlane(from, width, width, job->src_height >> shift_y, to, columns, columns,
		   job->picture.height >> shift_y, kFilterBilinear);
	return to;
}

static struct pixels scale_argb(const struct frame_job *job)
{
	if (!is_resized(job))
		return argb_at(large);
	ARGBScale(large, 4 * job->src_width, job->src_width, job->src_height, colours,
		  4 * job->picture.width, job->picture.width, job->picture.height, kFilterBilinear);
	return argb_at(colours);
}

static struct pixels from_yuv_planes(const struct frame_job *job, const uint8_t *y,
				     const uint8_t *u, const uint8_t *v, int shift_y)
{
	const int width = job->picture.width, step = job->recipe & THROUGH_ARGB ? 4 : 3;

	(step == 4 ? shift_y ? I420ToARGB : I422ToARGB :
	 shift_y   ? I420ToRAW :
		     I422ToRAW)(scale_plane(job, y, 0, 0, 0), width,
			      scale_plane(job, u, 1, 1, shift_y), width / 2,
			      scale_plane(job, v, 2, 1, shift_y), width / 2, colours, step * width,
			      width, job->picture.height);
	return step == 4 ? argb_at(colours) : rgb_at(colours);
}

static struct pixels from_nv12(const struct frame_job *job)
{
	const int width = job->src_width, height = job->src_height, area = width * height;
	const int columns = job->picture.width, rows = job->picture.height;
	const int step = job->recipe & THROUGH_ARGB ? 4 : 3;
	const uint8_t *nv12 = is_resized(job) ? small : job->src;

	if (job->recipe & BY_PLANES) {
		SplitUVPlane(job->src + area, width, large, width / 2, large + area, width / 2,
			     width / 2, height / 2);
		return from_yuv_planes(job, job->src, large, large + area, 1);
	}
	if (is_resized(job))
		NV12Scale(job->src, width, job->src + area, width, width, height, small, columns,
			  small + columns * rows, columns, columns, rows, kFilterBilinear);
	(step == 4 ? NV12ToARGB : NV12ToRAW)(nv12, columns, nv12 + columns * rows, columns, colours,
					     step * columns, columns, rows);
	return step == 4 ? argb_at(colours) : rgb_at(colours);
}

static struct pixels from_yuyv(const struct frame_job *job)
{
	const int width = job->src_width, height = job->src_height, area = width * height;

	if (job->recipe & BY_PLANES) {
		YUY2ToI422(job->src, 2 * width, large, width, large + area, width / 2,
			   large + 2 * area, width / 2, width, height);
		return from_yuv_planes(job, large, large + area, large + 2 * area, 0);
	}
	YUY2ToARGB(job->src, 2 * width, large, 4 * width, width, height);
	return scale_argb(job);
}

/* RGBScale() goes through ARGB too, but allocates its buffers on each call. */
static struct pixels from_rgb(const struct frame_job *job)
{
	const int width = job->src_width, height = job->src_height, area = width * height;
	struct pixels planes = { .step = 1 };

	if (job->recipe & BY_PLANES) {
		SplitRGBPlane(job->src, 3 * width, large, width, large + area, width,
			      large + 2 * area, width, width, height);
		for (int c = 0; c < 3; c++)
			planes.channels[c] = scale_plane(job, large + c * area, c, 0, 0);
		return planes;
	}
	if (!is_resized(job) && !(job->recipe & THROUGH_ARGB))
		return rgb_at(job->src);
	RAWToARGB(job->src, 3 * width, large, 4 * width, width, height);
	return scale_argb(job);
}

static inline void normalise_row(float *restrict to, const uint8_t *restrict from, int count,
				 int step, float gain, float bias)
{
	for (int x = 0; x < count; x++)
		to[x] = (float)from[x * step] * gain + bias;
}

static void normalise_argb_row(float *restrict to, const uint32_t *restrict from, int count,
			       int shift, float gain, float bias)
{
	for (int x = 0; x < count; x++)
		to[x] = (float)(int)(from[x] >> shift & 0xff) * gain + bias;
}

static void to_floats(const struct frame_job *job, struct pixels from)
{
	const struct tm_rect at = job->picture;

	for (int y = 0; y < at.height; y++) {
		for (int c = 0; c < 3; c++) {
			float *to = (float *)job->dst + (c * job->height + at.y + y) * job->width +
				    at.x;
			const uint8_t *row = from.channels[c] + y * at.width * from.step;

			if (from.step == 1)
				normalise_row(to, row, at.width, 1, job->gain[c], job->bias[c]);
			else if (from.step == 3)
				normalise_row(to, row, at.width, 3, job->gain[c], job->bias[c]);
			else
				normalise_argb_row(to, (const void *)(row - (2 - c)), at.width,
						   16 - 8 * c, job->gain[c], job->bias[c]);
		}
	}
}

/* In 16-bit fixed point, which is faster than floats. The gain is below 1. */
static void quantise_row(int8_t *restrict to, const uint8_t *restrict from, int count, float gain,
			 float bias)
{
	const uint16_t factor = (uint16_t)(gain * 65536);
	const int16_t offset = (int16_t)((bias + 0.5f) * 64);
	int x = 0;

#ifdef __AVX2__
	/* The compiler does not find the saturating pack. */
	for (; x + 32 <= count; x += 32) {
		const __m256i bytes = _mm256_loadu_si256((const void *)(from + x)), zero = { 0 };
		__m256i words[2] = { _mm256_unpacklo_epi8(zero, bytes),
				     _mm256_unpackhi_epi8(zero, bytes) };

		for (int i = 0; i < 2; i++) {
			words[i] = _mm256_mulhi_epu16(words[i],
						      _mm256_set1_epi16((short)(factor / 4)));
			words[i] = _mm256_srai_epi16(
				_mm256_add_epi16(words[i], _mm256_set1_epi16(offset)), 6);
		}
		_mm256_storeu_si256((void *)(to + x), _mm256_packs_epi16(words[0], words[1]));
	}
#endif
	for (; x < count; x++) {
		const uint16_t scaled =
			(uint16_t)((uint32_t)(uint16_t)(from[x] << 6) * factor >> 16);
		const int16_t value = (int16_t)(scaled + offset) >> 6;

		to[x] = (int8_t)MIN(MAX(value, INT8_MIN), INT8_MAX);
	}
}

static void to_bytes(const struct frame_job *job, struct pixels from)
{
	const struct tm_rect at = job->picture;

	for (int y = 0; y < at.height; y++) {
		const int start = y * at.width * from.step;
		static uint8_t row[3 * 4096];

		if (from.step == 4)
			ARGBToRAW(from.channels[2] + start, 0, row, 0, at.width, 1);
		else if (from.step == 1)
			MergeRGBPlane(from.channels[0] + start, 0, from.channels[1] + start, 0,
				      from.channels[2] + start, 0, row, 0, at.width, 1);
		quantise_row((int8_t *)job->dst + 3 * ((at.y + y) * job->width + at.x),
			     from.step == 3 ? from.channels[0] + start : row, 3 * at.width,
			     job->gain[0], job->bias[0]);
	}
}

static void fill_run(const struct frame_job *job, int first, int count)
{
	for (int c = 0; c < (job->to_floats ? 3 : 1); c++) {
		const float value = job->fill * job->gain[c] + job->bias[c];
		float *to = (float *)job->dst + c * job->width * job->height + first;

		if (!job->to_floats)
			memset((char *)job->dst + 3 * first, (int)rintf(value), 3 * (size_t)count);
		for (int x = 0; job->to_floats && x < count; x++)
			to[x] = value;
	}
}

void fill_border(const struct frame_job *job)
{
	const struct tm_rect at = job->picture;
	const int end = (at.y + at.height - 1) * job->width + at.x + at.width;

	fill_run(job, 0, at.y * job->width + at.x);
	for (int y = at.y; at.width < job->width && y < at.y + at.height - 1; y++)
		fill_run(job, y * job->width + at.x + at.width, job->width - at.width);
	fill_run(job, end, job->width * job->height - end);
}

void libyuv_run(void *context)
{
	const struct frame_job *job = context;
	const struct pixels pixels = job->format == TM_PIXEL_NV12 ? from_nv12(job) :
				     job->format == TM_PIXEL_YUYV ? from_yuyv(job) :
								    from_rgb(job);

	fill_border(job);
	(job->to_floats ? to_floats : to_bytes)(job, pixels);
}
