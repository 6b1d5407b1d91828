// SPDX-License-Identifier: GPL-2.0-only
/* Tensors and rings through sockets. Where no process has to die, both ends are in this one. */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <libtm/device.h>
#include <libtm/gpu.h>
#include <libtm/socket.h>

#include "libtm/interop/ring/ring.h"
#include "libtm/interop/socket/message.h"
#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/test.h"

FIXTURE(ends)
{
	int sockets[2];
	struct tm_tensor *sent, *received;
	struct tm_ring *ring, *remote;
	struct tm_consumer *consumer;
};

FIXTURE_VARIANT(ends)
{
	int type;
};

FIXTURE_VARIANT_ADD(ends, stream){ SOCK_STREAM };
FIXTURE_VARIANT_ADD(ends, seqpacket){ SOCK_SEQPACKET | SOCK_NONBLOCK };

FIXTURE_SETUP(ends)
{
	TM_OPTS(tm_tensor_opts, opts, .flags = TM_TENSOR_SHAREABLE);
	struct tm_desc desc;

	if (access("/dev/tm", R_OK))
		SKIP(return, "needs the module");
	ASSERT_OK(socketpair(AF_UNIX, variant->type, 0, self->sockets));
	ASSERT_OK(tm_desc_init(&desc, TM_I8, TM_NC, TM_DIMS(4096, 8)));
	ASSERT_OK(tm_tensor_create(&desc, &opts, &self->sent));
}

FIXTURE_TEARDOWN(ends)
{
	tm_tensor_unref(self->sent);
	tm_tensor_unref(self->received);
	tm_ring_destroy(self->remote);
	tm_ring_destroy(self->ring);
	tm_consumer_close(self->consumer);
}

static int pass(FIXTURE_DATA(ends) * self, struct tm_tensor *tensor, enum tm_access access)
{
	return tm_tensor_send(tensor, self->sockets[0], access, TM_NO_WAIT) ?:
		       tm_tensor_receive(self->sockets[1], TM_NO_WAIT, &self->received);
}

static int connect_ring(FIXTURE_DATA(ends) * self)
{
	return tm_ring_add_consumer(self->ring, self->sockets[0], NULL, &self->consumer) ?:
		       tm_ring_subscribe(self->sockets[1], TM_NO_WAIT, &self->remote);
}

static int share_tensors(FIXTURE_DATA(ends) * self)
{
	TM_OPTS(tm_ring_opts, opts, .slots = 3);

	return tm_ring_create_tensors(tm_tensor_desc(self->sent), &opts, &self->ring) ?:
		       connect_ring(self);
}

static int produce(FIXTURE_DATA(ends) * self, uint8_t value)
{
	struct tm_frame *frame;
	int err = tm_ring_acquire(self->ring, TM_NO_WAIT, &frame);

	if (err)
		return 1;
	err = tensor_fill(tm_frame_buffer(frame, 0), value) ?:
							      tm_consumer_send(self->consumer, frame);
	tm_frame_unref(frame);
	return err;
}

static unsigned int count_free_slots(struct tm_ring *ring)
{
	struct tm_frame *frames[TM_MAX_SLOTS];
	unsigned int count = 0;

	while (!tm_ring_acquire(ring, 20, &frames[count]))
		count++;
	for (unsigned int i = 0; i < count; i++)
		tm_frame_unref(frames[i]);
	return count;
}

static int add_scales(struct tm_tensor *tensor)
{
	static float scales[4096];

	for (size_t i = 0; i < ARRAY_SIZE(scales); i++)
		scales[i] = (float)i + 1;
	return tm_tensor_set_quant(tensor, &(struct tm_quant){ .scales = scales });
}

TEST_F(ends, another_process_writes_a_tensor_that_it_was_sent)
{
	const pid_t child = fork();

	if (!child)
		_exit(tm_tensor_receive(self->sockets[1], PATIENCE_MS, &self->received) ||
		      !tensor_is_all(self->received, 1) || tensor_fill(self->received, 2));
	ASSERT_OK(tensor_fill(self->sent, 1));
	ASSERT_OK(tm_tensor_send(self->sent, self->sockets[0], TM_READ_WRITE, TM_FOREVER));
	EXPECT_EQ(0, wait_for_child(child));
	EXPECT_TRUE(tensor_is_all(self->sent, 2));
}

