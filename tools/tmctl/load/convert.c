// SPDX-License-Identifier: MIT
/* tmctl convert: one tensor from file to file, in another layout or type. */
#include <getopt.h>
#include <string.h>

#include <libtm/copy.h>
#include <libtm/tensor_file.h>

#include "tools/tmctl/command.h"
#include "tools/tmctl/load/show.h"
#include "tools/tmctl/output.h"

struct job {
	const char *input, *output, *name;
	enum tm_format from, to;
	enum tm_type type;
	bool json;
	struct tm_tensor_file *file;
	const struct tm_tensor_entry *entry;
	struct tm_tensor *tensor; /* what each step has made of it */
};

static int parse_arguments(struct job *job, int argc, char **argv)
{
	static const struct option options[] = {
		{ "from", required_argument, NULL, 'f' },
		{ "to", required_argument, NULL, 't' },
		{ "dtype", required_argument, NULL, 'd' },
		{ "tensor", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == '?')
			return suggest_help();
		if ((option == 'f' && tm_format_parse(optarg, &job->from)) ||
		    (option == 't' && tm_format_parse(optarg, &job->to)) ||
		    (option == 'd' && tm_type_parse(optarg, &job->type)))
			return fail_usage("%s", tm_error_message());
		if (option == 'n')
			job->name = optarg;
		job->json |= option == 'j';
	}
	if (optind != argc - 2)
		return fail_usage("give one file to read and one to write");
	if (!job->from != !job->to)
		return fail_usage("--from and --to go together, as files do not name their axes");
	job->input = argv[optind];
	job->output = argv[optind + 1];
	if (output_is_stdout(job->output))
		return fail_usage("the output must be a file of its own, not standard output");
	return EXIT_OK;
}

static int choose_tensor(struct job *job)
{
	size_t count;

	if (tm_tensor_file_open(job->input, &job->file))
		return fail_in_library();
	count = tm_tensor_file_count(job->file);
	if (count > 1 && output_is_same(job->input, job->output))
		return fail_usage("replacing %s would lose its other tensors", job->input);
	if (count > 1 && !job->name)
		return fail_usage("%s has %zu tensors: choose one with --tensor "
				  "('tmctl load --list' names them)",
				  job->input, count);
	job->entry = job->name ? tm_tensor_file_find(job->file, job->name) :
				 tm_tensor_file_entry(job->file, 0);
	if (!job->entry)
		return fail_in_library();
	if (!job->name)
		job->name = *job->entry->name ? job->entry->name : "array";
	return EXIT_OK;
}

static bool has_padded_rows(const struct tm_desc *desc)
{
	return desc->format == TM_NHWC4 || desc->format == TM_HW4 || desc->format == TM_NC4;
}

/* The dense array that has a padded or blocked layout's bytes. Blocks are a last axis. */
static int describe_storage(const struct tm_desc *desc, struct tm_desc *out)
{
	int64_t dims[TM_MAX_RANK + 1];
	int rank = desc->rank;

	memcpy(dims, desc->dims, sizeof(desc->dims));
	if (desc->block > 1) {
		dims[desc->block_axis] = (dims[desc->block_axis] + desc->block - 1) / desc->block;
		dims[rank++] = desc->block;
	} else if (has_padded_rows(desc)) {
		dims[rank - 1] += -dims[rank - 1] & 3;
	}
	return tm_desc_init(out, desc->type, TM_PLAIN, rank, dims);
}

/* The reverse of that. A file does not say which channels are padding, so all of them count. */
static int describe_source(const struct job *job, struct tm_desc *out)
{
	const struct tm_desc *const array = &job->entry->desc;
	int64_t dims[TM_MAX_RANK];
	struct tm_desc storage;
	int rank = array->rank;

	memcpy(dims, array->dims, sizeof(dims));
	if (rank == 5 && job->from >= TM_NC4HW4 && job->from <= TM_NC16HW16 &&
	    __builtin_mul_overflow(dims[1], dims[--rank], &dims[1]))
		return fail("%s has too many channels", job->input);
	if (tm_desc_init(out, array->type, job->from, rank, dims) ||
	    describe_storage(out, &storage))
		return fail("the shape is %s: %s", show_shape(array).text, tm_error_message());
	if (storage.rank != array->rank ||
	    memcmp(storage.dims, array->dims, (size_t)array->rank * sizeof(*dims)))
		return fail("the shape is %s, but stored as %s it would be %s",
			    show_shape(array).text, tm_format_name(job->from),
			    show_shape(&storage).text);
	return EXIT_OK;
}

