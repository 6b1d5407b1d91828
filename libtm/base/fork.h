/* SPDX-License-Identifier: MIT */
/* Tells this process's objects from those it inherited, however it was forked. */
#ifndef LIBTM_BASE_FORK_H
#define LIBTM_BASE_FORK_H

#include <stdatomic.h>
#include <stdint.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"

/* Points into a page that a child finds zeroed. */
extern _Atomic uint32_t *tmi_generation_word __attribute__((visibility("hidden")));

int tmi_generation_begin(uint32_t *out);

/* The stamp for a new object: never 0, and never one that an ancestor used before the fork. */
static inline int tmi_generation(uint32_t *out)
{
	*out = atomic_load_explicit(tmi_generation_word, memory_order_relaxed);
	return likely(*out) ? 0 : tmi_generation_begin(out);
}

static inline bool tmi_is_inherited(uint32_t generation)
{
	return unlikely(generation !=
			atomic_load_explicit(tmi_generation_word, memory_order_relaxed));
}

#define tmi_fail_inherited(what) \
	tmi_fail(ECHILD, "the %s belongs to the parent process: make a new one after fork", what)

#endif
