// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "tools/tmctl/command.h"
#include "tools/tmctl/output.h"

#define MAX_LINKS 40

/* Temporary files, for the signal handler to remove. */
static const char *volatile unfinished[4];

static void remove_unfinished(int number)
{
	for (size_t i = 0; i < ARRAY_SIZE(unfinished); i++)
		if (unfinished[i])
			unlink(unfinished[i]);
	signal(number, SIG_DFL);
	raise(number);
}

static void replace_unfinished(const char *old, const char *new)
{
	for (size_t i = 0; i < ARRAY_SIZE(unfinished); i++) {
		if (unfinished[i] == old) {
			unfinished[i] = new;
			return;
		}
	}
}

static void catch_fatal_signals(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ };
	const struct sigaction action = { .sa_handler = remove_unfinished };
	struct sigaction old;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(numbers[i], &action, NULL);
}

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

/* `name` in the folder that holds `path`. */
static char *beside(const char *path, const char *name)
{
	const char *const slash = strrchr(path, '/');
	const int folder = slash && *name != '/' ? (int)(slash + 1 - path) : 0;
	char *joined;

	return asprintf(&joined, "%.*s%s", folder, path, name) < 0 ? NULL : joined;
}

/* Unlike realpath(), this follows a link to a file that does not exist yet. */
static char *follow_links(const char *path)
{
	char *current = strdup(path);

	for (int links = 0; current && links < MAX_LINKS; links++) {
		char link[PATH_MAX], *next;
		const ssize_t length = readlink(current, link, sizeof(link) - 1);

		if (length < 0)
			break;
		link[length] = '\0';
		next = beside(current, link);
		free(current);
		current = next;
	}
	return current;
}

static FILE *stream_of(int fd)
{
	FILE *const file = fd < 0 ? NULL : fdopen(fd, "w");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static FILE *open_temporary(struct output *output, const struct stat *old)
{
	const mode_t mask = umask(0);
	char *name;
	int fd;

	umask(mask);
	output->target = follow_links(output->path);
	name = output->target ? beside(output->target, ".tmctl-XXXXXX") : NULL;
	fd = name ? mkstemp(name) : -1;
	if (fd < 0) {
		free(name);
		return NULL;
	}
	output->temporary = name;
	replace_unfinished(NULL, name);
	catch_fatal_signals();
	/* Only root can keep another's ownership, and some file systems have no modes. */
	if (old)
		(void)!fchown(fd, old->st_uid, old->st_gid);
	fchmod(fd, old ? old->st_mode & 0777 : 0666 & ~mask);
	return stream_of(fd);
}

static FILE *open_stream(struct output *output)
{
	struct stat old;

	/* Opening these again by name would truncate a file that the shell is appending to. */
	if (output_is_stdout(output->path))
		return fflush(stdout) ? NULL : stream_of(dup(STDOUT_FILENO));
	if (is_open_as(output->path, STDERR_FILENO))
		return stream_of(dup(STDERR_FILENO));
	if (stat(output->path, &old))
		return errno == ENOENT ? open_temporary(output, NULL) : NULL;
	if (!S_ISREG(old.st_mode) || !old.st_nlink)
		return fopen(output->path, "we");
	return access(output->path, W_OK) ? NULL : open_temporary(output, &old);
}

static void forget(struct output *output)
{
	replace_unfinished(output->temporary, NULL);
	free(output->temporary);
	free(output->target);
	*output = (struct output){ 0 };
}

static int give_up(struct output *output)
{
	const int status = fail("cannot write %s: %m", output->path);

	output_discard(output);
	return status;
}

int output_open(struct output *output, const char *path)
{
	*output = (struct output){ .path = path };
	output->file = open_stream(output);
	return output->file ? EXIT_OK : give_up(output);
}

int output_commit(struct output *output)
{
	FILE *const file = output->file;

	if (fflush(file) || ferror(file) || (output->temporary && fsync(fileno(file))))
		return give_up(output);
	output->file = NULL;
	if (fclose(file) || (output->temporary && rename(output->temporary, output->target)))
		return give_up(output);
	forget(output);
	return EXIT_OK;
}

void output_discard(struct output *output)
{
	if (output->file)
		fclose(output->file);
	if (output->temporary)
		unlink(output->temporary);
	forget(output);
}
