// SPDX-License-Identifier: MIT
/* RGB that keeps its size needs no lines. These give the bits of a sampler and a finisher. */
#include "libtm/convert/frame/frame.h"
#include "libtm/convert/frame/words.h"

#define LANE_PIXELS 4

/* Both sides have three bytes to a pixel in one order, so a row is a plain run of bytes. */
static void scale_bytes(const struct tm_preprocessor *pre, const uint8_t *src, char *dst,
			size_t rows)
{
	static const char order[] = { 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15 };
	const size_t length = 3 * (size_t)pre->mapping.picture.width, group = (size_t)3 * VEC_BYTES;
	const vec_u8 flip = (vec_u8){ 0 } + pre->colour.flip;
	const size_t pitch = pre->samplers[0].pitch;
	const ptrdiff_t row_step = pre->output.row_step;
	const int shift = pre->colour.shift;
	const vec_u8 in_turn = vec_load_lanes(order, 0);
	vec_i16 factors[6], biases[6]; /* for the even and the odd bytes of three vectors */

	for (size_t at = 0; at < group; at++) {
		const struct tmi_channel *channel = &pre->colour.channels[at % 3];
		const size_t half = at / VEC_BYTES * 2 + at % 2, word = at % VEC_BYTES / 2;

		factors[half][word] = (int16_t)channel->factors[at % 3].bits[0];
		biases[half][word] = (int16_t)channel->bias.bits[0];
	}
	for (ptrdiff_t y = 0; y < (ptrdiff_t)rows; y++) {
		const uint8_t *from = src + (size_t)y * pitch;
		char *to = dst + y * row_step;

		for (size_t x = 0; x < length; x += group) {
			VEC_UNROLL
			for (size_t i = 0; i < 3; i++) {
				const size_t at = MIN(x, length - group) + i * VEC_BYTES;
				const vec_u8 bytes = vec_load(from + at);
				vec_i16 words[2];

				VEC_UNROLL
				for (size_t half = 0; half < 2; half++) {
					words[half] = vec_pair_sum(
						bytes, (vec_u8)vec_splat_i16(
							       1 << (TMI_LINE_BITS + 8 * half)));
					words[half] =
						vec_scale(words[half], factors[2 * i + half]) +
						biases[2 * i + half];
				}
				vec_store(to + at, vec_lookup(vec_narrow(words[0] >> shift,
									 words[1] >> shift),
							      in_turn) ^
							   flip);
			}
		}
	}
}

/* Each lane's lookup widens a channel of four pixels, as 256 times their values. */
static void split_into_floats(const struct tm_preprocessor *pre, const uint8_t *src, char *dst,
			      size_t rows)
{
	const struct tmi_sampler *sampler = &pre->samplers[0];
	const size_t width = (size_t)pre->mapping.picture.width, step = sampler->layout[0].step;
	const ptrdiff_t lane_step = (ptrdiff_t)(LANE_PIXELS * step),
			channel_step = pre->output.channel_step;
	/* A chunk's last vector is loaded from this much earlier, so that it ends with the chunk. */
	const uint8_t back = (uint8_t)(VEC_LANE_BYTES - lane_step);
	const float ratio = 256 >> TMI_LINE_BITS;
	vec_f32 means[3], gains[3];
	vec_u8 indices[3];

	for (size_t c = 0; c < 3; c++) {
		for (size_t at = 0; at < VEC_BYTES; at++)
			indices[c][at] =
				at % 4 != 1 ?
					0x80 :
					(uint8_t)(at / 4 % LANE_PIXELS * step +
						  sampler->layout[pre->colour.sources[c]].first);
		means[c] = (vec_f32)vec_load(pre->colour.channels[c].mean.bits) * ratio;
		gains[c] = (vec_f32)vec_load(pre->colour.channels[c].gain.bits) / ratio;
	}
	for (ptrdiff_t y = 0; y < (ptrdiff_t)rows; y++) {
		const char *row = (const char *)src + (size_t)y * sampler->pitch;
		char *to = dst + y * pre->output.row_step;

		for (size_t x = 0; x < width; x += VEC_BYTES) {
			const size_t first = MIN(x, width - VEC_BYTES);
			vec_u8 pixels[4];
			vec_f32 reals[4];

			VEC_EACH(pixels[i] = vec_load_lanes(row + (first + i * VEC_FLOATS) * step -
								    (i == 3 ? back : 0),
							    lane_step));
			VEC_UNROLL
			for (ptrdiff_t c = 0; c < 3; c++) {
				VEC_EACH(reals[i] = vec_to_f32((vec_i32)vec_lookup(
						 pixels[i],
						 i == 3 ? indices[c] + back : indices[c])));
				VEC_EACH(reals[i] = (reals[i] - means[c]) * gains[c]);
				vec_store_floats(TM_F32,
						 to + c * channel_step + first * sizeof(float),
						 reals);
			}
		}
	}
}

const struct tmi_unresized TMI_ISA_NAME(tmi_unresized) = {
	.scale_bytes = VEC_HAS_LOOKUP ? scale_bytes : NULL,
	.split_into_floats = VEC_HAS_LOOKUP ? split_into_floats : NULL,
};
