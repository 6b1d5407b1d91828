// SPDX-License-Identifier: GPL-2.0-only
/* Copying and sharing between tensors and raw memory of other layouts. */
#include "tests/common/random.h"
#include "tests/common/tensors.h"

static const float planar[6] = { 1, 2, 3, 4, 5, 6 }, interleaved[6] = { 1, 3, 5, 2, 4, 6 };

#define PLANAR DESC(TM_F32, TM_NCHW, 1, 3, 1, 2)
#define INTERLEAVED DESC(TM_F32, TM_NHWC, 1, 1, 2, 3)

static bool stores(const struct tm_tensor *tensor, const void *bytes)
{
	return !memcmp(tm_tensor_data(tensor), bytes, tm_tensor_desc(tensor)->size);
}

static struct tm_tensor *planar_tensor(void)
{
	struct tm_tensor *tensor = tensor_of(NULL, PLANAR);

	must_work(tm_tensor_copy_from(tensor, planar, sizeof(planar)));
	return tensor;
}

TEST(raw_memory_is_in_the_user_layout)
{
	struct tm_tensor *tensor = tensor_of(NULL, PLANAR);
	const struct tm_desc user = DESC(TM_U8, TM_NHWC, 1, 1, 2, 3), wrong = BYTES(7);
	uint8_t bytes[6] = { 1, 3, 5, 2, 4, 6 }, back[6];
	struct tm_desc read;

	EXPECT_EQ(-EINVAL, tm_tensor_set_user_desc(tensor, &wrong));
	ASSERT_OK(tm_tensor_set_user_desc(tensor, &user));
	EXPECT_EQ(-ENODATA, tm_tensor_copy_to(tensor, back, 6));
	EXPECT_EQ(-ENOSPC, tm_tensor_copy_from(tensor, bytes, 5));
	EXPECT_EQ(-EINVAL, tm_tensor_copy_from(tensor, NULL, 6));
	EXPECT_EQ(NULL, tm_tensor_data(tensor));
	ASSERT_OK(tm_tensor_copy_from(tensor, bytes, 6));
	EXPECT_TRUE(stores(tensor, planar));
	EXPECT_EQ(-ENOSPC, tm_tensor_copy_to(tensor, back, 5));
	ASSERT_OK(tm_tensor_copy_to(tensor, back, 6));
	EXPECT_EQ(0, memcmp(bytes, back, 6));

	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(2, 3, 4, 5)));
	ASSERT_OK(tm_tensor_user_desc(tensor, &read));
	EXPECT_TRUE(read.type == TM_U8 && !memcmp(read.dims, AT(2, 4, 5, 3), 32));
	ASSERT_OK(tm_tensor_reset(tensor, &wrong));
	ASSERT_OK(tm_tensor_user_desc(tensor, &read));
	EXPECT_TRUE(tm_desc_equal(&read, &wrong));
	tm_tensor_unref(tensor);
}

TEST(rgb_round_trips_through_rows_of_304_pixels)
{
	TM_OPTS(tm_requirements, rows, .row_multiple = 48);
	TM_OPTS(tm_tensor_opts, opts, .requirements = &rows);
	struct tm_tensor *tensor = tensor_of(&opts, DESC(TM_U8, TM_NHWC, 1, 300, 300, 3)), *dense;
	const struct tm_desc wanted = DESC(TM_U8, TM_NHWC, 1, 300, 300, 3);
	static uint8_t image[300][900], back[300][900];
	const uint8_t *data;
	uint64_t seed = 1;
	bool copied = false;

	for (size_t i = 0; i < sizeof(image); i++)
		image[i / 900][i % 900] = (uint8_t)random_next(&seed);
	fill_tensor(tensor, 0xff);
	ASSERT_OK(tm_tensor_copy_from(tensor, image, sizeof(image)));
	data = tm_tensor_data(tensor);
	for (size_t row = 0; row < 300; row++) {
		ASSERT_EQ(0, memcmp(data + row * 912, image[row], 900));
		ASSERT_TRUE(all_bytes_are(data + row * 912 + 900, 12, 0));
	}
	ASSERT_OK(tm_tensor_copy_to(tensor, back, sizeof(back)));
	EXPECT_EQ(0, memcmp(image, back, sizeof(back)));

	ASSERT_OK(tm_tensor_view_as(tensor, &wanted, &dense, &copied));
	EXPECT_TRUE(copied);
	EXPECT_TRUE(stores(dense, image));
	UNREF(tensor, dense);
}

