/* SPDX-License-Identifier: MIT */
/*
 * A transfer is cut into segments, each with one route. Those that bypass the page cache go
 * first, as requests to io_uring or to a few threads; then threads copy the buffered ones. So the
 * two kinds never meet on one page.
 */
#ifndef LIBTM_INTEROP_IO_TRANSFER_H
#define LIBTM_INTEROP_IO_TRANSFER_H

#include "libtm/base/thread.h"
#include "libtm/interop/io/file.h"
#include "libtm/tensor/tensor.h"

/* The most that one request moves, and so the size of a staging buffer. */
#define TMI_REQUEST_SIZE (1 << 20)
/* Below this, one staged request with its neighbours beats a direct one and two for its ends. */
#define TMI_SMALLEST_DIRECT (64 << 10)
/* The most that one system call copies through the page cache, between looks at the progress. */
#define TMI_BUFFERED_SIZE (2 << 20)
/* With less, a copy is over before another thread has paid for its start. */
#define TMI_BYTES_PER_THREAD (16 << 20)
#define TMI_DEFAULT_THREADS 4

struct tmi_segment {
	char *data;
	uint64_t offset; /* in the file */
	uint32_t size;
	uint16_t buffer; /* its index among io_uring's registered buffers */
	uint8_t route; /* enum tm_io_route */
};

struct tmi_queue {
	struct tmi_segment *segments;
	size_t count, capacity;
	uint64_t bytes;
	_Atomic size_t next;
};

/* What the page cache was last seen to have. */
struct tmi_probe {
	uint64_t start, end; /* the part of the file that `cached` speaks of */
	bool cached;
};

/* A call's arguments, once they have been checked. */
struct tmi_batch {
	struct tm_file *file;
	bool write;
	const struct tm_file_range *ranges; /* the caller's, so not for another thread */
	size_t count;
	uint64_t size;
	struct tm_io_opts opts;
	struct tmi_probe probe;
};

struct tm_transfer {
	struct tm_file *file;
	bool write;
	struct tm_io_opts opts;
	struct tmi_use *uses;
	size_t use_count;

	struct tmi_queue uncached, buffered;

	_Atomic uint64_t route_bytes[TM_IO_BUFFERED + 1];
	uint64_t announced; /* to the progress callback */
	bool used_io_uring;
	_Atomic bool cancelled;
	_Atomic int error; /* the first; whoever sets it also sets the message */
	char *message;

	/* In the background. */
	bool has_own_thread;
	_Atomic bool joinable;
	pthread_t thread;
	pthread_mutex_t lock; /* the next two */
	bool ended;
	int event_fd; /* -1 until it is asked for */
	pthread_cond_t has_ended;
	uint32_t generation;
};

/* One read or write past the page cache: a segment, or staged neighbours. */
struct tmi_request {
	const struct tmi_segment *segments;
	size_t count;
	enum tm_io_route route;
	uint64_t offset;
	uint32_t size; /* aligned for O_DIRECT */
	uint32_t needed; /* up to the last byte that is wanted */
	uint32_t done;
	char *stage; /* TMI_REQUEST_SIZE bytes of its own */
};

static inline char *tmi_request_memory(const struct tmi_request *request)
{
	return (request->route == TM_IO_STAGED ? request->stage : request->segments->data) +
	       request->done;
}

static inline size_t tmi_io_threads(const struct tm_io_opts *opts)
{
	return (size_t)MIN(opts->threads ?: TMI_DEFAULT_THREADS, TMI_MOST_THREADS);
}

static inline uint64_t tmi_range_size(const struct tm_file_range *range)
{
	return range->size ?: range->tensor->desc.size - range->tensor_offset;
}

/* Filling part of a tensor reads too, as the other bytes must survive the cache maintenance. */
static inline enum tm_access tmi_range_access(const struct tm_file_range *range, bool write)
{
	if (write)
		return TM_READ;
	return tmi_range_size(range) == range->tensor->desc.size ? TM_WRITE : TM_READ_WRITE;
}

static inline bool tmi_desc_has_gaps(const struct tm_desc *desc)
{
	return tmi_multiply(desc->size, 8) >
	       tmi_multiply(tmi_desc_count(desc), tmi_type_bits[desc->type]);
}

static inline bool tmi_batch_must_be_buffered(const struct tmi_batch *batch)
{
	const uint64_t least = batch->write ? TMI_DIRECT_WRITE_MIN : TMI_DIRECT_MIN;

	return (batch->opts.route == TM_IO_AUTO && batch->size < least) ||
	       batch->opts.route == TM_IO_BUFFERED || batch->file->direct_fd == TMI_NO_DIRECT;
}

/* transfer.c */

int tmi_transfer_now(struct tmi_batch *batch, struct tm_io_report *report);
int tmi_transfer_start(struct tmi_batch *batch, struct tm_transfer **out);

/* Records a failure, with this thread's message. 0 does nothing. */
void tmi_transfer_note(struct tm_transfer *transfer, int err);

/* Whether no more work should be begun. */
static inline bool tmi_transfer_is_stopped(const struct tm_transfer *transfer)
{
	return transfer->error || transfer->cancelled;
}

/* Calls the progress callback if there is news. Only for the thread that runs the transfer. */
void tmi_transfer_announce(struct tm_transfer *transfer);

/* route.c */

/* Whether it is a read that may choose its route, and finds all of its bytes cached. */
bool tmi_batch_is_cached(struct tmi_batch *batch);

/* For a range of the batch whose tensor is in use by the transfer, and lies in `buffer`. */
int tmi_transfer_add(struct tm_transfer *transfer, struct tmi_batch *batch,
		     const struct tm_file_range *range, const struct tmi_buffer *buffer);

/* scratch.c: memory that costs nothing until it is used, or NULL. */

char *tmi_scratch_map(size_t wanted);
void tmi_scratch_unmap(char *scratch, size_t size);

/* request.c */

/* Takes the next one from the queue. False if there is none, or the transfer has stopped. */
bool tmi_request_begin(struct tm_transfer *transfer, struct tmi_request *request);

/* Takes in a count of bytes or a negative errno. True if the rest must be issued. */
bool tmi_request_advance(struct tm_transfer *transfer, struct tmi_request *request, int result);

/* Moves the next buffered segment and its neighbours. False as for tmi_request_begin(). */
bool tmi_transfer_move_buffered(struct tm_transfer *transfer);

/* uring.c: false, with nothing done, where io_uring cannot be had. */
bool tmi_uring_run(struct tm_transfer *transfer);

/* threads.c */

void tmi_threads_run_uncached(struct tm_transfer *transfer);
void tmi_threads_run_buffered(struct tm_transfer *transfer);

#endif
