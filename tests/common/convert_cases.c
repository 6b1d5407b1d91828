// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/convert/isa.h"
#include "libtm/descriptor/descriptor.h"
#include "tests/common/convert_cases.h"
#include "tests/common/convert_reference.h"
#include "tests/common/guarded.h"
#include "tests/common/random.h"

#define LARGEST_TENSOR (4 << 20)
#define MARGIN 128 /* compared on the side that has no guard page */

#define PICK(seed, ...)                                           \
	({                                                        \
		static const int choices[] = { __VA_ARGS__ };     \
		choices[random_below(seed, ARRAY_SIZE(choices))]; \
	})

enum area {
	SRC,
	DST,
	EXPECTED,
	BEFORE,
	ARRAYS /* and five more */
};

struct trial {
	uint64_t seed;
	struct tm_desc src, dst;
	struct tm_convert_opts opts;
	bool in_place;
};

static bool one_in(uint64_t *seed, uint64_t chances)
{
	return !random_below(seed, chances);
}

static void fill_random(uint64_t *seed, char *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += 8) {
		const uint64_t word = random_next(seed);

		memcpy(bytes + at, &word, MIN(8, size - at));
	}
}

/* Bits at and around what another type can hold, ties included; small numbers; or any bits. */
static uint64_t random_value(uint64_t *seed, enum tm_type type, enum tm_type other)
{
	const unsigned int width = tm_type_bits(type), other_width = tm_type_bits(other);
	const uint64_t nudge = random_below(seed, 3) - 1, bits = random_next(seed);
	const int shift = (int)random_below(seed, width);
	const double small = (double)((int64_t)random_below(seed, 1200) - 600) / 4;
	uint64_t value = bits >> (64 - other_width);

	switch (random_below(seed, 5)) {
	case 0:
		value = reference_cast(other, value, type) + nudge;
		break;
	case 1:
		value = (reference_cast(other, value & ~1ULL, type) >> 1) +
			(reference_cast(other, value | 1, type) >> 1) + nudge;
		break;
	case 2:
		memcpy(&value, &small, sizeof(value));
		value = reference_cast(TM_F64, value, type);
		break;
	case 3:
		value = ((one_in(seed, 2) ? bits : UINT64_MAX) << shift) + nudge;
		value ^= random_below(seed, 2) << (width - 1);
		break;
	default:
		value = bits >> (one_in(seed, 2) ? shift : 0);
	}
	return value & UINT64_MAX >> (64 - width);
}

static void print_desc(const char *side, const struct tm_desc *desc)
{
	printf("#   %s: %s %s %s", side, tm_type_name(desc->type), tm_format_name(desc->format),
	       tmi_shape_text(desc->rank, desc->dims).text);
	printf(" strides %s, blocks of %u on %u, gaps %u, size %llu, scale %g, scales on %d\n",
	       tmi_shape_text(desc->rank, desc->strides).text, desc->block, desc->block_axis,
	       desc->gaps, (unsigned long long)desc->size, desc->quant.scale,
	       desc->quant.scales ? desc->quant.axis : -1);
}

/* At once, or prepared and in parts from the last to the first. */
static int convert_somehow(struct trial *trial, const char *src, char *dst)
{
	unsigned int parts = (unsigned int)PICK(&trial->seed, 0, 0, 1, 2, 3, 7);
	struct tm_conversion *conversion = NULL;
	int err;

	if (!parts)
		return tm_convert(&trial->src, src, &trial->dst, dst,
				  trial->opts.channels ? &trial->opts : NULL);
	err = tm_conversion_create(&trial->src, &trial->dst, &trial->opts, &conversion);
	for (unsigned int part = parts; !err && part--;)
		err = parts == 1 ? tm_conversion_run(conversion, src, dst) :
				   tm_conversion_run_part(conversion, src, dst, part, parts);
	tm_conversion_destroy(conversion);
	return err;
}

