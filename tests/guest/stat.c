// SPDX-License-Identifier: GPL-2.0-only
/* tmctl stat, beside processes that hold memory, leave it behind and die with it. */
#include <jansson.h>
#include <signal.h>
#include <sys/prctl.h>

#include "tests/guest/accelerator.h"

#define TMCTL "\"${BUILD:-build}/tmctl\" "
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

/* The first JSON value that the command prints. */
static json_t *report_of(const char *command)
{
	FILE *const output = popen(command, "re"); /* NOLINT(cert-env33-c): it is ours */
	json_t *const report = json_loadf(output, JSON_DISABLE_EOF_CHECK, NULL);

	pclose(output);
	return report;
}

static const json_t *row_of(const json_t *report, pid_t pid)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(report, "processes"), i, row)
		if (json_integer_value(json_object_get(row, "pid")) == pid)
			return row;
	return NULL;
}

static uint64_t counter(const json_t *row, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(row, name));
}

TEST(a_user_sees_its_own_processes_and_root_sees_all)
{
	struct tm_allocator *const pool = ALLOCATOR(.flags = TM_MEMORY_CONTIGUOUS, .reserve = MIB);
	json_t *const all = report_of(TMCTL "stat --json --watch");
	const json_t *row = row_of(all, getpid());
	json_t *own;
	int ready[2];
	pid_t child;

	EXPECT_EQ(MIB, counter(row, "contiguous_bytes"));
	EXPECT_STREQ("stat", json_string_value(json_object_get(row, "command")) ?: "");
	ASSERT_EQ(0, pipe2(ready, O_CLOEXEC));
	child = fork();
	if (!child) {
		tm_allocator_destroy(pool);
		/* It opens the node as root would for a service, and has a name that is not text. */
		bytes_from(ALLOCATOR(.cache_limit = 1), 2 * MIB, 0);
		must_work(become_nobody() || prctl(PR_SET_DUMPABLE, 1) ||
			  prctl(PR_SET_NAME, "a\033\xff\"b"));
		close(ready[1]);
		pause();
	}
	close(ready[1]);
	EXPECT_EQ(0, read(ready[0], &(char){ 0 }, 1));
	own = report_of(AS_NOBODY TMCTL "stat --json");
	kill(child, SIGKILL);
	wait_for_child(child);
	row = row_of(own, child);
	EXPECT_EQ(NULL, row_of(own, getpid()));
	EXPECT_LE(MIB, counter(json_object_get(own, "total"), "contiguous_bytes"));
	EXPECT_LE(2 * MIB, counter(row, "bytes"));
	EXPECT_STREQ("a??\"b", json_string_value(json_object_get(row, "command")) ?: "");
	json_decref(own);
	json_decref(all);
	tm_allocator_destroy(pool);
}

TEST(what_outlives_a_process_is_shown_and_a_quarantine_is_released)
{
	const uint64_t quarantined = guest_has_iommu() ? 0 : MIB;
	const int gpu = gpu_open();
	const pid_t child = (must_work(tm_device_release_quarantine(NULL, NULL)), fork());
	json_t *report, *release;

	if (!child) {
		ALLOCATOR(.flags = TM_MEMORY_CONTIGUOUS, .reserve = MIB,
			  .device = open_edu_with(EDU_ADDRESS_BITS, 0));
		_exit(gpu_import(gpu, export_of(bytes_from(NULL, 3 * PAGE, TM_TENSOR_SHAREABLE),
						TM_READ_WRITE)) < 0);
	}
	ASSERT_EQ(0, wait_for_child(child));
	report = report_of(TMCTL "stat --json");
	EXPECT_TRUE(json_is_false(json_object_get(row_of(report, child), "alive")));
	EXPECT_EQ(3 * PAGE, counter(row_of(report, child), "orphaned_bytes"));
	EXPECT_EQ(quarantined, counter(row_of(report, child), "quarantined_bytes"));
	json_decref(report);
	report = report_of(AS_NOBODY TMCTL "stat --json");
	EXPECT_EQ(quarantined, counter(json_object_get(report, "unlisted"), "quarantined_bytes"));
	release = report_of(TMCTL "stat --json --release all");
	EXPECT_NE(NULL, release);
	EXPECT_EQ(quarantined, counter(release, "released_bytes"));
	EXPECT_EQ(0, usage_of(TM_USAGE_OF_MACHINE).quarantined_bytes);
	json_decref(release);
	json_decref(report);
	close(gpu);
}

TEST_HARNESS_MAIN
