// SPDX-License-Identifier: GPL-2.0-only
/* Each contender has a process of its own, so that its peak is its own. They run in turns. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"
#include "tests/runtimes/session.h"

#define SHAPES 12
#define ROUNDS 9
#define MIB (1024.0 * 1024)

enum contender {
	LIBTM,
	ARENA,
	ARENA_WITHOUT_PATTERNS,
	CONTENDERS
};

static const char *const names[] = { "libtm", "ORT arena", "ORT arena, no patterns" };

struct model {
	const char *name;
	size_t rank;
	int64_t shapes[SHAPES][4];
};

/* clang-format off */
static const struct model models[] = {
	{ "mobilenet", 4, {
		{ 1, 3, 224, 224 }, { 1, 3, 160, 288 }, { 1, 3, 320, 320 }, { 2, 3, 192, 192 },
		{ 1, 3, 96, 128 },  { 1, 3, 480, 640 }, { 1, 3, 256, 352 }, { 4, 3, 224, 224 },
		{ 1, 3, 384, 288 }, { 1, 3, 128, 128 }, { 1, 3, 512, 512 }, { 3, 3, 160, 160 } } },
	{ "encoder", 3, {
		{ 1, 64, 256 },  { 1, 200, 256 }, { 1, 17, 256 }, { 2, 128, 256 },
		{ 1, 384, 256 }, { 1, 90, 256 },  { 4, 50, 256 }, { 1, 768, 256 },
		{ 1, 8, 256 },   { 1, 300, 256 }, { 1, 512, 256 }, { 3, 111, 256 } } },
};
/* clang-format on */

struct report {
	double ms;
	double held, resident; /* peaks so far, in MiB */
};

/* The arena gives nothing back, so what it holds is its peak. */
static double held_by_arena(OrtSession *session)
{
	OrtKeyValuePairs *stats;
	OrtAllocator *arena;
	OrtMemoryInfo *info;
	double bytes;

	check_ort(ORT->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &info));
	check_ort(ORT->CreateAllocator(session, info, &arena));
	check_ort(ORT->AllocatorGetStats(arena, &stats));
	bytes = strtod(ORT->GetKeyValue(stats, "TotalAllocated"), NULL);
	ORT->ReleaseKeyValuePairs(stats);
	ORT->ReleaseAllocator(arena);
	ORT->ReleaseMemoryInfo(info);
	return bytes;
}

static double held_by_libtm(struct tm_allocator *allocator)
{
	TM_OPTS(tm_allocator_stats, stats);

	bench_check(tm_allocator_stats(allocator, &stats), "stats");
	return (double)stats.peak_committed;
}

static double time_run(OrtSession *session, const struct model *model, size_t shape)
{
	OrtAllocator *plain;
	OrtValue *input;
	uint64_t ns;

	check_ort(ORT->GetAllocatorWithDefaultOptions(&plain));
	check_ort(ORT->CreateTensorAsOrtValue(plain, model->shapes[shape], model->rank,
					      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
	fill_value(input);
	ns = monotonic_ns();
	ORT->ReleaseValue(run_session(session, input, NULL));
	ns = monotonic_ns() - ns;
	ORT->ReleaseValue(input);
	return (double)ns / 1e6;
}

/* Runs each shape that it is sent, and replies with a report. */
static void serve(int channel, const struct model *model, enum contender contender)
{
	struct tm_allocator *allocator = NULL;
	OrtSessionOptions *options;
	OrtAllocator *adapter;
	OrtSession *session;
	size_t shape = 0;
	OrtEnv *env;

	check_ort(ORT->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "bench", &env));
	options = contender == LIBTM ? libtm_options() : default_options();
	if (contender == LIBTM) {
		bench_check(tm_allocator_create(NULL, &allocator), "allocator");
		check_ort(tm_ort_allocator_register(env, allocator, &adapter));
	} else if (contender == ARENA_WITHOUT_PATTERNS) {
		check_ort(ORT->DisableMemPattern(options));
	}
	session = open_session(env, model->name, options);
	do {
		struct report report = { .ms = time_run(session, model, shape) };
		struct rusage usage;

		getrusage(RUSAGE_SELF, &usage);
		report.resident = (double)usage.ru_maxrss * 1024 / MIB;
		report.held = (allocator ? held_by_libtm(allocator) : held_by_arena(session)) / MIB;
		bench_check(write(channel, &report, sizeof(report)), "report");
	} while (read(channel, &shape, sizeof(shape)) == sizeof(shape));
	_exit(0);
}

static struct report receive(int channel)
{
	struct report report;

	if (read(channel, &report, sizeof(report)) != sizeof(report))
		errx(1, "a contender has died");
	return report;
}

static int start(const struct model *model, enum contender contender)
{
	int ends[2];
	pid_t child;

	bench_check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "socketpair");
	bench_check(child = fork(), "fork");
	if (!child) {
		close(ends[0]);
		serve(ends[1], model, contender);
	}
	close(ends[1]);
	receive(ends[0]);
	return ends[0];
}

static void race(const struct model *model)
{
	double ms[CONTENDERS][SHAPES][ROUNDS], first[CONTENDERS] = { 0 }, warm[CONTENDERS] = { 0 };
	struct report last[CONTENDERS];
	int channels[CONTENDERS];

	for (int who = 0; who < CONTENDERS; who++)
		channels[who] = start(model, who);
	for (size_t run = 0; run < (size_t)ROUNDS * SHAPES; run++) {
		const size_t shape = run % SHAPES, round = run / SHAPES;

		for (size_t turn = 0; turn < CONTENDERS; turn++) {
			const size_t who = (turn + round + shape) % CONTENDERS;

			bench_check(write(channels[who], &shape, sizeof(shape)), "request");
			last[who] = receive(channels[who]);
			ms[who][shape][round] = last[who].ms;
		}
	}
	for (int who = 0; who < CONTENDERS; who++) {
		for (size_t shape = 0; shape < SHAPES; shape++) {
			first[who] += ms[who][shape][0] / SHAPES;
			warm[who] += bench_median(ms[who][shape] + 1, ROUNDS - 1) / SHAPES;
		}
		close(channels[who]);
	}
	while (wait(NULL) > 0)
		continue;
	for (int peer = ARENA; peer < CONTENDERS; peer++) {
		const char *const name = names[peer];

		bench_row("ms", first[LIBTM], name, first[peer], "%s, a new shape", model->name);
		bench_row("ms", warm[LIBTM], name, warm[peer], "%s, a known shape", model->name);
		bench_row("MiB", last[LIBTM].held, name, last[peer].held,
			  "%s, the allocator's peak", model->name);
		bench_row("MiB", last[LIBTM].resident, name, last[peer].resident,
			  "%s, the process's peak", model->name);
	}
}

int main(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		race(&models[i]);
	return 0;
}