TEST(one_channel_in_blocks_of_four_copies_out_as_sixteen_values)
{
	struct tm_tensor *tensor = tensor_of(NULL, DESC(TM_F32, TM_NC4HW4, 1, 1, 4, 4));
	struct tm_tensor *plain = tensor_of(NULL, DESC(TM_F32, TM_NCHW, 1, 1, 4, 4));
	float values[16], *data = tm_tensor_mutable_data(tensor);

	ASSERT_EQ(256, tm_tensor_desc(tensor)->size);
	for (int i = 0; i < 64; i++)
		data[i] = (float)i;
	ASSERT_OK(tm_tensor_copy_to(tensor, values, sizeof(values)));
	for (int i = 0; i < 16; i++)
		EXPECT_EQ(4 * i, (int)values[i]);
	EXPECT_EQ(-ENOTSUP, tm_tensor_share(plain, tensor, NULL));
	UNREF(tensor, plain);
}

TEST(tensors_copy_with_options_or_a_prepared_conversion)
{
	TM_OPTS(tm_convert_opts, twice, .scale = (const float[]){ 2 }, .channels = 1);
	struct tm_tensor *src = planar_tensor(), *dst = tensor_of(NULL, INTERLEAVED);
	struct tm_tensor *same = tensor_of(NULL, PLANAR), *other = tensor_of(NULL, BYTES(5));
	struct tm_conversion *conversion;

	EXPECT_EQ(-ENODATA, tm_tensor_copy(dst, same, NULL));
	EXPECT_EQ(-EINVAL, tm_tensor_copy(other, src, NULL));
	EXPECT_TRUE(!tm_tensor_data(dst) && !tm_tensor_data(other));
	ASSERT_OK(tm_tensor_copy(same, src, NULL));
	EXPECT_TRUE(stores(same, planar) && tm_tensor_data(same) != tm_tensor_data(src));
	ASSERT_OK(tm_tensor_copy(dst, src, &twice));
	EXPECT_TRUE(stores(dst, (const float[]){ 2, 6, 10, 4, 8, 12 }));

	ASSERT_OK(
		tm_conversion_create(tm_tensor_desc(src), tm_tensor_desc(dst), NULL, &conversion));
	ASSERT_OK(tm_tensor_convert(dst, src, conversion));
	EXPECT_TRUE(stores(dst, interleaved));
	EXPECT_EQ(-EINVAL, tm_tensor_convert(same, src, conversion));
	EXPECT_EQ(-EINVAL, tm_tensor_convert(dst, other, conversion));
	tm_conversion_destroy(conversion);
	UNREF(src, dst, same, other);
}

TEST(a_conversion_into_existing_storage_keeps_the_same_rules)
{
	struct tm_tensor *src = planar_tensor(), *dst = tensor_of(NULL, INTERLEAVED);
	const struct tm_use use = { src, TM_READ };
	struct tm_conversion *conversion;

	ASSERT_OK(
		tm_conversion_create(tm_tensor_desc(src), tm_tensor_desc(dst), NULL, &conversion));
	/* First they are private, and then a device has had one. */
	for (int round = 0; round < 2; round++) {
		fill_tensor(dst, 0);
		ASSERT_OK(tm_tensor_convert(dst, src, conversion));
		EXPECT_TRUE(stores(dst, interleaved));
		fill_tensor(dst, 0);
		ASSERT_OK(tm_tensor_copy(dst, src, NULL));
		EXPECT_TRUE(stores(dst, interleaved));
		ASSERT_OK(tm_tensor_set_constant(dst, true));
		EXPECT_EQ(-EACCES, tm_tensor_convert(dst, src, conversion));
		ASSERT_OK(tm_tensor_set_constant(dst, false));
		ASSERT_OK(tm_device_begin(NULL, &use, 1, TM_NO_WAIT) ?:
								       tm_device_end(NULL, &use, 1));
	}
	tm_conversion_destroy(conversion);
	UNREF(src, dst);
}

