// SPDX-License-Identifier: GPL-2.0-only
/* Usage: plan FOLDER TMCTL MINIMALLOC, where the last may be empty. Every plan is validated. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"
#include "tests/common/tiling.h"
#include "tools/tmctl/plan/table.h"

#define TIGHT_CAPACITY 1048576
#define TIGHT_CAPACITY_TEXT "1048576"
#define SECOND 1000000000ULL
#define GENERATED 20
#define GENERATED_BUFFERS 300

struct instance {
	char *path;
	const char *name;
	struct plan_table table;
	uint64_t *offsets;
};

static char *tmctl, *minimalloc;
static uint64_t seed = 1;
static struct {
	double given, mirrored, command, minimalloc;
} tight_ms;

static double ms_since(uint64_t start)
{
	return (double)(monotonic_ns() - start) / 1e6;
}

/* Returns the milliseconds taken, which are infinite if the capacity was not met. */
static double solve(const struct instance *instance, const struct tm_plan_opts *opts,
		    struct tm_plan_result *result)
{
	const struct plan_table *const table = &instance->table;
	const uint64_t start = monotonic_ns();
	const int error =
		tm_plan_solve(table->buffers, table->count, opts, instance->offsets, result);
	const double ms = ms_since(start);

	if (error == -ENOSPC)
		return INFINITY;
	bench_check(error ?:
			    tm_plan_validate(table->buffers, table->count, opts, instance->offsets),
		    instance->name);
	return ms;
}

static double run_program(char *const *argv)
{
	const uint64_t start = monotonic_ns();
	posix_spawn_file_actions_t quiet;
	int status;
	pid_t pid;

	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
	if (posix_spawn(&pid, argv[0], &quiet, NULL, argv, environ) || waitpid(pid, &status, 0) < 0)
		errx(1, "cannot run %s", argv[0]);
	posix_spawn_file_actions_destroy(&quiet);
	return status ? INFINITY : ms_since(start);
}

static void disguise(struct instance *instance)
{
	mirror_buffers(instance->table.buffers, instance->table.count);
	shuffle_buffers(instance->table.buffers, instance->table.count, &seed);
}

static double excess(const struct tm_plan_result *result)
{
	return 100 * (double)(result->size - result->bound) / (double)result->bound;
}

static void fit_tight(struct instance *instance)
{
	TM_OPTS(tm_plan_opts, opts, .capacity = TIGHT_CAPACITY);
	const double ms = run_program((char *[]){ tmctl, "plan", instance->path, "--capacity",
						  TIGHT_CAPACITY_TEXT, "-o", "/dev/null", NULL });

	if (minimalloc) {
		const double peer = run_program((char *[]){
			minimalloc, "--input", instance->path, "--capacity", TIGHT_CAPACITY_TEXT,
			"--output", "/dev/null", "--timeout", "60s", NULL });

		bench_row("ms", ms, "minimalloc", peer, "fit tight %s, tmctl", instance->name);
		tight_ms.minimalloc += peer;
	}
	tight_ms.command += ms;
	tight_ms.given += solve(instance, &opts, NULL);
	disguise(instance);
	tight_ms.mirrored += solve(instance, &opts, NULL);
}

static void minimise_tight(struct instance *instance)
{
	TM_OPTS(tm_plan_opts, opts, .time_limit_ns = 3 * SECOND);
	TM_OPTS(tm_plan_result, result);

	solve(instance, &opts, &result);
	bench_row("bytes", (double)result.size, "target", TIGHT_CAPACITY,
		  "minimise tight %s for 3 s (%s)", instance->name,
		  tm_plan_status_name(result.status));
}

/* The slower of the two directions of time. A plan above the bound counts as never done. */
static void time_model(struct instance *instance)
{
	double times[21], slowest = 0;
	TM_OPTS(tm_plan_result, result);

	for (int direction = 0; direction < 2; direction++, disguise(instance)) {
		for (size_t i = 0; i < ARRAY_SIZE(times); i++)
			times[i] = solve(instance, NULL, &result);
		slowest = fmax(slowest, result.status == TM_PLAN_OPTIMAL ?
						bench_median(times, ARRAY_SIZE(times)) :
						INFINITY);
	}
	bench_row("ms", slowest, "target", strstr(instance->name, "training") ? 100 : 0.5,
		  "optimal plan of model %s", instance->name);
}

