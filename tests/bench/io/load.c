// SPDX-License-Identifier: GPL-2.0-only
/* Loading one large tensor, and a model of hundreds, beside a read() for each tensor. */
#include <err.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libtm/tensor_file.h>
#include <libtm/tm.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"
#include "tests/bench/io/race.h"
#include "tests/common/scratch.h"

#define MAX_TENSORS 300
#define WIDTH 768
#define LAYERS 24

struct job {
	const char *name;
	struct scratch_path path;
	size_t count;
	struct tm_tensor *tensors[MAX_TENSORS]; /* in memory that is mapped already */
	uint64_t offsets[MAX_TENSORS];
	struct tm_tensor *loaded[MAX_TENSORS];
	void *allocated[MAX_TENSORS];
	struct tm_allocator *allocator;
};

static size_t size_of(const struct job *job, size_t index)
{
	return (size_t)tm_tensor_desc(job->tensors[index])->size;
}

static void add_tensor(struct job *job, int64_t rows, int64_t columns)
{
	char name[32];
	const TM_OPTS(tm_tensor_opts, opts, .name = name);
	struct tm_desc desc;
	uint8_t *bytes;

	snprintf(name, sizeof(name), "tensor.%zu", job->count);
	bench_check(tm_desc_init(&desc, TM_BF16, TM_PLAIN, TM_DIMS(rows, columns)), "shape");
	bench_check(tm_tensor_create(&desc, &opts, &job->tensors[job->count]), "create");
	bytes = random_bytes(desc.size, job->count);
	bench_check(tm_tensor_copy_from(job->tensors[job->count++], bytes, desc.size), "fill");
	free(bytes);
}

/* A transformer: an embedding, and in each layer two norms and four matrices with biases. */
static void add_model(struct job *job)
{
	static const int matrices[][2] = { { 3, 1 }, { 1, 1 }, { 4, 1 }, { 1, 4 } };

	add_tensor(job, 50257, WIDTH);
	for (int layer = 0; layer < LAYERS; layer++) {
		for (size_t i = 0; i < ARRAY_SIZE(matrices); i++) {
			add_tensor(job, 1, WIDTH);
			add_tensor(job, 1, matrices[i][0] * WIDTH);
			add_tensor(job, matrices[i][0] * WIDTH, matrices[i][1] * WIDTH);
		}
	}
}

/* As other writers do it: in their own order, and with the data aligned to only 8 bytes. */
static void save_unaligned(const struct job *job)
{
	const uint64_t header_size = 64 << 10;
	FILE *const file = fopen(job->path.text, "we");
	size_t end = 0;

	if (!file)
		err(1, "%s", job->path.text);
	fwrite(&header_size, sizeof(header_size), 1, file);
	for (size_t i = 0; i < job->count; end += size_of(job, i++)) {
		const int64_t *const dims = tm_tensor_desc(job->tensors[i])->dims;

		fprintf(file,
			"%c\"%s\":{\"dtype\":\"BF16\",\"shape\":[%d,%d],\"data_offsets\":[%zu,%zu]}",
			i ? ',' : '{', tm_tensor_name(job->tensors[i]), (int)dims[0], (int)dims[1],
			end, end + size_of(job, i));
	}
	fprintf(file, "%-*s", (int)(sizeof(header_size) + header_size - ftell(file)), "}");
	for (size_t i = 0; i < job->count; i++)
		fwrite(tm_tensor_data(job->tensors[i]), 1, size_of(job, i), file);
	if (fclose(file))
		err(1, "%s", job->path.text);
}

static void find_offsets(struct job *job)
{
	struct tm_tensor_file *file;

	bench_check(tm_tensor_file_open(job->path.text, &file), "open");
	for (size_t i = 0; i < job->count; i++)
		job->offsets[i] = tm_tensor_file_entry(file, i)->offset;
	tm_tensor_file_close(file);
}

/* It is told the offsets, where libtm has to parse the header. */
static void run_read(void *context, int allocate)
{
	struct job *const job = context;
	const int fd = open(job->path.text, O_RDONLY | O_CLOEXEC);

	for (size_t i = 0; i < job->count; i++) {
		const size_t size = size_of(job, i);
		void *const data = allocate ? job->allocated[i] = aligned_alloc(64, size) :
					      tm_tensor_mutable_data(job->tensors[i]);

		if (pread(fd, data, size, (off_t)job->offsets[i]) != (ssize_t)size)
			err(1, "read");
	}
	close(fd);
}

static void run_fill(void *context, int route)
{
	const TM_OPTS(tm_io_opts, io, .route = route);
	const TM_OPTS(tm_load_opts, opts, .io = &io);
	struct job *const job = context;
	struct tm_tensor_file *file;

	bench_check(tm_tensor_file_open(job->path.text, &file), "open");
	bench_check(tm_tensor_file_read(file, job->tensors, job->count, &opts, NULL), "read");
	tm_tensor_file_close(file);
}

static void run_load(void *context, int float_type)
{
	struct job *const job = context;
	const TM_OPTS(tm_load_opts, opts, .allocator = job->allocator, .float_type = float_type);
	struct tm_tensor_file *file;

	bench_check(tm_tensor_file_open(job->path.text, &file), "open");
	bench_check(tm_tensor_file_load(file, NULL, job->count, &opts, job->loaded, NULL), "load");
	tm_tensor_file_close(file);
}

