// SPDX-License-Identifier: MIT
/* What the two kinds of header share: a length, a padded text, and data that fills the rest. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/interop/files/header.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_LENGTH_OFFSET 8
#define SAFETENSORS_TEXT_OFFSET 8

static bool starts_with(const uint8_t *bytes, size_t length, const char *magic)
{
	return length >= strlen(magic) && !memcmp(bytes, magic, strlen(magic));
}

/* Says what the file is instead, where people often mistake it for one of ours. */
static int fail_unknown_kind(const uint8_t *bytes, size_t length)
{
	if (starts_with(bytes, length, "PK\3\4"))
		return tmi_fail(EBADMSG, "it is a zip archive, as .npz and PyTorch files are: "
					 "unzip a .npz to get its .npy files");
	if (starts_with(bytes, length, "version https://git-lfs"))
		return tmi_fail(EBADMSG, "it is a Git LFS pointer: run `git lfs pull`");
	if (length <= SAFETENSORS_TEXT_OFFSET)
		return tmi_fail(EBADMSG, "it is truncated: %zu bytes hold no header", length);
	return tmi_fail(EBADMSG, "it is neither a safetensors nor a .npy file");
}

int tmi_header_measure(struct tmi_header *header, const void *start, size_t length,
		       uint64_t file_size)
{
	const uint8_t *const bytes = start;
	size_t length_offset = 0;
	uint64_t text_size = 0;

	*header = (struct tmi_header){ TM_TENSOR_FILE_SAFETENSORS,
				       .text_offset = SAFETENSORS_TEXT_OFFSET };
	if (starts_with(bytes, length, NPY_MAGIC) && length > NPY_LENGTH_OFFSET) {
		if (bytes[6] < 1 || bytes[6] > 3 || bytes[7])
			return tmi_fail(ENOTSUP, "it is .npy version %d.%d, not 1.0, 2.0 or 3.0",
					bytes[6], bytes[7]);
		header->kind = TM_TENSOR_FILE_NPY;
		length_offset = NPY_LENGTH_OFFSET;
		header->text_offset = NPY_LENGTH_OFFSET + (bytes[6] == 1 ? 2 : 4);
	} else if (length <= SAFETENSORS_TEXT_OFFSET ||
		   (bytes[SAFETENSORS_TEXT_OFFSET] != '{' &&
		    !tmi_is_space(bytes[SAFETENSORS_TEXT_OFFSET])) ||
		   starts_with(bytes, length, "PK\3\4")) {
		return fail_unknown_kind(bytes, length);
	}
	memcpy(&text_size, bytes + length_offset, MIN(header->text_offset, length) - length_offset);
	if (text_size > TM_TENSOR_FILE_MAX_HEADER)
		return tmi_fail(EFBIG, "its header claims %" PRIu64 " bytes, and the limit is %d",
				text_size, TM_TENSOR_FILE_MAX_HEADER);
	header->size = header->text_offset + (size_t)text_size;
	if (header->size > file_size)
		return tmi_fail(EBADMSG,
				"it is truncated: the header needs %zu bytes, but it has %" PRIu64,
				header->size, file_size);
	return 0;
}

int tmi_entry_describe(struct tm_tensor_entry *entry, enum tm_type type, size_t rank,
		       const int64_t *dims)
{
	if (rank > TM_MAX_RANK)
		return tmi_fail(ENOTSUP, "the shape has %zu axes, and the limit is %d", rank,
				TM_MAX_RANK);
	if (tm_desc_init(&entry->desc, type, TM_PLAIN, (int)rank, dims))
		return tmi_fail(EBADMSG, "%s", tm_error_message());
	return 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct tm_tensor_entry *const a = *(const struct tm_tensor_entry *const *)left;
	const struct tm_tensor_entry *const b = *(const struct tm_tensor_entry *const *)right;

	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->desc.size > b->desc.size) - (a->desc.size < b->desc.size);
}

void tmi_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	for (size_t i = 1; i < count; i++) {
		if (compare((char *)items + (i - 1) * size, (char *)items + i * size) > 0) {
			qsort(items, count, size, compare);
			return;
		}
	}
}

