// SPDX-License-Identifier: GPL-2.0-only
/* Frames on vkms, whose CRC of each composed picture shows what reached the screen. */
#include <fcntl.h>
#include <xf86drm.h>
#include <xf86drmMode.h>

#include <libtm/display.h>

#include "tests/common/drivers.h"
#include "tests/common/process.h"
#include "tests/common/test.h"

FIXTURE(display)
{
	struct tm_gpu *gpu;
	struct tm_display *display;
	struct tm_ring *ring;
	int fd;
};

static int make_ring(FIXTURE_DATA(display) * self, enum tm_pixel_format format, uint32_t width,
		     uint32_t height)
{
	TM_OPTS(tm_requirements, rules);
	TM_OPTS(tm_ring_opts, opts, .slots = 2, .requirements = &rules);
	struct tm_frame_desc desc;

	tm_ring_destroy(self->ring);
	tm_frame_desc_init(&desc, format, width, height);
	desc.matrix = format >= TM_PIXEL_YUYV ? TM_MATRIX_BT709 : TM_MATRIX_UNKNOWN;
	desc.range = TM_RANGE_FULL;
	return tm_display_requirements(self->display, &rules) ?:
		       tm_ring_create(&desc, &opts, &self->ring);
}

static int show_next(FIXTURE_DATA(display) * self, uint8_t value)
{
	struct tm_frame *frame = NULL;
	int err = tm_display_wait(self->display, PATIENCE_MS) ?:
			  tm_ring_acquire(self->ring, TM_NO_WAIT, &frame);

	if (!err)
		err = tensor_fill(tm_frame_buffer(frame, 0), value) ?:
			      tm_display_show(self->display, frame, PATIENCE_MS);
	tm_frame_unref(frame);
	return err;
}

struct screen {
	int framebuffers;
	uint32_t shown, width;
};

static struct screen look_at(int fd)
{
	drmModeRes *const card = drmModeGetResources(fd);
	drmModeCrtc *const crtc = drmModeGetCrtc(fd, card->crtcs[0]);
	const struct screen screen = { card->count_fbs, crtc->buffer_id, crtc->mode.hdisplay };

	drmModeFreeCrtc(crtc);
	drmModeFreeResources(card);
	return screen;
}

/* Each line has the number of a vertical blank and a CRC. Earlier pictures' may come late. */
static unsigned long screen_crc(FIXTURE_DATA(display) * self)
{
	drmVBlank next = { .request = { DRM_VBLANK_RELATIVE, 1, 0 } };
	char path[128], line[64] = "", *crc = line;
	int fd;

	snprintf(path, sizeof(path), "/sys/kernel/debug/dri/%s/crtc-0/crc/data",
		 getenv("TM_TEST_VKMS") + strlen("/dev/dri/card"));
	if (tm_display_wait(self->display, PATIENCE_MS) || drmWaitVBlank(self->fd, &next) ||
	    (fd = open(path, O_RDONLY)) < 0)
		return 0;
	while (read(fd, line, sizeof(line) - 1) > 0 &&
	       strtoul(line, &crc, 16) < next.reply.sequence)
		;
	close(fd);
	return strtoul(crc, NULL, 16);
}

FIXTURE_SETUP(display)
{
	if (!getenv("TM_TEST_VKMS"))
		SKIP(return, "needs vkms");
	ASSERT_OK(tm_gpu_open(getenv("TM_TEST_VKMS"), &self->gpu));
	self->fd = tm_gpu_fd(self->gpu);
	ASSERT_OK(tm_display_create(self->gpu, NULL, &self->display));
	ASSERT_OK(make_ring(self, TM_PIXEL_BGRX, 640, 480));
}

FIXTURE_TEARDOWN(display)
{
	tm_ring_destroy(self->ring);
	tm_display_destroy(self->display);
	tm_gpu_close(self->gpu);
}

TEST_F(display, the_screen_has_the_frames_bytes)
{
	unsigned long crcs[3];

	for (int i = 0; i < 3; i++) {
		ASSERT_OK(show_next(self, i == 1 ? 0x80 : 0x20));
		crcs[i] = screen_crc(self);
		ASSERT_NE(0, crcs[i]);
	}
	EXPECT_NE(crcs[0], crcs[1]);
	EXPECT_EQ(crcs[0], crcs[2]);
}

