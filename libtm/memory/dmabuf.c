// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libtm/base/error.h"
#include "libtm/memory/dmabuf.h"
#include "libtm/memory/node.h"
#include "uapi/tm.h"

/* One call answers everything, where the module is there to ask. */
static bool ask_module(int fd, struct tmi_dmabuf_info *out)
{
	struct tm_ioc_buf_info info = { .struct_size = sizeof(info), .fd = fd };
	const int node = tmi_node_fd();

	if (node < 0 || tmi_ioctl(node, TM_IOC_BUF_INFO, &info))
		return false;
	*out = (struct tmi_dmabuf_info){
		.size = info.size,
		.writable = !(info.flags & TM_BUF_READ_ONLY),
		.scattered = info.flags & TM_BUF_OURS && !(info.flags & TM_BUF_CONTIGUOUS),
		.of_module = info.flags & TM_BUF_OURS,
		.node = node,
	};
	return true;
}

int tmi_dmabuf_inspect(int fd, struct tmi_dmabuf_info *out)
{
	struct statfs filesystem;
	off_t size;

	if (ask_module(fd, out))
		return 0;
	if (fstatfs(fd, &filesystem))
		return tmi_fail_errno("cannot use fd %d", fd);
	if (filesystem.f_type != DMA_BUF_MAGIC)
		return tmi_fail(EINVAL, "fd %d is not a dma-buf", fd);
	/* A dma-buf has no position, so this only asks. */
	size = lseek(fd, 0, SEEK_END);
	if (size < 0)
		return tmi_fail_errno("cannot find the size of dma-buf %d", fd);
	*out = (struct tmi_dmabuf_info){
		.size = (uint64_t)size,
		.writable = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR,
		.node = -1,
	};
	return 0;
}

int tmi_dmabuf_read_blob(int fd, void *blob, uint32_t capacity)
{
	struct tm_ioc_buf_info info = {
		.struct_size = sizeof(info),
		.fd = fd,
		.blob_size = capacity,
		.blob = (uintptr_t)blob,
	};
	const int node = tmi_node_fd();
	int err;

	if (node < 0)
		return node;
	err = tmi_ioctl(node, TM_IOC_BUF_INFO, &info);
	if (err)
		return tmi_fail(-err, "fd %d is not a dma-buf: %m", fd);
	if (info.blob_size > capacity)
		return tmi_fail(EBADMSG, "dma-buf %d has a label of %u bytes", fd, info.blob_size);
	return (int)info.blob_size;
}

int tmi_dmabuf_dup(int fd)
{
	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? tmi_fail_errno("cannot duplicate fd %d", fd) : copy;
}

int tmi_dmabuf_wait(int fd, enum tm_access access, struct tmi_deadline *deadline)
{
	return tmi_deadline_poll(deadline, fd, access & TM_WRITE ? POLLOUT : POLLIN,
				 "a device has not signalled its fence on this memory");
}

int tmi_dmabuf_sync(int fd, enum tm_access access, bool end)
{
	struct dma_buf_sync sync = {
		.flags = (end ? DMA_BUF_SYNC_END : DMA_BUF_SYNC_START) |
			 (access & TM_READ ? DMA_BUF_SYNC_READ : 0) |
			 (access & TM_WRITE ? DMA_BUF_SYNC_WRITE : 0),
	};
	int err;

	/* The dma-buf documentation asks for a retry on EAGAIN too. */
	do
		err = tmi_ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync);
	while (err == -EAGAIN);
	return err ? tmi_fail(-err, "the dma-buf's exporter cannot sync it: %m") : 0;
}
