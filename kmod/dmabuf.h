/* SPDX-License-Identifier: GPL-2.0-only */
/* The dma-buf face of an export, and the commands that take any dma-buf. */
#ifndef TM_DMABUF_H
#define TM_DMABUF_H

#include "command.h"
#include "export.h"

struct dma_buf *tm_dmabuf_create(struct tm_export *export, bool read_only);

/* The export, valid while the dma-buf is; NULL for a foreign one. */
struct tm_export *tm_dmabuf_export(const struct dma_buf *buf);

static inline bool tm_dmabuf_is_read_only(const struct dma_buf *buf)
{
	return !(buf->file->f_mode & FMODE_WRITE);
}

/* Begins or ends CPU access to a checked range. `flags` are TM_SYNC_*. */
int tm_dmabuf_sync_export(struct tm_export *export, u64 offset, u64 size, u32 flags);

int tm_dmabuf_info(struct tm_call *call);
int tm_dmabuf_cpu_sync(struct tm_call *call);

#endif
