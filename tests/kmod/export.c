// SPDX-License-Identifier: GPL-2.0-only
#include <linux/dma-buf.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "support/test.h"

static ino_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

static int export_with_blob(int arena, uint32_t flags, const void *blob, uint32_t size)
{
	struct tm_ioc_export arg = ARG(export, .flags = flags, .size = PAGE,
				       .blob = USER_POINTER(blob), .blob_size = size);

	return raw_call(arena, TM_IOC_EXPORT, &arg) ?: arg.fd;
}

static struct tm_ioc_buf_info describe(int tm, int fd, void *blob, uint32_t room)
{
	struct tm_ioc_buf_info info =
		ARG(buf_info, .fd = fd, .blob = USER_POINTER(blob), .blob_size = room);

	if (raw_call(tm, TM_IOC_BUF_INFO, &info))
		abort();
	return info;
}

TEST_F(kmod, an_export_is_its_range_and_no_more)
{
	BUFFER(buffer, .size = 4 * MIB);
	OPENED(dmabuf, raw_export(buffer.arena, PAGE, 3 * MIB, 0));
	uint8_t *whole = raw_mmap(dmabuf, 0, 3 * MIB), *part = raw_mmap(dmabuf, 2 * MIB, PAGE);

	ASSERT_TRUE(whole && part);
	EXPECT_EQ(3 * MIB, (size_t)lseek(dmabuf, 0, SEEK_END));
	EXPECT_EQ(FD_CLOEXEC, fcntl(dmabuf, F_GETFD));
	fill_pattern(whole, 3 * MIB, 1);
	EXPECT_TRUE(has_pattern(buffer.bytes + PAGE, 3 * MIB, 1));
	EXPECT_EQ(0, memcmp(part, whole + 2 * MIB, PAGE));
	EXPECT_TRUE(is_all(buffer.bytes, PAGE, 0));
	EXPECT_EQ(-EFAULT, read_direct(whole, PAGE, 2));
}

TEST_F(kmod, one_range_is_one_dmabuf_and_overlaps_are_refused)
{
	BUFFER(buffer, .size = 8 * PAGE);
	OPENED(first, raw_export(buffer.arena, 2 * PAGE, 3 * PAGE, 0));
	OPENED(second, raw_export(buffer.arena, 2 * PAGE, 3 * PAGE, 0));

	EXPECT_NE(first, second);
	EXPECT_EQ(inode_of(first), inode_of(second));
	EXPECT_EQ(-EBUSY, raw_export(buffer.arena, 0, 3 * PAGE, 0));
	EXPECT_EQ(-EBUSY, raw_export(buffer.arena, 3 * PAGE, PAGE, 0));
	EXPECT_EQ(-EBUSY, raw_export(buffer.arena, 4 * PAGE, PAGE, TM_EXPORT_READ_ONLY));
	EXPECT_EQ(-EBUSY, raw_export(buffer.arena, 0, 8 * PAGE, 0));
	EXPECT_EQ(-EBUSY, raw_decommit(buffer.arena, 0, 3 * PAGE));
	EXPECT_LE(0, raw_export(buffer.arena, 0, 2 * PAGE, 0));
	EXPECT_LE(0, raw_export(buffer.arena, 5 * PAGE, PAGE, 0));
	ASSERT_EQ(0, raw_decommit(buffer.arena, 7 * PAGE, PAGE));
	EXPECT_EQ(-ENXIO, raw_export(buffer.arena, 6 * PAGE, 2 * PAGE, 0));
	EXPECT_EQ(3, HELD(exports));
}

