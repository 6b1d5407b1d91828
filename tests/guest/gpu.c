// SPDX-License-Identifier: GPL-2.0-only
/* Buffers to and from vgem, and its fences. */
#include <drm_fourcc.h>
#include <fcntl.h>
#include <pthread.h>
#include <xf86drm.h>

#include <libtm/device.h>
#include <libtm/fence.h>
#include <libtm/gpu.h>

#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/test.h"

#define SIZE 65536

FIXTURE(gpu)
{
	struct tm_gpu *gpu;
	int fd;
	struct tm_desc desc;
	struct tm_tensor *tensor;
	uint32_t handle; /* the tensor's: the user's own, or from one import */
};

FIXTURE_VARIANT(gpu)
{
	bool ours;
};

FIXTURE_VARIANT_ADD(gpu, our_buffer){ true };
FIXTURE_VARIANT_ADD(gpu, its_buffer){ false };

static uint32_t make_dumb(int fd)
{
	struct drm_mode_create_dumb buffer = { .width = 256, .height = SIZE / 256, .bpp = 8 };

	return drmIoctl(fd, DRM_IOCTL_MODE_CREATE_DUMB, &buffer) ? 0 : buffer.handle;
}

static bool is_open(int fd, uint32_t handle)
{
	int dmabuf;

	return !drmPrimeHandleToFD(fd, handle, DRM_CLOEXEC, &dmabuf) && !close(dmabuf);
}

static int make_shareable(const struct tm_desc *desc, struct tm_tensor **out)
{
	TM_OPTS(tm_tensor_opts, opts, .flags = TM_TENSOR_SHAREABLE);

	return tm_tensor_create(desc, &opts, out);
}

FIXTURE_SETUP(gpu)
{
	if (!getenv("TM_TEST_VGEM"))
		SKIP(return, "needs vgem");
	ASSERT_OK(tm_gpu_open(getenv("TM_TEST_VGEM"), &self->gpu));
	self->fd = tm_gpu_fd(self->gpu);
	ASSERT_OK(tm_desc_init(&self->desc, TM_U8, TM_PLAIN, TM_DIMS(SIZE)));
	if (variant->ours) {
		ASSERT_OK(make_shareable(&self->desc, &self->tensor));
		ASSERT_OK(tm_gpu_import(self->gpu, self->tensor, &self->handle, NULL));
	} else {
		self->handle = make_dumb(self->fd);
		ASSERT_OK(tm_tensor_from_gpu(self->gpu, self->handle, DRM_FORMAT_MOD_LINEAR,
					     &self->desc, &self->tensor));
	}
}

FIXTURE_TEARDOWN(gpu)
{
	tm_gpu_close(self->gpu);
	tm_tensor_unref(self->tensor);
}

TEST_F(gpu, a_handle_and_its_tensor_are_one_memory)
{
	struct tm_tensor *again;

	ASSERT_OK(tm_tensor_from_gpu(self->gpu, self->handle, DRM_FORMAT_MOD_LINEAR, &self->desc,
				     &again));
	ASSERT_OK(tensor_fill(self->tensor, 3));
	EXPECT_TRUE(tensor_is_all(again, 3));
	tm_gpu_close(self->gpu);
	self->gpu = NULL;
	ASSERT_OK(tensor_fill(again, 4));
	EXPECT_TRUE(tensor_is_all(self->tensor, 4));
	tm_tensor_unref(again);
}

TEST_F(gpu, a_second_import_does_not_close_the_handle)
{
	struct tm_tensor *half;
	uint64_t offset;
	uint32_t handle;

	ASSERT_OK(tm_tensor_slice(self->tensor, (int64_t[]){ SIZE / 2 }, (int64_t[]){ SIZE / 2 },
				  &half));
	ASSERT_OK(tm_gpu_import(self->gpu, half, &handle, &offset));
	EXPECT_EQ(self->handle, handle);
	EXPECT_EQ(SIZE / 2, offset);
	ASSERT_OK(tm_gpu_release(self->gpu, handle));
	EXPECT_TRUE(is_open(self->fd, handle));
	EXPECT_EQ(variant->ours ? 0 : -EINVAL, tm_gpu_release(self->gpu, handle));
	EXPECT_EQ(!variant->ours, is_open(self->fd, handle));
	EXPECT_FAILS(EINVAL, "not from", tm_gpu_release(self->gpu, handle));
	tm_tensor_unref(half);
}

