// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"
#include "tests/bench/io/race.h"
#include "tests/common/scratch.h"

#define ROUNDS 5
#define MAX_RUNNERS 8

static const char *const fio_settings[][3] = {
	{ "--ioengine=io_uring", "--bs=512k", "--iodepth=8" },
	{ "--ioengine=io_uring", "--bs=1m", "--iodepth=32" },
	{ "--ioengine=libaio", "--bs=4m", "--iodepth=4" },
};

/* By fio's own clock, which leaves out its start-up. It reads into a few buffers over and over. */
static double time_fio(const char *path, const char *const *settings)
{
	const char *const arguments[] = { "fio",	"--name=read", "--filename", path,
					  "--readonly", "--direct=1",  "--minimal",  settings[0],
					  settings[1],	settings[2],   NULL };
	posix_spawn_file_actions_t actions;
	FILE *const output = tmpfile();
	int status = -1;
	double kib, kib_per_second;
	struct stat file;
	pid_t fio;

	if (!output)
		err(1, "tmpfile");
	/* Its buffers get huge pages, as ours do: some disks are much slower with small ones. */
	setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1", 1);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
	if (!posix_spawnp(&fio, "fio", &actions, NULL, (char **)arguments, environ))
		waitpid(fio, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	rewind(output);
	if (status || stat(path, &file) ||
	    fscanf(output, "3;%*[^;];read;0;0;%lf;%lf", &kib, &kib_per_second) != 2)
		errx(1, "fio failed");
	fclose(output);
	/* It leaves out a last partial block. */
	return (double)file.st_size / 1024 / kib_per_second * 1e3;
}

static double clock_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void warm(const char *path)
{
	static char buffer[1 << 20];
	FILE *const file = fopen(path, "re");

	if (!file)
		err(1, "%s", path);
	while (fread(buffer, sizeof(buffer), 1, file))
		;
	fclose(file);
}

void race(const char *path, bool cold, struct runner *runners, size_t count, void *context,
	  double *fio_ms)
{
	double wall[MAX_RUNNERS][ROUNDS], cpu[MAX_RUNNERS][ROUNDS], cached[MAX_RUNNERS][ROUNDS];
	double fio[ARRAY_SIZE(fio_settings)][ROUNDS];

	if (!cold)
		warm(path);
	for (size_t round = 0; round < ROUNDS; round++) {
		for (size_t turn = 0; turn < count; turn++) {
			/* Nobody always follows the same neighbour's leavings. */
			const size_t i = round % 2 ? count - 1 - turn : turn;

			if (cold)
				evict_file(path);
			wall[i][round] = -clock_ms(CLOCK_MONOTONIC);
			cpu[i][round] = -clock_ms(CLOCK_PROCESS_CPUTIME_ID);
			runners[i].run(context, runners[i].variant);
			cpu[i][round] += clock_ms(CLOCK_PROCESS_CPUTIME_ID);
			wall[i][round] += clock_ms(CLOCK_MONOTONIC);
			cached[i][round] = (double)count_cached_bytes(path) / (1 << 20);
			if (runners[i].after)
				runners[i].after(context);
		}
		for (size_t i = 0; fio_ms && i < ARRAY_SIZE(fio); i++) {
			evict_file(path);
			fio[i][round] = time_fio(path, fio_settings[i]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		runners[i].wall_ms = bench_median(wall[i], ROUNDS);
		runners[i].cpu_ms = bench_median(cpu[i], ROUNDS);
		runners[i].cached_mib = bench_median(cached[i], ROUNDS);
	}
	for (size_t i = 0; fio_ms && i < ARRAY_SIZE(fio); i++) {
		const double ms = bench_median(fio[i], ROUNDS);

		*fio_ms = i ? MIN(*fio_ms, ms) : ms;
	}
}
