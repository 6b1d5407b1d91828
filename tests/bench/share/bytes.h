/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef TESTS_BENCH_SHARE_BYTES_H
#define TESTS_BENCH_SHARE_BYTES_H

#include <libtm/tm.h>

#include "tests/bench/common/bench.h"

/* A tensor of bytes, with storage. */
static inline struct tm_tensor *new_bytes(struct tm_allocator *allocator, size_t size,
					  uint64_t flags)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = allocator, .flags = flags);
	struct tm_tensor *tensor;
	struct tm_desc desc;

	bench_check(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS((int64_t)size)), "desc");
	bench_check(tm_tensor_create(&desc, &opts, &tensor), "create");
	bench_check(tm_tensor_allocate(tensor), "allocate");
	return tensor;
}

#endif