static int check_with(struct trial *trial, const char *src, int first, int last)
{
	const bool at_end = one_in(&trial->seed, 2);
	const size_t length = (size_t)trial->dst.size + MARGIN, start = at_end ? MARGIN : 0;
	char *before = guarded(BEFORE, length, false), *expected = guarded(EXPECTED, length, false);
	char *got = guarded(DST, length, at_end);

	fill_random(&trial->seed, before, length);
	if (trial->in_place)
		memcpy(before + start, src, (size_t)trial->src.size);
	memcpy(expected, before, length);
	reference_convert(&trial->src, src, &trial->dst, expected + start, &trial->opts);
	for (int isa = first; isa <= last; isa++) {
		size_t at = 0;
		int err;

		tmi_isa_use(isa);
		memcpy(got, before, length);
		err = convert_somehow(trial, trial->in_place ? got + start : src, got + start);
		if (!err && !memcmp(got, expected, length))
			continue;
		while (!err && got[at] == expected[at])
			at++;
		printf("# %s: byte %td is %#x, not %#x; %zu channels%s. %s\n", tmi_isa_name(isa),
		       (ptrdiff_t)(at - start), (uint8_t)got[at], (uint8_t)expected[at],
		       trial->opts.channels, trial->in_place ? ", in place" : "",
		       err ? tm_error_message() : "");
		print_desc("from", &trial->src);
		print_desc("to", &trial->dst);
		fflush(stdout);
		return 1;
	}
	return 0;
}

static int check(struct trial *trial, int first, int last)
{
	const size_t size = (size_t)trial->src.size, width = tm_type_bits(trial->src.type);
	char *src = guarded(SRC, size, one_in(&trial->seed, 2));

	fill_random(&trial->seed, src, size);
	for (size_t i = 0; width >= 32 && i < MIN(size * 8 / width, 1000); i++)
		reference_put(trial->src.type, src, i * width,
			      random_value(&trial->seed, trial->src.type, trial->dst.type));
	return check_with(trial, src, first, last);
}

static void random_strides(uint64_t *seed, struct tm_desc *desc)
{
	const int64_t size = (tm_type_bits(desc->type) + 7) / 8;
	int64_t strides[TM_MAX_RANK], stride = tmi_desc_block_size(desc);
	int order[TM_MAX_RANK] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	const bool shuffles = one_in(seed, 2);

	for (int left = desc->rank; left > 0; left--) {
		const int choice = shuffles ? (int)random_below(seed, (uint64_t)left) : left - 1;
		const int axis = order[choice];

		order[choice] = order[left - 1];
		if (one_in(seed, 3))
			stride += PICK(seed, 1, 1, 2, 3, 5, 20) * (one_in(seed, 8) ? 1 : size);
		strides[axis] = one_in(seed, 8) ? -stride : stride;
		stride *= (int64_t)MAX(tmi_desc_steps(desc, axis), 1);
	}
	if (tm_desc_set_strides(desc, strides, one_in(seed, 2) ? TM_GAPS_PADDING : TM_GAPS_FOREIGN))
		abort();
}

void random_layout(uint64_t *seed, struct tm_desc *desc)
{
	TM_OPTS(tm_requirements, rules, .row_multiple = (uint64_t)PICK(seed, 0, 4, 48, 64),
		.height_multiple = (uint64_t)PICK(seed, 0, 0, 4),
		.min_size = (uint64_t)PICK(seed, 0, 0, 1000));

	/* Formats that have blocks of their own refuse others, and stay as they are. */
	if (desc->rank && one_in(seed, 5))
		tm_desc_set_block(desc, (int)random_below(seed, (uint64_t)desc->rank),
				  1u << PICK(seed, 1, 2, 3, 5));
	if (one_in(seed, 3))
		random_strides(seed, desc);
	else if (one_in(seed, 5) && tm_desc_apply(desc, &rules))
		abort();
}

static float random_scale(uint64_t *seed)
{
	return one_in(seed, 3) ? 0.5f : (float)(1 + random_below(seed, 3000)) / 1000;
}

static void random_quant(uint64_t *seed, struct tm_desc *desc, enum area area)
{
	const int axis = desc->rank ? (int)random_below(seed, (uint64_t)desc->rank) : 0;
	const bool has_zero_points = !tmi_type_is_float(desc->type) && !one_in(seed, 3);
	const size_t count = desc->rank && one_in(seed, 2) ? (size_t)desc->dims[axis] : 0;
	const int32_t lowest = tmi_type_is_signed(desc->type) ? -8 : 0;
	float *scales = guarded(area, MAX(count, 1) * 4, true);
	int32_t *zero_points = guarded(area + 1, MAX(count, 1) * 4, true);
	struct tm_quant quant = { .scales = scales, .axis = axis };

	for (size_t i = 0; i < MAX(count, 1); i++) {
		scales[i] = random_scale(seed);
		zero_points[i] = has_zero_points ? lowest + (int32_t)random_below(seed, 16) : 0;
	}
	if (!count)
		quant = (struct tm_quant){ .scale = *scales, .zero_point = *zero_points };
	else if (has_zero_points)
		quant.zero_points = zero_points;
	if (desc->type != TM_BOOL && tm_desc_set_quant(desc, &quant))
		abort();
}

