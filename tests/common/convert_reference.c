// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>
#include <string.h>

#include "tests/common/convert_reference.h"

/* Exactly magnitude * 2^exponent. A NaN has its fraction at the top of `magnitude`. */
struct number {
	enum {
		FINITE,
		INFINITE,
		NOT_A_NUMBER
	} kind;
	bool negative;
	uint64_t magnitude;
	int exponent;
};

static const struct {
	int bits;
	int fraction; /* 0 for an integer */
	bool is_signed;
} types[] = {
	[TM_BOOL] = { 8, 0, false }, [TM_I8] = { 8, 0, true },	   [TM_U8] = { 8, 0, false },
	[TM_I16] = { 16, 0, true },  [TM_U16] = { 16, 0, false },  [TM_I32] = { 32, 0, true },
	[TM_U32] = { 32, 0, false }, [TM_I64] = { 64, 0, true },   [TM_U64] = { 64, 0, false },
	[TM_F16] = { 16, 10, true }, [TM_BF16] = { 16, 7, true },  [TM_F32] = { 32, 23, true },
	[TM_F64] = { 64, 52, true }, [TM_F8E4M3] = { 8, 3, true }, [TM_F8E5M2] = { 8, 2, true },
	[TM_I4] = { 4, 0, true },    [TM_U4] = { 4, 0, false },
};

static uint64_t ones(int count)
{
	return count == 64 ? UINT64_MAX : (1ULL << count) - 1;
}

static struct number decode(enum tm_type type, uint64_t bits)
{
	const int width = types[type].bits, fraction = types[type].fraction;
	const int top = fraction ? (int)ones(width - 1 - fraction) : 0;
	const int field = (int)(bits >> fraction) & top;
	struct number number = { .negative = types[type].is_signed && bits >> (width - 1) };

	if (!fraction) {
		number.magnitude = number.negative ? -bits & ones(width) : bits;
		if (type == TM_BOOL)
			number.magnitude = bits != 0;
		return number;
	}
	number.magnitude = bits & ones(fraction);
	if (field == top && (type != TM_F8E4M3 || number.magnitude == 7)) {
		number.kind = number.magnitude ? NOT_A_NUMBER : INFINITE;
		number.magnitude <<= 64 - fraction;
		return number;
	}
	number.magnitude |= (uint64_t)(field != 0) << fraction;
	number.exponent = (field ?: 1) - top / 2 - fraction;
	return number;
}

/* The number in units of 2^unit, to the nearest with ties to even; UINT64_MAX if it is more. */
static uint64_t in_units(struct number number, int unit)
{
	const int drop = unit - number.exponent;
	uint64_t kept, lost, half;

	if (!number.magnitude || drop > 64)
		return 0;
	if (drop <= 0)
		return -drop > __builtin_clzll(number.magnitude) ? UINT64_MAX :
								   number.magnitude << -drop;
	kept = drop == 64 ? 0 : number.magnitude >> drop;
	lost = number.magnitude & ones(drop);
	half = 1ULL << (drop - 1);
	return kept + (lost > half || (lost == half && kept % 2));
}

static uint64_t encode_integer(enum tm_type type, struct number number)
{
	const uint64_t highest = ones(types[type].bits - types[type].is_signed);
	const uint64_t limit = !number.negative ? highest : types[type].is_signed ? highest + 1 : 0;
	uint64_t magnitude = number.kind == FINITE ? in_units(number, 0) : UINT64_MAX;

	if (type == TM_BOOL)
		return number.kind != FINITE || number.magnitude;
	if (number.kind == NOT_A_NUMBER)
		return 0;
	magnitude = magnitude < limit ? magnitude : limit;
	return (number.negative ? -magnitude : magnitude) & ones(types[type].bits);
}

static uint64_t encode(enum tm_type type, struct number number)
{
	const int width = types[type].bits, fraction = types[type].fraction;
	const uint64_t sign = (uint64_t)number.negative << (width - 1);
	const uint64_t overflow = type == TM_F8E4M3 ? 0x7f : ones(width - 1) & ~ones(fraction);
	int lowest, leading;
	uint64_t code;

	if (!fraction)
		return encode_integer(type, number);
	if (number.kind == NOT_A_NUMBER)
		return sign | overflow | (number.magnitude | 1ULL << 63) >> (64 - fraction);
	if (number.kind == INFINITE || !number.magnitude)
		return sign | (number.kind == INFINITE ? overflow : 0);
	lowest = 1 - (int)ones(width - 2 - fraction);
	leading = number.exponent + 63 - __builtin_clzll(number.magnitude);
	leading = leading > lowest ? leading : lowest;
	code = ((uint64_t)(leading - lowest) << fraction) + in_units(number, leading - fraction);
	return sign | (code < overflow ? code : overflow);
}