TEST_F(gpu, a_number_that_is_given_out_again_is_ours_to_close)
{
	struct tm_tensor *other;
	uint32_t handle;

	ASSERT_OK(make_shareable(&self->desc, &other));
	ASSERT_OK(variant->ours ? tm_gpu_release(self->gpu, self->handle) :
				  drmCloseBufferHandle(self->fd, self->handle));
	for (int i = 0; i < 2; i++) {
		ASSERT_OK(tm_gpu_import(self->gpu, i ? other : self->tensor, &handle, NULL));
		EXPECT_EQ(self->handle, handle);
		ASSERT_OK(tm_gpu_release(self->gpu, handle));
		EXPECT_FALSE(is_open(self->fd, handle));
	}
	tm_tensor_unref(other);
}

TEST_F(gpu, what_does_not_fit_or_is_tiled_is_refused)
{
	const size_t fds = count_open_fds();
	struct tm_tensor *tensor;
	struct tm_gpu *gpu;

	EXPECT_FAILS(ENOTSUP, "X_TILED",
		     tm_tensor_from_gpu(self->gpu, self->handle, I915_FORMAT_MOD_X_TILED,
					&self->desc, &tensor));
	EXPECT_FAILS(ENOENT, "handle 99",
		     tm_tensor_from_gpu(self->gpu, 99, 0, &self->desc, &tensor));
	ASSERT_OK(tm_desc_set_shape(&self->desc, TM_DIMS(SIZE + 1)));
	EXPECT_FAILS(ERANGE, "65537",
		     tm_tensor_from_gpu(self->gpu, self->handle, 0, &self->desc, &tensor));
	EXPECT_FAILS(ENOTTY, "/dev/null", tm_gpu_open("/dev/null", &gpu));
	EXPECT_EQ(fds, count_open_fds());
}

TEST_F(gpu, planes_that_have_an_fd_each_share_a_buffer)
{
	TM_OPTS(tm_drm_image, image, .format = DRM_FORMAT_NV12, .width = 100, .height = 100,
		.pitches = { 128, 128 }, .offsets = { 256, 16384 }, .matrix = TM_MATRIX_BT709);
	struct tm_frame *frame;
	void *data;

	ASSERT_OK(tm_tensor_export(self->tensor, TM_READ_WRITE, &image.fds[0], NULL));
	image.fds[1] = dup(image.fds[0]);
	ASSERT_OK(tm_frame_from_drm(&image, &frame));
	EXPECT_EQ(NULL, tm_frame_buffer(frame, 1));
	EXPECT_EQ(TM_MATRIX_BT709, tm_frame_describe(frame)->matrix);
	ASSERT_OK(tensor_fill(tm_frame_plane(frame, 1), 5));
	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	EXPECT_EQ(0, ((uint8_t *)data)[16383]);
	EXPECT_EQ(5, ((uint8_t *)data)[16384]);
	tm_frame_unref(frame);
	image.offsets[1] = SIZE - 49 * 128 - 99;
	EXPECT_FAILS(ERANGE, "pass the end", tm_frame_from_drm(&image, &frame));
}

TEST_F(gpu, planes_in_two_buffers_come_from_two_fds)
{
	TM_OPTS(tm_drm_image, image, .format = DRM_FORMAT_NV12, .width = 256, .height = 256,
		.pitches = { 256, 256 });
	struct tm_frame *frames[2], *refused;
	struct tm_frame_desc desc;
	struct tm_tensor *chroma;

	ASSERT_OK(make_shareable(&self->desc, &chroma));
	ASSERT_OK(tm_tensor_export(self->tensor, TM_READ_WRITE, &image.fds[0], NULL));
	ASSERT_OK(tm_tensor_export(chroma, TM_READ_WRITE, &image.fds[1], NULL));
	ASSERT_OK(tm_frame_desc_init(&desc, TM_PIXEL_NV12M, 256, 256));
	ASSERT_OK(tm_frame_from_drm(&image, &frames[0]));
	ASSERT_OK(tm_frame_from_dmabufs(&desc, image.fds, &frames[1]));
	ASSERT_OK(tm_frame_desc_init(&desc, TM_PIXEL_NV12M, 256, 258));
	EXPECT_FAILS(ERANGE, "66048", tm_frame_from_dmabufs(&desc, image.fds, &refused));
	close(image.fds[0]);
	close(image.fds[1]);
	ASSERT_OK(tensor_fill(self->tensor, 6));
	ASSERT_OK(tensor_fill(chroma, 7));
	for (int i = 0; i < 2; i++) {
		EXPECT_TRUE(tensor_is_all(tm_frame_plane(frames[i], 0), 6));
		EXPECT_TRUE(tensor_is_all(tm_frame_plane(frames[i], 1), 7));
		tm_frame_unref(frames[i]);
	}
	tm_tensor_unref(chroma);
}

