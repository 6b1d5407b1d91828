// SPDX-License-Identifier: GPL-2.0-only
/* A tensor's properties, and the storage that it allocates, adopts or borrows. */
#include <sys/resource.h>

#include "tests/common/process.h"
#include "tests/common/tensors.h"

static void count_release(void *data, void *context)
{
	free(data);
	++*(int *)context;
}

TEST(names_are_copied_and_may_be_long_or_their_own)
{
	char name[300] = "input";
	TM_OPTS(tm_tensor_opts, opts, .name = name);
	struct tm_tensor *tensor = tensor_of(&opts, BYTES(4));

	memset(name, 'x', sizeof(name) - 1);
	EXPECT_STREQ("input", tm_tensor_name(tensor));
	ASSERT_OK(tm_tensor_set_name(tensor, name));
	ASSERT_OK(tm_tensor_set_name(tensor, tm_tensor_name(tensor) + 1));
	EXPECT_STREQ(name + 1, tm_tensor_name(tensor));
	ASSERT_OK(tm_tensor_set_name(tensor, NULL));
	EXPECT_STREQ("", tm_tensor_name(tensor));
	tm_tensor_unref(tensor);
	tm_tensor_unref(NULL);
}

TEST(bad_arguments_make_nothing)
{
	TM_OPTS(tm_requirements, crooked, .alignment = 48);
	TM_OPTS(tm_tensor_opts, flags, .flags = 1ULL << 40);
	TM_OPTS(tm_tensor_opts, opts, .requirements = &crooked);
	struct tm_desc desc = BYTES(4);
	struct tm_tensor *tensor = NULL;
	void *data;

	EXPECT_FAILS(EINVAL, "flag", tm_tensor_create(&desc, &flags, &tensor));
	EXPECT_FAILS(EINVAL, "power of two", tm_tensor_create(&desc, &opts, &tensor));
	desc.size = 3;
	EXPECT_EQ(-EINVAL, tm_tensor_create(&desc, NULL, &tensor));
	EXPECT_EQ(NULL, tensor);

	tensor = tensor_of(NULL, BYTES(4));
	EXPECT_EQ(-EINVAL, tm_tensor_map(tensor, 0, TM_FOREVER, &data));
	EXPECT_EQ(-EINVAL, tm_tensor_map(tensor, 4, TM_FOREVER, &data));
	EXPECT_FAILS(EINVAL, "not mapped", tm_tensor_unmap(tensor));
	EXPECT_EQ(NULL, tm_tensor_data(tensor));
	tm_tensor_unref(tensor);
}

TEST_F(backend, only_writing_allocates)
{
	struct tm_tensor *tensor = tensor_of(&self->tensor_opts, BYTES(1000));
	void *data;

	EXPECT_EQ(NULL, tm_tensor_data(tensor));
	EXPECT_EQ(-ENODATA, try_map(tensor, TM_READ));
	EXPECT_EQ(0, stats_of(self->allocator).live);
	data = tm_tensor_mutable_data(tensor);
	ASSERT_NE(NULL, data);
	EXPECT_EQ(0, (uintptr_t)data % 64);
	EXPECT_EQ(data, tm_tensor_data(tensor));
	EXPECT_EQ(data, tm_tensor_mutable_data(tensor));
	EXPECT_EQ(-EEXIST, tm_tensor_allocate(tensor));

	ASSERT_OK(tm_tensor_deallocate(tensor));
	ASSERT_OK(tm_tensor_deallocate(tensor));
	EXPECT_EQ(NULL, tm_tensor_data(tensor));
	EXPECT_EQ(0, stats_of(self->allocator).live);
	ASSERT_OK(tm_tensor_allocate(tensor));
	EXPECT_GE(stats_of(self->allocator).live, 1000);
	tm_tensor_unref(tensor);
}

TEST_F(backend, the_last_reference_frees_it_even_while_mapped)
{
	struct tm_tensor *tensor = tensor_of(&self->tensor_opts, BYTES(1000));
	void *data;

	ASSERT_OK(tm_tensor_map(tensor, TM_WRITE, TM_FOREVER, &data));
	EXPECT_EQ(tensor, tm_tensor_ref(tensor));
	tm_tensor_unref(tensor);
	EXPECT_GE(stats_of(self->allocator).live, 1000);
	tm_tensor_unref(tensor);
}

