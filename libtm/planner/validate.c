// SPDX-License-Identifier: MIT
/* Checks finished plans. It knows nothing of the solvers' sections, skylines or bounds. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/base/util.h"
#include "libtm/planner/extent.h"
#include "libtm/planner/sort.h"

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
		 const struct extent *extents)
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

int tmi_plan_check_overlap(const struct extent *extents, size_t count, const uint64_t *offsets)
{
	struct keyed *const events = calloc(4 * count + 1, sizeof(*events));
	struct range *const ranges = calloc(count + 1, sizeof(*ranges));
	size_t used = 0;
	int error;

	if (events && ranges) {
		/* Deaths go first, and the sort is stable: lifetimes are half-open. */
		for (uint32_t born = 0; born < 2; born++) {
			for (uint32_t i = 0; i < count; i++) {
				const int64_t time = born ? extents[i].lower : extents[i].upper;

				if (!extents[i].size)
					continue;
				ranges[i] =
					(struct range){ offsets[i], offsets[i] + extents[i].size };
				events[used++] = (struct keyed){ time_key(time), 2 * i + born };
			}
		}
		tmi_plan_sort(events, used);
		error = sweep(events, used, ranges, extents);
	} else {
		error = tmi_fail_nomem();
	}
	free(events);
	free(ranges);
	return error;
}

static int check_offset(const struct tm_plan_buffer *buffer, const struct extent *extent,
			size_t index, const uint64_t *offsets, uint64_t capacity)
{
	const uint64_t offset = offsets[index];

	if (buffer->placement == TM_PLAN_FIXED && offset != buffer->offset)
		return tmi_fail(EINVAL, "buffer %zu is at %" PRIu64 " but was fixed at %" PRIu64,
				index, offset, buffer->offset);
	if (buffer->placement == TM_PLAN_ALIAS &&
	    offset != offsets[buffer->parent] + buffer->offset)
		return tmi_fail(EINVAL, "buffer %zu is not %" PRIu64 " bytes into buffer %u", index,
				buffer->offset, buffer->parent);
	if (offset % extent->alignment)
		return tmi_fail(EINVAL,
				"buffer %zu is at %" PRIu64
				", which is no multiple of its alignment, %" PRIu64,
				index, offset, extent->alignment);
	if (!range_fits(offset, extent->size, UINT64_MAX))
		return tmi_fail(EINVAL, "buffer %zu ends past 2^64", index);
	if (capacity && !range_fits(offset, extent->size, capacity))
		return tmi_fail(ENOSPC,
				"buffer %zu ends at %" PRIu64 ", past the capacity of %" PRIu64,
				index, offset + extent->size, capacity);
	return 0;
}

int tm_plan_validate(const struct tm_plan_buffer *buffers, size_t count,
		     const struct tm_plan_opts *user_opts, const uint64_t *offsets)
{
	struct tm_plan_opts opts;
	struct extent *extents;
	int error;

	error = tmi_sized_read(&opts, user_opts) ?:
			tmi_plan_extents(buffers, offsets, count, opts.alignment, &extents);
	if (error)
		return error;
	for (size_t i = 0; i < count && !error; i++)
		error = check_offset(&buffers[i], &extents[i], i, offsets, opts.capacity);
	if (!error)
		error = tmi_plan_check_overlap(extents, count, offsets);
	free(extents);
	return error;
}
