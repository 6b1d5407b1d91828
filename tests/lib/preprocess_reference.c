// SPDX-License-Identifier: GPL-2.0-only
/* Frames convert as the double-precision reference says, with the same bits on each processor. */
#include "tests/common/test.h"

#include "tests/common/preprocess_cases.h"

TEST(random_frames_crops_layouts_and_types)
{
	EXPECT_EQ(0, preprocess_check_random_cases(tmi_isa_best(), test_rounds(6000)));
}

TEST(every_format_at_every_ratio)
{
	EXPECT_EQ(0, preprocess_check_every_ratio(tmi_isa_best()));
}

TEST(from_one_pixel_to_the_longest_side)
{
	EXPECT_EQ(0, preprocess_check_extreme_sizes(tmi_isa_best()));
}

TEST_HARNESS_MAIN
