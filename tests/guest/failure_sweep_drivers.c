// SPDX-License-Identifier: GPL-2.0-only
/* Sweeps devices, contiguous memory, cameras, GPUs and displays. See tests/common/sweep.h. */
#include <drm_fourcc.h>
#include <fcntl.h>
#include <xf86drm.h>
#include <xf86drmMode.h>

#include <libtm/display.h>

#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/sweep.h"
#include "tests/common/test.h"
#include "tools/tmctl/demo/edu.h"

#define SIZE 16384

/* libtm does the same on every kernel, and a sweep is hundreds of rounds: one guest has the tag. */
#define NEED_TAG(tag)                                             \
	do {                                                      \
		if (getenv("TM_TEST_TAGS") && !test_has_tag(tag)) \
			SKIP(return, "needs the tag " tag);       \
	} while (0)

static struct tm_desc some_bytes(void)
{
	struct tm_desc desc;

	tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(SIZE));
	return desc;
}

SWEEP_JOB(the_system)
{
	TM_OPTS(tm_system_info, system);
	TM_OPTS(tm_usage, usage);
	struct tm_heap_info **heaps = NULL;
	bool has_heap;

	STEP(tm_system_info(&system));
	STEP(tm_system_usage(TM_USAGE_ALLOWED, &usage));
	STEP(tm_device_release_quarantine(NULL, NULL));
	STEP(tm_system_heaps(&heaps));
	has_heap = heaps && heaps[0] && *heaps[0]->name;
	free(heaps);
	CHECK(system.largest_without_cma && usage.bytes && has_heap);
}

TEST(what_the_system_offers)
{
	NEED_TAG("sweep");
	EXPECT_TRUE(sweep_first_use(the_system, NULL));
	EXPECT_TRUE(sweep(NULL, the_system, NULL));
}

/* An end that fails has still given the tensors back, so the two are one step. */
static int lend(struct tm_device *device, struct tm_tensor *input, struct tm_tensor *output)
{
	const struct tm_use uses[] = { { input, TM_READ }, { output, TM_WRITE } };

	return tm_device_begin(device, uses, 2, TM_NO_WAIT) ?: tm_device_end(device, uses, 2);
}

/* The input is memory as `context` describes it, and the output is an imported dma-buf. */
SWEEP_JOB(a_device)
{
	const TM_OPTS(tm_device_opts, limits, .address_bits = EDU_ADDRESS_BITS);
	const TM_OPTS(tm_tensor_opts, foreign, .allocator = allocator,
		      .flags = TM_TENSOR_SHAREABLE);
	struct tm_tensor *input = NULL, *output = NULL, *exporter = NULL;
	struct tm_allocator_opts memory = *(struct tm_allocator_opts *)context;
	struct tm_device *opened = NULL, *device = NULL;
	const struct tm_desc desc = some_bytes();
	struct tm_segment segments[SIZE / 4096 + 1];
	TM_OPTS(tm_device_info, info);
	TM_OPTS(tm_tensor_opts, own);
	size_t count = 0;
	int fd = -1;

	STEP(tm_device_open(getenv("TM_TEST_EDU"), &limits, &opened));
	STEP(tm_device_from_fd(tm_device_fd(opened), &device));
	tm_device_close(opened);
	STEP(tm_device_info(device, &info));
	memory.device = memory.flags ? NULL : device;
	STEP(tm_allocator_create(&memory, &own.allocator));
	STEP(tm_tensor_create(&desc, &own, &input));
	STEP(tensor_fill(input, 5));
	STEP(tm_tensor_bus_segments(input, device, segments, SIZE / 4096 + 1, &count));
	CHECK(count && segments[0].address && (count == 1 || !memory.flags));
	STEP(tm_tensor_create(&desc, &foreign, &exporter));
	STEP(tm_tensor_export(exporter, TM_READ_WRITE, &fd, NULL));
	STEP(tm_tensor_from_dmabuf(fd, &desc, &output));
	STEP(lend(device, input, output));
	STEP(lend(device, output, input));
	CHECK(tensor_is_all(input, 5) && tensor_is_all(output, 0));
	close(fd);
	tm_tensor_unref(output);
	tm_tensor_unref(exporter);
	tm_tensor_unref(input);
	tm_allocator_destroy(own.allocator);
	tm_device_close(device);
}

TEST(a_device_and_an_allocator_that_is_bound_to_it)
{
	TM_OPTS(tm_allocator_opts, scattered, .reserve = 1 << 22);

	NEED_TAG("sweep");
	EXPECT_TRUE(sweep(&scattered, a_device, &scattered));
}

TEST(a_device_and_contiguous_memory)
{
	TM_OPTS(tm_allocator_opts, pool, .flags = TM_MEMORY_CONTIGUOUS, .reserve = 4 * SIZE);
	const TM_OPTS(tm_allocator_opts, heap, .backend = TM_BACKEND_DMA_HEAP);

	NEED_TAG("sweep");
	EXPECT_TRUE(sweep(&heap, a_device, &pool));
}

struct capture {
	const char *path;
	uint32_t flags;
};

SWEEP_JOB(a_camera)
{
	const struct capture *const capture = context;
	const TM_OPTS(tm_camera_opts, picture, .format = TM_PIXEL_GREY, .width = 64, .height = 48);
	const TM_OPTS(tm_ring_opts, opts, .slots = 2, .flags = capture->flags);
	struct tm_camera *camera = NULL;
	struct tm_frame *frame = NULL;
	struct tm_ring *ring = NULL;

	STEP(tm_camera_open(capture->path, &picture, &camera));
	STEP(tm_camera_start(camera, &opts, &ring));
	/* One more than it has slots, so that one has to go round. */
	for (unsigned int i = 0; sweep_goes_on() && i <= tm_ring_slots(ring); i++) {
		tm_frame_unref(frame);
		frame = NULL;
		STEP(tm_ring_dequeue(ring, PATIENCE_MS, &frame));
		CHECK(tm_frame_describe(frame)->width == picture.width);
		CHECK(!tensor_is_all(tm_frame_buffer(frame, 0), 0));
	}
	tm_ring_destroy(ring);
	tm_frame_unref(frame);
	tm_camera_close(camera);
}

