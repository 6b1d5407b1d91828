/* SPDX-License-Identifier: MIT */
/* Sizes on a scale of eight steps to each doubling. */
#ifndef LIBTM_ALLOCATOR_SIZE_CLASS_H
#define LIBTM_ALLOCATOR_SIZE_CLASS_H

#include <float.h>
#include <stdint.h>
#include <string.h>

#include <libtm/allocator.h>

#include "libtm/base/util.h"

/* Classes run from 1. A larger block has none: it is not rounded up, and no thread caches it. */
#define TMI_LARGEST_CLASS_SIZE ((size_t)32 << 20)
#define TMI_CLASS_COUNT 154

#define TMI_STEP_OF_POWER(power) (((power) + 1) * 8)

/*
 * The step at or below `value`, which is from 8 to 2^53: its highest bit, and the three after it.
 * A double begins with just those, and costs less than x86's instruction for finding the bit.
 */
static inline size_t tmi_step_of(size_t value)
{
	const double number = (double)(int64_t)value;
	uint64_t bits;

	memcpy(&bits, &number, sizeof(bits));
	return (size_t)(bits >> (DBL_MANT_DIG - 4)) - (size_t)(DBL_MAX_EXP - 2) * 8;
}

/* `last` is the offset of the block's last byte, with at least its six low bits set. */
static inline size_t tmi_class_of_last(size_t last)
{
	return tmi_step_of(last) - (TMI_STEP_OF_POWER(6) - 2);
}

static inline size_t tmi_class_size(unsigned int size_class)
{
	const unsigned int step = size_class - 1;

	return (size_t)(8 + step % 8) << (step / 8 + 3);
}

#endif
