// SPDX-License-Identifier: GPL-2.0-only
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each is there only in a build that has its run-time library. */
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);
__attribute__((weak)) void __gcov_dump(void);

static bool ends_a_test(const char *caller)
{
	return !strcmp(caller, "__run_test") || !strncmp(caller, "wrapper_", strlen("wrapper_"));
}

void harness_exit(int status, const char *caller)
{
	if (!status && __lsan_do_recoverable_leak_check && ends_a_test(caller))
		status = __lsan_do_recoverable_leak_check() ? EXIT_FAILURE : 0;
	if (__gcov_dump)
		__gcov_dump();
	_exit(status);
}

size_t test_rounds(size_t rounds)
{
	return getenv("TM_TEST_SLOW") ? (rounds + 9) / 10 : rounds;
}
