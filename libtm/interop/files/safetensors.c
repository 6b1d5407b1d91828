// SPDX-License-Identifier: MIT
/* The text of a safetensors header: {"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}} */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/interop/files/header.h"

#define METADATA_KEY "__metadata__"

static const char *const dtypes[TMI_TYPE_COUNT] = {
	[TM_BOOL] = "BOOL", [TM_I8] = "I8",	     [TM_U8] = "U8",	      [TM_I16] = "I16",
	[TM_U16] = "U16",   [TM_I32] = "I32",	     [TM_U32] = "U32",	      [TM_I64] = "I64",
	[TM_U64] = "U64",   [TM_F16] = "F16",	     [TM_BF16] = "BF16",      [TM_F32] = "F32",
	[TM_F64] = "F64",   [TM_F8E4M3] = "F8_E4M3", [TM_F8E5M2] = "F8_E5M2",
};

static int parse_desc(struct tm_tensor_entry *entry, const char *dtype, const json_t *shape)
{
	int64_t dims[TM_MAX_RANK];
	enum tm_type type = TM_BOOL;

	while (type < TMI_TYPE_COUNT &&
	       (!dtypes[type] || *dtype != *dtypes[type] || strcmp(dtype, dtypes[type])))
		type++;
	if (type == TMI_TYPE_COUNT)
		return tmi_fail(ENOTSUP, "libtm has no type '%.20s'", dtype);
	if (!json_is_array(shape))
		return tmi_fail(EBADMSG, "the shape is not a list");
	for (size_t axis = 0; axis < MIN(json_array_size(shape), TM_MAX_RANK); axis++) {
		const json_t *const dim = json_array_get(shape, axis);

		dims[axis] = json_integer_value(dim);
		if (!json_is_integer(dim) || dims[axis] < 0)
			return tmi_fail(EBADMSG, "dimension %zu is not a whole number", axis);
	}
	return tmi_entry_describe(entry, type, json_array_size(shape), dims);
}

static int parse_entry(struct tm_tensor_entry *entry, const json_t *value, uint64_t data_offset)
{
	const json_t *const offsets = json_object_get(value, "data_offsets");
	const json_t *const first = json_array_get(offsets, 0), *const second =
									json_array_get(offsets, 1);
	const json_int_t begin = json_integer_value(first), end = json_integer_value(second);
	const char *const dtype = json_string_value(json_object_get(value, "dtype"));
	const json_t *const shape = json_object_get(value, "shape");
	int err;

	if (!dtype || !shape || json_array_size(offsets) != 2 || !json_is_integer(first) ||
	    !json_is_integer(second))
		return tmi_fail(EBADMSG, "expected a dtype, a shape and two data_offsets");
	err = parse_desc(entry, dtype, shape);
	if (err)
		return err;
	if (begin < 0 || end < begin)
		return tmi_fail(EBADMSG, "offsets %lld to %lld are no range", begin, end);
	if ((uint64_t)(end - begin) != entry->desc.size)
		return tmi_fail(EBADMSG, "%s %s is %" PRIu64 " bytes, but its offsets span %lld",
				dtype, tmi_shape_text(entry->desc.rank, entry->desc.dims).text,
				entry->desc.size, end - begin);
	entry->offset = data_offset + (uint64_t)begin;
	return 0;
}

static char *keep(struct tmi_header *header, const char *string)
{
	char *const kept = header->strings_end;

	header->strings_end = mempcpy(kept, string, strlen(string) + 1);
	return kept;
}

static int parse_metadata(struct tmi_header *header, json_t *metadata)
{
	const char *key;
	json_t *value;
	char **next;

	if (!json_is_object(metadata) && !json_is_null(metadata))
		return tmi_fail(EBADMSG, METADATA_KEY " is not an object");
	next = header->metadata = calloc(2 * json_object_size(metadata) + 1, sizeof(*next));
	if (!next)
		return tmi_fail_nomem();
	json_object_foreach(metadata, key, value) {
		if (!json_is_string(value))
			return tmi_fail(EBADMSG, "metadata '%.100s' is not a string", key);
		*next++ = keep(header, key);
		*next++ = keep(header, json_string_value(value));
	}
	return 0;
}

static int parse_member(struct tmi_header *header, const char *name, json_t *value)
{
	struct tm_tensor_entry entry = { 0 };
	int err;

	if (!strcmp(name, METADATA_KEY))
		return parse_metadata(header, value);
	err = parse_entry(&entry, value, header->size);
	if (err)
		return tmi_fail(-err, "tensor '%.100s': %s", name, tm_error_message());
	entry.name = keep(header, name);
	header->entries[header->count++] = entry;
	return 0;
}

static int parse_root(struct tmi_header *header, json_t *root, size_t length)
{
	const char *name;
	json_t *value;

	if (!json_is_object(root))
		return tmi_fail(EBADMSG, "its header is not a JSON object");
	header->entries = calloc(json_object_size(root) + 1, sizeof(*header->entries));
	/* No string is as long as it was in the text, with its quotes. */
	header->strings = header->strings_end = malloc(length);
	if (!header->entries || !header->strings)
		return tmi_fail_nomem();
	json_object_foreach(root, name, value) {
		const int err = parse_member(header, name, value);

		if (err)
			return err;
		/* It is quicker to free while it is in the caches. */
		json_object_clear(value);
	}
	return 0;
}

struct feed {
	const char *next, *end;
	const int *error; /* errno, whose address costs a call */
	size_t proof; /* if not 0, memory has not run out while this much can be had */
	bool out_of_memory;
};

