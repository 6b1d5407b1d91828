// SPDX-License-Identifier: GPL-2.0-only
/* Making, asking about and comparing descriptors. */
#include <float.h>
#include <math.h>

#include "tests/common/test.h"

#include "libtm/descriptor/descriptor.h"
#include "tests/common/random.h"

TEST(every_name_parses_back_in_any_case)
{
	enum tm_format format;
	enum tm_type type;

	for (enum tm_type each = TM_BOOL; each <= TM_U4; each++) {
		ASSERT_OK(tm_type_parse(tm_type_name(each), &type));
		EXPECT_EQ(each, type);
	}
	for (enum tm_format each = TM_PLAIN; each <= TM_CHW; each++) {
		ASSERT_OK(tm_format_parse(tm_format_name(each), &format));
		EXPECT_EQ(each, format);
	}
	ASSERT_OK(tm_type_parse("BFloat16", &type));
	EXPECT_EQ(TM_BF16, type);
	ASSERT_OK(tm_format_parse("nc4hw4", &format));
	EXPECT_EQ(TM_NC4HW4, format);
	EXPECT_FAILS(EINVAL, "f8e5m2 i4 u4", tm_type_parse("f3", &type));
	EXPECT_FAILS(EINVAL, "HWC CHW", tm_format_parse("", &format));
	EXPECT_EQ(NULL, tm_type_name(0));
	EXPECT_EQ(NULL, tm_format_name(TM_CHW + 1));
	EXPECT_EQ(0, tm_type_bits(TM_U4 + 1));
}

TEST(each_format_puts_an_element_where_its_name_says)
{
	/* Of the shape {2, 5, 3, 7} or its start, in elements: the size, and where {1, 4, 2, 6} is. */
	static const struct {
		enum tm_format format;
		int rank;
		uint64_t size, offset;
	} cases[] = {
		{ TM_NCHW, 4, 210, 209 },   { TM_HWCK, 4, 210, 209 },
		{ TM_NHWC4, 4, 240, 238 },  { TM_NC4HW4, 4, 336, 332 },
		{ TM_NC8HW8, 4, 336, 332 }, { TM_NC16HW16, 4, 672, 660 },
		{ TM_HW, 2, 10, 9 },	    { TM_HW4, 2, 16, 12 },
		{ TM_NC4, 2, 16, 12 },	    { TM_NWC, 3, 30, 29 },
	};
	struct tm_desc desc;
	uint64_t offset;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_OK(tm_desc_init(&desc, TM_F16, cases[i].format, cases[i].rank,
				       (int64_t[]){ 2, 5, 3, 7 }));
		ASSERT_OK(tm_desc_offset(&desc, (int64_t[]){ 1, 4, 2, 6 }, &offset));
		EXPECT_EQ(2 * cases[i].size, desc.size);
		EXPECT_EQ(2 * cases[i].offset, offset);
	}
	EXPECT_FAILS(ERANGE, "outside", tm_desc_offset(&desc, (int64_t[]){ 0, 5, 0 }, &offset));
	EXPECT_FAILS(EINVAL, "NCHW has 4", tm_desc_init(&desc, TM_F32, TM_NCHW, TM_DIMS(1, 2)));
	EXPECT_EQ(TM_NWC, desc.format);
}

TEST(padded_blocks_count_their_elements_and_are_not_nchw)
{
	struct tm_desc blocked, plain;
	uint64_t count, size;

	ASSERT_OK(tm_desc_init(&blocked, TM_F32, TM_NC4HW4, TM_DIMS(1, 1, 4, 4)));
	ASSERT_OK(tm_desc_init(&plain, TM_F32, TM_NCHW, TM_DIMS(1, 1, 4, 4)));
	ASSERT_OK(tm_desc_count(&blocked, &count));
	ASSERT_OK(tm_desc_size(&blocked, &size));
	EXPECT_EQ(16, count);
	EXPECT_EQ(256, size);
	EXPECT_FALSE(tm_desc_equal(&blocked, &plain));
	EXPECT_FALSE(tm_desc_equivalent(&blocked, &plain));
	EXPECT_FALSE(tm_desc_is_dense(&blocked));
	ASSERT_OK(tm_desc_set_block(&plain, 1, 4));
	EXPECT_TRUE(tm_desc_equivalent(&blocked, &plain));
	EXPECT_FAILS(EINVAL, "power of two", tm_desc_set_block(&plain, 1, 3));
	EXPECT_FAILS(EINVAL, "blocks of 4", tm_desc_set_block(&blocked, 1, 8));
}