TEST(overlap_gives_the_right_result_or_an_error)
{
	struct tm_tensor *root = tensor_of(NULL, BYTES(2, 4)), *left, *middle, *right;

	ASSERT_OK(tm_tensor_copy_from(root, "abcdefgh", 8));
	left = slice_of(root, AT(0, 0), AT(2, 2));
	middle = slice_of(root, AT(0, 1), AT(2, 2));
	right = slice_of(root, AT(0, 2), AT(2, 2));
	ASSERT_OK(tm_tensor_copy(root, root, NULL));
	EXPECT_FAILS(EINVAL, "overlap", tm_tensor_copy(middle, left, NULL));
	EXPECT_EQ(-EINVAL, tm_tensor_copy_from(left, (const char *)tm_tensor_data(root) + 1, 4));
	EXPECT_TRUE(stores(root, "abcdefgh"));
	ASSERT_OK(tm_tensor_copy(right, left, NULL));
	EXPECT_TRUE(stores(root, "ababefef"));
	UNREF(left, middle, right);
	ASSERT_OK(tm_tensor_deallocate(root));
	tm_tensor_unref(root);
}

TEST(raw_memory_is_shared_only_in_an_equivalent_layout)
{
	struct tm_tensor *tensor = tensor_of(NULL, PLANAR);
	const struct tm_desc user = INTERLEAVED;
	float first[6] = { 0 }, second[6];
	bool copied = true;

	memcpy(second, interleaved, sizeof(second));
	EXPECT_EQ(-ENOSPC, tm_tensor_share_data(tensor, first, 23, &copied));
	ASSERT_OK(tm_tensor_share_data(tensor, first, sizeof(first), &copied));
	EXPECT_TRUE(!copied && tm_tensor_data(tensor) == first);

	ASSERT_OK(tm_tensor_set_user_desc(tensor, &user));
	EXPECT_EQ(-ENOTSUP, tm_tensor_share_data(tensor, second, sizeof(second), NULL));
	EXPECT_EQ((void *)first, tm_tensor_data(tensor));
	ASSERT_OK(tm_tensor_share_data(tensor, second, sizeof(second), &copied));
	EXPECT_TRUE(copied && stores(tensor, planar));
	EXPECT_TRUE(all_bytes_are(first, sizeof(first), 0));
	tm_tensor_unref(tensor);
}

TEST(memory_that_is_not_aligned_enough_is_copied_if_it_may_be)
{
	TM_OPTS(tm_requirements, aligned, .alignment = 64);
	TM_OPTS(tm_tensor_opts, opts, .requirements = &aligned);
	struct tm_tensor *tensor = tensor_of(&opts, BYTES(4));
	_Alignas(64) char bytes[] = "abcde";
	bool copied = false;

	EXPECT_GT(0, tm_tensor_share_data(tensor, bytes + 1, 4, NULL));
	ASSERT_OK(tm_tensor_share_data(tensor, bytes + 1, 4, &copied));
	EXPECT_TRUE(copied && stores(tensor, "bcde"));
	tm_tensor_unref(tensor);
}

TEST(a_shared_tensor_is_kept_alive_and_cannot_change)
{
	struct tm_tensor *src = planar_tensor(), *same = tensor_of(NULL, PLANAR);
	struct tm_tensor *other = tensor_of(NULL, INTERLEAVED);
	bool copied = true;

	ASSERT_OK(tm_tensor_share(same, src, &copied));
	EXPECT_TRUE(!copied && tm_tensor_data(same) == tm_tensor_data(src));
	EXPECT_EQ(-EBUSY, tm_tensor_deallocate(src));
	EXPECT_EQ(-EBUSY, tm_tensor_set_shape(src, TM_DIMS(9, 9, 9, 9)));
	EXPECT_GT(0, tm_tensor_share(src, same, NULL));
	EXPECT_EQ(-EINVAL, tm_tensor_share(same, same, &copied));
	EXPECT_EQ(-ENOTSUP, tm_tensor_share(other, src, NULL));
	ASSERT_OK(tm_tensor_share(other, src, &copied));
	EXPECT_TRUE(copied && stores(other, interleaved));
	tm_tensor_unref(src);
	EXPECT_TRUE(stores(same, planar));
	ASSERT_OK(tm_tensor_unimport(same));
	EXPECT_EQ(NULL, tm_tensor_data(same));
	UNREF(same, other);
}

