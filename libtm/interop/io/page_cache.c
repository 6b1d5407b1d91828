// SPDX-License-Identifier: MIT
/* Whether part of a file is in the page cache, where copying it beats reading the disk. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "libtm/interop/io/file.h"

void tmi_file_open_window(struct tm_file *file)
{
	const size_t page = (size_t)getpagesize();
	/* Beyond the largest folio that could hold the file's last page. */
	const uint64_t past_end = align_up(file->size, page * page / 8);
	unsigned char resident = 1;
	char *window;

	/* A 32-bit process needs its addresses for the tensors. */
	if (!file->size || past_end > SIZE_MAX / 16)
		return;
	window = mmap(NULL, (size_t)past_end + page, PROT_NONE, MAP_SHARED, file->fd, 0);
	if (window == MAP_FAILED)
		return;
	/* Of a file that we could not write, mincore() says that every page is there. */
	if (mincore(window + past_end, page, &resident) || resident & 1) {
		munmap(window, (size_t)past_end + page);
		return;
	}
	file->window = window;
	file->window_size = (size_t)past_end + page;
}

static long blocks_read(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_inblock;
}

/*
 * A miss starts to read the page all the same. So a quick disk can make it look like a hit, and
 * the next call must not try the same page.
 */
static bool reads_without_disk(const struct tm_file *file, uint64_t offset, uint64_t size)
{
	const uint64_t anywhere = offset + ((monotonic_ns() * 0x9e3779b97f4a7c15) >> 16) % size;
	const long before = blocks_read();
	char byte;
	const struct iovec vector = { &byte, 1 };

	return preadv2(file->fd, &vector, 1, (off_t)anywhere, RWF_NOWAIT) == 1 &&
	       blocks_read() == before;
}

bool tmi_file_is_cached(const struct tm_file *file, uint64_t offset, uint64_t size)
{
	const size_t page = (size_t)getpagesize();
	const uint64_t middle = align_down(offset + size / 2, page);
	unsigned char resident;

	if (middle >= file->window_size || mincore((char *)file->window + middle, page, &resident))
		return reads_without_disk(file, offset, size);
	return resident & 1;
}
