/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_INTEROP_GPU_H
#define LIBTM_INTEROP_GPU_H

#include <libtm/gpu.h>

#include "libtm/interop/frame/frame.h"

struct tmi_gem_handle {
	uint32_t number;
	unsigned int imports;
	uint64_t users_inode; /* not 0: the user had this handle first, for this dma-buf */
};

struct tm_gpu {
	_Atomic unsigned int references; /* its owner's and its displays' */
	uint32_t generation;
	int fd;

	/* Held across the kernel's import and close, or one could undo the other. */
	pthread_mutex_t mutex;
	struct tmi_gem_handle *handles;
	size_t handle_count;
};

int tmi_gpu_check_own(const struct tm_gpu *gpu);

/* -ENOTSUP, with its name, unless it is linear. */
int tmi_drm_check_modifier(uint64_t modifier);

#endif
