// SPDX-License-Identifier: GPL-2.0-only
#include "libtm/base/util.h"
#include "tests/common/random.h"
#include "tests/common/tiling.h"

#define STILL_LIVE INT64_MAX

/* Ends the live buffers that touch [*start, *end), and widens it to the room that they held. */
static void end_buffers(struct tm_plan_buffer *buffers, size_t count, int64_t time, uint64_t *start,
			uint64_t *end)
{
	for (struct tm_plan_buffer *buffer = buffers; buffer != buffers + count; buffer++) {
		if (buffer->upper != STILL_LIVE || buffer->offset >= *end ||
		    buffer->offset + buffer->size <= *start)
			continue;
		buffer->upper = time;
		*start = MIN(*start, buffer->offset);
		*end = MAX(*end, buffer->offset + buffer->size);
	}
}

void make_tiling(struct tm_plan_buffer *buffers, size_t count, uint64_t height, unsigned int live,
		 uint64_t *seed)
{
	const uint64_t largest = MAX(2 * height / live, 1);
	uint64_t start = 0, end = height;
	int64_t time = 0;
	size_t made = 0;

	while (made < count) {
		for (; start < end; made++) {
			const uint64_t wanted = 1 + random_below(seed, largest);
			const uint64_t size = made + 1 < count ? MIN(wanted, end - start) :
								 end - start;

			buffers[made] = (struct tm_plan_buffer){
				.lower = time, .upper = STILL_LIVE, .size = size, .offset = start
			};
			start += size;
		}
		time++;
		start = made < count ? random_below(seed, height) : 0;
		end = made < count ? start + 1 + random_below(seed, largest) : height;
		end = MIN(end, height);
		end_buffers(buffers, made, time, &start, &end);
	}
}

void shuffle_buffers(struct tm_plan_buffer *buffers, size_t count, uint64_t *seed)
{
	while (count > 1) {
		const size_t other = (size_t)random_below(seed, count--);
		const struct tm_plan_buffer last = buffers[count];

		buffers[count] = buffers[other];
		buffers[other] = last;
	}
}

void mirror_buffers(struct tm_plan_buffer *buffers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const int64_t lower = buffers[i].lower;

		buffers[i].lower = -buffers[i].upper;
		buffers[i].upper = -lower;
	}
}
