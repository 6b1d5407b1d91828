// SPDX-License-Identifier: MIT
/* The tables of types and formats, and their names. */
#include <stdio.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

const uint8_t tmi_type_bits[TMI_TABLE_SIZE] = TMI_TYPE_BITS;

static const char *const type_names[TMI_TYPE_COUNT] = {
	[TM_BOOL] = "bool", [TM_I8] = "i8",	    [TM_U8] = "u8",	    [TM_I16] = "i16",
	[TM_U16] = "u16",   [TM_I32] = "i32",	    [TM_U32] = "u32",	    [TM_I64] = "i64",
	[TM_U64] = "u64",   [TM_F16] = "f16",	    [TM_BF16] = "bf16",	    [TM_F32] = "f32",
	[TM_F64] = "f64",   [TM_F8E4M3] = "f8e4m3", [TM_F8E5M2] = "f8e5m2", [TM_I4] = "i4",
	[TM_U4] = "u4",
};

static const char *const numpy_names[TMI_TYPE_COUNT] = {
	[TM_BOOL] = "bool",	     [TM_I8] = "int8",
	[TM_U8] = "uint8",	     [TM_I16] = "int16",
	[TM_U16] = "uint16",	     [TM_I32] = "int32",
	[TM_U32] = "uint32",	     [TM_I64] = "int64",
	[TM_U64] = "uint64",	     [TM_F16] = "float16",
	[TM_BF16] = "bfloat16",	     [TM_F32] = "float32",
	[TM_F64] = "float64",	     [TM_F8E4M3] = "float8_e4m3fn",
	[TM_F8E5M2] = "float8_e5m2", [TM_I4] = "int4",
	[TM_U4] = "uint4",
};

static const char *const format_names[TMI_FORMAT_COUNT] = {
	[TM_PLAIN] = "plain",
	[TM_NCHW] = "NCHW",
	[TM_NHWC] = "NHWC",
	[TM_NHWC4] = "NHWC4",
	[TM_HWKC] = "HWKC",
	[TM_HWCK] = "HWCK",
	[TM_KCHW] = "KCHW",
	[TM_CKHW] = "CKHW",
	[TM_KHWC] = "KHWC",
	[TM_CHWK] = "CHWK",
	[TM_HW] = "HW",
	[TM_HW4] = "HW4",
	[TM_NC] = "NC",
	[TM_NC4] = "NC4",
	[TM_NC4HW4] = "NC4HW4",
	[TM_NC8HW8] = "NC8HW8",
	[TM_NC16HW16] = "NC16HW16",
	[TM_NCDHW] = "NCDHW",
	[TM_NDHWC] = "NDHWC",
	[TM_NWC] = "NWC",
	[TM_NCW] = "NCW",
	[TM_HWC] = "HWC",
	[TM_CHW] = "CHW",
};

#define RANK_BIT(axes) (1 << (sizeof(axes) - 1))
#define FORMAT(axes, height_axis, channel_block, last_multiple)                     \
	{                                                                           \
		axes, sizeof(axes) - 1, height_axis, channel_block, last_multiple,  \
			(channel_block) == 1 ? RANK_BIT(axes) : 0,                  \
			(channel_block) * (last_multiple) == 1 ? RANK_BIT(axes) : 0 \
	}
#define ANY_RANK ((2 << TM_MAX_RANK) - 1)

const struct tmi_format tmi_formats[TMI_TABLE_SIZE] = {
	[TM_PLAIN] = { "", 0, -1, 1, 1, ANY_RANK, ANY_RANK },
	[TM_NCHW] = FORMAT("NCHW", 2, 1, 1),
	[TM_NHWC] = FORMAT("NHWC", 1, 1, 1),
	[TM_NHWC4] = FORMAT("NHWC", 1, 1, 4),
	[TM_HWKC] = FORMAT("HWNC", 0, 1, 1),
	[TM_HWCK] = FORMAT("HWCN", 0, 1, 1),
	[TM_KCHW] = FORMAT("NCHW", 2, 1, 1),
	[TM_CKHW] = FORMAT("CNHW", 2, 1, 1),
	[TM_KHWC] = FORMAT("NHWC", 1, 1, 1),
	[TM_CHWK] = FORMAT("CHWN", 1, 1, 1),
	[TM_HW] = FORMAT("HW", 0, 1, 1),
	[TM_HW4] = FORMAT("HW", 0, 1, 4),
	[TM_NC] = FORMAT("NC", -1, 1, 1),
	[TM_NC4] = FORMAT("NC", -1, 1, 4),
	[TM_NC4HW4] = FORMAT("NCHW", 2, 4, 1),
	[TM_NC8HW8] = FORMAT("NCHW", 2, 8, 1),
	[TM_NC16HW16] = FORMAT("NCHW", 2, 16, 1),
	[TM_NCDHW] = FORMAT("NCDHW", 3, 1, 1),
	[TM_NDHWC] = FORMAT("NDHWC", 2, 1, 1),
	[TM_NWC] = FORMAT("NWC", -1, 1, 1),
	[TM_NCW] = FORMAT("NCW", -1, 1, 1),
	[TM_HWC] = FORMAT("HWC", 0, 1, 1),
	[TM_CHW] = FORMAT("CHW", 1, 1, 1),
};

unsigned int tm_type_bits(enum tm_type type)
{
	return (unsigned int)type < TMI_TYPE_COUNT ? tmi_type_bits[type] : 0;
}

const char *tm_type_name(enum tm_type type)
{
	return tm_type_bits(type) ? type_names[type] : NULL;
}

const char *tm_format_name(enum tm_format format)
{
	return (unsigned int)format < TMI_FORMAT_COUNT ? format_names[format] : NULL;
}

/* Not strcasecmp(), for which "I8" is not "i8" in a Turkish locale. */
static bool same_name(const char *given, const char *known)
{
	for (; *known; given++, known++)
		if (*given != *known && ((*given ^ *known) != 'a' - 'A' ||
					 tmi_ascii_upper(*given) != tmi_ascii_upper(*known)))
			return false;
	return !*given;
}

static bool find_name(const char *const *names, unsigned int count, const char *name,
		      unsigned int *out)
{
	for (unsigned int value = !names[0]; value < count; value++) {
		if (same_name(name, names[value])) {
			*out = value;
			return true;
		}
	}
	return false;
}

static __attribute__((cold, noinline)) int fail_name(const char *what, const char *const *names,
						     unsigned int count, const char *name)
{
	char list[160] = "";
	size_t used = 0;

	for (unsigned int value = !names[0]; value < count && used < sizeof(list); value++)
		used += (size_t)snprintf(list + used, sizeof(list) - used, " %s", names[value]);
	return tmi_fail(EINVAL, "no %s is called '%.32s': use one of%s", what, name, list);
}

int tmi_parse_name(const char *what, const char *const *names, unsigned int count, const char *name,
		   unsigned int *out)
{
	return find_name(names, count, name, out) ? 0 : fail_name(what, names, count, name);
}

int tm_type_parse(const char *name, enum tm_type *out)
{
	if (find_name(type_names, TMI_TYPE_COUNT, name, out) ||
	    find_name(numpy_names, TMI_TYPE_COUNT, name, out))
		return 0;
	return fail_name("type", type_names, TMI_TYPE_COUNT, name);
}

int tm_format_parse(const char *name, enum tm_format *out)
{
	return tmi_parse_name("format", format_names, TMI_FORMAT_COUNT, name, out);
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
