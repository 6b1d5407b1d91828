// SPDX-License-Identifier: GPL-2.0-only
#include "tests/common/test.h"

#include <libtm/desc.h>

#include "tests/common/convert_cases.h"
#include "tests/common/random.h"

TEST(rows_of_16_rgb_pixels_are_a_multiple_of_48_bytes)
{
	TM_OPTS(tm_requirements, rules, .row_multiple = 48);
	struct tm_desc image;

	ASSERT_OK(tm_desc_init(&image, TM_U8, TM_HWC, TM_DIMS(300, 300, 3)));
	EXPECT_FAILS(EINVAL, "row multiple of 48", tm_desc_meets(&image, &rules));
	ASSERT_OK(tm_desc_apply(&image, &rules));
	EXPECT_EQ(304 * 3, image.strides[0]);
	EXPECT_EQ(304 * 3 * 300, image.size);
	EXPECT_FALSE(tm_desc_is_dense(&image));
}

TEST(pitch_and_height_rules_leave_the_shape_alone)
{
	TM_OPTS(tm_requirements, pitch, .row_multiple = 256);
	TM_OPTS(tm_requirements, height, .height_multiple = 16);
	struct tm_desc image;

	ASSERT_OK(tm_desc_init(&image, TM_U8, TM_NHWC, TM_DIMS(1, 464, 376, 4)));
	ASSERT_OK(tm_desc_apply(&image, &pitch));
	EXPECT_EQ(1536, image.strides[1]);
	ASSERT_OK(tm_desc_init(&image, TM_U8, TM_NCHW, TM_DIMS(1, 3, 1068, 100)));
	EXPECT_FAILS(EINVAL, "height multiple of 16", tm_desc_meets(&image, &height));
	ASSERT_OK(tm_desc_apply(&image, &height));
	EXPECT_EQ(1068, image.dims[2]);
	EXPECT_EQ(1072 * 100, image.strides[1]);
	EXPECT_EQ(3 * 1072 * 100, image.size);
}

TEST(a_minimum_size_adds_room_and_moves_nothing)
{
	TM_OPTS(tm_requirements, rules, .min_size = 4177920);
	struct tm_desc frame;

	ASSERT_OK(tm_desc_init(&frame, TM_U16, TM_HW, TM_DIMS(1080, 1920)));
	EXPECT_FAILS(EINVAL, "4147200", tm_desc_meets(&frame, &rules));
	ASSERT_OK(tm_desc_apply(&frame, &rules));
	EXPECT_EQ(4177920, frame.size);
	EXPECT_TRUE(tm_desc_is_dense(&frame));
}

TEST(joining_keeps_the_stricter_of_each)
{
	TM_OPTS(tm_requirements, a, .alignment = 64, .row_multiple = 48, .min_size = 9,
		.address_limit = 1ULL << 36);
	TM_OPTS(tm_requirements, b, .alignment = 128, .row_multiple = 64, .height_multiple = 2,
		.address_limit = 1ULL << 32, .contiguous = true);
	TM_OPTS(tm_requirements, odd, .alignment = 48);
	TM_OPTS(tm_requirements, huge, .row_multiple = INT64_MAX);

	ASSERT_OK(tm_requirements_join(&a, &b));
	ASSERT_OK(tm_requirements_join(&a, NULL));
	EXPECT_FAILS(EINVAL, "power of two", tm_requirements_join(&a, &odd));
	EXPECT_FAILS(EOVERFLOW, "common", tm_requirements_join(&a, &huge));
	EXPECT_EQ(128, a.alignment);
	EXPECT_EQ(192, a.row_multiple);
	EXPECT_EQ(2, a.height_multiple);
	EXPECT_EQ(9, a.min_size);
	EXPECT_EQ(1ULL << 32, a.address_limit);
	EXPECT_TRUE(a.contiguous);
}

TEST(joining_stops_at_the_size_of_an_older_struct)
{
	struct tm_requirements older = { offsetof(struct tm_requirements, min_size),
					 .row_multiple = 6, .min_size = 7 };
	TM_OPTS(tm_requirements, newer, .row_multiple = 9, .min_size = 5);

	ASSERT_OK(tm_requirements_join(&newer, &older));
	EXPECT_EQ(5, newer.min_size);
	newer.min_size = 8;
	ASSERT_OK(tm_requirements_join(&older, &newer));
	EXPECT_EQ(18, older.row_multiple);
	EXPECT_EQ(7, older.min_size);
	EXPECT_FAILS(EINVAL, "NULL", tm_requirements_join(NULL, &newer));
}

TEST(what_is_applied_is_met_and_stays_put)
{
	for (uint64_t round = 0, seed = 1; round < test_rounds(20000); round++) {
		TM_OPTS(tm_requirements, rules, .row_multiple = random_below(&seed, 70),
			.height_multiple = random_below(&seed, 5),
			.min_size = random_below(&seed, 300));
		const enum tm_type type = TM_BOOL + random_below(&seed, TM_U4);
		struct tm_desc desc, again;
		int64_t dims[5];

		for (int axis = 0; axis < 5; axis++)
			dims[axis] = (int64_t)random_below(&seed, 9);
		while (tm_desc_init(&desc, type, random_below(&seed, TM_CHW + 1),
				    (int)random_below(&seed, 6), dims))
			;
		random_layout(&seed, &desc);
		ASSERT_OK(tm_desc_apply(&desc, &rules));
		ASSERT_OK(tm_desc_meets(&desc, &rules));
		again = desc;
		ASSERT_OK(tm_desc_apply(&again, &rules));
		ASSERT_TRUE(tm_desc_equal(&desc, &again));
	}
}

TEST_HARNESS_MAIN