TEST_F(display, framebuffers_are_made_once)
{
	uint32_t ids[2] = { 0 };

	for (int i = 0; i < 8; i++) {
		ASSERT_OK(show_next(self, (uint8_t)i));
		ASSERT_OK(tm_display_wait(self->display, PATIENCE_MS));
		ids[i % 2] = ids[i % 2] ?: look_at(self->fd).shown;
		EXPECT_EQ(ids[i % 2], look_at(self->fd).shown);
	}
	EXPECT_NE(ids[0], ids[1]);
	EXPECT_EQ(2, look_at(self->fd).framebuffers);
	EXPECT_EQ(640, look_at(self->fd).width);
}

TEST_F(display, a_frame_is_held_until_it_is_off_the_screen)
{
	struct tm_frame *frame;
	void *data;

	ASSERT_OK(show_next(self, 1));
	ASSERT_OK(show_next(self, 2));
	EXPECT_FAILS(EAGAIN, "every slot", tm_ring_acquire(self->ring, TM_NO_WAIT, &frame));
	ASSERT_TRUE(is_readable(self->fd, PATIENCE_MS));
	ASSERT_OK(tm_display_wait(self->display, TM_NO_WAIT));
	ASSERT_OK(tm_ring_acquire(self->ring, TM_NO_WAIT, &frame));
	EXPECT_TRUE(tensor_is_all(tm_frame_plane(frame, 0), 1));

	ASSERT_OK(tm_tensor_map(tm_frame_plane(frame, 0), TM_WRITE, TM_NO_WAIT, &data));
	EXPECT_FAILS(EAGAIN, "mapped", tm_display_show(self->display, frame, TM_NO_WAIT));
	ASSERT_OK(tm_tensor_unmap(tm_frame_plane(frame, 0)));
	for (int i = 0; i < 2; i++)
		ASSERT_OK(tm_display_show(self->display, frame, PATIENCE_MS));
	EXPECT_FAILS(EAGAIN, "device",
		     tm_tensor_map(tm_frame_plane(frame, 0), TM_WRITE, TM_NO_WAIT, &data));
	tm_display_destroy(self->display);
	self->display = NULL;
	EXPECT_EQ(0, look_at(self->fd).shown);
	ASSERT_OK(tensor_fill(tm_frame_plane(frame, 0), 3));
	tm_frame_unref(frame);
}

TEST_F(display, sizes_and_formats_change_and_old_framebuffers_go)
{
	const uint32_t cases[][3] = { { TM_PIXEL_NV12, 320, 180 },
				      { TM_PIXEL_RGB, 301, 203 },
				      { TM_PIXEL_NV12M, 800, 600 },
				      { TM_PIXEL_I420, 1100, 100 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_OK(make_ring(self, cases[i][0], cases[i][1], cases[i][2]));
		ASSERT_OK(show_next(self, 1));
		ASSERT_OK(show_next(self, 2));
		EXPECT_EQ(2, look_at(self->fd).framebuffers);
		EXPECT_EQ(cases[i][1] == 800 ? 800 : 1024, look_at(self->fd).width);
	}
}

TEST_F(display, what_cannot_work_is_named)
{
	TM_OPTS(tm_display_opts, absent, .connector = 9999);
	struct tm_display *display;
	struct tm_gpu *gpu;

	ASSERT_OK(make_ring(self, TM_PIXEL_UYVY, 64, 64));
	EXPECT_FAILS(ENOTSUP, "cannot show UYVY, but has:", show_next(self, 0));
	EXPECT_FAILS(ENODEV, "9999", tm_display_create(self->gpu, &absent, &display));
	ASSERT_OK(tm_gpu_open(getenv("TM_TEST_VKMS"), &gpu));
	EXPECT_FAILS(EACCES, "master", tm_display_create(gpu, NULL, &display));
	tm_gpu_close(gpu);
	ASSERT_OK(tm_gpu_open(getenv("TM_TEST_VGEM"), &gpu));
	EXPECT_FAILS(ENOTSUP, "modesetting", tm_display_create(gpu, NULL, &display));
	tm_gpu_close(gpu);
}

TEST_HARNESS_MAIN
