// SPDX-License-Identifier: MIT
/*
 * The choice of a cast's loop, and those that 32 bits can carry and that have factors or short rows.
 * A few loops serve every pair of types: they choose the load, the arithmetic and the store anew for
 * each chunk, by branches that always go the same way. The commonest casts get a copy of the same
 * loop with those choices fixed.
 */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/types.h"

enum route {
	BY_INTS,
	BY_FLOATS,
	FACTORS_BY_ROW,
	FACTORS_BY_ELEMENT
};
enum steps {
	DEQUANTISE = 1,
	NORMALISE = 2,
	TIDY_NAN = 4,
	QUANTISE = 8,
	CENTRE = 16, /* takes the zero point off first; weights seldom have one */
	CENTRE_AND_DEQUANTISE = CENTRE | DEQUANTISE
};

/* What a loop does. The more of it is constant, the fewer branches are left. */
struct recipe {
	enum tm_type from, to;
	enum route route;
	unsigned int steps;
};

/* Factors act in pairs, so one that is absent beside its partner must change nothing. */
static const union tmi_word neutral[TMI_FACTORS] = { [TMI_SRC_SCALE] = { 1 },
						     [TMI_SCALE] = { 1 },
						     [TMI_BIAS] = { -0.0f },
						     [TMI_DST_SCALE] = { 1 } };

struct factors {
	vec_i32 chunk[TMI_FACTORS][4]; /* by row: the factors of each vector of a chunk */
	/* By element: a chunk's factors are at values + (column & mask). */
	const union tmi_word *values[TMI_FACTORS];
	size_t masks[TMI_FACTORS];
};

VEC_INLINE unsigned int steps_of(const struct tmi_cast *cast)
{
	const struct tmi_factor *factors = cast->factors;
	const bool dequantises = factors[TMI_SRC_SCALE].values, scales = factors[TMI_SCALE].values;

	return (factors[TMI_SRC_ZERO_POINT].values ? CENTRE : 0) | (dequantises ? DEQUANTISE : 0) |
	       (scales || factors[TMI_BIAS].values ? NORMALISE : 0) |
	       (scales && (dequantises || tmi_type_is_float(cast->from)) ? TIDY_NAN : 0) |
	       (factors[TMI_DST_SCALE].values ? QUANTISE : 0);
}

VEC_INLINE const union tmi_word *row_values(const struct tmi_cast *cast, int kind, ptrdiff_t row)
{
	const struct tmi_factor *factor = &cast->factors[kind];

	return factor->values ? factor->values + row * factor->row_step : &neutral[kind];
}

