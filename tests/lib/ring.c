// SPDX-License-Identifier: GPL-2.0-only
/* Rings that their owner fills. */
#include <pthread.h>

#include <libtm/device.h>

#include "libtm/base/util.h"
#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/test.h"

static int make_ring(uint32_t slots, struct tm_ring **out)
{
	TM_OPTS(tm_requirements, rules, .row_multiple = 32);
	TM_OPTS(tm_ring_opts, opts, .slots = slots, .requirements = &rules);
	struct tm_desc boxes;

	return tm_desc_init(&boxes, TM_F32, TM_NC, TM_DIMS(100, 6)) ?:
		       tm_ring_create_tensors(&boxes, &opts, out);
}

FIXTURE(one_slot)
{
	struct tm_ring *ring;
	struct tm_frame *frame; /* held at the start */
	struct tm_tensor *tensor;
};

FIXTURE_SETUP(one_slot)
{
	ASSERT_OK(make_ring(1, &self->ring));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame));
	self->tensor = tm_frame_plane(self->frame, 0);
}

FIXTURE_TEARDOWN(one_slot)
{
	tm_frame_unref(self->frame);
	tm_ring_destroy(self->ring);
}

#define EXPECT_STILL_HELD(self) \
	EXPECT_FAILS(EAGAIN, "every slot", tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame))

TEST_F(one_slot, it_goes_round_after_its_last_reference)
{
	void *data;

	ASSERT_OK(tensor_fill(self->tensor, 7));
	tm_frame_unref(tm_frame_ref(self->frame));
	EXPECT_STILL_HELD(self);
	EXPECT_FAILS(ETIMEDOUT, "5 ms", tm_ring_acquire(self->ring, 5, &self->frame));
	tm_frame_unref(self->frame);
	EXPECT_FAILS(EAGAIN, "using", tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame));
	EXPECT_EQ(1, tm_frame_sequence(self->frame));
	EXPECT_TRUE(tensor_is_all(self->tensor, 7));
}

TEST_F(one_slot, a_map_and_a_device_each_hold_it)
{
	struct tm_use use = { .access = TM_READ };
	void *data;

	ASSERT_OK(tm_tensor_slice(self->tensor, (int64_t[]){ 50, 0 }, (int64_t[]){ 1, 6 },
				  &use.tensor));
	ASSERT_OK(tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	tm_frame_unref(self->frame);
	EXPECT_STILL_HELD(self);
	ASSERT_OK(tm_tensor_unmap(self->tensor));
	EXPECT_STILL_HELD(self);
	ASSERT_OK(tm_device_end(NULL, &use, 1));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame));
	tm_tensor_unref(use.tensor);
}

TEST_F(one_slot, its_fd_says_when_to_try)
{
	const int fd = tm_ring_fd(self->ring);
	void *data;

	EXPECT_FALSE(is_readable(fd, 5));
	tm_frame_unref(self->frame);
	EXPECT_TRUE(is_readable(fd, PATIENCE_MS));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame));
	EXPECT_FALSE(is_readable(fd, 5));

	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	tm_frame_unref(self->frame);
	for (int i = 0; i < 3; i++) {
		ASSERT_TRUE(is_readable(fd, PATIENCE_MS));
		EXPECT_STILL_HELD(self);
	}
	ASSERT_OK(tm_tensor_unmap(self->tensor));
	ASSERT_TRUE(is_readable(fd, PATIENCE_MS));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame));
}

static void *unmap_later(void *tensor)
{
	usleep(10000);
	tm_tensor_unmap(tensor);
	return NULL;
}

TEST_F(one_slot, a_wait_ends_when_another_thread_unmaps)
{
	pthread_t thread;
	void *data;

	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	tm_frame_unref(self->frame);
	ASSERT_OK(pthread_create(&thread, NULL, unmap_later, self->tensor));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_FOREVER, &self->frame));
	pthread_join(thread, NULL);
}

