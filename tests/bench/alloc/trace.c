// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tests/bench/alloc/trace.h"

static void read_calls(FILE *file, struct trace *trace)
{
	size_t capacity = 0;
	char kind;

	for (struct call call; fscanf(file, " %c %zu", &kind, &call.slot) == 2;) {
		call.size = 0;
		if (kind == 'a' ? fscanf(file, "%zu", &call.size) != 1 : kind != 'f')
			break;
		call.size += kind == 'a' && !call.size;
		if (trace->count == capacity) {
			capacity = 2 * capacity + 1024;
			trace->calls = reallocarray(trace->calls, capacity, sizeof(call));
			if (!trace->calls)
				err(1, "%s", trace->name);
		}
		trace->calls[trace->count++] = call;
	}
	if (!feof(file) || !trace->count)
		errx(1, "%s: call %zu is not `a ID BYTES` or `f ID`", trace->name,
		     trace->count + 1);
}

static void assign_slots(struct trace *trace)
{
	size_t ids = 0, unused_count = 0, *unused = calloc(trace->count, sizeof(*unused));
	struct call *by_id;
	uint64_t live = 0;

	for (size_t i = 0; i < trace->count; i++)
		ids = MAX(ids, trace->calls[i].slot + 1);
	by_id = calloc(MAX(ids, 1), sizeof(*by_id));
	if (!by_id || !unused)
		err(1, "%s", trace->name);
	for (struct call *call = trace->calls; call < trace->calls + trace->count; call++) {
		struct call *const block = &by_id[call->slot];

		if (!block->size == !call->size)
			errx(1, "%s: id %zu is allocated or freed twice", trace->name, call->slot);
		if (call->size)
			block->slot = unused_count ? unused[--unused_count] : trace->slots++;
		else
			unused[unused_count++] = block->slot;
		live = live + call->size - block->size;
		trace->peak = MAX(trace->peak, live);
		block->size = call->size;
		call->slot = block->slot;
	}
	if (live)
		errx(1, "%s ends with live blocks, so it cannot be looped", trace->name);
	free(by_id);
	free(unused);
}

void read_trace(const char *path, struct trace *trace)
{
	const char *const name = basename(path);
	FILE *const file = fopen(path, "re");

	if (!file)
		err(1, "%s", path);
	*trace = (struct trace){ .name = strndup(name, strcspn(name, ".")) };
	read_calls(file, trace);
	fclose(file);
	assign_slots(trace);
}

void destroy_trace(struct trace *trace)
{
	free(trace->calls);
	free(trace->name);
}
