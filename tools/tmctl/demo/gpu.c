// SPDX-License-Identifier: MIT
/* vgem as an exporter and as an importer. */
#include <drm_fourcc.h>
#include <string.h>
#include <sys/mman.h>
#include <xf86drm.h>

#include "demo.h"

#define SIDE 128

static int check_handle(struct tm_gpu *gpu, uint32_t handle, const void *expected, size_t size,
			const char *what)
{
	struct tm_tensor *tensor;
	struct tm_desc desc;
	int status;

	tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS((int64_t)size));
	if (check_call(tm_tensor_from_gpu(gpu, handle, DRM_FORMAT_MOD_LINEAR, &desc, &tensor),
		       "import the GPU's buffer"))
		return EXIT_FAILED;
	status = check_bytes(tensor, expected, size, what);
	tm_tensor_unref(tensor);
	return status;
}

static int write_through_driver(int fd, uint32_t handle, const void *bytes, size_t size)
{
	struct drm_mode_map_dumb place = { .handle = handle };
	void *data = MAP_FAILED;

	if (!drmIoctl(fd, DRM_IOCTL_MODE_MAP_DUMB, &place))
		data = mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, (off_t)place.offset);
	if (data == MAP_FAILED)
		return fail("cannot map the GPU's buffer: %m");
	memcpy(data, bytes, size);
	munmap(data, size);
	return EXIT_OK;
}

int gpu_check_own_buffer(struct tm_gpu *gpu)
{
	struct drm_mode_create_dumb buffer = { .width = SIDE, .height = SIDE, .bpp = 8 };
	const int fd = tm_gpu_fd(gpu);
	uint8_t noise[SIDE * SIDE];
	int status;

	if (drmIoctl(fd, DRM_IOCTL_MODE_CREATE_DUMB, &buffer))
		return fail("the GPU cannot make a buffer: %m");
	fill_with_noise(noise, sizeof(noise));
	status = write_through_driver(fd, buffer.handle, noise, sizeof(noise)) ?:
			 check_handle(gpu, buffer.handle, noise, sizeof(noise), "the GPU's buffer");
	drmCloseBufferHandle(fd, buffer.handle);
	return status;
}

/* DRM does not let a driver map what it imported, so the bytes are read by way of its handle. */
int gpu_check_import(struct tm_gpu *gpu, struct tm_tensor *tensor, const void *expected)
{
	uint32_t handle;
	int status;

	if (check_call(tm_gpu_import(gpu, tensor, &handle, NULL), "give a tensor to the GPU"))
		return EXIT_FAILED;
	status = check_handle(gpu, handle, expected, (size_t)tm_tensor_desc(tensor)->size,
			      "what the GPU imported");
	return check_call(tm_gpu_release(gpu, handle), "take a tensor from the GPU") ?: status;
}
