/* SPDX-License-Identifier: GPL-2.0-only */
/* Goes before a NAME.isa.c, so that its AVX-512 build runs on AVX2. The emulation is SIMDe's. */
#ifndef TESTS_AVX512_EMULATION_H
#define TESTS_AVX512_EMULATION_H

#define TMI_INTRINSICS_SUPPLIED
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks these. Each works element by element, so it is its AVX2 form on two halves. */
static inline __m512i emulated_join(__m256i low, __m256i high)
{
	return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

#define HALF_512(value, which) _mm512_extracti64x4_epi64((__m512i)(value), which)
#define HALF_256(value, which) _mm256_extracti128_si256(value, which)
#define HALF_128(value, which) _mm_srli_si128(value, 8 * (which))
#define BY_HALVES(name, type, half, value)                          \
	emulated_join((__m256i)_mm256_##name((type)half(value, 0)), \
		      (__m256i)_mm256_##name((type)half(value, 1)))

#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi16_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_epi32
#undef _mm512_cvtps_ph
#undef _mm512_stream_si512

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define _mm512_cvtepi8_epi32(value) BY_HALVES(cvtepi8_epi32, __m128i, HALF_128, value)
#define _mm512_cvtepu8_epi32(value) BY_HALVES(cvtepu8_epi32, __m128i, HALF_128, value)
#define _mm512_cvtepi16_epi32(value) BY_HALVES(cvtepi16_epi32, __m128i, HALF_256, value)
#define _mm512_cvtepu16_epi32(value) BY_HALVES(cvtepu16_epi32, __m128i, HALF_256, value)
#define _mm512_cvtph_ps(value) BY_HALVES(cvtph_ps, __m128i, HALF_256, value)
#define _mm512_cvtps_epi32(value) BY_HALVES(cvtps_epi32, __m256, HALF_512, value)
#define _mm512_cvtps_ph(value, mode)                                        \
	_mm256_set_m128i(_mm256_cvtps_ph((__m256)HALF_512(value, 1), mode), \
			 _mm256_cvtps_ph((__m256)HALF_512(value, 0), mode))
#define _mm512_stream_si512(to, value) \
	((uintptr_t)(to) % 64 ? __builtin_trap() : _mm512_storeu_si512(to, value))
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
