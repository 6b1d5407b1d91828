/* SPDX-License-Identifier: MIT */
/*
 * Writes a file so that a failure never leaves a partial one in place of a good one. A symbolic
 * link is followed and kept. "-", /dev/stdout, pipes and devices are written directly.
 */
#ifndef TMCTL_OUTPUT_H
#define TMCTL_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

#include <libtm/io.h>

struct output {
	FILE *file; /* write here; output_commit() notices errors, so writes need no checks */
	const char *path;
	struct tm_file *replacement; /* NULL if it is written directly */
};

/* These two return an exit status, and have printed the cause of a failure. */
int output_open(struct output *output, const char *path);
/* Puts the file in place. The output is closed, whether or not that worked. */
int output_commit(struct output *output);

/* Leaves what was there before. Does nothing to an output that is zeroed or closed. */
void output_discard(struct output *output);

/* Whether `path` is standard output, so that a command's report belongs on stderr. */
bool output_is_stdout(const char *path);

/* Whether two paths name one file, so that writing one would replace the other. */
bool output_is_same(const char *path, const char *other);

#endif
