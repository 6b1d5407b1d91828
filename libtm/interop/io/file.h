/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_INTEROP_IO_FILE_H
#define LIBTM_INTEROP_IO_FILE_H

#include <stdatomic.h>
#include <stdio.h>

#include <libtm/io.h>

/* For less than this, setting up direct I/O costs more than the page cache does. */
#define TMI_DIRECT_MIN (256 << 10)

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
	int direct_fd; /* -1 where O_DIRECT is refused, or would not pay */
	uint32_t memory_alignment, offset_alignment; /* what O_DIRECT asks for */
	uint64_t size; /* when it was opened */
	void *window; /* a mapping that is never touched, for mincore(); or NULL */
	size_t window_size;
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

/* -ENODATA unless the file is at least this long now. */
int tmi_file_check_end(const struct tm_file *file, uint64_t end);
int tmi_file_fail_ended(const struct tm_file *file, uint64_t end);

/* All of the bytes, through the page cache. */
int tmi_file_move(struct tm_file *file, bool write, void *data, size_t size, uint64_t offset);

/* page_cache.c */

/* Sets the file's window, if the kernel will say what is cached. */
void tmi_file_open_window(struct tm_file *file);

/* A guess from a sample, which brings at most a page or so into the cache. */
bool tmi_file_is_cached(const struct tm_file *file, uint64_t offset, uint64_t size);

/* replace.c */

/* Returns the new file's fd. Whatever the result, the replacement must be ended. */
int tmi_replacement_begin(struct tmi_replacement *replacement, const char *path);
int tmi_replacement_commit(struct tmi_replacement *replacement, int fd, const char *path);
void tmi_replacement_end(struct tmi_replacement *replacement);

#endif
