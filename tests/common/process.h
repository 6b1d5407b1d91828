/* SPDX-License-Identifier: GPL-2.0-only */
/* What a test can see of its own process. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

/* Whether this run has one of the tags that docs/contributing.md lists. */
bool test_has_tag(const char *tag);

size_t count_open_fds(void);
size_t count_memory_mappings(void);

/* Waits for a child: its exit status, or minus the signal that killed it. */
int wait_for_child(int pid);

/*
 * Runs `warm_up` and then `measured` in a traced child, and returns how many system calls the
 * second made; or -1 if either returned non-zero. Objects must be made in `warm_up`, as a child
 * cannot use its parent's.
 */
long count_system_calls(int (*warm_up)(void *context), int (*measured)(void *context),
			void *context);

#endif
