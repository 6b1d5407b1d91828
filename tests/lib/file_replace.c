// SPDX-License-Identifier: GPL-2.0-only
/* A replacement is all there or not there at all. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/common/file_io.h"
#include "tests/common/process.h"

#define BEGIN_REPLACING(path)                                                \
	do {                                                                 \
		tm_file_close(self->file);                                   \
		ASSERT_OK(tm_file_open(path, TM_FILE_REPLACE, &self->file)); \
		ASSERT_EQ(3, write(tm_file_fd(self->file), "new", 3));       \
	} while (0)

#define EXPECT_UNTOUCHED()                                                        \
	do {                                                                      \
		EXPECT_TRUE(file_holds(self->path.text, self->bytes, FILE_SIZE)); \
		EXPECT_EQ(1, scratch_count_files(&self->scratch));                \
	} while (0)

TEST_F(disk, it_appears_at_the_commit_with_the_old_mode)
{
	struct stat status;

	ASSERT_EQ(0, chmod(self->path.text, 0640));
	BEGIN_REPLACING(self->path.text);
	EXPECT_TRUE(file_holds(self->path.text, self->bytes, FILE_SIZE));
	ASSERT_OK(tm_file_commit(self->file));
	EXPECT_TRUE(file_holds(self->path.text, "new", 3));
	EXPECT_EQ(1, scratch_count_files(&self->scratch));
	ASSERT_EQ(0, stat(self->path.text, &status));
	EXPECT_EQ(0640, status.st_mode & 0777);
}

TEST_F(disk, it_follows_links_and_survives_a_change_of_folder)
{
	struct stat status;

	umask(027);
	ASSERT_EQ(0, chdir(self->scratch.folder) || mkdir("far", 0700));
	ASSERT_EQ(0, symlink("far/link", "link") || symlink("absent", "far/link"));
	BEGIN_REPLACING("link");
	ASSERT_EQ(0, chdir("/"));
	ASSERT_OK(tm_file_commit(self->file));
	EXPECT_TRUE(file_holds(scratch_path(&self->scratch, "far/absent").text, "new", 3));
	ASSERT_EQ(0, stat(scratch_path(&self->scratch, "link").text, &status));
	EXPECT_EQ(0640, status.st_mode & 0777);
}

TEST_F(disk, a_path_that_leads_nowhere_is_refused_at_once)
{
	const struct scratch_path loop = scratch_path(&self->scratch, "loop");
	struct tm_file *file;

	ASSERT_EQ(0, symlink("loop", loop.text));
	EXPECT_FAILS(ELOOP, "cannot write", tm_file_open(loop.text, TM_FILE_REPLACE, &file));
	EXPECT_FAILS(ENOENT, "cannot write", tm_file_open("", TM_FILE_REPLACE, &file));
	EXPECT_FAILS(ENOENT, "absent/",
		     tm_file_open(scratch_path(&self->scratch, "absent/").text, TM_FILE_REPLACE,
				  &file));
}

TEST_F(disk, closing_or_dying_leaves_the_old_file_and_no_other)
{
	pid_t child;

	BEGIN_REPLACING(self->path.text);
	tm_file_close(self->file);
	self->file = NULL;
	EXPECT_UNTOUCHED();
	child = fork();
	if (!child) {
		BEGIN_REPLACING(self->path.text);
		raise(SIGKILL);
	}
	EXPECT_EQ(-SIGKILL, wait_for_child(child));
	EXPECT_UNTOUCHED();
}

TEST_F(disk, it_cannot_be_committed_after_a_failed_write)
{
	const struct rlimit limit = { 1 << 20, RLIM_INFINITY };

	signal(SIGXFSZ, SIG_IGN);
	ASSERT_OK(READ_RANGE());
	BEGIN_REPLACING(self->path.text);
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &limit));
	EXPECT_EQ(-EFBIG, WRITE_RANGE());
	EXPECT_FAILS(EIO, "not replaced", tm_file_commit(self->file));
	EXPECT_UNTOUCHED();
}

TEST_HARNESS_MAIN
