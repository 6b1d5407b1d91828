// SPDX-License-Identifier: GPL-2.0-only
/*
 * Getting 6 MiB of contiguous memory, with a pointer to it, and giving it back. Only the debug
 * kernel has a CMA heap, and its checks slow every system call, the heap's most of all.
 */
/* Guest: --kernel debug */
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libtm/base/util.h"
#include "tests/bench/share/bytes.h"

#define SIZE ((size_t)6 << 20)

struct job {
	const char *label;
	uint64_t flags;
	struct tm_allocator *pool;
};

static void with_tm(void *context)
{
	const struct job *const job = context;
	struct tm_tensor *const tensor = new_bytes(job->pool, SIZE, job->flags);
	void *data;
	int fd;

	if (job->flags & TM_TENSOR_SHAREABLE) {
		bench_check(tm_tensor_export(tensor, TM_READ_WRITE, &fd, NULL), "export");
		close(fd);
	}
	data = tm_tensor_mutable_data(tensor);
	bench_check(data ? 0 : -1, "data");
	*(volatile char *)data = 1;
	tm_tensor_unref(tensor);
}

static void with_heap(void *context)
{
	struct dma_heap_allocation_data request = { .len = SIZE, .fd_flags = O_RDWR };
	void *data;

	bench_check(ioctl(*(const int *)context, DMA_HEAP_IOCTL_ALLOC, &request), "dma-heap");
	data = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, (int)request.fd, 0);
	bench_check(data == MAP_FAILED ? -1 : 0, "mmap");
	*(volatile char *)data = 1;
	munmap(data, SIZE);
	close((int)request.fd);
}

static int open_cma_heap(void)
{
	struct tm_heap_info **heaps;
	char path[300] = "";

	bench_check(tm_system_heaps(&heaps), "finding a CMA heap");
	for (size_t i = 0; heaps[i] && !*path; i++)
		if (heaps[i]->flags & TM_MEMORY_CONTIGUOUS)
			snprintf(path, sizeof(path), "/dev/dma_heap/%s", heaps[i]->name);
	free(heaps);
	return open(path, O_RDONLY);
}

int main(void)
{
	const TM_OPTS(tm_allocator_opts, opts, .flags = TM_MEMORY_CONTIGUOUS, .reserve = 2 * SIZE);
	struct job jobs[] = {
		{ "", 0, NULL },
		{ ", exported without zeroing", TM_TENSOR_SHAREABLE | TM_TENSOR_KEEP_OLD_DATA,
		  NULL },
		{ ", zeroed and exported", TM_TENSOR_SHAREABLE, NULL },
	};
	int heap = open_cma_heap();
	struct bench_contender timed[1 + ARRAY_SIZE(jobs)] = { { with_heap, &heap, 0 } };

	bench_check(heap, "opening the CMA heap");
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		bench_check(tm_allocator_create(&opts, &jobs[i].pool), "create");
		with_tm(&jobs[i]);
		timed[1 + i] = (struct bench_contender){ with_tm, &jobs[i], 0 };
	}
	bench_compare(timed, ARRAY_SIZE(timed), 2);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		bench_row("us", timed[1 + i].ns / 1000, "CMA heap", timed[0].ns / 1000,
			  "warm contiguous 6 MiB%s (debug kernel)", jobs[i].label);
		tm_allocator_destroy(jobs[i].pool);
	}
	return 0;
}
