// SPDX-License-Identifier: MIT
/*
 * Casts among the types of up to 32 bits. One loop serves every pair: it chooses its load, its
 * arithmetic and its store anew for each chunk, by branches that always go the same way.
 */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/types.h"

/* The factors of one row. */
struct row_factors {
	const union tmi_word *values[TMI_FACTORS];
	unsigned int present, by_column; /* a bit for each */
};

VEC_INLINE bool load_factor(const struct row_factors *factors, enum tmi_factor_kind kind,
			    size_t column, vec_i32 v[4])
{
	if (!(factors->present & 1u << kind))
		return false;
	if (factors->by_column & 1u << kind)
		vec_load_ints(TM_I32, (const char *)(factors->values[kind] + column), v);
	else
		VEC_EACH(v[i] = vec_splat_i32(factors->values[kind]->integer));
	return true;
}

/* Processors disagree on the sign of the NaN that infinity times 0 makes. */
VEC_INLINE vec_f32 with_plain_nan(vec_f32 value)
{
	return (vec_f32)vec_select_i32(vec_is_number(value), (vec_i32)value,
				       vec_splat_i32(F32_INFINITY | F32_QUIET));
}

VEC_INLINE vec_f32 saturated(vec_f32 value, float limit)
{
	return (vec_f32)vec_select_i32(vec_is_number(value),
				       (vec_i32)vec_clamp(value, -limit, limit), (vec_i32)value);
}

VEC_INLINE void cast_with_factors(enum tm_type from, enum tm_type to, const char *src, char *dst,
				  const struct row_factors *factors, size_t column)
{
	vec_f32 v[4];
	vec_i32 by[4];

	vec_load_floats(from, src, v);
	if (load_factor(factors, TMI_SRC_ZERO_POINT, column, by))
		VEC_EACH(v[i] -= vec_to_f32(by[i]));
	if (load_factor(factors, TMI_SRC_SCALE, column, by))
		VEC_EACH(v[i] *= (vec_f32)by[i]);
	if (load_factor(factors, TMI_SCALE, column, by)) {
		VEC_EACH(v[i] *= (vec_f32)by[i]);
		if (tmi_type_is_float(from) || factors->present & 1u << TMI_SRC_SCALE)
			VEC_EACH(v[i] = with_plain_nan(v[i]));
	}
	if (load_factor(factors, TMI_BIAS, column, by))
		VEC_EACH(v[i] += (vec_f32)by[i]);
	if (load_factor(factors, TMI_DST_SCALE, column, by)) {
		VEC_EACH(v[i] /= (vec_f32)by[i]);
		if (to == TM_F8E4M3 || to == TM_F8E5M2)
			VEC_EACH(v[i] = saturated(v[i], tmi_largest_f8(to)));
		if (!tmi_type_is_float(to) &&
		    load_factor(factors, TMI_DST_ZERO_POINT, column, by)) {
			VEC_EACH(by[i] += vec_round_small(v[i]));
			vec_store_ints(to, dst, by);
			return;
		}
	}
	vec_store_floats(to, dst, v);
}

enum route {
	BY_INTS,
	BY_FLOATS,
	WITH_FACTORS
};

VEC_INLINE void cast_chunk(enum route route, enum tm_type from, enum tm_type to, const char *src,
			   char *dst, const struct row_factors *factors, size_t column)
{
	vec_f32 floats[4];
	vec_i32 ints[4];

	if (route == BY_INTS) {
		vec_load_ints(from, src, ints);
		vec_store_ints(to, dst, ints);
	} else if (route == BY_FLOATS) {
		vec_load_floats(from, src, floats);
		vec_store_floats(to, dst, floats);
	} else {
		cast_with_factors(from, to, src, dst, factors, column);
	}
}

