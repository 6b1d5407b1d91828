// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "tools/onnxruntime/tm_onnxruntime.h"

/* The first in which a value can have a deleter. */
#define API_VERSION 22

#define TYPE(name) ONNX_TENSOR_ELEMENT_DATA_TYPE_##name

static const ONNXTensorElementDataType types[] = {
	[TM_BOOL] = TYPE(BOOL),		[TM_I8] = TYPE(INT8),
	[TM_U8] = TYPE(UINT8),		[TM_I16] = TYPE(INT16),
	[TM_U16] = TYPE(UINT16),	[TM_I32] = TYPE(INT32),
	[TM_U32] = TYPE(UINT32),	[TM_I64] = TYPE(INT64),
	[TM_U64] = TYPE(UINT64),	[TM_F16] = TYPE(FLOAT16),
	[TM_BF16] = TYPE(BFLOAT16),	[TM_F32] = TYPE(FLOAT),
	[TM_F64] = TYPE(DOUBLE),	[TM_F8E4M3] = TYPE(FLOAT8E4M3FN),
	[TM_F8E5M2] = TYPE(FLOAT8E5M2), [TM_I4] = TYPE(INT4),
	[TM_U4] = TYPE(UINT4),
};

struct adapter {
	OrtAllocator base;
	struct tm_allocator *allocator;
};

/* ONNX Runtime tells an allocator, and nothing else, when it has finished with a value. */
struct loan {
	OrtAllocator base;
	struct tm_tensor *view; /* holds the map */
};

static const OrtApi *api(void)
{
	return OrtGetApiBase()->GetApi(API_VERSION);
}

static OrtStatus *fail_libtm(int err)
{
	return api()->CreateStatus(err == -EINVAL ? ORT_INVALID_ARGUMENT : ORT_FAIL,
				   tm_error_message());
}

static OrtStatus *fail_nomem(void)
{
	return api()->CreateStatus(ORT_FAIL, "out of memory for libtm's own records");
}

/* Made once, and kept. */
static OrtMemoryInfo *cpu_memory;

static OrtStatus *need_cpu_memory(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	OrtStatus *status = NULL;

	pthread_mutex_lock(&lock);
	if (!cpu_memory)
		status = api()->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault,
						    &cpu_memory);
	pthread_mutex_unlock(&lock);
	return status;
}

static const OrtMemoryInfo *memory_info(const OrtAllocator *base __attribute__((unused)))
{
	return cpu_memory;
}

static void *allocate(OrtAllocator *base, size_t size)
{
	return tm_allocator_malloc(((struct adapter *)base)->allocator, size);
}

static void deallocate(OrtAllocator *base, void *data)
{
	tm_allocator_free(((struct adapter *)base)->allocator, data);
}

OrtStatus *tm_ort_allocator_register(OrtEnv *env, struct tm_allocator *allocator,
				     OrtAllocator **out)
{
	const int err = allocator ? 0 : tm_allocator_default(&allocator);
	OrtStatus *status = err ? fail_libtm(err) : need_cpu_memory();
	struct adapter *adapter;

	if (status)
		return status;
	adapter = malloc(sizeof(*adapter));
	if (!adapter)
		return fail_nomem();
	*adapter = (struct adapter){
		.base = { .version = API_VERSION,
			  .Alloc = allocate,
			  .Reserve = allocate,
			  .Free = deallocate,
			  .Info = memory_info },
		.allocator = allocator,
	};
	status = api()->RegisterAllocator(env, &adapter->base);
	if (status)
		free(adapter);
	else
		*out = &adapter->base;
	return status;
}

OrtStatus *tm_ort_allocator_unregister(OrtEnv *env, OrtAllocator *registered)
{
	OrtStatus *const status = registered ? api()->UnregisterAllocator(env, cpu_memory) : NULL;

	if (!status)
		free(registered);
	return status;
}

OrtStatus *tm_ort_options_create(OrtSessionOptions **out)
{
	OrtSessionOptions *options;
	OrtStatus *status = api()->CreateSessionOptions(&options);

	if (status)
		return status;
	status = api()->AddSessionConfigEntry(options, "session.use_env_allocators", "1");
	/* A pattern puts a run's tensors in one block, which is larger than they ever are at once. */
	if (!status)
		status = api()->DisableMemPattern(options);
	if (status)
		api()->ReleaseSessionOptions(options);
	else
		*out = options;
	return status;
}

static void end_loan(OrtAllocator *base, void *data __attribute__((unused)))
{
	struct loan *const loan = (struct loan *)base;

	tm_tensor_unref(loan->view);
	free(loan);
}

OrtStatus *tm_ort_value_create(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
			       OrtValue **out)
{
	const struct tm_desc *const desc = tm_tensor_desc(tensor);
	OrtStatus *status = need_cpu_memory();
	struct loan *loan;
	uint64_t size;
	void *data;
	int err;

	if (status)
		return status;
	err = tm_desc_size(desc, &size);
	if (err)
		return fail_libtm(err);
	if (!tm_desc_is_dense(desc))
		return api()->CreateStatus(ORT_INVALID_ARGUMENT,
					   "ONNX Runtime takes only dense tensors: "
					   "copy this one with tm_tensor_copy()");
	loan = malloc(sizeof(*loan));
	if (!loan)
		return fail_nomem();
	*loan = (struct loan){
		.base = { .version = API_VERSION, .Free = end_loan, .Info = memory_info },
	};
	err = tm_tensor_view(tensor, desc, 0, &loan->view) ?:
		      tm_tensor_map(loan->view, access, timeout_ms, &data);
	if (err)
		status = fail_libtm(err);
	else
		status = api()->CreateTensorWithDataAndDeleterAsOrtValue(&loan->base, data,
									 (size_t)size, desc->dims,
									 (size_t)desc->rank,
									 types[desc->type], out);
	if (status)
		end_loan(&loan->base, NULL);
	return status;
}