TEST_F(backend, the_allocator_changes_only_without_storage_and_outlives_its_tensors)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(1000));
	struct tm_allocator *other;

	EXPECT_EQ(NULL, tm_tensor_allocator(tensor));
	ASSERT_OK(tm_allocator_create(&self->opts, &other));
	ASSERT_OK(tm_tensor_set_allocator(tensor, other));
	tm_allocator_destroy(other);
	fill_tensor(tensor, 7);
	EXPECT_EQ(-EBUSY, tm_tensor_set_allocator(tensor, self->allocator));
	EXPECT_EQ(other, tm_tensor_allocator(tensor));
	EXPECT_TRUE(tensor_is_all(tensor, 7));
	ASSERT_OK(tm_tensor_deallocate(tensor));
	ASSERT_OK(tm_tensor_set_allocator(tensor, self->allocator));
	fill_tensor(tensor, 8);
	EXPECT_GE(stats_of(self->allocator).live, 1000);
	tm_tensor_unref(tensor);
}

TEST(a_constant_refuses_every_write)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(8)), *view;
	const struct tm_use use = { tensor, TM_WRITE };
	const char bytes[8] = { 0 };
	void *data;

	fill_tensor(tensor, 5);
	view = slice_of(tensor, AT(2), AT(4));
	ASSERT_OK(tm_tensor_map(view, TM_WRITE, TM_FOREVER, &data));
	EXPECT_EQ(-EBUSY, tm_tensor_set_constant(tensor, true));
	ASSERT_OK(tm_tensor_unmap(view));
	ASSERT_OK(tm_tensor_set_constant(tensor, true));

	EXPECT_TRUE(tm_tensor_is_constant(view));
	EXPECT_FAILS(EACCES, "constant", try_map(tensor, TM_WRITE));
	EXPECT_EQ(-EACCES, try_map(view, TM_READ_WRITE));
	EXPECT_REFUSED(EACCES, "constant", tm_tensor_mutable_data(tensor));
	EXPECT_EQ(-EACCES, tm_tensor_copy_from(tensor, bytes, 8));
	EXPECT_EQ(-EACCES, tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
	EXPECT_TRUE(tensor_is_all(tensor, 5));
	ASSERT_OK(tm_tensor_set_constant(tensor, false));
	EXPECT_EQ(0, try_map(view, TM_WRITE));
	UNREF(tensor, view);
}

TEST_F(backend, growing_keeps_the_bytes_and_finds_room)
{
	struct tm_tensor *tensor = tensor_of(&self->tensor_opts, DESC(TM_U8, TM_NCHW, 1, 1, 4, 4));
	struct tm_block block;

	fill_tensor(tensor, 9);
	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(1, 1, 100, 100)));
	ASSERT_OK(tm_tensor_set_type(tensor, TM_F32));
	ASSERT_OK(tm_tensor_set_format(tensor, TM_NC4HW4));
	EXPECT_EQ(160000, tm_tensor_desc(tensor)->size);
	ASSERT_OK(tm_allocator_find(self->allocator, tm_tensor_data(tensor), &block));
	EXPECT_GE(block.size, 160000);
	EXPECT_TRUE(all_bytes_are(tm_tensor_data(tensor), 16, 9));
	fill_tensor(tensor, 1);
	tm_tensor_unref(tensor);
}

TEST_F(backend, growth_that_fails_changes_nothing)
{
	struct tm_tensor *tensor;

	self->opts.limit = 4 * MIB;
	REMAKE_ALLOCATOR();
	tensor = tensor_of(&self->tensor_opts, BYTES(100));
	fill_tensor(tensor, 3);
	EXPECT_GT(0, tm_tensor_set_shape(tensor, TM_DIMS(8 * MIB)));
	EXPECT_EQ(100, tm_tensor_desc(tensor)->size);
	EXPECT_TRUE(tensor_is_all(tensor, 3));
	tm_tensor_unref(tensor);
}

TEST_F(backend, zeroed_storage_is_zero_when_recycled_and_when_grown)
{
	struct tm_tensor *tensor = tensor_of(&self->tensor_opts, BYTES(3000));

	fill_tensor(tensor, 0xff);
	tm_tensor_unref(tensor);
	self->tensor_opts.flags = TM_TENSOR_ZEROED;
	tensor = tensor_of(&self->tensor_opts, BYTES(100));
	ASSERT_OK(tm_tensor_allocate(tensor));
	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(3000)));
	EXPECT_TRUE(tensor_is_all(tensor, 0));
	tm_tensor_unref(tensor);
}

