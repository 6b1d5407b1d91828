// SPDX-License-Identifier: MIT
/*
 * Casts with factors that 32 bits cannot carry. A strip of elements is cast to f64, takes each factor
 * in a plain loop that the compiler vectorises, and is cast again.
 */
#include <math.h>

#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/vector.h"

#define STRIP 256

static void cast_plainly(enum tm_type from, const void *src, enum tm_type to, void *dst,
			 size_t count)
{
	struct tmi_cast cast;

	tmi_cast_one_row(&cast, from, to, count);
	TMI_ISA_NAME(tmi_choose_cast) (&cast)(&cast, src, dst);
}

static void apply_factor(enum tmi_factor_kind kind, const union tmi_word *values, bool by_column,
			 const void *from, double *to, size_t count)
{
	const bool is_integer = kind == TMI_SRC_ZERO_POINT || kind == TMI_DST_ZERO_POINT;
	double by[STRIP] __attribute__((aligned(VEC_BYTES)));
	const double only = is_integer ? (double)values->integer : values->real;

	if (!by_column)
		for (size_t i = 0; i < count; i++)
			by[i] = only;
	else if (is_integer)
		TMI_MAP(double, by, int32_t, values, count, x);
	else
		TMI_MAP(double, by, float, values, count, x);

	switch (kind) {
	case TMI_SRC_ZERO_POINT:
		TMI_MAP(double, to, double, from, count, x - by[i]);
		break;
	case TMI_SRC_SCALE:
		TMI_MAP(double, to, double, from, count, by[i] * x);
		break;
	case TMI_SCALE:
		TMI_MAP(double, to, double, from, count,
			isnan(by[i] * x) ? (double)NAN : by[i] * x);
		break;
	case TMI_BIAS:
		TMI_MAP(double, to, double, from, count, x + by[i]);
		break;
	case TMI_DST_SCALE:
		TMI_MAP(double, to, double, from, count, x / by[i]);
		break;
	default:
		TMI_MAP(double, to, double, from, count, rint(isnan(x) ? 0 : x) + by[i]);
	}
}

static void cast_strip(const struct tmi_cast *cast, const void *src, char *dst, size_t count,
		       ptrdiff_t row, size_t column)
{
	double strip[STRIP] __attribute__((aligned(VEC_BYTES)));
	const enum tm_type to = cast->to;
	const double limit = tmi_largest_f8(to);

	if (cast->from != TM_F64) {
		cast_plainly(cast->from, src, TM_F64, strip, count);
		src = strip;
	}
	for (unsigned int kind = 0; kind < TMI_FACTORS; kind++) {
		const struct tmi_factor *factor = &cast->factors[kind];

		if (!factor->values)
			continue;
		apply_factor(kind,
			     factor->values + row * factor->row_step +
				     (factor->by_column ? column : 0),
			     factor->by_column, src, strip, count);
		src = strip;
		if (kind == TMI_DST_SCALE && (to == TM_F8E4M3 || to == TM_F8E5M2))
			TMI_MAP(double, strip, double, strip, count,
				fabs(x) > limit ? copysign(limit, x) : x);
	}
	if (to == TM_F64)
		memcpy(dst, src, count * sizeof(double));
	else
		cast_plainly(TM_F64, src, to, dst, count);
}

void TMI_ISA_NAME(tmi_cast_wide_factors)(const struct tmi_cast *cast, const char *src, char *dst)
{
	const size_t strip = cast->period ? TMI_LARGEST_CHUNK : STRIP;

	for (ptrdiff_t row = 0; row < (ptrdiff_t)cast->rows; row++)
		for (size_t at = 0; at < cast->cols; at += strip)
			cast_strip(cast, src + row * cast->src_row + at * tmi_cast_size(cast->from),
				   dst + row * cast->dst_row + at * tmi_cast_size(cast->to),
				   MIN(cast->cols - at, strip), row,
				   cast->period ? at % cast->period : at);
}
