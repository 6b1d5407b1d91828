// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "libtm/allocator/table.h"
#include "libtm/base/error.h"
#include "libtm/memory/arena.h"

/* Less is not worth a system call now and page faults later. */
#define LEAST_FORGOTTEN (64 << 10)

void *tmi_table_create(size_t bytes)
{
	void *const table = tmi_reserve_addresses(bytes, PROT_NONE);

	if (!table)
		return NULL;
	/* All three only save memory or time, so a kernel that lacks one is no error. */
	madvise(table, bytes, MADV_NOHUGEPAGE);
	madvise(table, bytes, MADV_DONTFORK);
	madvise(table, bytes, MADV_DONTDUMP);
	return table;
}

int tmi_table_open(void *first, void *end)
{
	char *const start = (char *)first - (uintptr_t)first % tmi_page_size();

	if (mprotect(start, (size_t)((char *)end - start), PROT_READ | PROT_WRITE))
		return tmi_fail_nomem();
	return 0;
}

void tmi_table_destroy(void *table, size_t bytes)
{
	munmap(table, bytes);
}

void tmi_table_forget(void *first, void *end)
{
	const size_t page = tmi_page_size();
	char *const start = (char *)first + -(uintptr_t)first % page;
	const char *const stop = (char *)end - (uintptr_t)end % page;

	if (stop - start >= LEAST_FORGOTTEN)
		madvise(start, (size_t)(stop - start), MADV_DONTNEED);
}
