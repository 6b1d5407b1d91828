// SPDX-License-Identifier: GPL-2.0-only
/* The allocator's calls beside glibc's. SUITE=alloc has plain malloc and free. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <libtm/allocator.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"

struct job {
	struct tm_allocator *allocator;
	size_t size;
};

static void *used(void *block)
{
	bench_check(block ? 0 : -1, "allocating");
	bench_use(block);
	return block;
}

static void *written(void *block, size_t size)
{
	return used(memset(used(block), 1, size));
}

static void tm_aligned(void *context)
{
	const struct job *const job = context;

	tm_allocator_free(job->allocator,
			  used(tm_allocator_malloc_aligned(job->allocator, job->size, 4096, 0)));
}

static void libc_aligned(void *context)
{
	const struct job *const job = context;

	free(used(memalign(4096, job->size)));
}

static void tm_calloc(void *context)
{
	const struct job *const job = context;

	tm_allocator_free(job->allocator,
			  written(tm_allocator_calloc(job->allocator, 1, job->size), job->size));
}

static void libc_calloc(void *context)
{
	const struct job *const job = context;

	free(written(calloc(1, job->size), job->size));
}

static void tm_rows(void *context)
{
	const struct job *const job = context;
	size_t pitch;

	tm_allocator_free(job->allocator,
			  used(tm_allocator_malloc_2d(job->allocator, 100, job->size / 400 + 1,
						      TM_F32, &pitch)));
}

static void libc_rows(void *context)
{
	const struct job *const job = context;

	free(used(memalign(64, 448 * (job->size / 400 + 1))));
}

static void tm_grow(void *context)
{
	const struct job *const job = context;
	void *block = NULL;

	for (size_t size = 64; size <= job->size; size += size / 2)
		block = used(tm_allocator_realloc(job->allocator, block, size));
	tm_allocator_free(job->allocator, block);
}

static void libc_grow(void *context)
{
	const struct job *const job = context;
	void *block = NULL;

	for (size_t size = 64; size <= job->size; size += size / 2)
		block = used(realloc(block, size));
	free(block);
}

static void first_block_of_tm(void *context)
{
	const struct job *const job = context;
	struct tm_allocator *allocator;

	bench_check(tm_allocator_create(NULL, &allocator), "create");
	tm_allocator_free(allocator, written(tm_allocator_malloc(allocator, job->size), job->size));
	tm_allocator_destroy(allocator);
}

static void first_block_by_hand(void *context)
{
	const struct job *const job = context;
	const int fd = memfd_create("block", MFD_CLOEXEC);
	void *block;

	bench_check(ftruncate(fd, (off_t)job->size), "memfd");
	block = mmap(NULL, job->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	bench_check(block == MAP_FAILED ? -1 : 0, "mmap");
	munmap(written(block, job->size), job->size);
	close(fd);
}

int main(void)
{
	static const struct {
		const char *name, *peer;
		void (*ours)(void *), (*theirs)(void *);
	} cases[] = {
		{ "page-aligned malloc and free", "memalign", tm_aligned, libc_aligned },
		{ "calloc, fill and free", "calloc", tm_calloc, libc_calloc },
		{ "2-D malloc and free", "memalign", tm_rows, libc_rows },
		{ "realloc by halves up", "realloc", tm_grow, libc_grow },
		{ "new allocator, first block, destroy", "memfd and mmap", first_block_of_tm,
		  first_block_by_hand },
	};
	static const size_t sizes[] = { 700, 300000, 20000000 };
	struct job job = { 0 };

	bench_check(tm_allocator_create(NULL, &job.allocator), "create");
	for (size_t i = 0; i < ARRAY_SIZE(cases) * ARRAY_SIZE(sizes); i++) {
		const size_t row = i / ARRAY_SIZE(sizes);
		struct bench_contender timed[] = { { cases[row].ours, &job, 0 },
						   { cases[row].theirs, &job, 0 } };

		job.size = sizes[i % ARRAY_SIZE(sizes)];
		bench_compare(timed, ARRAY_SIZE(timed), 0.1);
		bench_row("ns", timed[0].ns, cases[row].peer, timed[1].ns, "%s, %zu bytes",
			  cases[row].name, job.size);
	}
	tm_allocator_destroy(job.allocator);
	return 0;
}
