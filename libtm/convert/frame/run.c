// SPDX-License-Identifier: MIT
/* The walk over the picture: which rows to sample, and which to keep. */
#include <string.h>

#include "libtm/convert/frame/frame.h"
#include "libtm/convert/parallel.h"

struct strip {
	/* Two rows that are blended are neighbours, so a row's parity chooses its set of lines. */
	int16_t lines[2][3][TMI_STRIP] __attribute__((aligned(64)));
	uint32_t held[2][TM_MAX_PLANES]; /* the row that is in each set, or UINT32_MAX */
	const uint8_t *planes[TM_MAX_PLANES];
	struct tmi_sampling sampling;
	struct tmi_finishing finishing;
};

/* Where no row is needed twice, the sampler blends them, into the first set of lines. */
static inline void sample_blended(const struct tm_preprocessor *pre, struct strip *strip,
				  unsigned int plane, struct tmi_tap tap, struct tmi_tap next)
{
	const struct tmi_sampler *sampler = &pre->samplers[plane];
	const size_t shift = sampler->row_shift, pitch = sampler->pitch;
	const size_t row = (size_t)tap.first >> shift;
	struct tmi_sampling *job = &strip->sampling;

	job->rows[0] = strip->planes[plane] + row * pitch;
	job->rows[1] = row != (size_t)tap.second >> shift ? job->rows[0] + pitch : NULL;
	job->weight = tap.weight;
	job->ahead[0] = ((next.first >> shift) - row) * pitch;
	job->ahead[1] = ((next.second >> shift) - row) * pitch;
	job->lines = &strip->lines[0][sampler->first_component];
	sampler->sample(sampler, job);
}

static inline void hold_row(const struct tm_preprocessor *pre, struct strip *strip,
			    unsigned int plane, uint32_t row)
{
	const struct tmi_sampler *sampler = &pre->samplers[plane];
	struct tmi_sampling *job = &strip->sampling;

	row >>= sampler->row_shift;
	if (strip->held[row % 2][plane] == row)
		return;
	strip->held[row % 2][plane] = row;
	job->rows[0] = strip->planes[plane] + row * sampler->pitch;
	job->ahead[0] = job->ahead[1] = 2 * sampler->pitch;
	job->lines = &strip->lines[row % 2][sampler->first_component];
	sampler->sample(sampler, job);
}

/* Points the finisher at the lines that hold a tap's rows. */
static inline void choose_lines(const struct tm_preprocessor *pre, struct strip *strip,
				struct tmi_tap tap)
{
	const unsigned int chroma_shift = pre->samplers[1].row_shift;

#pragma GCC unroll 3
	for (size_t i = 0; i < 3; i++) {
		const unsigned int c = pre->colour.sources[i], shift = c ? chroma_shift : 0;
		const unsigned int first = tap.first >> shift & 1, second = tap.second >> shift & 1;

		strip->finishing.lines[0][i] = strip->lines[first][c];
		strip->finishing.lines[1][i] = strip->lines[second][c];
		strip->finishing.weights[i] = (int16_t)(tap.weight * (first ^ second));
	}
}

static void make_strip(const struct tm_preprocessor *pre, struct strip *strip, char *dst,
		       size_t first_row, size_t end_row)
{
	const struct tm_rect *picture = &pre->mapping.picture;
	const struct tmi_output *output = &pre->output;
	const size_t pitch = pre->samplers[0].pitch, start = strip->sampling.start;
	const uintptr_t ahead =
		(uintptr_t)strip->planes[0] + pre->first_byte + start / output->chunk * pre->pace;
	tmi_finish_fn *const finish = output->staged ? tmi_finish_staged : output->finish;
	struct tmi_finishing *job = &strip->finishing;

	job->pace = MIN(pre->pace, TMI_MOST_AHEAD * output->chunk / TMI_WINDOW_BYTES);
	job->count = MIN((size_t)picture->width - start, TMI_STRIP);
	job->channel_step = output->channel_step;
	job->type = pre->dst.type;
	strip->sampling.count = (size_t)align_up(job->count, output->chunk);
	strip->sampling.rows[1] = NULL;
	memset(strip->held, 0xff, sizeof(strip->held));
	choose_lines(pre, strip, (struct tmi_tap){ 0 });
	dst = tmi_pixel_at(output, dst, (size_t)picture->x + start, (size_t)picture->y);
	for (size_t y = first_row; y < end_row; y++) {
		const struct tmi_tap tap = pre->rows[y], next = pre->rows[MIN(y + 1, end_row - 1)];

		if (pre->rows_recur) {
			for (unsigned int plane = 0; plane < pre->sampler_count; plane++) {
				hold_row(pre, strip, plane, tap.first);
				hold_row(pre, strip, plane, tap.second);
			}
			choose_lines(pre, strip, tap);
		} else {
			for (unsigned int plane = 0; plane < pre->sampler_count; plane++)
				sample_blended(pre, strip, plane, tap, next);
		}
		job->ahead[0] = ahead + next.first * pitch;
		job->ahead[1] = ahead + next.second * pitch;
		job->dst = dst + (ptrdiff_t)y * output->row_step;
		finish(&pre->colour, job);
	}
}

void tmi_preprocess(const struct tm_preprocessor *pre, const void *const *buffers, char *dst,
		    unsigned int part, unsigned int parts)
{
	const struct tm_rect *picture = &pre->mapping.picture;
	const size_t first = tmi_part_start((size_t)picture->height, part, parts);
	const size_t end = tmi_part_start((size_t)picture->height, part + 1, parts);
	struct strip strip;

	tmi_output_surround(pre, dst, part, parts);
	if (first == end)
		return;
	for (unsigned int i = 0; i < TM_MAX_PLANES; i++) {
		const struct tm_plane *plane = &pre->src.planes[i];

		strip.planes[i] = (const uint8_t *)buffers[plane->buffer] + plane->offset;
	}
	if (pre->output.unresized) {
		dst = tmi_pixel_at(&pre->output, dst, (size_t)picture->x, (size_t)picture->y);
		pre->output.unresized(pre, strip.planes, dst, first, end);
		return;
	}
	for (size_t x = 0; x < (size_t)picture->width; x += TMI_STRIP) {
		strip.sampling.start = x;
		make_strip(pre, &strip, dst, first, end);
	}
}
