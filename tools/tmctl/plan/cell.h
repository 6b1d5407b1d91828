/* SPDX-License-Identifier: MIT */
/* One cell of a CSV file, as a spreadsheet writes and reads it. */
#ifndef TMCTL_PLAN_CELL_H
#define TMCTL_PLAN_CELL_H

#include <stdint.h>
#include <stdio.h>

/* Reads 1048576, 1048576.0 or 1,048,576. Returns NULL, or what is wrong with the text. */
const char *cell_parse_integer(const char *text, char delimiter, int64_t *value);

/* Quotes where needed, and puts an apostrophe before what a spreadsheet would run. */
void cell_write_text(const char *text, FILE *file);

/* Skips such an apostrophe. */
const char *cell_text(const char *cell);

#endif
