// SPDX-License-Identifier: GPL-2.0-only
/* The preprocessor's known values, its mapping and its errors. */
#include <errno.h>
#include <fenv.h>
#include <math.h>

#include "tests/common/test.h"

#include <libtm/preprocess.h>

FIXTURE(preprocess)
{
	struct tm_frame_desc frame;
	struct tm_desc input;
	struct tm_preprocess_opts opts;
	struct tm_preprocessor *pre;
};

FIXTURE_SETUP(preprocess)
{
	ASSERT_OK(tm_frame_desc_init(&self->frame, TM_PIXEL_NV12, 1920, 1080));
	self->frame.matrix = TM_MATRIX_BT709;
	self->frame.range = TM_RANGE_LIMITED;
	ASSERT_OK(tm_desc_init(&self->input, TM_F32, TM_NCHW, TM_DIMS(1, 3, 640, 640)));
	self->opts.struct_size = sizeof(self->opts);
}

FIXTURE_TEARDOWN(preprocess)
{
	tm_preprocessor_destroy(self->pre);
}

static int create(FIXTURE_DATA(preprocess) * self)
{
	tm_preprocessor_destroy(self->pre);
	self->pre = NULL;
	return tm_preprocessor_create(&self->frame, &self->input, &self->opts, &self->pre);
}

static int convert(FIXTURE_DATA(preprocess) * self, const void *frame, void *input)
{
	return create(self) ?: tm_preprocessor_run(self->pre, &frame, input);
}

TEST_F(preprocess, colour_bars_have_their_published_values)
{
	static const struct {
		uint8_t matrix, range, yuyv[4], rgb[3];
	} bars[] = {
		{ TM_MATRIX_BT601, TM_RANGE_LIMITED, { 81, 90, 81, 240 }, { 255, 0, 0 } },
		{ TM_MATRIX_BT601, TM_RANGE_LIMITED, { 210, 16, 210, 146 }, { 255, 255, 0 } },
		{ TM_MATRIX_BT709, TM_RANGE_LIMITED, { 63, 102, 63, 240 }, { 255, 0, 0 } },
		{ TM_MATRIX_BT709, TM_RANGE_LIMITED, { 173, 42, 173, 26 }, { 0, 255, 0 } },
		{ TM_MATRIX_BT709, TM_RANGE_LIMITED, { 32, 240, 32, 118 }, { 0, 0, 255 } },
		{ TM_MATRIX_BT601, TM_RANGE_FULL, { 150, 44, 150, 21 }, { 0, 255, 0 } },
	};
	uint8_t rgb[3];

	ASSERT_OK(tm_frame_desc_init(&self->frame, TM_PIXEL_YUYV, 2, 1));
	ASSERT_OK(tm_desc_init(&self->input, TM_U8, TM_HWC, TM_DIMS(1, 1, 3)));
	for (size_t i = 0; i < ARRAY_SIZE(bars); i++) {
		self->frame.matrix = bars[i].matrix;
		self->frame.range = bars[i].range;
		ASSERT_OK(convert(self, bars[i].yuyv, rgb));
		for (int c = 0; c < 3; c++)
			EXPECT_LE(abs(rgb[c] - bars[i].rgb[c]), 1);
	}
}

TEST_F(preprocess, black_and_white_are_exact_and_grey_has_no_tint)
{
	uint8_t uyvy[220][2];
	float rgb[220][3];

	for (int i = 0; i < 220; i++) {
		uyvy[i][0] = 128;
		uyvy[i][1] = (uint8_t)(16 + i);
	}
	ASSERT_OK(tm_frame_desc_init(&self->frame, TM_PIXEL_UYVY, 220, 1));
	ASSERT_OK(tm_desc_init(&self->input, TM_F32, TM_HWC, TM_DIMS(1, 220, 3)));
	self->frame.range = TM_RANGE_LIMITED;
	for (self->frame.matrix = 1; self->frame.matrix <= TM_MATRIX_BT2020; self->frame.matrix++) {
		ASSERT_OK(convert(self, uyvy, rgb));
		EXPECT_TRUE(rgb[0][0] == 0 && rgb[219][0] == 255);
		for (int i = 0; i < 220; i++)
			EXPECT_TRUE(rgb[i][0] == rgb[i][1] && rgb[i][1] == rgb[i][2]);
	}
}