TEST_F(ends, a_view_keeps_its_place_and_a_long_descriptor_its_scales)
{
	struct tm_tensor *rows;

	ASSERT_OK(add_scales(self->sent));
	ASSERT_OK(
		tm_tensor_slice(self->sent, (int64_t[]){ 1000, 0 }, (int64_t[]){ 3000, 8 }, &rows));
	ASSERT_OK(tensor_fill(rows, 3));
	ASSERT_OK(pass(self, rows, TM_READ));
	EXPECT_TRUE(tm_desc_equal(tm_tensor_desc(rows), tm_tensor_desc(self->received)));
	EXPECT_TRUE(tensor_is_all(self->received, 3));
	tm_tensor_unref(rows);
}

TEST_F(ends, an_fd_alone_is_a_tensor)
{
	int fd;

	ASSERT_OK(tensor_fill(self->sent, 4));
	ASSERT_OK(tm_tensor_export(self->sent, TM_READ, &fd, NULL));
	ASSERT_OK(tm_tensor_from_dmabuf(fd, NULL, &self->received));
	EXPECT_TRUE(tm_desc_equal(tm_tensor_desc(self->sent), tm_tensor_desc(self->received)));
	EXPECT_TRUE(tensor_is_all(self->received, 4));
}

TEST_F(ends, neither_the_cpu_nor_a_device_can_write_a_read_only_tensor)
{
	struct tm_device *device;
	struct tm_gpu *gpu;
	struct tm_tensor *again;
	uint32_t handle;
	int fd, err;

	ASSERT_OK(pass(self, self->sent, TM_READ));
	EXPECT_EQ(-EACCES, tensor_fill(self->received, 1));
	EXPECT_EQ(-EACCES, tm_tensor_set_constant(self->received, false));
	EXPECT_EQ(-EACCES, tm_tensor_export(self->received, TM_READ_WRITE, &fd, NULL));
	EXPECT_EQ(-1, mprotect((void *)tm_tensor_data(self->received), 1, PROT_WRITE));
	ASSERT_OK(tm_device_open(getenv("TM_TEST_EDU"), NULL, &device));
	EXPECT_EQ(-EACCES,
		  tm_device_begin(device, &(struct tm_use){ self->received, TM_WRITE }, 1, 0));
	tm_device_close(device);
	/* DRM maps an import for writing. A later vgem maps nothing, and gains nothing. */
	ASSERT_OK(tm_gpu_open(getenv("TM_TEST_VGEM"), &gpu));
	err = tm_gpu_import(gpu, self->received, &handle, NULL);
	if (err) {
		EXPECT_FAILS(EACCES, "writable", err);
	} else {
		ASSERT_OK(tm_tensor_from_gpu(gpu, handle, 0, NULL, &again));
		EXPECT_TRUE(tm_tensor_is_constant(again));
		tm_tensor_unref(again);
	}
	tm_gpu_close(gpu);
}

TEST_F(ends, a_descriptor_larger_than_its_buffer_is_refused)
{
	struct tmi_message message = { .kind = TMI_MESSAGE_TENSOR, .layout = TMI_LAYOUT_TENSOR };
	const uint64_t offsets[] = { 1, 1 << 20, UINT64_MAX - 7 };
	struct tmi_deadline *const now = TMI_DEADLINE(TM_NO_WAIT);
	size_t before;
	int fds[3];

	ASSERT_OK(pass(self, self->sent, TM_READ));
	ASSERT_OK(tm_tensor_export(self->sent, TM_READ, fds, NULL));
	before = count_open_fds();
	message.tensor = *tm_tensor_desc(self->sent);
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		message.offset = offsets[i];
		ASSERT_OK(tmi_message_send(self->sockets[0], &message, fds, 1, now));
		EXPECT_EQ(-ERANGE, tm_tensor_receive(self->sockets[1], 0, &self->received));
	}
	message = (struct tmi_message){ TMI_MESSAGE_RING, TMI_LAYOUT_PICTURE, .slot = 1 };
	ASSERT_OK(tm_frame_desc_init(&message.picture, TM_PIXEL_GREY, 4096, 9));
	fds[1] = fds[0];
	ASSERT_OK(tmi_message_send(self->sockets[0], &message, fds, 2, now));
	EXPECT_EQ(-ERANGE, tm_ring_subscribe(self->sockets[1], 0, &self->remote));
	EXPECT_EQ(before, count_open_fds());
}