TEST(a_map_a_view_or_a_device_stops_changes)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(64)), *view = NULL;
	const struct tm_use use = { tensor, TM_READ };
	const struct tm_desc larger = BYTES(4096);
	char other[64];
	void *data;

	fill_tensor(tensor, 1);
	for (int user = 0; user < 3; user++) {
		if (user == 0)
			must_work(tm_tensor_map(tensor, TM_READ, TM_FOREVER, &data));
		else if (user == 1)
			must_work(tm_device_begin(NULL, &use, 1, TM_FOREVER));
		else
			view = slice_of(tensor, AT(32), AT(32));
		EXPECT_EQ(-EBUSY, tm_tensor_set_shape(tensor, TM_DIMS(8)));
		EXPECT_EQ(-EBUSY, tm_tensor_set_type(tensor, TM_F64));
		EXPECT_EQ(-EBUSY, tm_tensor_reset(tensor, &larger));
		if (view)
			break;
		EXPECT_EQ(-EBUSY, tm_tensor_deallocate(tensor));
		EXPECT_EQ(-EBUSY, tm_tensor_set_data(tensor, other, 64, NULL, NULL));
		EXPECT_EQ(-EBUSY, tm_tensor_import(tensor, tm_source_host(other, 64)));
		must_work(user ? tm_device_end(NULL, &use, 1) : tm_tensor_unmap(tensor));
	}
	EXPECT_TRUE(tensor_is_all(view, 1));
	tm_tensor_unref(view);
	ASSERT_OK(tm_tensor_reset(tensor, &larger));
	tm_tensor_unref(tensor);
}

TEST(reset_uses_storage_again_where_it_fits)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(1024));
	const struct tm_desc smaller = DESC(TM_F32, TM_NC, 2, 8), larger = BYTES(1 << 20);
	const void *data = tm_tensor_mutable_data(tensor);

	ASSERT_OK(tm_tensor_reset(tensor, &smaller));
	EXPECT_TRUE(tm_desc_equal(&smaller, tm_tensor_desc(tensor)));
	EXPECT_EQ(data, tm_tensor_data(tensor));
	ASSERT_OK(tm_tensor_reset(tensor, &larger));
	fill_tensor(tensor, 2);
	ASSERT_OK(tm_tensor_reset(tensor, tm_tensor_desc(tensor)));
	EXPECT_TRUE(tm_desc_equal(&larger, tm_tensor_desc(tensor)));
	tm_tensor_unref(tensor);
}

TEST(adopted_data_is_released_once_and_only_if_it_was_taken)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(64));
	void *first = malloc(64), *second = malloc(64), *third = malloc(64);
	int released = 0;

	EXPECT_EQ(-ENOSPC, tm_tensor_set_data(tensor, first, 63, count_release, &released));
	ASSERT_OK(tm_tensor_set_data(tensor, first, 64, count_release, &released));
	EXPECT_EQ(-EEXIST, tm_tensor_allocate(tensor));
	EXPECT_EQ(-ENOSPC, tm_tensor_set_data(tensor, second, 1, count_release, &released));
	EXPECT_EQ(-ENOSPC, tm_tensor_set_shape(tensor, TM_DIMS(65)));
	EXPECT_EQ(first, tm_tensor_data(tensor));
	EXPECT_EQ(0, released);
	ASSERT_OK(tm_tensor_set_data(tensor, second, 64, count_release, &released));
	EXPECT_EQ(1, released);
	ASSERT_OK(tm_tensor_deallocate(tensor));
	EXPECT_EQ(2, released);
	ASSERT_OK(tm_tensor_set_data(tensor, third, 64, count_release, &released));
	tm_tensor_unref(tensor);
	EXPECT_EQ(3, released);
}

TEST(a_tensor_cannot_be_lent_what_it_would_free)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(64));
	void *data = tm_tensor_mutable_data(tensor), *adopted = malloc(64);
	int released = 0;

	EXPECT_FAILS(EINVAL, "own", tm_tensor_set_data(tensor, data, 64, NULL, NULL));
	ASSERT_OK(tm_tensor_set_data(tensor, adopted, 64, count_release, &released));
	EXPECT_EQ(-EINVAL, tm_tensor_set_data(tensor, adopted, 64, count_release, &released));
	fill_tensor(tensor, 1);
	tm_tensor_unref(tensor);
	EXPECT_EQ(1, released);
}

TEST(a_borrowed_stack_array_is_never_freed)
{
	struct tm_tensor *tensor = tensor_of(NULL, DESC(TM_F32, TM_PLAIN, 2));
	float values[4] = { 1, 2, 3, 4 };

	ASSERT_OK(tm_tensor_set_data(tensor, values, sizeof(values), NULL, NULL));
	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(4)));
	EXPECT_EQ(-ENOSPC, tm_tensor_set_shape(tensor, TM_DIMS(5)));
	EXPECT_EQ((void *)values, tm_tensor_mutable_data(tensor));
	tm_tensor_unref(tensor);
	EXPECT_TRUE(values[0] == 1 && values[3] == 4);
}

