/* SPDX-License-Identifier: MIT */
/* The primitives of vector.h for AVX2 and AVX-512. */
#ifndef LIBTM_CONVERT_VECTOR_X86_H
#define LIBTM_CONVERT_VECTOR_X86_H

/* Tests supply the intrinsics in plain C, to check AVX-512 on processors that lack it. */
#ifndef TMI_INTRINSICS_SUPPLIED
#include <immintrin.h>
#endif

#define VEC_HAS_F16 1
#define VEC_HAS_LOOKUP 1 /* it is one instruction */
#define VEC_HAS_STREAM 1

VEC_INLINE __m128i x86_load_128(const void *from)
{
	return _mm_loadu_si128(from);
}

#if VEC_BYTES == 64
#define X86(name) _mm512_##name
typedef __m512i x86_int;
typedef __m512 x86_float;
typedef __m512d x86_double;
typedef __m256i x86_half;
#define x86_load_quarter x86_load_128

VEC_INLINE vec_u8 vec_select(vec_u8 mask, vec_u8 a, vec_u8 b)
{
	return (mask & a) | (~mask & b);
}

VEC_INLINE bool vec_any(vec_u8 value)
{
	return _mm512_test_epi32_mask((__m512i)value, (__m512i)value);
}

VEC_INLINE vec_u8 vec_join_lanes(const char *const from[VEC_LANES], ptrdiff_t offset)
{
	__m512i value = _mm512_castsi128_si512(x86_load_128(from[0] + offset));

	value = _mm512_inserti32x4(value, x86_load_128(from[1] + offset), 1);
	value = _mm512_inserti32x4(value, x86_load_128(from[2] + offset), 2);
	return (vec_u8)_mm512_inserti32x4(value, x86_load_128(from[3] + offset), 3);
}

VEC_INLINE void vec_store_lanes(char *to, ptrdiff_t step, vec_u8 value)
{
	_mm_storeu_si128((void *)to, _mm512_castsi512_si128((__m512i)value));
	_mm_storeu_si128((void *)(to + step), _mm512_extracti32x4_epi32((__m512i)value, 1));
	_mm_storeu_si128((void *)(to + 2 * step), _mm512_extracti32x4_epi32((__m512i)value, 2));
	_mm_storeu_si128((void *)(to + 3 * step), _mm512_extracti32x4_epi32((__m512i)value, 3));
}

VEC_INLINE void vec_stream(void *to, vec_u8 value)
{
	_mm512_stream_si512(to, (__m512i)value);
}

VEC_INLINE void vec_transpose_lanes(vec_u8 v[VEC_LANES])
{
	const __m512i low01 = _mm512_shuffle_i32x4((__m512i)v[0], (__m512i)v[1], 0x44);
	const __m512i high01 = _mm512_shuffle_i32x4((__m512i)v[0], (__m512i)v[1], 0xee);
	const __m512i low23 = _mm512_shuffle_i32x4((__m512i)v[2], (__m512i)v[3], 0x44);
	const __m512i high23 = _mm512_shuffle_i32x4((__m512i)v[2], (__m512i)v[3], 0xee);

	v[0] = (vec_u8)_mm512_shuffle_i32x4(low01, low23, 0x88);
	v[1] = (vec_u8)_mm512_shuffle_i32x4(low01, low23, 0xdd);
	v[2] = (vec_u8)_mm512_shuffle_i32x4(high01, high23, 0x88);
	v[3] = (vec_u8)_mm512_shuffle_i32x4(high01, high23, 0xdd);
}

/* Packing works lane by lane. These two put the packed words of 4 or of 2 vectors in order. */
VEC_INLINE vec_u8 x86_order_4(x86_int packed)
{
	const vec_i32 order = { 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15 };

	return (vec_u8)_mm512_permutexvar_epi32((__m512i)order, packed);
}

VEC_INLINE vec_u8 x86_order_2(x86_int packed)
{
	const vec_i32 order = { 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15 };

	return (vec_u8)_mm512_permutexvar_epi32((__m512i)order, packed);
}
#else
#define X86(name) _mm256_##name
typedef __m256i x86_int;
typedef __m256 x86_float;
typedef __m256d x86_double;
typedef __m128i x86_half;
#define x86_load_quarter _mm_loadl_epi64

VEC_INLINE vec_u8 vec_select(vec_u8 mask, vec_u8 a, vec_u8 b)
{
	return (vec_u8)_mm256_blendv_epi8((__m256i)b, (__m256i)a, (__m256i)mask);
}

VEC_INLINE bool vec_any(vec_u8 value)
{
	return !_mm256_testz_si256((__m256i)value, (__m256i)value);
}

VEC_INLINE vec_u8 vec_join_lanes(const char *const from[VEC_LANES], ptrdiff_t offset)
{
	return (vec_u8)_mm256_inserti128_si256(
		_mm256_castsi128_si256(x86_load_128(from[0] + offset)),
		x86_load_128(from[1] + offset), 1);
}

