// SPDX-License-Identifier: MIT
#include <stdatomic.h>
#include <sys/mman.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/memory/window.h"

void *tmi_reserve_addresses(size_t size, int protection)
{
	void *const area =
		mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (area != MAP_FAILED)
		return area;
	tmi_error_set(ENOMEM, "no address space for %zu bytes: reserve less, or see %s", size,
		      errno == EAGAIN ? "ulimit -l, which mlockall() applies to it" : "ulimit -v");
	return NULL;
}

int tmi_window_reserve(size_t size, size_t alignment, int protection, char **out)
{
	const size_t page = tmi_page_size(), slack = MAX(alignment, page) - page;
	char *const area = tmi_reserve_addresses(MIN(size, SIZE_MAX - page - slack) + page + slack,
						 protection);
	size_t lead;

	if (!area)
		return -ENOMEM;
	lead = -(uintptr_t)area & (alignment - 1);
	if (lead)
		munmap(area, lead);
	if (slack > lead)
		munmap(area + lead + size + page, slack - lead);
	if (protection != PROT_READ && mprotect(area + lead + size, page, PROT_READ)) {
		tmi_window_release(area + lead, size);
		return tmi_fail_nomem();
	}
	/* Under mlockall(), it would count against the limit beside the mapping that replaces it. */
	if (protection != PROT_READ)
		munlock(area + lead, size);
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

/* The page that followed the last import. Mapping right below it is half the work of a window. */
static char *_Atomic spare_tail;

static void drop_tail(char *tail)
{
	if (tail)
		munmap(tail, tmi_page_size());
}

static char *map_below_spare_tail(size_t size, size_t alignment, int protection, int fd)
{
	char *const tail = atomic_exchange(&spare_tail, NULL);
	char *data = MAP_FAILED;

	if ((uintptr_t)tail > size && !(((uintptr_t)tail - size) & (alignment - 1)))
		data = mmap(tail - size, size, protection, MAP_SHARED | MAP_FIXED_NOREPLACE, fd, 0);
	if (data != MAP_FAILED) {
		/* Before Linux 4.17 the address is only a hint. */
		if (data + size == tail && !madvise(data, size, MADV_DONTFORK))
			return data;
		munmap(data, size);
	}
	drop_tail(tail);
	return NULL;
}

int tmi_window_import(size_t size, size_t alignment, int protection, int fd, char **out)
{
	char *window = map_below_spare_tail(size, alignment, protection, fd);
	int err = 0;

	if (!window) {
		err = tmi_window_reserve(size, alignment, PROT_READ, &window);
		if (err)
			return err;
		err = tmi_window_map(window, size, protection, fd, 0);
	}
	if (err) {
		tmi_window_release(window, size);
		return tmi_fail(-err, "the exporter of dma-buf %d will not map it: %m", fd);
	}
	*out = window;
	return 0;
}

void tmi_window_unimport(char *window, size_t size)
{
	munmap(window, size);
	drop_tail(atomic_exchange(&spare_tail, window + size));
}
