// SPDX-License-Identifier: MIT
#include <string.h>

#include "tools/tmctl/board/report.h"
#include "tools/tmctl/command.h"
#include "tools/tmctl/load/show.h"

const char *const counter_names[COUNTER_COUNT] = {
	"bytes",   "contiguous_bytes", "arenas",	 "exports",
	"devices", "mappings",	       "orphaned_bytes", "quarantined_bytes",
};

json_t *usage_as_json(const struct tm_usage *usage)
{
	const uint64_t values[COUNTER_COUNT] = {
		usage->bytes,	       usage->contiguous_bytes,	 usage->arenas,
		usage->exports,	       usage->devices,		 usage->mappings,
		usage->orphaned_bytes, usage->quarantined_bytes,
	};
	json_t *const object = json_object();

	for (int i = 0; i < COUNTER_COUNT; i++)
		json_object_set_new(object, counter_names[i],
				    values[i] > INT64_MAX ? json_null() :
							    json_integer((json_int_t)values[i]));
	return object;
}

json_t *printable_as_json(const char *text)
{
	char clean[512];
	size_t length = 0;

	for (; *text && length < sizeof(clean); text++)
		clean[length++] = (char)(*text >= ' ' && *text <= '~' ? *text : '?');
	return json_stringn(clean, length);
}

const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

json_int_t integer_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

struct size_text size_at(const json_t *object, const char *key)
{
	return format_size((uint64_t)integer_at(object, key));
}

struct size_text counter_at(const json_t *object, const char *key)
{
	struct size_text shown = { "no limit" };

	if (json_is_null(json_object_get(object, key)))
		return shown;
	if (strstr(key, "bytes"))
		return size_at(object, key);
	snprintf(shown.text, sizeof(shown.text), "%.0f", (double)integer_at(object, key));
	return shown;
}

int show_report(json_t *report, bool as_json, void (*print)(const json_t *report))
{
	if (as_json || !report)
		return show_json(report);
	print(report);
	json_decref(report);
	return EXIT_OK;
}
