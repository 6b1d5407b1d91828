// SPDX-License-Identifier: MIT
/* A detector's boxes, as many as each frame has, to a second process through a ring. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libtm/socket.h>

static int report(int err)
{
	if (err)
		fprintf(stderr, "%s\n", tm_error_message());
	return err != 0;
}

static int consume(int socket)
{
	struct tm_ring *ring = NULL;
	struct tm_frame *frame;
	int err = tm_ring_subscribe(socket, TM_FOREVER, &ring);

	while (!err && !(err = tm_ring_dequeue(ring, TM_FOREVER, &frame))) {
		printf("frame %" PRIu64 " has %" PRId64 " boxes\n", tm_frame_sequence(frame),
		       tm_tensor_desc(tm_frame_plane(frame, 0))->dims[0]);
		tm_frame_unref(frame);
	}
	tm_ring_destroy(ring);
	return err == -EPIPE ? 0 : err;
}

static int detect(struct tm_frame *frame, int64_t boxes)
{
	struct tm_tensor *const tensor = tm_frame_plane(frame, 0);
	void *data;
	int err = tm_frame_set_shape(frame, TM_DIMS(boxes, 4));

	if (!err)
		err = tm_tensor_map(tensor, TM_WRITE, TM_FOREVER, &data);
	if (err)
		return err;
	memset(data, 0, (size_t)tm_tensor_desc(tensor)->size);
	return tm_tensor_unmap(tensor);
}

static int produce(int socket)
{
	struct tm_consumer *consumer = NULL;
	struct tm_ring *ring = NULL;
	struct tm_frame *frame;
	struct tm_desc most;
	int err;

	tm_desc_init(&most, TM_F32, TM_NC, TM_DIMS(100, 4));
	err = tm_ring_create_tensors(&most, NULL, &ring);
	if (!err)
		err = tm_ring_add_consumer(ring, socket, NULL, &consumer);
	for (int boxes = 1; !err && boxes <= 5; boxes++) {
		if ((err = tm_ring_acquire(ring, TM_FOREVER, &frame)))
			break;
		err = detect(frame, boxes);
		if (!err && tm_consumer_send(consumer, frame))
			puts(tm_error_message()); /* it is slow, or has gone: carry on */
		tm_frame_unref(frame);
		usleep(10000);
	}
	tm_consumer_close(consumer);
	tm_ring_destroy(ring);
	return err;
}

int main(void)
{
	int sockets[2], status, failed;
	pid_t child;

	if (access("/dev/tm", F_OK)) {
		puts("needs the module");
		return 77;
	}
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) || (child = fork()) < 0)
		return 1;
	close(sockets[child ? 1 : 0]);
	if (!child)
		return report(consume(sockets[1]));
	failed = report(produce(sockets[0]));
	close(sockets[0]);
	return waitpid(child, &status, 0) < 0 || status || failed;
}