static void random_channels(struct trial *trial)
{
	uint64_t *seed = &trial->seed;
	const int rank = trial->src.rank, choice = PICK(seed, 1, 2, 3, 3);
	int axis = tm_desc_axis(&trial->src, 'C');
	float *scale, *bias;

	trial->opts.channel_axis = rank ? (int)random_below(seed, (uint64_t)rank) : 0;
	axis = axis >= 0 ? axis : tm_desc_axis(&trial->dst, 'C');
	axis = axis >= 0 ? axis : trial->opts.channel_axis;
	trial->opts.channels = !rank || one_in(seed, 5) ? 1 : (size_t)trial->src.dims[axis];
	scale = guarded(ARRAYS + 4, trial->opts.channels * 4, true);
	bias = guarded(ARRAYS + 5, trial->opts.channels * 4, true);
	for (size_t i = 0; i < trial->opts.channels; i++) {
		scale[i] = random_scale(seed) - 0.5f;
		bias[i] = random_scale(seed) * 10 - 5;
	}
	trial->opts.scale = choice & 1 ? scale : NULL;
	trial->opts.bias = choice & 2 ? bias : NULL;
}

static void random_arithmetic(struct trial *trial)
{
	if (one_in(&trial->seed, 2))
		random_quant(&trial->seed, &trial->src, ARRAYS);
	if (one_in(&trial->seed, 2))
		random_quant(&trial->seed, &trial->dst, ARRAYS + 2);
	if (one_in(&trial->seed, 2))
		random_channels(trial);
}

static enum tm_type random_type(uint64_t *seed)
{
	return one_in(seed, 2) ? (enum tm_type)PICK(seed, TM_U8, TM_F32, TM_F16) :
				 (enum tm_type)(TM_BOOL + random_below(seed, TM_U4));
}

static void random_pair(struct trial *trial, int64_t most)
{
	uint64_t *seed = &trial->seed;
	const enum tm_format format = one_in(seed, 4) ? TM_PLAIN : random_below(seed, TM_CHW + 1);
	const int rank = format ? tmi_formats[format].rank : PICK(seed, 0, 1, 2, 2, 2, 3, 3, 5, 8);
	int64_t dims[TM_MAX_RANK], count;

	do {
		count = 1;
		for (int axis = 0; axis < rank; axis++) {
			dims[axis] = one_in(seed, 3) ? 1 + (int64_t)random_below(seed, 140) :
						       PICK(seed, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8,
							    16, 17, 32, 64, 257, 1030, 2100, 9000);
			count = MIN(count * dims[axis], most);
		}
	} while (count == most || (rank > 1 && most > 100000 && count < most / 8));
	if (rank && one_in(seed, 100))
		dims[random_below(seed, (uint64_t)rank)] = 0;
	if (tm_desc_init(&trial->src, random_type(seed), format, rank, dims))
		abort();
	trial->dst = trial->src;
	if (!one_in(seed, 3))
		tm_desc_set_type(&trial->dst, random_type(seed));
	while (tm_desc_set_format(&trial->dst, random_below(seed, TM_CHW + 1)))
		;
	random_layout(seed, &trial->src);
	random_layout(seed, &trial->dst);
	if (tm_type_bits(trial->src.type) == tm_type_bits(trial->dst.type) && one_in(seed, 8)) {
		const enum tm_type type = trial->dst.type;

		trial->dst = trial->src;
		trial->dst.type = type;
		trial->in_place = true;
	} else if (rank && one_in(seed, 20)) {
		trial->src.strides[random_below(seed, (uint64_t)rank)] = 0;
	}
	if (one_in(seed, 2))
		random_arithmetic(trial);
}

static struct trial new_trial(uint64_t seed)
{
	return (struct trial){ .seed = seed, .opts.struct_size = sizeof(struct tm_convert_opts) };
}

static uint64_t multiplied(size_t usual)
{
	return usual * strtoull(getenv("TM_TEST_ROUNDS") ?: "1", NULL, 10);
}

int convert_check_random_layouts(int first, int last, size_t count)
{
	int failures = 0;

	for (uint64_t seed = 0; seed < multiplied(count) && failures < 10; seed++) {
		struct trial trial = new_trial(seed);

		/* A few are large enough to be cut into many tiles. */
		random_pair(&trial, seed % 32 ? 6000 : 200000);
		if (MAX(trial.src.size, trial.dst.size) <= LARGEST_TENSOR)
			failures += check(&trial, first, last);
	}
	return failures;
}

