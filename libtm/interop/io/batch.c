// SPDX-License-Identifier: MIT
/*
 * The calls that move ranges. A plain batch, which is small and goes through the page cache, is
 * only a copy by the CPU: its tensors are mapped as for any other. The rest become transfers.
 */
#include <inttypes.h>
#include <unistd.h>

#include "libtm/base/sized.h"
#include "libtm/interop/io/transfer.h"

static ALWAYS_INLINE int check_range(const struct tmi_batch *batch,
				     const struct tm_file_range *range)
{
	const struct tm_tensor *const tensor = range->tensor;
	const int err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_known(tensor);
	uint64_t end;

	if (err)
		return err;
	if (!range_fits(range->tensor_offset, range->size, tensor->desc.size))
		return tmi_fail(ERANGE,
				"%" PRIu64 " bytes at %" PRIu64 " pass the tensor's %" PRIu64,
				range->size, range->tensor_offset, tensor->desc.size);
	if (tensor->desc.gaps == TM_GAPS_FOREIGN && tmi_desc_has_gaps(&tensor->desc))
		return tmi_fail(ENOTSUP, "the bytes between the tensor's elements are not its own: "
					 "use a dense tensor and tm_tensor_copy()");
	if (!range_fits(range->file_offset, tmi_range_size(range), INT64_MAX - TMI_REQUEST_SIZE))
		return tmi_fail(EOVERFLOW, "no file reaches offset %" PRIu64, range->file_offset);
	end = range->file_offset + tmi_range_size(range);
	if (batch->write || end <= batch->file->size || !tmi_range_size(range))
		return 0;
	return tmi_file_check_end(batch->file, end);
}

static ALWAYS_INLINE int check_batch(struct tmi_batch *batch, struct tm_file *file, bool write,
				     const struct tm_file_range *ranges, size_t count,
				     const struct tm_io_opts *opts)
{
	int err;

	if (!file || (count && !ranges))
		return tmi_fail(EINVAL, "%s is NULL", file ? "`ranges`" : "the file");
	if (!(write ? file->writable : file->readable))
		return tmi_fail(EBADF, "%s is not open for %s", file->name,
				write ? "writing" : "reading");
	batch->file = file;
	batch->write = write;
	batch->ranges = ranges;
	batch->count = count;
	batch->size = 0;
	batch->probe = (struct tmi_probe){ 0 };
	err = tmi_sized_read(&batch->opts, opts);
	if (!err && batch->opts.route && !tm_io_route_name(batch->opts.route))
		err = tmi_fail(EINVAL, "%d is no route", (int)batch->opts.route);
	for (size_t i = 0; i < count && !err; i++) {
		err = check_range(batch, &ranges[i]);
		batch->size += err ? 0 : tmi_range_size(&ranges[i]);
	}
	return err;
}

/* One that may have to be waited for or refused needs a transfer, which does so before any I/O. */
static ALWAYS_INLINE bool is_ready(const struct tm_tensor *tensor, bool write)
{
	struct tm_tensor *const root = tensor->root;
	const struct tmi_buffer *buffer;
	bool ready;

	tmi_tensor_lock(root);
	buffer = root->storage.buffer;
	/* Another tensor over the same bytes may be in use. */
	ready = buffer ? !buffer->exported && !buffer->occupancy : tmi_tensor_is_private(root);
	ready = ready && !tmi_tensor_is_in_use(root) &&
		(write ? root->storage.kind != TMI_NO_STORAGE : !tmi_tensor_is_constant(tensor));
	tmi_tensor_unlock(root);
	return ready;
}

static ALWAYS_INLINE bool is_plain(struct tmi_batch *batch)
{
	if (batch->opts.progress || batch->size >= 2 * TMI_BYTES_PER_THREAD)
		return false;
	for (size_t i = 0; i < batch->count; i++)
		if (!is_ready(batch->ranges[i].tensor, batch->write))
			return false;
	return tmi_batch_must_be_buffered(batch) || tmi_batch_is_cached(batch);
}

/* For the result of a batch that has begun to move bytes. */
static int spoil_if_failed(const struct tmi_batch *batch, int err)
{
	if (err && batch->write)
		batch->file->spoilt = true;
	return err;
}

static __attribute__((noinline)) int move_many(const struct tmi_batch *batch, uint64_t *moved)
{
	const struct tm_file_range *next = batch->ranges, *const end = next + batch->count;
	struct tmi_gather gather;
	int err = 0;

	while (!err && next < end) {
		const struct tm_file_range *first = next;
		uint64_t size = 0;

		gather.count = 0;
		do {
			void *data;

			err = tm_tensor_map(next->tensor, tmi_range_access(next, batch->write),
					    batch->opts.timeout_ms, &data);
			if (err)
				break;
			if (tmi_range_size(next))
				tmi_gather_add(&gather, (char *)data + next->tensor_offset,
					       (size_t)tmi_range_size(next), next->file_offset);
			size += tmi_range_size(next);
		} while (++next < end &&
			 (!gather.count || tmi_gather_admits(gather.count, gather.end, batch->write,
							     next->file_offset)));
		if (!err || *moved)
			err = spoil_if_failed(
				batch, err ?: tmi_gather_move(&gather, batch->file, batch->write));
		*moved += err ? 0 : size;
		for (; first < next; first++)
			err = tm_tensor_unmap(first->tensor) ?: err;
	}
	return err;
}

/* Each return after a system call is mispredicted, so this one is made from the top. */
static ALWAYS_INLINE int move_one(const struct tmi_batch *batch, bool write, uint64_t *moved)
{
	const struct tm_file_range *const range = batch->ranges;
	const size_t size = (size_t)batch->size;
	const off_t offset = (off_t)range->file_offset;
	const int fd = batch->file->fd;
	void *data;
	int err = tm_tensor_map(range->tensor, tmi_range_access(range, write),
				batch->opts.timeout_ms, &data);

	if (unlikely(err))
		return err;
	data = (char *)data + range->tensor_offset;
	if (unlikely((write ? pwrite(fd, data, size, offset) : pread(fd, data, size, offset)) !=
		     (ssize_t)size))
		err = spoil_if_failed(batch, tmi_file_move(batch->file, write, data, size,
							   range->file_offset));
	*moved = err ? 0 : size;
	return tm_tensor_unmap(range->tensor) ?: err;
}

static __attribute__((noinline)) int report_plainly(uint64_t moved, struct tm_io_report *report)
{
	struct tm_io_report ours = { 0 };

	tmi_report_add(&ours, TM_IO_BUFFERED, moved);
	return tmi_sized_write(report, &ours);
}

static ALWAYS_INLINE int move(struct tm_file *file, bool write, const struct tm_file_range *ranges,
			      size_t count, const struct tm_io_opts *opts,
			      struct tm_io_report *report)
{
	struct tmi_batch batch;
	uint64_t moved = 0;
	int err = check_batch(&batch, file, write, ranges, count, opts);

	if (likely(!err)) {
		if (!is_plain(&batch))
			return tmi_transfer_now(&batch, report);
		if (write)
			file->writers++;
		err = count == 1 && batch.size ? move_one(&batch, write, &moved) :
						 move_many(&batch, &moved);
		if (write)
			file->writers--;
	}
	return (report ? report_plainly(moved, report) : 0) ?: err;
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

static int start(struct tm_file *file, bool write, const struct tm_file_range *ranges, size_t count,
		 const struct tm_io_opts *opts, struct tm_transfer **out)
{
	struct tmi_batch batch;

	return check_batch(&batch, file, write, ranges, count, opts) ?:
		       tmi_transfer_start(&batch, out);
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