TEST(unknown_and_overflowing_shapes_fail_differently)
{
	struct tm_tensor *tensor = tensor_of(NULL, DESC(TM_F32, TM_PLAIN, TM_UNKNOWN, 16));

	EXPECT_EQ(-ENODATA, tm_tensor_allocate(tensor));
	EXPECT_EQ(-ENODATA, try_map(tensor, TM_WRITE));
	EXPECT_EQ(-EOVERFLOW, tm_tensor_set_shape(tensor, TM_DIMS(1 << 30, 1 << 30, 4)));
	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(1 << 30, 1 << 30)));
	EXPECT_GT(0, tm_tensor_allocate(tensor));
	ASSERT_OK(tm_tensor_set_shape(tensor, 0, NULL));
	fill_tensor(tensor, 1);
	EXPECT_EQ(4, tm_tensor_desc(tensor)->size);
	tm_tensor_unref(tensor);
}

TEST(per_axis_scales_are_copied)
{
	float scales[2] = { 0.5F, 2 }, values[2];
	const struct tm_quant quant = { .scales = scales, .axis = 1 };
	struct tm_tensor *tensor = tensor_of(NULL, DESC(TM_I8, TM_NC, 1, 2));
	const struct tm_desc user = DESC(TM_F32, TM_NC, 1, 2);

	ASSERT_OK(tm_tensor_set_quant(tensor, &quant));
	scales[0] = scales[1] = 100;
	ASSERT_OK(tm_tensor_set_quant(tensor, &tm_tensor_desc(tensor)->quant));
	fill_tensor(tensor, 4);
	ASSERT_OK(tm_tensor_set_user_desc(tensor, &user));
	ASSERT_OK(tm_tensor_copy_to(tensor, values, sizeof(values)));
	EXPECT_TRUE(values[0] == 2 && values[1] == 8);
	tm_tensor_unref(tensor);
}

TEST_F(backend, requirements_pad_every_layout_and_can_be_read)
{
	TM_OPTS(tm_requirements, wanted, .alignment = 8192, .row_multiple = 256,
		.height_multiple = 16);
	TM_OPTS(tm_requirements, driver, .alignment = 128, .min_size = 4177920);
	TM_OPTS(tm_requirements, read);
	struct tm_tensor *tensor;

	self->tensor_opts.requirements = &wanted;
	tensor = tensor_of(&self->tensor_opts, DESC(TM_U8, TM_HWC, 464, 376, 4));
	EXPECT_EQ(1536, tm_tensor_desc(tensor)->strides[0]);
	EXPECT_EQ(0, (uintptr_t)tm_tensor_mutable_data(tensor) % 8192);
	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(1068, 376, 4)));
	EXPECT_EQ(1068, tm_tensor_desc(tensor)->dims[0]);
	EXPECT_EQ(1072 * 1536, tm_tensor_desc(tensor)->size);
	EXPECT_EQ(0, (uintptr_t)tm_tensor_data(tensor) % 8192);
	ASSERT_OK(tm_tensor_requirements(tensor, &read));
	EXPECT_EQ(0, memcmp(&read, &wanted, sizeof(read)));
	tm_tensor_unref(tensor);

	self->tensor_opts.requirements = &driver;
	tensor = tensor_of(&self->tensor_opts, DESC(TM_U8, TM_HWC, 1080, 1920, 2));
	ASSERT_OK(tm_tensor_allocate(tensor));
	EXPECT_GE(stats_of(self->allocator).live, 4177920);
	tm_tensor_unref(tensor);
}

TEST_F(backend, memory_that_the_allocator_cannot_promise_is_refused)
{
	TM_OPTS(tm_requirements, contiguous, .contiguous = 1);
	TM_OPTS(tm_requirements, low, .address_limit = 1ULL << 32);
	struct tm_tensor *tensor;

	self->tensor_opts.requirements = &contiguous;
	tensor = tensor_of(&self->tensor_opts, BYTES(MIB));
	EXPECT_GT(0, tm_tensor_allocate(tensor));
	EXPECT_NE(NULL, strstr(tm_error_message(), "contiguous"));
	tm_tensor_unref(tensor);
	self->tensor_opts.requirements = &low;
	tensor = tensor_of(&self->tensor_opts, BYTES(MIB));
	EXPECT_GT(0, try_map(tensor, TM_WRITE));
	tm_tensor_unref(tensor);
}

__attribute__((no_sanitize("address"))) static void read_past(const char *end)
{
	for (int i = 0; i < 64; i++)
		(void)((const volatile char *)end)[i];
}

