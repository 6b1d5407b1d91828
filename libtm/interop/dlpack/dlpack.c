// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>

#include <libtm/dlpack.h>

#include "libtm/interop/dlpack/abi.h"
#include "libtm/tensor/tensor.h"

static const uint8_t codes[] = {
	[TM_BOOL] = TMI_DL_BOOL, [TM_I8] = TMI_DL_INT,	      [TM_U8] = TMI_DL_UINT,
	[TM_I16] = TMI_DL_INT,	 [TM_U16] = TMI_DL_UINT,      [TM_I32] = TMI_DL_INT,
	[TM_U32] = TMI_DL_UINT,	 [TM_I64] = TMI_DL_INT,	      [TM_U64] = TMI_DL_UINT,
	[TM_F16] = TMI_DL_FLOAT, [TM_BF16] = TMI_DL_BFLOAT,   [TM_F32] = TMI_DL_FLOAT,
	[TM_F64] = TMI_DL_FLOAT, [TM_F8E4M3] = TMI_DL_E4M3FN, [TM_F8E5M2] = TMI_DL_E5M2,
};

/* What a receiver has until it calls the deleter. */
struct loan {
	union {
		struct DLManagedTensor legacy;
		struct DLManagedTensorVersioned versioned;
	};
	struct tm_tensor *view; /* holds the map, out of reach of the lender's own unmaps */
	int64_t shape[TM_MAX_RANK], strides[TM_MAX_RANK];
};

static int element_strides(const struct tm_desc *desc, int64_t *strides)
{
	const int64_t element = tmi_type_bits[desc->type] / 8;

	if (desc->type >= ARRAY_SIZE(codes))
		return tmi_fail(ENOTSUP, "DLPack cannot express rows of %s: convert the tensor",
				tm_type_name(desc->type));
	if (tmi_desc_is_quantised(desc))
		return tmi_fail(ENOTSUP, "DLPack cannot express quantisation: convert the tensor, "
					 "or pass a view without it");
	for (int axis = 0; axis < desc->rank; axis++) {
		int64_t stride = desc->strides[axis];

		if (desc->block > 1 && axis == desc->block_axis) {
			if (desc->dims[axis] > desc->block && stride != desc->block * element)
				return tmi_fail(
					ENOTSUP,
					"DLPack cannot express axis %d, which is in blocks: "
					"convert the tensor",
					axis);
			stride = element;
		}
		if (stride % element && desc->dims[axis] > 1)
			return tmi_fail(ENOTSUP,
					"DLPack cannot express a stride of %" PRId64
					" bytes between %s elements: convert the tensor",
					stride, tm_type_name(desc->type));
		strides[axis] = stride / element;
	}
	return 0;
}

/* From a tensor's lowest address to the element whose indices are all 0. */
static uint64_t first_element(const struct tm_desc *desc)
{
	uint64_t offset = 0;

	for (int axis = 0; axis < desc->rank; axis++) {
		if (!desc->dims[axis])
			return 0;
		if (desc->strides[axis] < 0)
			offset -= (uint64_t)desc->strides[axis] * (tmi_desc_steps(desc, axis) - 1);
	}
	return offset;
}

static void end_loan(struct loan *loan)
{
	tm_tensor_unref(loan->view);
	free(loan);
}

static void end_legacy_loan(struct DLManagedTensor *managed)
{
	if (managed)
		end_loan(managed->context);
}

static void end_versioned_loan(struct DLManagedTensorVersioned *managed)
{
	if (managed)
		end_loan(managed->context);
}

static int lend(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
		struct tmi_dl_tensor *described, struct loan **out)
{
	const struct tm_desc *desc;
	struct loan *loan;
	void *data;
	int err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_known(tensor);

	if (err)
		return err;
	desc = &tensor->desc;
	loan = malloc(sizeof(*loan));
	if (!loan)
		return tmi_fail_nomem();
	loan->view = NULL;
	err = element_strides(desc, loan->strides) ?: tm_tensor_view(tensor, desc, 0, &loan->view);
	if (!err)
		err = tm_tensor_map(loan->view, access, timeout_ms, &data);
	if (err) {
		end_loan(loan);
		return err;
	}
	for (int axis = 0; axis < desc->rank; axis++)
		loan->shape[axis] = desc->dims[axis];
	/* Many receivers ignore byte_offset. */
	*described = (struct tmi_dl_tensor){
		.data = data ? (char *)data + first_element(desc) : NULL,
		.device_type = TMI_DL_CPU,
		.ndim = desc->rank,
		.code = codes[desc->type],
		.bits = tmi_type_bits[desc->type],
		.lanes = 1,
		.shape = loan->shape,
		.strides = loan->strides,
	};
	*out = loan;
	return 0;
}

int tm_tensor_to_dlpack(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
			struct DLManagedTensorVersioned **out)
{
	struct tmi_dl_tensor described;
	struct loan *loan;
	const int err = lend(tensor, access, timeout_ms, &described, &loan);

