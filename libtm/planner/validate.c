// SPDX-License-Identifier: MIT
/* Checks finished plans. It knows nothing of the solvers' sections, skylines or bounds. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/planner/extent.h"
#include "libtm/planner/sort.h"

#define PAIRS_PER_BUFFER 48

struct range {
	uint64_t start, end;
};

/* Ranges that overlap are equal, so inserting one into a tree of live ranges finds its victim. */
static int compare_ranges(const void *left, const void *right)
{
	const struct range *const a = left, *const b = right;

	return (a->start >= b->end) - (b->start >= a->end);
}

static void keep_range(void *range)
{
	(void)range;
}

/* An event's index is twice its buffer's, plus one for a birth. */
static int sweep(const struct keyed *events, size_t count, const struct range *ranges,
		 const struct tm_plan_buffer *extents)
{
	void *live = NULL;
	int error = 0;

	for (size_t i = 0; i < count && !error; i++) {
		const size_t index = events[i].index / 2;
		const struct range *const *found;

		if (events[i].index % 2 == 0) {
			tdelete(&ranges[index], &live, compare_ranges);
			continue;
		}
		found = tsearch(&ranges[index], &live, compare_ranges);
		if (!found)
			error = tmi_fail_nomem();
		else if (*found != &ranges[index])
			error = tmi_fail(EINVAL,
					 "buffer %td and buffer %zu both hold offset %" PRIu64
					 " at time %" PRId64,
					 *found - ranges, index,
					 MAX((*found)->start, ranges[index].start),
					 extents[index].lower);
	}
	tdestroy(live, keep_range);
	return error;
}

static int find_overlap(const struct input *input, const uint64_t *offsets)
{
	const size_t count = input->birth_count;
	struct range *const ranges = malloc(input->count * sizeof(*ranges));
	struct keyed *const events = malloc(4 * count * sizeof(*events));
	int error;

	if (ranges && events) {
		/* Deaths go first, and the sort is stable: lifetimes are half-open. */
		for (size_t rank = 0; rank < count; rank++) {
			const uint32_t i = input->births[rank];
			const struct tm_plan_buffer *const extent = &input->extents[i];

			ranges[i] = (struct range){ offsets[i], offsets[i] + extent->size };
			events[rank] = (struct keyed){ time_key(extent->upper), 2 * i };
			events[count + rank] = (struct keyed){ time_key(extent->lower), 2 * i + 1 };
		}
		tmi_plan_sort(events, 2 * count);
		error = sweep(events, 2 * count, ranges, input->extents);
	} else {
		error = tmi_fail_nomem();
	}
	free(ranges);
	free(events);
	return error;
}

/* Where few are live at once, trying each pair is quicker than a tree. False if many are. */
static bool is_plainly_clear(const struct input *input, const uint64_t *offsets)
{
	const struct tm_plan_buffer *const extents = input->extents;
	const uint32_t *const last = input->births + input->birth_count;
	ptrdiff_t pairs_left = PAIRS_PER_BUFFER * (ptrdiff_t)input->birth_count;

	for (const uint32_t *older = input->births; older < last; older++) {
		const int64_t death = extents[*older].upper;
		const uint64_t spread = extents[*older].size - 1, top = offsets[*older] + spread;
		const uint32_t *younger = older + 1;

		/* One that starts above `top` wraps around, to more than both sizes together. */
		for (; younger < last && extents[*younger].lower < death; younger++)
			if (top - offsets[*younger] < spread + extents[*younger].size)
				return false;
		pairs_left -= younger - older;
		if (pairs_left < 0)
			return false;
	}
	return true;
}

/* Padding is left out: what starts inside it would not be aligned. */
int tmi_plan_check_overlap(const struct input *input, const uint64_t *offsets)
{
	return is_plainly_clear(input, offsets) ? 0 : find_overlap(input, offsets);
}

static int check_offset(const struct input *input, size_t index, const uint64_t *offsets)
{
	const struct tm_plan_buffer *const buffer = &input->buffers[index];
	const struct tm_plan_buffer *const extent = &input->extents[index];
	const uint64_t offset = offsets[index], capacity = input->opts.capacity;
	uint64_t alignment = MAX(buffer->alignment, 1), end;

	if (buffer->placement == TM_PLAN_FIXED && offset != buffer->offset)
		return tmi_fail(EINVAL, "buffer %zu is at %" PRIu64 " but was fixed at %" PRIu64,
				index, offset, buffer->offset);
	if (likely(buffer->placement != TM_PLAN_ALIAS))
		alignment = full_alignment(input, extent);
	else if (offset != offsets[buffer->parent] + buffer->offset)
		return tmi_fail(EINVAL, "buffer %zu is not %" PRIu64 " bytes into buffer %u", index,
				buffer->offset, buffer->parent);
	if (excess_over(offset, alignment))
		return tmi_fail(EINVAL,
				"buffer %zu is at %" PRIu64
				", which is no multiple of its alignment, %" PRIu64,
				index, offset, alignment);
	if (__builtin_add_overflow(offset, padded_size(input, extent), &end))
		return tmi_fail(EINVAL, "buffer %zu ends past 2^64", index);
	if (capacity && end > capacity)
		return tmi_fail(ENOSPC,
				"buffer %zu ends at %" PRIu64 ", past the capacity of %" PRIu64,
				index, end, capacity);
	return 0;
}

int tm_plan_validate(const struct tm_plan_buffer *buffers, size_t count,
		     const struct tm_plan_opts *opts, const uint64_t *offsets)
{
	struct input input;
	int error = tmi_plan_read(&input, buffers, count, opts, offsets);

	if (error)
		return error;
	for (size_t i = 0; i < count && !error; i++)
		error = check_offset(&input, i, offsets);
	if (!error)
		error = tmi_plan_check_overlap(&input, offsets);
	tmi_plan_input_free(&input);
	return error;
}
