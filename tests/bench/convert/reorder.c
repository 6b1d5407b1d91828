// SPDX-License-Identifier: GPL-2.0-only
/*
 * reorder GROUP[:TEXT]...: times the groups of cases.c, or their cases whose names hold TEXT.
 * Both libraries use OMP_NUM_THREADS threads. memcpy moves the mean of the two sizes, on one.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"
#include "tests/bench/convert/cases.h"
#include "tests/bench/convert/onednn.h"
#include "tests/common/random.h"

enum {
	TM,
	MEMCPY,
	ONEDNN,
	CONTENDERS
};

struct job {
	struct tm_desc src_desc, dst_desc;
	struct tm_conversion *conversion;
	char *src, *dst;
	size_t mean_size;
};

static unsigned int threads;

static void run_prepared(void *context)
{
	const struct job *job = context;

	bench_check(tm_conversion_run(job->conversion, job->src, job->dst), "run");
}

static void run_one_shot(void *context)
{
	const struct job *job = context;

	bench_check(tm_convert(&job->src_desc, job->src, &job->dst_desc, job->dst, NULL),
		    "convert");
}

static void run_memcpy(void *context)
{
	const struct job *job = context;

	bench_use(memcpy(job->dst, job->src, job->mean_size));
}

static char *allocate(size_t size)
{
	char *memory = aligned_alloc(64, align_up(size, 64));

	if (!memory)
		err(1, "%zu bytes", size);
	return memset(memory, 0, size);
}

/* Small whole numbers, on which the two libraries must agree. */
static void fill(const struct tm_desc *desc, char *data)
{
	struct tm_desc bytes;
	uint64_t seed = 1;
	char *values;

	bench_check(tm_desc_init(&bytes, TM_U8, TM_PLAIN, desc->rank, desc->dims), "describe");
	values = allocate(bytes.size);
	for (size_t i = 0; i < bytes.size; i++)
		values[i] = (char)(random_next(&seed) % 8 * 2 + 3);
	bench_check(tm_convert(&bytes, values, desc, data, NULL), "fill");
	free(values);
}

static void compare_results(struct job *job, struct onednn_reorder *reorder, const char *name)
{
	const size_t size = job->dst_desc.size;
	char *theirs = allocate(size);

	onednn_run(reorder);
	memcpy(theirs, job->dst, size);
	memset(job->dst, 1, size);
	run_prepared(job);
	if (memcmp(theirs, job->dst, size) != 0)
		errx(1, "%s: the two libraries give different results", name);
	free(theirs);
}

/* Sets the microseconds of each contender; 0 for oneDNN if it does not take part. */
static void time_case(const struct case_group *group, const struct bench_case *which, double *us)
{
	TM_OPTS(tm_convert_opts, opts, .threads = threads);
	struct onednn_reorder *reorder = NULL;
	struct job job;
	struct bench_contender contenders[CONTENDERS] = {
		[TM] = { which->variation == ONE_SHOT ? run_one_shot : run_prepared, &job, 0 },
		[MEMCPY] = { run_memcpy, &job, 0 },
		[ONEDNN] = { onednn_run, NULL, 0 },
	};
	size_t count;

	case_describe(which, &job.src_desc, &job.dst_desc, &opts);
	bench_check(tm_conversion_create(&job.src_desc, &job.dst_desc, &opts, &job.conversion),
		    "prepare");
	job.mean_size = (job.src_desc.size + job.dst_desc.size) / 2;
	job.src = allocate(MAX(job.src_desc.size, job.mean_size));
	job.dst = allocate(MAX(job.dst_desc.size, job.mean_size));
	fill(&job.src_desc, job.src);
	if (group->with_onednn && !opts.bias)
		reorder = onednn_create(&job.src_desc, job.src, &job.dst_desc, job.dst);
	if (reorder)
		compare_results(&job, reorder, case_name(which));
	contenders[ONEDNN].context = reorder;
	count = reorder ? CONTENDERS : ONEDNN;

	if (threads == 1)
		bench_compare(contenders, count, group->seconds);
	/* Each library's idle threads spin for a while, which would slow the other. */
	for (size_t i = 0; threads > 1 && i < count; i++) {
		usleep(30000);
		bench_compare(&contenders[i], 1, group->seconds / CONTENDERS);
	}
	for (size_t i = 0; i < CONTENDERS; i++)
		us[i] = contenders[i].ns / 1000;
	onednn_destroy(reorder);
	tm_conversion_destroy(job.conversion);
	free(job.src);
	free(job.dst);
}

/* On most processors oneDNN takes a hundred times as long for other types, which flatters a mean. */
static bool is_tuned_everywhere(enum tm_type type)
{
	return type == TM_F32 || type == TM_I32 || type == TM_I8 || type == TM_U8;
}

/* Sums of logarithms. */
struct means {
	double logs[CONTENDERS];
	unsigned int count;
};

static void add_to_means(struct means *means, const double *us)
{
	for (size_t i = 0; i < CONTENDERS; i++)
		means->logs[i] += log(us[i]);
	means->count++;
}

static void print_mean(const struct means *means, int peer, const char *label, const char *which)
{
	if (means->count > 1)
		bench_row("us", exp(means->logs[TM] / means->count),
			  peer == MEMCPY ? "memcpy" : onednn_name(),
			  exp(means->logs[peer] / means->count), "%s: geometric mean of %u%s",
			  label, means->count, which);
}

static void time_group(const struct case_group *group, const char *filter)
{
	const bool with_memcpy = group->with_memcpy && threads == 1;
	struct means all = { 0 }, shared = { 0 }, tuned = { 0 };
	double us[CONTENDERS];
	char label[64];

	snprintf(label, sizeof(label), "%s, %s%s", group->name, tm_convert_isa(),
		 threads > 1 ? ", threads" : "");
	for (const struct bench_case *which = group->cases; which < group->cases + group->count;
	     which++) {
		if (!strstr(case_name(which), filter))
			continue;
		time_case(group, which, us);
		add_to_means(&all, us);
		if (us[ONEDNN] > 0) {
			bench_row("us", us[TM], onednn_name(), us[ONEDNN], "%s: %s", label,
				  case_name(which));
			add_to_means(&shared, us);
			if (is_tuned_everywhere(which->from) && is_tuned_everywhere(which->to))
				add_to_means(&tuned, us);
		}
		if (with_memcpy || us[ONEDNN] == 0)
			bench_row("us", us[TM], "memcpy", us[MEMCPY], "%s: %s", label,
				  case_name(which));
	}
	print_mean(&shared, ONEDNN, label, "");
	if (tuned.count < shared.count)
		print_mean(&tuned, ONEDNN, label, ", no small floats");
	if (threads == 1)
		print_mean(&all, MEMCPY, label, "");
}

int main(int argc, char **argv)
{
	const uint64_t seed = strtoull(getenv("SEED") ?: "2027", NULL, 0);

	threads = (unsigned int)strtoul(getenv("OMP_NUM_THREADS") ?: "0", NULL, 10);
	if (!threads)
		errx(2, "set OMP_NUM_THREADS, so that both libraries use as many threads");
	fprintf(stderr, "libtm (%s) beside %s, on %u thread(s)\n", tm_convert_isa(), onednn_name(),
		threads);
	for (int i = 1; i < argc; i++) {
		const struct case_group *group = find_group(strsep(&argv[i], ":"), seed);

		if (!group)
			errx(2, "argument %d names no group of cases.c", i);
		time_group(group, argv[i] ?: "");
	}
	return 0;
}
