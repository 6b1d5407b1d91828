/* SPDX-License-Identifier: MIT */
#ifndef TMCTL_PLAN_SVG_H
#define TMCTL_PLAN_SVG_H

#include "tools/tmctl/plan/table.h"

/* Draws a plan as time against address. */
void plan_svg_write(const struct plan_table *table, const uint64_t *offsets,
		    const struct tm_plan_result *result, const char *title, FILE *file);

#endif
