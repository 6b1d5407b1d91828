// SPDX-License-Identifier: MIT
/* The tables of types and formats, and their names. */
#include <stdio.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

const uint8_t tmi_type_bits[TMI_TYPE_COUNT] = {
	[TM_BOOL] = 8,	[TM_I8] = 8,   [TM_U8] = 8,   [TM_I16] = 16,   [TM_U16] = 16,
	[TM_I32] = 32,	[TM_U32] = 32, [TM_I64] = 64, [TM_U64] = 64,   [TM_F16] = 16,
	[TM_BF16] = 16, [TM_F32] = 32, [TM_F64] = 64, [TM_F8E4M3] = 8, [TM_F8E5M2] = 8,
	[TM_I4] = 4,	[TM_U4] = 4,
};

static const struct {
	char ours[7];
	char numpy[14];
} type_names[TMI_TYPE_COUNT] = {
	[TM_BOOL] = { "bool", "bool" },
	[TM_I8] = { "i8", "int8" },
	[TM_U8] = { "u8", "uint8" },
	[TM_I16] = { "i16", "int16" },
	[TM_U16] = { "u16", "uint16" },
	[TM_I32] = { "i32", "int32" },
	[TM_U32] = { "u32", "uint32" },
	[TM_I64] = { "i64", "int64" },
	[TM_U64] = { "u64", "uint64" },
	[TM_F16] = { "f16", "float16" },
	[TM_BF16] = { "bf16", "bfloat16" },
	[TM_F32] = { "f32", "float32" },
	[TM_F64] = { "f64", "float64" },
	[TM_F8E4M3] = { "f8e4m3", "float8_e4m3fn" },
	[TM_F8E5M2] = { "f8e5m2", "float8_e5m2" },
	[TM_I4] = { "i4", "int4" },
	[TM_U4] = { "u4", "uint4" },
};

const struct tmi_format tmi_formats[TMI_FORMAT_COUNT] = {
	[TM_PLAIN] = { "plain", "", 0, 1, 1 },
	[TM_NCHW] = { "NCHW", "NCHW", 4, 1, 1 },
	[TM_NHWC] = { "NHWC", "NHWC", 4, 1, 1 },
	[TM_NHWC4] = { "NHWC4", "NHWC", 4, 1, 4 },
	[TM_HWKC] = { "HWKC", "HWNC", 4, 1, 1 },
	[TM_HWCK] = { "HWCK", "HWCN", 4, 1, 1 },
	[TM_KCHW] = { "KCHW", "NCHW", 4, 1, 1 },
	[TM_CKHW] = { "CKHW", "CNHW", 4, 1, 1 },
	[TM_KHWC] = { "KHWC", "NHWC", 4, 1, 1 },
	[TM_CHWK] = { "CHWK", "CHWN", 4, 1, 1 },
	[TM_HW] = { "HW", "HW", 2, 1, 1 },
	[TM_HW4] = { "HW4", "HW", 2, 1, 4 },
	[TM_NC] = { "NC", "NC", 2, 1, 1 },
	[TM_NC4] = { "NC4", "NC", 2, 1, 4 },
	[TM_NC4HW4] = { "NC4HW4", "NCHW", 4, 4, 1 },
	[TM_NC8HW8] = { "NC8HW8", "NCHW", 4, 8, 1 },
	[TM_NC16HW16] = { "NC16HW16", "NCHW", 4, 16, 1 },
	[TM_NCDHW] = { "NCDHW", "NCDHW", 5, 1, 1 },
	[TM_NDHWC] = { "NDHWC", "NDHWC", 5, 1, 1 },
	[TM_NWC] = { "NWC", "NWC", 3, 1, 1 },
	[TM_NCW] = { "NCW", "NCW", 3, 1, 1 },
	[TM_HWC] = { "HWC", "HWC", 3, 1, 1 },
	[TM_CHW] = { "CHW", "CHW", 3, 1, 1 },
};

unsigned int tm_type_bits(enum tm_type type)
{
	return (unsigned int)type < TMI_TYPE_COUNT ? tmi_type_bits[type] : 0;
}

const char *tm_type_name(enum tm_type type)
{
	return tm_type_bits(type) ? type_names[type].ours : NULL;
}

const char *tm_format_name(enum tm_format format)
{
	return (unsigned int)format < TMI_FORMAT_COUNT ? tmi_formats[format].name : NULL;
}

/* Not strcasecmp(), for which "I8" is not "i8" in a Turkish locale. */
static bool same_name(const char *given, const char *known)
{
	while (*known && tmi_ascii_upper(*given) == tmi_ascii_upper(*known)) {
		given++;
		known++;
	}
	return !*given && !*known;
}

#define LIST_SIZE 160

static void add_to_list(char list[LIST_SIZE], const char *name)
{
	const size_t used = strlen(list);

	snprintf(list + used, LIST_SIZE - used, " %s", name);
}

int tm_type_parse(const char *name, enum tm_type *out)
{
	char list[LIST_SIZE] = "";

	for (enum tm_type type = TM_BOOL; type < TMI_TYPE_COUNT; type++) {
		if (same_name(name, type_names[type].ours) ||
		    same_name(name, type_names[type].numpy)) {
			*out = type;
			return 0;
		}
		add_to_list(list, type_names[type].ours);
	}
	return tmi_fail(EINVAL, "no type is called '%.32s': use one of%s", name, list);
}

int tm_format_parse(const char *name, enum tm_format *out)
{
	char list[LIST_SIZE] = "";

	for (enum tm_format format = TM_PLAIN; format < TMI_FORMAT_COUNT; format++) {
		if (same_name(name, tmi_formats[format].name)) {
			*out = format;
			return 0;
		}
		add_to_list(list, tmi_formats[format].name);
	}
	return tmi_fail(EINVAL, "no format is called '%.32s': use one of%s", name, list);
}

struct tmi_shape_text tmi_shape_text(int rank, const int64_t *dims)
{
	struct tmi_shape_text shape = { "{" };
	size_t used = 1;

	for (int axis = 0; axis < rank; axis++)
		used += (size_t)snprintf(shape.text + used, sizeof(shape.text) - used, "%s%lld",
					 axis ? ", " : "", (long long)dims[axis]);
	shape.text[used] = '}';
	return shape;
}
