// SPDX-License-Identifier: MIT
/* A transfer from its claims to its report, on the caller's thread or on one of its own. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "libtm/base/sized.h"
#include "libtm/interop/io/transfer.h"

/* Writes that lie closer than this get their blocks together, with the bytes between them. */
#define LARGEST_HOLE (256 << 10)
#define MOST_READS_AT_ONCE 8

/* Whatever the result, the transfer must be released. */
static int prepare(struct tm_transfer *transfer, struct tmi_batch *batch)
{
	struct tmi_deadline *const deadline = TMI_DEADLINE(batch->opts.timeout_ms);
	int err = 0;

	batch->file->references++;
	if (batch->write)
		batch->file->writers++;
	transfer->file = batch->file;
	transfer->write = batch->write;
	transfer->opts = batch->opts;
	transfer->uses = reallocarray(NULL, MAX(batch->count, 1), sizeof(*transfer->uses));
	if (!transfer->uses)
		return tmi_fail_nomem();
	for (size_t i = 0; i < batch->count && !err; i++) {
		const struct tm_file_range *const range = &batch->ranges[i];
		struct tmi_use *const use = &transfer->uses[i];

		err = tmi_use_begin(use, range->tensor, transfer, TMI_DIRECT,
				    tmi_range_access(range, batch->write), deadline);
		transfer->use_count += !err;
		if (!err && tmi_range_size(range))
			err = tmi_transfer_add(transfer, batch, range, use->buffer);
	}
	return err;
}

/* Lets go of the tensors and the file. The outcome stays. */
static void release(struct tm_transfer *transfer)
{
	/* Last first, as that is where a buffer looks for its claims. */
	while (transfer->use_count)
		tmi_transfer_note(transfer, tmi_use_end(&transfer->uses[--transfer->use_count]));
	free(transfer->uses);
	free(transfer->uncached.segments);
	free(transfer->buffered.segments);
	if (transfer->write)
		transfer->file->writers--;
	tm_file_close(transfer->file);
}

void tmi_transfer_note(struct tm_transfer *transfer, int err)
{
	int none = 0;

	if (err && atomic_compare_exchange_strong(&transfer->error, &none, err))
		transfer->message = strdup(tm_error_message());
}

static uint64_t bytes_done(const struct tm_transfer *transfer)
{
	uint64_t done = 0;

	for (size_t route = 0; route < ARRAY_SIZE(transfer->route_bytes); route++)
		done += transfer->route_bytes[route];
	return done;
}

static uint64_t bytes_in_all(const struct tm_transfer *transfer)
{
	return transfer->uncached.bytes + transfer->buffered.bytes;
}

void tmi_transfer_announce(struct tm_transfer *transfer)
{
	const uint64_t done = bytes_done(transfer);

	if (!transfer->opts.progress || done == transfer->announced ||
	    tmi_transfer_is_stopped(transfer))
		return;
	transfer->announced = done;
	if (transfer->opts.progress(transfer->opts.context, done, bytes_in_all(transfer)))
		transfer->cancelled = true;
}

/* File systems take direct writes that lengthen a file one at a time. A refusal only costs speed. */
static void reserve_blocks(const struct tm_transfer *transfer)
{
	const struct tmi_segment *const segments = transfer->uncached.segments;

	for (size_t first = 0, next; first < transfer->uncached.count; first = next) {
		const uint64_t start = segments[first].offset;
		uint64_t end = start;

		for (next = first;
		     next < transfer->uncached.count && segments[next].offset - end <= LARGEST_HOLE;
		     next++)
			end = segments[next].offset + segments[next].size;
		if (end > transfer->file->size)
			fallocate(transfer->file->fd, 0, (off_t)start, (off_t)(end - start));
	}
}

static void run(struct tm_transfer *transfer)
{
	/* One request has nothing to overlap with, and is over before a ring could be made. */
	const bool wants_ring = transfer->opts.route || transfer->uncached.bytes > TMI_REQUEST_SIZE;

	if (transfer->write)
		reserve_blocks(transfer);
	if (transfer->uncached.count && !(wants_ring && tmi_uring_run(transfer)))
		tmi_threads_run_uncached(transfer);
	tmi_threads_run_buffered(transfer);
	tmi_transfer_announce(transfer);
	if (!transfer->error && bytes_done(transfer) < bytes_in_all(transfer))
		tmi_transfer_note(transfer, tmi_fail(ECANCELED, "the %s %s was cancelled",
						     transfer->write ? "write to" : "read of",
						     transfer->file->name));
	if (transfer->write && transfer->error)
		transfer->file->spoilt = true;
}

static int outcome(const struct tm_transfer *transfer, struct tm_io_report *report)
{
	int err = 0;

	if (report) {
		struct tm_io_report ours = { .used_io_uring = transfer->used_io_uring };

		for (size_t route = 0; route < ARRAY_SIZE(ours.route_bytes); route++)
			tmi_report_add(&ours, route, transfer->route_bytes[route]);
		err = tmi_sized_write(report, &ours);
	}
	if (transfer->error)
		return tmi_fail(-transfer->error, "%s", transfer->message ?: "the transfer failed");
	return err;
}