TEST_F(ends, a_ring_sends_stamps_and_shapes)
{
	struct tm_frame *ours, *theirs;

	ASSERT_OK(add_scales(self->sent));
	ASSERT_OK(share_tensors(self));
	for (int64_t i = 0; i < 12; i++) {
		ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &ours));
		if (i % 3)
			ASSERT_OK(tm_frame_set_shape(ours, TM_DIMS(4096, i % 8 + 1)));
		ASSERT_OK(tensor_fill(tm_frame_plane(ours, 0), (uint8_t)i));
		tm_frame_stamp(ours, 100 + i, 200 + i);
		ASSERT_OK(tm_consumer_send(self->consumer, ours));
		ASSERT_TRUE(is_readable(tm_ring_fd(self->remote), PATIENCE_MS));
		ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &theirs));
		EXPECT_EQ(tm_frame_slot(ours), tm_frame_slot(theirs));
		EXPECT_EQ(100 + i, tm_frame_sequence(theirs));
		EXPECT_EQ(200 + i, tm_frame_timestamp(theirs));
		EXPECT_TRUE(tm_desc_equal(tm_tensor_desc(tm_frame_plane(ours, 0)),
					  tm_tensor_desc(tm_frame_plane(theirs, 0))));
		EXPECT_TRUE(tensor_is_all(tm_frame_plane(theirs, 0), (uint8_t)i));
		EXPECT_EQ(-EACCES, tensor_fill(tm_frame_plane(theirs, 0), 0));
		tm_frame_unref(ours);
		tm_frame_unref(theirs);
	}
}

TEST_F(ends, a_cameras_frames_arrive_with_their_planes_in_place)
{
	const enum tm_pixel_format formats[] = { TM_PIXEL_YUYV, TM_PIXEL_NV12M };
	const enum tm_pixel_format format = formats[variant->type == SOCK_STREAM];
	struct tm_frame *ours, *theirs;
	struct tm_camera *camera;

	ASSERT_OK(vivid_open(getenv("TM_TEST_CAMERA_MPLANE"), VIVID_WEBCAM, format, 320, 180,
			     &camera));
	ASSERT_OK(tm_camera_start(camera, NULL, &self->ring));
	tm_camera_close(camera);
	ASSERT_OK(connect_ring(self));
	ASSERT_OK(tm_ring_dequeue(self->ring, PATIENCE_MS, &ours));
	ASSERT_OK(tm_consumer_send(self->consumer, ours));
	ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &theirs));
	EXPECT_EQ(0, memcmp(tm_frame_describe(ours), tm_frame_describe(theirs),
			    sizeof(struct tm_frame_desc)));
	for (unsigned int i = 0; tm_frame_plane(ours, i); i++)
		EXPECT_TRUE(tensor_has_bytes(tm_frame_plane(theirs, i),
					     tm_tensor_data(tm_frame_plane(ours, i))));
	tm_frame_unref(ours);
	tm_frame_unref(theirs);
}

/* Takes two frames, says so, and on request checks that they still have their marks. */
static int hoard(int socket, int reports)
{
	struct tm_frame *frames[2];
	struct tm_ring *ring;
	sigset_t request;
	bool intact = true;

	sigemptyset(&request);
	sigaddset(&request, SIGUSR1);
	if (sigprocmask(SIG_BLOCK, &request, NULL) ||
	    tm_ring_subscribe(socket, PATIENCE_MS, &ring) ||
	    tm_ring_dequeue(ring, PATIENCE_MS, &frames[0]) ||
	    tm_ring_dequeue(ring, PATIENCE_MS, &frames[1]) || write(reports, "h", 1) != 1)
		return 1;
	sigwaitinfo(&request, NULL);
	for (int i = 0; i < 2; i++)
		intact &= tensor_is_all(tm_frame_buffer(frames[i], 0), 0xee);
	return write(reports, intact ? "y" : "n", 1) != 1 || pause();
}

