/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_INTEROP_IO_FILE_H
#define LIBTM_INTEROP_IO_FILE_H

#include <stdatomic.h>
#include <stdio.h>
#include <sys/uio.h>

#include <libtm/io.h>

/* For less than this, setting up direct I/O costs more than the page cache does. */
#define TMI_DIRECT_MIN (256 << 10)
/* The same for a write, which has blocks to reserve and to mark as written. */
#define TMI_DIRECT_WRITE_MIN (32 << 20)

#define TMI_NO_DIRECT (-1) /* O_DIRECT is refused, or would not pay */
#define TMI_DIRECT_UNTRIED (-2)

#define TMI_GATHER_PIECES 256
/* Copying this much that nobody wants is cheaper than another system call. */
#define TMI_GATHER_GAP 4096

/* A new file on its way to `name` in `folder`. */
struct tmi_replacement {
	int folder; /* -1 if there is nothing to replace, or no longer */
	char *name;
	char temporary[24]; /* its name meanwhile; "" while it has none */
	uint32_t generation;
};

struct tm_file {
	_Atomic unsigned int references;
	_Atomic unsigned int writers;
	_Atomic bool spoilt; /* a write has failed */
	bool readable, writable;
	int fd;
	int sync_flags; /* O_SYNC or O_DSYNC, if the caller's fd has it */
	uint64_t size; /* when it was opened */
	uint32_t memory_alignment, offset_alignment; /* what O_DIRECT asks for */
	/* These two cost more than a small read does, so each is made when it is first needed. */
	_Atomic int direct_fd; /* or TMI_NO_DIRECT, or TMI_DIRECT_UNTRIED */
	void *_Atomic window; /* never touched, but for mincore(); MAP_FAILED if that cannot tell */
	struct tmi_replacement replacement;
	char name[]; /* for messages */
};

struct tmi_fd_path {
	char text[32];
};

static inline struct tmi_fd_path tmi_fd_path(int fd)
{
	struct tmi_fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static inline void tmi_report_add(struct tm_io_report *report, enum tm_io_route route,
				  uint64_t bytes)
{
	report->bytes += bytes;
	report->route_bytes[route] += bytes;
	if (report->route_bytes[route] > report->route_bytes[report->route])
		report->route = route;
}

/* file.c */

int tmi_file_check_regular(const char *name, unsigned int mode);

/* Whether the file has a `direct_fd`, which this opens if need be. */
bool tmi_file_open_direct(struct tm_file *file);

/* -ENODATA unless the file is at least this long now. */
int tmi_file_check_end(const struct tm_file *file, uint64_t end);
int tmi_file_fail_ended(const struct tm_file *file, uint64_t end);

/* page_cache.c */

/* All of the bytes, through the page cache. */
int tmi_file_move(struct tm_file *file, bool write, void *data, size_t size, uint64_t offset);

/* Pieces of memory that are neighbours in the file, and so need only one system call. */
struct tmi_gather {
	struct iovec pieces[TMI_GATHER_PIECES];
	int count;
	uint64_t start, end; /* in the file */
};

/* Whether a piece at `offset` can follow this many that end at `end`. */
static inline bool tmi_gather_admits(int count, uint64_t end, bool write, uint64_t offset)
{
	return count + 2 <= TMI_GATHER_PIECES && offset - end <= (write ? 0 : TMI_GATHER_GAP);
}

/* It must be the first, or be admitted. */
static inline void tmi_gather_add(struct tmi_gather *gather, void *data, size_t size,
				  uint64_t offset)
{
	if (!gather->count)
		gather->start = offset;
	else if (offset > gather->end)
		gather->pieces[gather->count++] =
			(struct iovec){ NULL, (size_t)(offset - gather->end) };
	gather->pieces[gather->count++] = (struct iovec){ data, size };
	gather->end = offset + size;
}

/* As tmi_file_move(). It leaves no pieces. */
int tmi_gather_move(struct tmi_gather *gather, struct tm_file *file, bool write);

/* False if it would have to wait for the disk, or the file system cannot tell. */
bool tmi_file_read_cached(const struct tm_file *file, void *data, size_t size, uint64_t offset);

/* A guess from a sample, which brings at most a page or so into the cache. */
bool tmi_file_is_cached(struct tm_file *file, uint64_t offset, uint64_t size);
void tmi_file_close_window(struct tm_file *file);

/* replace.c */

/* Returns the new file's fd. Whatever the result, the replacement must be ended. */
int tmi_replacement_begin(struct tmi_replacement *replacement, const char *path);
int tmi_replacement_commit(struct tmi_replacement *replacement, int fd, const char *path);
void tmi_replacement_end(struct tmi_replacement *replacement);

#endif
