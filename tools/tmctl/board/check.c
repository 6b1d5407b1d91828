// SPDX-License-Identifier: MIT
/* tmctl check: tries every kind of memory that a board might have. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "tools/tmctl/board/measure.h"
#include "tools/tmctl/board/report.h"
#include "tools/tmctl/command.h"
#include "tools/tmctl/load/show.h"

#define LEAST_SIZE ((uint64_t)4 << 10)
#define USUAL_SIZE ((uint64_t)16 << 20)
#define LARGEST_SIZE ((uint64_t)1 << 30)

struct job {
	uint64_t size;
	const char *device_name;
	struct tm_device_opts device_opts;
	bool as_json;
	struct tm_device *device;
	json_t *kinds;
	unsigned int passed, failed;
};

/* `most` is how much of this kind there can be. */
static void try_kind(struct job *job, const char *kind, const char *name, uint64_t most,
		     struct tm_allocator_opts opts)
{
	json_t *const row = json_object();
	const char *fault;
	char label[300];
	bool allocated;

	opts.struct_size = sizeof(opts);
	opts.reserve = most && most < job->size ? most : job->size;
	snprintf(label, sizeof(label), "%s%s", kind, name);
	json_object_set_new(row, "kind", printable_as_json(label));
	json_object_set_new(row, "bytes", json_integer((json_int_t)opts.reserve));
	fault = measure_memory(&opts, job->device, row, &allocated);
	json_object_set_new(row, "status",
			    json_string(!fault	  ? "ok" :
					allocated ? "failed" :
						    "unavailable"));
	if (fault)
		json_object_set_new(row, "error", printable_as_json(fault));
	job->passed += !fault;
	job->failed += fault && allocated;
	json_array_append_new(job->kinds, row);
}

#define KIND(...) ((struct tm_allocator_opts){ __VA_ARGS__ })

static void try_all_kinds(struct job *job)
{
	TM_OPTS(tm_system_info, system);
	TM_OPTS(tm_region_info, region);
	struct tm_heap_info **heaps;
	const bool has_module = !tm_system_info(&system);
	const uint64_t most =
		has_module && !(system.features & TM_SYSTEM_CMA) ? system.largest_without_cma : 0;
	/* Without the module each shareable block is a heap buffer, and a pool would be another. */
	const uint32_t contiguous = TM_MEMORY_CONTIGUOUS | TM_MEMORY_SHAREABLE;

	try_kind(job, "default", "", 0, KIND(.device = job->device));
	try_kind(job, "below 4 GiB", "", 0,
		 KIND(.address_limit = 1ULL << 32, .device = job->device));
	try_kind(job, "contiguous", "", most, KIND(.flags = contiguous, .device = job->device));
	try_kind(job, "write-combined", "", 0,
		 KIND(.flags = TM_MEMORY_WRITE_COMBINED, .device = job->device));
	for (size_t i = 0; !tm_system_region(i, &region); i++)
		try_kind(job, "region ", region.name, region.size - region.used,
			 KIND(.flags = (uint32_t)region.flags, .region = region.name,
			      .device = job->device));
	/* Only the module's memory has bus addresses of its own. */
	if (job->device || tm_system_heaps(&heaps))
		return;
	for (size_t i = 0; heaps[i]; i++)
		try_kind(job, "heap ", heaps[i]->name, 0,
			 KIND(.flags = TM_MEMORY_SHAREABLE, .heap = heaps[i]->name));
	free(heaps);
}

static void print_kind(const json_t *row)
{
	const json_t *sync;
	size_t i;

	printf("%-24s", text_at(row, "kind"));
	if (text_at(row, "error")) {
		printf(" %s: %s\n", text_at(row, "status"), text_at(row, "error"));
		return;
	}
	printf(" %9s %10.2f %10.2f", size_at(row, "bytes").text,
	       json_real_value(json_object_get(row, "read_gb_per_s")),
	       json_real_value(json_object_get(row, "write_gb_per_s")));
	json_array_foreach(json_object_get(row, "syncs"), i, sync)
		printf(" %9.2f", json_real_value(json_object_get(sync, "us")));
	puts(json_object_get(row, "syncs") ? "" : "  cannot be exported, so has no syncs");
}

