// SPDX-License-Identifier: GPL-2.0-only
/* Two tests that leak, in the two kinds of process that the harness makes. */
#include <tests/common/harness.h>

static void *volatile last_block;

static void leak(void)
{
	for (int i = 0; i < 16; i++)
		last_block = malloc(128);
}

TEST(leaks)
{
	leak();
}

FIXTURE(fixture){};
FIXTURE_SETUP(fixture)
{
}
FIXTURE_TEARDOWN(fixture)
{
}

TEST_F(fixture, leaks)
{
	leak();
}

TEST_F(fixture, frees)
{
	last_block = malloc(128);
	free(last_block);
}

TEST_HARNESS_MAIN
