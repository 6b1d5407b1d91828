// SPDX-License-Identifier: MIT
/* tmctl load: lists a tensor file, loads it, and says how that went. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libtm/tensor_file.h>

#include "libtm/base/util.h"
#include "tools/tmctl/command.h"
#include "tools/tmctl/load/show.h"
#include "tools/tmctl/units.h"

#define BAR_WIDTH 40
#define BAR_INTERVAL_NS 50000000
#define NAME_COLUMN_MAX 60

struct job {
	struct tm_tensor_file *file;
	const char **names;
	size_t count;
	bool list_only, json, contiguous;
	struct tm_load_opts opts;
	struct tm_io_opts io;
	struct tm_requirements requirements;
	struct tm_io_report report;
	uint64_t drawn_ns;
	double seconds;
};

static int parse_route(const char *name, enum tm_io_route *route)
{
	for (*route = TM_IO_AUTO; tm_io_route_name(*route); (*route)++)
		if (!strcasecmp(name, tm_io_route_name(*route)))
			return EXIT_OK;
	return fail_usage("--route is auto, registered, direct, staged or buffered, not '%s'",
			  name);
}

static int parse_option(struct job *job, int option)
{
	switch (option) {
	case 'l':
		job->list_only = true;
		return EXIT_OK;
	case 'j':
		job->json = true;
		return EXIT_OK;
	case 'c':
		job->contiguous = true;
		return EXIT_OK;
	case 't':
		job->names[job->count++] = optarg;
		return EXIT_OK;
	case 'r':
		return parse_route(optarg, &job->io.route);
	case 'd':
		return tm_type_parse(optarg, &job->opts.float_type) ?
			       fail_usage("%s", tm_error_message()) :
			       EXIT_OK;
	case 'a':
		if (parse_size(optarg, &job->requirements.alignment) &&
		    is_power_of_two(job->requirements.alignment) &&
		    job->requirements.alignment <= TM_MAX_ALIGNMENT)
			return EXIT_OK;
		return fail_usage("--alignment is a power of two up to 2M, not '%s'", optarg);
	default:
		return suggest_help();
	}
}

static int parse_arguments(struct job *job, int argc, char **argv)
{
	static const struct option options[] = {
		{ "list", no_argument, NULL, 'l' },
		{ "tensor", required_argument, NULL, 't' },
		{ "dtype", required_argument, NULL, 'd' },
		{ "alignment", required_argument, NULL, 'a' },
		{ "contiguous", no_argument, NULL, 'c' },
		{ "route", required_argument, NULL, 'r' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option;

	job->names = calloc((size_t)argc, sizeof(*job->names));
	if (!job->names)
		return fail("out of memory");
	while ((option = getopt_long(argc, argv, "l", options, NULL)) != -1)
		if (parse_option(job, option))
			return EXIT_USAGE;
	return optind == argc - 1 ? EXIT_OK : fail_usage("give one safetensors or .npy file");
}

static int choose_tensors(struct job *job)
{
	for (size_t i = 0; i < job->count; i++)
		if (!tm_tensor_file_find(job->file, job->names[i]))
			return fail_in_library();
	if (job->count)
		return EXIT_OK;
	job->count = tm_tensor_file_count(job->file);
	free(job->names);
	job->names = NULL;
	return EXIT_OK;
}

static const struct tm_tensor_entry *chosen(const struct job *job, size_t index)
{
	return job->names ? tm_tensor_file_find(job->file, job->names[index]) :
			    tm_tensor_file_entry(job->file, index);
}

static void print_list(const struct job *job)
{
	size_t name_width = strlen("name"), shape_width = strlen("shape");
	uint64_t total = 0;

	for (size_t i = 0; i < job->count; i++) {
		const struct tm_tensor_entry *const entry = chosen(job, i);

		name_width =
			MAX(name_width, MIN(strlen(show_text(entry->name).text), NAME_COLUMN_MAX));
		shape_width = MAX(shape_width, strlen(show_shape(&entry->desc).text));
	}
	printf("%-*s  %-6s  %-*s  %9s\n", (int)name_width, "name", "type", (int)shape_width,
	       "shape", "size");
	for (size_t i = 0; i < job->count; i++) {
		const struct tm_tensor_entry *const entry = chosen(job, i);

		printf("%-*s  %-6s  %-*s  %9s\n", (int)name_width,
		       *entry->name ? show_text(entry->name).text : "-",
		       tm_type_name(entry->desc.type), (int)shape_width,
		       show_shape(&entry->desc).text, format_size(entry->desc.size).text);
		total += entry->desc.size;
	}
	printf("%zu tensor%s, %s\n", job->count, job->count == 1 ? "" : "s",
	       format_size(total).text);
	fflush(stdout);
}

static int draw_bar(void *context, uint64_t done, uint64_t total)
{
	struct job *const job = context;
	const uint64_t now = monotonic_ns();
	char bar[BAR_WIDTH + 1] = "";

	if (!total || (done < total && now - job->drawn_ns < BAR_INTERVAL_NS))
		return 0;
	job->drawn_ns = now;
	memset(bar, '#', (size_t)((double)done / (double)total * BAR_WIDTH));
	fprintf(stderr, "\r[%-*s] %s of %s\033[K", BAR_WIDTH, bar, format_size(done).text,
		format_size(total).text);
	return 0;
}

/* One pool that holds every tensor, even if all its floats grow to the type that was asked for. */
static int create_pool(struct job *job)
{
	TM_OPTS(tm_allocator_opts, opts, .flags = TM_MEMORY_CONTIGUOUS, .reserve = 1 << 20);

	for (size_t i = 0; i < job->count; i++) {
		const struct tm_desc *const desc = &chosen(job, i)->desc;
		const uint64_t growth =
			tm_type_bits(job->opts.float_type) / tm_type_bits(desc->type);
		const uint64_t size = desc->size * MAX(growth, 1);

		/* The allocator rounds sizes up a little. */
		opts.reserve += size + size / 8 + MAX(job->requirements.alignment, 4096);
	}
	return tm_allocator_create(&opts, &job->opts.allocator);
}

