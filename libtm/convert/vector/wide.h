/* SPDX-License-Identifier: MIT */
/* Loads and stores by way of f64, and of the types that types.h lacks. */
#ifndef LIBTM_CONVERT_VECTOR_WIDE_H
#define LIBTM_CONVERT_VECTOR_WIDE_H

#include "libtm/convert/vector/types.h"

#define VEC_WIDE_BYTES ((ptrdiff_t)2 * VEC_BYTES)

typedef float vec_half_f32 __attribute__((vector_size(VEC_BYTES / 2)));
typedef double vec_two_f64 __attribute__((vector_size(VEC_WIDE_BYTES)));
typedef int64_t vec_two_i64 __attribute__((vector_size(VEC_WIDE_BYTES)));

/* VEC_FLOATS elements of 64 bits. Compilers convert them well as one, and do the rest in halves. */
union vec_wide {
	vec_two_f64 all_reals;
	vec_two_i64 all_ints;
	vec_f64 reals[2];
	vec_u64 ints[2];
};

/* Runs a statement for each half of each of a chunk's four, which it knows as `i` and `half`. */
#define VEC_EACH_HALF(...)                                 \
	VEC_EACH({                                         \
		VEC_UNROLL                                 \
		for (ptrdiff_t half = 0; half < 2; half++) \
			__VA_ARGS__;                       \
	})

/* Added to this, a number below 2^51 is rounded to an integer, and left in the low bits. */
#define F64_ROUNDER 0x1.8p52
#define F64_ROUNDER_BITS 0x4338000000000000ULL

/* Volatile, since compilers would load each vector again for each use. */
VEC_INLINE void vec_load_wide(const char *from, union vec_wide v[4])
{
	VEC_EACH_HALF(v[i].ints[half] =
			      (vec_u64)((const volatile vec_unaligned *)from)[2 * i + half]);
}

VEC_INLINE void vec_store_wide(char *to, const union vec_wide v[4])
{
	VEC_EACH_HALF(vec_store(to + (2 * i + half) * VEC_BYTES, (vec_u8)v[i].ints[half]));
}

VEC_INLINE vec_i32 vec_low_words(const union vec_wide *v)
{
	return (vec_i32)vec_even_words((vec_u8)v->ints[0], (vec_u8)v->ints[1]);
}

/*
 * Rounding twice can break a tie the wrong way. So a first rounding, which drops the bits of `mask`,
 * goes to the odd neighbour, and that keeps the fact that bits were lost.
 */
VEC_INLINE vec_u64 vec_round_to_odd(vec_u64 bits, vec_u64 mask)
{
	return (bits | ((bits & mask) + mask)) & ~mask;
}

/* Each word becomes the fraction of an f64. Only the last addition rounds. */
VEC_INLINE vec_f64 vec_long_to_f64(vec_u64 value, bool is_signed)
{
	const vec_f64 high =
		(vec_f64)(value >> 32 ^ (0x45300000ULL << 32 | (uint64_t)is_signed << 31));
	const vec_f64 low = (vec_f64)((value & UINT32_MAX) | 0x43300000ULL << 32);

	return high - (is_signed ? 0x1p84 + 0x1p63 + 0x1p52 : 0x1p84 + 0x1p52) + low;
}

/* The same, for a value that will be rounded again. */
VEC_INLINE vec_f64 vec_long_to_odd_f64(vec_u64 value, bool is_signed)
{
	const vec_u64 excess = (value + (is_signed ? 1ULL << 52 : 0)) >> 53;

	return vec_long_to_f64(vec_round_to_odd(value, (vec_u64)((vec_i32)excess > 0) & 0xfff),
			       is_signed);
}

/* NaN is 0. */
VEC_INLINE vec_f64 vec_saturate_f64(vec_f64 value, double low, double high)
{
	/* NOLINTNEXTLINE(misc-redundant-expression): false for NaN */
	return vec_clamp_f64((vec_f64)((vec_u64)value & (vec_u64)(value == value)), low, high);
}

