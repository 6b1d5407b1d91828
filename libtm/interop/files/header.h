/* SPDX-License-Identifier: MIT */
/* The headers of tensor files, to and from memory. Nothing here does I/O. */
#ifndef LIBTM_INTEROP_FILES_HEADER_H
#define LIBTM_INTEROP_FILES_HEADER_H

#include <string.h>

#include <libtm/tensor_file.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are saved as they lie");

struct tmi_header {
	enum tm_tensor_file_kind kind;
	size_t text_offset; /* of the JSON or the Python dictionary */
	size_t size; /* and so the offset of the data */
	struct tm_tensor_entry *entries;
	size_t count;
	char **metadata; /* may be NULL */
	char *strings, *strings_end; /* the names and metadata that were parsed, side by side */
};

static inline bool tmi_is_space(int character)
{
	return character == ' ' || character == '\t' || character == '\r' || character == '\n';
}

/* header.c */

/* Sets the kind, text_offset and size from the file's first `length` bytes. */
int tmi_header_measure(struct tmi_header *header, const void *start, size_t length,
		       uint64_t file_size);

/*
 * Reads untrusted bytes: the start of a file, with all of the header. After 0 every entry lies
 * within the file and none overlaps another. Whatever the result, the header must be freed.
 */
int tmi_header_parse(struct tmi_header *header, const void *bytes, size_t length,
		     uint64_t file_size);
void tmi_header_free(struct tmi_header *header);

/* An entry's `desc`, and -EBADMSG or -ENOTSUP for a shape that no tensor can have. */
int tmi_entry_describe(struct tm_tensor_entry *entry, enum tm_type type, size_t rank,
		       const int64_t *dims);

/* As qsort(), but at no cost for what is in order already, as a header usually is. */
void tmi_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* Sorted pointers to the entries and then NULL, for the caller to free; or NULL. */
const struct tm_tensor_entry **tmi_header_sort(const struct tmi_header *header,
					       int (*compare)(const void *, const void *));

/*
 * The bytes before the data, for the caller to free, padded to a multiple of `alignment`. The
 * entries' offsets count from the end of them. Sets the header's size.
 */
int tmi_header_print(struct tmi_header *header, size_t alignment, char **out);

/* Each kind's part in that. The text that they print is the caller's to free. */

int tmi_npy_parse(struct tmi_header *header, const char *start, size_t length);
int tmi_npy_print(const struct tmi_header *header, char **text);
int tmi_safetensors_parse(struct tmi_header *header, const char *text, size_t length);
int tmi_safetensors_print(const struct tmi_header *header, char **text);

#endif
