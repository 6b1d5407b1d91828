/* SPDX-License-Identifier: GPL-2.0-only */
/* The kselftest harness, and assertions that know libtm's error convention. */
#ifndef TESTS_TEST_H
#define TESTS_TEST_H

#include <tests/common/harness.h>

#include <libtm/core.h>

#define ASSERT_OK(call) ASSERT_EQ(0, (call)) TH_LOG("%s", tm_error_message())

/* The call fails with -error, and its message has `words` in it. */
#define EXPECT_FAILS(error, words, call)                              \
	do {                                                          \
		EXPECT_EQ(-(error), (call));                          \
		EXPECT_NE(NULL, strstr(tm_error_message(), words))    \
		TH_LOG("the message was \"%s\"", tm_error_message()); \
	} while (0)

#endif
