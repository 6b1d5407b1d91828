// SPDX-License-Identifier: MIT
/* tmctl info: what this machine offers, and what to do about what it lacks. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libtm/allocator.h>

#include "tools/tmctl/board/report.h"
#include "tools/tmctl/command.h"

#define LINE "%-12s"

/* What an allocator of this backend is like, or why there can be none. */
static json_t *describe_backend(enum tm_backend backend)
{
	static const struct {
		enum tm_capabilities bit;
		const char *name;
	} known[] = {
		{ TM_CAN_EXPORT, "export" },
		{ TM_CAN_EXPORT_READ_ONLY, "read-only-export" },
		{ TM_CAN_LABEL_EXPORTS, "labelled-export" },
		{ TM_CAN_MAP_FOR_DEVICE, "bus-addresses" },
		{ TM_CAN_PIN, "pin" },
	};
	const TM_OPTS(tm_allocator_opts, opts, .backend = backend, .reserve = 1 << 20);
	TM_OPTS(tm_allocator_info, info);
	struct tm_allocator *allocator = NULL;
	json_t *capabilities;

	if (tm_allocator_create(&opts, &allocator) || tm_allocator_info(allocator, &info)) {
		json_t *const error = printable_as_json(tm_error_message());

		tm_allocator_destroy(allocator);
		return json_pack("{ss so}", "name", tm_backend_name(backend), "error", error);
	}
	tm_allocator_destroy(allocator);
	capabilities = json_array();
	for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++)
		if (info.capabilities & known[i].bit)
			json_array_append_new(capabilities, json_string(known[i].name));
	return json_pack("{ss so}", "name", tm_backend_name(info.backend), "capabilities",
			 capabilities);
}

static json_t *list_regions(void)
{
	json_t *const regions = json_array();
	TM_OPTS(tm_region_info, region);

	for (size_t i = 0; !tm_system_region(i, &region); i++)
		json_array_append_new(
			regions,
			json_pack("{so ss sI sI}", "name", printable_as_json(region.name), "kind",
				  region.flags & TM_MEMORY_WRITE_COMBINED ? "no-map" : "reusable",
				  "bytes", (json_int_t)region.size, "used_bytes",
				  (json_int_t)region.used));
	return regions;
}

static json_t *list_heaps(void)
{
	json_t *const heaps = json_array();
	struct tm_heap_info **found;

	if (tm_system_heaps(&found))
		return heaps;
	for (size_t i = 0; found[i]; i++)
		json_array_append_new(heaps, json_pack("{so sb}", "name",
						       printable_as_json(found[i]->name), "cma",
						       !!(found[i]->flags & TM_MEMORY_CONTIGUOUS)));
	free(found);
	return heaps;
}

/* NULL without the module. */
static json_t *describe_module(json_t *advice)
{
	TM_OPTS(tm_system_info, info);
	TM_OPTS(tm_usage, used);
	TM_OPTS(tm_usage, limits);
	TM_OPTS(tm_usage, machine);

	if (tm_system_info(&info) || tm_system_usage(TM_USAGE_OF_USER, &used) ||
	    tm_system_usage(TM_USAGE_ALLOWED, &limits) ||
	    tm_system_usage(TM_USAGE_OF_MACHINE, &machine)) {
		json_array_append_new(advice,
				      json_sprintf("%s. Bus addresses, regions, address limits and "
						   "write-combined memory need it.",
						   tm_error_message()));
		return NULL;
	}
	if (!(info.features & TM_SYSTEM_CMA))
		json_array_append_new(
			advice,
			json_sprintf(
				"Without CMA a contiguous pool stops at %s: boot a kernel that has "
				"CONFIG_DMA_CMA with cma=SIZE.",
				format_size(info.largest_without_cma).text));
	if (!info.region_count && !access("/sys/firmware/devicetree", F_OK))
		json_array_append_new(
			advice,
			json_string(
				"To set memory aside for a device, add a \"tm,region\" node to the "
				"device tree: see boards.md."));
	if (machine.quarantined_bytes)
		json_array_append_new(advice,
				      json_sprintf("%s is quarantined: see `tmctl stat --help`.",
						   format_size(machine.quarantined_bytes).text));
	return json_pack("{sb sb sI so so}", "cma", !!(info.features & TM_SYSTEM_CMA),
			 "write_combining", !!(info.features & TM_SYSTEM_WRITE_COMBINED),
			 "largest_without_cma", (json_int_t)info.largest_without_cma, "used",
			 usage_as_json(&used), "limits", usage_as_json(&limits));
}