TEST_F(one_slot, a_shape_lasts_until_it_goes_back)
{
	ASSERT_OK(tm_frame_set_shape(self->frame, TM_DIMS(3, 9)));
	EXPECT_EQ(3, tm_tensor_desc(self->tensor)->dims[0]);
	EXPECT_EQ(64, tm_tensor_desc(self->tensor)->strides[0]);
	ASSERT_OK(tm_frame_set_shape(self->frame, TM_DIMS(0, 6)));
	EXPECT_FAILS(ENOSPC, "3200", tm_frame_set_shape(self->frame, TM_DIMS(101, 6)));
	EXPECT_EQ(-ENODATA, tm_frame_set_shape(self->frame, TM_DIMS(TM_UNKNOWN, 6)));
	tm_frame_unref(self->frame);
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame));
	EXPECT_EQ(100, tm_tensor_desc(self->tensor)->dims[0]);
	EXPECT_EQ(NULL, tm_frame_describe(self->frame));
	EXPECT_EQ(NULL, tm_ring_describe(self->ring));
}

TEST_F(one_slot, a_frame_outlives_its_ring)
{
	tm_ring_destroy(self->ring);
	self->ring = NULL;
	ASSERT_OK(tensor_fill(self->tensor, 9));
	EXPECT_TRUE(tensor_is_all(self->tensor, 9));
}

TEST_F(one_slot, a_child_can_only_let_go)
{
	pid_t child;

	if (test_has_tag("qemu-user"))
		SKIP(return, "needs a real kernel");
	child = fork();
	if (!child) {
		const int err = tm_ring_acquire(self->ring, TM_NO_WAIT, &self->frame);

		tm_frame_unref(self->frame);
		tm_ring_destroy(self->ring);
		_exit(err != -ECHILD);
	}
	EXPECT_EQ(0, wait_for_child(child));
	EXPECT_STILL_HELD(self);
}

TEST_F(one_slot, misuse_is_named)
{
	TM_OPTS(tm_ring_opts, opts, .flags = TM_RING_DRIVER_BUFFERS);
	struct tm_frame *frame;
	struct tm_ring *ring;

	EXPECT_FAILS(EINVAL, "acquire", tm_ring_dequeue(self->ring, TM_NO_WAIT, &frame));
	EXPECT_FAILS(EINVAL, "at most 32", make_ring(TM_MAX_SLOTS + 1, &ring));
	EXPECT_FAILS(EINVAL, "camera", tm_ring_create(NULL, &opts, &ring));
	EXPECT_FAILS(EINVAL, "NULL", tm_ring_create(NULL, NULL, &ring));
}

TEST(the_largest_ring_gives_each_slot_once)
{
	struct tm_frame *frames[TM_MAX_SLOTS + 1];
	struct tm_ring *ring;

	ASSERT_OK(make_ring(TM_MAX_SLOTS, &ring));
	for (unsigned int i = 0; i < TM_MAX_SLOTS; i++) {
		ASSERT_OK(tm_ring_acquire(ring, TM_NO_WAIT, &frames[i]));
		EXPECT_EQ(i, tm_frame_slot(frames[i]));
	}
	EXPECT_EQ(-EAGAIN, tm_ring_acquire(ring, TM_NO_WAIT, &frames[TM_MAX_SLOTS]));
	tm_ring_destroy(ring);
	for (unsigned int i = 0; i < TM_MAX_SLOTS; i++)
		tm_frame_unref(frames[i]);
}

/* Returns the ring if each slot was this thread's alone while it held it. */
static void *go_round(void *ring)
{
	for (size_t i = 0; i < test_rounds(3000); i++) {
		struct tm_frame *frame;
		uint8_t mark;

		if (tm_ring_acquire(ring, PATIENCE_MS, &frame))
			return NULL;
		mark = (uint8_t)tm_frame_sequence(frame);
		if (tensor_fill(tm_frame_plane(frame, 0), mark) || (i % 16 == 0 && sched_yield()) ||
		    !tensor_is_all(tm_frame_plane(frame, 0), mark))
			return NULL;
		tm_frame_unref(frame);
	}
	return ring;
}

TEST(threads_take_turns)
{
	pthread_t threads[4];
	struct tm_ring *ring;
	void *result;

	ASSERT_OK(make_ring(2, &ring));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_OK(pthread_create(&threads[i], NULL, go_round, ring));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &result);
		EXPECT_EQ(ring, result);
	}
	tm_ring_destroy(ring);
}

TEST_HARNESS_MAIN
