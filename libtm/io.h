/* SPDX-License-Identifier: MIT */
/*
 * Ranges of a file, read into tensors and written from them by the fastest route there is.
 *
 *	struct tm_file_range range = { .tensor = weights, .file_offset = 4096 };
 *
 *	tm_file_open("weights.bin", TM_FILE_READ, &file);
 *	tm_file_read(file, &range, 1, NULL, NULL);
 *	tm_file_close(file);
 *
 * Any number of threads may read and write one file. docs/files.md explains the routes.
 */
#ifndef LIBTM_IO_H
#define LIBTM_IO_H

#include <libtm/tensor.h>

struct tm_file;
struct tm_transfer;

enum tm_file_mode {
	TM_FILE_READ,
	TM_FILE_UPDATE, /* reads and writes a file that exists, in place */
	/*
	 * Starts an empty file that nobody sees until tm_file_commit(). It follows a symbolic
	 * link, and keeps the permissions of the file that it replaces.
	 */
	TM_FILE_REPLACE,
};

/* Only regular files: anything else is -EINVAL, or -EISDIR. */
TM_API int tm_file_open(const char *path, enum tm_file_mode mode, struct tm_file **out);

/*
 * The fd stays the caller's, who may close it at once. Its position is never used or moved. Closing
 * the file closes a copy, which ends the process's F_SETLK locks on it, but not F_OFD_SETLK's.
 */
TM_API int tm_file_from_fd(int fd, struct tm_file **out);

/*
 * Waits until what was written is on the disk. After TM_FILE_REPLACE it then puts the file in
 * place in one step, or refuses with -EIO if a write to it has failed or was cancelled.
 * -EBUSY while a write is running.
 */
TM_API int tm_file_commit(struct tm_file *file);

/* Transfers that are running carry on. A replacement that was not committed vanishes. */
TM_API void tm_file_close(struct tm_file *file);

/* Borrowed until the file is closed, for fstat() or for bytes that are no tensor's. */
TM_API int tm_file_fd(const struct tm_file *file);

/* Bytes of a tensor's storage, as they lie there, and their place in the file. Any alignment. */
struct tm_file_range {
	struct tm_tensor *tensor;
	uint64_t file_offset;
	uint64_t tensor_offset;
	uint64_t size; /* 0 for the rest of the tensor */
};

enum tm_io_route {
	TM_IO_AUTO,
	TM_IO_REGISTERED, /* the disk reaches the tensor, which io_uring has pinned once */
	TM_IO_DIRECT, /* the disk reaches the tensor */
	TM_IO_STAGED, /* the disk reaches small buffers, which are copied while it works */
	TM_IO_BUFFERED, /* through the page cache */
};

/* "registered", "direct" and so on. A static string, or NULL for a value that is no route. */
TM_API const char *tm_io_route_name(enum tm_io_route route);

struct tm_io_opts {
	size_t struct_size;
	/*
	 * Called now and then with bytes, last with done == total; anything but 0 cancels. It runs
	 * on the caller's thread, or on the transfer's own, and must not wait for the tensors.
	 */
	int (*progress)(void *context, uint64_t done, uint64_t total);
	void *context;
	/* Tried first, whatever is cached; where it cannot work, the later ones are. */
	enum tm_io_route route;
	int timeout_ms; /* for maps and devices to let go of the tensors; by default TM_NO_WAIT */
	/* At most this many work on a large transfer; by default up to 4. */
	uint64_t threads;
};

struct tm_io_report {
	size_t struct_size;
	enum tm_io_route route; /* the one that carried most; TM_IO_AUTO if nothing moved */
	uint32_t used_io_uring; /* 0 or 1 */
	uint64_t bytes;
	uint64_t route_bytes[TM_IO_BUFFERED + 1];
};

/*
 * Moves the ranges, in any order, so those that are written to should not overlap. A tensor that
 * is read into is allocated if need be. `report`, unless NULL, is filled in after a failure too.
 *
 * -ENODATA if the file ends too soon, and -ECANCELED if it was cancelled. A transfer that fails
 * part way leaves what it was writing unspecified, and touches nothing else.
 */
TM_API int tm_file_read(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
			const struct tm_io_opts *opts, struct tm_io_report *report);
TM_API int tm_file_write(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
			 const struct tm_io_opts *opts, struct tm_io_report *report);

/*
 * The same in the background. The transfer holds the file and the tensors until it ends, so the
 * caller may let go of them; maps and devices that conflict with it wait.
 */
TM_API int tm_file_start_read(struct tm_file *file, const struct tm_file_range *ranges,
			      size_t count, const struct tm_io_opts *opts,
			      struct tm_transfer **out);
TM_API int tm_file_start_write(struct tm_file *file, const struct tm_file_range *ranges,
			       size_t count, const struct tm_io_opts *opts,
			       struct tm_transfer **out);

/*
 * Polls readable from when the transfer has ended. Borrowed; do not read from it. The first call
 * makes it, and so may fail with -EMFILE.
 */
TM_API int tm_transfer_fd(struct tm_transfer *transfer);

/* Asks it to stop, and does not wait. Safe in any thread, and in a signal handler. */
TM_API void tm_transfer_cancel(struct tm_transfer *transfer);

/* The transfer's result, as often as it is asked for; or a time-out, and it carries on. */
TM_API int tm_transfer_wait(struct tm_transfer *transfer, int timeout_ms,
			    struct tm_io_report *report);

/* Cancels it, and waits for the disk to let go. In a forked child, it only closes the fd. */
TM_API void tm_transfer_destroy(struct tm_transfer *transfer);

#endif
