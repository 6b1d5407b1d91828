/* SPDX-License-Identifier: MIT */
/*
 * The vector layer's primitives for 16-bit fixed point:
 *
 *	vec_scale(a, b)			a * b / 2^15, rounded half up; one of them is not -2^15
 *	vec_pair_low(v)			each word's low byte, times 64
 *	vec_pair_rise(v)		its high byte less its low byte, times 64
 *	vec_pair_sum(v, shares)		its two bytes, times two that add up to at most 127
 *	vec_narrow(a, b)		in each lane, the words of a and of b as bytes, saturated
 *	vec_narrow_signed(a, b)		likewise, from -128 to 127; where VEC_HAS_LOOKUP
 *	vec_add_saturated(a, b)	of words; b is positive
 *	vec_max_words(a, b), vec_min_bytes(a, b)
 *	vec_deal_fours(v)		deals its bytes out to the lanes, four at a time
 *	vec_gather_lanes(p, at)		lane k from p + at[k]
 *	vec_gather_halves(p, at)	its halves from p + at[k] and p + at[VEC_LANES + k]
 */
#ifndef LIBTM_CONVERT_FRAME_WORDS_H
#define LIBTM_CONVERT_FRAME_WORDS_H

#include "libtm/convert/vector/types.h"

#define VEC_WORDS (VEC_BYTES / 2)

VEC_INLINE vec_i16 vec_splat_i16(int16_t value)
{
	return (vec_i16){ 0 } + value;
}

VEC_INLINE int64_t load_half_lane(const uint8_t *from)
{
	int64_t bits;

	memcpy(&bits, from, sizeof(bits));
	return bits;
}

#if defined(TMI_BUILD_AVX512) || defined(TMI_BUILD_AVX2)

VEC_INLINE vec_i16 vec_scale(vec_i16 a, vec_i16 b)
{
	return (vec_i16)X86(mulhrs_epi16)((x86_int)a, (x86_int)b);
}

VEC_INLINE vec_i16 vec_pair_sum(vec_u8 pairs, vec_u8 shares)
{
	return (vec_i16)X86(maddubs_epi16)((x86_int)pairs, (x86_int)shares);
}

VEC_INLINE vec_i16 vec_pair_low(vec_u8 pairs)
{
	return vec_pair_sum(pairs, (vec_u8)vec_splat_i16(64));
}

VEC_INLINE vec_i16 vec_pair_rise(vec_u8 pairs)
{
	return (vec_i16)X86(maddubs_epi16)((x86_int)pairs,
					   (x86_int)vec_splat_i16(64 << 8 | (uint8_t)-64));
}

VEC_INLINE vec_u8 vec_narrow(vec_i16 a, vec_i16 b)
{
	return (vec_u8)X86(packus_epi16)((x86_int)a, (x86_int)b);
}

VEC_INLINE vec_u8 vec_narrow_signed(vec_i16 a, vec_i16 b)
{
	return (vec_u8)X86(packs_epi16)((x86_int)a, (x86_int)b);
}

VEC_INLINE vec_i16 vec_add_saturated(vec_i16 a, vec_i16 b)
{
	return (vec_i16)X86(adds_epi16)((x86_int)a, (x86_int)b);
}

VEC_INLINE vec_i16 vec_max_words(vec_i16 a, vec_i16 b)
{
	return (vec_i16)X86(max_epi16)((x86_int)a, (x86_int)b);
}

VEC_INLINE vec_u8 vec_min_bytes(vec_u8 a, vec_u8 b)
{
	return (vec_u8)X86(min_epu8)((x86_int)a, (x86_int)b);
}

VEC_INLINE vec_u8 vec_deal_fours(vec_u8 bytes)
{
#if VEC_BYTES == 64
	return x86_order_4((x86_int)bytes);
#else
	return (vec_u8)_mm256_permutevar8x32_epi32((x86_int)bytes,
						   _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
#endif
}

/* Broadcasts are plain loads, and blends run on any port, where an insertion has only one. */
VEC_INLINE __m256i x86_gather_two_lanes(const uint8_t *row, const uint32_t *at)
{
	return _mm256_blend_epi32(_mm256_castsi128_si256(x86_load_128(row + at[0])),
				  _mm256_broadcastsi128_si256(x86_load_128(row + at[1])), 0xf0);
}

VEC_INLINE __m256i x86_gather_four_halves(const uint8_t *row, const uint32_t *at)
{
	const __m256i a = _mm256_set1_epi64x(load_half_lane(row + at[0]));
	const __m256i b = _mm256_set1_epi64x(load_half_lane(row + at[VEC_LANES]));
	const __m256i c = _mm256_set1_epi64x(load_half_lane(row + at[1]));
	const __m256i d = _mm256_set1_epi64x(load_half_lane(row + at[VEC_LANES + 1]));

	return _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0c), _mm256_blend_epi32(c, d, 0xc0),
				  0xf0);
}

#if VEC_BYTES == 64
#define X86_GATHER(two_lanes, row, at)                                          \
	(vec_u8) _mm512_inserti64x4(_mm512_castsi256_si512(two_lanes(row, at)), \
				    two_lanes(row, (at) + 2), 1)

