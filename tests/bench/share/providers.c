// SPDX-License-Identifier: GPL-2.0-only
/* Allocate, export, touch every page and free: libtm beside the kernel's two providers. */
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <libtm/tm.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"

struct job {
	size_t size;
	struct tm_allocator *allocator;
	uint32_t flags;
	int node;
};

static void touch(char *data, size_t size)
{
	for (size_t at = 0; at < size; at += 4096)
		data[at] = 1;
	bench_use(data);
}

static void with_tm(void *context)
{
	const struct job *const job = context;
	char *const data = tm_allocator_malloc_aligned(job->allocator, job->size, 0,
						       TM_BLOCK_SHAREABLE | job->flags);
	int fd = -1;

	bench_check(data ? tm_allocator_export(job->allocator, data, TM_READ_WRITE, &fd, NULL) : -1,
		    "tm");
	touch(data, job->size);
	close(fd);
	bench_check(tm_allocator_free(job->allocator, data), "free");
}

static void map_touch_close(int fd, size_t size)
{
	char *const data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	bench_check(data == MAP_FAILED ? -1 : 0, "mmap");
	touch(data, size);
	munmap(data, size);
	close(fd);
}

static void with_heap(void *context)
{
	const struct job *const job = context;
	struct dma_heap_allocation_data request = { .len = job->size, .fd_flags = O_RDWR };

	bench_check(ioctl(job->node, DMA_HEAP_IOCTL_ALLOC, &request), "dma-heap");
	map_touch_close((int)request.fd, job->size);
}

static void with_udmabuf(void *context)
{
	const struct job *const job = context;
	const int memfd = memfd_create("peer", MFD_ALLOW_SEALING);
	struct udmabuf_create request = { .memfd = (uint32_t)memfd, .size = job->size };
	int fd;

	bench_check(ftruncate(memfd, (off_t)job->size) | fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK),
		    "memfd");
	fd = ioctl(job->node, UDMABUF_CREATE, &request);
	bench_check(fd, "udmabuf");
	map_touch_close(fd, job->size);
	close(memfd);
}

static void compare(size_t size, const char *label, int heap, int udmabuf)
{
	static const char *const ways[] = { "fresh from the kernel", "recycled with zeroing",
					    "recycled without zeroing" };
	const TM_OPTS(tm_allocator_opts, keep_nothing, .backend = TM_BACKEND_TM, .cache_limit = 1);
	const TM_OPTS(tm_allocator_opts, usual, .backend = TM_BACKEND_TM);
	struct job jobs[] = { { size, NULL, 0, -1 },
			      { size, NULL, 0, -1 },
			      { size, NULL, TM_BLOCK_KEEP_OLD_DATA, -1 },
			      { size, NULL, 0, heap },
			      { size, NULL, 0, udmabuf } };
	struct bench_contender timed[] = { { with_tm, &jobs[0], 0 },
					   { with_tm, &jobs[1], 0 },
					   { with_tm, &jobs[2], 0 },
					   { with_heap, &jobs[3], 0 },
					   { with_udmabuf, &jobs[4], 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		bench_check(tm_allocator_create(i ? &usual : &keep_nothing, &jobs[i].allocator),
			    "create");
	bench_compare(timed, ARRAY_SIZE(timed), 2);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		bench_row("us", timed[i].ns / 1000, "dma-heap", timed[3].ns / 1000, "%s, %s", label,
			  ways[i]);
		bench_row("us", timed[i].ns / 1000, "udmabuf", timed[4].ns / 1000, "%s, %s", label,
			  ways[i]);
		tm_allocator_destroy(jobs[i].allocator);
	}
}

int main(void)
{
	const int heap = open("/dev/dma_heap/system", O_RDONLY);
	const int udmabuf = open("/dev/udmabuf", O_RDWR);

	bench_check(heap | udmabuf, "opening the peers");
	compare(4 << 10, "4 KiB", heap, udmabuf);
	compare(588 << 10, "588 KiB", heap, udmabuf);
	compare(6 << 20, "6 MiB", heap, udmabuf);
	compare(64 << 20, "64 MiB", heap, udmabuf);
	return 0;
}
