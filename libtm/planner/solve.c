// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/base/util.h"
#include "libtm/planner/skyline.h"
#include "libtm/planner/sort.h"

static int optimise(const struct problem *problem, const struct tm_plan_opts *opts,
		    uint64_t *offsets, struct tm_plan_result *result)
{
	struct keyed *const keys = calloc(2 * (size_t)problem->count + 1, sizeof(*keys));
	uint32_t *const order = calloc(problem->count + 1, sizeof(*order));
	struct skyline *skyline = NULL;
	const int error = keys && order ? tmi_plan_skyline_create(problem, &skyline) :
					  tmi_fail_nomem();
	uint32_t count = 0;

	(void)opts;
	if (!error) {
		for (uint32_t i = 0; i < problem->count; i++)
			if (problem->items[i].fixed == NOT_FIXED)
				keys[count++] = (struct keyed){
					problem->items[i].first - problem->items[i].end, i
				};
		tmi_plan_sort(keys, count);
		for (uint32_t i = 0; i < count; i++)
			order[i] = keys[i].index;
		result->size = tmi_plan_skyline_pack(skyline, order, offsets, &result->steps);
		result->bound = problem->bound;
		result->size = MAX(result->size, result->bound);
	}
	tmi_plan_skyline_destroy(skyline);
	free(keys);
	free(order);
	return error;
}

static int check_fixed_buffers(const struct tm_plan_buffer *buffers, const struct extent *extents,
			       size_t count)
{
	struct extent *fixed;
	uint64_t *offsets;
	size_t first = 0;
	int error;

	while (first < count && buffers[first].placement != TM_PLAN_FIXED)
		first++;
	if (first == count)
		return 0;
	fixed = calloc(count, sizeof(*fixed));
	offsets = calloc(count, sizeof(*offsets));
	for (size_t i = first; fixed && offsets && i < count; i++) {
		if (buffers[i].placement == TM_PLAN_FIXED) {
			fixed[i] = extents[i];
			offsets[i] = buffers[i].offset;
		}
	}
	error = fixed && offsets ? tmi_plan_check_overlap(fixed, count, offsets) : tmi_fail_nomem();
	free(fixed);
	free(offsets);
	return error;
}

static int judge(struct tm_plan_result *result, uint64_t capacity)
{
	if (!capacity || result->size <= capacity) {
		if (result->size == result->bound)
			result->status = TM_PLAN_OPTIMAL;
		else
			result->status = capacity ? TM_PLAN_FITS : TM_PLAN_BEST_SO_FAR;
		return 0;
	}
	if (result->bound > capacity) {
		result->status = TM_PLAN_INFEASIBLE;
		return tmi_fail(ENOSPC,
				"no plan fits the capacity of %" PRIu64
				" bytes: the buffers need at least %" PRIu64,
				capacity, result->bound);
	}
	result->status = TM_PLAN_BEST_SO_FAR;
	return tmi_fail(ENOSPC,
			"the best plan found needs %" PRIu64 " bytes, over the capacity of %" PRIu64
			": a longer search may find one that fits",
			result->size, capacity);
}

static void write_offsets(const struct tm_plan_buffer *buffers, const struct extent *extents,
			  size_t count, const struct problem *problem, const uint64_t *placed,
			  uint64_t *offsets)
{
	for (size_t i = 0; i < count; i++)
		offsets[i] = buffers[i].placement == TM_PLAN_FIXED ? buffers[i].offset : 0;
	for (uint32_t i = 0; i < problem->count; i++)
		offsets[problem->items[i].buffer] = placed[i];
	for (size_t i = 0; i < count; i++)
		offsets[i] = offsets[extents[i].root] + extents[i].inset;
}

static int solve_extents(const struct tm_plan_buffer *buffers, const struct extent *extents,
			 size_t count, const struct tm_plan_opts *opts, uint64_t *offsets,
			 struct tm_plan_result *user_result)
{
	struct tm_plan_result result = { .struct_size = sizeof(result) };
	struct problem problem;
	uint64_t *placed;
	int error;

	error = check_fixed_buffers(buffers, extents, count) ?:
			tmi_plan_problem_init(&problem, buffers, extents, count);
	if (error)
		return error;
	placed = calloc(problem.count + 1, sizeof(*placed));
	error = placed ? optimise(&problem, opts, placed, &result) : tmi_fail_nomem();
	if (!error) {
		error = judge(&result, opts->capacity);
		if (user_result)
			error = tmi_sized_write(user_result, &result) ?: error;
	}
	if (!error)
		write_offsets(buffers, extents, count, &problem, placed, offsets);
	free(placed);
	tmi_plan_problem_free(&problem);
	return error;
}

int tm_plan_solve(const struct tm_plan_buffer *buffers, size_t count,
		  const struct tm_plan_opts *user_opts, uint64_t *offsets,
		  struct tm_plan_result *result)
{
	struct tm_plan_opts opts;
	struct extent *extents;
	int error;

	if (count && (!buffers || !offsets))
		return tmi_fail(EINVAL, "the buffers or the offsets are NULL");
	error = tmi_sized_read(&opts, user_opts) ?:
			tmi_plan_extents(buffers, count, opts.alignment, &extents);
	if (error)
		return error;
	error = solve_extents(buffers, extents, count, &opts, offsets, result);
	free(extents);
	return error;
}

const char *tm_plan_status_name(enum tm_plan_status status)
{
	switch (status) {
	case TM_PLAN_BEST_SO_FAR:
		return "best so far";
	case TM_PLAN_FITS:
		return "fits";
	case TM_PLAN_OPTIMAL:
		return "optimal";
	case TM_PLAN_INFEASIBLE:
		return "infeasible";
	}
	return "unknown";
}
