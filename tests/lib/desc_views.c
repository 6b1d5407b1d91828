// SPDX-License-Identifier: GPL-2.0-only
/* Slices, reshapes, permutations and comparisons, checked element by element on random layouts. */
#include "tests/common/test.h"

#include "libtm/base/util.h"
#include "tests/common/convert_cases.h"
#include "tests/common/convert_reference.h"
#include "tests/common/random.h"

#define for_each_index(index, desc)                                              \
	for (int64_t index[TM_MAX_RANK] = { 0 }, index##_more = 1; index##_more; \
	     index##_more = reference_next_index(desc, index))

static void random_desc(uint64_t *seed, struct tm_desc *desc)
{
	static const enum tm_type types[] = { TM_U4, TM_U8, TM_F32 };
	const int rank = (int)random_below(seed, 5);
	int64_t dims[TM_MAX_RANK];

	for (int axis = 0; axis < rank; axis++)
		dims[axis] = 1 + (int64_t)random_below(seed, 6);
	tm_desc_init(desc, types[random_below(seed, ARRAY_SIZE(types))], TM_PLAIN, rank, dims);
	random_layout(seed, desc);
}

TEST(a_slice_addresses_its_parents_elements)
{
	for (uint64_t round = 0, seed = 1; round < test_rounds(5000); round++) {
		int64_t origin[TM_MAX_RANK], dims[TM_MAX_RANK], outer[TM_MAX_RANK];
		struct tm_desc parent, slice;
		uint64_t offset;

		random_desc(&seed, &parent);
		for (int axis = 0; axis < parent.rank; axis++) {
			origin[axis] = (int64_t)random_below(&seed, parent.dims[axis]);
			origin[axis] -= axis == parent.block_axis ? origin[axis] % parent.block : 0;
			dims[axis] =
				1 + (int64_t)random_below(&seed, parent.dims[axis] - origin[axis]);
		}
		slice = parent;
		ASSERT_OK(tm_desc_slice(&slice, origin, dims, &slice, &offset));
		ASSERT_OK(tm_desc_check(&slice));
		ASSERT_TRUE(range_fits(offset, slice.size, parent.size));
		ASSERT_EQ(TM_GAPS_FOREIGN, slice.gaps);
		for_each_index(index, &slice)
		{
			for (int axis = 0; axis < parent.rank; axis++)
				outer[axis] = origin[axis] + index[axis];
			ASSERT_EQ(reference_position(&parent, outer),
				  8 * offset + reference_position(&slice, index));
		}
	}
}

TEST(a_permutation_addresses_the_same_elements)
{
	for (uint64_t round = 0, seed = 2; round < test_rounds(3000); round++) {
		int order[TM_MAX_RANK] = { 0 };
		int64_t before[TM_MAX_RANK];
		struct tm_desc desc, view;

		random_desc(&seed, &desc);
		for (int axis = 0; axis < desc.rank; axis++) {
			const uint64_t other = random_below(&seed, axis + 1);

			order[axis] = order[other];
			order[other] = axis;
		}
		ASSERT_OK(tm_desc_permute(&desc, order, &view));
		ASSERT_OK(tm_desc_check(&view));
		for_each_index(index, &view)
		{
			for (int axis = 0; axis < desc.rank; axis++)
				before[order[axis]] = index[axis];
			ASSERT_EQ(reference_position(&desc, before),
				  reference_position(&view, index));
		}
	}
}

static bool same_positions(const struct tm_desc *a, const struct tm_desc *b)
{
	int64_t other[TM_MAX_RANK] = { 0 };

	for_each_index(index, a)
	{
		if (reference_position(a, index) != reference_position(b, other))
			return false;
		reference_next_index(b, other);
	}
	return true;
}

/* Gives `shape` the only strides that could show `desc`, those of each axis's first step. */
static bool strides_exist(const struct tm_desc *desc, struct tm_desc *shape)
{
	int64_t index[TM_MAX_RANK] = { 0 }, strides[TM_MAX_RANK] = { 0 }, seen = 0, wanted = 1;
	const uint64_t first = reference_position(desc, index);

	for (int axis = shape->rank - 1; axis >= 0; wanted *= shape->dims[axis--]) {
		for (; seen < wanted && shape->dims[axis] > 1; seen++)
			reference_next_index(desc, index);
		strides[axis] = (int64_t)(reference_position(desc, index) - first) / 8;
	}
	return !tm_desc_set_strides(shape, strides, TM_GAPS_FOREIGN) && same_positions(desc, shape);
}

TEST(a_reshape_keeps_the_order_and_is_refused_only_when_it_must_be)
{
	for (uint64_t round = 0, seed = 3; round < test_rounds(10000); round++) {
		const int rank = 1 + (int)random_below(&seed, 4);
		int64_t dims[TM_MAX_RANK];
		struct tm_desc desc, view;
		uint64_t left;
		int err;

		random_desc(&seed, &desc);
		ASSERT_OK(tm_desc_count(&desc, &left));
		for (int axis = 0; axis < rank; left /= dims[axis++])
			for (dims[axis] = axis == rank - 1 ? left : 1 + random_below(&seed, 12);
			     left % dims[axis];)
				dims[axis]--;
		err = tm_desc_reshape(&desc, rank, dims, &view);
		if (!err) {
			ASSERT_OK(tm_desc_check(&view));
			ASSERT_TRUE(same_positions(&desc, &view));
			ASSERT_EQ(desc.size, view.size);
			continue;
		}
		ASSERT_EQ(-ENOTSUP, err);
		ASSERT_OK(tm_desc_init(&view, desc.type, TM_PLAIN, rank, dims));
		ASSERT_TRUE(desc.block > 1 || !strides_exist(&desc, &view));
	}
}

TEST(equivalence_and_density_mean_what_the_offsets_say)
{
	for (uint64_t round = 0, seed = 4; round < test_rounds(10000); round++) {
		struct tm_desc a, b, flat;
		uint64_t count;

		random_desc(&seed, &a);
		ASSERT_OK(tm_desc_init(&b, a.type, TM_PLAIN, a.rank, a.dims));
		random_layout(&seed, &b);
		ASSERT_EQ(same_positions(&a, &b), tm_desc_equivalent(&a, &b));
		ASSERT_OK(tm_desc_count(&a, &count));
		ASSERT_OK(tm_desc_init(&flat, a.type, TM_PLAIN, TM_DIMS((int64_t)count)));
		ASSERT_EQ(same_positions(&a, &flat), tm_desc_is_dense(&a));
	}
}

TEST(scales_follow_their_axis)
{
	static const float scales[] = { 1, 2, 3 };
	struct tm_desc desc, view;
	uint64_t offset;

	ASSERT_OK(tm_desc_init(&desc, TM_I8, TM_NCHW, TM_DIMS(2, 3, 4, 5)));
	ASSERT_OK(tm_desc_set_quant(&desc, &(struct tm_quant){ .scales = scales, .axis = 1 }));
	ASSERT_OK(tm_desc_slice(&desc, (int64_t[]){ 0, 1, 0, 0 }, (int64_t[]){ 2, 2, 4, 5 }, &view,
				&offset));
	EXPECT_EQ(&scales[1], view.quant.scales);
	ASSERT_OK(tm_desc_permute(&desc, (int[]){ 0, 2, 3, 1 }, &view));
	EXPECT_EQ(3, view.quant.axis);
	ASSERT_OK(tm_desc_reshape(&desc, TM_DIMS(1, 2, 3, TM_UNKNOWN), &view));
	EXPECT_EQ(2, view.quant.axis);
	EXPECT_EQ(20, view.dims[3]);
	EXPECT_FAILS(EINVAL, "a scale for each", tm_desc_reshape(&desc, TM_DIMS(6, 20), &view));
}

TEST(a_view_may_overwrite_its_own_arguments)
{
	const int64_t origin[] = { 1, 1, 1 }, box[] = { 1, 2, 3 };
	struct tm_desc desc, view, expected;
	uint64_t offset;

	ASSERT_OK(tm_desc_init(&desc, TM_F32, TM_CHW, TM_DIMS(2, 3, 4)));
	ASSERT_OK(tm_desc_set_quant(&desc, &(struct tm_quant){ .scale = 2 }));
	ASSERT_OK(tm_desc_slice(&desc, origin, box, &expected, &offset));
	ASSERT_OK(tm_desc_init(&view, TM_U8, TM_PLAIN, 3, box));
	ASSERT_OK(tm_desc_slice(&desc, origin, view.dims, &view, &offset));
	EXPECT_TRUE(tm_desc_equal(&expected, &view));

	view = desc;
	ASSERT_OK(tm_desc_permute(&desc, (const int[]){ 2, 0, 1 }, &expected));
	ASSERT_OK(tm_desc_permute(&view, (const int[]){ 2, 0, 1 }, &view));
	EXPECT_TRUE(tm_desc_equal(&expected, &view));

	ASSERT_OK(tm_desc_reshape(&desc, TM_DIMS(4, 2, 3), &expected));
	EXPECT_TRUE(expected.quant.scale == 2);
	ASSERT_OK(tm_desc_reshape(&desc, 3, view.dims, &view));
	EXPECT_TRUE(tm_desc_equal(&expected, &view));
	ASSERT_OK(tm_desc_reshape(&desc, TM_DIMS(4, TM_UNKNOWN, 3), &desc));
	EXPECT_TRUE(tm_desc_equal(&expected, &desc));
}

TEST(an_order_is_not_taken_modulo_a_word)
{
	struct tm_desc desc;

	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_HW, TM_DIMS(2, 3)));
	EXPECT_FAILS(EINVAL, "once", tm_desc_permute(&desc, (const int[]){ 33, 0 }, &desc));
	EXPECT_FAILS(EINVAL, "once", tm_desc_permute(&desc, (const int[]){ 1, -32 }, &desc));
}

