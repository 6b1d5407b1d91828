// SPDX-License-Identifier: MIT
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <libtm/core.h>

#include "libtm/base/error.h"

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

/* A new message is written beside the last one, which it may quote. */
struct messages {
	char texts[2][MESSAGE_BYTES];
	bool last;
};

static __attribute__((noinline)) struct messages *create_messages(void)
{
	const int saved_errno = errno;
	struct messages *messages = have_key ? calloc(1, sizeof(*messages)) : NULL;

	if (messages && pthread_setspecific(message_key, messages)) {
		free(messages);
		messages = NULL;
	}
	errno = saved_errno;
	return messages;
}

static struct messages *find_messages(void)
{
	return have_key ? pthread_getspecific(message_key) : NULL;
}

void tmi_error_set(int error, const char *format, ...)
{
	struct messages *const messages = find_messages() ?: create_messages();
	va_list args;

	errno = error;
	if (!messages)
		return;
	messages->last = !messages->last;
	va_start(args, format);
	vsnprintf(messages->texts[messages->last], MESSAGE_BYTES, format, args);
	va_end(args);
	errno = error;
}

void tmi_error_clear(void)
{
	struct messages *const messages = find_messages();

	if (messages)
		messages->texts[messages->last][0] = 0;
}

const char *tm_error_message(void)
{
	const struct messages *const messages = find_messages() ?: create_messages();

	return messages ? messages->texts[messages->last] :
			  "out of memory, even for an error message";
}
