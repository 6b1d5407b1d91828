/* SPDX-License-Identifier: MIT */
/* These commands gather a JSON value, and then print it as it is or as a table. */
#ifndef TMCTL_BOARD_REPORT_H
#define TMCTL_BOARD_REPORT_H

#include <jansson.h>

#include <libtm/system.h>

#include "tools/tmctl/units.h"

#define COUNTER_COUNT 8

/* The module's counters, named as in its own files. */
extern const char *const counter_names[COUNTER_COUNT];

/* An object of those counters. One that has no limit is null. */
json_t *usage_as_json(const struct tm_usage *usage);

/* A string from the kernel, with '?' for each byte that is not printable ASCII. */
json_t *printable_as_json(const char *text);

const char *text_at(const json_t *object, const char *key);
json_int_t integer_at(const json_t *object, const char *key);
struct size_text size_at(const json_t *object, const char *key);

/* A counter as a size or a count, whichever it is. */
struct size_text counter_at(const json_t *object, const char *key);

/* Prints the report, by `print` unless it is wanted as JSON, and frees it. An exit status. */
int show_report(json_t *report, bool as_json, void (*print)(const json_t *report));

#endif
