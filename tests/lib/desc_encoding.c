// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>

#include "tests/common/test.h"

#include <libtm/desc.h>

#include "tests/common/random.h"

static const float scales[] = { 0.5f, 2, 3 };
static const int32_t zero_points[] = { -1, 0, 7 };

static size_t encode_weights(struct tm_desc *desc, void *buffer, size_t capacity)
{
	size_t length = 0;

	tm_desc_init(desc, TM_I8, TM_NC4HW4, TM_DIMS(2, 3, 4, 5));
	tm_desc_set_quant(desc, &(struct tm_quant){
					.scales = scales, .zero_points = zero_points, .axis = 1 });
	tm_desc_encode(desc, buffer, capacity, &length);
	return length;
}

TEST(the_bytes_are_the_same_for_every_program)
{
	static const char expected[] = "tmD\1\3\0\1\0\1\0\0\0\0\0\0\0"
				       "\2\1\0\0\0\0\0\0\0\0\0\77\5\0\0\0"
				       "\2\1\0\0\0\0\0\0\1\0\0\0\0\0\0\0";
	char buffer[TM_DESC_ENCODED_MAX];
	struct tm_desc desc;
	size_t length;

	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(258)));
	ASSERT_OK(tm_desc_set_quant(&desc, &(struct tm_quant){ .scale = 0.5f, .zero_point = 5 }));
	ASSERT_OK(tm_desc_encode(&desc, buffer, sizeof(buffer), &length));
	ASSERT_EQ(sizeof(expected) - 1, length);
	EXPECT_EQ(0, memcmp(expected, buffer, length));
	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(1, 2, 3, 4, 5, 6, 7, TM_UNKNOWN)));
	EXPECT_FAILS(ENOSPC, "160", tm_desc_encode(&desc, NULL, 0, &length));
	EXPECT_EQ(TM_DESC_ENCODED_MAX, length);
}

TEST(a_descriptor_comes_back_whole_or_not_at_all)
{
	_Alignas(4) char buffer[256];
	struct tm_desc sent, received;
	const size_t length = encode_weights(&sent, buffer, sizeof(buffer));

	ASSERT_OK(tm_desc_decode(buffer, length, &received));
	EXPECT_TRUE(tm_desc_equal(&sent, &received));
	for (size_t wrong = 0; wrong < sizeof(buffer); wrong++)
		ASSERT_EQ(wrong == length ? 0 : -EBADMSG, tm_desc_decode(buffer, wrong, &received));
	buffer[3] = 2;
	EXPECT_FAILS(EPROTONOSUPPORT, "upgrade", tm_desc_decode(buffer, length, &received));
	encode_weights(&sent, buffer + 1, length);
	EXPECT_FAILS(EINVAL, "align", tm_desc_decode(buffer + 1, length, &received));
}

TEST(damaged_bytes_are_refused_or_describe_a_sound_tensor)
{
	struct tm_desc desc;
	const size_t length = encode_weights(&desc, NULL, 0), rounds = test_rounds(100000);
	uint8_t *bytes = malloc(length), again[256];
	size_t accepted = 0, second_length;
	uint64_t seed = 1;

	for (size_t round = 0; round < rounds; round++) {
		encode_weights(&desc, bytes, length);
		for (uint64_t left = 1 + random_below(&seed, 3); left; left--)
			bytes[random_below(&seed, length)] =
				(uint8_t)(random_next(&seed) >> (56 + random_below(&seed, 8)));
		if (tm_desc_decode(bytes, length, &desc))
			continue;
		accepted++;
		ASSERT_OK(tm_desc_encode(&desc, again, sizeof(again), &second_length));
		ASSERT_EQ(length, second_length);
		ASSERT_EQ(0, memcmp(bytes, again, length));
		for (unsigned int corner = 0; corner < 16; corner++) {
			int64_t index[4];
			uint64_t offset;

			for (int axis = 0; axis < 4; axis++)
				index[axis] = corner >> axis & 1 ? desc.dims[axis] - 1 : 0;
			ASSERT_TRUE(tm_desc_offset(&desc, index, &offset) || offset < desc.size);
		}
	}
	EXPECT_GT(accepted, 0);
	EXPECT_LT(accepted, rounds);
	free(bytes);
}

TEST_HARNESS_MAIN