TEST_F(kmod, an_idle_export_yields_to_any_overlap)
{
	enum {
		PAGES = 5
	};
	BUFFER(buffer, .size = PAGES * PAGE);

	for (size_t first = 0; first < PAGES; first++) {
		for (size_t end = first + 1; end <= PAGES; end++) {
			close(raw_export(buffer.arena, PAGE, 3 * PAGE, 0));
			ASSERT_EQ(0, raw_reclaim(buffer.arena, PAGE, 3 * PAGE, 0));
			OPENED(dmabuf,
			       raw_export(buffer.arena, first * PAGE, (end - first) * PAGE, 0));

			EXPECT_EQ((end - first) * PAGE, (size_t)lseek(dmabuf, 0, SEEK_END));
			EXPECT_EQ(end == 1 || first == 4 ? 2U : 1U, HELD(exports));
			close(dmabuf);
			ASSERT_EQ(0, raw_reclaim(buffer.arena, 0, PAGES * PAGE, TM_RECLAIM_DROP));
			ASSERT_EQ(0, HELD(exports));
		}
	}
	close(raw_export(buffer.arena, 0, 3 * PAGE, 0));
	ASSERT_EQ(0, raw_reclaim(buffer.arena, 0, PAGE, 0));
	EXPECT_EQ(0, raw_decommit(buffer.arena, PAGE, PAGE));
	EXPECT_EQ(0, HELD(exports));
	EXPECT_EQ((PAGES - 1) * PAGE, HELD(bytes));
}

TEST_F(kmod, reclaim_sees_every_kind_of_holder)
{
	BUFFER(buffer, .size = PAGE);
	OPENED(dmabuf, raw_export(buffer.arena, 0, PAGE, 0));
	ino_t inode = inode_of(dmabuf);
	uint8_t *bytes = raw_mmap(dmabuf, 0, PAGE);

	close(dmabuf);
	EXPECT_EQ(-EBUSY, raw_reclaim(buffer.arena, 0, PAGE, 0));
	munmap(bytes, PAGE);
	EXPECT_EQ(0, raw_reclaim(buffer.arena, 0, PAGE, 0));

	dmabuf = raw_export(buffer.arena, 0, PAGE, TM_EXPORT_READ_ONLY);
	EXPECT_EQ(-EBUSY, raw_reclaim(buffer.arena, 0, PAGE, TM_RECLAIM_DROP));
	close(dmabuf);

	OPENED(gpu, gpu_open());

	dmabuf = raw_export(buffer.arena, 0, PAGE, 0);
	EXPECT_EQ(inode, inode_of(dmabuf));
	ASSERT_LT(0, gpu_import(gpu, dmabuf));
	close(dmabuf);
	EXPECT_EQ(-EBUSY, raw_reclaim(buffer.arena, 0, PAGE, 0));
	close(gpu);
	EXPECT_EQ(0, raw_reclaim(buffer.arena, 0, PAGE, 0));
}

TEST_F(kmod, a_holder_keeps_its_pages_and_their_charge)
{
	BUFFER(buffer, .size = 2 * MIB);
	OPENED(dmabuf, raw_export(buffer.arena, 0, MIB, 0));

	fill_pattern(buffer.bytes, MIB, 3);
	ASSERT_EQ(0, raw_decommit(buffer.arena, 0, 2 * MIB));
	ASSERT_EQ(0, raw_commit(buffer.arena, 0, MIB, NULL));
	EXPECT_TRUE(is_all(buffer.bytes, MIB, 0));
	EXPECT_EQ(2 * MIB, HELD(bytes));
	raw_buffer_destroy(&buffer);
	EXPECT_EQ(0, HELD(arenas));
	EXPECT_EQ(MIB, HELD(bytes));
	EXPECT_EQ(MIB, HELD(orphaned_bytes));
	EXPECT_TRUE(has_pattern(raw_mmap(dmabuf, 0, MIB), MIB, 3));

	close(self->tm);
	EXPECT_EQ(-1, syscall(SYS_delete_module, "tm", O_NONBLOCK));
	EXPECT_EQ(EWOULDBLOCK, errno);
}

