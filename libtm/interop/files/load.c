// SPDX-License-Identifier: MIT
/* From a file's entries to tensors: those that need no conversion are read in one batch. */
#include <stdlib.h>

#include "libtm/base/sized.h"
#include "libtm/interop/files/tensor_file.h"
#include "libtm/tensor/tensor.h"

/* While allocation keeps the reads waiting, they start once this much is ready. */
#define SMALLEST_BATCH (16 << 20)

struct load {
	struct tm_load_opts opts;
	struct tmi_series series;
	struct tmi_item *items;
	size_t count;
	struct tmi_supply *supply; /* NULL where the tensors are the caller's */
};

static int check_formats(const struct tm_load_opts *opts)
{
	int axes[TM_MAX_RANK];

	if (!tm_format_name(opts->from) || !tm_format_name(opts->to))
		return tmi_fail(EINVAL, "`from` or `to` is no format");
	if (tmi_formats[opts->from].channel_block > 1 || tmi_formats[opts->from].last_multiple > 1)
		return tmi_fail(EINVAL, "a file's tensors are dense, so they cannot be %s",
				tm_format_name(opts->from));
	if (opts->to && !(opts->from && tmi_format_match_axes(opts->from, opts->to, axes)))
		return tmi_fail(EINVAL, "`from` must be a format with the axes of %s",
				tm_format_name(opts->to));
	return 0;
}

/* Whatever the result, the items must be freed. */
static int begin(struct load *load, struct tm_tensor_file *file, const void *tensors, size_t count,
		 const struct tm_load_opts *opts)
{
	int err = tmi_sized_read(&load->opts, opts);

	if (!err)
		err = tmi_sized_read(&load->series.opts, load->opts.io) ?:
									  check_formats(&load->opts);
	if (err)
		return err;
	if (!file || (count && !tensors))
		return tmi_fail(EINVAL, "%s is NULL", file ? "the array of tensors" : "the file");
	load->series.file = file->file;
	load->items = reallocarray(NULL, MAX(count, 1), sizeof(*load->items));
	return load->items ? 0 : tmi_fail_nomem();
}

static struct tm_desc stored_desc(const struct load *load, const struct tm_tensor_entry *entry)
{
	struct tm_desc desc = entry->desc;

	if (load->opts.from && tmi_formats[load->opts.from].rank == desc.rank)
		desc.format = load->opts.from;
	return desc;
}

static int add_item(struct load *load, const struct tm_tensor_entry *entry,
		    struct tm_tensor *tensor)
{
	struct tmi_item *const item = &load->items[load->count++];
	int axes[TM_MAX_RANK], err;

	*item = (struct tmi_item){ entry, tensor, stored_desc(load, entry), tensor->desc, false };
	if (item->to.type == item->from.type)
		item->to.quant = (struct tm_quant){ 0 };
	err = tmi_desc_check_known(&item->to) ?: tmi_desc_match_axes(&item->from, &item->to, axes);
	if (!err && tmi_tensor_is_constant(tensor))
		err = tmi_fail(EACCES, "it is constant or read-only, and cannot be written");
	if (err)
		return tmi_fail(-err, "tensor '%.100s': %s", entry->name, tm_error_message());
	item->as_is = !entry->big_endian && item->to.size == item->from.size &&
		      tm_desc_equivalent(&item->from, &item->to);
	load->series.total += item->from.size;
	return 0;
}

static int compare_offsets(const void *left, const void *right)
{
	const uint64_t a = ((const struct tmi_item *)left)->entry->offset;
	const uint64_t b = ((const struct tmi_item *)right)->entry->offset;

	return (a > b) - (a < b);
}

static int read_as_is(struct load *load, struct tm_file_range *ranges)
{
	size_t count = 0, taken = 0;
	uint64_t bytes = 0;
	int err = 0;

	for (size_t i = 0; i < load->count && !err; i++) {
		const struct tmi_item *const item = &load->items[i];

		if (!item->as_is)
			continue;
		if (load->supply && bytes >= SMALLEST_BATCH && !tmi_supply_has(load->supply, i)) {
			err = tmi_series_move(&load->series, tm_file_read, ranges + taken,
					      count - taken);
			taken = count;
			bytes = 0;
		}
		if (load->supply && !err)
			err = tmi_supply_await(load->supply, i);
		ranges[count++] = (struct tm_file_range){ .tensor = item->tensor,
							  .file_offset = item->entry->offset };
		bytes += item->from.size;
	}
	return err ? err :
		     tmi_series_move(&load->series, tm_file_read, ranges + taken, count - taken);
}

