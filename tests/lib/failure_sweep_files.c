// SPDX-License-Identifier: GPL-2.0-only
/* Sweeps file transfers by every route, and files of tensors. See tests/common/sweep.h. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/common/scratch.h"
#include "tests/common/sweep.h"
#include "tests/common/tensors.h"

#include "libtm/base/util.h"

/* Whole blocks, and an end that is none. */
#define SIZE (128 * KIB + 1236)
#define OLD_BYTES "the old file"
#define OLD_MODE 0640

FIXTURE(folder)
{
	struct scratch scratch;
	struct scratch_path path, link;
	uint8_t *bytes;
	struct tm_io_opts opts;
	enum tm_tensor_file_kind kind;
};

static void make_folder(FIXTURE_DATA(folder) * self)
{
	scratch_create(&self->scratch);
	self->path = scratch_path(&self->scratch, "data");
	self->link = scratch_path(&self->scratch, "link");
}

FIXTURE_SETUP(folder)
{
	make_folder(self);
	self->bytes = random_bytes(SIZE, 1);
	write_file(self->path.text, self->bytes, SIZE);
	evict_file(self->path.text);
	self->opts.struct_size = sizeof(self->opts);
}

FIXTURE_TEARDOWN(folder)
{
	free(self->bytes);
	scratch_remove(&self->scratch);
}

static bool holds(struct tm_tensor *tensor, const void *bytes)
{
	return !memcmp(tm_tensor_data(tensor), bytes, tm_tensor_desc(tensor)->size);
}

SWEEP_JOB(read_and_write)
{
	FIXTURE_DATA(folder) *const self = context;
	const struct scratch_path copy = scratch_path(&self->scratch, "copy");
	const struct tm_desc desc = BYTES(SIZE);
	struct tm_file *from = NULL, *to = NULL;
	struct tm_file_range range = { 0 };

	faults_pause();
	close(creat(copy.text, 0600));
	faults_resume();
	STEP(tm_file_open(self->path.text, TM_FILE_READ, &from));
	STEP(tm_tensor_create(&desc, NULL, &range.tensor));
	STEP(tm_file_read(from, &range, 1, &self->opts, NULL));
	CHECK(holds(range.tensor, self->bytes));
	STEP(tm_file_open(copy.text, TM_FILE_UPDATE, &to));
	STEP(tm_file_write(to, &range, 1, &self->opts, NULL));
	CHECK(file_holds(copy.text, self->bytes, SIZE));
	tm_tensor_unref(range.tensor);
	tm_file_close(from);
	tm_file_close(to);
	unlink(copy.text);
}

TEST_F(folder, reading_and_writing_by_each_route)
{
	for (self->opts.route = TM_IO_AUTO; self->opts.route <= TM_IO_BUFFERED; self->opts.route++)
		EXPECT_TRUE(sweep(NULL, read_and_write, self))
	TH_LOG("%s", tm_io_route_name(self->opts.route));
}

/* Small neighbours in the file share a system call. */
SWEEP_JOB(swap_halves)
{
	FIXTURE_DATA(folder) *const self = context;
	struct tm_file_range halves[] = { { NULL, 0, 300, 300 }, { NULL, 300, 0, 300 } };
	const struct tm_desc desc = BYTES(600);
	struct tm_file *file = NULL;

	STEP(tm_file_open(self->path.text, TM_FILE_UPDATE, &file));
	STEP(tm_tensor_create(&desc, NULL, &halves[0].tensor));
	halves[1].tensor = halves[0].tensor;
	STEP(tm_file_read(file, halves, 2, NULL, NULL));
	CHECK(!memcmp(tm_tensor_data(halves[0].tensor), self->bytes + 300, 300));
	STEP(tm_file_write(file, halves, 2, NULL, NULL));
	CHECK(file_holds(self->path.text, self->bytes, SIZE));
	tm_tensor_unref(halves[0].tensor);
	tm_file_close(file);
}

TEST_F(folder, a_batch_of_small_ranges)
{
	EXPECT_TRUE(sweep(NULL, swap_halves, self));
}

static int carry_on(void *context, uint64_t done, uint64_t total)
{
	(void)context;
	return done > total;
}

static int read_in_the_background(struct tm_file *file, const struct tm_file_range *range,
				  const struct tm_io_opts *opts)
{
	struct tm_transfer *transfer = NULL;
	int err = tm_file_start_read(file, range, 1, opts, &transfer);

	if (!err)
		err = tm_transfer_fd(transfer);
	if (err >= 0)
		err = tm_transfer_wait(transfer, TM_FOREVER, NULL);
	tm_transfer_destroy(transfer);
	return err;
}

SWEEP_JOB(read_from_an_fd)
{
	const TM_OPTS(tm_io_opts, on_a_thread, .progress = carry_on);
	FIXTURE_DATA(folder) *const self = context;
	const int fd = UNFAILING(open(self->path.text, O_RDONLY | O_CLOEXEC));
	const struct tm_desc desc = BYTES(SIZE);
	struct tm_file_range range = { 0 };
	struct tm_file *file = NULL;

	STEP(tm_file_from_fd(fd, &file));
	STEP(tm_tensor_create(&desc, NULL, &range.tensor));
	STEP(read_in_the_background(file, &range, &on_a_thread));
	CHECK(holds(range.tensor, self->bytes));
	CHECK(memset(tm_tensor_mutable_data(range.tensor), 0, SIZE));
	STEP(read_in_the_background(file, &range, NULL));
	CHECK(holds(range.tensor, self->bytes));
	tm_tensor_unref(range.tensor);
	tm_file_close(file);
	close(fd);
}

