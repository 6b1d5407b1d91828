/* SPDX-License-Identifier: MIT */
/*
 * What this machine offers, and who uses how much of it. tm_allocator_info() says what a backend
 * can do. Any thread may make these calls. Those that need the module give -ENOENT without it,
 * and -EACCES to a user who may not open /dev/tm.
 */
#ifndef LIBTM_SYSTEM_H
#define LIBTM_SYSTEM_H

#include <libtm/memory.h>

enum tm_system_features {
	TM_SYSTEM_CMA = 1 << 0,
	TM_SYSTEM_WRITE_COMBINED = 1 << 1,
};

struct tm_system_info {
	size_t struct_size;
	uint64_t features; /* enum tm_system_features */
	uint64_t largest_without_cma; /* contiguous pool outside a region */
	uint64_t region_count;
};

/* Needs the module. */
TM_API int tm_system_info(struct tm_system_info *info);

struct tm_region_info {
	size_t struct_size;
	uint64_t flags; /* enum tm_memory_flags: what an allocator in it has to ask for */
	uint64_t size;
	uint64_t used;
	char name[64];
};

/* The reserved regions, from 0 on; -ENOENT after the last. Needs the module. */
TM_API int tm_system_region(size_t index, struct tm_region_info *info);

struct tm_heap_info {
	const char *name;
	uint64_t flags; /* TM_MEMORY_CONTIGUOUS if its name is that of a CMA heap */
};

/* The dma-heaps in the order of their names, and then NULL. One free() frees it all. */
TM_API int tm_system_heaps(struct tm_heap_info ***out);

enum tm_usage_scope {
	TM_USAGE_OF_PROCESS,
	TM_USAGE_OF_USER,
	TM_USAGE_OF_MACHINE,
	TM_USAGE_ALLOWED, /* the most that a user may hold; UINT64_MAX where there is no limit */
};

struct tm_usage {
	size_t struct_size;
	uint64_t bytes;
	uint64_t contiguous_bytes; /* the part of `bytes` in contiguous pools outside regions */
	uint64_t arenas; /* one for each allocator */
	uint64_t exports;
	uint64_t devices;
	uint64_t mappings;
	uint64_t orphaned_bytes; /* exports that have outlived their allocator */
	uint64_t quarantined_bytes; /* see tm_device_release_quarantine() */
};

/* What is held in the module. Needs it. */
TM_API int tm_system_usage(enum tm_usage_scope scope, struct tm_usage *usage);

#endif
