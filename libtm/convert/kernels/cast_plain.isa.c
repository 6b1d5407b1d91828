// SPDX-License-Identifier: MIT
/*
 * Casts without factors, of rows that have at least a chunk. One loop serves every pair of types, and
 * each pair that C has gets a copy of it with the types fixed.
 */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/wide.h"

/* Only for chunks with a value that does not fit `to`, which is TM_I32 or TM_U32. */
static __attribute__((noinline)) void saturate_longs(enum tm_type from, const char *src,
						     enum tm_type to, void *words)
{
	const int64_t low = to == TM_I32 ? INT32_MIN : 0, high = low + UINT32_MAX;

	if (from == TM_I64)
		TMI_MAP(uint32_t, words, int64_t, src, VEC_CHUNK, (uint32_t)MIN(MAX(x, low), high));
	else
		TMI_MAP(uint32_t, words, uint64_t, src, VEC_CHUNK,
			(uint32_t)MIN(x, (uint64_t)high));
}

/*
 * Few processors saturate or convert vectors of 64-bit values well, but most such values are small.
 * False unless these all fit `to`, which is TM_I32 or TM_U32.
 */
VEC_INLINE bool load_if_small(enum tm_type from, const char *src, enum tm_type to, vec_i32 words[4])
{
	const uint64_t bias = from != TM_U64 && to == TM_I32 ? 1ULL << 31 : 0;
	const uint64_t largest = from == TM_U64 && to == TM_I32 ? INT32_MAX : UINT32_MAX;
	union vec_wide longs[4];
	vec_u64 bits = { 0 };

	vec_load_wide(src, longs);
	if (from == TM_F64)
		VEC_EACH_HALF(longs[i].reals[half] += F64_ROUNDER);
	VEC_EACH_HALF(bits |=
		      longs[i].ints[half] + (bias - (from == TM_F64 ? F64_ROUNDER_BITS : 0)));
	VEC_EACH(words[i] = vec_low_words(&longs[i]));
	return !vec_any((vec_u8)(bits & ~largest));
}

VEC_INLINE void cast_longs(enum tm_type from, const char *src, enum tm_type to, char *dst)
{
	const enum tm_type word = to == TM_U32 ? TM_U32 : TM_I32;
	vec_i32 words[4], saturated[4];
	union vec_wide longs[4];

	if (tmi_cast_size(to) == 8) {
		vec_load_wide(src, longs);
		VEC_EACH_HALF({
			const vec_u64 value = longs[i].ints[half], top = -(value >> 63);

			longs[i].ints[half] = to == TM_U64 ? value & ~top :
							     (value | top) & INT64_MAX;
		});
		vec_store_wide(dst, longs);
	} else if (likely(load_if_small(from, src, word, words))) {
		vec_store_ints(to, dst, words);
	} else {
		saturate_longs(from, src, word, saturated);
		vec_store_ints(to, dst, saturated);
	}
}

VEC_INLINE void cast_ints(enum tm_type from, const char *src, enum tm_type to, char *dst)
{
	union vec_wide longs[4];
	vec_i32 words[4];

	vec_load_ints(from == TM_U32 ? TM_I32 : from, src,
		      (ptrdiff_t)(VEC_FLOATS * tmi_cast_size(from)), words);
	if (tmi_type_is_signed(from) && (to == TM_U32 || to == TM_U64))
		VEC_EACH(words[i] &= words[i] > 0);
	if (tmi_cast_size(to) < 8) {
		if (from == TM_U32 && to != TM_BOOL)
			VEC_EACH(words[i] = (words[i] | words[i] >> 31) & INT32_MAX);
		vec_store_ints(to, dst, words);
		return;
	}
	if (from == TM_U32)
		VEC_EACH(longs[i].all_ints =
				 __builtin_convertvector((vec_u32)words[i], vec_two_i64));
	else
		VEC_EACH(longs[i].all_ints = __builtin_convertvector(words[i], vec_two_i64));
	vec_store_wide(dst, longs);
}