TEST_F(gpu, closing_ends_our_handles_and_leaves_the_users)
{
	const int fd = open(getenv("TM_TEST_VGEM"), O_RDWR);
	uint32_t ours, users[40];
	struct tm_gpu *gpu;

	ASSERT_OK(tm_gpu_from_fd(fd, &gpu));
	ASSERT_OK(tm_gpu_import(gpu, self->tensor, &ours, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(users); i++) {
		struct tm_tensor *tensor;
		uint32_t handle;

		users[i] = make_dumb(fd);
		ASSERT_OK(tm_tensor_from_gpu(gpu, users[i], DRM_FORMAT_MOD_LINEAR, &self->desc,
					     &tensor));
		ASSERT_OK(tm_gpu_import(gpu, tensor, &handle, NULL));
		ASSERT_OK(i % 2 ? tm_gpu_release(gpu, handle) : 0);
		tm_tensor_unref(tensor);
	}
	tm_gpu_close(gpu);
	EXPECT_FALSE(is_open(fd, ours));
	for (size_t i = 0; i < ARRAY_SIZE(users); i++)
		EXPECT_TRUE(is_open(fd, users[i]));
	close(fd);
}

TEST_F(gpu, a_map_waits_for_the_fences_that_concern_it)
{
	int fence = vgem_add_fence(self->fd, self->handle, false);
	void *data;

	ASSERT_GT(fence, 0);
	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	ASSERT_OK(tm_tensor_unmap(self->tensor));
	EXPECT_FAILS(EAGAIN, "fence", tm_tensor_map(self->tensor, TM_WRITE, TM_NO_WAIT, &data));
	ASSERT_OK(vgem_signal(self->fd, fence));

	fence = vgem_add_fence(self->fd, self->handle, true);
	EXPECT_FAILS(ETIMEDOUT, "fence", tm_tensor_map(self->tensor, TM_READ, 20, &data));
	ASSERT_OK(vgem_signal(self->fd, fence));
	ASSERT_OK(tm_tensor_map(self->tensor, TM_WRITE, TM_NO_WAIT, &data));
}

struct signaller {
	int fd, fence;
	_Atomic bool signalled;
};

static void *signal_later(void *argument)
{
	struct signaller *const signaller = argument;

	usleep(50000);
	signaller->signalled = true;
	vgem_signal(signaller->fd, signaller->fence);
	return NULL;
}

TEST_F(gpu, an_endless_wait_ends_with_the_fence)
{
	struct signaller signaller = { self->fd, vgem_add_fence(self->fd, self->handle, true),
				       false };
	pthread_t thread;
	void *data;

	ASSERT_OK(pthread_create(&thread, NULL, signal_later, &signaller));
	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_FOREVER, &data));
	EXPECT_TRUE((bool)signaller.signalled);
	pthread_join(thread, NULL);
}

TEST_F(gpu, a_sync_file_carries_a_fence_to_another_tensor)
{
	const int fence = vgem_add_fence(self->fd, self->handle, false);
	int for_reading, for_writing;
	struct tm_tensor *other;
	void *data;

	ASSERT_OK(tm_tensor_export_fence(self->tensor, TM_READ, &for_reading));
	ASSERT_OK(tm_tensor_export_fence(self->tensor, TM_WRITE, &for_writing));
	EXPECT_TRUE(is_readable(for_reading, 0));
	EXPECT_FALSE(is_readable(for_writing, 0));

	ASSERT_OK(make_shareable(&self->desc, &other));
	EXPECT_FAILS(EINVAL, "not a sync file", tm_tensor_import_fence(other, TM_WRITE, self->fd));
	ASSERT_OK(tm_tensor_import_fence(other, TM_READ, for_writing));
	EXPECT_TRUE(tensor_is_all(other, 0));
	EXPECT_FAILS(EAGAIN, "fence", tm_tensor_map(other, TM_WRITE, TM_NO_WAIT, &data));
	ASSERT_OK(tm_tensor_import_fence(other, TM_WRITE, for_writing));
	EXPECT_FAILS(EAGAIN, "fence", tm_tensor_map(other, TM_READ, TM_NO_WAIT, &data));

	ASSERT_OK(vgem_signal(self->fd, fence));
	EXPECT_TRUE(is_readable(for_writing, PATIENCE_MS));
	ASSERT_OK(tensor_fill(other, 1));
	tm_tensor_unref(other);
}