const struct tm_tensor_entry **tmi_header_sort(const struct tmi_header *header,
					       int (*compare)(const void *, const void *))
{
	const struct tm_tensor_entry **const sorted = malloc((header->count + 1) * sizeof(*sorted));

	if (!sorted)
		return NULL;
	for (size_t i = 0; i < header->count; i++)
		sorted[i] = &header->entries[i];
	sorted[header->count] = NULL;
	tmi_sort(sorted, header->count, sizeof(*sorted), compare);
	return sorted;
}

/* Bytes that belong to no tensor mean that a shape is wrong, or that something is hidden there. */
static int check_tiling(const struct tm_tensor_entry *const *sorted, uint64_t end,
			uint64_t file_size)
{
	for (const struct tm_tensor_entry *const *next = sorted; *next; next++) {
		const struct tm_tensor_entry *const entry = *next;

		if (!range_fits(entry->offset, entry->desc.size, file_size))
			return tmi_fail(EBADMSG,
					"it is truncated: '%.100s' needs %" PRIu64
					" bytes at %" PRIu64 ", but the file has %" PRIu64,
					*entry->name ? entry->name : "the array", entry->desc.size,
					entry->offset, file_size);
		if (next > sorted && entry->offset < end)
			return tmi_fail(EBADMSG, "tensors '%.100s' and '%.100s' overlap",
					next[-1]->name, entry->name);
		if (entry->offset > end)
			return tmi_fail(EBADMSG,
					"%" PRIu64 " bytes before '%.100s' are no tensor's",
					entry->offset - end, entry->name);
		end += entry->desc.size;
	}
	if (end < file_size)
		return tmi_fail(EBADMSG,
				"%" PRIu64 " bytes follow the data that its header describes",
				file_size - end);
	return 0;
}

int tmi_header_parse(struct tmi_header *header, const void *bytes, size_t length,
		     uint64_t file_size)
{
	const struct tm_tensor_entry **sorted;
	int err = tmi_header_measure(header, bytes, length, MIN(length, file_size));

	if (err)
		return err;
	err = (header->kind == TM_TENSOR_FILE_NPY ? tmi_npy_parse : tmi_safetensors_parse)(
		header, (const char *)bytes + header->text_offset,
		header->size - header->text_offset);
	if (err)
		return err;
	sorted = tmi_header_sort(header, compare_places);
	err = sorted ? check_tiling(sorted, header->size, file_size) : tmi_fail_nomem();
	free(sorted);
	return err;
}

void tmi_header_free(struct tmi_header *header)
{
	free(header->strings);
	free(header->entries);
	free(header->metadata);
}

static int frame(struct tmi_header *header, const char *text, size_t alignment, char **out)
{
	const bool npy = header->kind == TM_TENSOR_FILE_NPY;
	const size_t length = strlen(text), length_offset = npy ? NPY_LENGTH_OFFSET : 0;
	uint64_t text_size;
	char *bytes;

	header->text_offset = npy ? NPY_LENGTH_OFFSET + 2 : SAFETENSORS_TEXT_OFFSET;
	header->size = (size_t)align_up(header->text_offset + length + npy, alignment);
	text_size = header->size - header->text_offset;
	if (text_size > TM_TENSOR_FILE_MAX_HEADER)
		return tmi_fail(EFBIG, "the header needs %" PRIu64 " bytes, and the limit is %d",
				text_size, TM_TENSOR_FILE_MAX_HEADER);
	bytes = malloc(header->size + 1);
	if (!bytes)
		return tmi_fail_nomem();
	sprintf(bytes + header->text_offset, "%-*s", (int)text_size, text);
	if (npy) {
		memcpy(bytes, NPY_MAGIC "\1", NPY_LENGTH_OFFSET);
		bytes[header->size - 1] = '\n';
	}
	memcpy(bytes + length_offset, &text_size, header->text_offset - length_offset);
	*out = bytes;
	return 0;
}

int tmi_header_print(struct tmi_header *header, size_t alignment, char **out)
{
	char *text;
	int err = header->kind == TM_TENSOR_FILE_NPY ? tmi_npy_print(header, &text) :
						       tmi_safetensors_print(header, &text);

	if (err)
		return err;
	err = frame(header, text, alignment, out);
	free(text);
	return err;
}
