// SPDX-License-Identifier: MIT
/* Samplers: from one or two rows of a plane to a line for each of its components. */
#include "libtm/convert/frame/frame.h"
#include "libtm/convert/frame/words.h"

_Static_assert(TMI_LINE_BITS == 6 && TMI_WINDOW_BYTES == VEC_LANE_BYTES, "as words.h has them");

/* The constants of a loop. */
struct shape {
	unsigned int components, loads;
	bool blends_rows, has_shares;
};

VEC_INLINE vec_i16 blend_pairs(vec_u8 pairs, vec_u8 weights, bool are_shares)
{
	if (are_shares)
		return vec_pair_sum(pairs, weights);
	return vec_pair_low(pairs) + vec_scale(vec_pair_rise(pairs), (vec_i16)weights);
}

/* Sets pairs[c] to the two taps of component c, for a vector's columns. */
VEC_INLINE void gather(struct shape shape, const uint8_t *row, const uint32_t *offsets,
		       const uint8_t *indices, vec_u8 pairs[3])
{
	const size_t windows = MIN(shape.loads, 4);
	const size_t lookups = tmi_lookups_of_window((unsigned int)windows, shape.components);
	vec_u8 found[4][3];

	VEC_UNROLL
	for (size_t w = 0; w < windows; w++) {
		const vec_u8 window = shape.loads == 8 ?
					      vec_gather_halves(row, offsets + 2 * w * VEC_LANES) :
					      vec_gather_lanes(row, offsets + w * VEC_LANES);

		VEC_UNROLL
		for (size_t i = 0; i < lookups; i++)
			found[w][i] = vec_lookup(window,
						 vec_load(indices + (w * lookups + i) * VEC_BYTES));
	}
	VEC_UNROLL
	for (size_t c = 0; c < shape.components; c++) {
		if (windows == 1)
			pairs[c] = found[0][c];
		else if (windows == 2)
			pairs[c] = vec_zip(found[0][c / 2], found[1][c / 2], 8, c % 2);
		else
			pairs[c] = vec_zip(vec_zip(found[0][0], found[1][0], 4, c / 2),
					   vec_zip(found[2][0], found[3][0], 4, c / 2), 8, c % 2);
	}
}

/* Stores a vector of each component's line. The tables are those of that vector. */
VEC_INLINE void sample_vector(struct shape shape, struct tmi_gathering tables, const uint8_t *top,
			      const uint8_t *bottom, vec_i16 row_weight, int16_t *line)
{
	const vec_u8 weights = vec_load(tables.weights);
	vec_u8 pairs[2][3];

	gather(shape, top, tables.offsets, tables.indices, pairs[0]);
	if (shape.blends_rows)
		gather(shape, bottom, tables.offsets, tables.indices, pairs[1]);
	VEC_UNROLL
	for (size_t c = 0; c < shape.components; c++) {
		vec_i16 words = blend_pairs(pairs[0][c], weights, shape.has_shares);

		if (shape.blends_rows)
			words = vec_blend(words,
					  blend_pairs(pairs[1][c], weights, shape.has_shares),
					  row_weight);
		vec_store(line + c * TMI_STRIP, (vec_u8)words);
	}
}

/*
 * Asks for the same columns of the next rows. A finisher does so only for one plane, which leaves a
 * frame of several planes waiting for memory. Three components come of a frame that has one.
 */
VEC_INLINE void ask_ahead(struct shape shape, const uint32_t *offsets, const uint8_t *row,
			  const size_t ahead[2])
{
	const size_t loads = (size_t)shape.loads * VEC_LANES;
	const size_t step =
		shape.loads == 8 ? 3 : 5; /* about a cache line, and in each lane by turns */

	if (shape.components == 3)
		return;
	VEC_UNROLL
	for (size_t i = 0; i < loads; i += step) {
		__builtin_prefetch((const void *)((uintptr_t)row + ahead[0] + offsets[i]));
		if (shape.blends_rows)
			__builtin_prefetch((const void *)((uintptr_t)row + ahead[1] + offsets[i]));
	}
}

VEC_INLINE size_t lookups_of_vector(struct shape shape)
{
	const unsigned int windows = MIN(shape.loads, 4);

	return (size_t)windows * tmi_lookups_of_window(windows, shape.components);
}

/* Does places up to `end` with a copy of the first vector's tables, which stays in registers. */
VEC_INLINE void sample_periodic(struct shape shape, const struct tmi_sampler *sampler,
				const struct tmi_sampling *job, size_t end)
{
	const size_t half = sampler->advances[0], whole = half + sampler->advances[1];
	const size_t pitch = sampler->pitch, ahead[] = { job->ahead[0], job->ahead[1] };
	const uint8_t *row = job->rows[0] + job->start / VEC_BYTES * whole;
	const vec_u8 weights = vec_load(sampler->tables.weights);
	const vec_i16 row_weight = vec_splat_i16(job->weight);
	uint32_t offsets[4 * VEC_LANES];
	vec_u8 indices[4];
	const struct tmi_gathering tables = { offsets, (const void *)indices,
					      (const void *)&weights };

	VEC_UNROLL
	for (size_t i = 0; i < (size_t)shape.loads * VEC_LANES; i++)
		offsets[i] = sampler->tables.offsets[i];
	VEC_UNROLL
	for (size_t i = 0; i < lookups_of_vector(shape); i++)
		indices[i] = vec_load(sampler->tables.indices + i * VEC_BYTES);
	for (int16_t *line = job->lines[0], *const last = line + (end - job->start); line < last;
	     line += VEC_BYTES, row += whole) {
		VEC_UNROLL
		for (size_t i = 0; i < 2; i++) {
			ask_ahead(shape, offsets, row + i * half, ahead);
			sample_vector(shape, tables, row + i * half,
				      shape.blends_rows ? row + i * half + pitch : NULL, row_weight,
				      line + i * VEC_WORDS);
		}
	}
}

