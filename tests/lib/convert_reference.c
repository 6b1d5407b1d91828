// SPDX-License-Identifier: GPL-2.0-only
/* Every instruction set that this processor runs gives the bits of the plain reference. */
#include "tests/common/test.h"

#include "libtm/convert/isa.h"
#include "tests/common/convert_cases.h"

TEST(random_layouts_types_and_factors)
{
	TH_LOG("up to %s", tmi_isa_name(tmi_isa_best()));
	EXPECT_EQ(0, convert_check_random_layouts(TMI_ISA_BASELINE, tmi_isa_best(),
						  test_rounds(4000)));
}

TEST(transposes_of_every_awkward_size)
{
	EXPECT_EQ(0, convert_check_transposes(TMI_ISA_BASELINE, tmi_isa_best()));
}

TEST(every_pair_of_types)
{
	EXPECT_EQ(0, convert_check_type_pairs(TMI_ISA_BASELINE, tmi_isa_best(), test_rounds(8)));
}

TEST_HARNESS_MAIN
