// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/common/guarded.h"

void *guarded(unsigned int area, size_t size, bool at_end)
{
	static char *areas[GUARDED_AREAS];
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);

	if (area >= GUARDED_AREAS || size > GUARDED_ROOM)
		errx(1, "no room for %zu guarded bytes in area %u", size, area);
	if (!areas[area]) {
		char *map = mmap(NULL, GUARDED_ROOM + 2 * page, PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (map == MAP_FAILED || mprotect(map + page, GUARDED_ROOM, PROT_READ | PROT_WRITE))
			err(1, "guarded memory");
		areas[area] = map + page;
	}
	return areas[area] + (at_end ? GUARDED_ROOM - size : 0);
}
