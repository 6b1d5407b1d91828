/* SPDX-License-Identifier: MIT */
/* The primitives of vector.h for any little-endian processor, without intrinsics. */
#ifndef LIBTM_CONVERT_VECTOR_BASELINE_H
#define LIBTM_CONVERT_VECTOR_BASELINE_H

#include "libtm/convert/vector/one_lane.h"

#define VEC_HAS_F16 0
#define VEC_HAS_LOOKUP 0 /* it works, a byte at a time */

VEC_INLINE vec_u8 vec_lookup(vec_u8 table, vec_u8 index)
{
	vec_u8 found = { 0 };

	for (int i = 0; i < VEC_BYTES; i++)
		found[i] = table[index[i] % VEC_BYTES];
	return found & (vec_u8)(index < VEC_BYTES);
}

/* Each element is repeated until it fills 32 bits, and then shifted down. */
VEC_INLINE vec_i32 baseline_widen(const void *from, size_t size, bool is_signed)
{
	const int shift = 32 - 8 * (int)size;
	uint64_t bits = 0;
	vec_u8 value;

	memcpy(&bits, from, size * VEC_FLOATS);
	value = (vec_u8)(vec_u64){ bits };
	if (size == 1)
		value = vec_zip(value, value, 1, false);
	value = vec_zip(value, value, 2, false);
	return is_signed ? (vec_i32)value >> shift : (vec_i32)((vec_u32)value >> shift);
}

VEC_INLINE vec_i32 vec_load_8(const void *from, bool is_signed)
{
	return baseline_widen(from, 1, is_signed);
}

VEC_INLINE vec_i32 vec_load_16(const void *from, bool is_signed)
{
	return baseline_widen(from, 2, is_signed);
}

VEC_INLINE vec_u8 baseline_saturate(vec_i32 value, int32_t low, int32_t high)
{
	value = (vec_i32)vec_select((vec_u8)(value < low), (vec_u8)vec_splat_i32(low),
				    (vec_u8)value);
	return vec_select((vec_u8)(value > high), (vec_u8)vec_splat_i32(high), (vec_u8)value);
}

VEC_INLINE vec_u8 baseline_pack(const vec_i32 v[2], int32_t low, int32_t high)
{
	return VEC_SHUFFLE(vec_u16, baseline_saturate(v[0], low, high),
			   baseline_saturate(v[1], low, high), 0, 2, 4, 6, 8, 10, 12, 14);
}

VEC_INLINE vec_u8 vec_pack_16(const vec_i32 v[2], bool is_signed)
{
	return baseline_pack(v, is_signed ? INT16_MIN : 0, is_signed ? INT16_MAX : UINT16_MAX);
}

VEC_INLINE vec_u8 vec_pack_8(const vec_i32 v[4], bool is_signed)
{
	const int32_t low = is_signed ? INT8_MIN : 0, high = low + UINT8_MAX;

	return VEC_SHUFFLE(vec_u8, baseline_pack(v, low, high), baseline_pack(v + 2, low, high), 0,
			   2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

VEC_INLINE vec_f32 vec_clamp(vec_f32 value, float low, float high)
{
	value = (vec_f32)vec_select((vec_u8)(value < low), (vec_u8)vec_splat_f32(low),
				    (vec_u8)value);
	return (vec_f32)vec_select((vec_u8)(value > high), (vec_u8)vec_splat_f32(high),
				   (vec_u8)value);
}

VEC_INLINE vec_f64 vec_clamp_f64(vec_f64 value, double low, double high)
{
	value = (vec_f64)vec_select((vec_u8)(value < low), (vec_u8)(vec_f64){ low, low },
				    (vec_u8)value);
	return (vec_f64)vec_select((vec_u8)(value > high), (vec_u8)(vec_f64){ high, high },
				   (vec_u8)value);
}

VEC_INLINE vec_i32 vec_round(vec_f32 value)
{
	/* Adding 2^23 pushes the fraction out. Anything that large has none to begin with. */
	const vec_i32 limit = (vec_i32)vec_splat_f32(0x1p23f), bits = (vec_i32)value;
	const vec_f32 push = (vec_f32)(((bits & INT32_MAX) < limit) & (limit | (bits & INT32_MIN)));

	return __builtin_convertvector(value + push - push, vec_i32);
}

VEC_INLINE vec_i32 vec_round_saturated(vec_f32 value)
{
	const vec_f32 number = (vec_f32)((vec_i32)value & vec_is_number(value));

	return vec_round(vec_clamp(number, -0x1p31f, 0x1.fffffep30f)) |
	       ((value >= 0x1p31f) & INT32_MAX);
}

#endif
