/* SPDX-License-Identifier: MIT */
/* Showing what is in a tensor file, whose names may hold anything. */
#ifndef TMCTL_LOAD_SHOW_H
#define TMCTL_LOAD_SHOW_H

#include <jansson.h>

#include <libtm/desc.h>

struct shown {
	char text[1024];
};

/* With control characters as \xNN, and cut short with "..." if it does not fit. */
struct shown show_text(const char *text);

/* "1x3x224x224", or "scalar". */
struct shown show_shape(const struct tm_desc *desc);

/* {"name", "type", "shape", "bytes"}, or NULL. */
json_t *tensor_as_json(const char *name, const struct tm_desc *desc);

/* These return an exit status. The first takes the value, which is NULL if it could not be made. */
int show_json(json_t *value);
int fail_in_library(void);

#endif