/* Many planes with short sides, and perhaps blocks. */
static int check_small_planes(uint64_t seed, int first, int last)
{
	struct trial trial = new_trial(seed);
	int64_t dims[4];

	for (size_t i = 0; i < ARRAY_SIZE(dims); i++)
		dims[i] = 1 + (int64_t)random_below(&trial.seed, i < 2 ? 20 : 5);
	/* Enough planes for several passes. */
	if (one_in(&trial.seed, 4))
		dims[PICK(&trial.seed, 0, 3)] += 64;
	tm_desc_init(&trial.src, PICK(&trial.seed, TM_U8, TM_U16, TM_F32), TM_NCHW, 4, dims);
	trial.dst = trial.src;
	for (int side = 0; side < 2; side++)
		tm_desc_set_format(side ? &trial.dst : &trial.src,
				   PICK(&trial.seed, TM_NCHW, TM_NHWC, TM_HWCK, TM_CHWK, TM_NC4HW4,
					TM_NC8HW8, TM_NC16HW16));
	return check(&trial, first, last);
}

/* A few channels, to or from blocks that they may not fill, and perhaps to another type. */
static int check_few_channels(uint64_t seed, int first, int last)
{
	struct trial trial = new_trial(~seed);
	uint64_t *state = &trial.seed;
	const int64_t dims[] = { PICK(state, 1, 1, 2, 3, 9, 33, 70),
				 PICK(state, 1, 2, 3, 3, 3, 4, 5, 7, 8, 12, 19),
				 PICK(state, 1, 2, 3, 3), PICK(state, 1, 3, 3, 4, 17, 90) };
	const bool to_blocks = one_in(state, 2);

	tm_desc_init(&trial.src, PICK(state, TM_U8, TM_I8, TM_F16, TM_F32), TM_NCHW, 4, dims);
	trial.dst = trial.src;
	if (!one_in(state, 3))
		tm_desc_set_type(&trial.dst, one_in(state, 2) ? (enum tm_type)PICK(state, TM_F32,
										   TM_F32, TM_F16) :
								random_type(state));
	tm_desc_set_format(to_blocks ? &trial.dst : &trial.src,
			   PICK(state, TM_NC4HW4, TM_NC4HW4, TM_NC8HW8, TM_NC16HW16, TM_NHWC4));
	tm_desc_set_format(to_blocks ? &trial.src : &trial.dst,
			   PICK(state, TM_NCHW, TM_NHWC, TM_HWCK, TM_CHWK, TM_NC8HW8));
	if (one_in(state, 5))
		random_arithmetic(&trial);
	return check(&trial, first, last);
}

/* Weights with a factor for each input channel, whose rows are just over a vector of some size. */
static int check_weights(uint64_t seed, int first, int last)
{
	struct trial trial = new_trial(seed);

	tm_desc_init(&trial.src, TM_I8, TM_KCHW,
		     TM_DIMS(PICK(&trial.seed, 33, 130), PICK(&trial.seed, 5, 70), 1,
			     PICK(&trial.seed, 5, 9, 18)));
	trial.dst = trial.src;
	tm_desc_set_type(&trial.dst, TM_F32);
	do
		random_quant(&trial.seed, &trial.src, ARRAYS);
	while (!trial.src.quant.scales || trial.src.quant.axis != 1);
	return check(&trial, first, last);
}

/* Every second, third or fourth element of some rows, with nothing after the last. */
static int check_steps(uint64_t seed, int first, int last)
{
	struct trial trial = new_trial(seed);
	const int64_t cols = 1 + (int64_t)random_below(&trial.seed, 150),
		      step = PICK(&trial.seed, 2, 2, 3, 4);
	int64_t stride;

	tm_desc_init(&trial.src, PICK(&trial.seed, TM_U8, TM_U16, TM_F32, TM_F32), TM_HW,
		     TM_DIMS(PICK(&trial.seed, 1, 3), cols));
	trial.dst = trial.src;
	stride = trial.src.strides[1] * step;
	tm_desc_set_strides(&trial.src, (int64_t[]){ stride * (cols + 1), stride },
			    TM_GAPS_FOREIGN);
	return check(&trial, first, last);
}