TEST_F(backend, ten_thousand_tensors_need_no_fds_and_have_readable_tails)
{
	static struct tm_tensor *tensors[10000];
	const struct rlimit few = { 64, 64 };

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &few));
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		const int64_t size = i % 100 > 1 ? 64 : i % 2 ? 4096 : 5523;

		tensors[i] = tensor_of(&self->tensor_opts, BYTES(size));
		ASSERT_OK(tm_tensor_allocate(tensors[i]));
		read_past((const char *)tm_tensor_data(tensors[i]) + size);
	}
	unref_all(tensors, ARRAY_SIZE(tensors));
}

struct source {
	int live, prepared, destroyed, prepare_result;
};

static void *source_alloc(void *context, size_t size, size_t alignment)
{
	void *data;

	if (posix_memalign(&data, alignment, size))
		return NULL;
	((struct source *)context)->live++;
	return data;
}

static void source_free(void *context, void *ptr, size_t size)
{
	(void)size;
	((struct source *)context)->live--;
	free(ptr);
}

static int source_prepare(void *context, void *ptr, size_t size)
{
	((struct source *)context)->prepared += ptr && size;
	return ((struct source *)context)->prepare_result;
}

static void source_destroy(void *context)
{
	((struct source *)context)->destroyed++;
}

TEST(a_users_allocator_serves_and_prepares_tensors)
{
	TM_OPTS(tm_allocator_ops, ops, .alloc = source_alloc, .free = source_free,
		.prepare = source_prepare, .destroy = source_destroy);
	TM_OPTS(tm_tensor_opts, opts);
	struct source source = { 0 };
	struct tm_tensor *tensor, *view;

	ASSERT_OK(tm_allocator_create_custom(&ops, &source, &opts.allocator));
	tensor = tensor_of(&opts, BYTES(100));
	tm_allocator_destroy(opts.allocator);
	ASSERT_NE(NULL, tm_tensor_mutable_data(tensor));
	EXPECT_EQ(1, source.prepared);
	fill_tensor(tensor, 6);
	EXPECT_EQ(2, source.prepared);
	ASSERT_OK(tm_tensor_set_shape(tensor, TM_DIMS(5000)));
	EXPECT_EQ(1, source.live);
	view = slice_of(tensor, AT(50), AT(50));
	EXPECT_TRUE(tensor_is_all(view, 6));

	source.prepare_result = -EIO;
	EXPECT_EQ(-EIO, try_map(view, TM_READ));
	EXPECT_EQ(NULL, tm_tensor_mutable_data(tensor));
	tm_tensor_unref(view);
	ASSERT_OK(tm_tensor_deallocate(tensor));
	EXPECT_EQ(-EIO, try_map(tensor, TM_WRITE));
	tm_tensor_unref(tensor);
	EXPECT_EQ(0, source.live);
	EXPECT_EQ(1, source.destroyed);
}

static int use_a_tensor(void *context)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(224, 672));
	struct tm_tensor *view = slice_of(tensor, AT(8, 0), AT(8, 672));

	(void)context;
	fill_tensor(view, 1);
	UNREF(tensor, view);
	return 0;
}

TEST(a_warm_tensor_makes_no_system_call)
{
	if (test_has_tag("sanitizer"))
		SKIP(return, "needs no sanitizer");
	if (test_has_tag("qemu-user"))
		SKIP(return, "needs a real kernel");
	EXPECT_EQ(0, count_system_calls(use_a_tensor, use_a_tensor, NULL));
}

TEST_F(backend, a_forked_child_can_only_unref)
{
	struct tm_tensor *tensor = tensor_of(&self->tensor_opts, BYTES(4096)), *view;
	int child;

	if (test_has_tag("qemu-user"))
		SKIP(return, "needs a real kernel");
	fill_tensor(tensor, 4);
	child = fork();
	if (!child) {
		const bool refused = try_map(tensor, TM_READ) == -ECHILD &&
				     !tm_tensor_mutable_data(tensor) && !tm_tensor_data(tensor) &&
				     tm_tensor_set_shape(tensor, TM_DIMS(8)) == -ECHILD &&
				     tm_tensor_slice(tensor, AT(0), AT(1), &view) == -ECHILD;

		tm_tensor_unref(tensor);
		_exit(!refused || use_a_tensor(NULL));
	}
	EXPECT_EQ(0, wait_for_child(child));
	EXPECT_TRUE(tensor_is_all(tensor, 4));
	tm_tensor_unref(tensor);
}

TEST_HARNESS_MAIN
