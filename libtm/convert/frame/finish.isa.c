// SPDX-License-Identifier: MIT
/* Finishers: from lines to a row of the tensor. */
#include "libtm/convert/frame/frame.h"
#include "libtm/convert/frame/words.h"

/* Runs a statement for each channel, which it knows as `c`. */
#define EACH_CHANNEL(mix, ...)                                         \
	do {                                                           \
		const size_t channels = (mix) == TMI_MIX_GREY ? 1 : 3; \
                                                                       \
		VEC_UNROLL                                             \
		for (size_t c = 0; c < channels; c++)                  \
			__VA_ARGS__;                                   \
	} while (0)

#define SPLAT(type, splat) ((type)vec_load((splat).bits))

/* What is used most is copied to where stores cannot alias it, so that it stays in registers. */
struct constants {
	const struct tmi_channel *channels;
	vec_i16 factors[3][3];
	vec_u8 flip;
	int shift;
	ptrdiff_t channel_step;
	enum tm_type type;
};

VEC_INLINE bool makes_bytes(enum tmi_store store)
{
	return store == TMI_STORE_BYTES || store == TMI_STORE_BYTES_INTERLEAVED;
}

VEC_INLINE void load_constants(const struct tmi_colour *colour, const struct tmi_finishing *job,
			       struct constants *k)
{
	VEC_UNROLL
	for (size_t c = 0; c < 3; c++) {
		VEC_UNROLL
		for (size_t i = 0; i < 3; i++)
			k->factors[c][i] = SPLAT(vec_i16, colour->channels[c].factors[i]);
	}
	k->channels = colour->channels;
	k->flip = (vec_u8){ 0 } + colour->flip;
	k->shift = colour->shift;
	k->channel_step = job->channel_step;
	k->type = job->type;
}

/* Without its bias. Unsigned, as a sum may wrap on its way into range. */
VEC_INLINE vec_u16 mix_channel(enum tmi_mix mix, const struct constants *k, const vec_i16 lines[3],
			       size_t c)
{
	vec_u16 sum = { 0 };

	VEC_UNROLL
	for (size_t i = 0; i < 3; i++)
		if (i == c || mix == TMI_MIX_GREY || (mix == TMI_MIX_YUV && (i == 1 || c == 1)))
			sum += (vec_u16)vec_scale(lines[i], k->factors[c][i]);
	return sum;
}

VEC_INLINE vec_u8 channel_bytes(enum tmi_mix mix, const struct constants *k, vec_i16 lines[2][3],
				size_t c)
{
	const vec_u16 bias = SPLAT(vec_u16, k->channels[c].bias);
	const vec_u8 bytes =
		vec_narrow((vec_i16)(mix_channel(mix, k, lines[0], c) + bias) >> k->shift,
			   (vec_i16)(mix_channel(mix, k, lines[1], c) + bias) >> k->shift);

	if (mix == TMI_MIX_NONE)
		return bytes ^ k->flip;
	return vec_clamp_bytes(bytes, SPLAT(vec_u8, k->channels[c].low),
			       SPLAT(vec_u8, k->channels[c].high)) ^
	       k->flip;
}

VEC_INLINE void store_floats(enum tmi_mix mix, enum tmi_store store, const struct constants *k,
			     vec_i16 lines[2][3], size_t c, enum tm_type type, char *to)
{
	const struct tmi_channel *channel = &k->channels[c];
	const vec_u8 upper = (vec_u8)vec_splat_i16(mix == TMI_MIX_NONE ? 0 : TMI_WORD_ORIGIN_BITS);
	vec_i16 words[2] = { lines[0][c], lines[1][c] };
	vec_f32 reals[4];

	if (mix != TMI_MIX_NONE) {
		VEC_UNROLL
		for (size_t i = 0; i < 2; i++)
			words[i] = vec_max_words(
				vec_add_saturated((vec_i16)mix_channel(mix, k, lines[i], c),
						  SPLAT(vec_i16, channel->bias)),
				SPLAT(vec_i16, channel->low));
	}
	VEC_EACH(reals[i] = (vec_f32)vec_zip((vec_u8)words[i / 2], upper, 2, i % 2));
	if (mix == TMI_MIX_NONE)
		VEC_EACH(reals[i] = vec_to_f32((vec_i32)reals[i]));
	VEC_EACH(reals[i] = (reals[i] - SPLAT(vec_f32, channel->mean)) *
			    SPLAT(vec_f32, channel->gain));
	if (store == TMI_STORE_ANY)
		VEC_EACH(reals[i] += SPLAT(vec_f32, channel->zero_point));
	vec_store_floats(type, to, reals);
}

