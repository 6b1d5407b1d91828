// SPDX-License-Identifier: GPL-2.0-only
/*
 * Handing a frame to another process, which reads a byte of each page and gives it back: through a
 * ring, beside sending the frame's fd and mapping it each time. Both sync as dma-buf asks.
 */
#include <linux/dma-buf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libtm/socket.h>

#include "tests/bench/common/bench.h"

#define SECONDS 1.5

struct link {
	int socket;
	pid_t child;
	struct tm_ring *ring;
	struct tm_consumer *consumer;
	struct tm_frame *frame; /* for sending its fd */
	int fd;
	size_t size;
};

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

static void read_pages(const volatile uint8_t *bytes, size_t size)
{
	const size_t page = (size_t)getpagesize();

	for (size_t at = 0; at < size; at += page)
		(void)bytes[at];
}

static void consume_ring(int socket)
{
	struct tm_frame *frame;
	struct tm_ring *ring;
	void *data;

	bench_check(tm_ring_subscribe(socket, TM_FOREVER, &ring), "subscribe");
	while (!tm_ring_dequeue(ring, TM_FOREVER, &frame)) {
		struct tm_tensor *const bytes = tm_frame_buffer(frame, 0);

		bench_check(tm_tensor_map(bytes, TM_READ, TM_FOREVER, &data), "map");
		read_pages(data, (size_t)tm_tensor_desc(bytes)->size);
		bench_check(tm_tensor_unmap(bytes), "unmap");
		tm_frame_unref(frame);
	}
}

/* The ring's other slot is held, so the next acquire waits for the consumer to finish. */
static void hand_over_in_ring(void *context)
{
	struct link *const link = context;

	bench_check(tm_consumer_send(link->consumer, link->frame), "send");
	tm_frame_unref(link->frame);
	bench_check(tm_ring_acquire(link->ring, TM_FOREVER, &link->frame), "acquire");
}

static void sync_for_reading(int fd, uint64_t phase)
{
	require(!ioctl(fd, DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){ phase | DMA_BUF_SYNC_READ }),
		"sync");
}

static struct msghdr message_of(struct iovec *bytes, union rights *rights)
{
	return (struct msghdr){ NULL, 0, bytes, 1, rights, sizeof(*rights), 0 };
}

static void consume_fds(int socket)
{
	union rights rights;
	size_t size;
	struct msghdr message = message_of(&(struct iovec){ &size, sizeof(size) }, &rights);

	while (recvmsg(socket, &message, 0) > 0) {
		void *data;
		int fd;

		memcpy(&fd, CMSG_DATA(&rights.header), sizeof(fd));
		data = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
		require(data != MAP_FAILED, "mmap");
		sync_for_reading(fd, DMA_BUF_SYNC_START);
		read_pages(data, size);
		sync_for_reading(fd, DMA_BUF_SYNC_END);
		munmap(data, size);
		close(fd);
		require(write(socket, "", 1) == 1, "answer");
	}
}

static void hand_over_fd(void *context)
{
	struct link *const link = context;
	union rights rights = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	const struct msghdr message =
		message_of(&(struct iovec){ &link->size, sizeof(link->size) }, &rights);
	char answer;

	memcpy(CMSG_DATA(&rights.header), &link->fd, sizeof(link->fd));
	require(sendmsg(link->socket, &message, 0) > 0 && read(link->socket, &answer, 1) == 1,
		"send");
}

static struct link start_child(void (*consume)(int socket))
{
	struct link link = { .fd = -1 };
	int sockets[2];

	fflush(stdout);
	require(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) && (link.child = fork()) >= 0,
		"fork");
	if (!link.child) {
		consume(sockets[1]);
		_exit(0);
	}
	close(sockets[1]);
	link.socket = sockets[0];
	return link;
}

static void end_link(const struct link *link)
{
	int status;

	tm_frame_unref(link->frame);
	tm_consumer_close(link->consumer);
	tm_ring_destroy(link->ring);
	shutdown(link->socket, SHUT_RDWR);
	require(waitpid(link->child, &status, 0) > 0 && !status, "the consumer");
	close(link->socket);
	close(link->fd);
}

static void measure(enum tm_pixel_format format, uint32_t width, uint32_t height)
{
	TM_OPTS(tm_ring_opts, two_slots, .slots = 2);
	TM_OPTS(tm_consumer_opts, one_frame, .max_frames = 1);
	struct link ring = start_child(consume_ring), fds = start_child(consume_fds);
	struct bench_contender contenders[] = { { hand_over_in_ring, &ring, 0 },
						{ hand_over_fd, &fds, 0 } };
	struct tm_frame_desc desc;

	bench_check(tm_frame_desc_init(&desc, format, width, height), "describe");
	bench_check(tm_ring_create(&desc, &two_slots, &ring.ring), "ring");
	bench_check(tm_ring_add_consumer(ring.ring, ring.socket, &one_frame, &ring.consumer),
		    "share");
	bench_check(tm_ring_acquire(ring.ring, TM_NO_WAIT, &ring.frame), "acquire");
	bench_check(tm_ring_acquire(ring.ring, TM_NO_WAIT, &fds.frame), "acquire");
	bench_check(tm_tensor_export(tm_frame_buffer(fds.frame, 0), TM_READ, &fds.fd, NULL),
		    "export");
	fds.size = (size_t)desc.sizes[0];

	bench_compare(contenders, 2, SECONDS);
	bench_row("us", contenders[0].ns / 1000, "fd + mmap", contenders[1].ns / 1000,
		  "frame to another process, %s %ux%u", tm_pixel_format_name(format), width,
		  height);
	end_link(&fds);
	end_link(&ring);
}

int main(void)
{
	measure(TM_PIXEL_NV12, 640, 480);
	measure(TM_PIXEL_NV12, 1920, 1080);
	measure(TM_PIXEL_BGRX, 1920, 1080);
	measure(TM_PIXEL_NV12, 3840, 2160);
	return 0;
}
