/* SPDX-License-Identifier: MIT */
/* The part of DLPack 1.1's binary interface that libtm uses. Distributions still ship 0.x. */
#ifndef LIBTM_INTEROP_DLPACK_ABI_H
#define LIBTM_INTEROP_DLPACK_ABI_H

#include <stdint.h>

#define TMI_DL_MAJOR 1
#define TMI_DL_MINOR 1
#define TMI_DL_READ_ONLY 1

enum tmi_dl_device {
	TMI_DL_CPU = 1,
	TMI_DL_CUDA_HOST = 3,
	TMI_DL_ROCM_HOST = 11,
};

enum tmi_dl_code {
	TMI_DL_INT = 0,
	TMI_DL_UINT = 1,
	TMI_DL_FLOAT = 2,
	TMI_DL_BFLOAT = 4,
	TMI_DL_BOOL = 6,
	TMI_DL_E4M3FN = 10,
	TMI_DL_E5M2 = 12,
};

struct tmi_dl_tensor {
	void *data;
	int32_t device_type, device_id;
	int32_t ndim;
	uint8_t code, bits;
	uint16_t lanes;
	int64_t *shape;
	int64_t *strides; /* in elements; NULL for a dense tensor */
	uint64_t byte_offset; /* from `data` to the element whose indices are all 0 */
};

struct DLManagedTensor {
	struct tmi_dl_tensor tensor;
	void *context;
	void (*deleter)(struct DLManagedTensor *self);
};

/* In another major version, only the fields up to `deleter` are sure to be the same. */
struct DLManagedTensorVersioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct DLManagedTensorVersioned *self);
	uint64_t flags;
	struct tmi_dl_tensor tensor;
};

#endif
