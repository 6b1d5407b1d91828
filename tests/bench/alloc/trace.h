/* SPDX-License-Identifier: GPL-2.0-only */
/* A model's allocator calls: `a ID BYTES` allocates and `f ID` frees, and nothing is left live. */
#ifndef BENCH_ALLOC_TRACE_H
#define BENCH_ALLOC_TRACE_H

#include <stddef.h>
#include <stdint.h>

struct call {
	size_t size; /* 0 for a free */
	size_t slot; /* slots are reused, so that the replay's own table stays in the cache */
};

struct trace {
	char *name;
	struct call *calls;
	size_t count;
	size_t slots;
	uint64_t peak; /* of the bytes asked for */
};

void read_trace(const char *path, struct trace *trace);
void destroy_trace(struct trace *trace);

#endif
