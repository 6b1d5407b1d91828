// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/base/util.h"
#include "libtm/planner/extent.h"
#include "libtm/planner/sort.h"

static int fail_too_large(size_t index)
{
	return tmi_fail(EOVERFLOW, "buffer %zu takes sizes, alignments and offsets past 2^62 bytes",
			index);
}

static int check_buffer(const struct tm_plan_buffer *buffers, size_t count, size_t index)
{
	const struct tm_plan_buffer *const buffer = &buffers[index];

	if (unlikely(buffer->lower >= buffer->upper) &&
	    (buffer->lower > buffer->upper || buffer->size))
		return tmi_fail(EINVAL,
				"buffer %zu is never live: upper (%" PRId64
				") is exclusive, and must be above lower (%" PRId64 ")",
				index, buffer->upper, buffer->lower);
	if (buffer->size > TM_PLAN_MAX_BYTES || buffer->offset > TM_PLAN_MAX_BYTES)
		return fail_too_large(index);
	if (likely(buffer->placement == TM_PLAN_ANYWHERE) || buffer->placement == TM_PLAN_FIXED)
		return 0;
	if (buffer->placement != TM_PLAN_ALIAS)
		return tmi_fail(EINVAL, "buffer %zu has an unknown placement", index);
	if (buffer->parent >= count)
		return tmi_fail(EINVAL, "buffer %zu has a parent, %u, that does not exist", index,
				buffer->parent);
	if (!range_fits(buffer->offset, buffer->size, buffers[buffer->parent].size))
		return tmi_fail(EINVAL, "buffer %zu does not fit in its parent, buffer %u", index,
				buffer->parent);
	return 0;
}

/* Walks up to the root, then points the whole path at it, so that each link costs once. */
static int find_root(struct tm_plan_buffer *extents, size_t count, size_t index)
{
	size_t root = index, links = 0;
	uint64_t inset = 0;

	for (; extents[root].placement == TM_PLAN_ALIAS; root = extents[root].parent) {
		if (++links > count)
			return tmi_fail(EINVAL, "buffer %zu is an alias of itself", root);
		inset += extents[root].offset;
	}
	while (index != root) {
		struct tm_plan_buffer *const alias = &extents[index];
		const uint64_t rest = inset - alias->offset;

		index = alias->parent;
		alias->parent = (uint32_t)root;
		alias->offset = inset;
		inset = rest;
	}
	return 0;
}

static int fold_alias(struct tm_plan_buffer *extents, size_t index)
{
	struct tm_plan_buffer *const alias = &extents[index], *const root = &extents[alias->parent];

	if (excess_over(alias->offset, MAX(alias->alignment, 1)))
		return tmi_fail(EINVAL,
				"buffer %zu starts %" PRIu64
				" bytes into buffer %u, which is no multiple of its alignment",
				index, alias->offset, alias->parent);
	root->alignment = MAX(root->alignment, 1);
	if (!join_alignment(&root->alignment, alias->alignment))
		return fail_too_large(index);
	if (alias->size) {
		root->lower = MIN(root->lower, alias->lower);
		root->upper = MAX(root->upper, alias->upper);
	}
	alias->size = 0;
	return 0;
}

static int fold_aliases(struct input *input)
{
	struct tm_plan_buffer *const extents = malloc(input->count * sizeof(*extents));
	int error = 0;

	if (!extents)
		return tmi_fail_nomem();
	input->extents = input->copy =
		memcpy(extents, input->buffers, input->count * sizeof(*extents));
	for (size_t i = 0; i < input->count && !error; i++)
		if (extents[i].placement == TM_PLAN_ALIAS)
			error = find_root(extents, input->count, i) ?: fold_alias(extents, i);
	return error;
}

struct survey {
	bool has_aliases, out_of_order;
};

/* Checks the extents, and lists the births in the caller's order. */
static int survey_extents(struct input *input, struct survey *survey)
{
	const struct input local = *input; /* which no store can change */
	uint64_t total = 0, highest = 0;
	int64_t latest = INT64_MIN;
	uint32_t listed = 0;

	for (size_t i = 0; i < local.count; i++) {
		const struct tm_plan_buffer *const extent = &local.extents[i];
		const int error = check_buffer(local.extents, local.count, i);
		uint64_t alignment;

		if (error)
			return error;
		if (unlikely(extent->placement == TM_PLAN_ALIAS)) {
			survey->has_aliases = true;
			continue;
		}
		alignment = full_alignment(&local, extent);
		if (unlikely(alignment - 1 >= TM_PLAN_MAX_BYTES))
			return fail_too_large(i);
		if (unlikely(extent->placement == TM_PLAN_FIXED)) {
			if (excess_over(extent->offset, alignment))
				return tmi_fail(EINVAL,
						"buffer %zu is fixed at %" PRIu64
						", which is no multiple of its alignment, %" PRIu64,
						i, extent->offset, alignment);
			highest = MAX(highest, extent->offset);
			input->has_fixed = true;
		}
		total += padded_size(&local, extent) + alignment - 1;
		if (unlikely(!range_fits(highest, total, TM_PLAN_MAX_BYTES)))
			return fail_too_large(i);
		if (unlikely(!extent->size))
			continue;
		if (unlikely(extent->lower < latest))
			survey->out_of_order = true;
		latest = extent->lower;
		local.births[listed++] = (uint32_t)i;
	}
	input->birth_count = listed;
	return 0;
}

static int sort_births(struct input *input)
{
	struct keyed *const order = malloc(2 * (size_t)input->birth_count * sizeof(*order));

	if (!order)
		return tmi_fail_nomem();
	for (uint32_t rank = 0; rank < input->birth_count; rank++) {
		const uint32_t index = input->births[rank];

		order[rank] = (struct keyed){ time_key(input->extents[index].lower), index };
	}
	tmi_plan_sort(order, input->birth_count);
	for (uint32_t rank = 0; rank < input->birth_count; rank++)
		input->births[rank] = order[rank].index;
	free(order);
	return 0;
}

int tmi_plan_read(struct input *input, const struct tm_plan_buffer *buffers, size_t count,
		  const struct tm_plan_opts *opts, const uint64_t *offsets)
{
	struct survey survey = { 0 };
	int error = tmi_sized_read(&input->opts, opts);

	if (error)
		return error;
	if (count && (!buffers || !offsets))
		return tmi_fail(EINVAL, "the buffers or the offsets are NULL");
	if (count > TM_PLAN_MAX_BUFFERS)
		return tmi_fail(E2BIG, "%zu buffers are more than the %u that a plan can hold",
				count, TM_PLAN_MAX_BUFFERS);
	input->opts.alignment = MAX(input->opts.alignment, 1);
	input->buffers = input->extents = buffers;
	input->count = count;
	input->copy = NULL;
	input->has_fixed = false;
	input->births = malloc((count + 1) * sizeof(*input->births));
	error = input->births ? survey_extents(input, &survey) : tmi_fail_nomem();
	if (!error && survey.has_aliases)
		error = fold_aliases(input) ?: survey_extents(input, &survey);
	if (!error && survey.out_of_order)
		error = sort_births(input);
	if (error)
		tmi_plan_input_free(input);
	return error;
}

void tmi_plan_input_free(struct input *input)
{
	free(input->copy);
	free(input->births);
}