TEST_F(preprocess, rgb_that_is_not_resized_is_exact_in_any_rounding_mode)
{
	uint8_t rgb[256 * 3];
	int8_t bytes[256 * 3];
	float floats[256 * 3];

	for (size_t i = 0; i < sizeof(rgb); i++)
		rgb[i] = (uint8_t)i;
	ASSERT_OK(tm_frame_desc_init(&self->frame, TM_PIXEL_RGB, 256, 1));
	ASSERT_OK(tm_desc_init(&self->input, TM_F32, TM_HWC, TM_DIMS(1, 256, 3)));
	for (int c = 0; c < 3; c++)
		self->opts.scale[c] = 1 / 255.f;
	fesetround(FE_UPWARD);
	ASSERT_OK(convert(self, rgb, floats));
	fesetround(FE_TONEAREST);
	ASSERT_OK(tm_desc_set_type(&self->input, TM_I8));
	ASSERT_OK(tm_desc_set_quant(&self->input,
				    &(struct tm_quant){ .scale = 1 / 255.f, .zero_point = -128 }));
	ASSERT_OK(convert(self, rgb, bytes));
	for (size_t i = 0; i < sizeof(rgb); i++) {
		const volatile float expected = (float)rgb[i] * self->opts.scale[0];

		EXPECT_TRUE(floats[i] == expected);
		EXPECT_EQ(rgb[i] - 128, bytes[i]);
	}
}

TEST_F(preprocess, the_mapping_takes_the_pictures_corners_to_the_crops)
{
	const struct tm_preprocess_mapping *map;

	self->opts.fit = TM_FIT_LETTERBOX;
	ASSERT_OK(create(self));
	map = tm_preprocessor_mapping(self->pre);
	EXPECT_EQ(0, memcmp(&map->picture, &(struct tm_rect){ 0, 140, 640, 360 },
			    sizeof(map->picture)));
	EXPECT_TRUE(map->scale_x == 3 && map->scale_y == 3);
	EXPECT_TRUE(map->offset_x == 0 && map->offset_y == -420);

	self->opts.crop = (struct tm_rect){ 101, 33, 333, 1001 };
	ASSERT_OK(create(self));
	map = tm_preprocessor_mapping(self->pre);
	EXPECT_EQ(0, memcmp(&map->picture, &(struct tm_rect){ 213, 0, 213, 640 },
			    sizeof(map->picture)));
	EXPECT_TRUE(fabs(213 * map->scale_x + map->offset_x - 101) < 1e-9);
	EXPECT_TRUE(fabs(426 * map->scale_x + map->offset_x - 434) < 1e-9);
	EXPECT_TRUE(fabs(640 * map->scale_y + map->offset_y - 1034) < 1e-9);
}

