// SPDX-License-Identifier: GPL-2.0-only
/* The AVX-512 build of the frame kernels, with its intrinsics emulated. */
#include "tests/common/test.h"

#include "tests/common/preprocess_cases.h"

TEST(emulated_avx512_gives_the_bits_of_the_baseline)
{
#ifdef __x86_64__
	const enum tmi_isa last = TMI_ISA_AVX512;

	if (tmi_isa_best() < TMI_ISA_AVX2)
		SKIP(return, "needs avx2");
	EXPECT_EQ(0, preprocess_check_random_cases(last, test_rounds(3000)));
	EXPECT_EQ(0, preprocess_check_every_ratio(last));
	EXPECT_EQ(0, preprocess_check_extreme_sizes(last));
#else
	SKIP(return, "needs amd64");
#endif
}

TEST_HARNESS_MAIN
