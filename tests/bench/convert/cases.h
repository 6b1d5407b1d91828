/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef TESTS_BENCH_CONVERT_CASES_H
#define TESTS_BENCH_CONVERT_CASES_H

#include <libtm/convert.h>

enum variation {
	AS_IT_IS,
	QUANTISED, /* the 8-bit sides, with one scale and zero point */
	PER_CHANNEL, /* the 8-bit sides, with a scale for each channel */
	NORMALISED, /* a scale and a bias for each channel */
	CROPPED, /* the source is the middle of a larger tensor */
	EVERY_OTHER, /* the source is every other column of a larger tensor */
	REVERSED, /* the source's channels run backwards, as from BGR to RGB */
	PADDED_ROWS, /* the destination's rows are a multiple of 256 bytes */
	ONE_SHOT, /* tm_convert(), which plans on every call */
};

struct bench_case {
	enum tm_type from;
	enum tm_format from_format;
	enum tm_type to;
	enum tm_format to_format;
	int64_t nchw[4];
	enum variation variation;
};

struct case_group {
	const char *name;
	const struct bench_case *cases;
	size_t count;
	double seconds; /* for each case */
	bool with_onednn, with_memcpy; /* the rows to print; memcpy stands in if oneDNN cannot */
};

/* NULL if there is none of that name. `seed` is for the group called "random". */
const struct case_group *find_group(const char *name, uint64_t seed);

void case_describe(const struct bench_case *which, struct tm_desc *src, struct tm_desc *dst,
		   struct tm_convert_opts *opts);
const char *case_name(const struct bench_case *which);

#endif
