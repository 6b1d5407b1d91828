/* SPDX-License-Identifier: MIT */
/* Threads that last for one job. */
#ifndef LIBTM_BASE_THREAD_H
#define LIBTM_BASE_THREAD_H

#include <pthread.h>
#include <stddef.h>

#define TMI_MOST_THREADS 16

/* It takes none of the process's signals. Returns as pthread_create() does. */
int tmi_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* `wanted`, or fewer if this thread may not use that many CPUs. */
size_t tmi_threads_for_cpus(size_t wanted);

/*
 * Calls `work` on up to `count` threads, and waits. The caller is always thread 0, and may be the
 * only one, so each must take from the job until none of it is left.
 */
void tmi_threads_share(void (*work)(void *job, size_t thread), void *job, size_t count);

#endif
