// SPDX-License-Identifier: GPL-2.0-only
/* The conversion calls' promises: padding, overlap, copies of arguments, threads and errors. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/common/test.h"

#include <libtm/convert.h>

#include "libtm/base/util.h"

TEST(an_image_round_trips_through_padded_rows)
{
	TM_OPTS(tm_requirements, rules, .row_multiple = 48);
	static uint8_t image[300][900], padded[300][912], back[300][900];
	struct tm_desc dense, wide;

	ASSERT_OK(tm_desc_init(&dense, TM_U8, TM_HWC, TM_DIMS(300, 300, 3)));
	wide = dense;
	ASSERT_OK(tm_desc_apply(&wide, &rules));
	for (size_t i = 0; i < sizeof(image); i++)
		image[i / 900][i % 900] = (uint8_t)(i % 251);
	memset(padded, 0xff, sizeof(padded));
	ASSERT_OK(tm_convert(&dense, image, &wide, padded, NULL));
	ASSERT_OK(tm_convert(&wide, padded, &dense, back, NULL));
	EXPECT_EQ(0, memcmp(image, back, sizeof(image)));
	EXPECT_EQ(image[7][899], padded[7][899]);
	EXPECT_EQ(0, padded[0][900] | padded[299][911]);
}

TEST(padded_blocks_copy_out_as_their_elements)
{
	float blocks[64], values[17] = { [16] = -1 };
	struct tm_desc blocked, plain;

	for (int i = 0; i < 64; i++)
		blocks[i] = (float)i;
	ASSERT_OK(tm_desc_init(&blocked, TM_F32, TM_NC4HW4, TM_DIMS(1, 1, 4, 4)));
	ASSERT_OK(tm_desc_init(&plain, TM_F32, TM_NCHW, TM_DIMS(1, 1, 4, 4)));
	ASSERT_OK(tm_convert(&blocked, blocks, &plain, values, NULL));
	EXPECT_TRUE(values[1] == 4 && values[15] == 60 && values[16] == -1);
}

TEST(empty_tensors_need_no_memory_and_others_do)
{
	struct tm_desc from, to;
	float value;

	ASSERT_OK(tm_desc_init(&from, TM_U8, TM_NCHW, TM_DIMS(1, 8, 0, 64)));
	ASSERT_OK(tm_desc_init(&to, TM_F32, TM_NHWC, TM_DIMS(1, 0, 64, 8)));
	ASSERT_OK(tm_convert(&from, NULL, &to, NULL, NULL));
	ASSERT_OK(tm_desc_init(&to, TM_F32, TM_PLAIN, 0, NULL));
	EXPECT_FAILS(EINVAL, "source is NULL", tm_convert(&to, NULL, &to, &value, NULL));
	EXPECT_FAILS(EINVAL, "destination is NULL", tm_convert(&to, &value, &to, NULL, NULL));
}

TEST(overlap_gives_the_right_result_or_an_error)
{
	const int64_t *half = (int64_t[]){ 2, 2 };
	char grid[] = "abcdefgh";
	struct tm_desc whole, left, right, flipped;
	uint64_t left_at, right_at;

	ASSERT_OK(tm_desc_init(&whole, TM_U8, TM_HW, TM_DIMS(2, 4)));
	ASSERT_OK(tm_desc_slice(&whole, (int64_t[]){ 0, 0 }, half, &left, &left_at));
	ASSERT_OK(tm_desc_slice(&whole, (int64_t[]){ 0, 2 }, half, &right, &right_at));
	ASSERT_OK(tm_desc_permute(&left, (int[]){ 1, 0 }, &flipped));
	EXPECT_FAILS(EINVAL, "overlap", tm_convert(&left, grid, &right, grid + 1, NULL));
	EXPECT_FAILS(EINVAL, "overlap", tm_convert(&whole, grid + 1, &whole, grid, NULL));
	EXPECT_FAILS(EINVAL, "overlap", tm_convert(&left, grid, &flipped, grid, NULL));
	ASSERT_OK(tm_convert(&whole, grid, &whole, grid, NULL));
	EXPECT_STREQ("abcdefgh", grid);
	ASSERT_OK(tm_convert(&right, grid + right_at, &flipped, grid + left_at, NULL));
	EXPECT_STREQ("cgcddhgh", grid);
}

TEST(every_part_of_a_small_conversion_checks_its_memory)
{
	struct tm_conversion *conversion;
	char bytes[] = "abcdefgh";
	struct tm_desc desc;

	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(4)));
	ASSERT_OK(tm_conversion_create(&desc, &desc, NULL, &conversion));
	for (unsigned int part = 0; part < 2; part++) {
		EXPECT_FAILS(EINVAL, "overlap",
			     tm_conversion_run_part(conversion, bytes, bytes + 3, part, 2));
		EXPECT_FAILS(EINVAL, "source is NULL",
			     tm_conversion_run_part(conversion, NULL, bytes, part, 2));
		ASSERT_OK(tm_conversion_run_part(conversion, bytes, bytes, part, 2));
		ASSERT_OK(tm_conversion_run_part(conversion, bytes, bytes + 4, part, 2));
	}
	EXPECT_STREQ("abcdabcd", bytes);
	tm_conversion_destroy(conversion);
}

TEST(dense_tensors_of_one_size_need_one_shape_and_keep_their_padding_zero)
{
	char bytes[] = "abcdefgh";
	struct tm_desc from, to;

	ASSERT_OK(tm_desc_init(&from, TM_U8, TM_PLAIN, TM_DIMS(2, 3)));
	ASSERT_OK(tm_desc_init(&to, TM_U8, TM_PLAIN, TM_DIMS(3, 2)));
	EXPECT_EQ(-EINVAL, tm_convert(&from, "123456", &to, bytes, NULL));
	to = from;
	to.size = 7;
	ASSERT_OK(tm_convert(&from, "1234567", &to, bytes, NULL));
	EXPECT_EQ(0, memcmp(bytes, "123456\0h", 8));
}

TEST(bad_arguments_say_why)
{
	TM_OPTS(tm_convert_opts, opts, .scale = (float[]){ 1, INFINITY }, .channels = 3);
	struct tm_conversion *conversion = NULL;
	struct tm_desc from, to;

	ASSERT_OK(tm_desc_init(&from, TM_U8, TM_NCHW, TM_DIMS(1, 2, 4, 5)));
	ASSERT_OK(tm_desc_init(&to, TM_U8, TM_NHWC, TM_DIMS(1, 2, 4, 5)));
	EXPECT_FAILS(EINVAL, "its format's order",
		     tm_conversion_create(&from, &to, NULL, &conversion));
	EXPECT_FAILS(EINVAL, "channels is 3",
		     tm_conversion_create(&from, &from, &opts, &conversion));
	opts.channels = 2;
	EXPECT_FAILS(EINVAL, "channel 1 is not finite",
		     tm_conversion_create(&from, &from, &opts, &conversion));
	ASSERT_OK(tm_desc_set_format(&to, TM_PLAIN));
	opts.channel_axis = 4;
	EXPECT_FAILS(EINVAL, "channel_axis is 4",
		     tm_conversion_create(&to, &to, &opts, &conversion));
	ASSERT_OK(tm_desc_set_strides(&to, (int64_t[]){ 0, 0, 5, 1 }, TM_GAPS_FOREIGN));
	EXPECT_FAILS(EINVAL, "overlaps itself",
		     tm_conversion_create(&from, &to, NULL, &conversion));
	ASSERT_OK(tm_desc_set_shape(&to, TM_DIMS(1, 2, 4, TM_UNKNOWN)));
	EXPECT_FAILS(ENODATA, "not known", tm_conversion_create(&from, &to, NULL, &conversion));
	EXPECT_EQ(NULL, conversion);
	ASSERT_OK(tm_conversion_create(&from, &from, NULL, &conversion));
	EXPECT_FAILS(EINVAL, "no part 2 of 2",
		     tm_conversion_run_part(conversion, &from, &to, 2, 2));
	tm_conversion_destroy(conversion);
	tm_conversion_destroy(NULL);
}

TEST(a_prepared_conversion_keeps_its_own_arrays)
{
	float scales[] = { 2, 3 }, bias[] = { 10, 20 }, result[2];
	TM_OPTS(tm_convert_opts, opts, .bias = bias, .channels = 2);
	struct tm_conversion *conversion;
	struct tm_desc from, to;

	ASSERT_OK(tm_desc_init(&from, TM_I8, TM_NC, TM_DIMS(1, 2)));
	ASSERT_OK(tm_desc_init(&to, TM_F32, TM_NC, TM_DIMS(1, 2)));
	ASSERT_OK(tm_desc_set_quant(&from, &(struct tm_quant){ .scales = scales, .axis = 1 }));
	ASSERT_OK(tm_conversion_create(&from, &to, &opts, &conversion));
	EXPECT_TRUE(tm_desc_equal(&from, tm_conversion_src_desc(conversion)));
	EXPECT_TRUE(tm_desc_equal(&to, tm_conversion_dst_desc(conversion)));
	scales[1] = bias[1] = 0;
	memset(&from, 0, sizeof(from));
	ASSERT_OK(tm_conversion_run(conversion, (int8_t[]){ 1, -1 }, result));
	EXPECT_TRUE(result[0] == 12 && result[1] == 17);
	tm_conversion_destroy(conversion);
}

/* Planes of 32-bit words, each of which holds its own index, to pixels. */
struct job {
	struct tm_conversion *conversion;
	size_t channels, pixels;
	int32_t *src;
};

