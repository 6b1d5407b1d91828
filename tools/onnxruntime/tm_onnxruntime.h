/* SPDX-License-Identifier: MIT */
/*
 * libtm for ONNX Runtime 1.22 or later: its memory comes from a libtm allocator, and tensors are
 * its inputs and outputs with no copy. Link with `pkg-config --libs libtm-onnxruntime`.
 *
 * As ONNX Runtime's own calls do, these return NULL or a status that the caller releases. Any
 * thread may make them.
 */
#ifndef TM_ONNXRUNTIME_H
#define TM_ONNXRUNTIME_H

#include <onnxruntime_c_api.h>

#include <libtm/tensor.h>

/*
 * Makes `allocator`, or the default one if that is NULL, the environment's allocator for the CPU.
 * It must outlive `out`, which is also good wherever ONNX Runtime asks for an OrtAllocator.
 */
TM_API OrtStatus *tm_ort_allocator_register(OrtEnv *env, struct tm_allocator *allocator,
					    OrtAllocator **out);

/* Frees `registered`. First release the sessions and values that have its memory. */
TM_API OrtStatus *tm_ort_allocator_unregister(OrtEnv *env, OrtAllocator *registered);

/* Session options with which a session uses the registered allocator; by default it does not. */
TM_API OrtStatus *tm_ort_options_create(OrtSessionOptions **out);

/*
 * A value over a dense tensor's memory: TM_READ for an input, and TM_WRITE for an output. It maps
 * the tensor as tm_tensor_map() does, and keeps it alive and mapped until the value is released.
 * A quantised tensor gives its stored integers. ONNX Runtime knows no read-only values, so never
 * pass one that was made with TM_READ as an output.
 */
TM_API OrtStatus *tm_ort_value_create(struct tm_tensor *tensor, enum tm_access access,
				      int timeout_ms, OrtValue **out);

#endif