TEST(scalar_empty_and_unknown_are_three_things)
{
	struct tm_desc desc;
	uint64_t count = 9;
	int64_t dim;

	ASSERT_OK(tm_desc_init(&desc, TM_F32, TM_PLAIN, 0, NULL));
	ASSERT_OK(tm_desc_count(&desc, &count));
	EXPECT_EQ(1, count);
	EXPECT_EQ(4, desc.size);
	ASSERT_OK(tm_desc_init(&desc, TM_F32, TM_NC4HW4, TM_DIMS(1, 8, 0, 64)));
	ASSERT_OK(tm_desc_count(&desc, &count));
	EXPECT_EQ(0, count);
	EXPECT_EQ(0, desc.size);
	ASSERT_OK(tm_desc_init(&desc, TM_F32, TM_NC, TM_DIMS(TM_UNKNOWN, 16)));
	EXPECT_FAILS(ENODATA, "not known", tm_desc_count(&desc, &count));
	EXPECT_FAILS(ENODATA, "not known", tm_desc_dim(&desc, 0, &dim));
	ASSERT_OK(tm_desc_dim(&desc, 1, &dim));
	ASSERT_OK(tm_desc_init(&desc, TM_F32, TM_NC4HW4, TM_UNKNOWN, NULL));
	EXPECT_FAILS(ENODATA, "unknown rank", tm_desc_size(&desc, &count));
	ASSERT_OK(tm_desc_set_format(&desc, TM_NHWC));
	ASSERT_OK(tm_desc_set_shape(&desc, TM_DIMS(1, 2, 3, 4)));
	EXPECT_EQ(96, desc.size);
}

TEST(limits_hold_on_both_sides)
{
	struct tm_desc desc;
	int32_t narrow;

	EXPECT_FAILS(EOVERFLOW, "overflows",
		     tm_desc_init(&desc, TM_F32, TM_PLAIN, TM_DIMS(1 << 30, 1 << 30, 4)));
	EXPECT_FAILS(EOVERFLOW, "overflows",
		     tm_desc_init(&desc, TM_U16, TM_PLAIN, TM_DIMS(1LL << 62)));
	EXPECT_FAILS(EOVERFLOW, "overflows",
		     tm_desc_init(&desc, TM_U4, TM_PLAIN, TM_DIMS(1LL << 62, 2)));
	EXPECT_FAILS(EOVERFLOW, "overflows",
		     tm_desc_init(&desc, TM_U8, TM_NC4, TM_DIMS(1, INT64_MAX)));
	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(INT64_MAX)));
	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN,
			       TM_DIMS(1, 1, 1, 1, 1, 1, INT32_MAX, 1LL << 31)));
	ASSERT_OK(tm_desc_dim32(&desc, 6, &narrow));
	EXPECT_EQ(INT32_MAX, narrow);
	EXPECT_FAILS(EOVERFLOW, "32 bits", tm_desc_dim32(&desc, 7, &narrow));
	EXPECT_FAILS(ERANGE, "no axis 8", tm_desc_dim32(&desc, 8, &narrow));
	EXPECT_FAILS(ERANGE, "no axis -1", tm_desc_dim32(&desc, -1, &narrow));
	EXPECT_FAILS(EINVAL, "rank 9",
		     tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1)));
	EXPECT_FAILS(EINVAL, "negative", tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(-2)));
	EXPECT_FAILS(EINVAL, "NULL", tm_desc_init(&desc, TM_U8, TM_PLAIN, 1, NULL));
	EXPECT_FAILS(EINVAL, "not a type", tm_desc_check(&(struct tm_desc){ 0 }));
}