static int start_job(struct job *job, size_t channels, size_t pixels, enum tm_type type,
		     unsigned int threads)
{
	TM_OPTS(tm_convert_opts, opts, .threads = threads);
	struct tm_desc from, to;

	*job = (struct job){ NULL, channels, pixels, malloc(4 * channels * pixels) };
	for (size_t i = 0; i < channels * pixels; i++)
		job->src[i] = (int32_t)i;
	tm_desc_init(&from, TM_I32, TM_NCW, TM_DIMS(1, (int64_t)channels, (int64_t)pixels));
	tm_desc_init(&to, type, TM_NWC, TM_DIMS(1, (int64_t)pixels, (int64_t)channels));
	return tm_conversion_create(&from, &to, &opts, &job->conversion);
}

static void end_job(struct job *job)
{
	tm_conversion_destroy(job->conversion);
	free(job->src);
}

/* `misalignment` is in words. */
static bool runs_right(const struct job *job, size_t misalignment)
{
	const size_t size = align_up(4 * (job->channels * job->pixels + misalignment), 64);
	uint32_t *const memory = memset(aligned_alloc(64, size), 0xff, size),
			*next = memory + misalignment;
	bool right = !tm_conversion_run(job->conversion, job->src, next);

	for (size_t pixel = 0; pixel < job->pixels; pixel++)
		for (size_t channel = 0; channel < job->channels; channel++)
			right &= *next++ == channel * job->pixels + pixel;
	free(memory);
	return right;
}

