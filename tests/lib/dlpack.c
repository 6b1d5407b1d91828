// SPDX-License-Identifier: GPL-2.0-only
/* Lifetimes and refusals. tests/runtimes/dlpack.sh checks the structs against NumPy. */
#include <malloc.h>
#include <sys/mman.h>

#include <libtm/dlpack.h>
#include <libtm/io.h>

#include "libtm/interop/dlpack/abi.h"
#include "tests/common/tensors.h"

static void count_deletion(struct DLManagedTensorVersioned *managed)
{
	++*(int *)managed->context;
}

FIXTURE(foreign)
{
	float values[6];
	int64_t shape[2], strides[2];
	int deletions;
	struct DLManagedTensorVersioned managed;
};

FIXTURE_SETUP(foreign)
{
	self->shape[0] = 2;
	self->shape[1] = self->strides[0] = 3;
	self->strides[1] = 1;
	self->managed = (struct DLManagedTensorVersioned){
		.major = 1,
		.context = &self->deletions,
		.deleter = count_deletion,
		.tensor = { self->values, TMI_DL_CPU, 0, 2, TMI_DL_FLOAT, 32, 1, self->shape,
			    self->strides, 0 },
	};
}

FIXTURE_TEARDOWN(foreign)
{
}

TEST_F(foreign, the_deleter_runs_once_after_the_last_view)
{
	struct tm_tensor *tensor, *row;

	self->managed.tensor.strides = NULL;
	ASSERT_OK(tm_tensor_from_dlpack(&self->managed, &tensor));
	row = slice_of(tensor, AT(1, 0), AT(1, 3));
	tm_tensor_unref(tensor);
	EXPECT_EQ((void *)&self->values[3], tm_tensor_data(row));
	EXPECT_EQ(0, self->deletions);
	tm_tensor_unref(row);
	EXPECT_EQ(1, self->deletions);
}

TEST_F(foreign, the_byte_offset_and_negative_strides_count)
{
	struct tm_tensor *tensor;

	self->strides[0] = -3;
	self->managed.tensor.byte_offset = 3 * sizeof(float);
	self->managed.deleter = NULL;
	ASSERT_OK(tm_tensor_from_dlpack(&self->managed, &tensor));
	EXPECT_EQ((void *)self->values, tm_tensor_data(tensor));
	EXPECT_EQ(sizeof(self->values), tm_tensor_desc(tensor)->size);
	tm_tensor_unref(tensor);
}

TEST_F(foreign, read_only_stays_so)
{
	struct DLManagedTensorVersioned *again;
	struct DLManagedTensor *legacy;
	struct tm_tensor *tensor;

	self->managed.flags = TMI_DL_READ_ONLY;
	ASSERT_OK(tm_tensor_from_dlpack(&self->managed, &tensor));
	tm_tensor_set_constant(tensor, false);
	EXPECT_EQ(-EACCES, try_map(tensor, TM_WRITE));
	EXPECT_EQ(-EACCES, tm_tensor_to_dlpack(tensor, TM_READ_WRITE, TM_NO_WAIT, &again));
	EXPECT_EQ(-EACCES, tm_tensor_to_dlpack_legacy(tensor, TM_NO_WAIT, &legacy));
	ASSERT_OK(tm_tensor_to_dlpack(tensor, TM_READ, TM_NO_WAIT, &again));
	EXPECT_EQ(TMI_DL_READ_ONLY, again->flags);
	tm_tensor_unref(tensor);
	EXPECT_EQ(0, self->deletions);
	again->deleter(again);
	EXPECT_EQ(1, self->deletions);
}

TEST_F(foreign, a_refused_tensor_stays_the_callers)
{
	const struct DLManagedTensorVersioned good = self->managed;
	struct tm_tensor *tensor;

#define REFUSES(change, error, words)                                                       \
	do {                                                                                \
		self->managed = good;                                                       \
		self->change;                                                               \
		EXPECT_FAILS(error, words, tm_tensor_from_dlpack(&self->managed, &tensor)); \
	} while (0)

	REFUSES(managed.major = 2, EPROTONOSUPPORT, "DLPack 2.0");
	REFUSES(managed.tensor.device_type = 2, ENOTSUP, "CPU");
	REFUSES(managed.tensor.lanes = 4, ENOTSUP, "4 lanes");
	REFUSES(managed.tensor.bits = 128, ENOTSUP, "128 bits");
	REFUSES(managed.tensor.ndim = 9, EINVAL, "rank");
	REFUSES(managed.tensor.ndim = -1, EINVAL, "rank");
	REFUSES(managed.tensor.shape = NULL, EINVAL, "NULL");
	REFUSES(managed.tensor.data = NULL, EINVAL, "NULL");
	REFUSES(managed.tensor.byte_offset = 1, EINVAL, "aligned");
	REFUSES(managed.tensor.byte_offset = UINT64_MAX, EOVERFLOW, "address space");
	REFUSES(strides[0] = INT64_MAX, EOVERFLOW, "stride");
	REFUSES(shape[0] = -1, ENODATA, "");
	EXPECT_EQ(0, self->deletions);
}