static bool can_allocate(size_t size)
{
	void *volatile const block = malloc(size);
	const bool had = block;

	free(block);
	errno = had ? 0 : ENOMEM;
	return had;
}

/*
 * When an allocation fails, jansson blames the syntax, or drops a character and carries on. Only
 * errno tells, and only until the next number. So it is fed a byte at a time, and stopped at once.
 */
static size_t feed_byte(void *buffer, size_t room, void *context)
{
	struct feed *const feed = context;

	if (unlikely(*feed->error == ENOMEM) && !feed->out_of_memory)
		feed->out_of_memory = !feed->proof || !can_allocate(feed->proof);
	if (feed->out_of_memory || feed->next == feed->end || !room)
		return 0;
	*(char *)buffer = *feed->next++;
	return 1;
}

/* False if memory ran out. Otherwise `*root` is NULL only for bad JSON. */
static bool load(const char *text, size_t length, size_t proof, json_t **root, json_error_t *error)
{
	struct feed feed = { text, text + length, &errno, proof, false };

	errno = 0;
	*root = json_load_callback(feed_byte, &feed, JSON_REJECT_DUPLICATES, error);
	return *root || (!feed.out_of_memory && errno != ENOMEM);
}

int tmi_safetensors_parse(struct tmi_header *header, const char *text, size_t length)
{
	json_error_t error;
	json_t *root;
	int err;

	/*
	 * A malloc() that works can set errno too, as where brk() cannot grow. So a second try
	 * believes errno only if there is then no room for the longest word that the text could have.
	 */
	if (!load(text, length, 0, &root, &error) &&
	    !load(text, length, 2 * length + 1, &root, &error))
		return tmi_fail_nomem();
	if (!root)
		return tmi_fail(EBADMSG, "its header is bad JSON at byte %zu: %s",
				header->text_offset + (size_t)error.position, error.text);
	err = parse_root(header, root, length);
	json_decref(root);
	return err;
}

/* Takes the value, which is NULL if it could not be made. */
static int add_member(json_t *object, const char *what, const char *key, json_t *value)
{
	if (json_object_get(object, key)) {
		json_decref(value);
		return tmi_fail(EINVAL, "the %s '%.100s' is given twice", what, key);
	}
	if (!json_object_set_new(object, key, value))
		return 0;
	if (errno == ENOMEM)
		return tmi_fail_nomem();
	return tmi_fail(EINVAL, "the %s '%.100s' or its value is not UTF-8", what, key);
}

static int print_metadata(json_t *root, char *const *pairs)
{
	json_t *const metadata = json_object();
	int err = json_object_set_new(root, METADATA_KEY, metadata) ? tmi_fail_nomem() : 0;

	for (; *pairs && !err; pairs += 2) {
		if (!pairs[1])
			return tmi_fail(EINVAL, "metadata '%.100s' has no value", *pairs);
		err = add_member(metadata, "metadata key", pairs[0], json_string(pairs[1]));
	}
	return err;
}

static int print_entry(json_t *root, const struct tm_tensor_entry *entry)
{
	const struct tm_desc *const desc = &entry->desc;
	json_t *shape, *value;
	int failed = 0;

	if (!dtypes[desc->type])
		return tmi_fail(ENOTSUP, "safetensors has no %s: convert '%.100s' to another type",
				tm_type_name(desc->type), entry->name);
	if (!strcmp(entry->name, METADATA_KEY))
		return tmi_fail(EINVAL, "no tensor can be called " METADATA_KEY);
	shape = json_array();
	for (int axis = 0; axis < desc->rank; axis++)
		failed |= json_array_append_new(shape, json_integer(desc->dims[axis]));
	value = json_pack("{s:s, s:o, s:[II]}", "dtype", dtypes[desc->type], "shape", shape,
			  "data_offsets", (json_int_t)entry->offset,
			  (json_int_t)entry->offset + (json_int_t)desc->size);
	if (value && !failed)
		return add_member(root, "tensor name", entry->name, value);
	json_decref(value);
	return tmi_fail_nomem();
}

/* jansson ignores a failure while it writes a key, and a memory stream never sets ferror(). */
struct sink {
	FILE *stream;
	bool failed;
};

static int append(const char *bytes, size_t size, void *context)
{
	struct sink *const sink = context;

	sink->failed |= fwrite_unlocked(bytes, 1, size, sink->stream) != size;
	return -sink->failed;
}

/* Not json_dumps(), whose result is from an allocator that the program may have replaced. */
static int dump(const json_t *root, char **text)
{
	size_t length;
	struct sink sink = { .stream = open_memstream(text, &length) };
	bool failed;

	if (!sink.stream)
		return tmi_fail_nomem();
	failed = json_dump_callback(root, append, &sink, JSON_COMPACT) || sink.failed;
	if (!fclose(sink.stream) && *text && !failed)
		return 0;
	free(*text);
	return tmi_fail_nomem();
}

int tmi_safetensors_print(const struct tmi_header *header, char **text)
{
	json_t *const root = json_object();
	int err = root ? 0 : tmi_fail_nomem();

	/* Nothing else tells jansson's failed allocations from text that it refuses. */
	if (!err)
		errno = 0;
	if (!err && header->metadata && *header->metadata)
		err = print_metadata(root, header->metadata);
	for (size_t i = 0; i < header->count && !err; i++)
		err = print_entry(root, &header->entries[i]);
	if (!err)
		err = dump(root, text);
	json_decref(root);
	return err;
}
