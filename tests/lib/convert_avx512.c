// SPDX-License-Identifier: GPL-2.0-only
/*
 * The AVX-512 build, with its intrinsics emulated so that any x86-64 processor can run it.
 * convert_reference.c runs the real instructions where the processor has them.
 */
#include "tests/common/test.h"

#include "libtm/convert/isa.h"
#include "tests/common/convert_cases.h"

TEST(emulated_avx512_gives_the_bits_of_the_reference)
{
#ifdef __x86_64__
	if (tmi_isa_best() < TMI_ISA_AVX2)
		SKIP(return, "needs avx2");
	EXPECT_EQ(0,
		  convert_check_random_layouts(TMI_ISA_AVX512, TMI_ISA_AVX512, test_rounds(4000)));
	EXPECT_EQ(0, convert_check_transposes(TMI_ISA_AVX512, TMI_ISA_AVX512));
	EXPECT_EQ(0, convert_check_type_pairs(TMI_ISA_AVX512, TMI_ISA_AVX512, test_rounds(8)));
#else
	SKIP(return, "needs amd64");
#endif
}

TEST_HARNESS_MAIN