TEST(four_bit_rows_start_on_a_byte)
{
	struct tm_desc desc;

	ASSERT_OK(tm_desc_init(&desc, TM_I4, TM_PLAIN, TM_DIMS(9)));
	EXPECT_EQ(5, desc.size);
	EXPECT_TRUE(tm_desc_is_dense(&desc));
	ASSERT_OK(tm_desc_set_shape(&desc, TM_DIMS(3, 3)));
	EXPECT_EQ(6, desc.size);
	EXPECT_FALSE(tm_desc_is_dense(&desc));
	ASSERT_OK(tm_desc_set_shape(&desc, TM_DIMS(3, 4)));
	EXPECT_TRUE(tm_desc_is_dense(&desc));
}

TEST(a_new_format_takes_dimensions_and_scales_along)
{
	static const float scales[] = { 1, 2, 3 }, same_scales[] = { 1, 2, 3 };
	struct tm_desc desc, expected;

	ASSERT_OK(tm_desc_init(&desc, TM_I8, TM_NCHW, TM_DIMS(2, 3, 4, 5)));
	ASSERT_OK(tm_desc_set_quant(&desc, &(struct tm_quant){ .scales = scales, .axis = 1 }));
	ASSERT_OK(tm_desc_set_format(&desc, TM_HWCK));
	ASSERT_OK(tm_desc_init(&expected, TM_I8, TM_HWCK, TM_DIMS(4, 5, 3, 2)));
	EXPECT_FALSE(tm_desc_equal(&expected, &desc));
	ASSERT_OK(tm_desc_set_quant(&expected,
				    &(struct tm_quant){ .scales = same_scales, .axis = 2 }));
	EXPECT_TRUE(tm_desc_equal(&expected, &desc));
	EXPECT_EQ(3, tm_desc_axis(&desc, 'k'));
	EXPECT_FAILS(ENOENT, "'D'", tm_desc_axis(&desc, 'D'));
	EXPECT_FAILS(EINVAL, "different axes", tm_desc_set_format(&desc, TM_NC));
	EXPECT_FAILS(EINVAL, "must stay 3", tm_desc_set_shape(&desc, TM_DIMS(4, 5, 9, 2)));
	ASSERT_OK(tm_desc_set_type(&desc, TM_F32));
	EXPECT_EQ(NULL, desc.quant.scales);
	EXPECT_EQ(480, desc.size);
}

TEST(a_new_type_gives_what_making_it_afresh_gives)
{
	for (int format = TM_NCHW; format < TMI_FORMAT_COUNT; format++) {
		const int64_t dims[] = { 2, 3, 5, 7, 9 };
		const int rank = tmi_formats[format].rank;
		struct tm_desc changed, made;

		EXPECT_EQ(tmi_format_find_axis(format, 'H'), tmi_formats[format].height_axis);
		for (int type = TM_BOOL; type < TMI_TYPE_COUNT; type++) {
			ASSERT_OK(tm_desc_init(&changed, TM_I16, format, rank, dims));
			changed.gaps = TM_GAPS_FOREIGN;
			changed.size += 2;
			ASSERT_OK(tm_desc_init(&made, type, format, rank, dims));
			ASSERT_OK(tm_desc_set_type(&changed, type));
			EXPECT_TRUE(tm_desc_equal(&made, &changed));
		}
	}
}

TEST(each_letter_is_found_in_the_formats_that_have_it)
{
	for (int format = TM_PLAIN; format < TMI_FORMAT_COUNT; format++) {
		const char *const axes = tmi_formats[format].axes;

		for (int name = INT8_MIN; name <= INT8_MAX; name++) {
			const char *const at = name ? strchr(axes, name) : NULL;

			ASSERT_EQ(at ? at - axes : -1, tmi_format_find_axis(format, name));
		}
	}
}

TEST(a_last_block_must_fit_whole)
{
	struct tm_desc desc;

	ASSERT_OK(tm_desc_init(&desc, TM_I16, TM_NC8HW8, TM_DIMS(2, 9, 3, 5)));
	ASSERT_OK(tm_desc_check(&desc));
	desc.size--;
	EXPECT_FAILS(EINVAL, "reach 960", tm_desc_check(&desc));
}

