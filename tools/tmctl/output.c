// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/tmctl/command.h"
#include "tools/tmctl/output.h"

#define MAX_LINKS 40

static bool is_open_as(const char *path, int fd)
{
	struct stat named, opened;

	return !stat(path, &named) && !fstat(fd, &opened) && named.st_dev == opened.st_dev &&
	       named.st_ino == opened.st_ino;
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
	free(output->temporary);
	free(output->target);
	*output = (struct output){ 0 };
	return EXIT_OK;
}

void output_discard(struct output *output)
{
	if (output->file)
		fclose(output->file);
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	free(output->target);
	*output = (struct output){ 0 };
}