uint64_t reference_cast(enum tm_type from, uint64_t bits, enum tm_type to)
{
	if (from == to)
		return bits;
	if (from == TM_BF16 && to == TM_F32)
		return bits << 16; /* even a signalling NaN */
	return encode(to, decode(from, bits));
}

/* The names of the axes, with K as N. */
static const char *const axis_names[] = {
	[TM_PLAIN] = "",	[TM_NCHW] = "NCHW",   [TM_NHWC] = "NHWC",   [TM_NHWC4] = "NHWC",
	[TM_HWKC] = "HWNC",	[TM_HWCK] = "HWCN",   [TM_KCHW] = "NCHW",   [TM_CKHW] = "CNHW",
	[TM_KHWC] = "NHWC",	[TM_CHWK] = "CHWN",   [TM_HW] = "HW",	    [TM_HW4] = "HW",
	[TM_NC] = "NC",		[TM_NC4] = "NC",      [TM_NC4HW4] = "NCHW", [TM_NC8HW8] = "NCHW",
	[TM_NC16HW16] = "NCHW", [TM_NCDHW] = "NCDHW", [TM_NDHWC] = "NDHWC", [TM_NWC] = "NWC",
	[TM_NCW] = "NCW",	[TM_HWC] = "HWC",     [TM_CHW] = "CHW",
};

uint64_t reference_position(const struct tm_desc *desc, const int64_t *index)
{
	int64_t position = 0;

	for (int axis = 0; axis < desc->rank; axis++) {
		int64_t step = index[axis], last = desc->dims[axis] - 1;

		if (desc->block > 1 && axis == desc->block_axis) {
			position += step % desc->block * types[desc->type].bits;
			step /= desc->block;
			last /= desc->block;
		}
		position +=
			8 * desc->strides[axis] * (desc->strides[axis] < 0 ? step - last : step);
	}
	return (uint64_t)position;
}

bool reference_next_index(const struct tm_desc *desc, int64_t *index)
{
	for (int axis = desc->rank - 1; axis >= 0; axis--) {
		if (++index[axis] < desc->dims[axis])
			return true;
		index[axis] = 0;
	}
	return false;
}

uint64_t reference_get(enum tm_type type, const void *data, uint64_t position)
{
	const uint8_t *bytes = (const uint8_t *)data + position / 8;
	uint64_t bits = 0;

	for (int i = 0; i * 8 < types[type].bits; i++)
		bits |= (uint64_t)bytes[i] << 8 * i;
	return bits >> position % 8 & ones(types[type].bits);
}

void reference_put(enum tm_type type, void *data, uint64_t position, uint64_t bits)
{
	uint8_t *bytes = (uint8_t *)data + position / 8;

	if (types[type].bits == 4)
		bits = (*bytes & 0xf0 >> position % 8) | bits << position % 8;
	for (int i = 0; i * 8 < types[type].bits; i++)
		bytes[i] = (uint8_t)(bits >> 8 * i);
}

/* What applies to one element. A scale of 0 is no quantisation. */
struct factors {
	struct tm_quant src, dst;
	const float *scale, *bias;
};

/* An f32 operation is the f64 one, rounded again: f64 has more than twice the bits. */
static double in_width(double value, bool is_wide)
{
	return is_wide ? value : (float)value;
}

