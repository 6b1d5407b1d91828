// SPDX-License-Identifier: MIT
/* The owner's side of a shared ring. The ring's lock covers a consumer's state. */
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <libtm/socket.h>

#include "libtm/base/sized.h"
#include "libtm/interop/ring/ring.h"
#include "libtm/interop/socket/message.h"

#define DEFAULT_MAX_FRAMES 2

/* It is freed when it is both closed and disconnected. */
struct tm_consumer {
	struct tmi_borrower borrower; /* its fd is -1 once it is disconnected */
	struct tm_ring *ring; /* a reference, until it is closed */
	uint32_t held; /* a bit for each slot, with a reference to its frame */
	bool closed;
	bool broken; /* it sent nonsense, so it keeps what it holds until it hangs up */
};

static struct tm_consumer *consumer_of(struct tmi_borrower *borrower)
{
	return container_of(borrower, struct tm_consumer, borrower);
}

static void release_slot(struct tm_consumer *consumer, unsigned int slot)
{
	consumer->held &= ~tmi_slot_bit(slot);
	tmi_ring_drop_frame(consumer->ring, consumer->ring->slots[slot]);
}

/* The caller may have kept its own fd, so closing ours would tell the other end nothing. */
static void shut_down(const struct tm_consumer *consumer, int how)
{
	if (!tmi_is_inherited(consumer->ring->generation))
		shutdown(consumer->borrower.fd, how);
}

static void disconnect(struct tmi_borrower *borrower)
{
	struct tm_consumer *const consumer = consumer_of(borrower);

	tmi_ring_remove_borrower(consumer->ring, borrower);
	shut_down(consumer, SHUT_RDWR);
	close(borrower->fd);
	borrower->fd = -1;
	while (consumer->held)
		release_slot(consumer, (unsigned int)__builtin_ctz(consumer->held));
	if (consumer->closed)
		free(consumer);
}

/* With no events asked for, epoll still reports a hang-up. */
static void stop_listening(struct tm_consumer *consumer)
{
	struct epoll_event hang_up = { .data.fd = consumer->borrower.fd };

	consumer->broken = true;
	epoll_ctl(consumer->ring->epoll_fd, EPOLL_CTL_MOD, consumer->borrower.fd, &hang_up);
	shut_down(consumer, SHUT_WR);
}

static int read_release(struct tm_consumer *consumer)
{
	struct tmi_delivery delivery;
	const int err = tmi_message_receive(consumer->borrower.fd, TMI_MESSAGE_RELEASE, &delivery,
					    TMI_DEADLINE(TM_NO_WAIT));

	if (err)
		return err;
	tmi_delivery_release(&delivery);
	if (!(consumer->held & tmi_slot_bit(delivery.message.slot)))
		return -EBADMSG;
	release_slot(consumer, delivery.message.slot);
	return 0;
}

/* Reads one message. An epoll set that has more to read says so again. */
static void listen_once(struct tmi_borrower *borrower)
{
	struct tm_consumer *const consumer = consumer_of(borrower);
	int err;

	if (consumer->broken)
		err = poll(&(struct pollfd){ .fd = borrower->fd }, 1, 0) > 0 ? -EPIPE : 0;
	else
		err = read_release(consumer);
	if (err == -EPIPE)
		disconnect(borrower);
	else if (err && err != -EAGAIN)
		stop_listening(consumer);
}

static void set_layout(struct tmi_message *message, const struct tm_frame_desc *picture,
		       const struct tm_desc *tensor)
{
	message->layout = picture->format ? TMI_LAYOUT_PICTURE : TMI_LAYOUT_TENSOR;
	if (picture->format)
		message->picture = *picture;
	else
		message->tensor = *tensor;
}

static int send_ring(const struct tm_ring *ring, int socket, enum tm_access access)
{
	struct tmi_message message = { .kind = TMI_MESSAGE_RING, .slot = ring->slot_count };
	const struct tm_frame *const first = ring->slots[0];
	int fds[TMI_MESSAGE_MAX_FDS], err = 0;
	size_t count = 0;

	while (!err && count < ring->slot_count * first->buffer_count) {
		const struct tm_frame *const frame = ring->slots[count / first->buffer_count];

		err = tmi_frame_export(frame, count % first->buffer_count, access, &fds[count]);
		count += !err;
	}
	if (err == -ENOTSUP && access == TM_READ && first->memory[0]->shareable)
		err = tmi_fail(ENOTSUP, "%s, or trust the consumer with TM_READ_WRITE",
			       tm_error_message());
	set_layout(&message, &first->first_picture, &first->buffers[0]->desc);
	if (!err)
		err = tmi_message_send(socket, &message, fds, count, TMI_DEADLINE(TM_NO_WAIT));
	tmi_close_all(fds, count);
	return err;
}

