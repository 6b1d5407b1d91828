// SPDX-License-Identifier: MIT
/* Arenas in a memfd, for machines without the module. udmabuf makes their dma-bufs. */
#include <fcntl.h>
#include <linux/mman.h>
#include <linux/udmabuf.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "libtm/base/error.h"
#include "libtm/base/thread.h"
#include "libtm/memory/arena.h"
#include "libtm/memory/dmabuf.h"
#include "libtm/memory/node.h"

#define UDMABUF_PATH "/dev/udmabuf"
#define BYTES_PER_THREAD (8 << 20)

static int open_arena(struct tmi_arena *arena, const struct tm_allocator_opts *opts)
{
	int err = tmi_arena_refuse_module_opts(opts, "memfd");

	if (err)
		return err;
	if (opts->flags & TM_MEMORY_CONTIGUOUS)
		return tmi_fail(ENOTSUP, "the memfd backend cannot give contiguous memory: "
					 "use the tm or the dma-heap backend");
	arena->fd = memfd_create("tm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* udmabuf insists on the seal. */
	if (arena->fd < 0 || fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return tmi_fail_errno("cannot make a memfd");
	err = tmi_window_map(arena->base, arena->size, PROT_READ | PROT_WRITE, arena->fd, 0);
	if (err)
		return err;
	/* A core dump would fault in the whole reservation. */
	madvise(arena->base, arena->size, MADV_DONTDUMP);
	arena->capabilities = TM_CAN_PIN;
	if (!faccessat(AT_FDCWD, UDMABUF_PATH, R_OK | W_OK, AT_EACCESS)) {
		arena->capabilities |= TM_CAN_EXPORT;
		/* udmabuf's kernel mapping misreads huge pages. */
		madvise(arena->base, arena->size, MADV_NOHUGEPAGE);
	} else if (errno == ENOMEM) {
		return tmi_fail_errno("cannot look for " UDMABUF_PATH);
	}
	return 0;
}

static int decommit(struct tmi_arena *arena, size_t offset, size_t size)
{
	if (fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		      (off_t)size))
		return tmi_fail_errno("cannot decommit %zu bytes", size);
	return 0;
}

struct prefetch {
	const struct tmi_arena *arena;
	size_t huge, end;
	_Atomic size_t next;
};

/*
 * Most systems give a memfd no huge pages unless it asks in this way, which needs Linux 6.1 and
 * one page to be there. A refusal only costs speed.
 */
static void prefetch_pages(void *argument, size_t thread)
{
	struct prefetch *const job = argument;
	bool collapse = !(job->arena->capabilities & TM_CAN_EXPORT);

	(void)thread;
	for (size_t at; (at = atomic_fetch_add(&job->next, job->huge)) < job->end;) {
		char *const start = job->arena->base + at;

		collapse = collapse && !fallocate(job->arena->fd, 0, (off_t)at, 1) &&
			   !madvise(start, job->huge, MADV_COLLAPSE);
		if (!collapse && madvise(start, job->huge, MADV_POPULATE_WRITE))
			return;
	}
}

/* No sooner than it must, or mlockall() would give the whole reserve pages. */
static int grow_file(struct tmi_arena *arena, size_t size)
{
	struct rlimit limit;

	if (size <= arena->file_size)
		return 0;
	if (getrlimit(RLIMIT_FSIZE, &limit))
		return tmi_fail_errno("cannot read the limit on a file's size");
	/* The kernel would answer with SIGXFSZ. */
	if (size > limit.rlim_cur)
		return tmi_fail(ENOMEM, "a memfd of %zu bytes would pass ulimit -f", size);
	if (ftruncate(arena->fd, (off_t)size))
		return tmi_fail_errno("cannot grow a memfd to %zu bytes", size);
	arena->file_size = size;
	return 0;
}

/* Through the mapping, so that the pages obey its advice and are entered in the page tables. */
static int commit(struct tmi_arena *arena, size_t offset, size_t size)
{
	const size_t page = (size_t)getpagesize(), huge = page * page / 8;
	struct prefetch job = { arena, huge, (size_t)align_down(offset + size, huge),
				(size_t)align_up(offset, huge) };
	int error = grow_file(arena, offset + size);

	if (error)
		return error;
	tmi_threads_share(prefetch_pages, &job,
			  tmi_threads_for_cpus(MIN(tmi_bulk_threads, size / BYTES_PER_THREAD)));
	/* Pages come quicker in one call than fault by fault, but heed no advice. */
	if (!(arena->capabilities & TM_CAN_EXPORT))
		fallocate(arena->fd, 0, (off_t)offset, (off_t)size);
	if (!madvise(arena->base + offset, size, MADV_POPULATE_WRITE))
		return 0;
	/* Before Linux 5.14 there is no such advice, and pages come when they are touched. */
	if (errno == EINVAL)
		return 0;
	error = errno == EFAULT ? ENOMEM : errno;
	decommit(arena, offset, size);
	return tmi_fail(error, "the kernel would not commit %zu bytes: %m", size);
}

static int create_udmabuf(const struct tmi_arena *arena, const struct tmi_share *share)
{
	struct udmabuf_create request = {
		.memfd = (uint32_t)arena->fd,
		.flags = UDMABUF_FLAGS_CLOEXEC,
		.offset = share->offset,
		.size = share->size,
	};
	const int node = open(UDMABUF_PATH, O_RDWR | O_CLOEXEC);
	int fd;

	if (node < 0)
		return tmi_fail_errno("cannot open " UDMABUF_PATH);
	fd = tmi_ioctl(node, UDMABUF_CREATE, &request);
	close(node);
	if (fd == -EINVAL)
		return tmi_fail(EINVAL,
				"udmabuf refuses %zu bytes: raise its size_limit_mb, or load tm",
				share->size);
	return fd < 0 ? tmi_fail(-fd, "cannot export %zu bytes: %m", share->size) : fd;
}

static int export(struct tmi_arena *arena, struct tmi_share *share, enum tm_access access,
		  struct tmi_blob blob)
{
	int held = share->fd, fd;

	(void)access;
	(void)blob;
	if (held < 0)
		held = create_udmabuf(arena, share);
	if (held < 0)
		return held;
	fd = tmi_dmabuf_dup(held);
	if (fd >= 0)
		share->fd = held;
	else if (share->fd < 0)
		close(held);
	return fd;
}

/* Nothing says when an importer has let go, so it keeps the old pages and we take new ones. */
static int reclaim(struct tmi_arena *arena, struct tmi_share *share)
{
	if (decommit(arena, share->offset, share->size) ||
	    commit(arena, share->offset, share->size))
		return -EBUSY;
	close(share->fd);
	share->fd = -1;
	return 0;
}

const struct tmi_backend tmi_backend_memfd = {
	.id = TM_BACKEND_MEMFD,
	.open = open_arena,
	.commit = commit,
	.decommit = decommit,
	.export = export,
	.reclaim = reclaim,
};
