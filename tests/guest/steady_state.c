// SPDX-License-Identifier: GPL-2.0-only
/* What a frame costs once every slot has been round: these system calls, and no allocation. */
#include <sys/socket.h>

#include <libtm/display.h>
#include <libtm/preprocess.h>
#include <libtm/socket.h>

#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/test.h"

#define FRAMES 12

static size_t allocations;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	allocations++;
	return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	allocations++;
	return __libc_realloc(old, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

struct pipeline {
	bool from_camera, to_model, to_consumer, to_display, polled;
	uint32_t flags;

	struct tm_ring *ring, *remote;
	int camera_fd;
	struct tm_preprocessor *preprocessor;
	struct tm_tensor *input;
	struct tm_consumer *consumer;
	struct tm_display *display;
};

/* Waiting here keeps the count from depending on whether the frame was there already. */
static int dequeue(const struct pipeline *pipeline, struct tm_frame **out)
{
	return is_readable(pipeline->camera_fd, PATIENCE_MS) ?
		       tm_ring_dequeue(pipeline->ring, TM_FOREVER, out) :
		       -ETIMEDOUT;
}

static int move_frame(const struct pipeline *pipeline)
{
	struct tm_frame *frame, *remote;
	int err = pipeline->from_camera ? dequeue(pipeline, &frame) :
					  tm_ring_acquire(pipeline->ring, TM_FOREVER, &frame);

	if (err)
		return err;
	if (pipeline->to_model)
		err = tm_frame_preprocess(frame, pipeline->preprocessor, pipeline->input,
					  TM_FOREVER);
	if (!err && pipeline->to_display)
		err = tm_display_show(pipeline->display, frame, TM_FOREVER);
	if (!err && pipeline->to_consumer) {
		err = tm_consumer_send(pipeline->consumer, frame) ?:
			      tm_ring_dequeue(pipeline->remote, TM_FOREVER, &remote);
		tm_frame_unref(err ? NULL : remote);
	}
	tm_frame_unref(frame);
	return err;
}

static int move_frames(void *pipeline)
{
	int err = 0;

	for (int i = 0; !err && i < FRAMES; i++)
		err = move_frame(pipeline);
	return err;
}

static int move_frames_without_allocating(void *pipeline)
{
	const size_t before = allocations;

	return !before || move_frames(pipeline) || allocations != before;
}

static int warm_up(void *context)
{
	struct pipeline *const pipeline = context;
	TM_OPTS(tm_ring_opts, opts, .flags = pipeline->flags);
	struct tm_camera *camera;
	struct tm_desc desc;
	struct tm_gpu *gpu;
	int sockets[2];

	if (vivid_open(getenv("TM_TEST_CAMERA"), VIVID_WEBCAM, TM_PIXEL_NV12, 320, 180, &camera) ||
	    (pipeline->from_camera ?
		     tm_camera_start(camera, &opts, &pipeline->ring) :
		     tm_ring_create(tm_camera_describe(camera), &opts, &pipeline->ring)) ||
	    tm_desc_init(&desc, TM_F32, TM_NCHW, TM_DIMS(1, 3, 32, 32)) ||
	    tm_tensor_create(&desc, NULL, &pipeline->input) ||
	    tm_preprocessor_create(tm_ring_describe(pipeline->ring), &desc, NULL,
				   &pipeline->preprocessor))
		return 1;
	pipeline->camera_fd = tm_camera_fd(camera);
	if (pipeline->to_consumer &&
	    (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
	     tm_ring_add_consumer(pipeline->ring, sockets[0], NULL, &pipeline->consumer) ||
	     tm_ring_subscribe(sockets[1], TM_NO_WAIT, &pipeline->remote)))
		return 1;
	if (pipeline->polled && tm_ring_fd(pipeline->remote) < 0)
		return 1;
	if (pipeline->to_display && (tm_gpu_open(getenv("TM_TEST_VKMS"), &gpu) ||
				     tm_display_create(gpu, NULL, &pipeline->display)))
		return 1;
	return move_frames(pipeline);
}

#define CALLS(...)                                                  \
	count_system_calls(warm_up, move_frames_without_allocating, \
			   &(struct pipeline){ __VA_ARGS__ })

FIXTURE(frame_costs){};

FIXTURE_SETUP(frame_costs)
{
	if (!getenv("TM_TEST_CAMERA"))
		SKIP(return, "needs vivid");
}

FIXTURE_TEARDOWN(frame_costs)
{
}

TEST_F(frame_costs, nothing_in_a_ring_of_our_own)
{
	EXPECT_EQ(0, CALLS(.to_model = true));
}

/* Our own wait, VIDIOC_DQBUF and VIDIOC_QBUF. */
TEST_F(frame_costs, three_calls_from_a_camera)
{
	EXPECT_EQ(3 * FRAMES, CALLS(.from_camera = true));
	EXPECT_EQ(3 * FRAMES, CALLS(.from_camera = true, .flags = TM_RING_DRIVER_BUFFERS));
}

TEST_F(frame_costs, two_syncs_more_to_read_it)
{
	EXPECT_EQ(5 * FRAMES, CALLS(.from_camera = true, .to_model = true));
	EXPECT_EQ(5 * FRAMES,
		  CALLS(.from_camera = true, .to_model = true, .flags = TM_RING_DRIVER_BUFFERS));
}

static int hold_every_frame(void *context)
{
	struct pipeline *const pipeline = context;
	struct tm_frame *frame;
	int err = warm_up(pipeline);

	for (unsigned int i = 0; !err && i < tm_ring_slots(pipeline->ring); i++)
		err = dequeue(pipeline, &frame);
	return err;
}

static int find_no_frames(void *context)
{
	const struct pipeline *const pipeline = context;
	struct tm_frame *frame;

	for (int i = 0; i < 100; i++)
		if (tm_ring_dequeue(pipeline->ring, TM_NO_WAIT, &frame) != -EAGAIN)
			return 1;
	return 0;
}

/* An epoll_wait() each, and a VIDIOC_DQBUF in calls 1, 3, 7, 15, 31 and 63. */
TEST_F(frame_costs, a_camera_that_has_nothing_is_seldom_asked_first)
{
	const long calls = count_system_calls(hold_every_frame, find_no_frames,
					      &(struct pipeline){ .from_camera = true });

	EXPECT_EQ(106, calls);
}

TEST_F(frame_costs, nothing_to_a_process_that_is_awake)
{
	EXPECT_EQ(0, CALLS(.to_consumer = true));
}

/* A byte is sent and received. */
TEST_F(frame_costs, two_calls_to_a_process_that_polls)
{
	EXPECT_EQ(2 * FRAMES, CALLS(.to_consumer = true, .polled = true));
}

/* The wait for the last flip, its event, and the next flip. */
TEST_F(frame_costs, three_calls_to_a_display)
{
	if (!getenv("TM_TEST_VKMS"))
		SKIP(return, "needs vkms");
	EXPECT_EQ(3 * FRAMES, CALLS(.to_display = true));
}

TEST_HARNESS_MAIN
