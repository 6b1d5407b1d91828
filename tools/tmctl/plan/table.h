/* SPDX-License-Identifier: MIT */
/* Buffers in MiniMalloc's CSV format. */
#ifndef TMCTL_PLAN_TABLE_H
#define TMCTL_PLAN_TABLE_H

#include <stdio.h>

#include <libtm/plan.h>

#define TABLE_MAX_BYTES (256U << 20)

struct plan_row {
	char *id;
	size_t line;
};

struct plan_table {
	struct tm_plan_buffer *buffers;
	struct plan_row *rows;
	size_t count;
	bool has_alignment;
	char error[320]; /* why reading failed */
};

/* Call plan_table_free() whether or not these succeed. The path "-" is standard input. */
bool plan_table_parse(struct plan_table *table, const char *text, size_t length);
bool plan_table_load(struct plan_table *table, const char *path);
void plan_table_free(struct plan_table *table);

void plan_table_write(const struct plan_table *table, const uint64_t *offsets, FILE *file);

#endif
