// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/tmctl/command.h"
#include "tools/tmctl/output.h"

static bool is_one_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool output_is_same(const char *path, const char *other)
{
	struct stat a, b;

	if (stat(path, &a) || stat(other, &b))
		return !strcmp(path, other);
	return S_ISREG(a.st_mode) && is_one_file(&a, &b);
}

static bool is_open_as(const char *path, int fd)
{
	struct stat named, opened;

	return !stat(path, &named) && !fstat(fd, &opened) && is_one_file(&named, &opened);
}

bool output_is_stdout(const char *path)
{
	return !strcmp(path, "-") || is_open_as(path, STDOUT_FILENO);
}

static FILE *stream_of(int fd)
{
	FILE *const file = fd < 0 ? NULL : fdopen(fd, "w");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static int adopt(struct output *output, FILE *file)
{
	output->file = file;
	if (file)
		return EXIT_OK;
	fail("cannot write %s: %m", output->path);
	output_discard(output);
	return EXIT_FAILED;
}

int output_open(struct output *output, const char *path)
{
	struct stat old;

	*output = (struct output){ .path = path };
	/* Opening these again by name would truncate a file that the shell is appending to. */
	if (output_is_stdout(path))
		return adopt(output, fflush(stdout) ? NULL : stream_of(dup(STDOUT_FILENO)));
	if (is_open_as(path, STDERR_FILENO))
		return adopt(output, stream_of(dup(STDERR_FILENO)));
	if (!stat(path, &old) && (!S_ISREG(old.st_mode) || !old.st_nlink))
		return adopt(output, fopen(path, "we"));
	if (tm_file_open(path, TM_FILE_REPLACE, &output->replacement))
		return fail("%s", tm_error_message());
	return adopt(output, stream_of(dup(tm_file_fd(output->replacement))));
}

int output_commit(struct output *output)
{
	FILE *const file = output->file;
	const bool lost = ferror(file);
	int status = EXIT_OK;

	output->file = NULL;
	if (fclose(file) || lost)
		status = fail("cannot write %s: %m", output->path);
	else if (output->replacement && tm_file_commit(output->replacement))
		status = fail("%s", tm_error_message());
	output_discard(output);
	return status;
}

void output_discard(struct output *output)
{
	if (output->file)
		fclose(output->file);
	tm_file_close(output->replacement);
	*output = (struct output){ 0 };
}
