// SPDX-License-Identifier: MIT
/* A radix sort. With qsort(), sorting would be most of the time that a model takes to plan. */
#include <string.h>

#include "libtm/planner/sort.h"

#define FEW 32

static void sort_by_insertion(struct keyed *entries, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		const struct keyed entry = entries[i];
		size_t slot = i;

		for (; slot && entries[slot - 1].key > entry.key; slot--)
			entries[slot] = entries[slot - 1];
		entries[slot] = entry;
	}
}

void tmi_plan_sort(struct keyed *entries, size_t count)
{
	struct keyed *from = entries, *to = entries + count;
	uint64_t varying = 0;

	if (count <= FEW) {
		sort_by_insertion(entries, count);
		return;
	}
	for (size_t i = 1; i < count; i++)
		varying |= entries[i].key ^ entries[0].key;
	while (varying) {
		const int shift = __builtin_ctzll(varying);
		struct keyed *const sorted = to;
		uint32_t start[257] = { 0 };

		for (size_t i = 0; i < count; i++)
			start[(from[i].key >> shift & 255) + 1]++;
		for (size_t digit = 1; digit < 256; digit++)
			start[digit] += start[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[start[from[i].key >> shift & 255]++] = from[i];
		to = from;
		from = sorted;
		varying &= ~(255ULL << shift);
	}
	if (from != entries)
		memcpy(entries, from, count * sizeof(*entries));
}
