// SPDX-License-Identifier: MIT
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libtm/base/error.h"
#include "libtm/base/thread.h"
#include "libtm/base/util.h"
#include "libtm/convert/parallel.h"

#define MOST_WORKERS 63
#define BYTES_WORTH_A_THREAD (96 * 1024)
/* Conversions come in bursts, and waking a thread takes as long as a small one. */
#define SPIN_NS 50000

/* IDLE -> OFFERED -> TAKEN -> IDLE; whoever made the offer may also take it back. */
enum state {
	IDLE,
	OFFERED,
	TAKEN
};

/* Worker i always does part i + 1, whose memory its cache may still hold. */
struct worker {
	atomic_uint state;
	atomic_uint sleepers;
	unsigned int parts;
	tmi_part_fn *run;
	const void *job;
} __attribute__((aligned(64)));

static struct {
	struct worker workers[MOST_WORKERS];
	atomic_uint count;
	atomic_bool busy; /* a job has the workers */
	pthread_mutex_t growing;
} pool = { .growing = PTHREAD_MUTEX_INITIALIZER };

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile("pause");
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

static void await_state(struct worker *worker, enum state wanted)
{
	uint64_t deadline = 0;

	for (unsigned int spins = 1, seen; (seen = atomic_load(&worker->state)) != wanted;
	     spins++) {
		if (spins % 64) {
			relax();
		} else if (!deadline) {
			deadline = monotonic_ns() + SPIN_NS;
		} else if (monotonic_ns() > deadline) {
			atomic_fetch_add(&worker->sleepers, 1);
			syscall(SYS_futex, &worker->state, FUTEX_WAIT_PRIVATE, seen, NULL);
			atomic_fetch_sub(&worker->sleepers, 1);
			deadline = 0;
		}
	}
}

static void set_state(struct worker *worker, enum state state)
{
	atomic_store(&worker->state, state);
	if (atomic_load(&worker->sleepers))
		syscall(SYS_futex, &worker->state, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static bool take_offer(struct worker *worker, enum state next)
{
	unsigned int expected = OFFERED;

	return atomic_compare_exchange_strong(&worker->state, &expected, next);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	pthread_setname_np(pthread_self(), "tm-convert");
	for (;;) {
		await_state(worker, OFFERED);
		if (!take_offer(worker, TAKEN))
			continue;
		worker->run(worker->job, (unsigned int)(worker - pool.workers) + 1, worker->parts);
		set_state(worker, IDLE);
	}
	return NULL;
}

/* A forked child has none of the threads. */
static void forget_workers(void)
{
	memset(&pool, 0, sizeof(pool));
	pthread_mutex_init(&pool.growing, NULL);
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_workers);
}

/* Failing to start a thread is no error: the job takes longer. */
static void grow(unsigned int wanted)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	sigset_t all, callers;
	pthread_t thread;

	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&pool.growing);
	sigfillset(&all);
	/* A fault in the caller's memory is still the caller's to handle. */
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	while (pool.count < wanted &&
	       !pthread_create(&thread, NULL, work, &pool.workers[pool.count])) {
		pthread_detach(thread);
		pool.count++;
	}
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	pthread_mutex_unlock(&pool.growing);
}

unsigned int tmi_parallel_prepare(unsigned int threads, uint64_t bytes)
{
	threads = (unsigned int)MIN(MIN(threads, MOST_WORKERS + 1), bytes / BYTES_WORTH_A_THREAD);
	if (threads <= 1)
		return 1;
	if (pool.count + 1 < threads) {
		threads = (unsigned int)tmi_threads_for_cpus(threads);
		grow(threads - 1);
	}
	return MIN(threads, pool.count + 1);
}

void tmi_parallel_run(tmi_part_fn *run, const void *job, unsigned int parts)
{
	if (parts == 1 || parts > pool.count + 1 || atomic_exchange(&pool.busy, true)) {
		run(job, 0, 1);
		return;
	}
	for (struct worker *worker = pool.workers; worker < pool.workers + parts - 1; worker++) {
		worker->run = run;
		worker->job = job;
		worker->parts = parts;
		set_state(worker, OFFERED);
	}
	run(job, 0, parts);
	for (unsigned int part = 1; part < parts; part++)
		if (take_offer(&pool.workers[part - 1], IDLE))
			run(job, part, parts);
	for (unsigned int part = 1; part < parts; part++)
		await_state(&pool.workers[part - 1], IDLE);
	atomic_store_explicit(&pool.busy, false, memory_order_release);
}

int tmi_check_part(unsigned int part, unsigned int parts)
{
	if (part >= parts)
		return tmi_fail(EINVAL, "there is no part %u of %u: count from 0", part, parts);
	return 0;
}
