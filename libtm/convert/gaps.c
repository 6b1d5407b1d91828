// SPDX-License-Identifier: MIT
/* The destination's padding: finding it, and writing it as zero. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/convert/parallel.h"
#include "libtm/convert/plan.h"

#define LONGEST_LANE_PADDING 64

/* Lists the axes that take more than one step, by stride. Returns how many there are. */
static unsigned int sort_axes(const struct tm_desc *dst, int *axes)
{
	unsigned int count = 0;

	for (int axis = dst->rank - 1; axis >= 0; axis--) {
		const uint64_t stride = tmi_magnitude(dst->strides[axis]);
		unsigned int at = count;

		if (dst->dims[axis] <= tmi_desc_block_of(dst, axis))
			continue;
		for (; at && tmi_magnitude(dst->strides[axes[at - 1]]) > stride; at--)
			axes[at] = axes[at - 1];
		axes[at] = axis;
		count++;
	}
	return count;
}

/* The lanes that a last block leaves empty, or a short gap after each innermost run. */
static struct tmi_lane_padding find_lane_padding(const struct tm_desc *dst, const int *axes,
						 unsigned int count)
{
	const size_t size = tmi_cast_size(dst->type);
	const unsigned int has_run = count && dst->strides[axes[0]] == (int64_t)size;
	const uint64_t run = has_run ? size * (uint64_t)dst->dims[axes[0]] : size;
	uint64_t gap;

	if (dst->gaps != TM_GAPS_PADDING)
		return (struct tmi_lane_padding){ -1, 0 };
	if (dst->block > 1)
		return (struct tmi_lane_padding){
			dst->block_axis,
			(size_t)(-dst->dims[dst->block_axis] & (dst->block - 1)) * size
		};
	if (tmi_is_packed(dst))
		return (struct tmi_lane_padding){ -1, 1 }; /* a scalar's other half */
	gap = count > has_run ? tmi_magnitude(dst->strides[axes[has_run]]) - run : 0;
	if (!gap || gap > LONGEST_LANE_PADDING || gap % size)
		return (struct tmi_lane_padding){ -1, 0 };
	/* Every run needs the room, the last of each row and of the tensor too. */
	for (uint64_t i = has_run, span = run + gap; i <= count; i++) {
		const uint64_t room = i < count ? tmi_magnitude(dst->strides[axes[i]]) : dst->size;

		if (room < span)
			return (struct tmi_lane_padding){ -1, 0 };
		if (i < count)
			span += room * (uint64_t)(dst->dims[axes[i]] - 1);
	}
	return (struct tmi_lane_padding){ has_run ? axes[0] : -1, (size_t)gap };
}

int tmi_gaps_init(struct tmi_gaps *gaps, const struct tm_desc *dst, struct tmi_lane_padding *lane)
{
	struct tmi_lane_padding none = { -1, 0 };
	int axes[TM_MAX_RANK];
	const unsigned int count = sort_axes(dst, axes);
	const bool after_blocks = dst->block > 1 || tmi_is_packed(dst);
	size_t span = tmi_desc_block_size(dst);

	if (lane)
		*lane = find_lane_padding(dst, axes, count);
	else
		lane = &none;
	if (!after_blocks && lane->axis < 0)
		span += lane->length;
	gaps->run = span;
	gaps->depth = 0;
	for (unsigned int i = 0; i < count; i++) {
		const size_t step = (size_t)tmi_magnitude(dst->strides[axes[i]]);
		const size_t steps = (size_t)tmi_desc_steps(dst, axes[i]);
		const bool extends_run = !gaps->depth && step == span;

		if (step < span)
			return tmi_fail(
				EINVAL,
				"the destination overlaps itself: axis %d has a stride of %zu, but the axes inside it span %zu bytes",
				axes[i], step, span);
		span += step * (steps - 1);
		if (!after_blocks && lane->axis == axes[i])
			span += lane->length;
		if (extends_run) {
			gaps->run = span;
		} else {
			gaps->levels[gaps->depth].count = steps;
			gaps->levels[gaps->depth++].step = step;
		}
	}
	gaps->size = dst->gaps == TM_GAPS_PADDING ? (size_t)dst->size : gaps->run;
	return 0;
}

/* Steps `first` to `end` of a level that has `room` bytes at dst. Its last step gets the rest. */
static void zero_level(const struct tmi_gaps *gaps, tmi_zero_fn *zero, unsigned int depth,
		       char *dst, size_t room, size_t first, size_t end)
{
	const size_t count = gaps->levels[depth - 1].count, step = gaps->levels[depth - 1].step;

	if (depth == 1 && first < MIN(end, count - 1)) {
		zero(dst + first * step + gaps->run, step - gaps->run, MIN(end, count - 1) - first,
		     (ptrdiff_t)step);
		first = MIN(end, count - 1);
	}
	for (size_t i = first; i < end; i++) {
		const size_t share = i == count - 1 ? room - i * step : step;

		if (depth == 1)
			memset(dst + i * step + gaps->run, 0, share - gaps->run);
		else
			zero_level(gaps, zero, depth - 1, dst + i * step, share, 0,
				   gaps->levels[depth - 2].count);
	}
}

void tmi_gaps_zero(const struct tmi_gaps *gaps, tmi_zero_fn *zero, char *dst, unsigned int part,
		   unsigned int parts)
{
	const size_t count = gaps->depth ? gaps->levels[gaps->depth - 1].count :
					   gaps->size - gaps->run;
	const size_t first = tmi_part_start(count, part, parts);
	const size_t end = tmi_part_start(count, part + 1, parts);

	if (gaps->depth)
		zero_level(gaps, zero, gaps->depth, dst, gaps->size, first, end);
	else
		memset(dst + gaps->run + first, 0, end - first);
}