static void minimise_large(struct instance *instance)
{
	TM_OPTS(tm_plan_opts, opts, .time_limit_ns = 14 * SECOND / 10);
	TM_OPTS(tm_plan_result, result);

	for (int mirrored = 0; mirrored < 2; mirrored++, disguise(instance)) {
		const char *const note = mirrored ? ", mirrored" : "";
		const double ms = solve(instance, &opts, &result);

		bench_row("%", excess(&result), "target", 0.5, "large %s%s: over the bound",
			  instance->name, note);
		bench_row("ms", ms, "target", 1500, "large %s%s: time", instance->name, note);
	}
}

static long resident_kib(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss;
}

/* In a child, whose peak starts afresh. Beside it, what a list of conflicts would need. */
static void weigh_large(struct instance *instance)
{
	const struct tm_plan_buffer *const buffers = instance->table.buffers;
	const size_t count = instance->table.count;
	uint64_t conflicts = 0;
	long before;
	int status;
	pid_t pid;

	malloc_trim(0); /* or the child would reuse what is resident already */
	pid = fork();
	if (pid) {
		if (pid < 0 || waitpid(pid, &status, 0) < 0 || status)
			errx(1, "cannot weigh %s", instance->name);
		return;
	}
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < i; j++)
			conflicts += (buffers[i].lower < buffers[j].upper) &
				     (buffers[j].lower < buffers[i].upper);
	before = resident_kib();
	solve(instance, NULL, NULL);
	bench_row("bytes", 1024 * (double)(resident_kib() - before) / (double)count,
		  "list of conflicts", (double)(2 * sizeof(uint32_t) * conflicts) / (double)count,
		  "large %s: memory for each of %zu buffers", instance->name, count);
	_exit(0);
}

static size_t for_each_file(const char *root, const char *folder, void (*run)(struct instance *))
{
	char pattern[PATH_MAX];
	size_t count;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/%s/*.csv", root, folder);
	count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
	for (size_t i = 0; i < count; i++) {
		struct instance instance = { .path = found.gl_pathv[i],
					     .name = basename(found.gl_pathv[i]) };

		if (!plan_table_load(&instance.table, instance.path))
			errx(1, "%s: %s", instance.path, instance.table.error);
		instance.offsets = calloc(instance.table.count + 1, sizeof(*instance.offsets));
		run(&instance);
		free(instance.offsets);
		plan_table_free(&instance.table);
	}
	globfree(&found);
	return count;
}

/* `missing` of the tiles are taken away. A little slack makes the problem harder, not easier. */
static void minimise_generated(size_t missing)
{
	static struct tm_plan_buffer buffers[GENERATED_BUFFERS];
	static uint64_t offsets[GENERATED_BUFFERS];
	const struct instance instance = {
		.name = "a tiling",
		.table = { .buffers = buffers, .count = GENERATED_BUFFERS - missing },
		.offsets = offsets,
	};
	TM_OPTS(tm_plan_opts, one_pass, .max_steps = 1);
	TM_OPTS(tm_plan_result, result);
	double searched = 0, greedy = 0;

	for (int round = 0; round < GENERATED; round++) {
		make_tiling(buffers, GENERATED_BUFFERS, 1024, 8 + round, &seed);
		shuffle_buffers(buffers, GENERATED_BUFFERS, &seed);
		solve(&instance, &one_pass, &result);
		greedy += excess(&result) / GENERATED;
		solve(&instance, NULL, &result);
		searched += excess(&result) / GENERATED;
	}
	bench_row("%", searched, "one greedy pass", greedy,
		  "tilings of %d less %zu: mean over the bound", GENERATED_BUFFERS, missing);
}

int main(int argc, char **argv)
{
	size_t tight;

	if (argc != 4)
		errx(2, "usage: plan FOLDER TMCTL MINIMALLOC");
	tmctl = argv[2];
	minimalloc = *argv[3] ? argv[3] : NULL;
	tight = for_each_file(argv[1], "tight", fit_tight);
	if (tight) {
		bench_row("ms", tight_ms.command, minimalloc ? "minimalloc" : "target",
			  minimalloc ? tight_ms.minimalloc : 2000, "fit all %zu tight, tmctl",
			  tight);
		bench_row("ms", tight_ms.given, "target", 2000, "fit all %zu tight", tight);
		bench_row("ms", tight_ms.mirrored, "target", 2000,
			  "fit all %zu tight, mirrored and shuffled", tight);
	}
	for_each_file(argv[1], "tight", minimise_tight);
	for_each_file(argv[1], "models", time_model);
	for_each_file(argv[1], "large", minimise_large);
	for_each_file(argv[1], "large", weigh_large);
	minimise_generated(0);
	minimise_generated(GENERATED_BUFFERS / 20);
	return 0;
}
