/* SPDX-License-Identifier: MIT */
/* The primitives of vector.h that compilers do well by themselves on 16-byte vectors. */
#ifndef LIBTM_CONVERT_VECTOR_ONE_LANE_H
#define LIBTM_CONVERT_VECTOR_ONE_LANE_H

#define VEC_HAS_STREAM 0

#ifdef __clang__
#define VEC_SHUFFLE(type, a, b, ...) \
	((vec_u8)__builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__))
#else
#define VEC_SHUFFLE(type, a, b, ...) \
	((vec_u8)__builtin_shuffle((type)(a), (type)(b), (type){ __VA_ARGS__ }))
#endif

VEC_INLINE vec_u8 vec_zip(vec_u8 a, vec_u8 b, size_t size, bool high)
{
	switch (size) {
	case 1:
		if (high)
			return VEC_SHUFFLE(vec_u8, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
					   29, 14, 30, 15, 31);
		return VEC_SHUFFLE(vec_u8, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7,
				   23);
	case 2:
		return high ? VEC_SHUFFLE(vec_u16, a, b, 4, 12, 5, 13, 6, 14, 7, 15) :
			      VEC_SHUFFLE(vec_u16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
	case 4:
		return high ? VEC_SHUFFLE(vec_u32, a, b, 2, 6, 3, 7) :
			      VEC_SHUFFLE(vec_u32, a, b, 0, 4, 1, 5);
	default:
		return high ? VEC_SHUFFLE(vec_u64, a, b, 1, 3) : VEC_SHUFFLE(vec_u64, a, b, 0, 2);
	}
}

VEC_INLINE vec_u8 vec_even_words(vec_u8 a, vec_u8 b)
{
	return VEC_SHUFFLE(vec_u32, a, b, 0, 2, 4, 6);
}

VEC_INLINE vec_u8 vec_select(vec_u8 mask, vec_u8 a, vec_u8 b)
{
	return (mask & a) | (~mask & b);
}

VEC_INLINE bool vec_any(vec_u8 value)
{
	return ((vec_u64)value)[0] | ((vec_u64)value)[1];
}

VEC_INLINE vec_u8 vec_join_lanes(const char *const from[VEC_LANES], ptrdiff_t offset)
{
	return vec_load(from[0] + offset);
}

VEC_INLINE void vec_store_lanes(char *to, __attribute__((unused)) ptrdiff_t step, vec_u8 value)
{
	vec_store(to, value);
}

VEC_INLINE void vec_transpose_lanes(__attribute__((unused)) vec_u8 v[VEC_LANES])
{
}

VEC_INLINE void vec_stream(void *to, vec_u8 value)
{
	vec_store(to, value);
}

VEC_INLINE void vec_stream_end(void)
{
}

#endif