static int fill(struct load *load)
{
	struct tm_file_range *const ranges = reallocarray(NULL, load->count + 1, sizeof(*ranges));
	int err;

	if (!ranges)
		return tmi_fail_nomem();
	tmi_sort(load->items, load->count, sizeof(*load->items), compare_offsets);
	if (load->supply)
		tmi_supply_begin(load->supply, &load->series, load->items, load->count);
	err = read_as_is(load, ranges) ?: tmi_stream_items(&load->series, load->items, load->count);
	if (load->supply)
		tmi_supply_end(load->supply);
	free(ranges);
	return err;
}

/* Most callers ask in the header's order. */
static const struct tm_tensor_entry *
find_after(const struct tm_tensor_file *file, const struct tm_tensor_entry *last, const char *name)
{
	if (last && name && ++last < file->header.entries + file->header.count &&
	    !strcmp(last->name, name))
		return last;
	return tm_tensor_file_find(file, name);
}

int tm_tensor_file_read(struct tm_tensor_file *file, struct tm_tensor *const *tensors, size_t count,
			const struct tm_load_opts *opts, struct tm_io_report *report)
{
	const struct tm_tensor_entry *entry = NULL;
	struct load load = { 0 };
	int err = begin(&load, file, tensors, count, opts);

	for (size_t i = 0; i < count && !err; i++) {
		err = tmi_tensor_check_own(tensors[i]);
		if (err)
			break;
		entry = find_after(file, entry, tm_tensor_name(tensors[i]));
		err = entry ? add_item(&load, entry, tensors[i]) : -ENOENT;
	}
	if (!err)
		err = fill(&load);
	free(load.items);
	return tmi_series_end(&load.series, err, report);
}

static int create_tensor(const struct load *load, const struct tm_tensor_entry *entry,
			 const char *name, struct tm_tensor **out)
{
	const struct tm_load_opts *const opts = &load->opts;
	const TM_OPTS(tm_tensor_opts, tensor_opts, .allocator = opts->allocator, .name = name,
		      .requirements = opts->requirements,
		      .flags = opts->flags & ~(uint32_t)TM_TENSOR_CONSTANT);
	struct tm_desc desc = stored_desc(load, entry);
	const bool retype = opts->float_type && tmi_type_is_float(desc.type);
	/* This also turns Fortran's order into ours. */
	int err = tm_desc_set_type(&desc, retype ? opts->float_type : desc.type);

	if (!err && desc.format && opts->to)
		err = tm_desc_set_format(&desc, opts->to);
	return err ? err : tm_tensor_create(&desc, &tensor_opts, out);
}

int tm_tensor_file_load(struct tm_tensor_file *file, const char *const *names, size_t count,
			const struct tm_load_opts *opts, struct tm_tensor **out,
			struct tm_io_report *report)
{
	const struct tm_tensor_entry *entry = NULL;
	struct tmi_supply supply;
	struct load load = { .supply = &supply };
	int err = begin(&load, file, out, count, opts);
	struct tm_tensor **const made = err ? NULL : calloc(count + 1, sizeof(*made));

	if (!err && !made)
		err = tmi_fail_nomem();
	for (size_t i = 0; i < count && !err; i++) {
		entry = names ? find_after(file, entry, names[i]) : tm_tensor_file_entry(file, i);
		err = entry ? create_tensor(&load, entry, names ? names[i] : entry->name,
					    &made[i]) :
			      (names ? -ENOENT : -ERANGE);
		if (!err)
			err = add_item(&load, entry, made[i]);
	}
	err = tmi_series_end(&load.series, err ? err : fill(&load), report);
	for (size_t i = 0; made && i < count; i++) {
		if (err) {
			tm_tensor_unref(made[i]);
		} else {
			tm_tensor_set_constant(made[i], true);
			out[i] = made[i];
		}
	}
	free(made);
	free(load.items);
	return err;
}

int tm_tensor_load(const char *path, const char *name, const struct tm_load_opts *opts,
		   struct tm_tensor **out)
{
	struct tm_tensor_file *file;
	int err = tm_tensor_file_open(path, &file);

	if (err)
		return err;
	if (name || file->header.count == 1)
		err = tm_tensor_file_load(file, name ? &name : NULL, 1, opts, out, NULL);
	else
		err = tmi_fail(EINVAL, "%s has %zu tensors: name one", path, file->header.count);
	tm_tensor_file_close(file);
	return err;
}
