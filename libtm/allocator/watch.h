/* SPDX-License-Identifier: MIT */
/* Tells AddressSanitizer or Valgrind, if the program runs under one, which bytes are live. */
#ifndef LIBTM_ALLOCATOR_WATCH_H
#define LIBTM_ALLOCATOR_WATCH_H

#include "libtm/allocator/allocator.h"

enum tmi_watch_event {
	TMI_WATCH_ALLOCATED,
	TMI_WATCH_WIDENED, /* a live block's bytes are now all in use */
	TMI_WATCH_FILLED, /* and defined, though the program did not write them */
	TMI_WATCH_FREED,
	TMI_WATCH_HIDDEN, /* committed, but no block's */
	TMI_WATCH_RESERVED, /* a new arena, which Valgrind's leak search would otherwise fault in */
	TMI_WATCH_UNMAPPED,
};

bool tmi_watcher_present(void);

/* LeakSanitizer does not look into mappings, and would take the allocator's records for leaks. */
void tmi_watch_roots(const struct tm_allocator *allocator, bool live);

void tmi_watch_report(enum tmi_watch_event event, const void *data, size_t size);

static inline void tmi_watch(const struct tm_allocator *allocator, enum tmi_watch_event event,
			     const void *data, size_t size)
{
	if (unlikely(allocator->watched))
		tmi_watch_report(event, data, size);
}

#endif