static int connect_consumer(struct tm_consumer *consumer, enum tm_access access)
{
	struct tm_ring *const ring = consumer->ring;
	int err;

	tmi_ring_lock(ring);
	err = tmi_ring_add_borrower(ring, &consumer->borrower);
	if (!err) {
		err = send_ring(ring, consumer->borrower.fd, access);
		if (err)
			tmi_ring_remove_borrower(ring, &consumer->borrower);
		else
			ring->references++;
	}
	tmi_ring_unlock(ring);
	return err;
}

int tm_ring_add_consumer(struct tm_ring *ring, int socket, const struct tm_consumer_opts *user_opts,
			 struct tm_consumer **out)
{
	struct tm_consumer_opts opts = { 0 };
	struct tm_consumer *consumer;
	int fd, err = tmi_ring_check_own(ring) ?: tmi_sized_read(&opts, user_opts);

	fd = err ?: tmi_socket_check(socket) ?: tmi_dmabuf_dup(socket);
	if (fd < 0)
		return fd;
	consumer = calloc(1, sizeof(*consumer));
	if (consumer) {
		consumer->ring = ring;
		consumer->borrower = (struct tmi_borrower){
			.fd = fd,
			.most = opts.max_frames ?: DEFAULT_MAX_FRAMES,
			.on_readable = listen_once,
			.on_ring_destroyed = disconnect,
		};
	}
	err = consumer ? connect_consumer(consumer, opts.access ?: TM_READ) : tmi_fail_nomem();
	if (err) {
		close(fd);
		free(consumer);
	} else {
		*out = consumer;
	}
	return err;
}

static bool has_room(const struct tm_consumer *consumer, const struct tm_frame *frame)
{
	return (unsigned int)__builtin_popcount(consumer->held) < consumer->borrower.most &&
	       !(consumer->held & tmi_slot_bit(frame->slot));
}

/* Releases are read only when they are in the way, or when the ring waits anyway. */
static int make_room(struct tm_consumer *consumer, const struct tm_frame *frame)
{
	for (uint32_t before = 0; consumer->held != before && !has_room(consumer, frame);) {
		before = consumer->held;
		listen_once(&consumer->borrower);
	}
	if (consumer->broken)
		return tmi_fail(EBADMSG, "the consumer has sent a malformed message: close it");
	if (consumer->borrower.fd < 0)
		return tmi_fail(EPIPE, "the consumer or its ring has gone");
	if (!has_room(consumer, frame))
		return tmi_fail(EAGAIN,
				"the consumer holds all that it may, and misses this frame");
	return 0;
}

static int send_frame(struct tm_consumer *consumer, struct tm_frame *frame)
{
	struct tmi_message message = {
		.kind = TMI_MESSAGE_FRAME,
		.slot = frame->slot,
		.sequence = frame->sequence,
		.timestamp = frame->timestamp,
	};
	int err, no_fds[1];

	if (frame->reshaped) {
		struct tm_desc shape = frame->planes[0]->desc;

		/* The consumer has the quantisation, which may be long. */
		shape.quant = (struct tm_quant){ 0 };
		set_layout(&message, &frame->picture, &shape);
	}
	err = tmi_message_send(consumer->borrower.fd, &message, no_fds, 0,
			       TMI_DEADLINE(TM_NO_WAIT));
	if (!err) {
		consumer->held |= tmi_slot_bit(frame->slot);
		tm_frame_ref(frame);
	}
	return err;
}

int tm_consumer_send(struct tm_consumer *consumer, struct tm_frame *frame)
{
	int err = consumer ? tmi_frame_check_own(frame) : tmi_fail(EINVAL, "the consumer is NULL");

	if (err)
		return err;
	if (frame->ring != consumer->ring || !frame->references)
		return tmi_fail(EINVAL, "the frame is not a held slot of the consumer's ring");
	/* The other process cannot see who is still writing here. */
	err = tmi_frame_claim(frame, consumer, TM_READ, TMI_DEADLINE(TM_NO_WAIT));
	if (err == -EAGAIN)
		return tmi_fail(EBUSY, "the frame is still being written: unmap it, or end the "
				       "device's use, before it is sent");
	if (err)
		return err;
	tmi_frame_unclaim(frame, consumer);
	tmi_ring_lock(consumer->ring);
	err = make_room(consumer, frame) ?: send_frame(consumer, frame);
	tmi_ring_unlock(consumer->ring);
	return err;
}

void tm_consumer_close(struct tm_consumer *consumer)
{
	struct tm_ring *ring;

	if (!consumer)
		return;
	ring = consumer->ring;
	tmi_ring_lock(ring);
	consumer->closed = true;
	consumer->borrower.most = (unsigned int)__builtin_popcount(consumer->held);
	if (consumer->borrower.fd < 0)
		free(consumer);
	else if (consumer->held)
		shut_down(consumer, SHUT_WR);
	else
		disconnect(&consumer->borrower);
	tmi_ring_unlock_and_unref(ring);
}