/* Marks and offers frames. Returns a bit for each slot that came by, or 0 on a surprise. */
static uint32_t capture(FIXTURE_DATA(ends) * self, int frames, int result_of_sending)
{
	uint32_t slots = 0;

	while (frames--) {
		struct tm_frame *frame;

		if (tm_ring_dequeue(self->ring, PATIENCE_MS, &frame) ||
		    tensor_fill(tm_frame_buffer(frame, 0), 0xee) ||
		    tm_consumer_send(self->consumer, frame) != result_of_sending)
			return 0;
		slots |= 1U << tm_frame_slot(frame);
		tm_frame_unref(frame);
	}
	return slots;
}

/* Leaves a child that holds a camera's first two frames. */
static void start_hoarder(struct __test_metadata *_metadata, FIXTURE_DATA(ends) * self,
			  int reports[2], pid_t *child)
{
	struct tm_camera *camera;
	char report;

	ASSERT_OK(pipe(reports));
	*child = fork();
	if (!*child)
		_exit(hoard(self->sockets[1], reports[1]));
	close(self->sockets[1]);
	close(reports[1]);
	ASSERT_OK(vivid_open(getenv("TM_TEST_CAMERA"), VIVID_WEBCAM, TM_PIXEL_GREY, 320, 180,
			     &camera));
	ASSERT_OK(tm_camera_start(camera, NULL, &self->ring));
	tm_camera_close(camera);
	ASSERT_OK(tm_ring_add_consumer(self->ring, self->sockets[0], NULL, &self->consumer));
	EXPECT_EQ(0x03, capture(self, 2, 0));
	ASSERT_EQ(1, read(reports[0], &report, 1));
}

TEST_F(ends, a_consumers_death_is_seen_though_frames_are_always_waiting)
{
	struct pollfd ring = { .events = POLLIN };
	struct tm_frame *frame;
	int reports[2];
	size_t fds = 0;
	pid_t child;

	start_hoarder(_metadata, self, reports, &child);
	ring.fd = tm_ring_fd(self->ring);
	tm_consumer_close(self->consumer);
	self->consumer = NULL;
	for (int left = 6; left--;) {
		ASSERT_EQ(1, poll(&ring, 1, PATIENCE_MS));
		if (!left) {
			fds = count_open_fds();
			kill(child, SIGKILL);
			EXPECT_EQ(-SIGKILL, wait_for_child(child));
		}
		ASSERT_OK(tm_ring_dequeue(self->ring, PATIENCE_MS, &frame));
		tm_frame_unref(frame);
	}
	EXPECT_GT(fds, count_open_fds());
}

TEST_F(ends, a_stuck_or_dead_consumer_does_not_stall_capture)
{
	int reports[2];
	pid_t child;
	char report;

	start_hoarder(_metadata, self, reports, &child);
	EXPECT_EQ(0x3c, capture(self, 12, -EAGAIN));
	kill(child, SIGUSR1);
	ASSERT_EQ(1, read(reports[0], &report, 1));
	EXPECT_EQ('y', report);

	kill(child, SIGKILL);
	EXPECT_EQ(-SIGKILL, wait_for_child(child));
	EXPECT_EQ(0x3f, capture(self, 12, -EPIPE));
}

TEST_F(ends, a_consumer_keeps_its_frame_whoever_closes)
{
	struct tm_frame *kept, *none;

	ASSERT_OK(share_tensors(self));
	ASSERT_OK(produce(self, 1));
	ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &kept));
	if (variant->type == SOCK_STREAM) {
		tm_consumer_close(self->consumer);
		self->consumer = NULL;
		EXPECT_FAILS(EPIPE, "closed", tm_ring_dequeue(self->remote, TM_FOREVER, &none));
	}
	tm_ring_destroy(self->remote);
	self->remote = NULL;
	for (int i = 0; self->consumer && i < 4; i++)
		EXPECT_EQ(-EPIPE, produce(self, 2));
	EXPECT_EQ(2, count_free_slots(self->ring));
	EXPECT_TRUE(tensor_is_all(tm_frame_plane(kept, 0), 1));
	tm_frame_unref(kept);
	EXPECT_EQ(3, count_free_slots(self->ring));
}

