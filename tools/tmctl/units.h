/* SPDX-License-Identifier: MIT */
/* Numbers as people type and read them. */
#ifndef TMCTL_UNITS_H
#define TMCTL_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* A whole decimal number, with an optional binary suffix: 4096, 64M, 2GiB. */
bool parse_size(const char *text, uint64_t *bytes);

struct size_text {
	char text[16];
};

/* "588 KiB", "6.2 MiB". Use it as format_size(bytes).text within one expression. */
struct size_text format_size(uint64_t bytes);

#endif
