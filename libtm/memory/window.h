/* SPDX-License-Identifier: MIT */
/* Address space for an arena or an import, followed by a read-only page for reads past the end. */
#ifndef LIBTM_MEMORY_WINDOW_H
#define LIBTM_MEMORY_WINDOW_H

#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

static inline size_t tmi_page_size(void)
{
	return (size_t)getpagesize();
}

/* Private memory that is not charged to anyone. NULL with the error set on failure. */
void *tmi_reserve_addresses(size_t size, int protection);

/*
 * `size` is whole pages; `alignment` is a power of two. The window reads as zeros with PROT_READ,
 * but mlockall() then visits each of its pages.
 */
int tmi_window_reserve(size_t size, size_t alignment, int protection, char **out);
void tmi_window_release(char *window, size_t size);

/* Maps part of a file into a window, shared, and hidden from forked children. */
int tmi_window_map(char *address, size_t size, int protection, int fd, uint64_t offset);

/* A window with the start of a dma-buf mapped in it. The second leaves one page for the next. */
int tmi_window_import(size_t size, size_t alignment, int protection, int fd, char **out);
void tmi_window_unimport(char *window, size_t size);

#endif