TEST(a_refused_share_does_not_allocate_its_source)
{
	TM_OPTS(tm_requirements, contiguous, .contiguous = 1);
	TM_OPTS(tm_tensor_opts, opts, .requirements = &contiguous);
	struct tm_tensor *src = tensor_of(NULL, PLANAR), *sharer = tensor_of(&opts, PLANAR);

	EXPECT_FAILS(ENOTSUP, "contiguous", tm_tensor_share(sharer, src, NULL));
	EXPECT_EQ(NULL, tm_tensor_data(src));
	UNREF(src, sharer);
}

TEST(a_long_chain_of_shares_is_freed_without_recursion)
{
	struct tm_tensor *last = planar_tensor();

	for (size_t i = 0; i < (size_t)test_rounds(100000); i++) {
		struct tm_tensor *previous = last;

		last = tensor_of(NULL, PLANAR);
		ASSERT_OK(tm_tensor_share(last, previous, NULL));
		tm_tensor_unref(previous);
	}
	EXPECT_TRUE(stores(last, planar));
	tm_tensor_unref(last);
}

TEST(sharing_does_not_make_a_constant_writable)
{
	struct tm_tensor *src = planar_tensor(), *sharer = tensor_of(NULL, PLANAR);

	ASSERT_OK(tm_tensor_set_constant(src, true));
	ASSERT_OK(tm_tensor_share(sharer, src, NULL));
	EXPECT_EQ(-EACCES, try_map(sharer, TM_WRITE));
	ASSERT_OK(tm_tensor_unimport(sharer));
	ASSERT_OK(tm_tensor_set_constant(src, false));
	ASSERT_OK(tm_tensor_share(sharer, src, NULL));
	if (!tm_tensor_set_constant(src, true))
		EXPECT_EQ(-EACCES, try_map(sharer, TM_WRITE));
	UNREF(src, sharer);
}

TEST(view_as_says_whether_it_copied)
{
	struct tm_tensor *grey = tensor_of(NULL, DESC(TM_U8, TM_NCHW, 1, 1, 2, 2)), *view;
	const struct tm_desc grey_last = DESC(TM_U8, TM_NHWC, 1, 2, 2, 1), last = INTERLEAVED;
	struct tm_tensor *colour = planar_tensor();
	bool copied = true;

	fill_tensor(grey, 1);
	ASSERT_OK(tm_tensor_view_as(grey, &grey_last, &view, &copied));
	EXPECT_TRUE(!copied && tm_tensor_data(view) == tm_tensor_data(grey));
	EXPECT_TRUE(tm_desc_equal(&grey_last, tm_tensor_desc(view)));
	tm_tensor_unref(view);
	EXPECT_EQ(-EINVAL, tm_tensor_view_as(grey, &last, &view, NULL));
	ASSERT_OK(tm_tensor_view_as(colour, &last, &view, &copied));
	EXPECT_TRUE(copied && stores(view, interleaved));
	UNREF(grey, colour, view);
}

TEST(a_clone_has_the_values_name_and_layout_but_its_own_memory)
{
	struct tm_tensor *root = tensor_of(NULL, BYTES(2, 4)), *box, *clone;

	ASSERT_OK(tm_tensor_set_name(root, "weights"));
	ASSERT_OK(tm_tensor_clone(root, &clone));
	EXPECT_EQ(NULL, tm_tensor_data(clone));
	tm_tensor_unref(clone);
	ASSERT_OK(tm_tensor_copy_from(root, "abcdefgh", 8));
	ASSERT_OK(tm_tensor_set_constant(root, true));
	ASSERT_OK(tm_tensor_clone(root, &clone));
	EXPECT_STREQ("weights", tm_tensor_name(clone));
	EXPECT_TRUE(stores(clone, "abcdefgh"));
	fill_tensor(clone, 0);
	tm_tensor_unref(clone);

	box = slice_of(root, AT(0, 1), AT(2, 2));
	ASSERT_OK(tm_tensor_clone(box, &clone));
	EXPECT_EQ(4, tm_tensor_desc(clone)->size);
	EXPECT_TRUE(stores(clone, "bcfg"));
	UNREF(root, box, clone);
}

TEST_HARNESS_MAIN
