/* SPDX-License-Identifier: MIT */
/*
 * Conventions of the whole library.
 *
 * - A call that can fail returns 0 or a negative errno (NULL and errno where it returns a
 *   pointer), and tm_error_message() then names the cause. A failed call changes nothing.
 * - Option structs begin with their size, so that they can grow. A NULL pointer, or a field left
 *   zero, means the default. TM_OPTS() declares one.
 * - Calls that destroy or release accept NULL.
 * - The library never prints and never exits.
 */
#ifndef LIBTM_CORE_H
#define LIBTM_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TM_API extern "C" __attribute__((visibility("default")))
#else
#define TM_API __attribute__((visibility("default")))
#endif

/* TM_OPTS(tm_allocator_opts, opts, .alignment = 128) declares `struct tm_allocator_opts opts`. */
#define TM_OPTS(type, name, ...) \
	struct type name = { .struct_size = sizeof(struct type), __VA_ARGS__ }

/* Why this thread's last failed call failed. Valid until its next call into the library. */
TM_API const char *tm_error_message(void);

/* The version of the library in use, as "major.minor.patch". */
TM_API const char *tm_version_string(void);

#endif