TEST_F(preprocess, an_impossible_crop_is_named)
{
	static const struct tm_rect outside[] = {
		{ 1, 0, 1920, 1080 },
		{ 0, 1080, 1, 1 },
		{ -1, 0, 2, 2 },
		{ 0, INT32_MIN, 2, 2 },
		{ INT32_MAX, 0, INT32_MAX, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		self->opts.crop = outside[i];
		EXPECT_FAILS(EINVAL, "leaves the 1920x1080 frame", create(self));
	}
	self->opts.crop = (struct tm_rect){ 5, 5, 0, 0 };
	EXPECT_FAILS(EINVAL, "crop of 0x0 is empty", create(self));
	self->opts.crop = (struct tm_rect){ 1919, 1079, 1, 1 };
	ASSERT_OK(create(self));
}

TEST_F(preprocess, an_unknown_colour_encoding_is_named)
{
	self->frame.matrix = TM_MATRIX_UNKNOWN;
	EXPECT_FAILS(EINVAL, "NV12 frame's colour matrix is unknown", create(self));
	self->frame.matrix = 9;
	EXPECT_FAILS(EINVAL, "colour matrix is 9", create(self));
	self->frame.matrix = TM_MATRIX_BT601;
	self->frame.range = TM_RANGE_UNKNOWN;
	EXPECT_FAILS(EINVAL, "colour range is unknown", create(self));
}

TEST_F(preprocess, bad_options_are_named)
{
	self->opts.scale[0] = 0.5f;
	EXPECT_FAILS(EINVAL, "channel 1 has a scale of 0", create(self));
	self->opts.mean[0] = NAN;
	EXPECT_FAILS(EINVAL, "finite", create(self));
	self->opts.image = 1;
	EXPECT_FAILS(ERANGE, "no image 1 in a batch of 1", create(self));
	self->opts.order = 2;
	EXPECT_FAILS(EINVAL, "tm_channel_order", create(self));
	self->opts.fit = -1;
	EXPECT_FAILS(EINVAL, "tm_fit", create(self));
	self->opts.filter = 2;
	EXPECT_FAILS(EINVAL, "tm_filter", create(self));
}

TEST_F(preprocess, a_tensor_that_is_no_image_is_refused)
{
	const struct tm_quant by_row = { .scales = (const float[]){ 1, 2 }, .axis = 0 };

	ASSERT_OK(tm_desc_init(&self->input, TM_F32, TM_PLAIN, TM_DIMS(1, 3, 8, 8)));
	EXPECT_FAILS(EINVAL, "NCHW or NHWC", create(self));
	ASSERT_OK(tm_desc_set_format(&self->input, TM_NHWC));
	EXPECT_FAILS(EINVAL, "8 channels", create(self));
	ASSERT_OK(tm_desc_set_shape(&self->input, TM_DIMS(1, TM_UNKNOWN, 8, 3)));
	EXPECT_EQ(-ENODATA, create(self));
	ASSERT_OK(tm_desc_set_shape(&self->input, TM_DIMS(1, 0, 8, 3)));
	EXPECT_FAILS(EINVAL, "8x0", create(self));
	ASSERT_OK(tm_desc_init(&self->input, TM_F64, TM_HWC, TM_DIMS(2, 8, 3)));
	EXPECT_FAILS(ENOTSUP, "f64", create(self));
	ASSERT_OK(tm_desc_set_type(&self->input, TM_U8));
	ASSERT_OK(tm_desc_set_block(&self->input, 1, 4));
	EXPECT_FAILS(ENOTSUP, "blocks", create(self));
	ASSERT_OK(tm_desc_init(&self->input, TM_U8, TM_HWC, TM_DIMS(2, 8, 3)));
	ASSERT_OK(tm_desc_set_strides(&self->input, (int64_t[]){ 0, 3, 1 }, TM_GAPS_FOREIGN));
	EXPECT_FAILS(EINVAL, "overlaps itself", create(self));
	ASSERT_OK(tm_desc_set_type(&self->input, TM_I8) ?:
							  tm_desc_set_quant(&self->input, &by_row));
	EXPECT_FAILS(ENOTSUP, "along C", create(self));
}

TEST_F(preprocess, bad_pointers_are_refused_and_nothing_is_written)
{
	uint8_t bytes[12] = { 1, 2, 3, 4, 5, 6, 7, 8 };

	ASSERT_OK(tm_frame_desc_init(&self->frame, TM_PIXEL_GREY, 4, 2));
	ASSERT_OK(tm_desc_init(&self->input, TM_U8, TM_HW, TM_DIMS(2, 2)));
	EXPECT_FAILS(EINVAL, "buffer 0 is NULL", convert(self, NULL, bytes));
	EXPECT_FAILS(EINVAL, "destination is NULL", convert(self, bytes, NULL));
	EXPECT_FAILS(EINVAL, "overlap", convert(self, bytes, bytes + 7));
	EXPECT_FAILS(EINVAL, "overlap", convert(self, bytes + 3, bytes));
	EXPECT_EQ(-EINVAL,
		  tm_preprocessor_run_part(self->pre, (const void *[]){ bytes }, bytes + 8, 2, 2));
	EXPECT_EQ(0, memcmp(bytes, "\1\2\3\4\5\6\7\10\0\0\0\0", sizeof(bytes)));
	ASSERT_OK(convert(self, bytes, bytes + 8));
	EXPECT_EQ(0, memcmp(bytes + 8, "\2\4\6\10", 4));
}

TEST_F(preprocess, it_keeps_its_own_copy_of_the_quantisation)
{
	float scales[] = { 1, 2, 4 };

	ASSERT_OK(tm_desc_set_type(&self->input, TM_I8));
	ASSERT_OK(
		tm_desc_set_quant(&self->input, &(struct tm_quant){ .scales = scales, .axis = 1 }));
	ASSERT_OK(create(self));
	EXPECT_TRUE(tm_desc_equal(&self->input, tm_preprocessor_dst_desc(self->pre)));
	scales[2] = 8;
	EXPECT_TRUE(tm_preprocessor_dst_desc(self->pre)->quant.scales[2] == 4);
	EXPECT_EQ(0,
		  memcmp(&self->frame, tm_preprocessor_src_desc(self->pre), sizeof(self->frame)));
}

TEST_HARNESS_MAIN
