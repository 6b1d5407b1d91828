// SPDX-License-Identifier: MIT
/* The text of a .npy header: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/interop/files/header.h"

static const char *const codes[TMI_TYPE_COUNT] = {
	[TM_BOOL] = "b1", [TM_I8] = "i1",  [TM_U8] = "u1",  [TM_I16] = "i2",
	[TM_U16] = "u2",  [TM_I32] = "i4", [TM_U32] = "u4", [TM_I64] = "i8",
	[TM_U64] = "u8",  [TM_F16] = "f2", [TM_F32] = "f4", [TM_F64] = "f8",
};

struct text {
	const char *at, *end;
};

struct array {
	enum tm_type type;
	bool big_endian, fortran_order;
	size_t rank;
	int64_t dims[TM_MAX_RANK];
};

static void skip_spaces(struct text *text)
{
	while (text->at < text->end && tmi_is_space(*text->at))
		text->at++;
}

static inline bool accept(struct text *text, const char *token)
{
	const size_t length = strlen(token);

	skip_spaces(text);
	if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length))
		return false;
	text->at += length;
	return true;
}

/* No string that means anything here is long, or has an escape in it. */
static bool accept_string(struct text *text, char *out, size_t size)
{
	const char *close;

	if (!accept(text, "'") && !accept(text, "\""))
		return false;
	close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
	if (!close || memchr(text->at, '\0', (size_t)(close - text->at)))
		return false;
	*(char *)mempcpy(out, text->at, MIN((size_t)(close - text->at), size - 1)) = '\0';
	text->at = close + 1;
	return true;
}

static int fail_syntax(const char *wanted)
{
	return tmi_fail(EBADMSG, "its header is malformed: expected %s", wanted);
}

static const char *describe_kind(char letter)
{
	switch (letter) {
	case 'c':
		return "complex numbers";
	case 'O':
		return "Python objects";
	case 'S':
	case 'U':
		return "strings";
	case 'M':
	case 'm':
		return "dates or times";
	default:
		return "a type that libtm lacks";
	}
}

static int parse_descr(struct text *text, struct array *array)
{
	const char *code;
	char descr[24];

	if (accept(text, "["))
		return tmi_fail(ENOTSUP, "it holds records: save each field as an array");
	if (!accept_string(text, descr, sizeof(descr)))
		return fail_syntax("a string after 'descr'");
	code = descr + (*descr && strchr("<>|=", *descr));
	for (array->type = TM_BOOL; array->type < TMI_TYPE_COUNT; array->type++) {
		if (codes[array->type] && *code == *codes[array->type] &&
		    !strcmp(code, codes[array->type])) {
			array->big_endian = *descr == '>' && tmi_type_bits[array->type] > 8;
			return 0;
		}
	}
	return tmi_fail(ENOTSUP,
			"it holds %s ('%s'), not bools, integers or floats of up to 64 bits",
			describe_kind(*code), descr);
}

static int parse_order(struct text *text, struct array *array)
{
	array->fortran_order = accept(text, "True");
	return array->fortran_order || accept(text, "False") ? 0 : fail_syntax("True or False");
}

static bool accept_dimension(struct text *text, int64_t *out)
{
	const char *first;

	skip_spaces(text);
	first = text->at;
	for (*out = 0; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
		if (__builtin_mul_overflow(*out, 10, out) ||
		    __builtin_add_overflow(*out, *text->at - '0', out))
			return false;
	if (text->at == first)
		return false;
	accept(text, "L"); /* Python 2's long */
	return true;
}

/* After an item: whether another follows. `closed` says if the list ended as it should. */
static bool continues(struct text *text, const char *closer, bool *closed)
{
	const bool comma = accept(text, ",");

	*closed = accept(text, closer);
	return comma && !*closed;
}

static int parse_shape(struct text *text, struct array *array)
{
	bool closed;

	if (!accept(text, "("))
		return fail_syntax("a tuple after 'shape'");
	if (accept(text, ")"))
		return 0;
	do {
		int64_t dim;

		if (!accept_dimension(text, &dim))
			return fail_syntax("a dimension from 0 to 2^63 - 1");
		if (array->rank < TM_MAX_RANK)
			array->dims[array->rank] = dim;
		array->rank++;
	} while (continues(text, ")", &closed));
	return closed ? 0 : fail_syntax("',' or ')' in the shape");
}

static int parse_dictionary(struct text *text, struct array *array)
{
	static const struct {
		const char *name;
		int (*parse)(struct text *text, struct array *array);
	} keys[] = { { "descr", parse_descr },
		     { "fortran_order", parse_order },
		     { "shape", parse_shape } };
	static const char all_keys[] = "'descr', 'fortran_order' and 'shape', once each";
	unsigned int seen = 0;
	bool closed;

	if (!accept(text, "{"))
		return fail_syntax("'{'");
	do {
		char name[24];
		size_t key = 0;
		int err;

		if (!accept_string(text, name, sizeof(name)) || !accept(text, ":"))
			return fail_syntax("a key and ':'");
		while (key < ARRAY_SIZE(keys) && strcmp(name, keys[key].name))
			key++;
		if (key == ARRAY_SIZE(keys) || seen & 1U << key)
			return fail_syntax(all_keys);
		seen |= 1U << key;
		err = keys[key].parse(text, array);
		if (err)
			return err;
	} while (continues(text, "}", &closed));
	skip_spaces(text);
	if (!closed || text->at != text->end)
		return fail_syntax("'}' and then only spaces");
	return seen == (1U << ARRAY_SIZE(keys)) - 1 ? 0 : fail_syntax(all_keys);
}

static int use_fortran_order(struct tm_desc *desc)
{
	int64_t strides[TM_MAX_RANK], stride = tmi_type_bits[desc->type] / 8;

	for (int axis = 0; axis < desc->rank; axis++) {
		strides[axis] = stride;
		stride *= desc->dims[axis];
	}
	return tm_desc_set_strides(desc, strides, TM_GAPS_PADDING);
}

int tmi_npy_parse(struct tmi_header *header, const char *start, size_t length)
{
	struct text text = { start, start + length };
	struct tm_tensor_entry *entry;
	struct array array = { 0 };
	int err = parse_dictionary(&text, &array);

	if (err)
		return err;
	entry = header->entries = malloc(sizeof(*entry));
	if (!entry)
		return tmi_fail_nomem();
	*entry = (struct tm_tensor_entry){ .name = "",
					   .offset = header->size,
					   .big_endian = array.big_endian };
	header->count = 1;
	err = tmi_entry_describe(entry, array.type, array.rank, array.dims);
	return !err && array.fortran_order && entry->desc.size ? use_fortran_order(&entry->desc) :
								 err;
}

int tmi_npy_print(const struct tmi_header *header, char **text)
{
	const struct tm_desc *desc;
	struct tmi_shape_text shape;

	if (header->count != 1)
		return tmi_fail(EINVAL, "a .npy file holds one tensor, not %zu", header->count);
	if (header->metadata && *header->metadata)
		return tmi_fail(ENOTSUP, "a .npy file has no room for metadata");
	desc = &header->entries->desc;
	if (!codes[desc->type])
		return tmi_fail(ENOTSUP, "NumPy has no %s: convert it to another type",
				tm_type_name(desc->type));
	shape = tmi_shape_text(desc->rank, desc->dims);
	if (asprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
		     tmi_type_bits[desc->type] > 8 ? '<' : '|', codes[desc->type],
		     (int)strlen(shape.text) - 2, shape.text + 1, desc->rank == 1 ? "," : "") < 0)
		return tmi_fail_nomem();
	return 0;
}