static void print_check(const json_t *report)
{
	const json_t *const device = json_object_get(report, "device"), *row;
	size_t i;

	printf("%58s%s\n%-24s %9s %10s %10s", "", "Microseconds to sync", "Kind", "Size",
	       "Read GB/s", "Write GB/s");
	for (uint64_t size = LEAST_SIZE; size <= (uint64_t)integer_at(report, "bytes"); size *= 16)
		printf(" %9s", format_size(size).text);
	putchar('\n');
	json_array_foreach(json_object_get(report, "kinds"), i, row)
		print_kind(row);
	if (json_is_object(device))
		printf("\nA sync is a begin and an end for %s: %lld address bits, %scoherent, %s IOMMU.\n",
		       text_at(device, "name"), integer_at(device, "address_bits"),
		       json_is_true(json_object_get(device, "coherent")) ? "" : "not ",
		       json_is_true(json_object_get(device, "iommu")) ? "behind an" : "no");
	else
		puts("\nA sync is a map and an unmap of a dma-buf that no device has, which moves no cache "
		     "lines.\nGive --device to see what a real one costs.");
}

static int parse_option(struct job *job, int option)
{
	uint64_t bits;

	switch (option) {
	case 'j':
		job->as_json = true;
		return EXIT_OK;
	case 'd':
		job->device_name = optarg;
		return EXIT_OK;
	case 'b':
		if (!parse_size(optarg, &bits) || bits < 24 || bits > 64)
			return fail_usage("--address-bits is 24 to 64, not '%s'", optarg);
		job->device_opts.address_bits = (uint32_t)bits;
		return EXIT_OK;
	case 's':
		if (!parse_size(optarg, &job->size) || job->size < LEAST_SIZE ||
		    job->size > LARGEST_SIZE)
			return fail_usage("--size is 4K to 1G, not '%s'", optarg);
		return EXIT_OK;
	default:
		return suggest_help();
	}
}

static int parse_arguments(struct job *job, int argc, char **argv)
{
	static const struct option options[] = {
		{ "size", required_argument, NULL, 's' },
		{ "device", required_argument, NULL, 'd' },
		{ "address-bits", required_argument, NULL, 'b' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
		if (parse_option(job, option))
			return EXIT_USAGE;
	if (optind != argc)
		return fail_usage("unexpected argument '%s'", argv[optind]);
	if (job->device_opts.address_bits && !job->device_name)
		return fail_usage("--address-bits needs --device");
	return EXIT_OK;
}

static json_t *describe_device(const struct job *job)
{
	TM_OPTS(tm_device_info, info);

	if (!job->device || tm_device_info(job->device, &info))
		return json_null();
	return json_pack("{so si sb sb}", "name", printable_as_json(job->device_name),
			 "address_bits", (int)info.address_bits, "coherent",
			 !!(info.properties & TM_DEVICE_COHERENT), "iommu",
			 !!(info.properties & TM_DEVICE_BEHIND_IOMMU));
}

static int run_check(int argc, char **argv)
{
	struct job job = { .size = USUAL_SIZE, .device_opts.struct_size = sizeof(job.device_opts) };
	int status = parse_arguments(&job, argc, argv);

	if (status)
		return status;
	if (job.device_name && tm_device_open(job.device_name, &job.device_opts, &job.device))
		return fail_in_library();
	job.kinds = json_array();
	try_all_kinds(&job);
	status = show_report(json_pack("{sI so so}", "bytes", (json_int_t)job.size, "device",
				       describe_device(&job), "kinds", job.kinds),
			     job.as_json, print_check);
	tm_device_close(job.device);
	if (job.failed)
		return fail("%u of the kinds failed", job.failed);
	return job.passed ? status : fail("no kind of memory could be allocated");
}

static const struct command check_command = {
	.name = "check",
	.summary = "test each kind of memory, with its bandwidth and the cost of a sync",
	.help = "Usage: tmctl check [OPTION]...\n"
		"Allocates each kind of memory, reserved regions and dma-heaps too. Times reads, writes\n"
		"and syncs, and checks that the bytes come back, through a dma-buf where it can.\n"
		"It fails if memory misbehaves. A kind that this board lacks is only reported.\n"
		"\n"
		"  --size BYTES         how much of each kind, at most; by default 16M. Give more\n"
		"                       than the last cache holds, to time memory itself.\n"
		"  --device NAME        map and sync for this PCI or platform device, which is never\n"
		"                       started; needs CAP_SYS_RAWIO\n"
		"  --address-bits BITS  how wide its addresses are, if its driver has not said\n"
		"  --json               report in JSON\n"
		"\n"
		"Examples:\n"
		"  tmctl check\n"
		"  sudo tmctl check --device a0000000.npu --address-bits 32 --size 64M\n",
	.run = run_check,
};
REGISTER_COMMAND(check_command);
