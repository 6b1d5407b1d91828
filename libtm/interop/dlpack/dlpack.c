// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>

#include <libtm/dlpack.h>

#include "libtm/interop/dlpack/abi.h"
#include "libtm/tensor/loan.h"

static const uint8_t codes[] = {
	[TM_BOOL] = TMI_DL_BOOL, [TM_I8] = TMI_DL_INT,	      [TM_U8] = TMI_DL_UINT,
	[TM_I16] = TMI_DL_INT,	 [TM_U16] = TMI_DL_UINT,      [TM_I32] = TMI_DL_INT,
	[TM_U32] = TMI_DL_UINT,	 [TM_I64] = TMI_DL_INT,	      [TM_U64] = TMI_DL_UINT,
	[TM_F16] = TMI_DL_FLOAT, [TM_BF16] = TMI_DL_BFLOAT,   [TM_F32] = TMI_DL_FLOAT,
	[TM_F64] = TMI_DL_FLOAT, [TM_F8E4M3] = TMI_DL_E4M3FN, [TM_F8E5M2] = TMI_DL_E5M2,
};

/* What a receiver has until it calls the deleter. */
struct parcel {
	union {
		struct DLManagedTensor legacy;
		struct DLManagedTensorVersioned versioned;
	};
	int64_t shape[TM_MAX_RANK], strides[TM_MAX_RANK];
};

_Static_assert(sizeof(struct parcel) <= sizeof(struct tm_tensor), "it is kept in a spare handle");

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

static inline void end_loan(struct tm_tensor *loan, void *parcel)
{
	tmi_loan_end(loan);
	tmi_handle_give(parcel);
}

static void end_legacy_loan(struct DLManagedTensor *managed)
{
	if (managed)
		end_loan(managed->context, managed);
}

static void end_versioned_loan(struct DLManagedTensorVersioned *managed)
{
	if (managed)
		end_loan(managed->context, managed);
}

/* The usual layout needs no division, and starts with its first element. */
static inline bool copy_plain_layout(const struct tm_desc *desc, struct parcel *parcel)
{
	const unsigned int element = tmi_desc_element_alignment(desc);
	uint64_t strides = 0;

	for (int axis = 0; axis < desc->rank; axis++) {
		parcel->shape[axis] = desc->dims[axis];
		parcel->strides[axis] = desc->strides[axis] >> __builtin_ctz(element);
		strides |= (uint64_t)desc->strides[axis];
	}
	return !(strides & ((uint64_t)1 << 63 | (element - 1))) && desc->block == 1 &&
	       desc->type < ARRAY_SIZE(codes) && !tmi_desc_is_quantised(desc);
}

/* Fills in one of the parcel's two structs, all but its deleter and what only one has. */
static ALWAYS_INLINE int lend(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
			      bool legacy, struct parcel **out)
{
	const struct tm_desc *desc;
	struct parcel *parcel;
	struct tm_tensor *loan;
	uint64_t first = 0;
	void *data;
	int err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_known(tensor);

	if (unlikely(err))
		return err;
	desc = &tensor->desc;
	parcel = (void *)tmi_handle_take();
	if (unlikely(!parcel))
		return tmi_fail_nomem();
	if (unlikely(!copy_plain_layout(desc, parcel))) {
		err = element_strides(desc, parcel->strides);
		first = first_element(desc);
	}
	err = err ?: tmi_loan_begin(tensor, access, timeout_ms, &data, &loan);
	if (unlikely(err)) {
		tmi_handle_give((void *)parcel);
		return err;
	}
	*(legacy ? &parcel->legacy.context : &parcel->versioned.context) = loan;
	/* Many receivers ignore byte_offset. */
	*(legacy ? &parcel->legacy.tensor : &parcel->versioned.tensor) = (struct tmi_dl_tensor){
		.data = data ? (char *)data + first : NULL,
		.device_type = TMI_DL_CPU,
		.ndim = desc->rank,
		.code = codes[desc->type],
		.bits = tmi_type_bits[desc->type],
		.lanes = 1,
		.shape = parcel->shape,
		.strides = parcel->strides,
	};
	*out = parcel;
	return 0;
}

int tm_tensor_to_dlpack(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
			struct DLManagedTensorVersioned **out)
{
	struct parcel *parcel;
	const int err = lend(tensor, access, timeout_ms, false, &parcel);

	if (unlikely(err))
		return err;
	parcel->versioned.major = TMI_DL_MAJOR;
	parcel->versioned.minor = TMI_DL_MINOR;
	parcel->versioned.deleter = end_versioned_loan;
	parcel->versioned.flags = access & TM_WRITE ? 0 : TMI_DL_READ_ONLY;
	*out = &parcel->versioned;
	return 0;
}

int tm_tensor_to_dlpack_legacy(struct tm_tensor *tensor, int timeout_ms,
			       struct DLManagedTensor **out)
{
	struct parcel *parcel;
	const int err = lend(tensor, TM_READ_WRITE, timeout_ms, true, &parcel);

	if (unlikely(err))
		return err;
	parcel->legacy.deleter = end_legacy_loan;
	*out = &parcel->legacy;
	return 0;
}

static int type_of(const struct tmi_dl_tensor *source, enum tm_type *out)
{
	for (size_t type = ARRAY_SIZE(codes) - 1; type >= TM_BOOL && source->lanes == 1; type--) {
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
	bool dense = true;
	int err;

	if (source->device_type != TMI_DL_CPU && source->device_type != TMI_DL_CUDA_HOST &&
	    source->device_type != TMI_DL_ROCM_HOST)
		return tmi_fail(ENOTSUP,
				"the tensor is on DLPack device type %d: move it to the CPU",
				source->device_type);
	if (source->ndim < 0 || source->ndim > TM_MAX_RANK)
		return tmi_fail(EINVAL, "the rank is %d, and must be from 0 to %d", source->ndim,
				TM_MAX_RANK);
	err = type_of(source, &type) ?:
		      tm_desc_init(desc, type, TM_PLAIN, source->ndim, source->shape);
	if (err || !desc->size)
		return err ?: tmi_desc_check_known(desc);
	for (int axis = 0; source->strides && axis < desc->rank; axis++) {
		/* Producers put anything in the stride of an axis that has one index. */
		if (desc->dims[axis] == 1)
			strides[axis] = desc->strides[axis];
		else if (__builtin_mul_overflow(source->strides[axis], source->bits / 8,
						&strides[axis]))
			return tmi_fail(EOVERFLOW, "the stride of axis %d is too large", axis);
		dense &= strides[axis] == desc->strides[axis];
	}
	if (dense)
		return 0;
	/* tm_tensor_create() checks the result, as tm_desc_set_strides() would. */
	for (int axis = 0; axis < desc->rank; axis++)
		desc->strides[axis] = strides[axis];
	desc->gaps = TM_GAPS_FOREIGN;
	desc->size = tmi_desc_extent(desc);
	return 0;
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