TEST_F(kmod, a_blob_travels_with_the_fd_until_reclaim)
{
	BUFFER(buffer, .size = PAGE);
	uint8_t blob[TM_IOC_BLOB_MAX + 1], copy[sizeof(blob)] = {};
	OPENED(stranger, raw_open());

	fill_pattern(blob, sizeof(blob), 4);
	EXPECT_EQ(-E2BIG, export_with_blob(buffer.arena, 0, blob, sizeof(blob)));
	OPENED(dmabuf, export_with_blob(buffer.arena, 0, blob, TM_IOC_BLOB_MAX));
	OPENED(twin, export_with_blob(buffer.arena, TM_EXPORT_READ_ONLY, NULL, 0));

	EXPECT_EQ(TM_IOC_BLOB_MAX, describe(stranger, dmabuf, copy, 10).blob_size);
	EXPECT_TRUE(has_pattern(copy, 10, 4) && !copy[10]);
	EXPECT_EQ(TM_BUF_OURS | TM_BUF_READ_ONLY,
		  describe(stranger, twin, copy, sizeof(copy)).flags);
	EXPECT_TRUE(has_pattern(copy, TM_IOC_BLOB_MAX, 4) && !copy[TM_IOC_BLOB_MAX]);

	close(export_with_blob(buffer.arena, 0, "new", 4));
	EXPECT_EQ(4, describe(stranger, twin, copy, sizeof(copy)).blob_size);
	EXPECT_STREQ("new", (char *)copy);
	close(dmabuf);
	close(twin);
	ASSERT_EQ(0, raw_reclaim(buffer.arena, 0, PAGE, 0));
	EXPECT_EQ(0, describe(stranger, raw_export(buffer.arena, 0, PAGE, 0), NULL, 0).blob_size);
}

TEST_F(kmod, a_foreign_dmabuf_is_described_and_synced)
{
	OPENED(dmabuf, gpu_export_new(gpu_open(), 3));
	struct tm_ioc_buf_info info = describe(self->tm, dmabuf, NULL, 100);

	EXPECT_EQ(0, info.flags);
	EXPECT_EQ(0, info.blob_size);
	EXPECT_EQ(3 * PAGE, info.size);
	for (uint32_t access = TM_SYNC_READ; access <= READ_WRITE; access++) {
		EXPECT_EQ(0, raw_cpu_sync(self->tm, dmabuf, access, 5, 100));
		EXPECT_EQ(0, raw_cpu_sync(self->tm, dmabuf, access | TM_SYNC_END, 5, 100));
	}
}

static void ignore(int number)
{
	(void)number;
}

TEST_F(kmod, cpu_access_waits_for_fences_on_either_twin)
{
	const uint32_t try_read = TM_SYNC_READ | TM_SYNC_NO_WAIT;
	BUFFER(buffer, .size = 3 * PAGE);
	OPENED(dmabuf, raw_export(buffer.arena, PAGE, PAGE, 0));
	OPENED(twin, raw_export(buffer.arena, PAGE, PAGE, TM_EXPORT_READ_ONLY));
	OPENED(gpu, gpu_open());
	OPENED(handle, gpu_import(gpu, dmabuf));
	OPENED(fence, gpu_add_fence(gpu, handle, false));

	EXPECT_EQ(0, raw_cpu_sync(self->tm, dmabuf, try_read, 0, 1));
	EXPECT_EQ(-EAGAIN, raw_cpu_sync(self->tm, dmabuf, TM_SYNC_WRITE | TM_SYNC_NO_WAIT, 0, 1));
	ASSERT_EQ(0, gpu_signal(gpu, fence));

	fence = gpu_add_fence(gpu, handle, true);
	EXPECT_EQ(-EAGAIN, raw_cpu_sync(self->tm, twin, try_read, 0, 1));
	EXPECT_EQ(-EAGAIN, raw_cpu_sync(buffer.arena, 0, try_read, 0, 3 * PAGE));
	EXPECT_EQ(0, raw_cpu_sync(buffer.arena, 0, try_read, 0, PAGE));
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	ualarm(50000, 50000);
	EXPECT_EQ(-EINTR, raw_cpu_sync(self->tm, dmabuf, TM_SYNC_READ, 0, 1));
	ualarm(0, 0);
	ASSERT_EQ(0, gpu_signal(gpu, fence));
	EXPECT_EQ(0, raw_cpu_sync(buffer.arena, 0, READ_WRITE, 0, 3 * PAGE));
	EXPECT_EQ(0, raw_cpu_sync(buffer.arena, 0, READ_WRITE | TM_SYNC_END, 0, 3 * PAGE));
}

