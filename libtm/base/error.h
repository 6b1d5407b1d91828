/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_BASE_ERROR_H
#define LIBTM_BASE_ERROR_H

#include <errno.h>

/* Sets this thread's message and errno. The format may use %m, and quote the last message. */
__attribute__((cold, format(printf, 2, 3))) void tmi_error_set(int error, const char *format, ...);

/* Empties the message, and costs little enough for paths that succeed. */
void tmi_error_clear(void);

/* `return tmi_fail(EINVAL, "cause: cure")`. A macro, so that analysers see that it is not 0. */
#define tmi_fail(error, ...)                        \
	({                                          \
		const int error_ = (error);         \
		tmi_error_set(error_, __VA_ARGS__); \
		if (error_ <= 0)                    \
			__builtin_unreachable();    \
		-error_;                            \
	})

/* For a failed call into libc: appends the text of errno. */
#define tmi_fail_errno(format, ...) tmi_fail(errno, format ": %m", ##__VA_ARGS__)

#define tmi_fail_nomem() tmi_fail(ENOMEM, "out of memory for libtm's own records")

#endif
