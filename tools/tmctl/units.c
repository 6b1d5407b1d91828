// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/tmctl/units.h"

static const char prefixes[] = "KMGTPE";

bool parse_size(const char *text, uint64_t *bytes)
{
	const char *prefix;
	uint64_t number;
	char *suffix;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	number = strtoull(text, &suffix, 10);
	if (errno)
		return false;
	if (!*suffix) {
		*bytes = number;
		return true;
	}
	prefix = strchr(prefixes, toupper((unsigned char)*suffix));
	if (!prefix || (suffix[1] && strcasecmp(suffix + 1, "iB") != 0))
		return false;
	return !__builtin_mul_overflow(number, 1ULL << (10 * (prefix - prefixes + 1)), bytes);
}

struct size_text format_size(uint64_t bytes)
{
	struct size_text result;
	unsigned int shift = 10;

	if (bytes < 1024) {
		snprintf(result.text, sizeof(result.text), "%u B", (unsigned int)bytes);
		return result;
	}
	while (bytes >> shift >= 1024)
		shift += 10;
	snprintf(result.text, sizeof(result.text), "%.*f %ciB", bytes % (1ULL << shift) != 0,
		 (double)bytes / (double)(1ULL << shift), prefixes[shift / 10 - 1]);
	return result;
}