TEST(a_loan_holds_the_storage_still)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(64));
	struct DLManagedTensor *managed;

	ASSERT_OK(tm_tensor_to_dlpack_legacy(tensor, TM_NO_WAIT, &managed));
	EXPECT_EQ(tm_tensor_data(tensor), managed->tensor.data);
	EXPECT_EQ(-EINVAL, tm_tensor_unmap(tensor));
	EXPECT_EQ(-EBUSY, tm_tensor_deallocate(tensor));
	managed->deleter(managed);
	ASSERT_OK(tm_tensor_deallocate(tensor));
	tm_tensor_unref(tensor);
}

/* A transfer is the first to need claims, and the loan's map must become one. */
TEST(a_loan_keeps_others_off_memory_that_is_shared_later)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(8, 64));
	struct tm_tensor *row = slice_of(tensor, AT(1, 0), AT(1, 64));
	struct tm_file_range lent = { .tensor = row };
	struct tm_file_range other = { .tensor = slice_of(tensor, AT(2, 0), AT(1, 64)) };
	const int fd = memfd_create("file", 0);
	struct DLManagedTensor *managed;
	struct tm_file *file;

	ASSERT_OK(tm_file_from_fd(fd, &file));
	ASSERT_OK(tm_tensor_to_dlpack_legacy(row, TM_NO_WAIT, &managed));
	memset(tm_tensor_mutable_data(tensor), 0, 8 * 64);
	EXPECT_FAILS(EAGAIN, "mapped", tm_file_write(file, &lent, 1, NULL, NULL));
	ASSERT_OK(tm_file_write(file, &other, 1, NULL, NULL));
	managed->deleter(managed);
	ASSERT_OK(tm_file_write(file, &lent, 1, NULL, NULL));
	tm_file_close(file);
	close(fd);
	tm_tensor_unref(other.tensor);
	tm_tensor_unref(row);
	ASSERT_OK(tm_tensor_deallocate(tensor));
	tm_tensor_unref(tensor);
}

TEST(a_loan_keeps_devices_off_memory_that_they_have_used_before)
{
	const struct tm_use use = { tensor_of(NULL, BYTES(64)), TM_WRITE };
	struct DLManagedTensorVersioned *managed;

	mallopt(M_PERTURB, 1); /* a loan's handle is only partly filled in */
	for (int round = 0; round < 2; round++) {
		ASSERT_OK(tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
		ASSERT_OK(tm_device_end(NULL, &use, 1));
		ASSERT_OK(tm_tensor_to_dlpack(use.tensor, TM_READ, TM_NO_WAIT, &managed));
		EXPECT_FAILS(EAGAIN, "mapped", tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
		managed->deleter(managed);
	}
	tm_tensor_unref(use.tensor);
}

static int round_trip(struct tm_desc desc)
{
	struct tm_tensor *tensor = tensor_of(NULL, desc), *back;
	struct DLManagedTensorVersioned *managed;
	int err = tm_tensor_to_dlpack(tensor, TM_READ_WRITE, TM_NO_WAIT, &managed);

	if (!err) {
		must_work(tm_tensor_from_dlpack(managed, &back));
		err = !tm_desc_equivalent(&desc, tm_tensor_desc(back)) ||
		      tm_tensor_data(back) != tm_tensor_data(tensor);
		tm_tensor_unref(back);
	}
	tm_tensor_unref(tensor);
	return err;
}

TEST(layouts_come_back_the_same_or_are_refused)
{
	struct tm_desc desc = DESC(TM_I16, TM_HW, 2, 3);

	for (enum tm_type type = TM_BOOL; type <= TM_F8E5M2; type++)
		EXPECT_EQ(0, round_trip(DESC(type, TM_NHWC4, 2, 3, 4, 5)));
	EXPECT_EQ(0, round_trip(desc_of(TM_F64, TM_PLAIN, 0, NULL)));
	EXPECT_EQ(0, round_trip(BYTES(3, 0)));
	EXPECT_EQ(0, round_trip(DESC(TM_F32, TM_NC4HW4, 1, 3, 2, 2)));
	EXPECT_FAILS(ENOTSUP, "blocks", round_trip(DESC(TM_F32, TM_NC4HW4, 1, 5, 2, 2)));
	EXPECT_FAILS(ENOTSUP, "i4", round_trip(DESC(TM_I4, TM_HW, 2, 3)));
	EXPECT_EQ(-ENODATA, round_trip(BYTES(TM_UNKNOWN)));
	ASSERT_OK(tm_desc_set_strides(&desc, AT(-8, 2), TM_GAPS_PADDING));
	EXPECT_EQ(0, round_trip(desc));
	ASSERT_OK(tm_desc_set_quant(&desc, &(struct tm_quant){ .scale = 2 }));
	EXPECT_FAILS(ENOTSUP, "quantisation", round_trip(desc));
	desc = DESC(TM_I16, TM_HW, 2, 3);
	ASSERT_OK(tm_desc_set_strides(&desc, AT(7, 2), TM_GAPS_PADDING));
	EXPECT_FAILS(ENOTSUP, "7 bytes", round_trip(desc));
}

TEST_HARNESS_MAIN