/* The two halves are exact, so that only their sum is rounded. */
VEC_INLINE vec_f32 u32_to_f32(vec_u32 value)
{
	return vec_to_f32((vec_i32)(value >> 16)) * 0x1p16f + vec_to_f32((vec_i32)(value & 0xffff));
}

/* From 2^31 on, a value less 2^32 is exact, and has the same 32 bits. */
VEC_INLINE vec_i32 f32_to_u32(vec_f32 value)
{
	const vec_f32 number = vec_clamp((vec_f32)((vec_i32)value & (value > 0)), 0, 0x1p32f);
	const vec_i32 wrap = (value >= 0x1p31f) & (vec_i32)vec_splat_f32(0x1p32f);

	return vec_round(number - (vec_f32)wrap) | (value >= 0x1p32f);
}

VEC_INLINE void bytes_to_f16(const char *src, char *dst)
{
	static const uint32_t places[] = { 0x80008080, 0x80018080, 0x80028080, 0x80038080 };
	const vec_u32 first = (vec_u32)vec_load_lanes((const char *)places, 0);
	const vec_u8 bytes = vec_load(src);
	vec_i32 ints[4];

	VEC_EACH(ints[i] = (vec_i32)vec_lookup(bytes, (vec_u8)(first + ((uint32_t)i << 18))));
	vec_store_lanes(dst, 32, vec_bytes_to_f16(ints[0], ints[1]));
	vec_store_lanes(dst + 16, 32, vec_bytes_to_f16(ints[2], ints[3]));
}

VEC_INLINE void cast_chunk(enum tm_type from, const char *src, enum tm_type to, char *dst)
{
	const ptrdiff_t step = (ptrdiff_t)(VEC_FLOATS * tmi_cast_size(from));
	const bool from_long = from == TM_I64 || from == TM_U64;
	union vec_wide reals[4];
	vec_f32 floats[4];
	vec_i32 words[4];

	if (!tmi_type_is_float(from) && !tmi_type_is_float(to)) {
		if (from_long)
			cast_longs(from, src, to, dst);
		else
			cast_ints(from, src, to, dst);
	} else if (VEC_LANES > 1 && from == TM_U8 && to == TM_F16) {
		bytes_to_f16(src, dst);
	} else if (!tmi_cast_is_wide(from, to, false)) {
		vec_load_floats(from, src, step, floats);
		vec_store_floats(to, dst, floats);
	} else if (from == TM_F32 && to == TM_U32) {
		vec_load_floats(TM_F32, src, step, floats);
		VEC_EACH(words[i] = f32_to_u32(floats[i]));
		vec_store_ints(TM_I32, dst, words);
	} else if (from == TM_U32 && to == TM_F32) {
		VEC_EACH(floats[i] = u32_to_f32((vec_u32)vec_load(src + i * step)));
		vec_store_floats(TM_F32, dst, floats);
	} else if (from_long && to == TM_F32 && likely(load_if_small(from, src, TM_I32, words))) {
		VEC_EACH(floats[i] = vec_to_f32(words[i]));
		vec_store_floats(TM_F32, dst, floats);
	} else if (from == TM_F64 && to >= TM_I8 && to <= TM_I32 &&
		   likely(load_if_small(from, src, TM_I32, words))) {
		vec_store_ints(to, dst, words);
	} else {
		vec_load_reals(from, src, step, to != TM_F64, reals);
		vec_store_reals(to, dst, reals);
	}
}

/* The last chunk of each row steps back to end where the row does. */
#define DEFINE_LOOP(name, from_type, to_type, statement)                                    \
	static void name(const struct tmi_cast *cast, const char *src_row, char *dst_row)   \
	{                                                                                   \
		const enum tm_type from = from_type, to = to_type;                          \
		const size_t cols = cast->cols;                                             \
                                                                                            \
		for (size_t rows = cast->rows;;                                             \
		     src_row += cast->src_row, dst_row += cast->dst_row) {                  \
			for_each_block(at, cols, VEC_CHUNK)                                 \
			{                                                                   \
				const char *const src = src_row + at * tmi_cast_size(from); \
				char *const dst = dst_row + at * tmi_cast_size(to);         \
                                                                                            \
				statement;                                                  \
			}                                                                   \
			if (likely(!--rows))                                                \
				break;                                                      \
		}                                                                           \
	}

