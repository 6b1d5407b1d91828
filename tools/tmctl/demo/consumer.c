// SPDX-License-Identifier: MIT
/* A second process, which reads the ring's frames and answers with a digest of each. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "demo.h"

struct answer {
	uint64_t sequence;
	uint64_t digest;
};

/* FNV-1a. */
static uint64_t digest_of(const uint8_t *bytes, size_t size)
{
	uint64_t digest = 0xcbf29ce484222325;

	while (size--)
		digest = (digest ^ *bytes++) * 0x100000001b3;
	return digest;
}

static int answer_frame(struct tm_frame *frame, int answers)
{
	struct tm_tensor *const bytes = tm_frame_buffer(frame, 0);
	struct answer answer = { .sequence = tm_frame_sequence(frame) };
	void *data;
	int status;

	if (tm_tensor_map(bytes, TM_WRITE, TM_NO_WAIT, &data) != -EACCES)
		return fail("the consumer could write to a read-only frame");
	if (check_call(tm_tensor_map(bytes, TM_READ, DEMO_TIMEOUT_MS, &data), "map a frame"))
		return EXIT_FAILED;
	answer.digest = digest_of(data, (size_t)tm_tensor_desc(bytes)->size);
	status = check_call(tm_tensor_unmap(bytes), "unmap a frame");
	tm_frame_unref(frame);
	return status || write(answers, &answer, sizeof(answer)) != sizeof(answer);
}

static int consume(int socket, int answers)
{
	struct tm_ring *ring = NULL;
	struct tm_frame *frame;
	int err = tm_ring_subscribe(socket, TM_FOREVER, &ring), status = EXIT_OK;

	while (!err && !status && !(err = tm_ring_dequeue(ring, TM_FOREVER, &frame)))
		status = answer_frame(frame, answers);
	if (!status && err != -EPIPE)
		status = check_call(err, "receive frames");
	tm_ring_destroy(ring);
	return status;
}

int consumer_start(struct consumer *consumer)
{
	int sockets[2], answers[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) ||
	    pipe2(answers, O_CLOEXEC) || fflush(stdout) || (consumer->pid = fork()) < 0)
		return fail("cannot start the consumer: %m");
	if (!consumer->pid) {
		close(sockets[0]);
		close(answers[0]);
		_exit(consume(sockets[1], answers[1]));
	}
	close(sockets[1]);
	close(answers[1]);
	consumer->socket = sockets[0];
	consumer->answers = answers[0];
	return EXIT_OK;
}

int consumer_connect(struct consumer *consumer, struct tm_ring *ring)
{
	return check_call(tm_ring_add_consumer(ring, consumer->socket, NULL, &consumer->link),
			  "share the ring");
}

int consumer_check_frame(const struct consumer *consumer, struct tm_frame *frame,
			 const struct camera *camera)
{
	struct answer answer;

	if (check_call(tm_consumer_send(consumer->link, frame), "send a frame"))
		return EXIT_FAILED;
	if (read(consumer->answers, &answer, sizeof(answer)) != sizeof(answer))
		return fail("the consumer did not answer");
	if (answer.sequence != tm_frame_sequence(frame) ||
	    answer.digest != digest_of(camera->picture, camera->size))
		return fail("wrong byte in the frame that the consumer read");
	return EXIT_OK;
}

int consumer_finish(struct consumer *consumer)
{
	int status;

	tm_consumer_close(consumer->link);
	close(consumer->socket);
	close(consumer->answers);
	if (waitpid(consumer->pid, &status, 0) < 0 || !WIFEXITED(status))
		return fail("the consumer died");
	return WEXITSTATUS(status);
}