/* Rows have at least a chunk. The last chunk of each steps back to end where the row does. */
VEC_INLINE void cast_rows(const struct tmi_cast *cast, enum route route, enum tm_type from,
			  enum tm_type to)
{
	const size_t src_size = tmi_cast_size(from), dst_size = tmi_cast_size(to);
	const size_t last = cast->cols - VEC_CHUNK;
	size_t period = SIZE_MAX, advance = VEC_CHUNK, last_column = last;
	struct row_factors factors = { .present = 0 };

	if (route == WITH_FACTORS) {
		for (unsigned int kind = 0; kind < TMI_FACTORS; kind++) {
			factors.present |= (unsigned int)!!cast->factors[kind].values << kind;
			factors.by_column |= (unsigned int)cast->factors[kind].by_column << kind;
		}
		if (cast->period) {
			period = cast->period;
			advance %= period;
			last_column %= period;
		}
	}
	for (ptrdiff_t row = 0; row < (ptrdiff_t)cast->rows; row++) {
		const char *src = cast->src + row * cast->src_row;
		char *dst = cast->dst + row * cast->dst_row;

		for (unsigned int kind = 0; route == WITH_FACTORS && kind < TMI_FACTORS; kind++)
			if (factors.present & 1u << kind)
				factors.values[kind] = cast->factors[kind].values +
						       row * cast->factors[kind].row_step;
		for (size_t at = 0, column = 0;;) {
			cast_chunk(route, from, to, src + at * src_size, dst + at * dst_size,
				   &factors, column);
			at += VEC_CHUNK;
			column += advance;
			column -= column >= period ? period : 0;
			if (unlikely(at > last)) {
				if (at == last + VEC_CHUNK)
					break;
				at = last;
				column = last_column;
			}
		}
	}
}

static __attribute__((noinline)) void cast_long_rows(const struct tmi_cast *cast)
{
	const enum tm_type from = cast->from, to = cast->to;

	/* Most casts have f32 on one side, and that saves a branch. */
	if (cast->has_factors && to == TM_F32)
		cast_rows(cast, WITH_FACTORS, from, TM_F32);
	else if (cast->has_factors)
		cast_rows(cast, WITH_FACTORS, from, to);
	else if (to == TM_F32)
		cast_rows(cast, BY_FLOATS, from, TM_F32);
	else if (from == TM_F32)
		cast_rows(cast, BY_FLOATS, TM_F32, to);
	else if (tmi_type_is_float(from) || tmi_type_is_float(to))
		cast_rows(cast, BY_FLOATS, from, to);
	else
		cast_rows(cast, BY_INTS, from, to);
}

static __attribute__((noinline)) void cast_short_rows(const struct tmi_cast *cast)
{
	char src[4 * VEC_BYTES] = { 0 }, dst[4 * VEC_BYTES];
	union tmi_word values[TMI_FACTORS][VEC_CHUNK];
	struct tmi_cast chunk = *cast;

	chunk.src = src;
	chunk.dst = dst;
	chunk.cols = VEC_CHUNK;
	chunk.rows = 1;
	for (ptrdiff_t row = 0; row < (ptrdiff_t)cast->rows; row++) {
		for (unsigned int kind = 0; cast->has_factors && kind < TMI_FACTORS; kind++) {
			const struct tmi_factor *factor = &cast->factors[kind];
			const size_t count = factor->by_column ? cast->cols : 1;

			if (!factor->values)
				continue;
			memset(values[kind], 0, sizeof(values[kind]));
			chunk.factors[kind].values = memcpy(values[kind],
							    factor->values + row * factor->row_step,
							    count * sizeof(union tmi_word));
		}
		memcpy(src, cast->src + row * cast->src_row,
		       cast->cols * tmi_cast_size(cast->from));
		cast_long_rows(&chunk);
		memcpy(cast->dst + row * cast->dst_row, dst, cast->cols * tmi_cast_size(cast->to));
	}
}

void TMI_ISA_NAME(tmi_cast_narrow)(const struct tmi_cast *cast)
{
	if (cast->cols >= VEC_CHUNK)
		cast_long_rows(cast);
	else
		cast_short_rows(cast);
}
