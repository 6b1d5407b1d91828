// SPDX-License-Identifier: GPL-2.0-only
/* Saving tensors and loading them again: as they are, aligned, and converted. */
#include <libtm/tensor_file.h>
#include <libtm/tm.h>

#include "libtm/base/thread.h"
#include "libtm/base/util.h"
#include "tests/common/scratch.h"
#include "tests/common/test.h"

#define MOST 20

FIXTURE(model)
{
	struct scratch scratch;
	struct scratch_path path;
	struct tm_tensor *saved[MOST], *loaded[MOST];
	size_t count;
	struct tm_tensor_file *file;
	struct tm_load_opts opts;
	struct tm_io_report report;
};

FIXTURE_SETUP(model)
{
	scratch_create(&self->scratch);
	self->path = scratch_path(&self->scratch, "model.safetensors");
	self->opts.struct_size = sizeof(self->opts);
	self->report.struct_size = sizeof(self->report);
	ASSERT_OK(tm_allocator_create(NULL, &self->opts.allocator));
}

static void drop(struct tm_tensor **tensors)
{
	for (size_t i = 0; i < MOST; i++) {
		tm_tensor_unref(tensors[i]);
		tensors[i] = NULL;
	}
}

FIXTURE_TEARDOWN(model)
{
	TM_OPTS(tm_allocator_stats, stats);

	drop(self->saved);
	drop(self->loaded);
	tm_tensor_file_close(self->file);
	EXPECT_EQ(0, tm_allocator_stats(self->opts.allocator, &stats));
	EXPECT_EQ(0, stats.live);
	tm_allocator_destroy(self->opts.allocator);
	scratch_remove(&self->scratch);
}

/* Every byte is seeded, its padding too. */
static struct tm_tensor *seeded(const char *name, enum tm_type type, enum tm_format format,
				int rank, const int64_t *dims)
{
	const TM_OPTS(tm_tensor_opts, opts, .name = name);
	struct tm_tensor *tensor;
	struct tm_desc desc;
	uint8_t *bytes;

	if (tm_desc_init(&desc, type, format, rank, dims) ||
	    tm_tensor_create(&desc, &opts, &tensor))
		abort();
	bytes = random_bytes(desc.size, desc.size + type);
	memcpy(tm_tensor_mutable_data(tensor), bytes, desc.size);
	free(bytes);
	return tensor;
}

/* Whether `tensor` has the very bytes that converting `source` in memory gives. */
static bool holds(struct tm_tensor *tensor, struct tm_tensor *source)
{
	const struct tm_desc *const desc = tm_tensor_desc(tensor);
	void *const expected = malloc(desc->size + 1);
	const bool same =
		!tm_convert(tm_tensor_desc(source), tm_tensor_data(source), desc, expected, NULL) &&
		!memcmp(expected, tm_tensor_data(tensor), desc->size);

	free(expected);
	return same;
}

#define ADD(...) (self->saved[self->count++] = seeded(__VA_ARGS__))
#define SAVE(opts) tm_tensor_file_save(self->path.text, self->saved, self->count, opts, NULL)
#define LOAD(names, count) \
	tm_tensor_file_load(self->file, names, count, &self->opts, self->loaded, &self->report)
#define SAVE_AND_OPEN(opts)                                                   \
	do {                                                                  \
		ASSERT_OK(SAVE(opts));                                        \
		ASSERT_OK(tm_tensor_file_open(self->path.text, &self->file)); \
	} while (0)

