// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "tests/common/tensors.h"
#include "tests/runtimes/session.h"

FIXTURE(registered)
{
	OrtEnv *env;
	struct tm_allocator *allocator;
	OrtAllocator *adapter;
};

static struct tm_allocator_stats usage(struct tm_allocator *allocator)
{
	TM_OPTS(tm_allocator_stats, stats);

	must_work(tm_allocator_stats(allocator, &stats));
	return stats;
}

FIXTURE_SETUP(registered)
{
	check_ort(ORT->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "test", &self->env));
	ASSERT_OK(tm_allocator_create(NULL, &self->allocator));
	check_ort(tm_ort_allocator_register(self->env, self->allocator, &self->adapter));
}

FIXTURE_TEARDOWN(registered)
{
	check_ort(tm_ort_allocator_unregister(self->env, self->adapter));
	ORT->ReleaseEnv(self->env);
	tm_allocator_destroy(self->allocator);
}

static OrtValue *value_of(struct tm_tensor *tensor, enum tm_access access)
{
	OrtValue *value;

	check_ort(tm_ort_value_create(tensor, access, TM_NO_WAIT, &value));
	return value;
}

static void compare(struct __test_metadata *_metadata, FIXTURE_DATA(registered) * self,
		    const char *model, struct tm_desc in, struct tm_desc out)
{
	OrtSession *session = open_session(self->env, model, default_options());
	struct tm_tensor *input = tensor_of(NULL, in), *output = tensor_of(NULL, out);
	OrtValue *given = value_of(input, TM_READ_WRITE), *wrapped = value_of(output, TM_WRITE);
	OrtValue *expected, *made;
	struct tm_block block;
	const float *scores;

	fill_value(given);
	expected = run_session(session, given, NULL);
	scores = data_of(expected);
	EXPECT_TRUE(isfinite(scores[0]) && scores[0] != scores[1]);
	EXPECT_NE(0, tm_allocator_find(self->allocator, scores, &block));
	EXPECT_EQ(0, usage(self->allocator).peak_committed);
	ORT->ReleaseSession(session);

	session = open_session(self->env, model, libtm_options());
	made = run_session(session, given, NULL);
	ASSERT_OK(tm_allocator_find(self->allocator, data_of(made), &block));
	EXPECT_EQ(0, memcmp(scores, data_of(made), out.size));
	run_session(session, given, wrapped);
	EXPECT_EQ(0, memcmp(scores, tm_tensor_data(output), out.size));
	/* Each has over 5 MB of packed matrices, and activations several times its input. */
	EXPECT_GT(usage(self->allocator).live, 5000000);
	EXPECT_GT(usage(self->allocator).peak, usage(self->allocator).live + 2 * in.size);

	ORT->ReleaseValue(expected);
	ORT->ReleaseValue(made);
	ORT->ReleaseValue(given);
	ORT->ReleaseValue(wrapped);
	ORT->ReleaseSession(session);
	EXPECT_EQ(0, usage(self->allocator).live);
	UNREF(input, output);
}

TEST_F(registered, mobilenet_gives_the_same_bits_in_our_memory)
{
	compare(_metadata, self, "mobilenet", DESC(TM_F32, TM_NCHW, 2, 3, 97, 160),
		DESC(TM_F32, TM_NC, 2, 1000));
}

TEST_F(registered, an_encoder_gives_the_same_bits_in_our_memory)
{
	const struct tm_desc desc = DESC(TM_F32, TM_PLAIN, 1, 77, 256);

	compare(_metadata, self, "encoder", desc, desc);
}

TEST_F(registered, a_value_keeps_its_tensor_until_it_is_released)
{
	TM_OPTS(tm_tensor_opts, opts, .allocator = self->allocator);

	for (enum tm_type type = TM_BOOL; type <= TM_U4; type++) {
		for (int rows = 0; rows < 2; rows++) {
			struct tm_tensor *tensor = tensor_of(&opts, DESC(type, TM_HW, rows, 6));
			OrtValue *value = value_of(tensor, TM_WRITE);
			size_t size;

			check_ort(ORT->GetTensorSizeInBytes(value, &size));
			EXPECT_EQ(tm_tensor_desc(tensor)->size, size);
			EXPECT_EQ(-EBUSY, tm_tensor_deallocate(tensor));
			tm_tensor_unref(tensor);
			EXPECT_NE(0, usage(self->allocator).live);
			ORT->ReleaseValue(value);
			EXPECT_EQ(0, usage(self->allocator).live);
		}
	}
}

static bool is_refused(struct tm_desc desc, uint64_t flags, const char *words)
{
	TM_OPTS(tm_tensor_opts, opts, .flags = flags);
	struct tm_tensor *tensor = tensor_of(&opts, desc);
	OrtValue *value;
	OrtStatus *status = tm_ort_value_create(tensor, TM_WRITE, TM_NO_WAIT, &value);
	const bool refused = status && strstr(ORT->GetErrorMessage(status), words);

	ORT->ReleaseStatus(status);
	tm_tensor_unref(tensor);
	return refused;
}

TEST(what_it_cannot_use_is_refused)
{
	EXPECT_TRUE(is_refused(DESC(TM_F32, TM_NHWC4, 1, 2, 2, 3), 0, "dense"));
	EXPECT_TRUE(is_refused(DESC(TM_I4, TM_HW, 2, 3), 0, "dense"));
	EXPECT_TRUE(is_refused(BYTES(TM_UNKNOWN), 0, "known"));
	EXPECT_TRUE(is_refused(BYTES(4), TM_TENSOR_CONSTANT, "constant"));
}

TEST_HARNESS_MAIN