TEST_F(folder, reading_in_the_background)
{
	EXPECT_TRUE(sweep(NULL, read_from_an_fd, self));
}

static bool has_only_the_file_and_its_link(FIXTURE_DATA(folder) * self)
{
	struct stat link, file;

	return scratch_count_files(&self->scratch) == 2 && !lstat(self->link.text, &link) &&
	       S_ISLNK(link.st_mode) && !stat(self->link.text, &file) &&
	       !(file.st_mode & 0777 & ~OLD_MODE);
}

static const char *const metadata[] = {
	"note", "long enough for a parser's buffer to grow, and to grow again", NULL
};

static size_t count_of(enum tm_tensor_file_kind kind)
{
	return kind == TM_TENSOR_FILE_NPY ? 1 : 2;
}

static int save_or_keep(FIXTURE_DATA(folder) * self, struct tm_tensor *const *tensors)
{
	const TM_OPTS(tm_save_opts, opts, .kind = self->kind,
		      .metadata = self->kind == TM_TENSOR_FILE_NPY ? NULL : metadata);
	const int err =
		tm_tensor_file_save(self->link.text, tensors, count_of(self->kind), &opts, NULL);

	ALWAYS(!err || file_holds(self->path.text, OLD_BYTES, strlen(OLD_BYTES)));
	ALWAYS(has_only_the_file_and_its_link(self));
	return err;
}

/* The first is dense, and the second has to be converted on its way. */
static void make_weights(FIXTURE_DATA(folder) * self, struct tm_tensor **tensors)
{
	const TM_OPTS(tm_requirements, rows, .row_multiple = 64);
	const TM_OPTS(tm_tensor_opts, dense, .name = "weight");
	const TM_OPTS(tm_tensor_opts, padded, .name = "bias", .requirements = &rows);

	faults_pause();
	tensors[0] = tensor_of(&dense, DESC(TM_I16, TM_PLAIN, 1, 8, 16, 32));
	tensors[1] = tensor_of(&padded, DESC(TM_I16, TM_PLAIN, 3, 5));
	for (int i = 0; i < 2; i++)
		must_work(tm_tensor_copy_from(tensors[i], self->bytes, SIZE));
	faults_resume();
}

static bool loads_as_saved(FIXTURE_DATA(folder) * self)
{
	struct tm_tensor *tensors[2] = { 0 };
	struct tm_tensor_file *file = NULL;
	bool same = !tm_tensor_file_open(self->path.text, &file) &&
		    !tm_tensor_file_load(file, NULL, count_of(self->kind), NULL, tensors, NULL);

	for (size_t i = 0; same && i < count_of(self->kind); i++)
		same = holds(tensors[i], self->bytes);
	if (same && self->kind == TM_TENSOR_FILE_SAFETENSORS)
		same = tm_tensor_file_metadata(file)[0] && tm_tensor_file_find(file, "bias");
	UNREF(tensors[0], tensors[1]);
	tm_tensor_file_close(file);
	return same;
}

SWEEP_JOB(save)
{
	FIXTURE_DATA(folder) *const self = context;
	struct tm_tensor *tensors[2];

	faults_pause();
	unlink(self->link.text);
	write_file(self->path.text, OLD_BYTES, strlen(OLD_BYTES));
	ALWAYS(!symlink("data", self->link.text) && !chmod(self->path.text, OLD_MODE));
	faults_resume();
	make_weights(self, tensors);
	STEP(save_or_keep(self, tensors));
	CHECK(loads_as_saved(self));
	UNREF(tensors[0], tensors[1]);
}

SWEEP_JOB(load)
{
	const TM_OPTS(tm_load_opts, turned, .from = TM_NCHW, .to = TM_NHWC);
	FIXTURE_DATA(folder) *const self = context;
	struct tm_tensor *tensors[2] = { 0 }, *weight = NULL, *own[2];
	const size_t count = count_of(self->kind);
	struct tm_tensor_file *file = NULL;

	STEP(tm_tensor_file_open(self->path.text, &file));
	CHECK(count == 1 || !strcmp(tm_tensor_file_metadata(file)[1] ?: "", metadata[1]));
	STEP(tm_tensor_file_load(file, NULL, count, NULL, tensors, NULL));
	CHECK(holds(tensors[0], self->bytes) && holds(tensors[count - 1], self->bytes));
	STEP(tm_tensor_file_load(file, (const char *[]){ "weight" }, 1, &turned, &weight, NULL));
	CHECK(!memcmp((const int16_t *)tm_tensor_data(weight) + 8, self->bytes + 2, 2));
	make_weights(self, own);
	CHECK(memset(tm_tensor_mutable_data(own[0]), 0, 64));
	STEP(tm_tensor_file_read(file, own, count, NULL, NULL));
	CHECK(holds(own[0], self->bytes));
	UNREF(tensors[0], tensors[1], weight, own[0], own[1]);
	tm_tensor_file_close(file);
}

/* On a disk, each of hundreds of rounds would wait for fsync(). */
static bool sweep_in_memory(FIXTURE_DATA(folder) * self, enum tm_tensor_file_kind kind)
{
	scratch_remove(&self->scratch);
	setenv("TM_TEST_DISK", "/dev/shm", true);
	make_folder(self);
	self->kind = kind;
	return sweep(NULL, save, self) && sweep(NULL, load, self);
}

TEST_F(folder, saving_and_loading_npy)
{
	EXPECT_TRUE(sweep_in_memory(self, TM_TENSOR_FILE_NPY));
}

TEST_F(folder, saving_and_loading_safetensors)
{
	EXPECT_TRUE(sweep_in_memory(self, TM_TENSOR_FILE_SAFETENSORS));
}

TEST_HARNESS_MAIN