TEST(a_change_that_overflows_changes_nothing)
{
	const TM_OPTS(tm_requirements, rules, .row_multiple = 48);
	struct tm_desc desc, before;

	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_HW, TM_DIMS(1LL << 60, 2)));
	before = desc;
	EXPECT_FAILS(EOVERFLOW, "63-bit", tm_desc_set_type(&desc, TM_F32));
	EXPECT_FAILS(EOVERFLOW, "63-bit", tm_desc_apply(&desc, &rules));
	EXPECT_TRUE(tm_desc_equal(&before, &desc));
}

TEST(quantisation_is_checked)
{
	struct tm_desc desc;

	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(2)));
	ASSERT_OK(tm_desc_set_quant(&desc, &(struct tm_quant){ .scale = 1, .zero_point = 255 }));
	EXPECT_FAILS(EINVAL, "0 to 255",
		     tm_desc_set_quant(&desc, &(struct tm_quant){ .scale = 1, .zero_point = 256 }));
	EXPECT_FAILS(EINVAL, "positive",
		     tm_desc_set_quant(&desc, &(struct tm_quant){ .scale = NAN }));
	EXPECT_FAILS(EINVAL, "no scale",
		     tm_desc_set_quant(&desc, &(struct tm_quant){ .zero_point = 1 }));
	EXPECT_FAILS(EINVAL, "positive",
		     tm_desc_set_quant(&desc, &(struct tm_quant){ .scales = (float[]){ 1, 0 } }));
	EXPECT_FAILS(EINVAL, "axis 1",
		     tm_desc_set_quant(&desc,
				       &(struct tm_quant){ .scales = (float[]){ 1 }, .axis = 1 }));
	EXPECT_EQ(255, desc.quant.zero_point);
	ASSERT_OK(tm_desc_set_quant(&desc, NULL));
	EXPECT_EQ(0, desc.quant.zero_point);
}

TEST(strides_set_the_size_and_may_run_backwards)
{
	struct tm_desc desc;
	uint64_t offset;

	ASSERT_OK(tm_desc_init(&desc, TM_U16, TM_HW, TM_DIMS(3, 5)));
	ASSERT_OK(tm_desc_set_strides(&desc, (int64_t[]){ 16, 2 }, TM_GAPS_PADDING));
	EXPECT_EQ(48, desc.size);
	ASSERT_OK(tm_desc_set_strides(&desc, (int64_t[]){ -16, 2 }, TM_GAPS_FOREIGN));
	EXPECT_EQ(42, desc.size);
	ASSERT_OK(tm_desc_offset(&desc, NULL, &offset));
	EXPECT_EQ(32, offset);
	EXPECT_FAILS(EOVERFLOW, "overflows",
		     tm_desc_set_strides(&desc, (int64_t[]){ INT64_MIN, 2 }, TM_GAPS_FOREIGN));
	desc.size--;
	EXPECT_FAILS(EINVAL, "reach 42", tm_desc_check(&desc));
}

TEST(memory_serves_another_layout_only_with_room_and_its_own_gaps)
{
	struct tm_desc planar, packed, padded, view;

	ASSERT_OK(tm_desc_init(&planar, TM_U8, TM_NCHW, TM_DIMS(1, 1, 1, 3)));
	ASSERT_OK(tm_desc_init(&packed, TM_U8, TM_NHWC, TM_DIMS(1, 1, 3, 1)));
	EXPECT_TRUE(tmi_desc_can_serve_as(&planar, &packed));
	ASSERT_OK(tm_desc_init(&planar, TM_U8, TM_NCHW, TM_DIMS(0, 2, 2, 2)));
	ASSERT_OK(tm_desc_init(&packed, TM_U8, TM_NHWC, TM_DIMS(0, 2, 2, 2)));
	EXPECT_TRUE(tmi_desc_can_serve_as(&planar, &packed));
	ASSERT_OK(tm_desc_init(&packed, TM_U8, TM_HW, TM_DIMS(1, 3)));
	ASSERT_OK(tm_desc_init(&padded, TM_U8, TM_HW4, TM_DIMS(1, 3)));
	EXPECT_TRUE(tmi_desc_can_serve_as(&padded, &packed));
	EXPECT_FALSE(tmi_desc_can_serve_as(&packed, &padded));
	view = padded;
	view.gaps = TM_GAPS_FOREIGN;
	EXPECT_TRUE(tmi_desc_can_serve_as(&padded, &view));
	EXPECT_FALSE(tmi_desc_can_serve_as(&view, &padded));
}

