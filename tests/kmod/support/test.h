/* SPDX-License-Identifier: GPL-2.0-only */
/* The fixture of the module's tests: an open /dev/tm, and a check that nothing stays behind. */
#ifndef TESTS_KMOD_TEST_H
#define TESTS_KMOD_TEST_H

#include <tests/common/harness.h>

#include "guest.h"

FIXTURE(kmod)
{
	int tm;
};

FIXTURE_SETUP(kmod)
{
	self->tm = raw_open();
	ASSERT_LE(0, self->tm);
}

/* It runs after the test's process has gone, with whatever that left open. */
FIXTURE_TEARDOWN_PARENT(kmod)
{
	EXPECT_TRUE(raw_nothing_held());
}

/* Declares `name`, a committed and mapped arena. */
#define BUFFER(name, ...)       \
	struct raw_buffer name; \
	ASSERT_EQ(0, raw_buffer_create(&name, self->tm, ARG(arena_create, __VA_ARGS__)))

/* Declares `name`, the result of a call that must give an fd or a handle. */
#define OPENED(name, call) \
	int name = (call); \
	ASSERT_LE(0, name)

#define HELD(counter) raw_usage(self->tm, TM_USAGE_OPEN).counter

#endif
