// SPDX-License-Identifier: MIT
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <libtm/fence.h>

#include "libtm/memory/node.h"
#include "libtm/tensor/tensor.h"

/* Both commands take the same two fields. */
static int exchange(struct tm_tensor *tensor, enum tm_access access, unsigned long command,
		    int *fence)
{
	struct dma_buf_export_sync_file request = {
		.flags = access & TM_WRITE ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ,
		.fd = *fence,
	};
	struct tmi_place place;
	int fd, err = tmi_tensor_pin(tensor, access, true, &place);

	if (err)
		return err;
	fd = tmi_buffer_export(place.buffer, place.buffer->read_only ? TM_READ : TM_READ_WRITE,
			       (struct tmi_blob){ 0 });
	tmi_tensor_unpin(tensor);
	if (fd < 0)
		return fd;
	err = tmi_ioctl(fd, command, &request);
	close(fd);
	if (err == -ENOTTY)
		return tmi_fail(ENOTSUP, "a dma-buf's sync files need Linux 6.0");
	if (err == -EINVAL && command == DMA_BUF_IOCTL_IMPORT_SYNC_FILE)
		return tmi_fail(EINVAL, "fd %d is not a sync file", *fence);
	if (err)
		return tmi_fail(-err, "cannot exchange a sync file with the dma-buf: %m");
	*fence = request.fd;
	return 0;
}

int tm_tensor_export_fence(struct tm_tensor *tensor, enum tm_access access, int *fd)
{
	int fence = -1;
	const int err = exchange(tensor, access, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &fence);

	if (!err)
		*fd = fence;
	return err;
}

int tm_tensor_import_fence(struct tm_tensor *tensor, enum tm_access access, int fd)
{
	return exchange(tensor, access, DMA_BUF_IOCTL_IMPORT_SYNC_FILE, &fd);
}
