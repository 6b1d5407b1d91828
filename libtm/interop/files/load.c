// SPDX-License-Identifier: MIT
/* From a file's entries to tensors: those that need no conversion are read in one batch. */
#include <stdlib.h>

#include "libtm/allocator/allocator.h"
#include "libtm/base/sized.h"
#include "libtm/interop/files/tensor_file.h"
#include "libtm/tensor/tensor.h"

struct load {
	struct tm_load_opts opts;
	struct tmi_series series;
	struct tmi_item *items;
	size_t count;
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
	load->items = calloc(MAX(count, 1), sizeof(*load->items));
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

static int fill(struct load *load)
{
	struct tm_file_range *const ranges = calloc(load->count + 1, sizeof(*ranges));
	size_t count = 0;
	int err;

	if (!ranges)
		return tmi_fail_nomem();
	qsort(load->items, load->count, sizeof(*load->items), compare_offsets);
	for (const struct tmi_item *item = load->items; item < load->items + load->count; item++)
		if (item->as_is)
			ranges[count++] =
				(struct tm_file_range){ .tensor = item->tensor,
							.file_offset = item->entry->offset };
	err = tmi_series_move(&load->series, tm_file_read, ranges, count);
	free(ranges);
	if (err || count == load->count)
		return err;
	return tmi_stream_items(&load->series, load->items, load->count);
}

int tm_tensor_file_read(struct tm_tensor_file *file, struct tm_tensor *const *tensors, size_t count,
			const struct tm_load_opts *opts, struct tm_io_report *report)
{
	struct load load = { 0 };
	int err = begin(&load, file, tensors, count, opts);

	for (size_t i = 0; i < count && !err; i++) {
		const struct tm_tensor_entry *entry;

		err = tmi_tensor_check_own(tensors[i]);
		if (err)
			break;
		entry = tm_tensor_file_find(file, tm_tensor_name(tensors[i]));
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

static void free_block(void *data, void *allocator)
{
	struct tm_block block;

	if (!tm_allocator_find(allocator, data, &block))
		tm_allocator_free(allocator, block.data);
}

/*
 * Many disks reach only memory that is aligned as the file offset is. Where the alignment that is
 * asked for allows, the tensor starts just so far into its block.
 */
static int allocate_in_step(const struct tm_file *file, const struct tmi_item *item)
{
	struct tm_tensor *const tensor = item->tensor;
	const struct tm_requirements *const requirements = tmi_tensor_requirements(tensor);
	struct tm_allocator_info info = { .struct_size = sizeof(info) };
	const size_t lead = (size_t)(item->entry->offset % file->memory_alignment);
	struct tm_allocator *allocator = tensor->allocator;
	uint64_t alignment = requirements ? requirements->alignment : 0;
	int err = allocator ? 0 : tm_allocator_default(&allocator);
	char *block;

	if (!err)
		err = tm_allocator_info(allocator, &info);
	if (err)
		return err;
	if (!alignment || info.alignment > TM_MIN_ALIGNMENT)
		alignment = MAX(alignment, info.alignment);
	alignment = MAX(alignment, tmi_desc_element_alignment(&tensor->desc));
	if (lead % alignment || alignment >= file->memory_alignment ||
	    file->memory_alignment <= TM_MIN_ALIGNMENT || !(info.capabilities & TM_CAN_PIN) ||
	    info.flags & TM_MEMORY_SHAREABLE)
		return 0;
	block = tm_allocator_malloc_aligned(allocator, lead + (size_t)item->to.size,
					    file->memory_alignment, 0);
	if (!block)
		return -errno;
	err = tm_tensor_set_data(tensor, block + lead, (size_t)item->to.size, free_block,
				 allocator);
	if (err)
		tm_allocator_free(allocator, block);
	return err;
}

static bool may_go_direct(const struct tm_file *file, const struct tmi_item *item)
{
	return item->as_is && file->direct_fd >= 0 && item->to.size >= TMI_DIRECT_MIN &&
	       item->to.size < PTRDIFF_MAX &&
	       !(item->tensor->flags & (TM_TENSOR_SHAREABLE | TM_TENSOR_NEVER_ALLOCATE));
}

int tm_tensor_file_load(struct tm_tensor_file *file, const char *const *names, size_t count,
			const struct tm_load_opts *opts, struct tm_tensor **out,
			struct tm_io_report *report)
{
	struct load load = { 0 };
	int err = begin(&load, file, out, count, opts);
	struct tm_tensor **const made = err ? NULL : calloc(count + 1, sizeof(*made));

	if (!err && !made)
		err = tmi_fail_nomem();
	for (size_t i = 0; i < count && !err; i++) {
		const struct tm_tensor_entry *const entry =
			names ? tm_tensor_file_find(file, names[i]) : tm_tensor_file_entry(file, i);

		err = entry ? create_tensor(&load, entry, names ? names[i] : entry->name,
					    &made[i]) :
			      (names ? -ENOENT : -ERANGE);
		if (!err)
			err = add_item(&load, entry, made[i]);
	}
	for (size_t i = 0; i < count && !err; i++)
		if (may_go_direct(file->file, &load.items[i]))
			err = allocate_in_step(file->file, &load.items[i]);
	err = tmi_series_end(&load.series, err ? err : fill(&load), report);
	for (size_t i = 0; made && i < count; i++) {
		if (err) {
			tm_tensor_unref(made[i]);
		} else {
			made[i]->flags |= TM_TENSOR_CONSTANT;
			out[i] = made[i];
		}
	}
	free(made);
	free(load.items);
	return err;
}