TEST_F(gpu, fences_hold_back_a_tensor_of_another_backend)
{
	TM_OPTS(tm_allocator_opts, memfd, .backend = TM_BACKEND_MEMFD);
	TM_OPTS(tm_tensor_opts, opts, .flags = TM_TENSOR_SHAREABLE);
	const int fence = vgem_add_fence(self->fd, self->handle, false);
	struct tm_tensor *other;
	void *data;
	int file;

	if (access("/dev/udmabuf", R_OK))
		SKIP(return, "needs udmabuf");
	ASSERT_OK(tm_allocator_create(&memfd, &opts.allocator));
	ASSERT_OK(tm_tensor_create(&self->desc, &opts, &other));
	/* udmabuf keeps the direction of its first sync, which under a reader's fence is one way. */
	ASSERT_OK(tm_tensor_export(other, TM_READ_WRITE, &file, NULL) ?: close(file));
	ASSERT_OK(tensor_fill(other, 0));
	ASSERT_OK(tm_tensor_export_fence(self->tensor, TM_WRITE, &file));
	ASSERT_OK(tm_tensor_import_fence(other, TM_READ, file));
	EXPECT_TRUE(tensor_is_all(other, 0));
	EXPECT_FAILS(EAGAIN, "fence", tm_tensor_map(other, TM_WRITE, TM_NO_WAIT, &data));
	ASSERT_OK(vgem_signal(self->fd, fence));
	ASSERT_OK(tensor_fill(other, 1));
	close(file);
	tm_tensor_unref(other);
	tm_allocator_destroy(opts.allocator);
}

/* It needs no sync, as the first map is writing. */
TEST_F(gpu, a_second_map_waits_for_a_fence_that_came_after_the_first)
{
	void *data;
	int fence;

	ASSERT_OK(tm_tensor_map(self->tensor, TM_WRITE, TM_NO_WAIT, &data));
	fence = vgem_add_fence(self->fd, self->handle, true);
	EXPECT_FAILS(EAGAIN, "fence", tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	ASSERT_OK(vgem_signal(self->fd, fence));
	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
}

/* The fence is on the frame's own handle, or comes by a sync file from another's. */
static void expect_camera_to_wait(struct __test_metadata *_metadata, FIXTURE_DATA(gpu) * self,
				  const FIXTURE_VARIANT(gpu) * variant, bool by_sync_file)
{
	TM_OPTS(tm_ring_opts, opts, .slots = 2,
		.flags = variant->ours ? 0 : TM_RING_DRIVER_BUFFERS);
	struct tm_camera *camera;
	struct tm_frame *frame;
	struct tm_ring *ring;
	uint32_t handle = self->handle;
	int fence, file;

	ASSERT_OK(vivid_open(getenv("TM_TEST_CAMERA"), VIVID_WEBCAM, TM_PIXEL_GREY, 320, 180,
			     &camera));
	ASSERT_OK(tm_camera_start(camera, &opts, &ring));
	ASSERT_OK(tm_ring_dequeue(ring, PATIENCE_MS, &frame));
	if (!by_sync_file)
		ASSERT_OK(tm_gpu_import(self->gpu, tm_frame_plane(frame, 0), &handle, NULL));
	fence = vgem_add_fence(self->fd, handle, false);
	if (by_sync_file) {
		ASSERT_OK(tm_tensor_export_fence(self->tensor, TM_WRITE, &file));
		ASSERT_OK(tm_tensor_import_fence(tm_frame_plane(frame, 0), TM_READ, file));
		close(file);
	}
	for (int i = 0; i < 3; i++) {
		tm_frame_unref(frame);
		ASSERT_OK(tm_ring_dequeue(ring, PATIENCE_MS, &frame));
		EXPECT_EQ(1, tm_frame_slot(frame));
	}
	ASSERT_OK(vgem_signal(self->fd, fence));
	tm_frame_unref(frame);
	for (unsigned int slots = 0, i = 0; slots != 3; i++) {
		ASSERT_LT(i, 2);
		ASSERT_OK(tm_ring_dequeue(ring, PATIENCE_MS, &frame));
		slots |= 1U << tm_frame_slot(frame);
		tm_frame_unref(frame);
	}
	tm_ring_destroy(ring);
	tm_camera_close(camera);
}

TEST_F(gpu, a_camera_does_not_fill_what_the_gpu_is_reading)
{
	expect_camera_to_wait(_metadata, self, variant, false);
	expect_camera_to_wait(_metadata, self, variant, true);
}

TEST_HARNESS_MAIN
