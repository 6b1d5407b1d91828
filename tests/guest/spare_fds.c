// SPDX-License-Identifier: GPL-2.0-only
/* The fds that fence and GPU calls keep for next time: what they save, and that nobody notices. */
#include <fcntl.h>

#include <libtm/fence.h>
#include <libtm/gpu.h>

#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/test.h"

#define MOST_SPARES 16

static int make_tensor(struct tm_tensor **out)
{
	TM_OPTS(tm_tensor_opts, opts, .flags = TM_TENSOR_SHAREABLE);
	struct tm_desc desc;

	return tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(4096)) ?:
		       tm_tensor_create(&desc, &opts, out)	   ?:
								     tensor_fill(*out, 0);
}

static int export_fence(struct tm_tensor *tensor)
{
	int fence;

	return tm_tensor_export_fence(tensor, TM_WRITE, &fence) ?: close(fence);
}

static int leave_spare(struct tm_tensor *tensor)
{
	const int err = export_fence(tensor);

	return err ? err : export_fence(tensor);
}

FIXTURE(spare)
{
	struct tm_tensor *tensor;
	size_t fds; /* without any spare */
};

FIXTURE_SETUP(spare)
{
	if (!getenv("TM_TEST_VGEM"))
		SKIP(return, "needs vgem");
	ASSERT_OK(make_tensor(&self->tensor));
	self->fds = count_open_fds();
	ASSERT_OK(export_fence(self->tensor));
	ASSERT_EQ(self->fds, count_open_fds());
	ASSERT_OK(export_fence(self->tensor));
	ASSERT_EQ(self->fds + 1, count_open_fds());
}

FIXTURE_TEARDOWN(spare)
{
	tm_tensor_unref(self->tensor);
}

struct job {
	struct tm_tensor *tensor;
	struct tm_gpu *gpu;
};

static int warm_up(void *context)
{
	struct job *const job = context;

	return tm_gpu_open(getenv("TM_TEST_VGEM"), &job->gpu) || make_tensor(&job->tensor) ||
	       leave_spare(job->tensor);
}

static int use_gpu_and_fence(void *context)
{
	const struct job *const job = context;
	uint32_t handle;

	return tm_gpu_import(job->gpu, job->tensor, &handle, NULL) ||
	       tm_gpu_release(job->gpu, handle) || export_fence(job->tensor);
}

static int warm_up_fully(void *job)
{
	return warm_up(job) || use_gpu_and_fence(job);
}

/* The handle and the sync file are each made and closed. */
TEST_F(spare, leaves_only_the_drivers_calls)
{
	EXPECT_EQ(4, count_system_calls(warm_up_fully, use_gpu_and_fence, &(struct job){ 0 }));
}

TEST_F(spare, goes_with_its_tensor_whose_block_is_reused_at_once)
{
	const void *const data = tm_tensor_data(self->tensor);

	tm_tensor_unref(self->tensor);
	EXPECT_EQ(self->fds, count_open_fds());
	ASSERT_OK(make_tensor(&self->tensor));
	EXPECT_EQ(data, tm_tensor_data(self->tensor));
	ASSERT_OK(export_fence(self->tensor));
	EXPECT_EQ(self->fds, count_open_fds());
}

TEST_F(spare, does_not_keep_the_shape_from_changing)
{
	EXPECT_EQ(0, tm_tensor_set_shape(self->tensor, TM_DIMS(100)));
}

TEST_F(spare, is_not_left_with_a_child)
{
	int pipes[2], child;

	ASSERT_OK(pipe(pipes));
	child = fork();
	ASSERT_GE(child, 0);
	if (!child)
		_exit(read(pipes[0], &(char){ 0 }, 1) != 1);
	EXPECT_EQ(0, tm_tensor_set_shape(self->tensor, TM_DIMS(100)));
	ASSERT_EQ(1, write(pipes[1], "", 1));
	EXPECT_EQ(0, wait_for_child(child));
}

TEST_F(spare, is_not_given_out_as_a_read_only_or_labelled_export)
{
	struct tm_tensor *again;
	int fd;

	ASSERT_OK(tm_tensor_export(self->tensor, TM_READ_WRITE, &fd, NULL));
	ASSERT_OK(tm_tensor_from_dmabuf(fd, NULL, &again));
	tm_tensor_unref(again);
	ASSERT_OK(tm_tensor_export(self->tensor, TM_READ, &fd, NULL));
	EXPECT_EQ(O_RDONLY, fcntl(fd, F_GETFL) & O_ACCMODE);
}

TEST_F(spare, many_tensors_keep_few)
{
	struct tm_tensor *tensors[3 * MOST_SPARES];

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		ASSERT_OK(make_tensor(&tensors[i]) ?: leave_spare(tensors[i]));
	EXPECT_EQ(self->fds + MOST_SPARES, count_open_fds());
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		tm_tensor_unref(tensors[i]);
	EXPECT_EQ(self->fds, count_open_fds());
}

TEST_HARNESS_MAIN