TEST(a_camera_with_our_buffers)
{
	struct capture capture = { getenv("TM_TEST_CAMERA"), 0 };

	NEED_TAG("sweep");
	ASSERT_EQ(0, vivid_reset(capture.path, VIVID_HDMI));
	EXPECT_TRUE(sweep(NULL, a_camera, &capture));
}

TEST(a_camera_with_its_own_buffers)
{
	struct capture capture = { getenv("TM_TEST_CAMERA_MPLANE"), TM_RING_DRIVER_BUFFERS };

	NEED_TAG("sweep");
	ASSERT_EQ(0, vivid_reset(capture.path, VIVID_HDMI));
	EXPECT_TRUE(sweep(NULL, a_camera, &capture));
}

static bool is_a_handle(int gpu, uint32_t handle)
{
	int dmabuf;

	return !drmPrimeHandleToFD(gpu, handle, DRM_CLOEXEC, &dmabuf) && !close(dmabuf);
}

/* The test keeps the file open, so a handle that was left would hold the module's memory. */
SWEEP_JOB(a_gpu)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = allocator, .flags = TM_TENSOR_SHAREABLE);
	TM_OPTS(tm_drm_image, image, .format = DRM_FORMAT_R8, .width = 128, .height = SIZE / 128,
		.fds = { -1 }, .pitches = { 128 });
	struct tm_tensor *tensor = NULL, *back = NULL;
	const struct tm_desc desc = some_bytes();
	const int fd = *(int *)context;
	struct tm_frame *frame = NULL;
	struct tm_gpu *gpu = NULL;
	uint32_t handle = 0;

	STEP(tm_gpu_from_fd(fd, &gpu));
	STEP(tm_tensor_create(&desc, &opts, &tensor));
	STEP(tensor_fill(tensor, 3));
	STEP(tm_gpu_import(gpu, tensor, &handle, NULL));
	STEP(tm_tensor_from_gpu(gpu, handle, DRM_FORMAT_MOD_LINEAR, &desc, &back));
	STEP(tm_tensor_export(back, TM_READ_WRITE, &image.fds[0], NULL));
	STEP(tm_frame_from_drm(&image, &frame));
	CHECK(tensor_is_all(tm_frame_plane(frame, 0), 3));
	STEP(tm_gpu_release(gpu, handle));
	tm_gpu_close(gpu);
	ALWAYS(!is_a_handle(fd, handle));
	close(image.fds[0]);
	tm_frame_unref(frame);
	tm_tensor_unref(back);
	tm_tensor_unref(tensor);
}

TEST(a_gpu_in_both_directions)
{
	const TM_OPTS(tm_allocator_opts, defaults);
	int fd = open(getenv("TM_TEST_VGEM"), O_RDWR | O_CLOEXEC);

	NEED_TAG("sweep");
	EXPECT_TRUE(sweep(&defaults, a_gpu, &fd));
	close(fd);
}

static bool shows(int gpu, bool anything)
{
	drmModeRes *const card = drmModeGetResources(gpu);
	drmModeCrtc *const crtc = drmModeGetCrtc(gpu, card->crtcs[0]);
	const bool holds = anything ? crtc->buffer_id != 0 : !card->count_fbs;

	drmModeFreeCrtc(crtc);
	drmModeFreeResources(card);
	return holds;
}

/* The first showing sets the mode, and the second flips. */
SWEEP_JOB(a_display)
{
	struct tm_frame *const *const frames = context;
	struct tm_display *display = NULL;
	TM_OPTS(tm_requirements, rules);
	struct tm_gpu *gpu = NULL;

	STEP(tm_gpu_open(getenv("TM_TEST_VKMS"), &gpu));
	STEP(tm_display_create(gpu, NULL, &display));
	STEP(tm_display_requirements(display, &rules));
	STEP(tm_display_show(display, frames[0], PATIENCE_MS));
	STEP(tm_display_show(display, frames[1], PATIENCE_MS));
	STEP(tm_display_wait(display, PATIENCE_MS));
	CHECK(shows(tm_gpu_fd(gpu), true));
	tm_display_destroy(display);
	ALWAYS(!gpu || shows(tm_gpu_fd(gpu), false));
	tm_gpu_close(gpu);
	for (int i = 0; i < 2; i++)
		ALWAYS(!tensor_fill(tm_frame_buffer(frames[i], 0), 1));
}

TEST(a_display_that_sets_a_mode_and_flips)
{
	TM_OPTS(tm_tensor_opts, opts);
	struct tm_frame *frames[2];
	struct tm_frame_desc desc;

	NEED_TAG("sweep-vkms");
	if (!getenv("TM_TEST_VKMS"))
		SKIP(return, "needs vkms");
	ASSERT_OK(tm_allocator_create(NULL, &opts.allocator));
	ASSERT_OK(tm_frame_desc_init(&desc, TM_PIXEL_BGRX, 64, 32));
	for (int i = 0; i < 2; i++)
		ASSERT_OK(tm_frame_create(&desc, &opts, &frames[i]));
	EXPECT_TRUE(sweep(NULL, a_display, frames));
	for (int i = 0; i < 2; i++)
		tm_frame_unref(frames[i]);
	tm_allocator_destroy(opts.allocator);
}

TEST_HARNESS_MAIN