int convert_check_transposes(int first, int last)
{
	static const enum tm_type types[] = { TM_U8, TM_U16, TM_U32, TM_U64 };
	static const int64_t sides[] = {
		1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 131
	};
	const size_t count = ARRAY_SIZE(sides);
	int failures = 0;

	for (size_t i = 0; i < ARRAY_SIZE(types) * count * count * 2 && failures < 10; i++) {
		struct trial trial = new_trial(i);
		const int64_t dims[] = { 1, sides[i / 8 % count], 1, sides[i / 8 / count] };
		const enum tm_format pixels =
			(enum tm_format)PICK(&trial.seed, TM_NHWC, TM_NHWC, TM_NHWC4);

		tm_desc_init(&trial.src, types[i % 4], TM_NCHW, 4, dims);
		trial.dst = trial.src;
		tm_desc_set_format(i & 4 ? &trial.src : &trial.dst, pixels);
		failures += check(&trial, first, last);
		failures += i % 3 ? 0 : check_small_planes(i, first, last);
		failures += i % 2 ? 0 : check_few_channels(i, first, last);
		failures += i % 16 ? 0 : check_steps(i, first, last);
		failures += i % 128 ? 0 : check_weights(i, first, last);
	}
	return failures;
}

/* Every 8-bit value, and every 16-bit float on its way to and from f32. */
static int check_every_value(struct trial *trial, enum tm_type from, enum tm_type to, int first,
			     int last)
{
	const unsigned int width = tm_type_bits(from);
	const int64_t count = width <= 16 ? 1 << width : 1 << 16;
	char *src;

	tm_desc_init(&trial->src, from, TM_PLAIN, 1, &count);
	tm_desc_init(&trial->dst, to, TM_PLAIN, 1, &count);
	src = guarded(SRC, (size_t)trial->src.size, true);
	for (uint64_t i = 0; i < (uint64_t)count; i++)
		reference_put(from, src, i * width, width <= 16 ? i : reference_cast(to, i, from));
	return check_with(trial, src, first, last);
}

/* Wide types have loops for chunks that fit 32 bits. One value in some chunks is at that limit. */
static int check_mostly_small(uint64_t seed, enum tm_type from, enum tm_type to, int first,
			      int last)
{
	static const double limits[] = { -0x1p31, 0, 0x1p31, 0x1p32 };
	struct trial trial = new_trial(~seed);
	const int64_t count = 1500, lowest = PICK(&trial.seed, 0, 0, -70000);
	char *src;

	tm_desc_init(&trial.src, from, TM_PLAIN, 1, &count);
	tm_desc_init(&trial.dst, to, TM_PLAIN, 1, &count);
	src = guarded(SRC, (size_t)trial.src.size, true);
	for (uint64_t i = 0; i < (uint64_t)count; i++) {
		const uint64_t outlier = i / 67, halves = outlier / ARRAY_SIZE(limits);
		const int64_t quarters = lowest + (int64_t)random_below(&trial.seed, 300000);
		const double real =
			i % 67 ? (double)quarters / 4 :
				 limits[outlier % ARRAY_SIZE(limits)] + (double)halves / 2 - 1;
		uint64_t bits;

		memcpy(&bits, &real, sizeof(bits));
		reference_put(from, src, i * 64, reference_cast(TM_F64, bits, from));
	}
	return check_with(&trial, src, first, last);
}

int convert_check_type_pairs(int first, int last, size_t count)
{
	int failures = 0;

	for (uint64_t i = 0; i < MAX(multiplied(count), 2) * TM_U4 * TM_U4 && failures < 10; i++) {
		const enum tm_type from = TM_BOOL + i % TM_U4, to = TM_BOOL + i / TM_U4 % TM_U4;
		const uint64_t round = i / TM_U4 / TM_U4;
		const bool halves = (from == TM_F32 && (to == TM_F16 || to == TM_BF16)) ||
				    (to == TM_F32 && (from == TM_F16 || from == TM_BF16));
		struct trial trial = new_trial(i);

		if (!round && (tm_type_bits(from) <= 8 || halves))
			failures += check_every_value(&trial, from, to, first, last);
		if (round < 2 && tm_type_bits(from) == 64)
			failures += check_mostly_small(i, from, to, first, last);
		tm_desc_init(&trial.src, from, TM_NC, TM_DIMS(11, 91));
		tm_desc_init(&trial.dst, to, TM_NC, TM_DIMS(11, 91));
		if (round % 2)
			random_arithmetic(&trial);
		failures += check(&trial, first, last);
	}
	return failures;
}
