// SPDX-License-Identifier: MIT
/* A transfer from its checks to its report, on the caller's thread or on one of its own. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "libtm/base/sized.h"
#include "libtm/interop/io/transfer.h"

static uint64_t size_of(const struct tm_file_range *range)
{
	return range->size ?: range->tensor->desc.size - range->tensor_offset;
}

static int check_range(const struct tm_transfer *transfer, const struct tm_file_range *range)
{
	const struct tm_tensor *const tensor = range->tensor;
	const int err = tmi_tensor_check_own(tensor) ?: tmi_desc_check_known(&tensor->desc);

	if (err)
		return err;
	if (!range_fits(range->tensor_offset, range->size, tensor->desc.size))
		return tmi_fail(ERANGE,
				"%" PRIu64 " bytes at %" PRIu64 " pass the tensor's %" PRIu64,
				range->size, range->tensor_offset, tensor->desc.size);
	if (tensor->desc.gaps == TM_GAPS_FOREIGN && tmi_desc_has_gaps(&tensor->desc))
		return tmi_fail(ENOTSUP, "the bytes between the tensor's elements are not its own: "
					 "use a dense tensor and tm_tensor_copy()");
	if (!range_fits(range->file_offset, size_of(range), INT64_MAX - TMI_REQUEST_SIZE))
		return tmi_fail(EOVERFLOW, "no file reaches offset %" PRIu64, range->file_offset);
	if (transfer->write || !size_of(range))
		return 0;
	return tmi_file_check_end(transfer->file, range->file_offset + size_of(range));
}

static int add_range(struct tm_transfer *transfer, const struct tm_file_range *range,
		     uint64_t batch_size, struct tmi_deadline *deadline)
{
	struct tmi_use *const use = &transfer->uses[transfer->use_count];
	const uint64_t size = size_of(range);
	/* Reading too, where the other bytes must survive the cache maintenance. */
	const enum tm_access fill = size == range->tensor->desc.size ? TM_WRITE : TM_READ_WRITE;
	const int err = tmi_use_begin(use, range->tensor, transfer, TMI_DIRECT,
				      transfer->write ? TM_READ : fill, deadline);

	if (err)
		return err;
	transfer->use_count++;
	if (!size)
		return 0;
	return tmi_transfer_add(transfer, use->buffer,
				tmi_tensor_first_byte(range->tensor) + range->tensor_offset,
				range->file_offset, (size_t)size, batch_size);
}

/* Whatever the result, the transfer must be released. */
static int prepare(struct tm_transfer *transfer, struct tm_file *file, bool write,
		   const struct tm_file_range *ranges, size_t count, const struct tm_io_opts *opts)
{
	struct tmi_deadline deadline = { 0 };
	uint64_t batch_size = 0;
	int err;

	if (!file || (count && !ranges))
		return tmi_fail(EINVAL, "%s is NULL", file ? "`ranges`" : "the file");
	file->references++;
	if (write)
		file->writers++;
	transfer->file = file;
	transfer->write = write;
	if (!(write ? file->writable : file->readable))
		return tmi_fail(EBADF, "%s is not open for %s", file->name,
				write ? "writing" : "reading");
	err = tmi_sized_read(&transfer->opts, opts);
	if (!err && !tm_io_route_name(transfer->opts.route))
		err = tmi_fail(EINVAL, "%d is no route", (int)transfer->opts.route);
	for (size_t i = 0; i < count && !err; i++) {
		err = check_range(transfer, &ranges[i]);
		batch_size += err ? 0 : size_of(&ranges[i]);
	}
	if (err || !count)
		return err;
	transfer->uses = reallocarray(NULL, count, sizeof(*transfer->uses));
	if (!transfer->uses)
		return tmi_fail_nomem();
	deadline.timeout_ms = transfer->opts.timeout_ms;
	for (size_t i = 0; i < count && !err; i++)
		err = add_range(transfer, &ranges[i], batch_size, &deadline);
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

		for (next = first; next < transfer->uncached.count && segments[next].offset == end;
		     next++)
			end += segments[next].size;
		if (end > transfer->file->size)
			fallocate(transfer->file->fd, 0, (off_t)start, (off_t)(end - start));
	}
}

