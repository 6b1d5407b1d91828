/* SPDX-License-Identifier: GPL-2.0-only */
/* Files for tests and benchmarks, on a real disk where there is one. Any failure aborts. */
#ifndef TESTS_SCRATCH_H
#define TESTS_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct scratch {
	char folder[200];
};

struct scratch_path {
	char text[256];
};

/* In $TM_TEST_DISK, or else /var/tmp, as /tmp is often in memory. */
void scratch_create(struct scratch *scratch);
void scratch_remove(const struct scratch *scratch);
struct scratch_path scratch_path(const struct scratch *scratch, const char *name);
size_t scratch_count_files(const struct scratch *scratch);

/* Seeded bytes, for the caller to free. */
uint8_t *random_bytes(size_t size, uint64_t seed);

void write_file(const char *path, const void *data, size_t size);
bool file_holds(const char *path, const void *data, size_t size);

/* Whether the file's system has a disk that O_DIRECT reaches. */
bool file_allows_direct(const char *path);

/* Writes the file back, and drops it from the page cache. */
void evict_file(const char *path);
size_t count_cached_bytes(const char *path);

#endif