	if (err)
		return err;
	loan->versioned = (struct DLManagedTensorVersioned){
		.major = TMI_DL_MAJOR,
		.minor = TMI_DL_MINOR,
		.context = loan,
		.deleter = end_versioned_loan,
		.flags = access & TM_WRITE ? 0 : TMI_DL_READ_ONLY,
		.tensor = described,
	};
	*out = &loan->versioned;
	return 0;
}

int tm_tensor_to_dlpack_legacy(struct tm_tensor *tensor, int timeout_ms,
			       struct DLManagedTensor **out)
{
	struct tmi_dl_tensor described;
	struct loan *loan;
	const int err = lend(tensor, TM_READ_WRITE, timeout_ms, &described, &loan);

	if (err)
		return err;
	loan->legacy = (struct DLManagedTensor){ described, loan, end_legacy_loan };
	*out = &loan->legacy;
	return 0;
}

static int type_of(const struct tmi_dl_tensor *source, enum tm_type *out)
{
	for (size_t type = TM_BOOL; type < ARRAY_SIZE(codes) && source->lanes == 1; type++) {
		if (codes[type] == source->code && tmi_type_bits[type] == source->bits) {
			*out = (enum tm_type)type;
			return 0;
		}
	}
	return tmi_fail(ENOTSUP, "libtm has no type for DLPack's code %u with %u bits and %u lanes",
			source->code, source->bits, source->lanes);
}

static int describe(const struct tmi_dl_tensor *source, struct tm_desc *desc)
{
	int64_t strides[TM_MAX_RANK];
	enum tm_type type;
	int err;

	if (source->device_type != TMI_DL_CPU && source->device_type != TMI_DL_CUDA_HOST &&
	    source->device_type != TMI_DL_ROCM_HOST)
		return tmi_fail(ENOTSUP,
				"the tensor is on DLPack device type %d: move it to the CPU",
				source->device_type);
	if (source->ndim < 0 || source->ndim > TM_MAX_RANK)
		return tmi_fail(EINVAL, "the rank is %d, and must be from 0 to %d", source->ndim,
				TM_MAX_RANK);
	err = type_of(source, &type);
	if (!err)
		err = tm_desc_init(desc, type, TM_PLAIN, source->ndim, source->shape) ?:
			      tmi_desc_check_known(desc);
	if (err || !source->strides || !desc->size)
		return err;
	for (int axis = 0; axis < desc->rank; axis++) {
		/* Producers put anything in the stride of an axis that has one index. */
		if (desc->dims[axis] == 1)
			strides[axis] = desc->strides[axis];
		else if (__builtin_mul_overflow(source->strides[axis], source->bits / 8,
						&strides[axis]))
			return tmi_fail(EOVERFLOW, "the stride of axis %d is too large", axis);
	}
	return tm_desc_set_strides(desc, strides, TM_GAPS_FOREIGN);
}

static int adopt(const struct tmi_dl_tensor *source, bool read_only,
		 void (*release)(void *data, void *managed), void *managed, struct tm_tensor **out)
{
	struct tm_tensor *tensor;
	struct tm_desc desc;
	uintptr_t lowest = 0;
	int err = describe(source, &desc);

	if (err)
		return err;
	if (desc.size > PTRDIFF_MAX ||
	    (source->data &&
	     (__builtin_add_overflow((uintptr_t)source->data, source->byte_offset, &lowest) ||
	      __builtin_sub_overflow(lowest, first_element(&desc), &lowest))))
		return tmi_fail(EOVERFLOW, "the tensor reaches outside the address space");
	err = tm_tensor_create(&desc, NULL, &tensor);
	if (err)
		return err;
	err = tm_tensor_set_data(tensor, (void *)lowest, (size_t)desc.size, release, managed);
	if (err) {
		tm_tensor_unref(tensor);
		return err;
	}
	tensor->storage.read_only = read_only;
	*out = tensor;
	return 0;
}

static void release_versioned(void *data __attribute__((unused)), void *context)
{
	struct DLManagedTensorVersioned *const managed = context;

	if (managed->deleter)
		managed->deleter(managed);
}

static void release_legacy(void *data __attribute__((unused)), void *context)
{
	struct DLManagedTensor *const managed = context;

	if (managed->deleter)
		managed->deleter(managed);
}

int tm_tensor_from_dlpack(struct DLManagedTensorVersioned *managed, struct tm_tensor **out)
{
	if (!managed)
		return tmi_fail(EINVAL, "the DLPack tensor is NULL");
	if (managed->major != TMI_DL_MAJOR)
		return tmi_fail(EPROTONOSUPPORT,
				"the tensor is of DLPack %u.%u: ask its producer for version %d",
				managed->major, managed->minor, TMI_DL_MAJOR);
	return adopt(&managed->tensor, managed->flags & TMI_DL_READ_ONLY, release_versioned,
		     managed, out);
}

int tm_tensor_from_dlpack_legacy(struct DLManagedTensor *managed, struct tm_tensor **out)
{
	if (!managed)
		return tmi_fail(EINVAL, "the DLPack tensor is NULL");
	return adopt(&managed->tensor, false, release_legacy, managed, out);
}