TEST_F(model, every_type_and_shape_comes_back_named_constant_and_aligned)
{
	const char *const metadata[] = { "format", "pt", "a \"quote\"\n", "\xc3\xa9", NULL };
	const TM_OPTS(tm_save_opts, opts, .metadata = metadata);
	const TM_OPTS(tm_requirements, requirements, .alignment = 256);

	for (enum tm_type type = TM_BOOL; type <= TM_F8E5M2; type++)
		ADD(tm_type_name(type), type, TM_PLAIN, TM_DIMS(3, 5 + type));
	ADD("scalar", TM_F64, TM_PLAIN, 0, NULL);
	ADD("empty", TM_F32, TM_PLAIN, TM_DIMS(1, 8, 0, 64));
	ADD("", TM_U8, TM_PLAIN, TM_DIMS(300001));
	ADD("blocked", TM_I16, TM_NC4HW4, TM_DIMS(2, 3, 5, 7));
	SAVE_AND_OPEN(&opts);
	ASSERT_EQ(self->count, tm_tensor_file_count(self->file));
	for (size_t i = 0; i < 4; i++)
		EXPECT_STREQ(metadata[i], tm_tensor_file_metadata(self->file)[i]);
	EXPECT_EQ(NULL, tm_tensor_file_metadata(self->file)[4]);

	self->opts.requirements = &requirements;
	ASSERT_OK(LOAD(NULL, self->count));
	for (size_t i = 0; i < self->count; i++) {
		const struct tm_tensor_entry *const entry = tm_tensor_file_entry(self->file, i);

		EXPECT_STREQ(tm_tensor_name(self->saved[i]), tm_tensor_name(self->loaded[i]));
		EXPECT_EQ(entry, tm_tensor_file_find(self->file, entry->name));
		EXPECT_EQ(tm_tensor_desc(self->saved[i])->type, entry->desc.type);
		EXPECT_EQ(0, entry->offset % (tm_type_bits(entry->desc.type) / 8));
		EXPECT_EQ(0, (uintptr_t)tm_tensor_data(self->loaded[i]) % 256);
		EXPECT_TRUE(tm_tensor_is_constant(self->loaded[i]));
		EXPECT_TRUE(holds(self->loaded[i], self->saved[i])) TH_LOG("%s", entry->name);
	}
}

TEST_F(model, some_load_by_name_or_none_do)
{
	ADD("a", TM_F32, TM_PLAIN, TM_DIMS(10));
	ADD("b", TM_F32, TM_PLAIN, TM_DIMS(11));
	ADD("c", TM_F32, TM_PLAIN, TM_DIMS(12));
	SAVE_AND_OPEN(NULL);
	EXPECT_FAILS(ENOENT, "no tensor called 'd'", LOAD(((const char *[]){ "a", "d" }), 2));
	EXPECT_FAILS(ERANGE, "only 3 tensors", LOAD(NULL, 4));
	EXPECT_EQ(NULL, self->loaded[0]);
	ASSERT_OK(LOAD(((const char *[]){ "c", "a" }), 2));
	EXPECT_TRUE(holds(self->loaded[0], self->saved[2]));
	EXPECT_TRUE(holds(self->loaded[1], self->saved[0]));
	EXPECT_EQ(88, self->report.bytes);
}

/* The second tensor starts 8 bytes into a block, as most do in files that others write. */
TEST_F(model, a_tensor_goes_direct_if_its_alignment_allows)
{
	static TM_OPTS(tm_requirements, requirements);

	ADD("first", TM_F32, TM_PLAIN, TM_DIMS((1 << 18) + 2));
	ADD("second", TM_F32, TM_PLAIN, TM_DIMS((1 << 18) + 1));
	SAVE_AND_OPEN(NULL);
	if (!file_allows_direct(self->path.text))
		SKIP(return, "needs disk with O_DIRECT");
	self->opts.requirements = &requirements;
	for (int loose = 0; loose < 2; loose++) {
		requirements.alignment = loose ? 8 : 0;
		evict_file(self->path.text);
		ASSERT_OK(LOAD(NULL, 2));
		EXPECT_LT((1 + loose) * 1000000, self->report.route_bytes[TM_IO_DIRECT]);
		EXPECT_EQ(0, (uintptr_t)tm_tensor_data(self->loaded[1]) % (loose ? 8 : 64));
		EXPECT_TRUE(holds(self->loaded[1], self->saved[1]));
		drop(self->loaded);
	}
}

/* Enough for a thread to allocate ahead of the reads. */
TEST_F(model, a_large_model_loads_or_says_that_memory_ran_out)
{
	const TM_OPTS(tm_allocator_opts, small, .limit = 24 << 20);
	struct tm_allocator *const roomy = self->opts.allocator;

	for (enum tm_type type = TM_I32; type <= TM_F32; type++)
		ADD(tm_type_name(type), type, TM_PLAIN, TM_DIMS(1 << 20, 1 + (type == TM_I32)));
	SAVE_AND_OPEN(NULL);
	self->opts.float_type = TM_F32;
	ASSERT_OK(tm_allocator_create(&small, &self->opts.allocator));
	EXPECT_FAILS(ENOMEM, "limit", LOAD(NULL, self->count));
	tm_allocator_destroy(self->opts.allocator);
	self->opts.allocator = roomy;
	ASSERT_OK(LOAD(NULL, self->count));
	for (size_t i = 0; i < self->count; i++)
		EXPECT_TRUE(holds(self->loaded[i], self->saved[i]));
}

