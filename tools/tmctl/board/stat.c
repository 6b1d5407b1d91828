// SPDX-License-Identifier: MIT
/* tmctl stat: who holds the module's memory. */
#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include <libtm/device.h>

#include "tools/tmctl/board/owners.h"
#include "tools/tmctl/board/report.h"
#include "tools/tmctl/command.h"
#include "tools/tmctl/load/show.h"

static const char *const titles[COUNTER_COUNT] = {
	"MEMORY",  "CONTIGUOUS", "ARENAS",   "EXPORTS",
	"DEVICES", "MAPPINGS",	 "ORPHANED", "QUARANTINED",
};

/* What the totals have beyond the processes that this user can see. */
static json_t *unlisted(const json_t *totals, const json_t *processes)
{
	json_t *const rest = json_object();

	for (int counter = 0; counter < COUNTER_COUNT; counter++) {
		const char *const name = counter_names[counter];
		json_int_t left = integer_at(totals, name);
		const json_t *process;
		size_t i;

		json_array_foreach(processes, i, process)
			left -= integer_at(process, name);
		json_object_set_new(rest, name, json_integer(left > 0 ? left : 0));
	}
	return rest;
}

static int column_width(int counter)
{
	const int title = (int)strlen(titles[counter]);

	return strstr(counter_names[counter], "bytes") && title < 10 ? 10 : title;
}

static void print_counters(const json_t *row)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		printf(" %*s", column_width(i),
		       row ? counter_at(row, counter_names[i]).text : titles[i]);
}

static void print_stat(const json_t *report)
{
	const json_t *const totals = json_object_get(report, "total");
	const json_t *const rest = json_object_get(report, "unlisted"), *process;
	size_t i;

	printf("%7s %6s", "PID", "UID");
	print_counters(NULL);
	puts("  COMMAND");
	json_array_foreach(json_object_get(report, "processes"), i, process) {
		printf("%7lld %6lld", integer_at(process, "pid"), integer_at(process, "uid"));
		print_counters(process);
		printf("  %s%s\n", text_at(process, "command"),
		       json_is_true(json_object_get(process, "alive")) ? "" : " (exited)");
	}
	if (integer_at(rest, "bytes") || integer_at(rest, "quarantined_bytes")) {
		printf("%14s", "unlisted");
		print_counters(rest);
		puts("  exited, or another user's");
	}
	printf("%14s", "total");
	print_counters(totals);
	putchar('\n');
	if (integer_at(totals, "quarantined_bytes"))
		puts("\nA device may still write the quarantined memory. Stop it, and then run "
		     "`tmctl stat --release DEVICE` as root.");
}

static int show_once(bool as_json, bool watching)
{
	json_t *const totals = read_totals(), *processes, *report;

	if (!totals && errno == ENOENT)
		return fail("the module is not loaded: modprobe tm");
	if (!totals)
		return fail("cannot read the module's counters: %m");
	processes = list_owners();
	report = json_pack("{so so so}", "processes", processes, "unlisted",
			   unlisted(totals, processes), "total", totals);
	if (report && watching && as_json) {
		json_dumpf(report, stdout, JSON_COMPACT);
		json_decref(report);
		putchar('\n');
		return EXIT_OK;
	}
	if (watching)
		fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
	return show_report(report, as_json, print_stat);
}

static void print_release(const json_t *report)
{
	printf("Released %s.\n", size_at(report, "released_bytes").text);
}

static int release(const char *device, bool as_json)
{
	uint64_t bytes;

	if (tm_device_release_quarantine(strcmp(device, "all") ? device : NULL, &bytes))
		return fail_in_library();
	if (!bytes && strcmp(device, "all") != 0)
		return fail("nothing is quarantined for a device called '%s'",
			    show_text(device).text);
	return show_report(json_pack("{sI}", "released_bytes", (json_int_t)bytes), as_json,
			   print_release);
}

static int run_stat(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "watch", no_argument, NULL, 'w' },
		{ "release", required_argument, NULL, 'r' },
		{ 0 },
	};
	bool as_json = false, watching = false;
	const char *device = NULL;
	int option, status;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == '?')
			return suggest_help();
		as_json |= option == 'j';
		watching |= option == 'w';
		device = option == 'r' ? optarg : device;
	}
	if (optind != argc)
		return fail_usage("unexpected argument '%s'", argv[optind]);
	if (device && watching)
		return fail_usage("give --release or --watch, not both");
	if (device)
		return release(device, as_json);
	while (!(status = show_once(as_json, watching)) && watching && !fflush(stdout))
		sleep(1);
	return status;
}

static const struct command stat_command = {
	.name = "stat",
	.summary = "show which processes hold the module's memory",
	.help = "Usage: tmctl stat [--json] [--watch]\n"
		"       tmctl stat --release DEVICE|all [--json]\n"
		"Shows what each process holds in the module, largest first. Root sees every process,\n"
		"and those that have exited; other users see their own, and the totals.\n"
		"\n"
		"ORPHANED exports have outlived their allocator, and go when the importer lets go.\n"
		"QUARANTINED memory was mapped for a device when its process ended, so the device may\n"
		"still be writing to it. It goes when the device's driver is unbound, or on --release.\n"
		"\n"
		"  --json            report in JSON; with --watch, one line for each report\n"
		"  --watch           report again every second\n"
		"  --release DEVICE  vouch that the device has stopped, and free its quarantined\n"
		"                    memory. If it has not, it will corrupt whatever comes next.\n"
		"\n"
		"Examples:\n"
		"  sudo tmctl stat --watch\n"
		"  tmctl stat --json | jq .total.bytes\n"
		"  sudo tmctl stat --release 0000:01:00.0\n",
	.run = run_stat,
};
REGISTER_COMMAND(stat_command);
