// SPDX-License-Identifier: MIT
#include <sched.h>
#include <signal.h>

#include "libtm/base/thread.h"
#include "libtm/base/util.h"

struct worker {
	pthread_t thread;
	void (*work)(void *job, size_t thread);
	void *job;
	size_t index;
};

int tmi_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

size_t tmi_threads_for_cpus(size_t wanted)
{
	cpu_set_t cpus;

	if (wanted <= 1 || sched_getaffinity(0, sizeof(cpus), &cpus))
		return wanted;
	return MIN(wanted, (size_t)CPU_COUNT(&cpus));
}

static void *run_worker(void *argument)
{
	const struct worker *const worker = argument;

	worker->work(worker->job, worker->index);
	return NULL;
}

void tmi_threads_share(void (*work)(void *job, size_t thread), void *job, size_t count)
{
	struct worker workers[TMI_MOST_THREADS];
	size_t started = 1;

	for (; started < MIN(count, TMI_MOST_THREADS); started++) {
		workers[started] = (struct worker){ .work = work, .job = job, .index = started };
		if (tmi_thread_start(&workers[started].thread, run_worker, &workers[started]))
			break;
	}
	work(job, 0);
	while (--started)
		pthread_join(workers[started].thread, NULL);
}
