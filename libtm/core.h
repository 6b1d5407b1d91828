/* SPDX-License-Identifier: MIT */
/*
 * Conventions of the whole library.
 *
 * - A call that can fail returns 0 or a negative errno (NULL and errno where it returns a
 *   pointer), and tm_error_message() then names the cause. A failed call changes nothing.
 * - Option structs begin with their size, so that they can grow. A NULL pointer, or a field left
 *   zero, means the default. TM_OPTS() declares one.
 * - The object that a call is named for comes first, then its inputs, then its outputs.
 * - The pairs are create and destroy, open and close, ref and unref. The second accepts NULL. A
 *   `_from_` call makes a new object, and leaves an fd that it is given the caller's.
 * - The library never prints and never exits.
 * - Do not pthread_cancel() a thread that is in a call. Give the calls that wait a time-out.
 */
#ifndef LIBTM_CORE_H
#define LIBTM_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
/* Keeps -Wextra from warning of each field that TM_OPTS() leaves out. */
#pragma GCC system_header
#define TM_API extern "C" __attribute__((visibility("default")))
#else
#define TM_API __attribute__((visibility("default")))
#endif

/*
 * TM_OPTS(tm_allocator_opts, opts, .alignment = 128) declares `struct tm_allocator_opts opts`.
 * C++ wants the fields in the struct's order.
 */
#define TM_OPTS(type, name, ...) \
	struct type name = { .struct_size = sizeof(struct type), __VA_ARGS__ }

/*
 * Time-outs are in milliseconds, or one of these. A call that would have to wait longer fails
 * with -ETIMEDOUT, or with -EAGAIN after TM_NO_WAIT.
 */
#define TM_FOREVER (-1)
#define TM_NO_WAIT 0

/* Why this thread's last failed call failed. Valid until its next call into the library. */
TM_API const char *tm_error_message(void);

/* The version of the library in use, as "major.minor.patch". */
TM_API const char *tm_version_string(void);

#endif