static void run(struct tm_transfer *transfer)
{
	if (transfer->write)
		reserve_blocks(transfer);
	if (transfer->uncached.count && !tmi_uring_run(transfer))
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

static int move(struct tm_file *file, bool write, const struct tm_file_range *ranges, size_t count,
		const struct tm_io_opts *opts, struct tm_io_report *report)
{
	struct tm_transfer transfer = { 0 };
	int err = prepare(&transfer, file, write, ranges, count, opts);

	if (err)
		tmi_transfer_note(&transfer, err);
	else
		run(&transfer);
	release(&transfer);
	err = outcome(&transfer, report);
	free(transfer.message);
	return err;
}

int tm_file_read(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
		 const struct tm_io_opts *opts, struct tm_io_report *report)
{
	return move(file, false, ranges, count, opts, report);
}

int tm_file_write(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
		  const struct tm_io_opts *opts, struct tm_io_report *report)
{
	return move(file, true, ranges, count, opts, report);
}

static void *run_in_background(void *argument)
{
	struct tm_transfer *const transfer = argument;

	run(transfer);
	release(transfer);
	transfer->ended = true;
	eventfd_write(transfer->event_fd, 1);
	return NULL;
}

static int launch(struct tm_transfer *transfer)
{
	int error;

	transfer->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (transfer->event_fd < 0)
		return tmi_fail_errno("cannot make an eventfd");
	error = tmi_thread_start(&transfer->thread, run_in_background, transfer);
	if (!error)
		return 0;
	close(transfer->event_fd);
	return tmi_fail(error, "cannot start a thread: %m");
}

static int start(struct tm_file *file, bool write, const struct tm_file_range *ranges, size_t count,
		 const struct tm_io_opts *opts, struct tm_transfer **out)
{
	struct tm_transfer *transfer;
	int err;

	if (!out)
		return tmi_fail(EINVAL, "`out` is NULL");
	transfer = calloc(1, sizeof(*transfer));
	if (!transfer)
		return tmi_fail_nomem();
	err = tmi_generation(&transfer->generation)			  ?:
		      prepare(transfer, file, write, ranges, count, opts) ?:
									    launch(transfer);
	if (!err) {
		*out = transfer;
		return 0;
	}
	transfer->error = err;
	release(transfer);
	free(transfer);
	return err;
}

int tm_file_start_read(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
		       const struct tm_io_opts *opts, struct tm_transfer **out)
{
	return start(file, false, ranges, count, opts, out);
}

int tm_file_start_write(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
			const struct tm_io_opts *opts, struct tm_transfer **out)
{
	return start(file, true, ranges, count, opts, out);
}

static int check_own(const struct tm_transfer *transfer)
{
	if (!transfer)
		return tmi_fail(EINVAL, "the transfer is NULL");
	return tmi_is_inherited(transfer->generation) ? tmi_fail_inherited("transfer") : 0;
}

int tm_transfer_fd(const struct tm_transfer *transfer)
{
	return check_own(transfer) ?: transfer->event_fd;
}

void tm_transfer_cancel(struct tm_transfer *transfer)
{
	if (transfer)
		transfer->cancelled = true;
}

int tm_transfer_wait(struct tm_transfer *transfer, int timeout_ms, struct tm_io_report *report)
{
	int err = check_own(transfer);

	while (!err && !transfer->ended)
		err = tmi_deadline_poll(TMI_DEADLINE(timeout_ms), transfer->event_fd, POLLIN,
					"the transfer is running");
	return err ? err : outcome(transfer, report);
}

void tm_transfer_destroy(struct tm_transfer *transfer)
{
	if (!transfer)
		return;
	if (!tmi_is_inherited(transfer->generation)) {
		transfer->cancelled = true;
		pthread_join(transfer->thread, NULL);
		free(transfer->message);
	}
	close(transfer->event_fd);
	free(transfer);
}
