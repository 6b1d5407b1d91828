/* SPDX-License-Identifier: GPL-2.0-only */
/* The kselftest harness, made fit for sanitizers, coverage and emulation. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <stddef.h>
#include <unistd.h>

/*
 * The harness ends each test with _exit(), which skips the leak check and loses coverage counts.
 * @caller tells those calls from the ones in a test's own children.
 */
__attribute__((noreturn)) void harness_exit(int status, const char *caller);
#define _exit(status) harness_exit(status, __func__)

#include <kselftest_harness.h>

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

/* How often to repeat something: @rounds, or a tenth of it under emulation or a sanitizer. */
size_t test_rounds(size_t rounds);

#endif
