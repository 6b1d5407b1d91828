// SPDX-License-Identifier: GPL-2.0-only
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libtm/core.h>

#include "tests/common/process.h"

bool test_has_tag(const char *tag)
{
	const char *const tags = getenv("TM_TEST_TAGS");
	const size_t length = strlen(tag);

	for (const char *at = tags; at && (at = strstr(at, tag)); at++)
		if ((at == tags || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

size_t count_open_fds(void)
{
	glob_t fds;
	size_t count;

	if (glob("/proc/self/fd/*", 0, NULL, &fds))
		abort();
	count = fds.gl_pathc;
	globfree(&fds);
	return count;
}

size_t count_memory_mappings(void)
{
	FILE *const maps = fopen("/proc/self/maps", "re");
	size_t lines = 0;

	if (!maps)
		abort();
	for (int c; (c = getc(maps)) != EOF;)
		lines += c == '\n';
	fclose(maps);
	return lines;
}

int wait_for_child(int pid)
{
	int status;

	if (waitpid(pid, &status, 0) != pid)
		abort();
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static __attribute__((noreturn)) void run_traced(int (*warm_up)(void *), int (*measured)(void *),
						 void *context)
{
	const long self = getpid();
	int failed = warm_up(context) || ptrace(PTRACE_TRACEME, 0, NULL, NULL);

	if (!failed) {
		syscall(SYS_kill, self, SIGSTOP);
		failed = measured(context);
	}
	if (failed)
		fprintf(stderr, "# the traced child failed: %s\n", tm_error_message());
	syscall(SYS_exit_group, failed != 0);
	abort();
}

long count_system_calls(int (*warm_up)(void *context), int (*measured)(void *context),
			void *context)
{
	const pid_t child = fork();
	long stops = 0;
	int status;

	if (!child)
		run_traced(warm_up, measured, context);
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		if (WSTOPSIG(status) != SIGSTOP && WSTOPSIG(status) != SIGTRAP) {
			kill(child, SIGKILL);
			continue;
		}
		stops += WSTOPSIG(status) == SIGTRAP;
		ptrace(PTRACE_SYSCALL, child, NULL, NULL);
	}
	/* A call stops on its way in and out; the last, which exits, only on its way in. */
	return WIFEXITED(status) && !WEXITSTATUS(status) ? stops / 2 : -1;
}