VEC_INLINE void vec_store_lanes(char *to, ptrdiff_t step, vec_u8 value)
{
	_mm_storeu_si128((void *)to, _mm256_castsi256_si128((__m256i)value));
	_mm_storeu_si128((void *)(to + step), _mm256_extracti128_si256((__m256i)value, 1));
}

VEC_INLINE void vec_stream(void *to, vec_u8 value)
{
	_mm256_stream_si256(to, (__m256i)value);
}

VEC_INLINE void vec_transpose_lanes(vec_u8 v[VEC_LANES])
{
	const __m256i a = (__m256i)v[0], b = (__m256i)v[1];

	v[0] = (vec_u8)_mm256_permute2x128_si256(a, b, 0x20);
	v[1] = (vec_u8)_mm256_permute2x128_si256(a, b, 0x31);
}

VEC_INLINE vec_u8 x86_order_4(x86_int packed)
{
	return (vec_u8)_mm256_permutevar8x32_epi32(packed,
						   _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

VEC_INLINE vec_u8 x86_order_2(x86_int packed)
{
	return (vec_u8)_mm256_permute4x64_epi64(packed, 0xd8);
}
#endif

VEC_INLINE void vec_stream_end(void)
{
	_mm_sfence();
}

VEC_INLINE x86_half x86_load_half(const void *from)
{
	x86_half half;

	memcpy(&half, from, sizeof(half));
	return half;
}

VEC_INLINE vec_u8 vec_zip(vec_u8 a, vec_u8 b, size_t size, bool high)
{
	const x86_int x = (x86_int)a, y = (x86_int)b;

	switch (size) {
	case 1:
		return (vec_u8)(high ? X86(unpackhi_epi8)(x, y) : X86(unpacklo_epi8)(x, y));
	case 2:
		return (vec_u8)(high ? X86(unpackhi_epi16)(x, y) : X86(unpacklo_epi16)(x, y));
	case 4:
		return (vec_u8)(high ? X86(unpackhi_epi32)(x, y) : X86(unpacklo_epi32)(x, y));
	default:
		return (vec_u8)(high ? X86(unpackhi_epi64)(x, y) : X86(unpacklo_epi64)(x, y));
	}
}

VEC_INLINE vec_u8 vec_even_words(vec_u8 a, vec_u8 b)
{
	return x86_order_2((x86_int)X86(shuffle_ps)((x86_float)a, (x86_float)b, 0x88));
}

VEC_INLINE vec_u8 vec_lookup(vec_u8 table, vec_u8 index)
{
	return (vec_u8)X86(shuffle_epi8)((x86_int)table, (x86_int)index);
}

VEC_INLINE vec_i32 vec_load_8(const void *from, bool is_signed)
{
	const __m128i bytes = x86_load_quarter(from);

	return (vec_i32)(is_signed ? X86(cvtepi8_epi32)(bytes) : X86(cvtepu8_epi32)(bytes));
}

VEC_INLINE vec_i32 vec_load_16(const void *from, bool is_signed)
{
	const x86_half words = x86_load_half(from);

	return (vec_i32)(is_signed ? X86(cvtepi16_epi32)(words) : X86(cvtepu16_epi32)(words));
}

VEC_INLINE vec_u8 vec_pack_8(const vec_i32 v[4], bool is_signed)
{
	const x86_int low = X86(packs_epi32)((x86_int)v[0], (x86_int)v[1]);
	const x86_int high = X86(packs_epi32)((x86_int)v[2], (x86_int)v[3]);

	return x86_order_4(is_signed ? X86(packs_epi16)(low, high) : X86(packus_epi16)(low, high));
}

VEC_INLINE vec_u8 vec_pack_16(const vec_i32 v[2], bool is_signed)
{
	const x86_int a = (x86_int)v[0], b = (x86_int)v[1];

	return x86_order_2(is_signed ? X86(packs_epi32)(a, b) : X86(packus_epi32)(a, b));
}

VEC_INLINE vec_f32 vec_clamp(vec_f32 value, float low, float high)
{
	return (vec_f32)X86(min_ps)(X86(max_ps)((x86_float)value, X86(set1_ps)(low)),
				    X86(set1_ps)(high));
}

VEC_INLINE vec_f64 vec_clamp_f64(vec_f64 value, double low, double high)
{
	return (vec_f64)X86(min_pd)(X86(max_pd)((x86_double)value, X86(set1_pd)(low)),
				    X86(set1_pd)(high));
}

VEC_INLINE vec_i32 vec_round(vec_f32 value)
{
	return (vec_i32)X86(cvtps_epi32)((x86_float)value);
}

/* Whatever does not fit is rounded to INT32_MIN. */
VEC_INLINE vec_i32 vec_round_saturated(vec_f32 value)
{
	return (vec_round(value) ^ (value >= 0x1p31f)) & vec_is_number(value);
}

VEC_INLINE vec_f32 vec_load_f16(const void *from)
{
	return (vec_f32)X86(cvtph_ps)(x86_load_half(from));
}

VEC_INLINE void vec_store_f16(void *to, vec_f32 value)
{
	const x86_half half = X86(cvtps_ph)((x86_float)value, _MM_FROUND_TO_NEAREST_INT);

	memcpy(to, &half, sizeof(half));
}

#endif
