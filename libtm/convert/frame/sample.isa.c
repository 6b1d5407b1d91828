// SPDX-License-Identifier: MIT
/* Samplers: from one or two rows of a plane to a line for each of its components. */
#include "libtm/convert/frame/frame.h"
#include "libtm/convert/frame/words.h"

_Static_assert(TMI_LINE_BITS == 6 && TMI_WINDOW_BYTES == VEC_LANE_BYTES, "as words.h has them");

/* The constants of a loop. */
struct shape {
	unsigned int components, loads, rows;
	bool has_shares;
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

/* Rows are short and far apart, so the processor does not see in time that the next is wanted. */
VEC_INLINE void prefetch(struct shape shape, uintptr_t row, const uint32_t *offsets)
{
	const size_t loads = (size_t)shape.loads * VEC_LANES;

	VEC_UNROLL
	for (size_t lane = 0; lane < VEC_LANES; lane++) {
		if (lane * shape.loads % 4 == 0)
			__builtin_prefetch((const void *)(row + offsets[lane]));
		if (shape.loads >= 4)
			__builtin_prefetch((const void *)(row + offsets[loads / 2 + lane]));
	}
}

VEC_INLINE void sample_vectors(struct shape shape, const struct tmi_sampler *sampler,
			       const struct tmi_sampling *theirs)
{
	const struct tmi_sampling job = *theirs;
	const size_t windows = MIN(shape.loads, 4), first = job.start / VEC_WORDS;
	const size_t index_bytes = VEC_BYTES * windows *
				   tmi_lookups_of_window((unsigned int)windows, shape.components);
	const size_t loads = (size_t)shape.loads * VEC_LANES;
	const uint32_t *offsets = sampler->offsets + first * loads;
	const uint8_t *indices = sampler->indices + first * index_bytes;
	const int16_t *weights = sampler->weights + job.start;
	const vec_i16 row_weight = vec_splat_i16(job.weight);

	for (size_t x = 0; x < job.count; x += VEC_WORDS) {
		vec_i16 words[2][3];
		vec_u8 pairs[3];

		VEC_UNROLL
		for (size_t r = 0; r < shape.rows; r++) {
			prefetch(shape, (uintptr_t)job.rows[r] + (uintptr_t)job.ahead[r], offsets);
			gather(shape, job.rows[r], offsets, indices, pairs);
			VEC_UNROLL
			for (size_t c = 0; c < shape.components; c++)
				words[r][c] = blend_pairs(pairs[c], vec_load(weights + x),
							  shape.has_shares);
		}
		VEC_UNROLL
		for (size_t c = 0; c < shape.components; c++)
			vec_store(&job.lines[c][x],
				  (vec_u8)(shape.rows == 2 ?
						   vec_blend(words[0][c], words[1][c], row_weight) :
						   words[0][c]));
		offsets += loads;
		indices += index_bytes;
	}
}

VEC_INLINE void sample(unsigned int components, unsigned int loads,
		       const struct tmi_sampler *sampler, const struct tmi_sampling *job)
{
	if (job->rows[1] && sampler->has_shares)
		sample_vectors((struct shape){ components, loads, 2, true }, sampler, job);
	else if (job->rows[1])
		sample_vectors((struct shape){ components, loads, 2, false }, sampler, job);
	else if (sampler->has_shares)
		sample_vectors((struct shape){ components, loads, 1, true }, sampler, job);
	else
		sample_vectors((struct shape){ components, loads, 1, false }, sampler, job);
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
	return blend_pairs((vec_u8)pairs, vec_load(sampler->weights + x), sampler->has_shares);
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
