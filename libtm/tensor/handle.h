/* SPDX-License-Identifier: MIT */
/* Each thread keeps some freed handles, as malloc() and free() cost half as much as a tensor. */
#ifndef LIBTM_TENSOR_HANDLE_H
#define LIBTM_TENSOR_HANDLE_H

#include <stdlib.h>
#include <string.h>

#include "libtm/tensor/tensor.h"

struct tmi_spare_handles {
	struct tm_tensor *first; /* linked through `parent` */
	unsigned int room;
	bool opened;
};

extern __thread struct tmi_spare_handles tmi_spare_handles
	__attribute__((tls_model("initial-exec"), visibility("hidden")));

struct tm_tensor *tmi_handle_malloc(void);

/* Uninitialised, or NULL. */
static inline struct tm_tensor *tmi_handle_take(void)
{
	struct tm_tensor *const handle = tmi_spare_handles.first;

	if (unlikely(!handle))
		return tmi_handle_malloc();
	tmi_spare_handles.first = handle->parent;
	tmi_spare_handles.room++;
	return handle;
}

/* All that must start as zeros for it to be mapped as a view. */
static inline void tmi_handle_clear(struct tm_tensor *handle)
{
	memset(handle, 0, offsetof(struct tm_tensor, storage));
	handle->quiet.count = 0;
}

static inline void tmi_handle_give(struct tm_tensor *handle)
{
	if (unlikely(!tmi_spare_handles.room)) {
		free(handle);
		return;
	}
	tmi_spare_handles.room--;
	handle->parent = tmi_spare_handles.first;
	tmi_spare_handles.first = handle;
}

#endif
