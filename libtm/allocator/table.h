/* SPDX-License-Identifier: MIT */
/* Tables with an entry for each piece of an arena. They cost memory only where written. */
#ifndef LIBTM_ALLOCATOR_TABLE_H
#define LIBTM_ALLOCATOR_TABLE_H

#include <stddef.h>

/*
 * Zeroed, and absent from a forked child. NULL with the error set on failure. Entries cannot be
 * touched until they are opened, or mlockall() would fill the table with pages.
 */
void *tmi_table_create(size_t bytes);
int tmi_table_open(void *first, void *end);
void tmi_table_destroy(void *table, size_t bytes);

/* Says that the entries in a range are not needed. Some of them may then read as zero. */
void tmi_table_forget(void *first, void *end);

#endif
