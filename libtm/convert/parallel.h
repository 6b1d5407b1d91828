/* SPDX-License-Identifier: MIT */
/* Splitting a job over threads. The process has one pool, which starts when it is first asked. */
#ifndef LIBTM_CONVERT_PARALLEL_H
#define LIBTM_CONVERT_PARALLEL_H

#include <stddef.h>
#include <stdint.h>

typedef void tmi_part_fn(const void *job, unsigned int part, unsigned int parts);

/*
 * How many of `threads` are worth using on a job that reads and writes `bytes` in all. Starts
 * the threads that this takes, so that running allocates nothing.
 */
unsigned int tmi_parallel_prepare(unsigned int threads, uint64_t bytes);

/* Returns when every part has run. The caller does those that no other thread is free to take. */
void tmi_parallel_run(tmi_part_fn *run, const void *job, unsigned int parts);

/* -EINVAL unless part < parts. */
int tmi_check_part(unsigned int part, unsigned int parts);

/* Where a part's even share of `count` items starts; it ends where that of part + 1 starts. */
static inline size_t tmi_part_start(size_t count, unsigned int part, unsigned int parts)
{
	if (!part || part == parts)
		return part ? count : 0;
	return count / parts * part + (size_t)((uint64_t)(count % parts) * part / parts);
}

#endif
