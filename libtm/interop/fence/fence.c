// SPDX-License-Identifier: MIT
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <libtm/fence.h>

#include "libtm/memory/node.h"
#include "libtm/tensor/tensor.h"

static int call_dmabuf(int fd, unsigned long command, struct dma_buf_export_sync_file *request)
{
	const int err = tmi_ioctl(fd, command, request);

	if (err == -ENOTTY)
		return tmi_fail(ENOTSUP,
				"a dma-buf's sync files need Linux 6.0 and CONFIG_SYNC_FILE");
	if (err == -EINVAL && command == DMA_BUF_IOCTL_IMPORT_SYNC_FILE)
		return tmi_fail(EINVAL, "fd %d is not a sync file", request->fd);
	return err ? tmi_fail(-err, "cannot exchange a sync file with the dma-buf: %m") : 0;
}

/* Both commands take the same two fields. */
static int exchange(struct tm_tensor *tensor, enum tm_access access, unsigned long command,
		    int *fence)
{
	struct dma_buf_export_sync_file request = {
		.flags = access & TM_WRITE ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ,
		.fd = *fence,
	};
	struct tmi_place place;
	int err = tmi_tensor_pin(tensor, access, true, &place);

	if (err)
		return err;
	if (place.buffer->imported) {
		/* As an export would, this tells a camera to look for fences. */
		place.buffer->exports++;
		err = call_dmabuf(place.buffer->share.fd, command, &request);
	} else {
		const int fd =
			tmi_buffer_export(place.buffer, TM_READ_WRITE, (struct tmi_blob){ 0 });

		err = fd < 0 ? fd : call_dmabuf(fd, command, &request);
		if (fd >= 0)
			close(fd);
	}
	tmi_tensor_unpin(tensor);
	*fence = request.fd;
	return err;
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
