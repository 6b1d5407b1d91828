// SPDX-License-Identifier: GPL-2.0-only
/* Reading and writing default memory, beside malloc's. It also runs without the module. */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/util.h"
#include "tests/bench/share/bytes.h"

struct job {
	char *data;
	size_t size;
};

static void write_all(void *context)
{
	const struct job *const job = context;

	memset(job->data, 7, job->size);
	bench_use(job->data);
}

static void read_all(void *context)
{
	const struct job *const job = context;

	bench_use(memchr(job->data, 1, job->size));
}

static void compare(size_t size)
{
	struct tm_tensor *const tensor = new_bytes(NULL, size, 0);
	struct job ours = { tm_tensor_mutable_data(tensor), size }, theirs = { malloc(size), size };
	struct bench_contender writes[] = { { write_all, &ours, 0 }, { write_all, &theirs, 0 } };
	struct bench_contender reads[] = { { read_all, &ours, 0 }, { read_all, &theirs, 0 } };

	bench_check(ours.data && theirs.data ? 0 : -1, "malloc");
	write_all(&ours);
	write_all(&theirs);
	bench_compare(writes, ARRAY_SIZE(writes), 0.7);
	bench_compare(reads, ARRAY_SIZE(reads), 0.7);
	bench_row("us", writes[0].ns / 1000, "malloc", writes[1].ns / 1000, "write %zu KiB",
		  size >> 10);
	bench_row("us", reads[0].ns / 1000, "malloc", reads[1].ns / 1000, "read %zu KiB",
		  size >> 10);
	free(theirs.data);
	tm_tensor_unref(tensor);
}

int main(void)
{
	compare(588 << 10);
	compare(6 << 20);
	compare(64 << 20);
	return 0;
}
