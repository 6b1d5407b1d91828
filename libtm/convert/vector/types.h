/* SPDX-License-Identifier: MIT */
/*
 * Loads and stores of each type, a chunk at a time. A chunk is VEC_CHUNK elements in four vectors
 * of 32 bits an element. Where `type` is a constant, only its own code remains.
 *
 * The 64-bit types and TM_U32 are in wide.h, and 4-bit elements take a byte each.
 */
#ifndef LIBTM_CONVERT_VECTOR_TYPES_H
#define LIBTM_CONVERT_VECTOR_TYPES_H

#include <libtm/desc.h>

#include "libtm/convert/vector/vector.h"

#define VEC_CHUNK ((size_t)4 * VEC_FLOATS)

/* Runs a statement for each vector of a chunk, which it knows as `i`. */
#define VEC_EACH(...)                             \
	do {                                      \
		VEC_UNROLL                        \
		for (ptrdiff_t i = 0; i < 4; i++) \
			__VA_ARGS__;              \
	} while (0)

#define F32_INFINITY 0x7f800000
#define F32_QUIET 0x00400000

/* A float with fewer exponent bits than f32. */
struct small_float {
	int bits, fraction_bits, bias;
	int32_t overflow; /* the code after the largest number: infinity, or NaN if there is none */
};

#define SMALL_F16 ((struct small_float){ 16, 10, 15, 0x7c00 })
#define SMALL_E5M2 ((struct small_float){ 8, 2, 15, 0x7c })
#define SMALL_E4M3 ((struct small_float){ 8, 3, 7, 0x7f })

VEC_INLINE vec_f32 vec_power_of_two(int exponent)
{
	return (vec_f32)vec_splat_i32((127 + exponent) << 23);
}

VEC_INLINE vec_f32 vec_from_small_float(vec_i32 code, struct small_float kind)
{
	const vec_i32 magnitude = code & ((1 << (kind.bits - 1)) - 1);
	const vec_i32 shifted = magnitude << (23 - kind.fraction_bits);
	const vec_f32 subnormal =
		vec_to_f32(magnitude) * vec_power_of_two(1 - kind.bias - kind.fraction_bits);
	vec_i32 bits = shifted + ((127 - kind.bias) << 23);

	bits = vec_select_i32(magnitude < (1 << kind.fraction_bits), (vec_i32)subnormal, bits);
	bits |= ((magnitude >= kind.overflow) & F32_INFINITY) |
		((magnitude > kind.overflow) & F32_QUIET);
	return (vec_f32)((vec_u32)bits | (vec_u32)(code ^ magnitude) << (32 - kind.bits));
}

/* Drops `shift` bits, to the nearest with ties to even. */
VEC_INLINE vec_i32 vec_round_off(vec_u32 bits, int shift)
{
	return (vec_i32)((bits + ((1u << (shift - 1)) - 1) + (bits >> shift & 1)) >> shift);
}

VEC_INLINE vec_i32 vec_to_small_float(vec_f32 value, struct small_float kind)
{
	const int shift = 23 - kind.fraction_bits;
	const vec_i32 magnitude = (vec_i32)value & INT32_MAX;
	/* Added to this, a subnormal is rounded by the processor and left in the low bits. */
	const vec_f32 anchor = vec_power_of_two(1 - kind.bias + shift);
	const vec_i32 subnormal = (vec_i32)((vec_f32)magnitude + anchor) - (vec_i32)anchor;
	const vec_i32 payload = (magnitude | F32_QUIET) >> shift & ((1 << kind.fraction_bits) - 1);
	vec_i32 code = vec_round_off((vec_u32)magnitude - ((127 - kind.bias) << 23), shift);

	code = vec_select_i32(magnitude < (128 - kind.bias) << 23, subnormal, code);
	code = vec_select_i32(code > kind.overflow, vec_splat_i32(kind.overflow), code);
	code |= (magnitude > F32_INFINITY) & payload;
	return code | (vec_i32)((vec_u32)((vec_i32)value ^ magnitude) >> (32 - kind.bits));
}

VEC_INLINE vec_i32 vec_to_bf16(vec_f32 value)
{
	return vec_select_i32(vec_is_number(value), vec_round_off((vec_u32)value, 16),
			      (vec_i32)(((vec_u32)value | F32_QUIET) >> 16));
}

#if !VEC_HAS_F16
VEC_INLINE vec_f32 vec_load_f16(const void *from)
{
	return vec_from_small_float(vec_load_16(from, false), SMALL_F16);
}

VEC_INLINE void vec_store_f16(void *to, vec_f32 value)
{
	const vec_i32 codes[2] = { vec_to_small_float(value, SMALL_F16) };
	const vec_u8 packed = vec_pack_16(codes, false);

	memcpy(to, &packed, VEC_BYTES / 2);
}
#endif

/*
 * Converting to f16 is slow on x86, and bytes need no rounding. The upper half of 2^16 times one,
 * moved up by three bits, is its f16. Each lane of the result takes four from `a`, then `b`.
 */
VEC_INLINE vec_u8 vec_bytes_to_f16(vec_i32 a, vec_i32 b)
{
	static const char order[] = { 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15 };
	const vec_u32 halves = (vec_u32)vec_to_f32(a) >> 16 | (vec_u32)vec_to_f32(b);

	return (vec_u8)((vec_u16)vec_lookup((vec_u8)halves, vec_load_lanes(order, 0)) << 3);
}

