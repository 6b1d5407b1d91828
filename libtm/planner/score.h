/* SPDX-License-Identifier: MIT */
/* Priorities are sums of logarithms. They are integers, so that every machine makes one plan. */
#ifndef LIBTM_PLANNER_SCORE_H
#define LIBTM_PLANNER_SCORE_H

#include <stdint.h>

/* The score that doubling a quantity adds. */
#define SCORE_OCTAVE 4096U

/* log2 of a value above 0, exact at powers of two and linear between them. */
static inline uint32_t score_of(uint64_t value)
{
	const uint32_t zeros = (uint32_t)__builtin_clzll(value);

	return (63 - zeros) * SCORE_OCTAVE + (uint32_t)(value << zeros >> 51) % SCORE_OCTAVE;
}

/* Below `limit`, from a linear congruential generator's high bits. */
static inline uint32_t noise_below(uint64_t *state, uint32_t limit)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (uint32_t)((*state >> 32) * limit >> 32);
}

#endif