static int load(struct job *job)
{
	struct tm_tensor **const tensors = calloc(job->count + 1, sizeof(*tensors));
	uint64_t start_ns;
	int err;

	if (!tensors)
		return fail("out of memory");
	job->opts.io = &job->io;
	job->opts.requirements = &job->requirements;
	job->io.progress = isatty(STDERR_FILENO) ? draw_bar : NULL;
	job->io.context = job;
	err = job->contiguous ? create_pool(job) : 0;
	start_ns = monotonic_ns();
	if (!err)
		err = tm_tensor_file_load(job->file, job->names, job->count, &job->opts, tensors,
					  &job->report);
	job->seconds = (double)(monotonic_ns() - start_ns) / 1e9;
	if (job->drawn_ns)
		fputs("\r\033[K", stderr);
	for (size_t i = 0; i < job->count; i++)
		tm_tensor_unref(tensors[i]);
	free(tensors);
	return err ? fail_in_library() : EXIT_OK;
}

static void print_report(const struct job *job)
{
	const struct tm_io_report *const report = &job->report;
	const char *separator = ":";

	printf("loaded in %.1f ms, %s/s\nroute", job->seconds * 1e3,
	       format_size((uint64_t)((double)report->bytes / job->seconds)).text);
	for (enum tm_io_route route = TM_IO_AUTO; tm_io_route_name(route); route++) {
		if (!report->route_bytes[route])
			continue;
		printf("%s %s %s", separator, tm_io_route_name(route),
		       format_size(report->route_bytes[route]).text);
		separator = ",";
	}
	puts(!report->bytes ? ": none" : report->used_io_uring ? " (io_uring)" : "");
}

static json_t *report_as_json(const struct job *job)
{
	const struct tm_io_report *const report = &job->report;
	json_t *const routes = json_object();

	for (enum tm_io_route route = TM_IO_REGISTERED; tm_io_route_name(route); route++)
		json_object_set_new(routes, tm_io_route_name(route),
				    json_integer((json_int_t)report->route_bytes[route]));
	return json_pack("{sI sf sI ss so sb}", "bytes", (json_int_t)report->bytes, "seconds",
			 job->seconds, "bytes_per_second",
			 (json_int_t)((double)report->bytes / job->seconds), "route",
			 report->bytes ? tm_io_route_name(report->route) : "none", "route_bytes",
			 routes, "io_uring", (int)report->used_io_uring);
}

static int print_json(const struct job *job)
{
	json_t *const tensors = json_array(), *const metadata = json_object();
	json_t *const all = json_pack("{so so}", "tensors", tensors, "metadata", metadata);
	int failed = !all;

	for (size_t i = 0; i < job->count && !failed; i++)
		failed = json_array_append_new(tensors, tensor_as_json(chosen(job, i)->name,
								       &chosen(job, i)->desc));
	for (const char *const *pair = tm_tensor_file_metadata(job->file); *pair && !failed;
	     pair += 2)
		failed = json_object_set_new(metadata, pair[0], json_string(pair[1]));
	if (!failed && !job->list_only)
		failed = json_object_set_new(all, "load", report_as_json(job));
	if (failed)
		json_decref(all);
	return show_json(failed ? NULL : all);
}

static int list_and_load(struct job *job, const char *path)
{
	if (tm_tensor_file_open(path, &job->file))
		return fail_in_library();
	if (choose_tensors(job))
		return EXIT_FAILED;
	if (!job->json)
		print_list(job);
	if (!job->list_only && load(job))
		return EXIT_FAILED;
	if (job->json)
		return print_json(job);
	if (!job->list_only)
		print_report(job);
	return EXIT_OK;
}

static int run_load(int argc, char **argv)
{
	struct job job = {
		.opts.struct_size = sizeof(job.opts),
		.io.struct_size = sizeof(job.io),
		.requirements.struct_size = sizeof(job.requirements),
		.report.struct_size = sizeof(job.report),
	};
	int status = parse_arguments(&job, argc, argv);

	if (!status)
		status = list_and_load(&job, argv[optind]);
	tm_allocator_destroy(job.opts.allocator);
	tm_tensor_file_close(job.file);
	free(job.names);
	return status;
}

static const struct command load_command = {
	.name = "load",
	.summary = "list a safetensors or .npy file, and time loading it",
	.help = "Usage: tmctl load FILE [OPTION]...\n"
		"Lists the tensors of a safetensors or .npy file, loads them into tensor memory, and\n"
		"prints the route and the rate. The time includes allocating that memory.\n"
		"\n"
		"  -l, --list         only list them\n"
		"  --tensor NAME      only this one; may be given again\n"
		"  --dtype TYPE       convert floating-point tensors to f32, f16, bf16 and so on\n"
		"  --alignment BYTES  of each tensor; 64 by default\n"
		"  --contiguous       into physically contiguous memory\n"
		"  --route ROUTE      try registered, direct, staged or buffered first\n"
		"  --json             report in JSON\n"
		"\n"
		"Examples:\n"
		"  tmctl load model.safetensors\n"
		"  tmctl load model.safetensors --list --json\n",
	.run = run_load,
};
REGISTER_COMMAND(load_command);