TEST(tensors_larger_than_the_caches_stream_correctly)
{
	struct job job;

	for (size_t i = 0; i < 2; i++) {
		ASSERT_OK(start_job(&job, 144, 44001, i ? TM_U32 : TM_I32, 2));
		EXPECT_TRUE(runs_right(&job, i));
		EXPECT_TRUE(test_rounds(10) < 10 || runs_right(&job, !i));
		end_job(&job);
	}
}

static void *run_often(void *job)
{
	for (size_t round = 0; round < test_rounds(100); round++)
		if (!runs_right(job, round % 3))
			return NULL;
	return job;
}

TEST(threads_share_one_conversion_and_the_pool)
{
	pthread_t threads[3];
	struct job job;
	void *result;

	ASSERT_OK(start_job(&job, 37, 2003, TM_I32, 4));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, run_often, &job));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		ASSERT_EQ(0, pthread_join(threads[i], &result));
		EXPECT_EQ(&job, result);
	}
	end_job(&job);
}

TEST(a_forked_child_converts_without_its_parents_threads)
{
	struct job job;
	pid_t child;
	int status;

	ASSERT_OK(start_job(&job, 37, 2003, TM_I32, 2));
	EXPECT_TRUE(runs_right(&job, 0));
	child = fork();
	if (!child)
		_exit(!runs_right(&job, 0));
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_EQ(0, status);
	end_job(&job);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static atomic_size_t allocations;

void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

TEST(running_allocates_nothing)
{
	static uint32_t pixels[2003][37];
	struct job job;
	size_t before;

	ASSERT_OK(start_job(&job, 37, 2003, TM_F32, 2));
	before = allocations;
	ASSERT_GT(before, 0);
	ASSERT_OK(tm_conversion_run(job.conversion, job.src, pixels));
	ASSERT_OK(tm_convert(tm_conversion_src_desc(job.conversion), job.src,
			     tm_conversion_dst_desc(job.conversion), pixels, NULL));
	EXPECT_EQ(before, (size_t)allocations);
	end_job(&job);
}
#endif

TEST(the_environment_can_lower_the_instruction_set)
{
	ASSERT_EQ(0, setenv("TM_ISA", "baseline", 1));
	EXPECT_STREQ("baseline", tm_convert_isa());
}

TEST_HARNESS_MAIN
