/* SPDX-License-Identifier: GPL-2.0-only */
/* Timing jobs on one file, in turns, with the page cache in a known state before each. */
#ifndef TESTS_BENCH_IO_RACE_H
#define TESTS_BENCH_IO_RACE_H

#include <stdbool.h>
#include <stddef.h>

struct runner {
	const char *name;
	void (*run)(void *context, int variant);
	int variant;
	void (*after)(void *context); /* optional, and not timed */
	double wall_ms, cpu_ms, cached_mib; /* out: medians; the last is what a run left cached */
};

/* `fio_ms`, unless NULL, gets the median of fio's best settings, which take their turns too. */
void race(const char *path, bool cold, struct runner *runners, size_t count, void *context,
	  double *fio_ms);

#endif