TEST(the_quick_check_agrees_with_the_full_one_on_damaged_descriptors)
{
	size_t accepted = 0, rounds = test_rounds(100000);
	uint64_t seed = 1;

	for (size_t round = 0; round < rounds; round++) {
		struct tm_desc desc;
		uint8_t *bytes = (uint8_t *)&desc;
		struct tm_desc whole;
		uint64_t count;
		int64_t dim;

		ASSERT_OK(tm_desc_init(&whole, round % 5 ? TM_F32 : TM_U8,
				       round % 2 ? TM_NHWC : TM_PLAIN,
				       TM_DIMS(2, 1, 300, round % 3 ? 5 : 1LL << 51)));
		if (round % 7 < 3)
			whole.quant.scale = 1.5f;
		desc = whole;
		for (uint64_t left = 1 + random_below(&seed, 2); left; left--) {
			const size_t at = (size_t)random_below(&seed, sizeof(desc));

			/* A wild pointer to scales cannot be checked. */
			if (at - offsetof(struct tm_desc, quant.scales) >= sizeof(void *))
				bytes[at] ^= 1 << random_below(&seed, 8);
		}
		ASSERT_EQ(tmi_desc_check_known_fully(&desc), tmi_desc_check_known(&desc));
		if (tmi_check_shape(desc.type, desc.format, desc.rank, desc.dims))
			ASSERT_EQ(-EINVAL, tm_desc_dim(&desc, 0, &dim));
		if (tmi_desc_check_known_fully(&desc)) {
			ASSERT_FALSE(tm_desc_equal(&whole, &desc) || tm_desc_equal(&desc, &whole) ||
				     tm_desc_equivalent(&whole, &desc) || tm_desc_is_dense(&desc));
			ASSERT_NE(0, tm_desc_count(&desc, &count));
			ASSERT_NE(0, tm_desc_set_type(&desc, TM_U8));
		} else {
			ASSERT_OK(tm_desc_check(&desc) ?: tm_desc_count(&desc, &count));
			ASSERT_EQ(tmi_desc_count(&desc), count);
		}
		accepted += !tmi_desc_check_known(&desc);
	}
	EXPECT_GT(accepted, 0);
	EXPECT_LT(accepted, rounds);
}

TEST(one_bad_scale_or_zero_point_is_found_wherever_it_is)
{
	static const float bad_scales[] = { 0, -1, INFINITY, NAN };
	int32_t points[100];
	float scales[ARRAY_SIZE(points)];
	const struct tm_quant quant = { .scales = scales, .zero_points = points };
	struct tm_desc desc;

	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_NC, TM_DIMS(ARRAY_SIZE(points), 2)));
	for (size_t i = 0; i < ARRAY_SIZE(points); i++) {
		scales[i] = i % 2 ? FLT_MAX : FLT_TRUE_MIN;
		points[i] = i % 2 ? 255 : 0;
	}
	ASSERT_OK(tm_desc_set_quant(&desc, &quant));
	for (size_t i = 0; i < ARRAY_SIZE(points); i++) {
		scales[i] = bad_scales[i % ARRAY_SIZE(bad_scales)];
		EXPECT_FAILS(EINVAL, "positive and finite", tm_desc_check(&desc));
		scales[i] = 1;
		points[i] = i % 2 ? 256 : -1;
		EXPECT_FAILS(EINVAL, "outside 0 to 255", tm_desc_check(&desc));
		points[i] = 7;
	}
}

TEST_HARNESS_MAIN
