// SPDX-License-Identifier: MIT
/* Allocates DMA-able blocks, and turns one into a dma-buf where this machine can. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <libtm/tm.h>

static void share_a_block(struct tm_allocator *allocator)
{
	char *const block = tm_allocator_malloc_aligned(allocator, 6 << 20, 0, TM_BLOCK_SHAREABLE);
	int fd;

	if (!block || tm_allocator_export(allocator, block, TM_READ_WRITE, &fd, NULL))
		errx(1, "%s", tm_error_message());
	printf("fd %d is a dma-buf of %lld bytes\n", fd, (long long)lseek(fd, 0, SEEK_END));
	close(fd);
	tm_allocator_free(allocator, block);
}

int main(void)
{
	TM_OPTS(tm_allocator_info, info);
	struct tm_allocator *allocator;
	char *scratch;

	if (tm_allocator_create(NULL, &allocator))
		errx(1, "%s", tm_error_message());
	scratch = tm_allocator_malloc(allocator, 1 << 20);
	if (!scratch || tm_allocator_info(allocator, &info))
		errx(1, "%s", tm_error_message());
	memset(scratch, 1, 1 << 20);
	printf("1 MiB from the %s backend\n", tm_backend_name(info.backend));
	if (info.capabilities & TM_CAN_EXPORT)
		share_a_block(allocator);
	tm_allocator_free(allocator, scratch);
	tm_allocator_destroy(allocator);
	return 0;
}