TEST(impossible_views_say_why)
{
	const int64_t *dims = (int64_t[]){ 1, 4, 2, 2 };
	struct tm_desc desc, view;
	uint64_t offset;

	ASSERT_OK(tm_desc_init(&desc, TM_F32, TM_NC4HW4, TM_DIMS(1, 8, 2, 2)));
	EXPECT_FAILS(EINVAL, "multiple of 4",
		     tm_desc_slice(&desc, (int64_t[]){ 0, 2, 0, 0 }, dims, &view, &offset));
	EXPECT_FAILS(ERANGE, "outside",
		     tm_desc_slice(&desc, (int64_t[]){ 0, 8, 0, 0 }, dims, &view, &offset));
	EXPECT_FAILS(ERANGE, "outside",
		     tm_desc_slice(&desc, (int64_t[]){ 0, 0, -1, 0 }, dims, &view, &offset));
	EXPECT_FAILS(EINVAL, "once", tm_desc_permute(&desc, (int[]){ 0, 1, 1, 3 }, &view));
	EXPECT_FAILS(EINVAL, "32 elements", tm_desc_reshape(&desc, TM_DIMS(5, TM_UNKNOWN), &view));
	EXPECT_FAILS(EINVAL, "ambiguous",
		     tm_desc_reshape(&desc, TM_DIMS(TM_UNKNOWN, TM_UNKNOWN), &view));
	EXPECT_FAILS(ENOTSUP, "copy", tm_desc_reshape(&desc, TM_DIMS(32), &view));
	ASSERT_OK(tm_desc_reshape(&desc, TM_DIMS(8, 4), &view));
	ASSERT_OK(tm_desc_slice(&desc, (int64_t[]){ 0, 8, 0, 0 }, (int64_t[]){ 1, 0, 2, 2 }, &view,
				&offset));
	EXPECT_EQ(0, view.size + offset);
	ASSERT_OK(tm_desc_reshape(&view, TM_DIMS(0, 16), &view));
}

TEST_HARNESS_MAIN
