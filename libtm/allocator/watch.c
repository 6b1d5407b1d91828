// SPDX-License-Identifier: MIT
#include "libtm/allocator/watch.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>

static bool under_valgrind(void)
{
	return RUNNING_ON_VALGRIND;
}

/* Makes bytes addressable, leaving the state of those that already are. */
static void widen_for_valgrind(const char *data, size_t size)
{
	size_t known = 0, beyond = size + 1;
	char bits;

	/* The addressable bytes are a prefix. Asking for a byte's bits gives 3 past it. */
	while (beyond - known > 1) {
		const size_t middle = known + (beyond - known) / 2;

		if (VALGRIND_GET_VBITS(data + middle - 1, &bits, 1) == 3)
			beyond = middle;
		else
			known = middle;
	}
	if (known < size)
		VALGRIND_RESIZEINPLACE_BLOCK(data, known, size, 0);
}

static void tell_valgrind(enum tmi_watch_event event, const void *data, size_t size)
{
	if (event == TMI_WATCH_ALLOCATED)
		VALGRIND_MALLOCLIKE_BLOCK(data, size, 0, 0);
	else if (event == TMI_WATCH_WIDENED)
		widen_for_valgrind(data, size);
	else if (event == TMI_WATCH_FILLED)
		(void)VALGRIND_MAKE_MEM_DEFINED(data, size);
	else if (event == TMI_WATCH_FREED)
		VALGRIND_FREELIKE_BLOCK(data, 0);
	else if (event == TMI_WATCH_HIDDEN || event == TMI_WATCH_RESERVED)
		(void)VALGRIND_MAKE_MEM_NOACCESS(data, size);
}
#else
static bool under_valgrind(void)
{
	return false;
}

#define tell_valgrind(event, data, size) ((void)0)
#endif

/* Weak, so that a program built with ASan is watched through a library built without. */
void asan_poison(const volatile void *data, size_t size) __asm__("__asan_poison_memory_region")
	__attribute__((weak, visibility("default")));
void asan_unpoison(const volatile void *data, size_t size) __asm__("__asan_unpoison_memory_region")
	__attribute__((weak, visibility("default")));
void lsan_add_roots(const void *data, size_t size) __asm__("__lsan_register_root_region")
	__attribute__((weak, visibility("default")));
void lsan_drop_roots(const void *data, size_t size) __asm__("__lsan_unregister_root_region")
	__attribute__((weak, visibility("default")));

void tmi_watch_roots(const struct tm_allocator *allocator, bool live)
{
	if (lsan_add_roots)
		(live ? lsan_add_roots : lsan_drop_roots)(allocator,
							  offsetof(struct tm_allocator, caches));
}

bool tmi_watcher_present(void)
{
	return asan_poison || under_valgrind();
}

void tmi_watch_report(enum tmi_watch_event event, const void *data, size_t size)
{
	if (!asan_poison)
		tell_valgrind(event, data, size);
	else if (event == TMI_WATCH_FREED || event == TMI_WATCH_HIDDEN)
		asan_poison(data, size);
	else if (event != TMI_WATCH_RESERVED)
		asan_unpoison(data, size);
}
