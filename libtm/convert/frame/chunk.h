/* SPDX-License-Identifier: MIT */
/* From a chunk's words to the tensor: mixing its components into channels, and storing them. */
#ifndef LIBTM_CONVERT_FRAME_CHUNK_H
#define LIBTM_CONVERT_FRAME_CHUNK_H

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

/* For a table that is the same in each lane. Compilers would rebuild one lane's in every loop. */
#define IN_EACH_LANE(...)                                          \
	{                                                          \
		__VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__ \
	}

/* What is used most is copied to where stores cannot alias it, so that it stays in registers. */
struct constants {
	const struct tmi_channel *channels;
	vec_i16 factors[3][3];
	vec_u8 flip;
	int shift;
	ptrdiff_t channel_step;
	enum tm_type type; /* for TMI_STORE_ANY */
	bool is_paired; /* the first half of a chunk has the even columns, and the second the odd */
};

VEC_INLINE bool makes_bytes(enum tmi_store store)
{
	return store == TMI_STORE_BYTES || store == TMI_STORE_BYTES_INTERLEAVED;
}

VEC_INLINE void load_constants(enum tmi_mix mix, enum tmi_store store,
			       const struct tmi_colour *colour, struct constants *k)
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
	k->is_paired = false;
	/* With no gain folded in, Y's product is the same in each channel. */
	if (mix == TMI_MIX_YUV && !makes_bytes(store))
		k->factors[1][1] = k->factors[2][1] = k->factors[0][1];
}

/* The lookup that takes a byte from each half of a lane in turn. */
VEC_INLINE vec_u8 halves_in_turn(void)
{
	static const char order[] =
		IN_EACH_LANE(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);

	return vec_load(order);
}

/* Unsigned, as a sum may wrap on its way into range. Y is last, so that pairs share the rest. */
VEC_INLINE vec_i16 mix_channel(enum tmi_mix mix, const struct constants *k, const vec_i16 lines[3],
			       size_t c, vec_u16 sum)
{
	VEC_UNROLL
	for (size_t n = 0; n < 3; n++) {
		const size_t i = (n + 2) % 3;

		if (i == c || mix == TMI_MIX_GREY || (mix == TMI_MIX_YUV && (i == 1 || c == 1)))
			sum += (vec_u16)vec_scale(lines[i], k->factors[c][i]);
	}
	return (vec_i16)sum;
}

VEC_INLINE vec_u8 channel_bytes(enum tmi_mix mix, const struct constants *k, vec_i16 lines[2][3],
				size_t c)
{
	const vec_u16 bias = SPLAT(vec_u16, k->channels[c].bias);
	const vec_u8 bytes = vec_narrow(mix_channel(mix, k, lines[0], c, bias) >> k->shift,
					mix_channel(mix, k, lines[1], c, bias) >> k->shift);

	if (mix == TMI_MIX_NONE)
		return bytes ^ k->flip;
	return vec_min_bytes(bytes, SPLAT(vec_u8, k->channels[c].span)) +
	       SPLAT(vec_u8, k->channels[c].low);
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
				vec_add_saturated(mix_channel(mix, k, lines[i], c, (vec_u16){ 0 }),
						  SPLAT(vec_i16, channel->bias)),
				SPLAT(vec_i16, channel->low));
	}
	if (k->is_paired) {
		const vec_u8 even = (vec_u8)words[0], odd = (vec_u8)words[1];

		words[0] = (vec_i16)vec_zip(even, odd, 2, false);
		words[1] = (vec_i16)vec_zip(even, odd, 2, true);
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

VEC_INLINE vec_u8 in_order(const struct constants *k, vec_u8 bytes)
{
	return k->is_paired ? vec_lookup(bytes, halves_in_turn()) : bytes;
}

VEC_INLINE void store_interleaved(const struct constants *k, char *to, const vec_u8 channels[3])
{
#ifdef TMI_BUILD_NEON
	vst3q_u8((uint8_t *)to,
		 (uint8x16x3_t){ { in_order(k, channels[0]), in_order(k, channels[1]),
				   in_order(k, channels[2]) } });
#else
	/* Each byte goes to the place that it has in one of three lanes, and is picked from there. */
	static const char places[3][TMI_WIDEST_VECTOR] = {
		IN_EACH_LANE(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5),
		IN_EACH_LANE(5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10),
		IN_EACH_LANE(10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15),
	};
	static const uint8_t thirds[VEC_LANE_BYTES + 2] = {
		[0] = 0xff, [3] = 0xff, [6] = 0xff, [9] = 0xff, [12] = 0xff, [15] = 0xff
	};
	vec_u8 placed[3], masks[3];

	VEC_UNROLL
	for (size_t c = 0; c < 3; c++) {
		const vec_u8 index = vec_load(places[c]);

		placed[c] = vec_lookup(channels[c],
				       k->is_paired ? vec_lookup(halves_in_turn(), index) : index);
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
		store_interleaved(k, row + 3 * column, bytes);
	} else if (store == TMI_STORE_BYTES) {
		EACH_CHANNEL(mix, vec_store(to + (ptrdiff_t)c * k->channel_step,
					    in_order(k, channel_bytes(mix, k, lines, c))));
	} else {
		EACH_CHANNEL(mix, store_floats(mix, store, k, lines, c, type,
					       to + (ptrdiff_t)c * k->channel_step));
	}
}

#endif