#else
#define X86_GATHER(two_lanes, row, at) (vec_u8) two_lanes(row, at)
#endif

VEC_INLINE vec_u8 vec_gather_lanes(const uint8_t *row, const uint32_t *at)
{
	return X86_GATHER(x86_gather_two_lanes, row, at);
}

VEC_INLINE vec_u8 vec_gather_halves(const uint8_t *row, const uint32_t *at)
{
	return X86_GATHER(x86_gather_four_halves, row, at);
}

#else

VEC_INLINE vec_u8 vec_deal_fours(vec_u8 bytes)
{
	return bytes;
}

VEC_INLINE vec_i16 vec_pair_low(vec_u8 pairs)
{
	return ((vec_i16)pairs & 0xff) << 6;
}

VEC_INLINE vec_i16 vec_pair_rise(vec_u8 pairs)
{
	return (vec_i16)((vec_u16)pairs >> 8 << 6) - vec_pair_low(pairs);
}

VEC_INLINE vec_u8 vec_gather_lanes(const uint8_t *row, const uint32_t *at)
{
	return vec_load(row + at[0]);
}

VEC_INLINE vec_u8 vec_gather_halves(const uint8_t *row, const uint32_t *at)
{
	return (vec_u8)(vec_u64){ (uint64_t)load_half_lane(row + at[0]),
				  (uint64_t)load_half_lane(row + at[1]) };
}

#ifdef TMI_BUILD_NEON

VEC_INLINE vec_i16 vec_pair_sum(vec_u8 pairs, vec_u8 shares)
{
	const uint8x16_t a = (uint8x16_t)pairs, b = (uint8x16_t)shares;

	return (vec_i16)vpaddq_u16(vmull_u8(vget_low_u8(a), vget_low_u8(b)), vmull_high_u8(a, b));
}

VEC_INLINE vec_i16 vec_scale(vec_i16 a, vec_i16 b)
{
	return (vec_i16)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

VEC_INLINE vec_u8 vec_narrow(vec_i16 a, vec_i16 b)
{
	return (vec_u8)vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b);
}

VEC_INLINE vec_u8 vec_narrow_signed(vec_i16 a, vec_i16 b)
{
	return (vec_u8)vqmovn_high_s16(vqmovn_s16((int16x8_t)a), (int16x8_t)b);
}

VEC_INLINE vec_i16 vec_add_saturated(vec_i16 a, vec_i16 b)
{
	return (vec_i16)vqaddq_s16((int16x8_t)a, (int16x8_t)b);
}

VEC_INLINE vec_i16 vec_max_words(vec_i16 a, vec_i16 b)
{
	return (vec_i16)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}

VEC_INLINE vec_u8 vec_min_bytes(vec_u8 a, vec_u8 b)
{
	return (vec_u8)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

#else

VEC_INLINE vec_i16 vec_pair_sum(vec_u8 pairs, vec_u8 shares)
{
	const vec_u16 a = (vec_u16)pairs, b = (vec_u16)shares;

	return (vec_i16)((a & 0xff) * (b & 0xff) + (a >> 8) * (b >> 8));
}

VEC_INLINE vec_i16 vec_scale(vec_i16 a, vec_i16 b)
{
	int16_t x[VEC_WORDS], y[VEC_WORDS];
	vec_i16 high;

	/* On arrays, compilers see that this is one instruction. */
	memcpy(x, &a, sizeof(x));
	memcpy(y, &b, sizeof(y));
#pragma omp simd
	for (int i = 0; i < VEC_WORDS; i++)
		x[i] = (int16_t)(x[i] * y[i] >> 16);
	memcpy(&high, x, sizeof(high));
	return high + high + (vec_i16)((((vec_u16)a * (vec_u16)b >> 14) + 1) >> 1);
}

VEC_INLINE vec_i16 vec_add_saturated(vec_i16 a, vec_i16 b)
{
	const vec_i16 room = INT16_MAX - b;

	return (vec_i16)vec_select((vec_u8)(a < room), (vec_u8)a, (vec_u8)room) + b;
}

VEC_INLINE vec_i16 vec_max_words(vec_i16 a, vec_i16 b)
{
	return (vec_i16)vec_select((vec_u8)(a > b), (vec_u8)a, (vec_u8)b);
}

VEC_INLINE vec_u8 vec_min_bytes(vec_u8 a, vec_u8 b)
{
	return vec_select((vec_u8)(a < b), a, b);
}

VEC_INLINE vec_u8 vec_narrow(vec_i16 a, vec_i16 b)
{
	a = (a & (a > 0)) | (a > UINT8_MAX);
	b = (b & (b > 0)) | (b > UINT8_MAX);
	return VEC_SHUFFLE(vec_u8, a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

#endif
#endif

/* From a towards b by weight / 2^15. Where they are equal, so is the result. */
VEC_INLINE vec_i16 vec_blend(vec_i16 a, vec_i16 b, vec_i16 weight)
{
	return a + vec_scale(b - a, weight);
}

#endif
