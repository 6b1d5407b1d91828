// SPDX-License-Identifier: MIT
/* Copies through the page cache, and whether part of a file is there, so that they beat the disk. */
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/interop/io/file.h"

static ssize_t move_some(int fd, bool write, const struct iovec *pieces, int count, off_t offset)
{
	if (count > 1)
		return (write ? pwritev : preadv)(fd, pieces, count, offset);
	return write ? pwrite(fd, pieces->iov_base, pieces->iov_len, offset) :
		       pread(fd, pieces->iov_base, pieces->iov_len, offset);
}

static inline int move_pieces(struct tm_file *file, bool write, struct iovec *pieces, int count,
			      uint64_t offset, uint64_t end)
{
	while (offset < end) {
		ssize_t moved = move_some(file->fd, write, pieces, count, (off_t)offset);

		if (likely(moved > 0 && offset + (size_t)moved == end))
			break;
		if (!moved && !write)
			return tmi_file_fail_ended(file, end);
		if (moved < 0 && errno == EINTR)
			continue;
		if (moved <= 0)
			return tmi_fail(moved ? errno : EIO, "cannot %s %s at byte %" PRIu64 ": %m",
					write ? "write" : "read", file->name, offset);
		offset += (size_t)moved;
		for (; (size_t)moved >= pieces->iov_len; pieces++, count--)
			moved -= (ssize_t)pieces->iov_len;
		*pieces = (struct iovec){ (char *)pieces->iov_base + moved,
					  pieces->iov_len - (size_t)moved };
	}
	return 0;
}

int tmi_file_move(struct tm_file *file, bool write, void *data, size_t size, uint64_t offset)
{
	return move_pieces(file, write, &(struct iovec){ data, size }, 1, offset, offset + size);
}

int tmi_gather_move(struct tmi_gather *gather, struct tm_file *file, bool write)
{
	const int count = gather->count;
	char unwanted[TMI_GATHER_GAP];

	gather->count = 0;
	for (int i = 1; i < count; i++)
		gather->pieces[i].iov_base = gather->pieces[i].iov_base ?: unwanted;
	return count ? move_pieces(file, write, gather->pieces, count, gather->start, gather->end) :
		       0;
}

/* Its last page lies beyond the largest folio that could hold the file's. */
static uint64_t window_size(const struct tm_file *file)
{
	const size_t page = (size_t)getpagesize();

	return align_up(file->size, page * page / 8) + page;
}

static void *map_window(const struct tm_file *file)
{
	const size_t page = (size_t)getpagesize(), size = (size_t)window_size(file);
	unsigned char resident = 1;
	char *window;

	/* A 32-bit process needs its addresses for the tensors. */
	if (!file->size || window_size(file) > SIZE_MAX / 16)
		return MAP_FAILED;
	window = mmap(NULL, size, PROT_NONE, MAP_SHARED, file->fd, 0);
	/* Of a file that we could not write, mincore() says that every page is there. */
	if (window != MAP_FAILED &&
	    (mincore(window + size - page, page, &resident) || resident & 1)) {
		munmap(window, size);
		return MAP_FAILED;
	}
	return window;
}

static void unmap_window(const struct tm_file *file, void *window)
{
	if (window && window != MAP_FAILED)
		munmap(window, (size_t)window_size(file));
}

static char *window_of(struct tm_file *file)
{
	void *window = file->window, *none = NULL;

	if (window)
		return window;
	window = map_window(file);
	if (!atomic_compare_exchange_strong(&file->window, &none, window))
		unmap_window(file, window);
	return file->window;
}

void tmi_file_close_window(struct tm_file *file)
{
	unmap_window(file, file->window);
}

bool tmi_file_read_cached(const struct tm_file *file, void *data, size_t size, uint64_t offset)
{
	return preadv2(file->fd, &(struct iovec){ data, size }, 1, (off_t)offset, RWF_NOWAIT) ==
	       (ssize_t)size;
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

	return tmi_file_read_cached(file, &byte, 1, anywhere) && blocks_read() == before;
}

bool tmi_file_is_cached(struct tm_file *file, uint64_t offset, uint64_t size)
{
	const size_t page = (size_t)getpagesize();
	const uint64_t middle = align_down(offset + size / 2, page);
	char *const window = window_of(file);
	unsigned char resident;

	if (window == MAP_FAILED || middle >= window_size(file) ||
	    mincore(window + middle, page, &resident))
		return reads_without_disk(file, offset, size);
	return resident & 1;
}
