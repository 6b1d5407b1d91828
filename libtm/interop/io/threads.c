// SPDX-License-Identifier: MIT
/* Blocking calls on a few threads: to copy from the page cache, or where io_uring is missing. */
#include <unistd.h>

#include "libtm/interop/io/transfer.h"

struct staged_job {
	struct tm_transfer *transfer;
	char *stages; /* one for each thread */
};

static int issue(const struct tm_transfer *transfer, const struct tmi_request *request)
{
	const int fd = transfer->file->direct_fd;
	const size_t size = request->size - request->done;
	const off_t offset = (off_t)(request->offset + request->done);
	const ssize_t moved = transfer->write ?
				      pwrite(fd, tmi_request_memory(request), size, offset) :
				      pread(fd, tmi_request_memory(request), size, offset);

	return moved < 0 ? -errno : (int)moved;
}

static void work_uncached(void *argument, size_t thread)
{
	const struct staged_job *const job = argument;
	struct tm_transfer *const transfer = job->transfer;
	struct tmi_request request = { .stage = job->stages + thread * TMI_REQUEST_SIZE };

	while (tmi_request_begin(transfer, &request)) {
		request.route = MAX(request.route, TM_IO_DIRECT);
		while (tmi_request_advance(transfer, &request, issue(transfer, &request)))
			;
		if (!thread)
			tmi_transfer_announce(transfer);
	}
}

static void work_buffered(void *transfer, size_t thread)
{
	while (tmi_transfer_move_buffered(transfer))
		if (!thread)
			tmi_transfer_announce(transfer);
}

static size_t count_workers(const struct tm_transfer *transfer, uint64_t useful)
{
	return (size_t)MAX(MIN(tmi_io_threads(&transfer->opts), useful), 1);
}

void tmi_threads_run_uncached(struct tm_transfer *transfer)
{
	const size_t count = count_workers(transfer, transfer->uncached.bytes / TMI_REQUEST_SIZE);
	struct staged_job job = { transfer, tmi_scratch_map(count * TMI_REQUEST_SIZE) };

	if (!job.stages) {
		tmi_transfer_note(transfer, tmi_fail_nomem());
		return;
	}
	tmi_threads_share(work_uncached, &job, count);
	tmi_scratch_unmap(job.stages, count * TMI_REQUEST_SIZE);
}

void tmi_threads_run_buffered(struct tm_transfer *transfer)
{
	/* Writers to one file would only queue for its lock. */
	const uint64_t useful = transfer->write ? 1 :
						  transfer->buffered.bytes / TMI_BYTES_PER_THREAD;

	tmi_threads_share(work_buffered, transfer,
			  tmi_threads_for_cpus(count_workers(transfer, useful)));
}