VEC_INLINE void sample_vectors(struct shape shape, const struct tmi_sampler *sampler,
			       const struct tmi_sampling *job)
{
	const size_t end = job->start + job->count;
	const uint8_t *const top = job->rows[0], *const bottom = job->rows[1];
	const vec_i16 row_weight = vec_splat_i16(job->weight);
	const size_t ahead[] = { job->ahead[0], job->ahead[1] };
	struct tmi_gathering tables = sampler->tables;
	size_t x = job->start;

	if (shape.has_shares && shape.loads <= 4 && x < sampler->periodic) {
		x = MIN(sampler->periodic, end);
		sample_periodic(shape, sampler, job, x);
	}
	tables.offsets += x / VEC_WORDS * shape.loads * VEC_LANES;
	tables.indices += x / VEC_WORDS * lookups_of_vector(shape) * VEC_BYTES;
	tables.weights += x;
	for (int16_t *line = job->lines[0] + (x - job->start); x < end; x += VEC_WORDS) {
		ask_ahead(shape, tables.offsets, top, ahead);
		sample_vector(shape, tables, top, bottom, row_weight, line);
		tables.offsets += (size_t)shape.loads * VEC_LANES;
		tables.indices += lookups_of_vector(shape) * VEC_BYTES;
		tables.weights += VEC_WORDS;
		line += VEC_WORDS;
	}
}

VEC_INLINE void sample(unsigned int components, unsigned int loads,
		       const struct tmi_sampler *sampler, const struct tmi_sampling *job)
{
	if (job->rows[1] && sampler->has_shares)
		sample_vectors((struct shape){ components, loads, true, true }, sampler, job);
	else if (job->rows[1])
		sample_vectors((struct shape){ components, loads, true, false }, sampler, job);
	else if (sampler->has_shares)
		sample_vectors((struct shape){ components, loads, false, true }, sampler, job);
	else
		sample_vectors((struct shape){ components, loads, false, false }, sampler, job);
}

VEC_INLINE vec_i16 sample_vector_singly(const struct tmi_sampler *sampler, const uint8_t *row,
					size_t c, size_t x)
{
	const size_t step = sampler->layout[c].step, shift = sampler->layout[c].shift;
	const struct tmi_tap *taps = sampler->columns + x;
	vec_u16 pairs;

	row += sampler->layout[c].first;
	VEC_UNROLL
	for (size_t i = 0; i < VEC_WORDS; i++)
		pairs[i] = (uint16_t)(row[(taps[i].first >> shift) * step] |
				      row[(taps[i].second >> shift) * step] << 8);
	return blend_pairs((vec_u8)pairs, vec_load(sampler->tables.weights + x),
			   sampler->has_shares);
}

/* For processors without a fast lookup, and for rows that are shorter than a window. */
static void sample_singly(const struct tmi_sampler *sampler, const struct tmi_sampling *job)
{
	for (size_t c = 0; c < sampler->components; c++) {
		for (size_t x = 0; x < job->count; x += VEC_WORDS) {
			vec_i16 words =
				sample_vector_singly(sampler, job->rows[0], c, job->start + x);

			if (job->rows[1])
				words = vec_blend(words,
						  sample_vector_singly(sampler, job->rows[1], c,
								       job->start + x),
						  vec_splat_i16(job->weight));
			vec_store(&job->lines[c][x], (vec_u8)words);
		}
	}
}

#if VEC_HAS_LOOKUP
#define DEFINE_SAMPLER(components, loads)                                            \
	static void sample_##components##_##loads(const struct tmi_sampler *sampler, \
						  const struct tmi_sampling *job)    \
	{                                                                            \
		sample(components, loads, sampler, job);                             \
	}
#define LIST_SAMPLER(components, loads) sample_##components##_##loads,
#define EACH_LOADS(apply, n) apply(n, 1) apply(n, 2) apply(n, 4) apply(n, 8)

EACH_LOADS(DEFINE_SAMPLER, 1)
EACH_LOADS(DEFINE_SAMPLER, 2)
EACH_LOADS(DEFINE_SAMPLER, 3)
#endif

const struct tmi_samplers TMI_ISA_NAME(tmi_samplers) = {
	.singly = sample_singly,
#if VEC_HAS_LOOKUP
	.lanes = VEC_LANES,
	.by_windows = { { EACH_LOADS(LIST_SAMPLER, 1) },
			{ EACH_LOADS(LIST_SAMPLER, 2) },
			{ EACH_LOADS(LIST_SAMPLER, 3) } },
#endif
};