/* Rounds to a multiple of 2^32, and then what is left of it to an integer. */
VEC_INLINE vec_u64 vec_f64_to_long(vec_f64 value, bool is_signed)
{
	const double limit = is_signed ? 0x1p63 : 0x1p64, rounder = F64_ROUNDER * 0x1p32;
	const vec_f64 number = vec_saturate_f64(value, is_signed ? -limit : 0, limit);
	const vec_f64 high = number + rounder, low = number - (high - (rounder + F64_ROUNDER));

	return ((vec_u64)high << 32) + ((vec_u64)low - F64_ROUNDER_BITS) +
	       (vec_u64)(value >= limit);
}

/* Of any type. `will_round` says that they are on their way to a narrower float. */
VEC_INLINE void vec_load_reals(enum tm_type type, const char *from, ptrdiff_t step, bool will_round,
			       union vec_wide v[4])
{
	vec_f32 floats[4];
	vec_i32 ints[4];

	if (type == TM_F64) {
		vec_load_wide(from, v);
	} else if (type == TM_I64 || type == TM_U64) {
		vec_load_wide(from, v);
		if (will_round)
			VEC_EACH_HALF(v[i].reals[half] =
					      vec_long_to_odd_f64(v[i].ints[half], type == TM_I64));
		else
			VEC_EACH_HALF(v[i].reals[half] =
					      vec_long_to_f64(v[i].ints[half], type == TM_I64));
	} else if (type >= TM_F16 && type <= TM_F8E5M2) {
		vec_load_floats(type, from, step, floats);
		VEC_EACH(v[i].all_reals = __builtin_convertvector(floats[i], vec_two_f64));
	} else {
		vec_load_ints(type == TM_U32 ? TM_I32 : type, from, step, ints);
		if (type == TM_U32)
			VEC_EACH(ints[i] ^= INT32_MIN);
		VEC_EACH(v[i].all_reals = __builtin_convertvector(ints[i], vec_two_f64));
		if (type == TM_U32)
			VEC_EACH_HALF(v[i].reals[half] += 0x1p31);
	}
}

/* To any type. Rounds once, to the nearest with ties to even, and integers saturate. Uses up `v`. */
VEC_INLINE void vec_store_reals(enum tm_type type, char *to, union vec_wide v[4])
{
	const double lowest = type == TM_U32 ? 0 : INT32_MIN;
	vec_f32 floats[4];
	vec_i32 ints[4];

	if (type == TM_F64) {
		vec_store_wide(to, v);
	} else if (type == TM_I64 || type == TM_U64) {
		VEC_EACH_HALF(v[i].ints[half] = vec_f64_to_long(v[i].reals[half], type == TM_I64));
		vec_store_wide(to, v);
	} else if (type == TM_F32) {
		VEC_EACH_HALF({
			const vec_half_f32 some =
				__builtin_convertvector(v[i].reals[half], vec_half_f32);

			memcpy(to + (2 * i + half) * VEC_BYTES / 2, &some, sizeof(some));
		});
	} else if (type >= TM_F16 && type <= TM_F8E5M2) {
		/* 13 bits of fraction are enough for f16, and few enough for bf16's subnormals. */
		VEC_EACH_HALF(v[i].ints[half] = vec_round_to_odd(
				      v[i].ints[half], (vec_u64){ 0 } + ((1ULL << 39) - 1)));
		VEC_EACH(floats[i] = __builtin_convertvector(v[i].all_reals, vec_f32));
		vec_store_floats(type, to, floats);
	} else {
		if (type == TM_BOOL)
			VEC_EACH_HALF(v[i].ints[half] = (vec_u64)(v[i].reals[half] != 0));
		else
			VEC_EACH_HALF(v[i].reals[half] = vec_saturate_f64(v[i].reals[half], lowest,
									  lowest + UINT32_MAX) +
							 F64_ROUNDER);
		VEC_EACH(ints[i] = vec_low_words(&v[i]));
		vec_store_ints(type, to, ints);
	}
}

#endif
