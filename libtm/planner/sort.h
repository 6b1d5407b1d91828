/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_PLANNER_SORT_H
#define LIBTM_PLANNER_SORT_H

#include <stddef.h>
#include <stdint.h>

struct keyed {
	uint64_t key;
	uint32_t index;
};

/* Stable, by ascending key. `entries` has room for 2 * count: the second half is scratch. */
void tmi_plan_sort(struct keyed *entries, size_t count);

/* A key that sorts as the signed time does. */
static inline uint64_t time_key(int64_t time)
{
	return (uint64_t)time ^ (1ULL << 63);
}

#endif