VEC_INLINE void store_interleaved(char *to, const vec_u8 channels[3])
{
#ifdef TMI_BUILD_NEON
	vst3q_u8((uint8_t *)to, (uint8x16x3_t){ { channels[0], channels[1], channels[2] } });
#else
	/* Each byte goes to the place that it has in one of three lanes, and is picked from there. */
	static const char places[3][VEC_LANE_BYTES] = {
		{ 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5 },
		{ 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10 },
		{ 10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15 },
	};
	static const uint8_t thirds[VEC_LANE_BYTES + 2] = {
		[0] = 0xff, [3] = 0xff, [6] = 0xff, [9] = 0xff, [12] = 0xff, [15] = 0xff
	};
	vec_u8 placed[3], masks[3];

	VEC_UNROLL
	for (size_t c = 0; c < 3; c++) {
		placed[c] = vec_lookup(channels[c], vec_load_lanes(places[c], 0));
		masks[c] = vec_load_lanes((const char *)thirds + c, 0);
	}
	VEC_UNROLL
	for (size_t i = 0; i < 3; i++)
		vec_store_lanes(to + i * VEC_LANE_BYTES, (ptrdiff_t)3 * VEC_LANE_BYTES,
				vec_select(masks[i], placed[0],
					   vec_select(masks[(i + 2) % 3], placed[1], placed[2])));
#endif
}

/* `row` is where column 0 goes. */
VEC_INLINE void finish_chunk(enum tmi_mix mix, enum tmi_store store, const struct constants *k,
			     vec_i16 lines[2][3], char *row, ptrdiff_t column)
{
	const enum tm_type type = makes_bytes(store)	 ? TM_U8 :
				  store == TMI_STORE_F32 ? TM_F32 :
				  store == TMI_STORE_F16 ? TM_F16 :
							   k->type;
	char *to = row + column * (type == TM_F32 ? 4 : type <= TM_U8 ? 1 : 2);
	vec_u8 bytes[3];

	if (store == TMI_STORE_BYTES_INTERLEAVED) {
		EACH_CHANNEL(mix, bytes[c] = channel_bytes(mix, k, lines, c));
		store_interleaved(row + 3 * column, bytes);
	} else if (store == TMI_STORE_BYTES) {
		EACH_CHANNEL(mix, vec_store(to + (ptrdiff_t)c * k->channel_step,
					    channel_bytes(mix, k, lines, c)));
	} else {
		EACH_CHANNEL(mix, store_floats(mix, store, k, lines, c, type,
					       to + (ptrdiff_t)c * k->channel_step));
	}
}

VEC_INLINE void finish_row(enum tmi_mix mix, enum tmi_store store, bool blends,
			   const struct tmi_colour *colour, const struct tmi_finishing *job)
{
	const ptrdiff_t count = (ptrdiff_t)job->count;
	const int16_t *first[3], *second[3];
	char *const dst = job->dst;
	struct constants k;
	vec_i16 weights[3];

	load_constants(colour, job, &k);
	/* With no gain folded in, Y's product is the same in each channel. */
	if (mix == TMI_MIX_YUV && !makes_bytes(store))
		k.factors[1][1] = k.factors[2][1] = k.factors[0][1];
	VEC_UNROLL
	for (size_t i = 0; i < 3; i++) {
		first[i] = job->lines[0][i];
		second[i] = job->lines[1][i];
		weights[i] = vec_splat_i16(job->weights[i]);
	}
	for (ptrdiff_t x = 0; x < count; x += VEC_BYTES) {
		vec_i16 lines[2][3];

		VEC_UNROLL
		for (size_t n = 0; n < 6; n++) {
			const size_t half = n / 3, i = n % 3, at = (size_t)x + half * VEC_WORDS;

			lines[half][i] = (vec_i16)vec_load(first[i] + at);
			if (blends)
				lines[half][i] = vec_blend(lines[half][i],
							   (vec_i16)vec_load(second[i] + at),
							   weights[i]);
		}
		finish_chunk(mix, store, &k, lines, dst, MIN(x, count - VEC_BYTES));
	}
}

VEC_INLINE void finish(enum tmi_mix mix, enum tmi_store store, const struct tmi_colour *colour,
		       const struct tmi_finishing *job)
{
	if (store == TMI_STORE_ANY || job->weights[0] | job->weights[1] | job->weights[2])
		finish_row(mix, store, true, colour, job);
	else
		finish_row(mix, store, false, colour, job);
}

#define DEFINE_FINISHER(mix, store)                                         \
	static void finish_##mix##_##store(const struct tmi_colour *colour, \
					   const struct tmi_finishing *job) \
	{                                                                   \
		finish(TMI_MIX_##mix, TMI_STORE_##store, colour, job);      \
	}
#define LIST_FINISHER(mix, store) [TMI_MIX_##mix][TMI_STORE_##store] = finish_##mix##_##store,

/* clang-format off */
#define EACH_PLANAR(apply, mix) apply(mix, BYTES) apply(mix, F32) apply(mix, F16) apply(mix, ANY)
#if VEC_HAS_LOOKUP
#define EACH_INTERLEAVED(apply) apply(NONE, BYTES_INTERLEAVED) apply(YUV, BYTES_INTERLEAVED)
#else
#define EACH_INTERLEAVED(apply)
#endif
#define EACH_FINISHER(apply) \
	EACH_PLANAR(apply, NONE) EACH_PLANAR(apply, YUV) EACH_PLANAR(apply, GREY) \
	apply(RANGE, BYTES) apply(RANGE, ANY) EACH_INTERLEAVED(apply)

EACH_FINISHER(DEFINE_FINISHER)

const struct tmi_finishers TMI_ISA_NAME(tmi_finishers) = {
	VEC_BYTES, { EACH_FINISHER(LIST_FINISHER) }
};
/* clang-format on */
