/* SPDX-License-Identifier: MIT */
/*
 * DLPack: tensors to and from NumPy, PyTorch, TVM and others, with no copy.
 *
 * The calls take the structs of DLPack's own dlpack.h, which a program needs only if it looks
 * inside them. The "legacy" calls are for the form from before DLPack 1.0, which cannot say that
 * a tensor is read-only. Any thread may make these calls, and may call a deleter.
 */
#ifndef LIBTM_DLPACK_H
#define LIBTM_DLPACK_H

#include <libtm/tensor.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/*
 * Maps the tensor as tm_tensor_map() does, and keeps it alive and mapped until the receiver calls
 * the deleter of `out`. With TM_READ it is marked as read-only.
 *
 * -ENOTSUP for what DLPack cannot express: quantisation, 4-bit types, an axis that is stored in
 * blocks, or a stride that is not a whole number of elements.
 */
TM_API int tm_tensor_to_dlpack(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
			       struct DLManagedTensorVersioned **out);

/* Always TM_READ_WRITE, so a constant tensor gives -EACCES. */
TM_API int tm_tensor_to_dlpack_legacy(struct tm_tensor *tensor, int timeout_ms,
				      struct DLManagedTensor **out);

/*
 * A new TM_PLAIN tensor over the same memory, which must be the CPU's. It takes `managed`, and
 * calls the deleter once when it lets go of the memory. On failure `managed` stays the caller's.
 * Memory that is marked as read-only cannot be written through the tensor or its views.
 */
TM_API int tm_tensor_from_dlpack(struct DLManagedTensorVersioned *managed, struct tm_tensor **out);
TM_API int tm_tensor_from_dlpack_legacy(struct DLManagedTensor *managed, struct tm_tensor **out);

#endif
