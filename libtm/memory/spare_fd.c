// SPDX-License-Identifier: MIT
/*
 * An fd for each exported block would use up a process's fds, and making and closing one costs more
 * than a fence call does. So the last few that libtm made for itself are kept.
 */
#include "libtm/memory/buffer.h"

#define MOST_SPARE_FDS 16

static pthread_once_t watch_once = PTHREAD_ONCE_INIT;
static bool watching_forks;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tmi_spare_fd {
	struct tmi_buffer *buffer;
	int fd;
} spares[MOST_SPARE_FDS];
static size_t evictions;

static void vacate(struct tmi_spare_fd *spare)
{
	atomic_store_explicit(&spare->buffer->spare_fd, NULL, memory_order_release);
	spare->buffer = NULL;
}

/* In this order, or the buffer could be found to be held outside. */
static void evict(struct tmi_spare_fd *spare)
{
	if (spare->buffer) {
		close(spare->fd);
		vacate(spare);
	}
}

/* A child's copy would hold the export for as long as the child lives. */
static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < ARRAY_SIZE(spares); i++)
		evict(&spares[i]);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&mutex);
}

static void watch_forks(void)
{
	watching_forks = !pthread_atfork(before_fork, after_fork, after_fork);
}

/* A free place, or else each in turn. */
static struct tmi_spare_fd *choose_place(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(spares); i++)
		if (!spares[i].buffer)
			return &spares[i];
	return &spares[evictions++ % ARRAY_SIZE(spares)];
}

void tmi_buffer_leave_spare_fd(struct tmi_buffer *buffer, int fd)
{
	struct tmi_spare_fd *spare;

	/* Most buffers are exported only once. */
	if (buffer->exports < 2 || pthread_once(&watch_once, watch_forks) || !watching_forks) {
		close(fd);
		return;
	}
	pthread_mutex_lock(&mutex);
	spare = buffer->spare_fd;
	if (!spare)
		spare = choose_place();
	evict(spare);
	*spare = (struct tmi_spare_fd){ buffer, fd };
	atomic_store_explicit(&buffer->spare_fd, spare, memory_order_relaxed);
	pthread_mutex_unlock(&mutex);
}

int tmi_buffer_take_spare_fd(struct tmi_buffer *buffer)
{
	struct tmi_spare_fd *spare;
	int fd = -1;

	if (!buffer->spare_fd)
		return -1;
	pthread_mutex_lock(&mutex);
	spare = buffer->spare_fd;
	if (spare) {
		fd = spare->fd;
		vacate(spare);
	}
	pthread_mutex_unlock(&mutex);
	return fd;
}