VEC_INLINE vec_i32 factor(struct recipe recipe, const struct factors *factors, int kind,
			  size_t column, ptrdiff_t i)
{
	if (recipe.route == FACTORS_BY_ROW)
		return factors->chunk[kind][i];
	return (vec_i32)vec_load(factors->values[kind] + (column & factors->masks[kind]) +
				 i * VEC_FLOATS);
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

VEC_INLINE void store_with_factors(struct recipe recipe, char *dst, vec_f32 v[4],
				   const struct factors *factors, size_t column)
{
#define BY(kind) factor(recipe, factors, kind, column, i)
	vec_i32 ints[4];

	if (recipe.steps & CENTRE)
		VEC_EACH(v[i] -= vec_to_f32(BY(TMI_SRC_ZERO_POINT)));
	if (recipe.steps & DEQUANTISE)
		VEC_EACH(v[i] *= (vec_f32)BY(TMI_SRC_SCALE));
	if (recipe.steps & NORMALISE) {
		VEC_EACH(v[i] = v[i] * (vec_f32)BY(TMI_SCALE) + (vec_f32)BY(TMI_BIAS));
		if (recipe.steps & TIDY_NAN)
			VEC_EACH(v[i] = with_plain_nan(v[i]));
	}
	if (recipe.steps & QUANTISE) {
		VEC_EACH(v[i] /= (vec_f32)BY(TMI_DST_SCALE));
		if (!tmi_type_is_float(recipe.to)) {
			VEC_EACH(ints[i] = vec_round_small(v[i]) + BY(TMI_DST_ZERO_POINT));
			vec_store_ints(recipe.to, dst, ints);
			return;
		}
		if (recipe.to == TM_F8E4M3 || recipe.to == TM_F8E5M2)
			VEC_EACH(v[i] = saturated(v[i], tmi_largest_f8(recipe.to)));
	}
	vec_store_floats(recipe.to, dst, v);
#undef BY
}

VEC_INLINE bool makes_exact_f16(struct recipe recipe)
{
	return VEC_LANES > 1 && recipe.route == BY_FLOATS && recipe.from == TM_U8 &&
	       recipe.to == TM_F16;
}

VEC_INLINE void store_floats(struct recipe recipe, char *dst, vec_f32 v[4],
			     const struct factors *factors, size_t column)
{
	if (recipe.route == BY_FLOATS)
		vec_store_floats(recipe.to, dst, v);
	else
		store_with_factors(recipe, dst, v, factors, column);
}

VEC_INLINE void cast_chunk(struct recipe recipe, const char *src, ptrdiff_t src_step, char *dst,
			   const struct factors *factors, size_t column)
{
	vec_f32 floats[4];
	vec_i32 ints[4];

	if (recipe.route == BY_INTS) {
		vec_load_ints(recipe.from, src, src_step, ints);
		vec_store_ints(recipe.to, dst, ints);
	} else {
		vec_load_floats(recipe.from, src, src_step, floats);
		store_floats(recipe, dst, floats, factors, column);
	}
}

VEC_INLINE void start_row(const struct tmi_cast *cast, struct recipe recipe, ptrdiff_t row,
			  bool is_fresh, struct factors *factors)
{
	VEC_UNROLL
	for (int kind = 0; kind < TMI_FACTORS; kind++) {
		const struct tmi_factor *source = &cast->factors[kind];

		if (recipe.route < FACTORS_BY_ROW || (!is_fresh && !source->row_step))
			continue;
		if (recipe.route == FACTORS_BY_ELEMENT && source->by_column) {
			factors->values[kind] = source->values + row * source->row_step;
			factors->masks[kind] = SIZE_MAX;
			continue;
		}
		VEC_EACH(factors->chunk[kind][i] =
				 vec_splat_i32(row_values(cast, kind, row)->integer));
		if (recipe.route == FACTORS_BY_ELEMENT) {
			factors->values[kind] = (const union tmi_word *)factors->chunk[kind];
			factors->masks[kind] = 0;
		}
	}
}

/* Rows have at least a chunk. The last chunk of each steps back to end where the row does. */
VEC_INLINE void cast_rows(const struct tmi_cast *cast, const char *src, char *dst,
			  struct recipe recipe)
{
	const size_t src_col = tmi_cast_size(recipe.from);
	const size_t dst_col = tmi_cast_size(recipe.to), last = cast->cols - VEC_CHUNK;
	const size_t period = recipe.route == FACTORS_BY_ELEMENT ? cast->period : 0;
	const size_t advance = period ? VEC_CHUNK % period : VEC_CHUNK;
	const ptrdiff_t rows = (ptrdiff_t)cast->rows, src_row = cast->src_row,
			dst_row = cast->dst_row;
	struct factors factors;

	start_row(cast, recipe, 0, true, &factors);
	for (ptrdiff_t row = 0; row < rows; row++) {
		if (row)
			start_row(cast, recipe, row, false, &factors);
		for (size_t at = 0, column = 0;;
		     at = last, column = period ? last % period : last) {
			do {
				cast_chunk(recipe, src + row * src_row + at * src_col,
					   (ptrdiff_t)(VEC_FLOATS * src_col),
					   dst + row * dst_row + at * dst_col, &factors, column);
				at += VEC_CHUNK;
				column += advance;
				column -= column >= period ? period : 0;
			} while (at <= last);
			if (at == last + VEC_CHUNK)
				break;
		}
	}
}

/*
 * From u8 pixels to a row for each channel. A lane is loaded with four pixels, and a lookup
 * widens one channel of them. The later lanes are loaded so as to end with the last byte that
 * is wanted, so that nothing after the chunk is read.
 */
VEC_INLINE void cast_pixels(const struct tmi_cast *cast, const char *src, char *dst,
			    struct recipe recipe)
{
	static const uint32_t places[] = { 0, 1, 2, 3 };
	const ptrdiff_t pitch = (ptrdiff_t)cast->src_col, channels = (ptrdiff_t)cast->rows;
	const ptrdiff_t reach = (channels - 1) * cast->src_row, lowest = MIN(reach, 0);
	const ptrdiff_t lead = VEC_LANE_BYTES - 1 - 3 * pitch - (ptrdiff_t)tmi_magnitude(reach);
	const ptrdiff_t dst_row = cast->dst_row, dst_col = (ptrdiff_t)tmi_cast_size(recipe.to);
	const bool to_f16 = makes_exact_f16(recipe);
	struct factors factors[4];
	vec_u32 early[4], late[4];

	for (ptrdiff_t row = 0; row < channels; row++) {
		early[row] = (vec_u32)vec_load_lanes((const char *)places, 0) * (uint32_t)pitch +
			     (0x80808000 + (uint32_t)(row * cast->src_row - lowest));
		late[row] = early[row] + (uint32_t)lead;
		if (to_f16) {
			early[row] = early[row] << 16 | 0x8080;
			late[row] = late[row] << 16 | 0x8080;
		}
		start_row(cast, recipe, row, true, &factors[row]);
	}
	for_each_block(col, cast->cols, VEC_CHUNK)
	{
		vec_u8 pixels[4];

		VEC_EACH({
			const ptrdiff_t first = to_f16 ? i / 2 * 2 * VEC_FLOATS + i % 2 * 4 :
							 i * VEC_FLOATS;

			pixels[i] = vec_load_lanes(src + lowest + (col + first) * pitch -
							   (i < 2 ? 0 : lead),
						   (to_f16 ? 8 : 4) * pitch);
		});
		for (ptrdiff_t row = 0; row < channels; row++) {
			char *const to = dst + row * dst_row + col * dst_col;
			vec_f32 floats[4];
			vec_i32 ints[4];

			VEC_EACH(ints[i] = (vec_i32)vec_lookup(
					 pixels[i], (vec_u8)(i < 2 ? early : late)[row]));
			if (to_f16) {
				vec_store(to, vec_bytes_to_f16(ints[0], ints[1]));
				vec_store(to + VEC_BYTES, vec_bytes_to_f16(ints[2], ints[3]));
				continue;
			}
			VEC_EACH(floats[i] = vec_to_f32(ints[i]));
			store_floats(recipe, to, floats, &factors[row], 0);
		}
	}
}

/* Deals the four vectors of a chunk out to four rows. */
VEC_INLINE void store_down(char *dst, ptrdiff_t dst_row, const vec_u8 chunk[4], size_t size)
{
	const char *const from = (const char *)chunk;

	if (size == 4)
		VEC_EACH(vec_store(dst + i * dst_row, chunk[i]));
	else if (size == 2)
		VEC_EACH(memcpy(dst + i * dst_row, from + i * VEC_BYTES / 2, VEC_BYTES / 2));
	else
		VEC_EACH(memcpy(dst + i * dst_row, from + i * VEC_FLOATS, VEC_FLOATS));
}

/*
 * For rows of a vector or more, but less than a chunk: a chunk is a vector of each of four. No
 * factor goes by column.
 */
VEC_INLINE void cast_down(const struct tmi_cast *cast, const char *src, char *dst,
			  struct recipe recipe)
{
	const size_t src_col = tmi_cast_size(recipe.from), dst_col = tmi_cast_size(recipe.to);
	const ptrdiff_t src_row = cast->src_row, dst_row = cast->dst_row;
	const size_t last = cast->cols - VEC_FLOATS;
	struct factors factors;
	vec_u8 chunk[4];

	VEC_EACH(chunk[i] = (vec_u8){ 0 });
	for_each_block(row, cast->rows, 4)
	{
		VEC_UNROLL
		for (int kind = 0; kind < TMI_FACTORS; kind++)
			if (recipe.route == FACTORS_BY_ROW)
				VEC_EACH(factors.chunk[kind][i] = vec_splat_i32(
						 row_values(cast, kind, row + i)->integer));
		for (size_t col = 0;; col = MIN(col + VEC_FLOATS, last)) {
			cast_chunk(recipe, src + row * src_row + col * src_col, src_row,
				   (char *)chunk, &factors, 0);
			store_down(dst + row * dst_row + col * dst_col, dst_row, chunk, dst_col);
			if (col == last)
				break;
		}
	}
}

/* Makes a chunk of quads that lie `step` apart. Each vector is put together in a register. */
VEC_INLINE void load_quads(vec_u8 chunk[4], const char *src, ptrdiff_t step, size_t size)
{
	if (size == 4) {
		VEC_EACH(chunk[i] = vec_load_lanes(src + i * VEC_LANES * step, step));
		return;
	}
	VEC_UNROLL
	for (size_t vector = 0; vector < size; vector++) {
		vec_u32 words = { 0 };

		VEC_UNROLL
		for (size_t i = 0; i < VEC_FLOATS; i++) {
			const ptrdiff_t quad = (ptrdiff_t)((vector * VEC_FLOATS + i) / size);
			uint32_t word;

			memcpy(&word, src + quad * step + i % size * sizeof(word), sizeof(word));
			words[i] = word;
		}
		chunk[vector] = (vec_u8)words;
	}
}

/* For rows of four elements, of which VEC_FLOATS make a chunk. Those of dst are adjacent. */
VEC_INLINE void cast_quads(const struct tmi_cast *cast, const char *src, char *dst,
			   struct recipe recipe)
{
	const size_t src_col = tmi_cast_size(recipe.from), dst_col = tmi_cast_size(recipe.to);
	const ptrdiff_t src_row = cast->src_row;
	vec_u8 chunk[4];

	VEC_EACH(chunk[i] = (vec_u8){ 0 });
	for_each_block(row, cast->rows, VEC_FLOATS)
	{
		if (src_col == 1)
			load_quads(chunk, src + row * src_row, src_row, 1);
		else if (src_col == 2)
			load_quads(chunk, src + row * src_row, src_row, 2);
		else
			load_quads(chunk, src + row * src_row, src_row, 4);
		cast_chunk(recipe, (const char *)chunk, (ptrdiff_t)(VEC_FLOATS * src_col),
			   dst + row * TMI_QUAD * dst_col, NULL, 0);
	}
}

#define DEFINE_LOOP(name, loop, ...)                                              \
	static void name(const struct tmi_cast *cast, const char *src, char *dst) \
	{                                                                         \
		loop(cast, src, dst, (struct recipe){ __VA_ARGS__ });             \
	}

DEFINE_LOOP(rows_by_row, cast_rows, cast->from, cast->to, FACTORS_BY_ROW, steps_of(cast))
DEFINE_LOOP(rows_by_element, cast_rows, cast->from, cast->to, FACTORS_BY_ELEMENT, steps_of(cast))
DEFINE_LOOP(rows_of_pixels, cast_pixels, TM_U8, cast->to, FACTORS_BY_ROW, steps_of(cast))
DEFINE_LOOP(quads_of_floats, cast_quads, cast->from, cast->to, BY_FLOATS, 0)
DEFINE_LOOP(down_of_floats, cast_down, cast->from, cast->to, BY_FLOATS, 0)
DEFINE_LOOP(down_by_row, cast_down, cast->from, cast->to, FACTORS_BY_ROW, steps_of(cast))

enum shape {
	ROWS,
	PIXELS,
	DOWN,
	QUADS
};

#define LOOP_ROWS cast_rows
#define LOOP_PIXELS cast_pixels
#define LOOP_DOWN cast_down
#define LOOP_QUADS cast_quads

/* clang-format off */
#if VEC_HAS_LOOKUP && !defined(TMI_SMALL_CODE) /* the baseline is for reach, not for speed */
#define BOTH_WAYS(f, shape, a, b, route) f(shape, a, b, route, 0) f(shape, b, a, route, 0)
#define PLAIN_CASTS(f, shape) \
	BOTH_WAYS(f, shape, U8, I8, BY_INTS) BOTH_WAYS(f, shape, U8, I32, BY_INTS) \
	BOTH_WAYS(f, shape, I8, I32, BY_INTS) BOTH_WAYS(f, shape, U8, F32, BY_FLOATS) \
	BOTH_WAYS(f, shape, I8, F32, BY_FLOATS) BOTH_WAYS(f, shape, I32, F32, BY_FLOATS) \
	BOTH_WAYS(f, shape, F16, F32, BY_FLOATS) BOTH_WAYS(f, shape, BF16, F32, BY_FLOATS)
#define DEQUANTISES(f, shape, from, route) \
	f(shape, from, F32, route, DEQUANTISE) f(shape, from, F32, route, CENTRE_AND_DEQUANTISE)
#define EACH_COMMON_CAST(f) \
	PLAIN_CASTS(f, DOWN) PLAIN_CASTS(f, QUADS) \
	DEQUANTISES(f, ROWS, U8, FACTORS_BY_ROW) f(ROWS, F32, U8, FACTORS_BY_ROW, QUANTISE) \
	DEQUANTISES(f, ROWS, I8, FACTORS_BY_ROW) f(ROWS, F32, I8, FACTORS_BY_ROW, QUANTISE) \
	DEQUANTISES(f, DOWN, I8, FACTORS_BY_ROW) DEQUANTISES(f, ROWS, I8, FACTORS_BY_ELEMENT) \
	f(ROWS, F32, I8, FACTORS_BY_ELEMENT, QUANTISE) \
	f(ROWS, U8, F32, FACTORS_BY_ELEMENT, NORMALISE) f(ROWS, U8, F32, FACTORS_BY_ROW, NORMALISE) \
	f(PIXELS, U8, F32, BY_FLOATS, 0) f(PIXELS, U8, F32, FACTORS_BY_ROW, NORMALISE) \
	f(PIXELS, U8, F16, BY_FLOATS, 0) f(PIXELS, U8, F16, FACTORS_BY_ROW, NORMALISE)
#else
#define EACH_COMMON_CAST(f)
#endif
/* clang-format on */

#define COMMON_KEY(shape, from, to, route, steps) \
	((shape) << 17 | (from) << 12 | (to) << 7 | (route) << 5 | (steps))
#define DEFINE_COMMON(shape, from, to, route, steps)                                             \
	DEFINE_LOOP(shape##_##from##_##to##_##route##_##steps, LOOP_##shape, TM_##from, TM_##to, \
		    route, steps)
#define FIND_COMMON(shape, from, to, route, steps)                \
	case COMMON_KEY(shape, TM_##from, TM_##to, route, steps): \
		return shape##_##from##_##to##_##route##_##steps;

EACH_COMMON_CAST(DEFINE_COMMON)

static enum route route_of(const struct tmi_cast *cast)
{
	bool by_element = false;

	if (!cast->has_factors)
		return tmi_type_is_float(cast->from) || tmi_type_is_float(cast->to) ? BY_FLOATS :
										      BY_INTS;
	for (int kind = 0; kind < TMI_FACTORS; kind++)
		by_element |= cast->factors[kind].by_column;
	return by_element ? FACTORS_BY_ELEMENT : FACTORS_BY_ROW;
}

static tmi_cast_fn *choose_loop(const struct tmi_cast *cast, enum shape shape)
{
	/* Going by way of f32 gives integers the same results: whatever it rounds, saturates. */
	static tmi_cast_fn *const general[][4] = {
		[ROWS] = { [FACTORS_BY_ROW] = rows_by_row, rows_by_element },
		[PIXELS] = { rows_of_pixels, rows_of_pixels, rows_of_pixels },
		[DOWN] = { down_of_floats, down_of_floats, down_by_row },
		[QUADS] = { quads_of_floats, quads_of_floats },
	};
	const enum route route = route_of(cast);

	switch (COMMON_KEY(shape, cast->from, cast->to, route,
			   cast->has_factors ? steps_of(cast) : 0)) {
		EACH_COMMON_CAST(FIND_COMMON)
	default:
		return general[shape][route];
	}
}

/* What is too small for any loop is copied, a row at a time, into a chunk. */
static void cast_scraps(const struct tmi_cast *cast, const char *src, char *dst)
{
	vec_u8 in[8], out[8];
	union tmi_word values[TMI_FACTORS][VEC_CHUNK];
	tmi_cast_fn *const loop = cast->has_factors ? choose_loop(cast, ROWS) :
						      TMI_ISA_NAME(tmi_choose_plain_cast)(cast);
	struct tmi_cast chunk;

	tmi_cast_one_row(&chunk, cast->from, cast->to, VEC_CHUNK);
	chunk.has_factors = cast->has_factors;
	VEC_EACH(in[2 * i] = in[2 * i + 1] = (vec_u8){ 0 });
	for (ptrdiff_t row = 0; row < (ptrdiff_t)cast->rows; row++) {
		for (int kind = 0; cast->has_factors && kind < TMI_FACTORS; kind++) {
			const size_t count = cast->factors[kind].by_column ? cast->cols : 1;

			chunk.factors[kind] = cast->factors[kind];
			if (!cast->factors[kind].values)
				continue;
			memset(values[kind], 0, sizeof(values[kind]));
			chunk.factors[kind].values = memcpy(values[kind],
							    row_values(cast, kind, row),
							    count * sizeof(union tmi_word));
		}
		memcpy(in, src + row * cast->src_row, cast->cols * tmi_cast_size(cast->from));
		loop(&chunk, (const char *)in, (char *)out);
		memcpy(dst + row * cast->dst_row, out, cast->cols * tmi_cast_size(cast->to));
	}
}

tmi_cast_fn *TMI_ISA_NAME(tmi_choose_cast)(const struct tmi_cast *cast)
{
	if (cast->cols >= VEC_CHUNK && !cast->has_factors && !cast->src_col)
		return TMI_ISA_NAME(tmi_choose_plain_cast)(cast);
	if (tmi_cast_is_wide(cast->from, cast->to, cast->has_factors))
		return cast->has_factors ? TMI_ISA_NAME(tmi_cast_wide_factors) : cast_scraps;
	if (cast->cols >= VEC_CHUNK)
		return choose_loop(cast, cast->src_col ? PIXELS : ROWS);
	if (cast->cols >= VEC_FLOATS && cast->rows >= 4 && route_of(cast) != FACTORS_BY_ELEMENT)
		return choose_loop(cast, DOWN);
	if (cast->cols == TMI_QUAD && cast->rows >= VEC_FLOATS && !cast->has_factors &&
	    cast->dst_row == (ptrdiff_t)(TMI_QUAD * tmi_cast_size(cast->to)))
		return choose_loop(cast, QUADS);
	return cast_scraps;
}