static json_t *gather(void)
{
	json_t *const advice = json_array(), *const module = describe_module(advice);
	json_t *const usual = describe_backend(TM_BACKEND_AUTO);
	const char *const first =
		json_string_value(json_array_get(json_object_get(usual, "capabilities"), 0));

	if (first && strcmp(first, "export") != 0)
		json_array_append_new(
			advice,
			json_string(
				"Nothing can be shared as a dma-buf by default: load tm, or give this user "
				"access to /dev/udmabuf."));
	return json_pack("{ss sI so s[ooo] so? so so so}", "version", tm_version_string(),
			 "page_size", (json_int_t)getpagesize(), "default", usual, "backends",
			 describe_backend(TM_BACKEND_TM), describe_backend(TM_BACKEND_MEMFD),
			 describe_backend(TM_BACKEND_DMA_HEAP), "module", module, "regions",
			 list_regions(), "heaps", list_heaps(), "advice", advice);
}

static void print_backend(const char *title, const json_t *backend)
{
	const json_t *capability;
	size_t i;

	printf(LINE "%-10s", title, text_at(backend, "name"));
	if (text_at(backend, "error"))
		printf("unavailable: %s", text_at(backend, "error"));
	json_array_foreach(json_object_get(backend, "capabilities"), i, capability)
		printf("%s%s", i ? ", " : "", json_string_value(capability));
	putchar('\n');
}

static void print_module(const json_t *module)
{
	const json_t *const used = json_object_get(module, "used");
	const json_t *const limits = json_object_get(module, "limits");

	if (json_is_true(json_object_get(module, "cma")))
		printf(LINE "from CMA\n", "Contiguous");
	else
		printf(LINE "up to %s\n", "Contiguous",
		       size_at(module, "largest_without_cma").text);
	printf(LINE "cached%s\n", "Cache modes",
	       json_is_true(json_object_get(module, "write_combining")) ? ", write-combined" : "");
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (json_is_integer(json_object_get(limits, counter_names[i])))
			printf(LINE "%-18s%s of %s\n", i ? "" : "This user", counter_names[i],
			       counter_at(used, counter_names[i]).text,
			       counter_at(limits, counter_names[i]).text);
}

static const json_t *list_at(const json_t *report, const char *key, const char *title)
{
	const json_t *const list = json_object_get(report, key);

	if (!json_array_size(list))
		printf(LINE "none\n", title);
	return list;
}

static void print_info(const json_t *report)
{
	const json_t *const regions = json_object_get(report, "regions"), *heaps, *item;
	size_t i;

	printf(LINE "%s, with pages of %s\n", "libtm", text_at(report, "version"),
	       size_at(report, "page_size").text);
	printf(LINE "%s\n", "Default",
	       text_at(json_object_get(report, "default"), "error") ?:
		       text_at(json_object_get(report, "default"), "name"));
	json_array_foreach(json_object_get(report, "backends"), i, item)
		print_backend(i ? "" : "Backends", item);
	if (json_is_object(json_object_get(report, "module"))) {
		print_module(json_object_get(report, "module"));
		list_at(report, "regions", "Regions");
	}
	json_array_foreach(regions, i, item)
		printf(LINE "%s: %s, %s of %s used\n", i ? "" : "Regions", text_at(item, "name"),
		       text_at(item, "kind"), size_at(item, "used_bytes").text,
		       size_at(item, "bytes").text);
	heaps = list_at(report, "heaps", "Heaps");
	json_array_foreach(heaps, i, item)
		printf(LINE "%s%s\n", i ? "" : "Heaps", text_at(item, "name"),
		       json_is_true(json_object_get(item, "cma")) ? " (CMA)" : "");
	json_array_foreach(json_object_get(report, "advice"), i, item)
		printf("%s- %s\n", i ? "" : "\n", json_string_value(item));
}

static int run_info(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	bool as_json = false;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) == 'j')
		as_json = true;
	if (option != -1)
		return suggest_help();
	if (optind != argc)
		return fail_usage("unexpected argument '%s'", argv[optind]);
	return show_report(gather(), as_json, print_info);
}

static const struct command info_command = {
	.name = "info",
	.summary = "show what memory this machine offers, and how to get what it lacks",
	.help = "Usage: tmctl info [--json]\n"
		"Shows the backend in use, what each backend can do, reserved regions, dma-heaps and\n"
		"this user's limits, and says what to do about what is missing.\n"
		"\n"
		"Examples:\n"
		"  tmctl info\n"
		"  tmctl info --json | jq -r '.regions[].name'\n",
	.run = run_info,
};
REGISTER_COMMAND(info_command);