TEST_F(ends, a_consumers_map_holds_the_frame_too)
{
	struct tm_frame *frame, *none;
	void *data;

	ASSERT_OK(share_tensors(self));
	ASSERT_OK(produce(self, 1));
	ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &frame));
	ASSERT_OK(tm_tensor_map(tm_frame_plane(frame, 0), TM_READ, TM_NO_WAIT, &data));
	tm_frame_unref(frame);
	EXPECT_EQ(2, count_free_slots(self->ring));
	ASSERT_OK(tm_tensor_unmap(tm_frame_plane(frame, 0)));
	EXPECT_EQ(-EAGAIN, tm_ring_dequeue(self->remote, TM_NO_WAIT, &none));
	EXPECT_EQ(3, count_free_slots(self->ring));
}

TEST_F(ends, frames_outlive_their_owners_ring)
{
	struct tm_frame *frame;

	ASSERT_OK(share_tensors(self));
	ASSERT_OK(produce(self, 9));
	ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &frame));
	tm_frame_unref(frame);
	ASSERT_OK(produce(self, 1));
	close(self->sockets[0]);
	tm_ring_destroy(self->ring);
	ASSERT_OK(tm_ring_create_tensors(tm_tensor_desc(self->sent), NULL, &self->ring));
	ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &frame));
	EXPECT_TRUE(tensor_is_all(tm_frame_plane(frame, 0), 1));
	tm_frame_unref(frame);
	EXPECT_EQ(-EPIPE, tm_ring_dequeue(self->remote, TM_FOREVER, &frame));
	EXPECT_FAILS(EINVAL, "consumer's ring", produce(self, 2));
}

TEST_F(ends, slots_are_kept_from_consumers_until_one_goes)
{
	struct tm_consumer *second;
	int more[2];

	ASSERT_OK(share_tensors(self));
	ASSERT_OK(socketpair(AF_UNIX, variant->type, 0, more));
	EXPECT_FAILS(ENOSPC, "give it 5", tm_ring_add_consumer(self->ring, more[0], NULL, &second));
	ASSERT_OK(produce(self, 1));
	tm_ring_destroy(self->remote);
	self->remote = NULL;
	ASSERT_OK(tm_ring_add_consumer(self->ring, more[0], NULL, &second));
	tm_consumer_close(second);
}

TEST_F(ends, a_frame_that_is_being_written_is_not_sent)
{
	struct tm_frame *frame;
	void *data;

	ASSERT_OK(share_tensors(self));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &frame));
	ASSERT_OK(tm_tensor_map(tm_frame_plane(frame, 0), TM_WRITE, TM_NO_WAIT, &data));
	EXPECT_FAILS(EBUSY, "being written", tm_consumer_send(self->consumer, frame));
	ASSERT_OK(tm_tensor_unmap(tm_frame_plane(frame, 0)));
	ASSERT_OK(tm_consumer_send(self->consumer, frame));
	tm_frame_unref(frame);
}

TEST_F(ends, a_false_release_frees_nothing)
{
	ASSERT_OK(share_tensors(self));
	ASSERT_OK(produce(self, 1));
	tmi_mailbox_release(self->remote->source->mailbox, 2);
	EXPECT_EQ(2, count_free_slots(self->ring));
	EXPECT_FAILS(EBADMSG, "malformed", produce(self, 2));
	tm_ring_destroy(self->remote);
	self->remote = NULL;
	EXPECT_EQ(3, count_free_slots(self->ring));
}

TEST_F(ends, a_message_in_place_of_a_bell_is_refused_with_its_fds)
{
	size_t before;

	ASSERT_OK(tm_tensor_send(self->sent, self->sockets[1], TM_READ, TM_NO_WAIT));
	ASSERT_OK(share_tensors(self));
	before = count_open_fds();
	ASSERT_OK(produce(self, 1));
	EXPECT_EQ(2, count_free_slots(self->ring));
	EXPECT_FAILS(EBADMSG, "malformed", produce(self, 2));
	EXPECT_EQ(before, count_open_fds());
}

static int dequeue_notice(FIXTURE_DATA(ends) * self, const struct tmi_message *notice)
{
	struct tm_frame *frame;
	struct tmi_wire wire;

	tmi_message_encode(notice, &wire);
	tmi_mailbox_post(&self->ring->borrowers->mailbox, &wire, sizeof(wire));
	return tm_ring_dequeue(self->remote, TM_NO_WAIT, &frame);
}

