/* SPDX-License-Identifier: MIT */
/*
 * The vector layer, for files called NAME.isa.c. Arithmetic is the compiler's, on the types below.
 * Each instruction set adds these primitives, in which a "lane" is 16 bytes of a vector:
 *
 *	vec_zip(a, b, size, high)	in each lane, alternates the elements of a half of a and b
 *	vec_lookup(table, index)	in each lane, table[index], or 0 for an index of 0x80
 *	vec_even_words(a, b)		the 32-bit words 0, 2, 4... of a, and then of b
 *	vec_select(mask, a, b)		a where a byte of the mask is all ones, b where it is zero
 *	vec_join_lanes(p, offset)	lane k from p[k] + offset
 *	vec_store_lanes(p, step, v)	lane k to p + k * step
 *	vec_transpose_lanes(v)		swaps lane k of v[i] with lane i of v[k]
 *	vec_stream(p, v)		an aligned store past the caches; vec_stream_end() orders it
 *	vec_load_8(p, is_signed)	VEC_FLOATS integers, widened to 32 bits
 *	vec_load_16(p, is_signed)
 *	vec_pack_8(v, is_signed)	four vectors of 32-bit integers as one, saturated
 *	vec_pack_16(v, is_signed)	two likewise
 *	vec_clamp(x, low, high)		x is not NaN
 *	vec_clamp_f64(x, low, high)
 *	vec_any(v)			whether any bit is set
 *	vec_round(x)			to the nearest integer, ties to even; x fits 32 bits
 *	vec_round_saturated(x)		the same for any x; NaN is 0
 *	vec_load_f16(p), vec_store_f16(p, x)	where VEC_HAS_F16
 *
 * `size`, `high` and `is_signed` are constants. Only vec_stream() needs an aligned pointer.
 */
#ifndef LIBTM_CONVERT_VECTOR_VECTOR_H
#define LIBTM_CONVERT_VECTOR_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* TMI_NARROWER_NAME() is the same thing in the build with vectors half as wide, if there is one. */
#if defined(TMI_BUILD_AVX512)
#define VEC_BYTES 64
#define TMI_ISA_NAME(name) name##_avx512
#define TMI_NARROWER_NAME(name) name##_avx2
#elif defined(TMI_BUILD_AVX2)
#define VEC_BYTES 32
#define TMI_ISA_NAME(name) name##_avx2
#define TMI_NARROWER_NAME(name) name##_baseline
#elif defined(TMI_BUILD_NEON)
#define VEC_BYTES 16
#define TMI_ISA_NAME(name) name##_neon
#else
#define VEC_BYTES 16
#define TMI_ISA_NAME(name) name##_baseline
#endif

#define VEC_LANE_BYTES 16
#define VEC_LANES (VEC_BYTES / VEC_LANE_BYTES)
#define VEC_FLOATS (VEC_BYTES / 4)

#define VEC_INLINE static inline __attribute__((always_inline))
/* Goes before a loop over an array of vectors, which can then stay in registers. */
#if defined(TMI_SMALL_CODE)
#define VEC_UNROLL
#elif defined(__clang__)
#define VEC_UNROLL _Pragma("clang loop unroll(full)")
#else
#define VEC_UNROLL _Pragma("GCC unroll 16")
#endif

typedef uint8_t vec_u8 __attribute__((vector_size(VEC_BYTES)));
typedef int16_t vec_i16 __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vec_u16 __attribute__((vector_size(VEC_BYTES)));
typedef int32_t vec_i32 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VEC_BYTES)));
typedef float vec_f32 __attribute__((vector_size(VEC_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VEC_BYTES)));

typedef uint8_t vec_unaligned __attribute__((vector_size(VEC_BYTES), aligned(1), may_alias));

VEC_INLINE vec_u8 vec_load(const void *from)
{
	return *(const vec_unaligned *)from;
}

VEC_INLINE void vec_store(void *to, vec_u8 value)
{
	*(vec_unaligned *)to = value;
}

VEC_INLINE vec_i32 vec_splat_i32(int32_t value)
{
	return (vec_i32){ 0 } + value;
}

VEC_INLINE vec_f32 vec_splat_f32(float value)
{
	return value - (vec_f32){ 0 }; /* adding would lose the sign of -0 */
}

VEC_INLINE vec_f32 vec_to_f32(vec_i32 value)
{
	return __builtin_convertvector(value, vec_f32);
}

VEC_INLINE vec_i32 vec_is_number(vec_f32 value)
{
	return value == value; /* NOLINT(misc-redundant-expression): false for NaN */
}

#if defined(TMI_BUILD_AVX512) || defined(TMI_BUILD_AVX2)
#include "libtm/convert/vector/x86.h"
#elif defined(TMI_BUILD_NEON)
#include "libtm/convert/vector/neon.h"
#else
#include "libtm/convert/vector/baseline.h"
#endif

VEC_INLINE vec_u8 vec_load_lanes(const char *from, ptrdiff_t step)
{
	const char *lanes[VEC_LANES];

	VEC_UNROLL
	for (ptrdiff_t lane = 0; lane < VEC_LANES; lane++)
		lanes[lane] = from + lane * step;
	return vec_join_lanes(lanes, 0);
}

/* `mask` is the result of a comparison. */
VEC_INLINE vec_i32 vec_select_i32(vec_i32 mask, vec_i32 a, vec_i32 b)
{
	return (vec_i32)vec_select((vec_u8)mask, (vec_u8)a, (vec_u8)b);
}

VEC_INLINE vec_i32 vec_clamp_i32(vec_i32 value, int32_t low, int32_t high)
{
	value = vec_select_i32(value < low, vec_splat_i32(low), value);
	return vec_select_i32(value > high, vec_splat_i32(high), value);
}

#endif