static uint64_t committed(struct tm_allocator *allocator)
{
	TM_OPTS(tm_allocator_stats, stats);

	return tm_allocator_stats(allocator, &stats) ? 0 : stats.committed;
}

TEST_F(model, memory_comes_in_whole_huge_pages_only_during_a_large_load)
{
	const uint64_t huge = 2 << 20;

	for (enum tm_type type = TM_I32; type <= TM_F32; type++)
		ADD(tm_type_name(type), type, TM_PLAIN, TM_DIMS(200003));
	SAVE_AND_OPEN(NULL);
	ASSERT_OK(LOAD(NULL, 1));
	EXPECT_LT(committed(self->opts.allocator), huge);
	drop(self->loaded);
	ASSERT_OK(LOAD(NULL, self->count));
	EXPECT_EQ(0, committed(self->opts.allocator) % huge);
	tm_allocator_free(self->opts.allocator, tm_allocator_malloc(self->opts.allocator, 3000000));
	EXPECT_NE(0, committed(self->opts.allocator) % huge);
}

static uint64_t cpu_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* To within a microsecond or so. */
static int64_t cpu_ns_of_other_threads(void)
{
	const uint64_t all = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);

	return (int64_t)(all - cpu_ns(CLOCK_THREAD_CPUTIME_ID));
}

/* The read itself is too short for a second thread. */
TEST_F(model, threads_share_the_fetching_of_a_large_tensors_pages)
{
	const TM_OPTS(tm_allocator_opts, memfd, .backend = TM_BACKEND_MEMFD);
	const TM_OPTS(tm_io_opts, buffered, .route = TM_IO_BUFFERED);
	int64_t before;

	ADD("large", TM_U8, TM_PLAIN, TM_DIMS(17000003));
	SAVE_AND_OPEN(NULL);
	tm_allocator_destroy(self->opts.allocator);
	ASSERT_OK(tm_allocator_create(&memfd, &self->opts.allocator));
	self->opts.io = &buffered;
	before = cpu_ns_of_other_threads();
	ASSERT_OK(LOAD(NULL, 1));
	EXPECT_TRUE(holds(self->loaded[0], self->saved[0]));
	EXPECT_TRUE(tmi_threads_for_cpus(2) < 2 || cpu_ns_of_other_threads() - before > 5000);
}

struct progress {
	uint64_t done, total;
	bool cancel;
};

static int record(void *context, uint64_t done, uint64_t total)
{
	struct progress *const progress = context;

	progress->done = done;
	progress->total = total;
	return progress->cancel;
}

TEST_F(model, layout_and_type_change_on_the_way)
{
	const TM_OPTS(tm_requirements, rows, .row_multiple = 48);
	struct progress progress = { .cancel = true };
	const TM_OPTS(tm_io_opts, io, .progress = record, .context = &progress);

	ADD("kernel", TM_F32, TM_NCHW, TM_DIMS(5, 3, 7, 9));
	ADD("bias", TM_F32, TM_PLAIN, TM_DIMS(5));
	ADD("index", TM_I32, TM_PLAIN, TM_DIMS(4));
	ADD("none", TM_F32, TM_NCHW, TM_DIMS(0, 3, 1, 1));
	SAVE_AND_OPEN(NULL);
	self->opts.to = TM_NHWC;
	EXPECT_FAILS(EINVAL, "axes of NHWC", LOAD(NULL, 4));
	self->opts.from = TM_NC4HW4;
	EXPECT_FAILS(EINVAL, "dense", LOAD(NULL, 4));
	self->opts.from = TM_NCHW;
	self->opts.float_type = TM_F16;
	self->opts.requirements = &rows;
	self->opts.io = &io;
	EXPECT_FAILS(ECANCELED, "cancelled", LOAD(NULL, 4));
	progress.cancel = false;
	ASSERT_OK(LOAD(NULL, 4));
	EXPECT_EQ(5 * 3 * 7 * 9 * 4 + 20 + 16, progress.total);
	EXPECT_EQ(progress.total, progress.done);
	EXPECT_EQ(TM_NHWC, tm_tensor_desc(self->loaded[0])->format);
	EXPECT_EQ(96, tm_tensor_desc(self->loaded[0])->strides[1]);
	EXPECT_EQ(TM_F16, tm_tensor_desc(self->loaded[1])->type);
	EXPECT_EQ(TM_I32, tm_tensor_desc(self->loaded[2])->type);
	for (size_t i = 0; i < 4; i++)
		EXPECT_TRUE(holds(self->loaded[i], self->saved[i]));
}

