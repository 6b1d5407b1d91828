// SPDX-License-Identifier: MIT
/* gpu NODE: hands a tensor to a DRM driver, and polls for the end of the driver's work on it. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <libtm/fence.h>
#include <libtm/gpu.h>

static int lend(struct tm_gpu *gpu, struct tm_tensor *tensor)
{
	struct pollfd done = { .events = POLLIN };
	uint32_t handle;
	int err = tm_gpu_import(gpu, tensor, &handle, NULL);

	if (err)
		return err;
	printf("submit work on GEM handle %u through fd %d\n", handle, tm_gpu_fd(gpu));
	err = tm_tensor_export_fence(tensor, TM_READ, &done.fd);
	if (!err) {
		poll(&done, 1, -1); /* tm_tensor_map() would wait for the same fences */
		close(done.fd);
	}
	tm_gpu_release(gpu, handle);
	return err;
}

int main(int argc, char **argv)
{
	/* The test guest names its device in this variable. */
	const char *const node = argc == 2 ? argv[1] : getenv("TM_TEST_VGEM");
	TM_OPTS(tm_tensor_opts, opts, .flags = TM_TENSOR_SHAREABLE);
	struct tm_tensor *tensor = NULL;
	struct tm_gpu *gpu = NULL;
	struct tm_desc desc;
	int failed;

	if (!node) {
		printf("usage: %s /dev/dri/NODE\nneeds vgem\n", argv[0]);
		return 77;
	}
	tm_desc_init(&desc, TM_F16, TM_NHWC, TM_DIMS(1, 56, 56, 64));
	failed = tm_tensor_create(&desc, &opts, &tensor) || tm_gpu_open(node, &gpu) ||
		 lend(gpu, tensor);
	if (failed)
		fprintf(stderr, "%s\n", tm_error_message());
	tm_gpu_close(gpu);
	tm_tensor_unref(tensor);
	return failed;
}
