// SPDX-License-Identifier: GPL-2.0-only
/* Replays traces on tm and its peers. Usage: replay [--only replay|touch|threads|scale] TRACE... */
#include <err.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <libtm/allocator.h>

#include "libtm/base/util.h"
#include "tests/bench/alloc/contenders.h"
#include "tests/bench/alloc/trace.h"
#include "tests/bench/common/bench.h"
#include "tests/common/random.h"

#define MIB (1024.0 * 1024.0)
#define QUEUE 64 /* blocks on their way from a producer to its consumer */
#define LOOPS_PER_START 8 /* so that waking the second thread costs little */
#define CHURN_CALLS 20000

#define LOOP static inline __attribute__((always_inline)) void

struct job {
	const struct contender *who;
	const struct trace *trace;
	void **blocks;
	size_t replaced;
	uint64_t random;
	/* The second thread, which lasts as long as the job and so stays warm. */
	struct job *second;
	void (*second_half)(void *job);
	pthread_t thread;
	pthread_barrier_t barrier;
	_Alignas(64) void *_Atomic queue[QUEUE];
};

static struct contender contenders[CONTENDERS];

LOOP replay_as(enum contender_id id, const struct job *job, bool touch)
{
	const struct call *const end = job->trace->calls + job->trace->count;
	const struct contender who = *job->who;
	void **const blocks = job->blocks;

	for (const struct call *call = job->trace->calls; call < end; call++) {
		char *block;

		if (!call->size) {
			contender_free(id, &who, blocks[call->slot]);
			continue;
		}
		blocks[call->slot] = block = contender_alloc(id, &who, call->size);
		if (unlikely(!block))
			bench_check(-1, who.name);
		for (size_t at = 0; touch && at < call->size; at += 4096)
			block[at] = 1;
	}
}

static void replay(void *job)
{
	FOR_CONTENDER(((struct job *)job)->who, replay_as, job, false);
}

static void replay_touching(void *job)
{
	FOR_CONTENDER(((struct job *)job)->who, replay_as, job, true);
}

static void replay_often(void *job)
{
	for (int i = 0; i < LOOPS_PER_START; i++)
		replay(job);
}

static void replay_second(void *job)
{
	replay_often(((struct job *)job)->second);
}

static inline void wait_a_moment(unsigned int *spins)
{
	if (++*spins % 4096 == 0)
		sched_yield();
}

LOOP pass_as(enum contender_id id, struct job *job, bool producer)
{
	size_t passed = 0;

	for (size_t i = 0; i < job->trace->count * LOOPS_PER_START; i++) {
		const size_t size = job->trace->calls[i % job->trace->count].size;
		void *_Atomic *const place = &job->queue[passed % QUEUE];
		unsigned int spins = 0;
		void *block;

		if (!size)
			continue;
		while (!(block = atomic_load_explicit(place, memory_order_acquire)) != producer)
			wait_a_moment(&spins);
		if (producer && !(block = contender_alloc(id, job->who, size)))
			bench_check(-1, job->who->name);
		atomic_store_explicit(place, producer ? block : NULL, memory_order_release);
		if (!producer)
			contender_free(id, job->who, block);
		passed++;
	}
}

static void produce(void *job)
{
	FOR_CONTENDER(((struct job *)job)->who, pass_as, job, true);
}

static void consume(void *job)
{
	FOR_CONTENDER(((struct job *)job)->who, pass_as, job, false);
}

static void *run_second_halves(void *context)
{
	struct job *const job = context;

	for (;;) {
		pthread_barrier_wait(&job->barrier);
		if (!job->second_half)
			return NULL;
		job->second_half(job);
		pthread_barrier_wait(&job->barrier);
	}
}

static void run_both(struct job *job, void (*first_half)(void *), void (*second_half)(void *))
{
	job->second_half = second_half;
	pthread_barrier_wait(&job->barrier);
	first_half(job);
	pthread_barrier_wait(&job->barrier);
}

static void replay_on_two_threads(void *job)
{
	run_both(job, replay_often, replay_second);
}

static void produce_and_consume(void *job)
{
	run_both(job, produce, consume);
}

static void init_job(struct job *job, enum contender_id id, const struct trace *trace, size_t slots)
{
	*job = (struct job){ .who = &contenders[id], .trace = trace };
	job->blocks = aligned_alloc(64, align_up(slots * sizeof(void *), 64));
	if (!job->blocks)
		err(1, "slots");
}

/* Leaves nanoseconds per call in `ns`. A contender from `skipped` is left out, as NaN. */
static void time_trace(const struct trace *trace, void (*run)(void *), bool two_threads,
		       enum contender_id skipped, double *ns)
{
	struct job jobs[CONTENDERS], seconds[CONTENDERS];
	struct bench_contender timed[CONTENDERS];
	size_t count = 0;

	restart_tm(&contenders[TM]);
	for (enum contender_id id = TM; id < CONTENDERS; id++) {
		init_job(&jobs[id], id, trace, trace->slots);
		init_job(&seconds[id], id, trace, trace->slots);
		jobs[id].second = &seconds[id];
		pthread_barrier_init(&jobs[id].barrier, NULL, 2);
		if (two_threads &&
		    pthread_create(&jobs[id].thread, NULL, run_second_halves, &jobs[id]))
			errx(1, "cannot start a thread");
		if (id != skipped)
			timed[count++] =
				(struct bench_contender){ .run = run, .context = &jobs[id] };
	}
	bench_compare(timed, count, 1);
	for (enum contender_id id = CONTENDERS; id--;) {
		ns[id] = id == skipped ? NAN : timed[--count].ns / (double)trace->count;
		ns[id] /= two_threads ? LOOPS_PER_START : 1;
		if (two_threads) {
			jobs[id].second_half = NULL;
			pthread_barrier_wait(&jobs[id].barrier);
			pthread_join(jobs[id].thread, NULL);
		}
		free(jobs[id].blocks);
		free(seconds[id].blocks);
	}
}

