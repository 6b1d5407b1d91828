// SPDX-License-Identifier: MIT
/* Finds the command, and answers --help and --version for all of them. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <libtm/core.h>

#include "tools/tmctl/command.h"

extern const struct command *const commands_begin[] __asm__("__start_tmctl_commands")
	__attribute__((weak));
extern const struct command *const commands_end[] __asm__("__stop_tmctl_commands")
	__attribute__((weak));

static char invocation[32] = "tmctl";

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list args)
{
	const int saved_errno = errno;

	fflush(stdout);
	fprintf(stderr, "%s: ", invocation);
	errno = saved_errno;
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
}

int fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	return EXIT_FAILED;
}

int suggest_help(void)
{
	fprintf(stderr, "Try '%s --help'.\n", invocation);
	return EXIT_USAGE;
}

int fail_usage(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	return suggest_help();
}

static bool is_help(const char *arg)
{
	return !strcmp(arg, "--help") || !strcmp(arg, "-h");
}

static int print_commands(void)
{
	puts("Usage: tmctl COMMAND [OPTION]...\nTensor memory for Linux.\n\nCommands:");
	for (const struct command *const *entry = commands_begin; entry != commands_end; entry++)
		printf("  %-9s %s\n", (*entry)->name, (*entry)->summary);
	puts("\n'tmctl COMMAND --help' gives a command's options and examples.\n"
	     "'tmctl --version' gives the version.\n"
	     "Exit status: 0 done, 1 failed, 2 wrong usage.");
	return EXIT_OK;
}

static int run_command(const struct command *command, int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
		if (is_help(argv[i])) {
			fputs(command->help, stdout);
			return EXIT_OK;
		}
	}
	snprintf(invocation, sizeof(invocation), "tmctl %s", command->name);
	argv[0] = invocation;
	return command->run(argc, argv);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2)
		return fail_usage("no command given");
	if (is_help(argv[1]))
		return print_commands();
	if (!strcmp(argv[1], "--version")) {
		printf("tmctl %s\n", tm_version_string());
		return EXIT_OK;
	}
	for (const struct command *const *entry = commands_begin; entry != commands_end; entry++)
		if (!strcmp(argv[1], (*entry)->name))
			return run_command(*entry, argc - 1, argv + 1);
	return fail_usage("no command is called '%s'", argv[1]);
}

int main(int argc, char **argv)
{
	const int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout))
		return fail("cannot write the output: %m");
	return status;
}
