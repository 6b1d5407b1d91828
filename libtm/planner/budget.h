/* SPDX-License-Identifier: MIT */
/* Solvers count their work in steps. The clock can end a search, but never steers it. */
#ifndef LIBTM_PLANNER_BUDGET_H
#define LIBTM_PLANNER_BUDGET_H

#include <libtm/plan.h>

struct budget {
	uint64_t steps, next_poll, max_steps;
	uint64_t start_ns;
	const struct tm_plan_opts *opts;
	struct tm_plan_result *so_far;
	bool spent;
};

/* Until tmi_plan_budget_enforce(), work is counted but never refused. */
void tmi_plan_budget_init(struct budget *budget, const struct tm_plan_opts *opts,
			  struct tm_plan_result *so_far);
void tmi_plan_budget_enforce(struct budget *budget);
void tmi_plan_budget_poll(struct budget *budget);

static inline bool budget_is_spent(struct budget *budget)
{
	if (budget->steps >= budget->next_poll && !budget->spent)
		tmi_plan_budget_poll(budget);
	return budget->spent;
}

#endif