#ifdef __i386__
__attribute__((target("sse2,fpmath=sse")))
#endif
static uint64_t
calculate(enum tm_type from, uint64_t bits, enum tm_type to, const struct factors *factors)
{
	const bool is_wide = types[from].bits == 64 || types[to].bits == 64 || from == TM_U32 ||
			     to == TM_U32 || to == TM_I32;
	const uint64_t wide = reference_cast(from, bits, TM_F64);
	const double limit = to == TM_F8E4M3 ? 448 : to == TM_F8E5M2 ? 57344 : INFINITY;
	double value;

	memcpy(&value, &wide, sizeof(value));
	value = in_width(value, is_wide);
	if (factors->src.scale != 0) {
		value = in_width(value - in_width(factors->src.zero_point, is_wide), is_wide);
		value = in_width(value * factors->src.scale, is_wide);
	}
	if (factors->scale) {
		value = in_width(value * *factors->scale, is_wide);
		value = isnan(value) ? NAN : value;
	}
	if (factors->bias)
		value = in_width(value + *factors->bias, is_wide);
	if (factors->dst.scale != 0) {
		value = in_width(value / factors->dst.scale, is_wide);
		value = value > limit ? limit : value < -limit ? -limit : value;
		if (!types[to].fraction)
			value = (isnan(value) ? 0 : nearbyint(value)) + factors->dst.zero_point;
	}
	memcpy(&bits, &value, sizeof(bits));
	return encode(to, decode(TM_F64, bits));
}

static struct tm_quant quant_at(const struct tm_desc *desc, const int64_t *index)
{
	struct tm_quant quant = desc->quant;

	if (quant.scales)
		quant.scale = quant.scales[index[quant.axis]];
	if (quant.zero_points)
		quant.zero_point = quant.zero_points[index[quant.axis]];
	return quant;
}

static int find_name(const struct tm_desc *desc, char name, int otherwise)
{
	const char *found = name ? strchr(axis_names[desc->format], name) : NULL;

	return found ? (int)(found - axis_names[desc->format]) : otherwise;
}

static bool keeps_values(const struct tm_desc *src, const struct tm_desc *dst, const int *dst_axes)
{
	int64_t index[TM_MAX_RANK] = { 0 };
	const int axis = src->quant.axis;

	if (src->type != dst->type || !src->quant.scales != !dst->quant.scales ||
	    (src->quant.scales && dst_axes[axis] != dst->quant.axis))
		return false;
	for (int64_t i = 0; i < (src->quant.scales ? src->dims[axis] : 1); i++) {
		index[axis] = index[dst->quant.axis] = i;
		if (quant_at(src, index).scale != quant_at(dst, index).scale ||
		    quant_at(src, index).zero_point != quant_at(dst, index).zero_point)
			return false;
	}
	return true;
}

void reference_convert(const struct tm_desc *src_desc, const void *src,
		       const struct tm_desc *dst_desc, void *dst,
		       const struct tm_convert_opts *opts)
{
	const struct tm_convert_opts options = opts ? *opts : (struct tm_convert_opts){ 0 };
	const enum tm_type from = src_desc->type, to = dst_desc->type;
	int64_t index[TM_MAX_RANK] = { 0 }, dst_index[TM_MAX_RANK] = { 0 };
	int dst_axes[TM_MAX_RANK] = { 0 }, channel_axis;
	bool calculates = src_desc->quant.scale != 0 || src_desc->quant.scales ||
			  dst_desc->quant.scale != 0 || dst_desc->quant.scales;

	if (dst_desc->gaps == TM_GAPS_PADDING && dst_desc->size)
		memset(dst, 0, dst_desc->size);
	for (int axis = 0; axis < src_desc->rank; axis++) {
		const char *names = axis_names[src_desc->format];

		if (!src_desc->dims[axis])
			return;
		dst_axes[axis] = *names ? find_name(dst_desc, names[axis], axis) : axis;
	}
	channel_axis = find_name(src_desc, 'C', find_name(dst_desc, 'C', options.channel_axis));
	calculates = options.scale || options.bias ||
		     (calculates && !keeps_values(src_desc, dst_desc, dst_axes));
	do {
		const int64_t channel = options.channels > 1 ? index[channel_axis] : 0;
		uint64_t bits = reference_get(from, src, reference_position(src_desc, index));

		for (int axis = 0; axis < src_desc->rank; axis++)
			dst_index[dst_axes[axis]] = index[axis];
		if (calculates)
			bits = calculate(
				from, bits, to,
				&(struct factors){ quant_at(src_desc, index),
						   quant_at(dst_desc, dst_index),
						   options.scale ? options.scale + channel : NULL,
						   options.bias ? options.bias + channel : NULL });
		else
			bits = reference_cast(from, bits, to);
		reference_put(to, dst, reference_position(dst_desc, dst_index), bits);
	} while (reference_next_index(src_desc, index));
}