/* To an integer, with NaN as 0. It stops at 2^30, where adding a zero point cannot overflow. */
VEC_INLINE vec_i32 vec_round_small(vec_f32 value)
{
	return vec_round(
		vec_clamp((vec_f32)((vec_i32)value & vec_is_number(value)), -0x1p30f, 0x1p30f));
}

/* Vector i comes from `from + i * step`. */
VEC_INLINE void vec_load_ints(enum tm_type type, const char *from, ptrdiff_t step, vec_i32 v[4])
{
	if (type == TM_U8 || type == TM_U4)
		VEC_EACH(v[i] = vec_load_8(from + i * step, false));
	else if (type == TM_I8 || type == TM_I4)
		VEC_EACH(v[i] = vec_load_8(from + i * step, true));
	else if (type == TM_I32)
		VEC_EACH(v[i] = (vec_i32)vec_load(from + i * step));
	else if (type == TM_BOOL)
		VEC_EACH(v[i] = -(vec_load_8(from + i * step, false) > 0));
	else if (type == TM_I16)
		VEC_EACH(v[i] = vec_load_16(from + i * step, true));
	else
		VEC_EACH(v[i] = vec_load_16(from + i * step, false));
}

/* Of any type, integers too. */
VEC_INLINE void vec_load_floats(enum tm_type type, const char *from, ptrdiff_t step, vec_f32 v[4])
{
	vec_i32 ints[4];

	if (type < TM_F16 || type > TM_F8E5M2) {
		vec_load_ints(type, from, step, ints);
		VEC_EACH(v[i] = vec_to_f32(ints[i]));
	} else if (type == TM_F32) {
		VEC_EACH(v[i] = (vec_f32)vec_load(from + i * step));
	} else if (type == TM_F16) {
		VEC_EACH(v[i] = vec_load_f16(from + i * step));
	} else if (type == TM_BF16) {
		VEC_EACH(v[i] = (vec_f32)((vec_u32)vec_load_16(from + i * step, false) << 16));
	} else if (type == TM_F8E4M3) {
		VEC_EACH(v[i] = vec_from_small_float(vec_load_8(from + i * step, false),
						     SMALL_E4M3));
	} else {
		VEC_EACH(v[i] = vec_from_small_float(vec_load_8(from + i * step, false),
						     SMALL_E5M2));
	}
}

VEC_INLINE void vec_store_16(char *to, const vec_i32 v[4], bool is_signed)
{
	vec_store(to, vec_pack_16(v, is_signed));
	vec_store(to + VEC_BYTES, vec_pack_16(v + 2, is_signed));
}

/* Saturates. */
VEC_INLINE void vec_store_ints(enum tm_type type, char *to, const vec_i32 v[4])
{
	vec_u8 bytes;

	switch (type) {
	case TM_BOOL:
		vec_store(to, (vec_u8)(vec_pack_8(v, true) != 0) & 1);
		break;
	case TM_I4:
		bytes = vec_pack_8(v, true) ^ 0x80;
		bytes = vec_select((vec_u8)(bytes < 0x78), (vec_u8){ 0 } + 0x78, bytes);
		vec_store(to,
			  vec_select((vec_u8)(bytes > 0x87), (vec_u8){ 0 } + 0x87, bytes) ^ 0x80);
		break;
	case TM_U4:
		bytes = vec_pack_8(v, false);
		vec_store(to, (bytes | (vec_u8)(bytes > 15)) & 15);
		break;
	case TM_I8:
		vec_store(to, vec_pack_8(v, true));
		break;
	case TM_U8:
		vec_store(to, vec_pack_8(v, false));
		break;
	case TM_I16:
		vec_store_16(to, v, true);
		break;
	case TM_U16:
		vec_store_16(to, v, false);
		break;
	default:
		VEC_EACH(vec_store(to + i * VEC_BYTES, (vec_u8)v[i]));
	}
}

/* To any type. Rounds to the nearest with ties to even, and integers saturate. */
VEC_INLINE void vec_store_floats(enum tm_type type, char *to, const vec_f32 v[4])
{
	vec_i32 ints[4];

	switch (type) {
	case TM_F32:
		VEC_EACH(vec_store(to + i * VEC_BYTES, (vec_u8)v[i]));
		break;
	case TM_F16:
		VEC_EACH(vec_store_f16(to + i * VEC_BYTES / 2, v[i]));
		break;
	case TM_BF16:
		VEC_EACH(ints[i] = vec_to_bf16(v[i]));
		vec_store_ints(TM_U16, to, ints);
		break;
	case TM_F8E4M3:
		VEC_EACH(ints[i] = vec_to_small_float(v[i], SMALL_E4M3));
		vec_store_ints(TM_U8, to, ints);
		break;
	case TM_F8E5M2:
		VEC_EACH(ints[i] = vec_to_small_float(v[i], SMALL_E5M2));
		vec_store_ints(TM_U8, to, ints);
		break;
	case TM_BOOL:
		VEC_EACH(ints[i] = -(v[i] != 0));
		vec_store_ints(TM_U8, to, ints);
		break;
	default:
		VEC_EACH(ints[i] = vec_round_saturated(v[i]));
		vec_store_ints(type, to, ints);
	}
}

#endif