static void run_save(void *context, int unused)
{
	const struct job *const job = context;

	(void)unused;
	bench_check(tm_tensor_file_save(job->path.text, job->tensors, job->count, NULL, NULL),
		    "save");
}

static void run_write(void *context, int unused)
{
	const struct job *const job = context;
	char temporary[sizeof(job->path.text) + 4];
	int fd;

	(void)unused;
	snprintf(temporary, sizeof(temporary), "%s.new", job->path.text);
	fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	for (size_t i = 0; i < job->count; i++)
		if (write(fd, tm_tensor_data(job->tensors[i]), size_of(job, i)) !=
		    (ssize_t)size_of(job, i))
			err(1, "write");
	if (fsync(fd) || close(fd) || rename(temporary, job->path.text))
		err(1, "%s", temporary);
}

/* Gives the memory back to the kernel, so that the next run has to get it afresh. */
static void unload(void *context)
{
	struct job *const job = context;

	for (size_t i = 0; i < job->count; i++) {
		tm_tensor_unref(job->loaded[i]);
		free(job->allocated[i]);
		job->loaded[i] = job->allocated[i] = NULL;
	}
	tm_allocator_trim(job->allocator);
	malloc_trim(0);
}

static void print_rows(const struct job *job, const char *state, const struct runner *ours,
		       const struct runner *peer)
{
	bench_row("ms", ours->wall_ms, peer->name, peer->wall_ms, "%s, %s%s: wall", job->name,
		  state, ours->name);
	bench_row("ms", ours->cpu_ms, peer->name, peer->cpu_ms, "%s, %s%s: CPU", job->name, state,
		  ours->name);
}

/* The staged route is the one that memory takes which cannot be pinned. */
static void compare_cold(struct job *job, bool every_route)
{
	struct runner runners[] = {
		{ .name = "read", .run = run_read },
		{ .name = "", .run = run_fill },
		{ .name = ", staged", .run = run_fill, .variant = TM_IO_STAGED },
		{ .name = ", registered", .run = run_fill, .variant = TM_IO_REGISTERED },
	};
	const size_t count = every_route ? ARRAY_SIZE(runners) : 2;
	double fio_ms;

	race(job->path.text, true, runners, count, job, &fio_ms);
	bench_row("ms", runners[1].wall_ms, "fio", fio_ms, "%s, cold: wall", job->name);
	bench_row("MiB", runners[1].cached_mib, "read", runners[0].cached_mib,
		  "%s, cold: left in the page cache", job->name);
	for (size_t i = 1; i < count; i++)
		print_rows(job, "cold", &runners[i], &runners[0]);
}

static void compare_warm(struct job *job)
{
	struct runner runners[] = { { .name = "read", .run = run_read },
				    { .name = "", .run = run_fill } };

	race(job->path.text, false, runners, ARRAY_SIZE(runners), job, NULL);
	print_rows(job, "warm", &runners[1], &runners[0]);
}

static void compare_allocating(struct job *job, bool cold)
{
	struct runner runners[] = {
		{ .name = "malloc, read", .run = run_read, .variant = true, .after = unload },
		{ .name = ", allocating", .run = run_load, .after = unload },
		{ .name = ", allocating, to f16",
		  .run = run_load,
		  .variant = TM_F16,
		  .after = unload },
	};

	race(job->path.text, cold, runners, ARRAY_SIZE(runners), job, NULL);
	for (size_t i = 1; i < ARRAY_SIZE(runners); i++)
		print_rows(job, cold ? "cold" : "warm", &runners[i], &runners[0]);
}

static void compare_saving(struct job *job)
{
	struct runner runners[] = { { .name = "write, fsync, rename", .run = run_write },
				    { .name = "", .run = run_save } };

	race(job->path.text, true, runners, ARRAY_SIZE(runners), job, NULL);
	print_rows(job, "save", &runners[1], &runners[0]);
}

static void bench_tensor(struct job *job)
{
	job->name = "1 GiB tensor";
	add_tensor(job, 16384, 32768 - 1);
	run_save(job, 0);
	find_offsets(job);
	compare_cold(job, true);
	compare_warm(job);
}

static void bench_model(struct job *job)
{
	job->name = "289 tensors, 400 MiB";
	add_model(job);
	save_unaligned(job);
	find_offsets(job);
	compare_cold(job, false);
	compare_allocating(job, true);
	compare_warm(job);
	compare_allocating(job, false);
	compare_saving(job);
}

static struct scratch scratch;

static void remove_files(void)
{
	scratch_remove(&scratch);
}

int main(int argc, char **argv)
{
	scratch_create(&scratch);
	atexit(remove_files);
	for (int i = 1; i < argc; i++) {
		struct job job = { .path = scratch_path(&scratch, "weights.safetensors") };

		bench_check(tm_allocator_create(NULL, &job.allocator), "allocator");
		(strcmp(argv[i], "model") ? bench_tensor : bench_model)(&job);
		while (job.count)
			tm_tensor_unref(job.tensors[--job.count]);
		tm_allocator_destroy(job.allocator);
		unlink(job.path.text);
	}
	return 0;
}
