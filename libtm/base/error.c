// SPDX-License-Identifier: MIT
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libtm/core.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"

#define MESSAGE_BYTES 512

/*
 * Not __thread: the allocator puts the library's TLS in the loader's static block, where
 * dlopen() has only a few hundred bytes to give.
 */
static pthread_key_t message_key;
static bool have_key;

__attribute__((constructor)) static void create_key(void)
{
	have_key = !pthread_key_create(&message_key, free);
}

static char *thread_message(void)
{
	char *message;

	if (!have_key)
		return NULL;
	message = pthread_getspecific(message_key);
	if (message)
		return message;
	message = calloc(1, MESSAGE_BYTES);
	if (message && pthread_setspecific(message_key, message)) {
		free(message);
		return NULL;
	}
	return message;
}

/* Apart from its cold caller, in which a copy would be a slow string instruction. */
static __attribute__((noinline, hot)) void keep(const char *text, size_t length)
{
	char *const message = thread_message();

	if (message)
		*(char *)mempcpy(message, text, length) = 0;
}

void tmi_error_set(int error, const char *format, ...)
{
	char text[MESSAGE_BYTES];
	va_list args;
	int length;

	errno = error;
	va_start(args, format);
	length = vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	keep(text, MIN((size_t)MAX(length, 0), sizeof(text) - 1));
	errno = error;
}

const char *tm_error_message(void)
{
	const int saved_errno = errno;
	const char *const message = thread_message();

	errno = saved_errno;
	return message ? message : "out of memory, even for an error message";
}
