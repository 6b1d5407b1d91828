// SPDX-License-Identifier: MIT
#include <stdbool.h>
#include <string.h>

#include "libtm/base/util.h"
#include "tools/tmctl/plan/cell.h"

#define DIGITS "0123456789"

/* What separates thousands. The last three are no-break spaces and a curly apostrophe. */
static const char *const group_marks[] = { ",", ".", " ", "'", "\u00a0", "\u202f", "\u2019" };

/* The mark at the start of `text`, if exactly three digits follow it. */
static const char *find_group_mark(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(group_marks); i++) {
		const size_t length = strlen(group_marks[i]);

		if (!strncmp(text, group_marks[i], length) && strspn(text + length, DIGITS) == 3)
			return group_marks[i];
	}
	return NULL;
}

static bool append_digits(const char **text, int sign, int64_t *value)
{
	for (; **text >= '0' && **text <= '9'; ++*text)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, sign * (**text - '0'), value))
			return false;
	return true;
}

const char *cell_parse_integer(const char *text, char delimiter, int64_t *value)
{
	const int sign = *text == '-' ? -1 : 1;
	const char *mark = NULL;
	unsigned int groups = 0;
	size_t leading;

	text += *text == '-' || *text == '+';
	leading = strspn(text, DIGITS);
	if (!leading)
		return "is not a whole number";
	if (leading <= 3 && *text != '0')
		mark = find_group_mark(text + leading);
	for (*value = 0;; text += strlen(mark), groups++) {
		if (!append_digits(&text, sign, value))
			return "does not fit in 64 bits";
		if (!mark || find_group_mark(text) != mark)
			break;
	}
	if ((*text == '.' || *text == ',') && (!mark || *text != *mark)) {
		text += 1 + strspn(text + 1, "0");
	} else if (groups == 1 && (*mark == '.' || (*mark == ',' && delimiter != ','))) {
		/* Only a file that is separated by commas is sure not to use them for decimals. */
		return "could be thousands or a fraction: save the numbers as plain digits";
	}
	if (strpbrk(text, "eE") && strpbrk(text, "+"))
		return "may have been rounded: save the numbers as plain digits";
	return *text ? "is not a whole number" : NULL;
}

/* Ids such as -1 and @x are left alone, since other tools must find them again. */
static bool is_formula(const char *text)
{
	text += strspn(text, "' \t\r\n");
	return *text == '=' || (*text && strchr("+-@", *text) && strpbrk(text, "(|!"));
}

void cell_write_text(const char *text, FILE *file)
{
	const char *const guard = is_formula(text) ? "'" : "";

	if (!strpbrk(text, ",;\t\"\r\n")) {
		fprintf(file, "%s%s", guard, text);
		return;
	}
	fprintf(file, "\"%s", guard);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', file);
		fputc(*text, file);
	}
	fputc('"', file);
}

const char *cell_text(const char *cell)
{
	return cell + (*cell == '\'' && is_formula(cell));
}
