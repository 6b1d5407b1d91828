// SPDX-License-Identifier: MIT
/* Cuts a range into segments, and chooses the route of each. */
#include <stdlib.h>
#include <unistd.h>

#include "libtm/interop/io/transfer.h"

/* One look at the page cache stands for this much of the file. */
#define PROBE_SPAN (8 << 20)
/* Below this, one staged request with its neighbours beats a direct one and two for its ends. */
#define SMALLEST_DIRECT (64 << 10)
#define BUFFERED_SEGMENT (2 << 20)

struct span {
	char *data;
	uint64_t offset;
	size_t size;
};

const char *tm_io_route_name(enum tm_io_route route)
{
	static const char *const names[] = { "auto", "registered", "direct", "staged", "buffered" };

	return (size_t)route < ARRAY_SIZE(names) ? names[route] : NULL;
}

static struct span take(struct span *span, size_t size)
{
	const struct span front = { span->data, span->offset, size };

	*span = (struct span){ span->data + size, span->offset + size, span->size - size };
	return front;
}

/* How much of the span comes before the next multiple of `step` in the file. */
static size_t up_to_multiple(const struct span *span, uint64_t step)
{
	return (size_t)MIN(span->size, step - span->offset % step);
}

static int enqueue(struct tm_transfer *transfer, struct span span, enum tm_io_route route)
{
	const bool buffered = route == TM_IO_BUFFERED;
	struct tmi_queue *const queue = buffered ? &transfer->buffered : &transfer->uncached;

	queue->bytes += span.size;
	while (span.size) {
		const struct span part =
			take(&span,
			     up_to_multiple(&span, buffered ? BUFFERED_SEGMENT : TMI_REQUEST_SIZE));

		if (queue->count == queue->capacity) {
			const size_t capacity = 2 * queue->capacity + 4;
			struct tmi_segment *const segments =
				reallocarray(queue->segments, capacity, sizeof(*segments));

			if (!segments)
				return tmi_fail_nomem();
			queue->segments = segments;
			queue->capacity = capacity;
		}
		queue->segments[queue->count++] = (struct tmi_segment){
			.data = part.data,
			.offset = part.offset,
			.size = (uint32_t)part.size,
			.route = route,
		};
	}
	return 0;
}

/* The best route that this memory allows. */
static enum tm_io_route route_for(const struct tm_transfer *transfer,
				  const struct tmi_buffer *buffer)
{
	enum tm_io_route best = TM_IO_REGISTERED;

	if (buffer->imported || (buffer->arena && !(buffer->arena->capabilities & TM_CAN_PIN)))
		best = TM_IO_STAGED;
	else if (!buffer->arena) /* it may be a driver's CMA, where a long-term pin never returns */
		best = TM_IO_DIRECT;
	return MAX(best, transfer->opts.route ?: TM_IO_DIRECT);
}

/*
 * The aligned middle can go straight to the tensor. Its ends are read as whole blocks and
 * trimmed, or are written through the page cache, which keeps the rest of their pages.
 */
static int add_uncached(struct tm_transfer *transfer, struct span span, enum tm_io_route route)
{
	const struct tm_file *const file = transfer->file;
	const enum tm_io_route ends = transfer->write ? TM_IO_BUFFERED : TM_IO_STAGED;
	const uint64_t block =
		MAX(file->offset_alignment, transfer->write ? (uint32_t)getpagesize() : 1);
	const struct span head = take(&span, (size_t)MIN(span.size, -span.offset % block));
	const struct span middle = take(&span, (size_t)align_down(span.size, block));

	if (middle.size < SMALLEST_DIRECT)
		route = ends;
	else if ((uintptr_t)middle.data % file->memory_alignment)
		route = TM_IO_STAGED;
	else if ((uintptr_t)middle.data % file->offset_alignment)
		route = MAX(route, TM_IO_DIRECT); /* each registered page must hold whole blocks */
	return enqueue(transfer, head, ends)		?:
		       enqueue(transfer, middle, route) ?:
							  enqueue(transfer, span, ends);
}

/*
 * Neighbours in a batch share one answer, so that many small tensors cost few system calls. The
 * sample is from all that the batch may read there: reading a header caches a little after it.
 */
static bool is_cached(struct tm_transfer *transfer, const struct span *span, uint64_t batch_size)
{
	if (span->offset < transfer->probed_start || span->offset >= transfer->probed_end) {
		const uint64_t end = MAX(transfer->file->size, span->offset + span->size);

		transfer->probed_start = align_down(span->offset, PROBE_SPAN);
		transfer->probed_end = transfer->probed_start + PROBE_SPAN;
		transfer->cached = tmi_file_is_cached(
			transfer->file, span->offset,
			MIN(MIN(transfer->probed_end, end) - span->offset, batch_size));
	}
	return transfer->cached;
}

int tmi_transfer_add(struct tm_transfer *transfer, const struct tmi_buffer *buffer, char *data,
		     uint64_t offset, size_t size, uint64_t batch_size)
{
	const bool automatic = transfer->opts.route == TM_IO_AUTO;
	const enum tm_io_route route = route_for(transfer, buffer);
	struct span span = { data, offset, size };
	int err = 0;

	if (route == TM_IO_BUFFERED || transfer->file->direct_fd < 0 ||
	    (automatic && batch_size < TMI_DIRECT_MIN))
		return enqueue(transfer, span, TM_IO_BUFFERED);
	if (!automatic || transfer->write)
		return add_uncached(transfer, span, route);
	while (span.size && !err) {
		const struct span part = take(&span, up_to_multiple(&span, PROBE_SPAN));

		err = is_cached(transfer, &part, batch_size) ?
			      enqueue(transfer, part, TM_IO_BUFFERED) :
			      add_uncached(transfer, part, route);
	}
	return err;
}
