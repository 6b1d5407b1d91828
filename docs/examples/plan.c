// SPDX-License-Identifier: MIT
/* Plans a residual block whose activation runs in place, and the layer after it. */
#include <inttypes.h>
#include <stdio.h>

#include <libtm/plan.h>

enum {
	INPUT,
	HIDDEN,
	SUM,
	RELU,
	OUTPUT,
	COUNT
};

int main(void)
{
	const struct tm_plan_buffer buffers[COUNT] = {
		[INPUT] = { .lower = 0, .upper = 3, .size = 802816 },
		[HIDDEN] = { .lower = 0, .upper = 2, .size = 200704 },
		[SUM] = { .lower = 1, .upper = 4, .size = 802816 },
		[RELU] = { .lower = 3,
			   .upper = 5,
			   .size = 802816,
			   .placement = TM_PLAN_ALIAS,
			   .parent = SUM },
		[OUTPUT] = { .lower = 4, .upper = 6, .size = 4000 },
	};
	TM_OPTS(tm_plan_opts, opts, .alignment = 64);
	TM_OPTS(tm_plan_result, result);
	uint64_t offsets[COUNT];

	if (tm_plan_solve(buffers, COUNT, &opts, offsets, &result)) {
		fprintf(stderr, "%s\n", tm_error_message());
		return 1;
	}
	printf("%" PRIu64 " bytes, %s\n", result.size, tm_plan_status_name(result.status));
	for (int i = 0; i < COUNT; i++)
		printf("buffer %d is at %" PRIu64 "\n", i, offsets[i]);
	return 0;
}
