// SPDX-License-Identifier: MIT
/* Saving tensors, laid out so that loading them again can take the direct route. */
#include <stdlib.h>
#include <string.h>

#include <libtm/convert.h>

#include "libtm/base/sized.h"
#include "libtm/interop/files/tensor_file.h"
#include "libtm/interop/io/transfer.h"

#define DISK_ALIGNMENT 4096

static bool is_npy_name(const char *path)
{
	const char *const dot = strrchr(path, '.');

	return dot && !strcasecmp(dot, ".npy");
}

static int describe(struct tm_tensor_entry *entry, const struct tm_tensor *tensor)
{
	const int err = tmi_tensor_check_own(tensor) ?: tmi_desc_check_known(&tensor->desc);

	if (err)
		return err;
	entry->name = tm_tensor_name(tensor);
	if (tmi_desc_is_quantised(&tensor->desc))
		return tmi_fail(ENOTSUP,
				"the file would lose the scales of '%.100s': save a view without "
				"them, and them as a tensor, or convert it to floats",
				entry->name);
	return tm_desc_init(&entry->desc, tensor->desc.type, TM_PLAIN, tensor->desc.rank,
			    tensor->desc.dims);
}

/* The format allows no gaps, so the tensors that keep the next one aligned best go first. */
static uint64_t place_entries(struct tmi_header *header, size_t *order)
{
	uint64_t end = 0;

	for (uint64_t alignment = DISK_ALIGNMENT; alignment; alignment /= 2) {
		for (size_t i = 0; i < header->count; i++) {
			const uint64_t size = header->entries[i].desc.size;

			if (((size | DISK_ALIGNMENT) & -(size | DISK_ALIGNMENT)) != alignment)
				continue;
			header->entries[i].offset = end;
			end += size;
			*order++ = i;
		}
	}
	return end;
}

static int convert_into(void *data, const struct tm_desc *dense, struct tm_tensor *tensor,
			int timeout_ms)
{
	void *source;
	int err = tm_tensor_map(tensor, TM_READ, timeout_ms, &source);

	if (err)
		return err;
	err = tm_convert(&tensor->desc, source, dense, data, NULL);
	return tm_tensor_unmap(tensor) ?: err;
}

static int write_converted(struct tmi_series *series, const struct tm_desc *dense,
			   struct tm_file_range range)
{
	const size_t size = (size_t)dense->size;
	char *const data = dense->size < PTRDIFF_MAX ? tmi_scratch_map(size) : NULL;
	int err = data ? convert_into(data, dense, range.tensor, series->opts.timeout_ms) :
			 tmi_fail(ENOMEM, "no memory for a dense copy of '%.100s'",
				  tm_tensor_name(range.tensor));

	range.tensor = NULL;
	if (!err)
		err = tm_tensor_create(dense, NULL, &range.tensor);
	if (!err)
		err = tm_tensor_set_data(range.tensor, data, size, NULL, NULL);
	if (!err)
		err = tmi_series_move(series, tm_file_write, &range, 1);
	tm_tensor_unref(range.tensor);
	tmi_scratch_unmap(data, size);
	return err;
}

static int write_data(struct tmi_series *series, const struct tmi_header *header,
		      struct tm_tensor *const *tensors, const size_t *order)
{
	struct tm_file_range *const ranges = calloc(header->count + 1, sizeof(*ranges));
	int err = ranges ? 0 : tmi_fail_nomem();
	size_t count = 0;

	for (size_t i = 0; i < header->count && !err; i++) {
		const struct tm_tensor_entry *const entry = &header->entries[order[i]];
		const struct tm_file_range range = { tensors[order[i]],
						     header->size + entry->offset, 0,
						     entry->desc.size };

		if (range.size && tm_desc_is_dense(&range.tensor->desc) &&
		    range.tensor->desc.size == range.size)
			ranges[count++] = range;
		else if (range.size)
			err = write_converted(series, &entry->desc, range);
	}
	if (!err)
		err = tmi_series_move(series, tm_file_write, ranges, count);
	free(ranges);
	return err;
}

static int write_file(struct tmi_series *series, const char *path, struct tmi_header *header,
		      struct tm_tensor *const *tensors, size_t *order)
{
	char *bytes;
	int err;

	series->total = place_entries(header, order);
	err = tmi_header_print(header, series->total < TMI_DIRECT_MIN ? 64 : DISK_ALIGNMENT,
			       &bytes);
	if (err)
		return err;
	err = tm_file_open(path, TM_FILE_REPLACE, &series->file);
	if (!err)
		err = write_data(series, header, tensors, order);
	if (!err)
		err = tmi_file_move(series->file, true, bytes, header->size, 0);
	if (!err)
		err = tm_file_commit(series->file);
	tm_file_close(series->file);
	free(bytes);
	return err;
}

static int read_opts(struct tmi_series *series, struct tmi_header *header, const char *path,
		     const struct tm_save_opts *theirs)
{
	struct tm_save_opts opts;
	const int err = tmi_sized_read(&opts, theirs);

	if (err)
		return err;
	if (opts.kind > TM_TENSOR_FILE_NPY)
		return tmi_fail(EINVAL, "%llu is no kind of file", (unsigned long long)opts.kind);
	header->kind = opts.kind;
	if (header->kind == TM_TENSOR_FILE_BY_NAME)
		header->kind = is_npy_name(path) ? TM_TENSOR_FILE_NPY : TM_TENSOR_FILE_SAFETENSORS;
	header->metadata = (char **)opts.metadata;
	return tmi_sized_read(&series->opts, opts.io);
}

int tm_tensor_file_save(const char *path, struct tm_tensor *const *tensors, size_t count,
			const struct tm_save_opts *opts, struct tm_io_report *report)
{
	/* It only borrows its names and metadata. */
	struct tmi_header header = { .count = count };
	struct tmi_series series = { 0 };
	size_t *order;
	int err;

	if (!path || (count && !tensors))
		return tmi_fail(EINVAL, "%s is NULL", path ? "the array of tensors" : "the path");
	header.entries = calloc(MAX(count, 1), sizeof(*header.entries));
	order = calloc(MAX(count, 1), sizeof(*order));
	err = header.entries && order ? read_opts(&series, &header, path, opts) : tmi_fail_nomem();
	for (size_t i = 0; i < count && !err; i++)
		err = describe(&header.entries[i], tensors[i]);
	/* A bad report must be refused before the file is replaced. */
	if (!err)
		err = tmi_series_end(&series, 0, report) ?:
			      write_file(&series, path, &header, tensors, order);
	free(order);
	free(header.entries);
	return tmi_series_end(&series, err, report);
}