/* Larger than a batch, so it is cut along C: the blocked axis, and then the innermost one. */
TEST_F(model, a_large_tensor_is_converted_in_slabs)
{
	ADD("large", TM_I64, TM_NCHW, TM_DIMS(1, 37, 251, 241));
	SAVE_AND_OPEN(NULL);
	self->opts.from = TM_NCHW;
	self->loaded[0] = seeded("large", TM_U8, TM_NC16HW16, TM_DIMS(1, 37, 251, 241));
	self->loaded[1] = seeded("large", TM_I4, TM_NHWC, TM_DIMS(1, 251, 241, 37));
	ASSERT_OK(tm_tensor_file_read(self->file, self->loaded, 2, &self->opts, &self->report));
	EXPECT_EQ(2 * tm_tensor_desc(self->saved[0])->size, self->report.bytes);
	EXPECT_TRUE(holds(self->loaded[0], self->saved[0]));
	EXPECT_TRUE(holds(self->loaded[1], self->saved[0]));
}

/* A cold file takes two large buffers, and a cached one takes turns in one small buffer. */
TEST_F(model, a_type_changes_in_slabs_of_either_size)
{
	ADD("small", TM_F32, TM_PLAIN, TM_DIMS(7));
	ADD("large", TM_F32, TM_PLAIN, TM_DIMS(1, 1001, 503));
	ADD("plain", TM_I32, TM_PLAIN, TM_DIMS(1003));
	ADD("wide", TM_F32, TM_PLAIN, TM_DIMS(2, 100003));
	SAVE_AND_OPEN(NULL);
	evict_file(self->path.text);
	self->opts.float_type = TM_F16;
	for (int cached = 0; cached < 2; cached++) {
		const TM_OPTS(tm_io_opts, io, .route = cached ? TM_IO_BUFFERED : TM_IO_AUTO);

		self->opts.io = &io;
		drop(self->loaded);
		ASSERT_OK(LOAD(NULL, self->count));
		for (size_t i = 0; i < self->count; i++)
			EXPECT_TRUE(holds(self->loaded[i], self->saved[i]));
	}
}

TEST_F(model, one_call_loads_one_tensor)
{
	ADD("first", TM_F32, TM_PLAIN, TM_DIMS(7));
	ASSERT_OK(SAVE(NULL));
	ASSERT_OK(tm_tensor_load(self->path.text, NULL, NULL, &self->loaded[0]));
	ADD("second", TM_I8, TM_PLAIN, TM_DIMS(9));
	ASSERT_OK(SAVE(NULL));
	EXPECT_FAILS(EINVAL, "2 tensors",
		     tm_tensor_load(self->path.text, NULL, NULL, &self->loaded[1]));
	EXPECT_FAILS(ENOENT, "third",
		     tm_tensor_load(self->path.text, "third", NULL, &self->loaded[1]));
	ASSERT_OK(tm_tensor_load(self->path.text, "second", &self->opts, &self->loaded[1]));
	for (size_t i = 0; i < 2; i++)
		EXPECT_TRUE(holds(self->loaded[i], self->saved[i]));
}

