/* SPDX-License-Identifier: MIT */
/* The primitives of vector.h for arm64. */
#ifndef LIBTM_CONVERT_VECTOR_NEON_H
#define LIBTM_CONVERT_VECTOR_NEON_H

#include <arm_neon.h>

#include "libtm/convert/vector/one_lane.h"

#define VEC_HAS_F16 1
#define VEC_HAS_LOOKUP 1

VEC_INLINE vec_u8 vec_lookup(vec_u8 table, vec_u8 index)
{
	return (vec_u8)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)index);
}

VEC_INLINE vec_i32 vec_load_8(const void *from, bool is_signed)
{
	uint32_t word;
	uint32x2_t bytes;

	memcpy(&word, from, sizeof(word));
	bytes = vdup_n_u32(word);
	if (is_signed)
		return (vec_i32)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)bytes)));
	return (vec_i32)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)bytes)));
}

VEC_INLINE vec_i32 vec_load_16(const void *from, bool is_signed)
{
	const uint8x8_t bytes = vld1_u8(from);

	return is_signed ? (vec_i32)vmovl_s16((int16x4_t)bytes) :
			   (vec_i32)vmovl_u16((uint16x4_t)bytes);
}

VEC_INLINE vec_u8 vec_pack_16(const vec_i32 v[2], bool is_signed)
{
	const int32x4_t a = (int32x4_t)v[0], b = (int32x4_t)v[1];

	return is_signed ? (vec_u8)vqmovn_high_s32(vqmovn_s32(a), b) :
			   (vec_u8)vqmovun_high_s32(vqmovun_s32(a), b);
}

VEC_INLINE vec_u8 vec_pack_8(const vec_i32 v[4], bool is_signed)
{
	const int16x8_t a = (int16x8_t)vec_pack_16(v, true),
			b = (int16x8_t)vec_pack_16(v + 2, true);

	return is_signed ? (vec_u8)vqmovn_high_s16(vqmovn_s16(a), b) :
			   (vec_u8)vqmovun_high_s16(vqmovun_s16(a), b);
}

VEC_INLINE vec_f32 vec_clamp(vec_f32 value, float low, float high)
{
	return (vec_f32)vminq_f32(vmaxq_f32((float32x4_t)value, vdupq_n_f32(low)),
				  vdupq_n_f32(high));
}

VEC_INLINE vec_f64 vec_clamp_f64(vec_f64 value, double low, double high)
{
	return (vec_f64)vminq_f64(vmaxq_f64((float64x2_t)value, vdupq_n_f64(low)),
				  vdupq_n_f64(high));
}

VEC_INLINE vec_i32 vec_round(vec_f32 value)
{
	return (vec_i32)vcvtnq_s32_f32((float32x4_t)value);
}

VEC_INLINE vec_i32 vec_round_saturated(vec_f32 value)
{
	return vec_round(value);
}

VEC_INLINE vec_f32 vec_load_f16(const void *from)
{
	return (vec_f32)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

VEC_INLINE void vec_store_f16(void *to, vec_f32 value)
{
	vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)value)));
}

#endif
