// SPDX-License-Identifier: GPL-2.0-only
/* Slices, reshapes and permutations. */
#include "tests/common/tensors.h"

static struct tm_tensor *counting(struct tm_desc desc)
{
	struct tm_tensor *tensor = tensor_of(NULL, desc);
	uint8_t *data = tm_tensor_mutable_data(tensor);

	for (uint64_t i = 0; i < desc.size; i++)
		data[i] = (uint8_t)i;
	return tensor;
}

#define EXPECT_VALUES(tensor, ...)                                        \
	do {                                                              \
		const uint8_t wanted_[] = { __VA_ARGS__ };                \
		uint8_t got_[sizeof(wanted_)];                            \
		ASSERT_OK(tm_tensor_copy_to(tensor, got_, sizeof(got_))); \
		EXPECT_EQ(0, memcmp(wanted_, got_, sizeof(got_)));        \
	} while (0)

TEST(views_know_their_parent_and_keep_it_alive)
{
	struct tm_tensor *root = counting(BYTES(24)), *matrix, *box, *turned;

	ASSERT_OK(tm_tensor_reshape(root, TM_DIMS(4, TM_UNKNOWN), &matrix));
	box = slice_of(matrix, AT(1, 2), AT(2, 3));
	ASSERT_OK(tm_tensor_permute(box, ((const int[]){ 1, 0 }), &turned));
	EXPECT_EQ(NULL, tm_tensor_parent(root));
	EXPECT_EQ(matrix, tm_tensor_parent(box));
	EXPECT_EQ(box, tm_tensor_parent(turned));
	EXPECT_EQ((const char *)tm_tensor_data(root) + 8, tm_tensor_data(turned));
	EXPECT_VALUES(box, 8, 9, 10, 14, 15, 16);
	UNREF(root, matrix, box);
	EXPECT_VALUES(turned, 8, 14, 9, 15, 10, 16);
	tm_tensor_unref(turned);
}

TEST(writing_a_slice_spares_its_neighbours)
{
	struct tm_tensor *root = counting(BYTES(3, 3));
	struct tm_tensor *column = slice_of(root, AT(0, 1), AT(3, 1));

	ASSERT_OK(tm_tensor_copy_from(column, "\x50\x51\x52", 3));
	EXPECT_VALUES(root, 0, 0x50, 2, 3, 0x51, 5, 6, 0x52, 8);
	UNREF(root, column);
}

TEST(a_view_follows_its_parents_storage)
{
	struct tm_tensor *root = tensor_of(NULL, BYTES(8)), *view = slice_of(root, AT(4), AT(4));
	char other[8] = "abcdefg";
	void *data;

	EXPECT_EQ(NULL, tm_tensor_data(view));
	fill_tensor(view, 1);
	EXPECT_EQ((const char *)tm_tensor_data(root) + 4, tm_tensor_data(view));
	ASSERT_OK(tm_tensor_import(root, tm_source_host(other, 8)));
	EXPECT_VALUES(view, 'e', 'f', 'g', 0);
	ASSERT_OK(tm_tensor_map(view, TM_READ, TM_FOREVER, &data));
	EXPECT_EQ(-EBUSY, tm_tensor_unimport(root));
	EXPECT_EQ(-EINVAL, tm_tensor_unmap(root));
	tm_tensor_unref(view);
	ASSERT_OK(tm_tensor_unimport(root));
	tm_tensor_unref(root);
}

TEST(a_view_has_no_storage_of_its_own_to_change)
{
	struct tm_tensor *root = counting(BYTES(8)), *view = slice_of(root, AT(4), AT(4));
	char other[8];

	EXPECT_EQ(0, tm_tensor_import_sources(view));
	EXPECT_GT(0, tm_tensor_import(view, tm_source_host(other, 8)));
	EXPECT_GT(0, tm_tensor_set_data(view, other, 8, NULL, NULL));
	EXPECT_GT(0, tm_tensor_allocate(view));
	EXPECT_GT(0, tm_tensor_set_shape(view, TM_DIMS(5)));
	ASSERT_OK(tm_tensor_set_constant(view, true));
	EXPECT_EQ(-EACCES, try_map(view, TM_WRITE));
	EXPECT_EQ(0, try_map(root, TM_WRITE));
	EXPECT_VALUES(view, 4, 5, 6, 7);
	UNREF(root, view);
}

TEST(views_stay_inside_their_parent)
{
	struct tm_tensor *root = counting(BYTES(4, 4)), *box, *view = NULL;
	const struct tm_desc words = DESC(TM_U32, TM_PLAIN, 2);

	EXPECT_GT(0, tm_tensor_slice(root, AT(3, 0), AT(2, 4), &view));
	EXPECT_GT(0, tm_tensor_slice(root, AT(-1, 0), AT(1, 4), &view));
	EXPECT_GT(0, tm_tensor_reshape(root, TM_DIMS(17), &view));
	EXPECT_GT(0, tm_tensor_permute(root, ((const int[]){ 1, 1 }), &view));
	EXPECT_GT(0, tm_tensor_view(root, &words, 12, &view));
	EXPECT_GT(0, tm_tensor_view(root, &words, UINT64_MAX - 3, &view));
	box = slice_of(root, AT(0, 0), AT(2, 2));
	EXPECT_EQ(-ENOTSUP, tm_tensor_reshape(box, TM_DIMS(4), &view));
	EXPECT_EQ(NULL, view);
	ASSERT_OK(tm_tensor_view(root, &words, 8, &view));
	EXPECT_VALUES(view, 8, 9, 10, 11, 12, 13, 14, 15);
	UNREF(box, view);
	ASSERT_OK(tm_tensor_set_shape(root, TM_DIMS(2)));
	tm_tensor_unref(root);
}

TEST(a_slice_keeps_the_scales_of_its_channels)
{
	const struct tm_quant quant = { .scales = (const float[]){ 1, 2, 3, 4 }, .axis = 1 };
	struct tm_tensor *root = counting(DESC(TM_U8, TM_NC, 1, 4)), *view;
	const struct tm_desc user = DESC(TM_U8, TM_NC, 1, 2);

	ASSERT_OK(tm_tensor_set_quant(root, &quant));
	view = slice_of(root, AT(0, 2), AT(1, 2));
	EXPECT_EQ(-EBUSY, tm_tensor_set_quant(root, NULL));
	tm_tensor_unref(root);
	ASSERT_OK(tm_tensor_set_user_desc(view, &user));
	EXPECT_VALUES(view, 6, 12);
	tm_tensor_unref(view);
}

TEST(a_long_chain_of_views_is_freed_without_recursion)
{
	struct tm_tensor *view = counting(BYTES(4));

	for (size_t i = 0; i < (size_t)test_rounds(200000); i++) {
		struct tm_tensor *parent = view;

		view = slice_of(parent, AT(0), AT(4));
		tm_tensor_unref(parent);
	}
	EXPECT_VALUES(view, 0, 1, 2, 3);
	tm_tensor_unref(view);
}

TEST_HARNESS_MAIN
