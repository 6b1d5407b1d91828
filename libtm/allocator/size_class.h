/* SPDX-License-Identifier: MIT */
/* Sizes on a scale of eight steps to each doubling. */
#ifndef LIBTM_ALLOCATOR_SIZE_CLASS_H
#define LIBTM_ALLOCATOR_SIZE_CLASS_H

#include <stdint.h>

#include <libtm/allocator.h>

#include "libtm/base/util.h"

/* Classes run from 1. A larger block has none: it is not rounded up, and no thread caches it. */
#define TMI_LARGEST_CLASS_SIZE ((size_t)32 << 20)
#define TMI_CLASS_COUNT 154

#define TMI_STEP_OF_POWER(power) (((power) + 1) * 8)

/* The step at or below `value`, which is at least 8: its highest bit, and the three after it. */
static inline unsigned int tmi_step_of(size_t value)
{
	const unsigned int power = 63 ^ (unsigned int)__builtin_clzll(value);

	return power * 8 + (unsigned int)(value >> (power - 3));
}

/* `last` is the offset of the block's last byte, with at least its six low bits set. */
static inline unsigned int tmi_class_of_last(size_t last)
{
	return tmi_step_of(last) - (TMI_STEP_OF_POWER(6) - 2);
}

static inline size_t tmi_class_size(unsigned int size_class)
{
	const unsigned int step = size_class - 1;

	return (size_t)(8 + step % 8) << (step / 8 + 3);
}

#endif