/* Under bounced DMA both importers have a stale copy, which must not come back. */
TEST_F(kmod, a_camera_frame_survives_syncs_and_other_importers)
{
	const char *const cameras[] = { "TM_TEST_CAMERA", "TM_TEST_CAMERA_CONTIG" };

	for (uint32_t contiguous = 0; contiguous < COUNT_OF(cameras); contiguous++) {
		size_t size;
		OPENED(camera, camera_open(cameras[contiguous], &size));
		OPENED(gpu, gpu_open());
		BUFFER(frame, .size = (size + PAGE - 1) / PAGE * PAGE, .flags = contiguous,
		       .address_bits = 32);
		OPENED(dmabuf, raw_export(frame.arena, 0, frame.size, 0));
		struct dma_buf_sync sync = { DMA_BUF_SYNC_START | DMA_BUF_SYNC_RW };
		uint8_t *copy = malloc(size);

		ASSERT_LT(0, gpu_import(gpu, dmabuf));
		ASSERT_EQ(0, camera_capture(camera, dmabuf));
		memcpy(copy, frame.bytes, size);
		EXPECT_FALSE(is_all(copy + size - CAMERA_WIDTH, CAMERA_WIDTH, 0));
		ASSERT_EQ(0, raw_call(dmabuf, DMA_BUF_IOCTL_SYNC, &sync));
		EXPECT_EQ(0, memcmp(copy, frame.bytes, size));

		fill_pattern(frame.bytes, size, 5);
		ASSERT_EQ(0, raw_cpu_sync(self->tm, dmabuf, TM_SYNC_READ, 100, 2 * PAGE));
		sync.flags |= DMA_BUF_SYNC_END;
		ASSERT_EQ(0, raw_call(dmabuf, DMA_BUF_IOCTL_SYNC, &sync));
		EXPECT_TRUE(has_pattern(frame.bytes, size, 5));

		fill_pattern(frame.bytes, size, 6);
		close(camera);
		close(gpu);
		EXPECT_TRUE(has_pattern(frame.bytes, size, 6));
		free(copy);
	}
}

TEST_F(kmod, a_failed_export_leaves_the_fd_field_alone)
{
	OPENED(arena, raw_arena(self->tm, PAGE, 0));
	struct tm_ioc_export arg = ARG(export, .size = PAGE, .fd = -7);

	EXPECT_EQ(-ENXIO, raw_call(arena, TM_IOC_EXPORT, &arg));
	EXPECT_EQ(-7, arg.fd);
}

TEST_F(kmod, running_out_of_fds_leaves_nothing)
{
	BUFFER(buffer, .size = PAGE);
	int spare = lowest_free_fd();

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ spare, spare }));
	EXPECT_EQ(-EMFILE, raw_export(buffer.arena, 0, PAGE, 0));
	EXPECT_EQ(-EMFILE, raw_arena(self->tm, PAGE, TM_ARENA_CONTIGUOUS));
	EXPECT_EQ(-EMFILE, raw_open_edu(self->tm, 0, 32));
	EXPECT_EQ(0, HELD(exports) + HELD(devices));
	EXPECT_EQ(PAGE, HELD(bytes));
}

TEST_F(kmod, many_cycles_change_no_counter)
{
	OPENED(arena, raw_arena(self->tm, GIB, 0));
	int fds = lowest_free_fd();

	for (uint64_t round = 0; round < (guest_is_checked() ? 200 : 10000); round++) {
		ASSERT_EQ(0, raw_commit(arena, round * PAGE, PAGE, NULL));
		ASSERT_EQ(0, close(raw_export(arena, round * PAGE, PAGE, round % 2)));
		ASSERT_EQ(0, raw_reclaim(arena, round * PAGE, PAGE, round % 3 % 2));
		ASSERT_EQ(0, raw_decommit(arena, round * PAGE, PAGE));
	}
	EXPECT_EQ(fds, lowest_free_fd());
	EXPECT_EQ(0, HELD(bytes) + HELD(exports) + HELD(orphaned_bytes));
}

TEST_HARNESS_MAIN
