// SPDX-License-Identifier: GPL-2.0-only
#include <pthread.h>

#include "tests/common/test.h"

#include "libtm/base/error.h"
#include "libtm/base/sized.h"

struct opts {
	size_t struct_size;
	uint64_t first;
	uint64_t second;
};

static void *fail_in_thread(void *unused)
{
	tmi_error_set(EIO, "theirs");
	return unused;
}

TEST(messages_belong_to_their_thread_and_can_be_quoted)
{
	pthread_t thread;

	EXPECT_EQ(-EINVAL, tmi_fail(EINVAL, "ours"));
	ASSERT_EQ(0, pthread_create(&thread, NULL, fail_in_thread, NULL));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	tmi_error_set(ENOENT, "because: %s", tm_error_message());
	EXPECT_EQ(ENOENT, errno);
	EXPECT_STREQ("because: ours", tm_error_message());
	tmi_error_set(EIO, "%600s", "is cut off");
	EXPECT_EQ(511, strlen(tm_error_message()));
	tmi_error_clear();
	EXPECT_STREQ("", tm_error_message());
}

TEST(an_older_caller_gets_defaults_for_newer_fields)
{
	const struct opts theirs = { offsetof(struct opts, second), 1, 2 };
	struct opts ours;

	ASSERT_OK(tmi_sized_read(&ours, &theirs));
	EXPECT_EQ(1, ours.first);
	EXPECT_EQ(0, ours.second);
}

TEST(a_newer_caller_is_refused_only_if_it_sets_a_newer_field)
{
	struct {
		struct opts known;
		uint64_t newer;
	} theirs = { .known.struct_size = sizeof(theirs) };
	struct opts ours;

	ASSERT_OK(tmi_sized_read(&ours, &theirs.known));
	theirs.newer = 1;
	EXPECT_FAILS(E2BIG, "upgrade", tmi_sized_read(&ours, &theirs.known));
	theirs.known.struct_size = 0;
	EXPECT_FAILS(EINVAL, "struct_size", tmi_sized_read(&ours, &theirs.known));
}

TEST(a_reply_stops_at_the_callers_size)
{
	const struct opts ours = { sizeof(ours), 7, 8 };
	struct opts theirs = { offsetof(struct opts, second), 1, 2 };

	ASSERT_OK(tmi_sized_write(&theirs, &ours));
	EXPECT_EQ(offsetof(struct opts, second), theirs.struct_size);
	EXPECT_EQ(7, theirs.first);
	EXPECT_EQ(2, theirs.second);
}

TEST_HARNESS_MAIN
