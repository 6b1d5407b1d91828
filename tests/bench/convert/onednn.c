// SPDX-License-Identifier: GPL-2.0-only
#include <dnnl.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/convert/onednn.h"

#define CHECK(call)                                  \
	do {                                         \
		if ((call) != dnnl_success)          \
			errx(1, "%s failed", #call); \
	} while (0)

struct onednn_reorder {
	dnnl_primitive_t primitive;
	dnnl_exec_arg_t args[6];
	int arg_count;
};

static const dnnl_data_type_t types[TM_U4 + 1] = {
	[TM_I8] = dnnl_s8,	    [TM_U8] = dnnl_u8,		[TM_I32] = dnnl_s32,
	[TM_F16] = dnnl_f16,	    [TM_BF16] = dnnl_bf16,	[TM_F32] = dnnl_f32,
	[TM_F8E4M3] = dnnl_f8_e4m3, [TM_F8E5M2] = dnnl_f8_e5m2,
};

static dnnl_engine_t engine;
static dnnl_stream_t stream;

const char *onednn_name(void)
{
	static char name[32];
	const dnnl_version_t *version = dnnl_version();

	snprintf(name, sizeof(name), "oneDNN %d.%d.%d", version->major, version->minor,
		 version->patch);
	return name;
}

/* oneDNN lists dimensions as N, C, H, W whatever the layout. */
static dnnl_memory_desc_t describe(const struct tm_desc *desc)
{
	dnnl_dims_t dims, strides;
	dnnl_memory_desc_t made = NULL;

	for (int i = 0; i < desc->rank; i++) {
		const int axis = desc->format ? tm_desc_axis(desc, "NCHW"[i]) : i;

		dims[i] = desc->dims[axis];
		strides[i] = desc->strides[axis] * 8 / tm_type_bits(desc->type);
		if (strides[i] < 0)
			return NULL;
	}
	if (!types[desc->type] || desc->format == TM_NHWC4)
		return NULL;
	if (desc->block > 1)
		CHECK(dnnl_memory_desc_create_with_tag(&made, desc->rank, dims, types[desc->type],
						       desc->block == 4 ? dnnl_nChw4c :
						       desc->block == 8 ? dnnl_nChw8c :
									  dnnl_nChw16c));
	else
		CHECK(dnnl_memory_desc_create_with_strides(&made, desc->rank, dims,
							   types[desc->type], strides));
	return made;
}

static void add_arg(struct onednn_reorder *reorder, int arg, dnnl_memory_desc_t desc, void *data)
{
	reorder->args[reorder->arg_count].arg = arg;
	CHECK(dnnl_memory_create(&reorder->args[reorder->arg_count++].memory, desc, engine, data));
	dnnl_memory_desc_destroy(desc);
}

static void add_array(struct onednn_reorder *reorder, int arg, dnnl_data_type_t type,
		      dnnl_dim_t length, const void *data)
{
	dnnl_memory_desc_t desc;

	CHECK(dnnl_memory_desc_create_with_tag(&desc, 1, (dnnl_dims_t){ length }, type, dnnl_a));
	add_arg(reorder, arg, desc, (void *)data);
}

/* Scales that are per axis are per channel in these cases. */
static void add_quant(struct onednn_reorder *reorder, dnnl_primitive_attr_t attributes, int arg,
		      const struct tm_desc *desc)
{
	const struct tm_quant *quant = &desc->quant;

	if (quant->scale == 0 && !quant->scales)
		return;
	CHECK(dnnl_primitive_attr_set_scales_mask(attributes, arg, quant->scales ? 1 << 1 : 0));
	add_array(reorder, DNNL_ARG_ATTR_SCALES | arg, dnnl_f32,
		  quant->scales ? desc->dims[quant->axis] : 1, quant->scales ?: &quant->scale);
	if (!quant->zero_point)
		return;
	CHECK(dnnl_primitive_attr_set_zero_points_mask(attributes, arg, 0));
	add_array(reorder, DNNL_ARG_ATTR_ZERO_POINTS | arg, dnnl_s32, 1, &quant->zero_point);
}

struct onednn_reorder *onednn_create(const struct tm_desc *src_desc, void *src,
				     const struct tm_desc *dst_desc, void *dst)
{
	dnnl_memory_desc_t from = describe(src_desc), to = describe(dst_desc);
	struct onednn_reorder *reorder;
	dnnl_primitive_attr_t attributes;
	dnnl_primitive_desc_t choice;

	if (!from || !to) {
		dnnl_memory_desc_destroy(from ?: to);
		return NULL;
	}
	if (!engine) {
		CHECK(dnnl_engine_create(&engine, dnnl_cpu, 0));
		CHECK(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
	}
	reorder = calloc(1, sizeof(*reorder));
	if (!reorder)
		err(1, "reorder");
	CHECK(dnnl_primitive_attr_create(&attributes));
	add_quant(reorder, attributes, DNNL_ARG_SRC, src_desc);
	add_quant(reorder, attributes, DNNL_ARG_DST, dst_desc);
	if (dnnl_reorder_primitive_desc_create(&choice, from, engine, to, engine, attributes) ==
	    dnnl_success) {
		CHECK(dnnl_primitive_create(&reorder->primitive, choice));
		dnnl_primitive_desc_destroy(choice);
	}
	dnnl_primitive_attr_destroy(attributes);
	add_arg(reorder, DNNL_ARG_SRC, from, src);
	add_arg(reorder, DNNL_ARG_DST, to, dst);
	if (reorder->primitive)
		return reorder;
	onednn_destroy(reorder);
	return NULL;
}

void onednn_run(void *context)
{
	const struct onednn_reorder *reorder = context;

	CHECK(dnnl_primitive_execute(reorder->primitive, stream, reorder->arg_count,
				     reorder->args));
	CHECK(dnnl_stream_wait(stream));
}

void onednn_destroy(struct onednn_reorder *reorder)
{
	for (int i = 0; reorder && i < reorder->arg_count; i++)
		dnnl_memory_destroy(reorder->args[i].memory);
	if (reorder)
		dnnl_primitive_destroy(reorder->primitive);
	free(reorder);
}