int tmi_transfer_now(struct tmi_batch *batch, struct tm_io_report *report)
{
	struct tm_transfer transfer = { 0 };
	int err = prepare(&transfer, batch);

	if (err)
		tmi_transfer_note(&transfer, err);
	else
		run(&transfer);
	release(&transfer);
	err = outcome(&transfer, report);
	free(transfer.message);
	return err;
}

static void *run_in_background(void *argument)
{
	struct tm_transfer *const transfer = argument;

	run(transfer);
	release(transfer);
	pthread_mutex_lock(&transfer->lock);
	transfer->ended = true;
	if (transfer->event_fd >= 0)
		eventfd_write(transfer->event_fd, 1);
	pthread_mutex_unlock(&transfer->lock);
	pthread_cond_broadcast(&transfer->has_ended);
	return NULL;
}

/* A small read of what is cached takes less of the caller's time than starting a thread would. */
static bool read_at_once(struct tm_transfer *transfer)
{
	const struct tmi_queue *const queue = &transfer->buffered;

	if (transfer->write || transfer->opts.progress || transfer->uncached.count ||
	    queue->bytes >= TMI_DIRECT_MIN || queue->count > MOST_READS_AT_ONCE)
		return false;
	for (size_t i = 0; i < queue->count; i++) {
		const struct tmi_segment *const segment = &queue->segments[i];

		if (!tmi_file_read_cached(transfer->file, segment->data, segment->size,
					  segment->offset))
			return false;
	}
	transfer->route_bytes[TM_IO_BUFFERED] = queue->bytes;
	return true;
}

static int launch(struct tm_transfer *transfer)
{
	int error;

	if (read_at_once(transfer)) {
		release(transfer);
		transfer->ended = true;
		return 0;
	}
	transfer->has_own_thread = true;
	transfer->joinable = true;
	error = tmi_thread_start(&transfer->thread, run_in_background, transfer);
	return error ? tmi_fail(error, "cannot start a thread: %m") : 0;
}

int tmi_transfer_start(struct tmi_batch *batch, struct tm_transfer **out)
{
	struct tm_transfer *transfer;
	uint32_t generation;
	int err = tmi_generation(&generation);

	if (err)
		return err;
	if (!out)
		return tmi_fail(EINVAL, "`out` is NULL");
	transfer = malloc(sizeof(*transfer));
	if (!transfer)
		return tmi_fail_nomem();
	*transfer = (struct tm_transfer){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.event_fd = -1,
		.has_ended = PTHREAD_COND_INITIALIZER,
		.generation = generation,
	};
	err = prepare(transfer, batch) ?: launch(transfer);
	if (!err) {
		*out = transfer;
		return 0;
	}
	transfer->error = err;
	release(transfer);
	free(transfer);
	return err;
}

static int check_own(const struct tm_transfer *transfer)
{
	if (!transfer)
		return tmi_fail(EINVAL, "the transfer is NULL");
	return tmi_is_inherited(transfer->generation) ? tmi_fail_inherited("transfer") : 0;
}

int tm_transfer_fd(struct tm_transfer *transfer)
{
	int result = check_own(transfer);

	if (result)
		return result;
	pthread_mutex_lock(&transfer->lock);
	if (transfer->event_fd < 0)
		transfer->event_fd = eventfd(transfer->ended, EFD_CLOEXEC | EFD_NONBLOCK);
	result = transfer->event_fd < 0 ? tmi_fail_errno("cannot make an eventfd") :
					  transfer->event_fd;
	pthread_mutex_unlock(&transfer->lock);
	return result;
}

void tm_transfer_cancel(struct tm_transfer *transfer)
{
	if (transfer)
		transfer->cancelled = true;
}

static void join(struct tm_transfer *transfer)
{
	if (atomic_exchange(&transfer->joinable, false))
		pthread_join(transfer->thread, NULL);
}

int tm_transfer_wait(struct tm_transfer *transfer, int timeout_ms, struct tm_io_report *report)
{
	struct tmi_deadline *const deadline = TMI_DEADLINE(timeout_ms);
	int cancel_state, err = check_own(transfer);

	if (err)
		return err;
	/* A thread that was cancelled here would leave the lock held, or the worker unjoined. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	/* One sleep then serves for both this call and tm_transfer_destroy(). */
	if (timeout_ms < 0)
		join(transfer);
	pthread_mutex_lock(&transfer->lock);
	while (!err && !transfer->ended)
		err = tmi_deadline_wait(deadline, &transfer->has_ended, &transfer->lock,
					"the transfer is running");
	pthread_mutex_unlock(&transfer->lock);
	pthread_setcancelstate(cancel_state, NULL);
	return err ? err : outcome(transfer, report);
}

void tm_transfer_destroy(struct tm_transfer *transfer)
{
	if (!transfer)
		return;
	if (!tmi_is_inherited(transfer->generation)) {
		transfer->cancelled = true;
		join(transfer);
		free(transfer->message);
	}
	if (transfer->event_fd >= 0)
		close(transfer->event_fd);
	free(transfer);
}
