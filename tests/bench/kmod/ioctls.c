// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <linux/dma-heap.h>

#include <tests/bench/common/bench.h>
#include <tests/kmod/support/raw.h>

#define LARGEST (64 * MIB)

struct job {
	int fd; /* an arena, a heap or a device */
	uint8_t *bytes;
	size_t size;
	uint32_t handle;
};

static int checked(int result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
	return result;
}

#define MUST(call) checked(call, #call)

static void touch(uint8_t *bytes, size_t size)
{
	if (!bytes)
		err(EXIT_FAILURE, "mmap");
	for (size_t at = 0, page = PAGE; at < size; at += page)
		bytes[at] = 1;
	bench_use(bytes);
}

static void fresh_from_tm(void *context)
{
	const struct job *job = context;
	int dmabuf;

	MUST(raw_commit_blocks(job->fd, 0, job->size, job->bytes));
	dmabuf = MUST(raw_export(job->fd, 0, job->size, 0));
	touch(job->bytes, job->size);
	close(dmabuf);
	MUST(raw_decommit(job->fd, 0, job->size));
}

static void fresh_from_heap(void *context)
{
	const struct job *job = context;
	struct dma_heap_allocation_data buffer = { .len = job->size,
						   .fd_flags = O_RDWR | O_CLOEXEC };
	uint8_t *bytes;

	MUST(raw_call(job->fd, DMA_HEAP_IOCTL_ALLOC, &buffer));
	bytes = raw_mmap((int)buffer.fd, 0, job->size);
	touch(bytes, job->size);
	munmap(bytes, job->size);
	close((int)buffer.fd);
}

static void export_again(void *context)
{
	const struct job *job = context;

	close(MUST(raw_export(job->fd, 0, job->size, 0)));
	MUST(raw_reclaim(job->fd, 0, job->size, 0));
}

/* Leaves every export alive until the end, so that the arena's table grows. */
static void export_each_page(void *context)
{
	const struct job *job = context;

	for (size_t at = 0; at < job->size; at += PAGE)
		close(MUST(raw_export(job->fd, at, PAGE, 0)));
	MUST(raw_reclaim(job->fd, 0, job->size, TM_RECLAIM_DROP));
}

static void sync_last_page(void *context)
{
	const struct job *job = context;

	MUST(raw_device_sync(job->fd, job->handle, READ_WRITE, job->size - PAGE, PAGE));
	MUST(raw_device_sync(job->fd, job->handle, READ_WRITE | TM_SYNC_END, job->size - PAGE,
			     PAGE));
}

static int committed_arena(int tm, size_t size)
{
	int arena = MUST(raw_arena(tm, size, 0));

	MUST(raw_commit(arena, 0, size, NULL));
	return arena;
}

/* Prints the time of `run` on one job, beside that on another times `scale`. */
static void compare_jobs(void (*run)(void *), struct job job, struct job base, double scale,
			 const char *name, const char *base_name)
{
	struct bench_contender pair[] = { { run, &job, 0 }, { run, &base, 0 } };

	bench_compare(pair, COUNT_OF(pair), 1.5);
	bench_row("us", pair[0].ns / 1e3, base_name, scale * pair[1].ns / 1e3, "%s", name);
}

static void time_pages(int tm)
{
	const size_t sizes[] = { 4 << 10, 64 << 10, 588 << 10, 6 * MIB, LARGEST };
	struct job ours = { .fd = MUST(raw_arena(tm, LARGEST, 0)) };
	struct job heap = { .fd = open("/dev/dma_heap/system", O_RDONLY) };
	int arena;

	ours.bytes = raw_mmap(ours.fd, 0, LARGEST);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct bench_contender pair[] = { { fresh_from_tm, &ours, 0 },
						  { fresh_from_heap, &heap, 0 } };

		ours.size = heap.size = sizes[i];
		bench_compare(pair, COUNT_OF(pair), sizes[i] == LARGEST ? 3 : 1.5);
		bench_row("us", pair[0].ns / 1e3, "dma-heap", pair[1].ns / 1e3, "fresh, %zu KiB",
			  sizes[i] >> 10);
	}

	compare_jobs(export_again,
		     (struct job){ .fd = committed_arena(tm, LARGEST), .size = LARGEST },
		     (struct job){ .fd = committed_arena(tm, PAGE), .size = PAGE }, 1,
		     "export again and reclaim, 64 MiB", "the same, 4 KiB");
	arena = committed_arena(tm, 10000 * PAGE);
	compare_jobs(export_each_page, (struct job){ .fd = arena, .size = 10000 * PAGE },
		     (struct job){ .fd = arena, .size = 1000 * PAGE }, 10, "10,000 live exports",
		     "10 times 1,000");
}

static struct job bounced(int tm, size_t size)
{
	int device = MUST(raw_open_edu(tm, 0, 32));
	struct raw_mapping mapping;

	MUST(raw_map(device, committed_arena(tm, size), 0, size, 0, &mapping));
	if (!(mapping.properties & TM_MAPPING_BOUNCED))
		errx(EXIT_FAILURE, "DMA is not bounced");
	return (struct job){ .fd = device, .size = size, .handle = mapping.handle };
}

static void time_sync(int tm)
{
	struct job large = bounced(tm, LARGEST), small = bounced(tm, PAGE);

	compare_jobs(sync_last_page, large, small, 1, "bounced sync, 4 KiB of 64 MiB",
		     "4 KiB of 4 KiB");
	MUST(raw_unmap(large.fd, large.handle));
	MUST(raw_unmap(small.fd, small.handle));
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(EXIT_FAILURE, "usage: ioctls pages|sync");
	(strcmp(argv[1], "sync") ? time_pages : time_sync)(MUST(raw_open()));
	return 0;
}
