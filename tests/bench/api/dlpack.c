// SPDX-License-Identifier: GPL-2.0-only
/* Lending a tensor through DLPack, beside filling in the struct by hand. */
#include <stdlib.h>

#include <libtm/dlpack.h>

#include "libtm/interop/dlpack/abi.h"
#include "tests/bench/common/bench.h"

struct by_hand {
	struct DLManagedTensorVersioned managed;
	int64_t shape[TM_MAX_RANK], strides[TM_MAX_RANK];
};

static void lend(void *tensor)
{
	struct DLManagedTensorVersioned *managed;

	bench_check(tm_tensor_to_dlpack(tensor, TM_READ_WRITE, TM_FOREVER, &managed), "lend");
	managed->deleter(managed);
}

static void delete_by_hand(struct DLManagedTensorVersioned *managed)
{
	tm_tensor_unmap(managed->context);
	tm_tensor_unref(managed->context);
	free(managed);
}

static void lend_by_hand(void *tensor)
{
	const struct tm_desc *const desc = tm_tensor_desc(tensor);
	struct by_hand *const loan = malloc(sizeof(*loan));
	void *data;

	if (!loan)
		abort();
	bench_check(tm_tensor_map(tensor, TM_READ_WRITE, TM_FOREVER, &data), "map");
	for (int axis = 0; axis < desc->rank; axis++) {
		loan->shape[axis] = desc->dims[axis];
		loan->strides[axis] = desc->strides[axis] / (int64_t)sizeof(float);
	}
	loan->managed = (struct DLManagedTensorVersioned){
		.major = TMI_DL_MAJOR,
		.context = tm_tensor_ref(tensor),
		.deleter = delete_by_hand,
		.tensor = { data, TMI_DL_CPU, 0, desc->rank, TMI_DL_FLOAT, 32, 1, loan->shape,
			    loan->strides, 0 },
	};
	bench_use(loan);
	loan->managed.deleter(&loan->managed);
}

int main(void)
{
	struct bench_contender ways[] = { { .run = lend }, { .run = lend_by_hand } };
	struct tm_tensor *tensor;
	struct tm_desc desc;

	bench_check(tm_desc_init(&desc, TM_F32, TM_NCHW, TM_DIMS(1, 3, 224, 224)), "describe");
	bench_check(tm_tensor_create(&desc, NULL, &tensor), "create");
	ways[0].context = ways[1].context = tensor;
	bench_compare(ways, 2, 1);
	bench_row("ns", ways[0].ns, "by hand", ways[1].ns, "lend through DLPack, and delete");
	tm_tensor_unref(tensor);
	return 0;
}
