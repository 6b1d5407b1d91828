// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/base/util.h"
#include "libtm/planner/optimise.h"
#include "libtm/planner/sweep.h"

/* Writes their offsets too. */
static int check_fixed_buffers(const struct input *input, uint64_t *placed)
{
	struct input fixed = *input;
	int error;

	fixed.births = malloc((input->birth_count + 1) * sizeof(*fixed.births));
	if (!fixed.births)
		return tmi_fail_nomem();
	for (size_t i = 0; i < input->count; i++)
		if (input->buffers[i].placement == TM_PLAN_FIXED)
			placed[i] = input->buffers[i].offset;
	fixed.birth_count = 0;
	for (uint32_t rank = 0; rank < input->birth_count; rank++)
		if (input->buffers[input->births[rank]].placement == TM_PLAN_FIXED)
			fixed.births[fixed.birth_count++] = input->births[rank];
	error = tmi_plan_check_overlap(&fixed, placed);
	free(fixed.births);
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

static int optimise(const struct input *input, struct budget *budget, uint64_t *placed)
{
	struct problem problem;
	uint64_t *offsets;
	int error = tmi_plan_problem_init(&problem, input);

	if (error)
		return error;
	offsets = calloc(problem.count + 1, sizeof(*offsets));
	error = offsets ? tmi_plan_optimise(&problem, budget, offsets) : tmi_fail_nomem();
	for (uint32_t i = 0; !error && i < problem.count; i++)
		placed[problem.items[i].buffer] = offsets[i];
	free(offsets);
	tmi_plan_problem_free(&problem);
	return error;
}

/* `placed` is zeros, and gets the offsets of all but aliases. */
static int place(struct input *input, struct budget *budget, uint64_t *placed)
{
	uint64_t height = NO_PLAN;
	const int error = input->has_fixed ? check_fixed_buffers(input, placed) :
					     tmi_plan_sweep(input, budget, placed, &height);

	if (error || height != NO_PLAN) {
		budget->so_far->size = budget->so_far->bound = height;
		return error;
	}
	budget->steps =
		0; /* like reading the input, a failed sweep takes nothing from the search */
	return optimise(input, budget, placed);
}

static void write_offsets(const struct input *input, const uint64_t *placed, uint64_t *offsets)
{
	if (input->count)
		memcpy(offsets, placed, input->count * sizeof(*offsets));
	for (size_t i = 0; input->copy && i < input->count; i++)
		if (input->extents[i].placement == TM_PLAN_ALIAS)
			offsets[i] = placed[input->extents[i].parent] + input->extents[i].offset;
}

static int solve(struct input *input, struct budget *budget, uint64_t *offsets,
		 struct tm_plan_result *user_result)
{
	uint64_t *const placed = calloc(input->count + 1, sizeof(*placed));
	int error = placed ? place(input, budget, placed) : tmi_fail_nomem();

	if (!error) {
		budget->so_far->steps = budget->steps;
		error = judge(budget->so_far, budget->opts->capacity);
		if (user_result)
			error = tmi_sized_write(user_result, budget->so_far) ?: error;
	}
	if (!error)
		write_offsets(input, placed, offsets);
	free(placed);
	return error;
}

int tm_plan_solve(const struct tm_plan_buffer *buffers, size_t count,
		  const struct tm_plan_opts *opts, uint64_t *offsets, struct tm_plan_result *result)
{
	struct tm_plan_result so_far = { .struct_size = sizeof(so_far) };
	struct budget budget;
	struct input input;
	int error = tmi_plan_read(&input, buffers, count, opts, offsets);

	if (error)
		return error;
	tmi_plan_budget_init(&budget, &input.opts, &so_far);
	error = solve(&input, &budget, offsets, result);
	tmi_plan_input_free(&input);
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
	return NULL;
}