TEST_F(ends, a_false_frame_is_refused)
{
	struct tmi_message notice = { .kind = TMI_MESSAGE_FRAME, .slot = 3 };

	ASSERT_OK(share_tensors(self));
	EXPECT_FAILS(EBADMSG, "slot 3", dequeue_notice(self, &notice));
	notice.slot = TM_MAX_SLOTS;
	EXPECT_FAILS(EBADMSG, "malformed", dequeue_notice(self, &notice));
	notice.slot = 0;
	notice.layout = TMI_LAYOUT_TENSOR;
	ASSERT_OK(tm_desc_init(&notice.tensor, TM_I8, TM_NC, TM_DIMS(4097, 8)));
	EXPECT_FAILS(ERANGE, "32776", dequeue_notice(self, &notice));
	notice.layout = TMI_LAYOUT_PICTURE;
	ASSERT_OK(tm_frame_desc_init(&notice.picture, TM_PIXEL_GREY, 8, 8));
	EXPECT_FAILS(EBADMSG, "mixes", dequeue_notice(self, &notice));
}

TEST_F(ends, a_frame_waits_for_both_consumers_whatever_one_writes_in_its_mailbox)
{
	TM_OPTS(tm_consumer_opts, one, .max_frames = 1);
	struct tm_consumer *second;
	struct tm_frame *frame, *kept;
	struct tm_ring *vandal;
	int more[2];

	ASSERT_OK(tm_ring_create_tensors(tm_tensor_desc(self->sent), NULL, &self->ring));
	ASSERT_OK(connect_ring(self));
	ASSERT_OK(socketpair(AF_UNIX, variant->type, 0, more));
	ASSERT_OK(tm_ring_add_consumer(self->ring, more[0], &one, &second));
	ASSERT_OK(tm_ring_subscribe(more[1], TM_NO_WAIT, &vandal));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &frame));
	ASSERT_OK(tensor_fill(tm_frame_plane(frame, 0), 1));
	ASSERT_OK(tm_consumer_send(self->consumer, frame) ?: tm_consumer_send(second, frame));
	tm_frame_unref(frame);
	ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &kept));

	for (int noise = 0; noise < 256; noise += 51) {
		memset(vandal->source->mailbox->memory, noise, sizeof(struct tmi_mailbox_memory));
		vandal->source->mailbox->ours->news = noise < 255 ? noise & 1 : UINT32_MAX;
		ASSERT_OK(produce(self, 2));
		ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &frame));
		tm_frame_unref(frame);
	}
	tm_ring_destroy(vandal);
	EXPECT_EQ(5, count_free_slots(self->ring));
	EXPECT_TRUE(tensor_is_all(tm_frame_plane(kept, 0), 1));
	tm_frame_unref(kept);
	EXPECT_EQ(6, count_free_slots(self->ring));
	tm_consumer_close(second);
}

TEST_F(ends, each_sides_fd_is_readable_while_it_has_something_to_take)
{
	struct tm_frame *frames[2], *last;

	ASSERT_OK(share_tensors(self));
	EXPECT_FALSE(is_readable(tm_ring_fd(self->remote), 0));
	ASSERT_OK(produce(self, 1) ?: produce(self, 2));
	for (int i = 0; i < 2; i++) {
		EXPECT_TRUE(is_readable(tm_ring_fd(self->remote), PATIENCE_MS));
		ASSERT_OK(tm_ring_dequeue(self->remote, TM_NO_WAIT, &frames[i]));
	}
	EXPECT_FALSE(is_readable(tm_ring_fd(self->remote), 5));

	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &last));
	for (int i = 0; i < 2; i++) {
		EXPECT_FALSE(is_readable(tm_ring_fd(self->ring), 5));
		tm_frame_unref(frames[i]);
		EXPECT_TRUE(is_readable(tm_ring_fd(self->ring), PATIENCE_MS));
		ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &frames[i]));
	}
	tm_frame_unref(frames[0]);
	tm_frame_unref(frames[1]);
	tm_frame_unref(last);
}

TEST_HARNESS_MAIN
