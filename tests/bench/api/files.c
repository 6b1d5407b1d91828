// SPDX-License-Identifier: GPL-2.0-only
/* Ranges of a cached file, small ones above all, beside pread() and pwrite(). */
#include <stdlib.h>
#include <unistd.h>

#include <libtm/tm.h>

#include "tests/bench/common/bench.h"
#include "tests/common/scratch.h"

#define FILE_SIZE (16 << 20)

struct job {
	struct tm_file *file;
	struct tm_file_range range;
	void *data;
	int fd;
};

static void read_range(void *context)
{
	const struct job *const job = context;

	bench_check(tm_file_read(job->file, &job->range, 1, NULL, NULL), "read");
}

static void read_plainly(void *context)
{
	const struct job *const job = context;

	bench_check(pread(job->fd, job->data, (size_t)job->range.size, 0), "pread");
}

static void write_range(void *context)
{
	const struct job *const job = context;

	bench_check(tm_file_write(job->file, &job->range, 1, NULL, NULL), "write");
}

static void write_plainly(void *context)
{
	const struct job *const job = context;

	bench_check(pwrite(job->fd, job->data, (size_t)job->range.size, 0), "pwrite");
}

static void compare(struct job *job, size_t size, bool write)
{
	struct bench_contender contenders[] = { { write ? write_range : read_range, job, 0 },
						{ write ? write_plainly : read_plainly, job, 0 } };

	job->range.size = size;
	bench_compare(contenders, 2, 0.3);
	bench_row("ns", contenders[0].ns, write ? "pwrite" : "pread", contenders[1].ns,
		  "file: %s %zu KiB, cached", write ? "write" : "read", size >> 10);
}

int main(void)
{
	uint8_t *const bytes = random_bytes(FILE_SIZE, 1);
	struct job job = { 0 };
	struct scratch scratch;
	struct tm_desc desc;

	scratch_create(&scratch);
	write_file(scratch_path(&scratch, "data").text, bytes, FILE_SIZE);
	bench_check(tm_file_open(scratch_path(&scratch, "data").text, TM_FILE_UPDATE, &job.file),
		    "open");
	scratch_remove(&scratch);
	bench_check(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(FILE_SIZE)), "shape");
	bench_check(tm_tensor_create(&desc, NULL, &job.range.tensor), "create");
	job.data = tm_tensor_mutable_data(job.range.tensor);
	job.fd = tm_file_fd(job.file);
	for (size_t size = 4 << 10; size <= FILE_SIZE; size *= 8)
		compare(&job, size, false);
	compare(&job, 64 << 10, true);
	tm_tensor_unref(job.range.tensor);
	tm_file_close(job.file);
	free(bytes);
	return 0;
}