TEST_F(model, reading_respects_views_quantisation_and_shapes)
{
	const struct tm_quant quant = { .scale = 0.5f, .zero_point = 3 };
	struct tm_tensor *const wide = self->loaded[2] =
		seeded("w", TM_I8, TM_PLAIN, TM_DIMS(2, 4));
	const int8_t *const bytes = tm_tensor_data(wide), before = bytes[2];

	ADD("w", TM_I8, TM_PLAIN, TM_DIMS(2, 2));
	SAVE_AND_OPEN(NULL);
	EXPECT_FAILS(EINVAL, "tensor 'w'", tm_tensor_file_read(self->file, &wide, 1, NULL, NULL));

	ASSERT_OK(
		tm_tensor_slice(wide, (int64_t[]){ 0, 0 }, (int64_t[]){ 2, 2 }, &self->loaded[0]));
	ASSERT_OK(tm_tensor_set_name(self->loaded[0], "w"));
	self->loaded[1] = seeded("w", TM_U8, TM_PLAIN, TM_DIMS(2, 2));
	ASSERT_OK(tm_tensor_set_type(self->loaded[1], TM_I8));
	ASSERT_OK(tm_tensor_set_quant(self->loaded[1], &quant));
	ASSERT_OK(tm_tensor_file_read(self->file, self->loaded, 2, NULL, NULL));
	EXPECT_EQ(before, bytes[2]);
	EXPECT_EQ(0, memcmp(bytes + 4, (const char *)tm_tensor_data(self->saved[0]) + 2, 2));
	EXPECT_EQ(0, memcmp(tm_tensor_data(self->loaded[1]), tm_tensor_data(self->saved[0]), 4));
}

TEST_F(model, a_save_that_fails_leaves_the_good_file)
{
	struct progress progress = { .cancel = true };
	const TM_OPTS(tm_io_opts, io, .progress = record, .context = &progress);
	const TM_OPTS(tm_save_opts, cancelled, .io = &io);
	const TM_OPTS(tm_save_opts, npy, .kind = TM_TENSOR_FILE_NPY);

	write_file(self->path.text, "good", 4);
	ADD("a", TM_BF16, TM_PLAIN, TM_DIMS(4));
	EXPECT_FAILS(ECANCELED, "cancelled", SAVE(&cancelled));
	EXPECT_FAILS(ENOTSUP, "NumPy has no bf16", SAVE(&npy));
	ADD("a", TM_I8, TM_PLAIN, TM_DIMS(4));
	EXPECT_FAILS(EINVAL, "one tensor", SAVE(&npy));
	EXPECT_FAILS(EINVAL, "'a' is given twice", SAVE(NULL));
	ASSERT_OK(tm_tensor_set_name(self->saved[1], "\xff"));
	EXPECT_FAILS(EINVAL, "UTF-8", SAVE(NULL));
	ASSERT_OK(tm_tensor_set_name(self->saved[1], "__metadata__"));
	EXPECT_FAILS(EINVAL, "__metadata__", SAVE(NULL));
	ASSERT_OK(tm_tensor_set_name(self->saved[1], "b"));
	ASSERT_OK(tm_tensor_set_quant(self->saved[1], &(struct tm_quant){ .scale = 2 }));
	EXPECT_FAILS(ENOTSUP, "scales of 'b'", SAVE(NULL));
	ASSERT_OK(tm_tensor_set_type(self->saved[1], TM_U4));
	EXPECT_FAILS(ENOTSUP, "no u4", SAVE(NULL));
	ASSERT_OK(tm_tensor_set_type(self->saved[1], TM_U8));
	ASSERT_OK(tm_tensor_deallocate(self->saved[1]));
	EXPECT_FAILS(ENODATA, "no storage", SAVE(NULL));
	EXPECT_TRUE(file_holds(self->path.text, "good", 4));
	EXPECT_EQ(1, scratch_count_files(&self->scratch));
}

TEST_F(model, npy_goes_by_its_name_and_answers_to_any)
{
	self->path = scratch_path(&self->scratch, "ARRAY.NPY");
	ADD("x", TM_F32, TM_NHWC4, TM_DIMS(2, 5, 4, 3));
	SAVE_AND_OPEN(NULL);
	EXPECT_EQ(TM_TENSOR_FILE_NPY, tm_tensor_file_kind(self->file));
	ASSERT_OK(LOAD((const char *[]){ "input" }, 1));
	EXPECT_STREQ("input", tm_tensor_name(self->loaded[0]));
	EXPECT_TRUE(holds(self->loaded[0], self->saved[0]));
}

TEST_HARNESS_MAIN
