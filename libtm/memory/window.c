// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/memory/window.h"

int tmi_window_reserve(size_t size, size_t alignment, char **out)
{
	const size_t page = tmi_page_size(), slack = MAX(alignment, page) - page;
	char *area = MAP_FAILED;
	size_t lead;

	if (size <= SIZE_MAX - page - slack)
		area = mmap(NULL, size + page + slack, PROT_READ,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (area == MAP_FAILED)
		return tmi_fail(ENOMEM,
				"no address space for %zu bytes: reserve less, or see ulimit -v",
				size);
	lead = -(uintptr_t)area & (alignment - 1);
	if (lead)
		munmap(area, lead);
	if (slack > lead)
		munmap(area + lead + size + page, slack - lead);
	*out = area + lead;
	return 0;
}

void tmi_window_release(char *window, size_t size)
{
	munmap(window, size + tmi_page_size());
}

int tmi_window_map(char *address, size_t size, int protection, int fd, uint64_t offset)
{
	if (mmap(address, size, protection, MAP_SHARED | MAP_FIXED, fd, (off_t)offset) ==
		    MAP_FAILED ||
	    madvise(address, size, MADV_DONTFORK))
		return tmi_fail_errno("cannot map %zu bytes", size);
	return 0;
}
