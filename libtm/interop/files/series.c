// SPDX-License-Identifier: MIT
#include "libtm/base/sized.h"
#include "libtm/interop/files/tensor_file.h"

struct relay {
	const struct tmi_series *series;
	bool cancelled;
};

static int relay_progress(void *context, uint64_t done, uint64_t total)
{
	struct relay *const relay = context;
	const struct tmi_series *const series = relay->series;

	(void)total;
	relay->cancelled = series->opts.progress(series->opts.context, series->report.bytes + done,
						 series->total);
	return relay->cancelled;
}

static int fail_cancelled(const struct tmi_series *series)
{
	return tmi_fail(ECANCELED, "the transfer of %s was cancelled", series->file->name);
}

int tmi_series_move(struct tmi_series *series, tmi_move_ranges *move,
		    const struct tm_file_range *ranges, size_t count)
{
	struct relay relay = { .series = series };
	struct tm_io_report report = { .struct_size = sizeof(report) };
	struct tm_io_opts opts = series->opts;
	int err;

	opts.struct_size = sizeof(opts);
	opts.progress = opts.progress ? relay_progress : NULL;
	opts.context = &relay;
	err = move(series->file, ranges, count, &opts, &report);
	tmi_series_add(series, &report);
	/* Too late for that transfer, but not for the next, or for a save's commit. */
	return !err && relay.cancelled ? fail_cancelled(series) : err;
}

void tmi_series_add(struct tmi_series *series, const struct tm_io_report *report)
{
	for (size_t route = 0; route < ARRAY_SIZE(report->route_bytes); route++)
		tmi_report_add(&series->report, route, report->route_bytes[route]);
	series->report.used_io_uring |= report->used_io_uring;
}

int tmi_series_announce(const struct tmi_series *series)
{
	const struct tm_io_opts *const opts = &series->opts;

	if (opts->progress && opts->progress(opts->context, series->report.bytes, series->total))
		return fail_cancelled(series);
	return 0;
}

int tmi_series_end(const struct tmi_series *series, int err, struct tm_io_report *report)
{
	const int report_err = report ? tmi_sized_write(report, &series->report) : 0;

	return err ? err : report_err;
}
