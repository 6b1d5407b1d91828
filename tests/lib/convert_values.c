// SPDX-License-Identifier: GPL-2.0-only
/* Values worked out from the formats' definitions, which hold the reference to account as well. */
#include <fenv.h>

#include "tests/common/test.h"

#include "libtm/base/util.h"
#include "libtm/convert/isa.h"
#include "tests/common/convert_reference.h"

static const struct {
	enum tm_type from, to;
	uint64_t bits, expected;
} casts[] = {
	{ TM_F32, TM_F16, 0x477fefff, 0x7bff }, /* just below 65520, the tie with infinity */
	{ TM_F32, TM_F16, 0x477ff000, 0x7c00 },
	{ TM_F32, TM_F16, 0x33000000, 0 }, /* 2^-25 ties to 0 */
	{ TM_F32, TM_F16, 0xb3000001, 0x8001 },
	{ TM_F32, TM_F16, 0x7f800001, 0x7e00 }, /* a NaN whose payload does not fit */
	{ TM_F16, TM_F32, 0x0001, 0x33800000 },
	{ TM_F32, TM_BF16, 0x3f808000, 0x3f80 },
	{ TM_F32, TM_BF16, 0x3f818000, 0x3f82 },
	{ TM_F32, TM_BF16, 0x00018000, 0x0002 }, /* subnormal */
	{ TM_F32, TM_BF16, 0xffffffff, 0xffff },
	{ TM_F32, TM_F8E4M3, 0x43e80000, 0x7e }, /* 464 ties to 448 */
	{ TM_F32, TM_F8E4M3, 0x43e80001, 0x7f },
	{ TM_F8E4M3, TM_F32, 0x01, 0x3b000000 }, /* 2^-9 */
	{ TM_F8E4M3, TM_I16, 0x78, 256 },
	{ TM_F32, TM_F8E5M2, 0x47700000, 0x7c }, /* 61440 ties to infinity */
	{ TM_F8E5M2, TM_I32, 0x7b, 57344 },
	{ TM_F64, TM_F32, 0x36a0000000000000, 1 }, /* 2^-149 */
	{ TM_F32, TM_F64, 1, 0x36a0000000000000 },
	/* Just above a tie, by less than a wider type could keep: rounding twice gives one less. */
	{ TM_F64, TM_F16, 0x3ff0020000000001, 0x3c01 },
	{ TM_I32, TM_BF16, 0x40400001, 0x4e81 },
	{ TM_I64, TM_F32, 0x4000004000000001, 0x5e800001 },
	{ TM_F64, TM_BF16, 0x3790000000000001, 1 }, /* half the least subnormal */
	/* Ties, which the caller's rounding mode must not break. */
	{ TM_I32, TM_F32, 0x01000001, 0x4b800000 },
	{ TM_U32, TM_F32, 0x80000080, 0x4f000000 },
	{ TM_I64, TM_F64, 0x0020000000000001, 0x4340000000000000 },
	{ TM_U16, TM_F16, 2049, 0x6800 },
	{ TM_F32, TM_I8, 0x40200000, 2 }, /* 2.5 */
	{ TM_F32, TM_I8, 0xc0600000, 0xfc }, /* -3.5 */
	{ TM_F32, TM_U8, 0x7fc00000, 0 },
	{ TM_F32, TM_I32, 0x4f000000, INT32_MAX },
	{ TM_F32, TM_I64, 0xff800000, 1ULL << 63 },
	{ TM_F64, TM_U64, 0x43f0000000000000, UINT64_MAX },
	{ TM_F32, TM_BOOL, 0x80000000, 0 },
	{ TM_F32, TM_BOOL, 1, 1 },
	{ TM_I64, TM_BOOL, 1ULL << 40, 1 },
	{ TM_BOOL, TM_F16, 200, 0x3c00 },
	{ TM_U64, TM_I64, UINT64_MAX, INT64_MAX },
	{ TM_I32, TM_U32, 0x80000000, 0 },
	{ TM_U8, TM_I8, 200, 127 },
	{ TM_I8, TM_I4, 0x80, 8 },
	{ TM_I4, TM_I16, 9, 0xfff9 },
};

static void expect_casts(struct __test_metadata *_metadata)
{
	for (size_t i = 0; i < ARRAY_SIZE(casts) * (tmi_isa_best() + 1); i++) {
		const size_t row = i % ARRAY_SIZE(casts);
		struct tm_desc from, to;
		uint64_t bits = 0;

		tmi_isa_use(i / ARRAY_SIZE(casts));
		ASSERT_OK(tm_desc_init(&from, casts[row].from, TM_PLAIN, 0, NULL));
		ASSERT_OK(tm_desc_init(&to, casts[row].to, TM_PLAIN, 0, NULL));
		ASSERT_OK(tm_convert(&from, &casts[row].bits, &to, &bits, NULL));
		EXPECT_EQ(casts[row].expected, bits) TH_LOG("row %zu on %s", row, tm_convert_isa());
	}
}

TEST(edges_of_every_type)
{
	expect_casts(_metadata);
	for (size_t row = 0; row < ARRAY_SIZE(casts); row++)
		EXPECT_EQ(casts[row].expected,
			  reference_cast(casts[row].from, casts[row].bits, casts[row].to));
}

TEST(the_callers_float_mode_changes_nothing_and_is_kept)
{
	ASSERT_EQ(0, fesetround(FE_UPWARD));
#ifdef TMI_FLOAT_MODE_DEFAULT
	tmi_float_mode mode, after;

	/* Flushing subnormals to zero. */
	TMI_FLOAT_MODE_GET(mode);
	mode |= TMI_FLOAT_MODE_STATUS ? 0x8040 : 1 << 24;
	TMI_FLOAT_MODE_SET(mode);
	expect_casts(_metadata);
	TMI_FLOAT_MODE_GET(after);
	EXPECT_EQ(mode, after);
#else
	expect_casts(_metadata);
#endif
	EXPECT_EQ(FE_UPWARD, fegetround());
}

TEST(quantising_rounds_before_it_adds_the_zero_point)
{
	const float reals[] = { 1, 3, -1, 1000, -1000, __builtin_nanf("") };
	const uint8_t expected[] = { 101, 103, 101, 255, 0, 101 };
	struct tm_desc real, quantised;
	uint8_t bytes[6];
	float back[6];

	ASSERT_OK(tm_desc_init(&real, TM_F32, TM_PLAIN, TM_DIMS(6)));
	ASSERT_OK(tm_desc_init(&quantised, TM_U8, TM_PLAIN, TM_DIMS(6)));
	ASSERT_OK(
		tm_desc_set_quant(&quantised, &(struct tm_quant){ .scale = 2, .zero_point = 101 }));
	ASSERT_OK(tm_convert(&real, reals, &quantised, bytes, NULL));
	EXPECT_EQ(0, memcmp(expected, bytes, sizeof(bytes)));
	ASSERT_OK(tm_convert(&quantised, bytes, &real, back, NULL));
	EXPECT_TRUE(back[0] == 0 && back[1] == 4 && back[3] == 308 && back[4] == -202);
}

TEST_HARNESS_MAIN
