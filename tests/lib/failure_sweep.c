// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fails each of libtm's allocations and system calls in turn: once, and from there on. The job
 * then fails with a message or gives the right answer, and leaves nothing behind. Under ASan, the
 * leak check after each test covers the heap.
 */
#include <sys/mman.h>

#include "tests/common/allocators.h"
#include "tests/common/process.h"

#include "libtm/base/error.h"
#include "libtm/base/util.h"

static struct {
	long countdown; /* the call at which it reaches 0 fails; negative for none */
	bool from_there_on;
	bool struck;
} fault = { .countdown = -1 };

static bool strikes(void)
{
	if (fault.countdown < 0 || (fault.countdown && fault.countdown--))
		return false;
	fault.countdown = fault.from_there_on ? 0 : -1;
	fault.struck = true;
	errno = ENOMEM;
	return true;
}

#define FALLIBLE(type, name, failure, parameters, arguments)            \
	type __real_##name parameters;                                  \
	type __wrap_##name parameters                                   \
	{                                                               \
		return strikes() ? (failure) : __real_##name arguments; \
	}

/* clang-format off */
FALLIBLE(void *, malloc, NULL, (size_t size), (size))
FALLIBLE(void *, calloc, NULL, (size_t count, size_t size), (count, size))
FALLIBLE(void *, realloc, NULL, (void *old, size_t size), (old, size))
FALLIBLE(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
FALLIBLE(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
FALLIBLE(char *, strdup, NULL, (const char *text), (text))
FALLIBLE(void *, mmap64, MAP_FAILED, (void *at, size_t size, int protection, int flags, int fd, off_t offset), (at, size, protection, flags, fd, offset))
FALLIBLE(int, madvise, -1, (void *at, size_t size, int advice), (at, size, advice))
FALLIBLE(int, memfd_create, -1, (const char *name, unsigned int flags), (name, flags))
FALLIBLE(int, ftruncate64, -1, (int fd, off_t size), (fd, size))
FALLIBLE(int, fallocate64, -1, (int fd, int mode, off_t offset, off_t size), (fd, mode, offset, size))
FALLIBLE(int, open64, -1, (const char *path, int flags, mode_t mode), (path, flags, mode))
FALLIBLE(int, fcntl64, -1, (int fd, int command, long argument), (fd, command, argument))
FALLIBLE(int, ioctl, -1, (int fd, unsigned long command, void *argument), (fd, command, argument))
/* clang-format on */

#define WRONG_ANSWER 1
/* Makes the call unless an earlier one has failed. */
#define STEP(call) (err = err ? err : (call))

typedef int job_fn(struct tm_allocator *allocator, bool can_export);

static int null_to_error(const void *pointer)
{
	return pointer ? 0 : -errno;
}

static int use_blocks(struct tm_allocator *allocator, bool can_export)
{
	static const size_t sizes[] = { 100, 3000, 70000, 600000 };
	char *blocks[ARRAY_SIZE(sizes)] = { 0 }, *moved;
	int err = 0, fd;

	for (size_t i = 0; i < ARRAY_SIZE(sizes) && !err; i++) {
		blocks[i] = tm_allocator_malloc_aligned(allocator, sizes[i], 0,
							i == 2 && can_export ? TM_BLOCK_SHAREABLE :
									       TM_BLOCK_ZEROED);
		err = null_to_error(blocks[i]);
		STEP(tm_allocator_inc_refcount(allocator, blocks[i], 1) == 1 ? 0 : -errno);
	}
	if (!err && can_export &&
	    !(err = tm_allocator_export(allocator, blocks[2], TM_READ_WRITE, &fd, NULL)))
		close(fd);
	if (!err) {
		moved = tm_allocator_realloc(allocator, blocks[0], 1000);
		err = null_to_error(moved);
		blocks[0] = moved ?: blocks[0];
		if (!all_bytes_are(blocks[0], 100, 0) ||
		    tm_allocator_refcount(allocator, blocks[0]) != 1)
			err = WRONG_ANSWER;
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (tm_allocator_free(allocator, blocks[i]))
			err = WRONG_ANSWER;
	return err;
}

static int use_tensors(struct tm_allocator *allocator, bool can_export)
{
	static const float scales[] = { 1, 1, 1 };
	const struct tm_quant quant = { .scales = scales, .axis = 1 };
	const TM_OPTS(tm_requirements, rows, .row_multiple = 48);
	const TM_OPTS(tm_tensor_opts, opts, .allocator = allocator, .name = "input",
		      .requirements = &rows, .flags = can_export ? TM_TENSOR_SHAREABLE : 0);
	struct tm_tensor *tensor = NULL, *view = NULL, *twin = NULL;
	int8_t in[3 * 4 * 5], out[sizeof(in)] = { 0 };
	struct tm_desc desc, user;
	struct tm_use use;
	int fd = -1, err = 0;

	for (size_t i = 0; i < sizeof(in); i++)
		in[i] = (int8_t)i;
	STEP(tm_desc_init(&desc, TM_I8, TM_NCHW, TM_DIMS(1, 3, 1, 1)));
	STEP(tm_desc_init(&user, TM_I8, TM_NHWC, TM_DIMS(1, 1, 1, 3)));
	STEP(tm_tensor_create(&desc, &opts, &tensor));
	STEP(tm_tensor_set_user_desc(tensor, &user));
	STEP(tm_tensor_allocate(tensor));
	STEP(tm_tensor_set_shape(tensor, TM_DIMS(1, 3, 4, 5)));
	STEP(tm_tensor_set_quant(tensor, &quant));
	STEP(tm_tensor_copy_from(tensor, in, sizeof(in)));
	STEP(tm_tensor_user_desc(tensor, &user));
	STEP(tm_tensor_view_as(tensor, &user, &view, NULL));
	use = (struct tm_use){ tensor, TM_WRITE };
	STEP(tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
	STEP(tm_device_end(NULL, &use, 1));
	if (can_export) {
		STEP(tm_tensor_export(view, TM_READ_WRITE, &fd, NULL));
		STEP(tm_tensor_from_dmabuf(fd, &user, &twin));
	} else {
		STEP(tm_tensor_create(&user, NULL, &twin));
		STEP(tm_tensor_share(twin, view, NULL));
	}
	STEP(tm_tensor_copy_to(twin, out, sizeof(out)));
	if (fd >= 0)
		close(fd);
	tm_tensor_unref(twin);
	tm_tensor_unref(view);
	tm_tensor_unref(tensor);
	return STEP(memcmp(in, out, sizeof(in)) ? WRONG_ANSWER : 0);
}

static int use_a_manager(struct tm_allocator *allocator, bool can_export)
{
	const TM_OPTS(tm_manager_opts, opts, .allocator = allocator,
		      .flags = can_export ? TM_TENSOR_SHAREABLE : 0);
	struct tm_registry *registry = NULL;
	struct tm_tensor *tensors[5] = { 0 };
	struct tm_manager *manager = NULL;
	const size_t last = ARRAY_SIZE(tensors) - 1;
	struct tm_desc desc;
	int err = tm_manager_create(&opts, &manager);

	STEP(tm_registry_create(&registry));
	STEP(tm_registry_add_manager(registry, manager));
	for (size_t i = 0; i <= last; i++) {
		STEP(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(1000 * (1 + (int64_t)i % 3))));
		STEP(tm_tensor_create(&desc, NULL, &tensors[i]));
		STEP(tm_manager_begin_lifetime(manager, tensors[i]));
		STEP(i ? tm_manager_end_lifetime(manager, tensors[i - 1]) : 0);
	}
	STEP(tm_manager_end_lifetime(manager, tensors[last]));
	STEP(tm_registry_acquire(registry));
	STEP(null_to_error(tm_tensor_mutable_data(tensors[last])));
	STEP(tm_registry_release(registry));
	for (size_t i = 0; i <= last; i++)
		tm_tensor_unref(tensors[i]);
	tm_registry_destroy(registry);
	tm_manager_unref(manager);
	return err;
}

static void sweep(struct __test_metadata *_metadata, const struct tm_allocator_opts *opts,
		  bool can_export, job_fn *job, bool from_there_on)
{
	const size_t fds = count_open_fds();
	int failures = 0;

	fault.from_there_on = from_there_on;
	fault.struck = true;
	for (long call = 0; fault.struck; call++) {
		struct tm_allocator *allocator = NULL;
		int err;

		tmi_error_set(EIO, "stale");
		fault.struck = false;
		fault.countdown = call;
		err = tm_allocator_create(opts, &allocator) ?: job(allocator, can_export);
		fault.countdown = -1;
		ASSERT_TRUE(!err ||
			    (fault.struck && err == -ENOMEM && strcmp(tm_error_message(), "stale")))
		TH_LOG("call %ld gave %d: %s", call, err, tm_error_message());
		failures += err != 0;
		if (allocator) {
			ASSERT_OK(tm_allocator_validate(allocator));
			ASSERT_EQ(0, stats_of(allocator).live) TH_LOG("call %ld", call);
			/* No failure lasts. */
			ASSERT_OK(job(allocator, can_export));
		}
		tm_allocator_destroy(allocator);
		ASSERT_EQ(fds, count_open_fds()) TH_LOG("call %ld", call);
	}
	EXPECT_LT(10, failures);
}

static void sweep_both_ways(struct __test_metadata *_metadata, FIXTURE_DATA(backend) * self,
			    job_fn *job)
{
	const bool can_export = self->capabilities & TM_CAN_EXPORT;

	/* This opens what the process opens only once. */
	ASSERT_OK(job(self->allocator, can_export));
	sweep(_metadata, &self->opts, can_export, job, false);
	sweep(_metadata, &self->opts, can_export, job, true);
}

TEST_F(backend, blocks)
{
	sweep_both_ways(_metadata, self, use_blocks);
}

TEST_F(backend, tensors)
{
	sweep_both_ways(_metadata, self, use_tensors);
}

TEST_F(backend, a_manager)
{
	sweep_both_ways(_metadata, self, use_a_manager);
}

TEST(a_prepared_conversion_runs_without_any_of_these_calls)
{
	static uint8_t pixels[96 * 64 * 3];
	static float values[96 * 64 * 3];
	const void *const buffers[] = { pixels };
	struct tm_preprocessor *preprocessor;
	struct tm_conversion *conversion;
	struct tm_frame_desc frame;
	struct tm_desc from, to;

	ASSERT_OK(tm_frame_desc_init(&frame, TM_PIXEL_NV12, 100, 80));
	frame.matrix = TM_MATRIX_BT709;
	frame.range = TM_RANGE_LIMITED;
	ASSERT_OK(tm_desc_init(&from, TM_U8, TM_NHWC, TM_DIMS(1, 64, 96, 3)));
	ASSERT_OK(tm_desc_init(&to, TM_F32, TM_NCHW, TM_DIMS(1, 3, 64, 96)));
	fault.countdown = 0;
	EXPECT_EQ(-ENOMEM, tm_preprocessor_create(&frame, &to, NULL, &preprocessor));
	ASSERT_OK(tm_preprocessor_create(&frame, &to, NULL, &preprocessor));
	ASSERT_OK(tm_conversion_create(&from, &to, NULL, &conversion));
	fault.struck = false;
	fault.countdown = 0;
	EXPECT_EQ(0, tm_preprocessor_run(preprocessor, buffers, values));
	EXPECT_EQ(0, tm_conversion_run(conversion, pixels, values));
	EXPECT_FALSE(fault.struck);
	fault.countdown = -1;
	tm_conversion_destroy(conversion);
	tm_preprocessor_destroy(preprocessor);
}

TEST_HARNESS_MAIN