DEFINE_LOOP(any_pair, cast->from, cast->to, cast_chunk(from, src, to, dst))

/* Integers of under 32 bits have no need of 32-bit lanes, and compilers do well by them. */
#define SHORT_BOOL uint8_t, 0, 1
#define SHORT_I8 int8_t, INT8_MIN, INT8_MAX
#define SHORT_U8 uint8_t, 0, UINT8_MAX
#define SHORT_I16 int16_t, INT16_MIN, INT16_MAX
#define SHORT_U16 uint16_t, 0, UINT16_MAX

#define CAST_SHORTS(...) CAST_SHORTS_OF(__VA_ARGS__)
#define CAST_SHORTS_OF(in, in_low, in_high, out, out_low, out_high)                  \
	TMI_MAP(out, dst, in, src, VEC_CHUNK, ({                                     \
			const in floored = MAX(x, (in)MAX(in_low, out_low));         \
			const in clamped = MIN(floored, (in)MIN(in_high, out_high)); \
                                                                                     \
			(out)(to == TM_BOOL ? x != 0 : clamped);                     \
		}))

#define DEFINE_SHORTS(from, to) \
	DEFINE_LOOP(from##_to_##to, TM_##from, TM_##to, CAST_SHORTS(SHORT_##from, SHORT_##to))
#define DEFINE_PAIR(a, b) DEFINE_LOOP(a##_to_##b, TM_##a, TM_##b, cast_chunk(from, src, to, dst))
#define LIST_PAIR(from, to) [TM_##from][TM_##to] = from##_to_##to,

/* clang-format off */
#define BOTH_WAYS(f, a, b) f(a, b) f(b, a)
#define WITH_BYTES(f, a) BOTH_WAYS(f, a, BOOL) BOTH_WAYS(f, a, I8) BOTH_WAYS(f, a, U8)
#define WITH_SHORTS(f, a) WITH_BYTES(f, a) BOTH_WAYS(f, a, I16) BOTH_WAYS(f, a, U16)
#define WITH_WORDS(f, a) WITH_SHORTS(f, a) BOTH_WAYS(f, a, I32) BOTH_WAYS(f, a, U32)
#define WITH_LONGS(f, a) WITH_WORDS(f, a) BOTH_WAYS(f, a, I64) BOTH_WAYS(f, a, U64)
#define EACH_SHORT_PAIR(f) \
	BOTH_WAYS(f, I8, BOOL) BOTH_WAYS(f, U8, BOOL) BOTH_WAYS(f, U8, I8) \
	WITH_BYTES(f, I16) WITH_BYTES(f, U16) BOTH_WAYS(f, U16, I16)
#ifndef TMI_SMALL_CODE
#define EACH_OTHER_PAIR(f) \
	WITH_SHORTS(f, I32) WITH_SHORTS(f, U32) BOTH_WAYS(f, U32, I32) \
	WITH_WORDS(f, I64) WITH_WORDS(f, U64) BOTH_WAYS(f, U64, I64) \
	WITH_LONGS(f, F32) WITH_LONGS(f, F64) BOTH_WAYS(f, F64, F32) \
	BOTH_WAYS(f, F16, F32) BOTH_WAYS(f, F16, F64) BOTH_WAYS(f, BF16, F32) f(U8, F16)
#else
#define EACH_OTHER_PAIR(f)
#endif
/* clang-format on */

EACH_SHORT_PAIR(DEFINE_SHORTS)
EACH_OTHER_PAIR(DEFINE_PAIR)

tmi_cast_fn *TMI_ISA_NAME(tmi_choose_plain_cast)(const struct tmi_cast *cast)
{
	static tmi_cast_fn *const loops[TMI_TYPE_COUNT][TMI_TYPE_COUNT] = { EACH_SHORT_PAIR(
		LIST_PAIR) EACH_OTHER_PAIR(LIST_PAIR) };

	return loops[cast->from][cast->to] ?: any_pair;
}