static enum contender_id best_peer(const double *ns)
{
	enum contender_id best = TCMALLOC;

	for (enum contender_id id = GLIBC; id < CONTENDERS; id++)
		if (ns[id] < ns[best])
			best = id;
	return best;
}

static void report_replays(const struct trace *traces, size_t count)
{
	double ns[CONTENDERS], ours = 0, theirs = 0;

	for (const struct trace *trace = traces; trace < traces + count; trace++) {
		TM_OPTS(tm_allocator_stats, stats);

		time_trace(trace, replay, false, CONTENDERS, ns);
		for (enum contender_id id = GLIBC; id < CONTENDERS; id++)
			bench_row("ns", ns[TM], contenders[id].name, ns[id], "%s", trace->name);
		bench_check(tm_allocator_stats(contenders[TM].allocator, &stats), "stats");
		bench_row("MiB", (double)stats.peak_committed / MIB, "1.5 x peak + 2 MiB",
			  1.5 * (double)trace->peak / MIB + 2, "%s, most committed", trace->name);
		ours += log(ns[TM]) / (double)count;
		theirs += log(ns[best_peer(ns)]) / (double)count;
	}
	bench_row("ns", exp(ours), "the best on each", exp(theirs), "geometric mean");
}

static void report_best(const struct trace *traces, size_t count, void (*run)(void *),
			bool two_threads, const char *what)
{
	double ns[CONTENDERS];

	for (const struct trace *trace = traces; trace < traces + count; trace++) {
		/* glibc gives large blocks back to the kernel, and would take minutes to touch them. */
		time_trace(trace, run, two_threads, two_threads ? CONTENDERS : GLIBC, ns);
		bench_row("ns", ns[TM], contenders[best_peer(ns)].name, ns[best_peer(ns)], "%s, %s",
			  trace->name, what);
	}
}

static size_t random_small_size(uint64_t *random)
{
	return (size_t)64 << (random_next(random) & 3);
}

/* Replaces the first few blocks, or all of them, in turn. */
LOOP churn_as(enum contender_id id, struct job *job)
{
	size_t slot = random_below(&job->random, job->replaced);

	for (int i = 0; i < CHURN_CALLS / 2; i++) {
		slot = slot + 1 < job->replaced ? slot + 1 : 0;
		contender_free(id, job->who, job->blocks[slot]);
		job->blocks[slot] = contender_alloc(id, job->who, random_small_size(&job->random));
	}
}

static void churn(void *job)
{
	FOR_CONTENDER(((struct job *)job)->who, churn_as, job);
}

static double report_scale(size_t live_blocks, size_t replaced)
{
	struct bench_contender timed[CONTENDERS];
	struct job jobs[CONTENDERS];
	double ns[CONTENDERS];

	restart_tm(&contenders[TM]);
	for (enum contender_id id = TM; id < CONTENDERS; id++) {
		init_job(&jobs[id], id, NULL, live_blocks);
		jobs[id].replaced = replaced;
		for (size_t i = 0; i < live_blocks; i++)
			jobs[id].blocks[i] = contender_alloc(id, jobs[id].who,
							     random_small_size(&jobs[id].random));
		timed[id] = (struct bench_contender){ .run = churn, .context = &jobs[id] };
	}
	bench_compare(timed, CONTENDERS, 1);
	for (enum contender_id id = TM; id < CONTENDERS; id++) {
		ns[id] = timed[id].ns / CHURN_CALLS;
		for (size_t i = 0; i < live_blocks; i++)
			contender_free(id, jobs[id].who, jobs[id].blocks[i]);
		free(jobs[id].blocks);
	}
	bench_row("ns", ns[TM], contenders[best_peer(ns)].name, ns[best_peer(ns)],
		  "replacing %zu of %zu live blocks", replaced, live_blocks);
	return ns[TM];
}

static bool is_wanted(const char *only, const char *part)
{
	return !only || !strcmp(only, part);
}

int main(int argc, char **argv)
{
	const char *const only = argc > 2 && !strcmp(argv[1], "--only") ? argv[2] : NULL;
	char **const paths = argv + (only ? 3 : 1);
	const size_t count = (size_t)(argv + argc - paths);
	struct trace *const traces = calloc(count + 1, sizeof(*traces));

	if (!count || !traces)
		errx(2, "name some traces");
	for (size_t i = 0; i < count; i++)
		read_trace(paths[i], &traces[i]);
	load_contenders(contenders);
	if (is_wanted(only, "replay"))
		report_replays(traces, count);
	if (is_wanted(only, "touch"))
		report_best(traces, count, replay_touching, false, "every page written");
	if (is_wanted(only, "threads")) {
		report_best(traces, count, replay_on_two_threads, true, "on each of two threads");
		report_best(traces, count, produce_and_consume, true, "producer and consumer");
	}
	if (is_wanted(only, "scale")) {
		const double few = report_scale(1000, 1000);

		bench_row("ns", report_scale(1000000, 1000), "tm with 1000 live", few,
			  "the same calls with 1000000 live blocks");
		report_scale(1000000, 1000000);
	}
	for (size_t i = 0; i < count; i++)
		destroy_trace(&traces[i]);
	free(traces);
	return 0;
}
