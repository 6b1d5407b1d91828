/* SPDX-License-Identifier: MIT */
/* What can be done with any dma-buf's fd. */
#ifndef LIBTM_MEMORY_DMABUF_H
#define LIBTM_MEMORY_DMABUF_H

#include <libtm/memory.h>

#include "libtm/base/deadline.h"

struct tmi_dmabuf_info {
	uint64_t size;
	bool writable;
	bool scattered; /* known not to be contiguous */
	bool of_module; /* one of its exports */
	int node; /* the module's fd, or -1 */
};

/* Has no side effects. Fails if the fd is not a dma-buf. */
int tmi_dmabuf_inspect(int fd, struct tmi_dmabuf_info *out);

/* Reads the blob of one of the module's exports, and returns its length: 0 if there is none. */
int tmi_dmabuf_read_blob(int fd, void *blob, uint32_t capacity);

/* A new close-on-exec fd for any file, or a negative errno. */
int tmi_dmabuf_dup(int fd);

/* Waits for the implicit fences that an access has to wait for. */
int tmi_dmabuf_wait(int fd, enum tm_access access, struct tmi_deadline *deadline);

/* Syncs the whole buffer for the CPU or, at the end of an access, for its importers. */
int tmi_dmabuf_sync(int fd, enum tm_access access, bool end);

#endif
