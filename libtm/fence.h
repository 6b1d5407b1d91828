/* SPDX-License-Identifier: MIT */
/*
 * Sync files, for drivers and event loops that want fences spelled out. tm_tensor_map() and
 * tm_device_begin() wait for a tensor's fences without these calls.
 *
 * They take a shareable or imported tensor, concern all of its dma-buf, and need Linux 6.0. Any
 * thread may make them.
 */
#ifndef LIBTM_FENCE_H
#define LIBTM_FENCE_H

#include <libtm/tensor.h>

/*
 * A new close-on-exec sync file, the caller's to close, for the fences that this access would wait
 * for now. It becomes readable when they have all signalled.
 */
TM_API int tm_tensor_export_fence(struct tm_tensor *tensor, enum tm_access access, int *fd);

/* Says that some device has this access until the sync file signals. The fd stays the caller's. */
TM_API int tm_tensor_import_fence(struct tm_tensor *tensor, enum tm_access access, int fd);

#endif