static int step_to_view(struct job *job, const struct tm_desc *desc)
{
	struct tm_tensor *const old = job->tensor;
	const int err = tm_tensor_view(old, desc, 0, &job->tensor);

	if (!err)
		tm_tensor_unref(old);
	return err;
}

static int step_to_copy(struct job *job, const struct tm_desc *desc)
{
	struct tm_tensor *const old = job->tensor;
	int err = tm_tensor_create(desc, NULL, &job->tensor);

	if (err)
		return err;
	err = tm_tensor_copy(job->tensor, old, NULL);
	tm_tensor_unref(old);
	return err;
}

/* The library converts while it reads, unless the file's array stands for padding or blocks. */
static int read_converted(struct job *job, const struct tm_desc *from, const struct tm_desc *to)
{
	const TM_OPTS(tm_load_opts, opts, .from = job->from);
	const TM_OPTS(tm_tensor_opts, named, .name = job->name);

	if (from->block == 1 && !has_padded_rows(from))
		return tm_tensor_create(to, &named, &job->tensor) ?:
			       tm_tensor_file_read(job->file, &job->tensor, 1, &opts, NULL);
	return tm_tensor_file_load(job->file, &job->name, 1, NULL, &job->tensor, NULL) ?:
		       step_to_view(job, from)					       ?:
		       step_to_copy(job, to);
}

static int save(const struct job *job)
{
	const char *const dot = strrchr(job->output, '.');
	const bool safetensors = dot && !strcasecmp(dot, ".safetensors");
	const TM_OPTS(tm_save_opts, opts,
		      .kind = safetensors ? TM_TENSOR_FILE_SAFETENSORS : TM_TENSOR_FILE_NPY,
		      .metadata = safetensors ? tm_tensor_file_metadata(job->file) : NULL);

	return tm_tensor_set_name(job->tensor, job->name) ?:
		       tm_tensor_file_save(job->output, &job->tensor, 1, &opts, NULL);
}

static int convert(struct job *job)
{
	struct tm_desc from = { 0 }, to, storage;

	if (describe_source(job, &from))
		return EXIT_FAILED;
	to = from;
	if (tm_type_bits(job->type) == 4)
		return fail("neither kind of file can hold %s", tm_type_name(job->type));
	if (tm_desc_set_format(&to, job->to))
		return fail_usage("%s and %s have different axes", tm_format_name(job->from),
				  tm_format_name(job->to));
	if (tm_desc_set_type(&to, job->type ?: from.type) || describe_storage(&to, &storage) ||
	    read_converted(job, &from, &to) || step_to_view(job, &storage) || save(job))
		return fail_in_library();
	if (job->json)
		return show_json(json_pack("{so so}", "input",
					   tensor_as_json(job->entry->name, &job->entry->desc),
					   "output", tensor_as_json(job->entry->name, &storage)));
	printf("%s %s -> %s %s\n", tm_type_name(from.type), show_shape(&job->entry->desc).text,
	       tm_type_name(storage.type), show_shape(&storage).text);
	return EXIT_OK;
}

static int run_convert(int argc, char **argv)
{
	struct job job = { 0 };
	const int status = parse_arguments(&job, argc, argv) ?:
				   choose_tensor(&job)	     ?:
							       convert(&job);

	tm_tensor_unref(job.tensor);
	tm_tensor_file_close(job.file);
	return status;
}

static const struct command convert_command = {
	.name = "convert",
	.summary = "change a tensor's layout or type, from file to file",
	.help = "Usage: tmctl convert IN OUT [OPTION]...\n"
		"Reads one tensor from a .npy or safetensors file, and writes it as .npy, or as\n"
		"safetensors if OUT ends in .safetensors. OUT is replaced only once it is whole.\n"
		"\n"
		"  --from FORMAT  what the input's axes are: NHWC, NCHW, HWC, KCHW and so on\n"
		"  --to FORMAT    the order to write them in; NC4HW4 and its like give five axes\n"
		"  --dtype TYPE   f32, f16, u8 and so on; floats round to even, integers saturate\n"
		"  --tensor NAME  which one, of a file that has several\n"
		"  --json         report in JSON\n"
		"\n"
		"Examples:\n"
		"  tmctl convert image.npy input.npy --from NHWC --to NCHW --dtype f32\n"
		"  tmctl convert model.safetensors head.npy --tensor head.weight\n",
	.run = run_convert,
};
REGISTER_COMMAND(convert_command);
