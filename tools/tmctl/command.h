/* SPDX-License-Identifier: MIT */
#ifndef TMCTL_COMMAND_H
#define TMCTL_COMMAND_H

#include <stdbool.h>
#include <stdint.h>

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1, /* the job could not be done, or a check found a fault */
	EXIT_USAGE = 2, /* the command line is wrong */
};

struct command {
	const char *name;
	const char *summary; /* one line, for `tmctl --help` */
	const char *help; /* usage, options and examples, for `tmctl NAME --help` */
	int (*run)(int argc, char **argv); /* argv[0] is "tmctl NAME", as getopt_long() wants */
};

/* Adds a command to the table that the linker gathers, so a build can leave any of them out. */
#define REGISTER_COMMAND(definition)                               \
	static const struct command *const registered_##definition \
		__attribute__((used, section("tmctl_commands"))) = &(definition)

/* Each prints "tmctl NAME: message" on stderr and returns the exit status. */
__attribute__((format(printf, 1, 2))) int fail(const char *format, ...);
__attribute__((format(printf, 1, 2))) int fail_usage(const char *format, ...);

/* After getopt_long() has printed its own complaint. */
int suggest_help(void);

#endif
