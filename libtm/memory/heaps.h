/* SPDX-License-Identifier: MIT */
/* Finding dma-heaps. Their names differ by board, and nothing else says what a heap gives. */
#ifndef LIBTM_MEMORY_HEAPS_H
#define LIBTM_MEMORY_HEAPS_H

#include <stdbool.h>

/* An fd for the heap with this name or, for NULL, the usual one of that kind. */
int tmi_heap_node_open(const char *name, bool contiguous);

#endif
