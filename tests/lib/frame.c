// SPDX-License-Identifier: GPL-2.0-only
/* Frames in memory: their planes, their shapes and their codes. */
#include <drm_fourcc.h>
#include <linux/videodev2.h>

#include <libtm/device.h>
#include <libtm/gpu.h>
#include <libtm/preprocess.h>

#include "libtm/interop/frame/frame.h"
#include "tests/common/drivers.h"
#include "tests/common/test.h"

static int make_frame(enum tm_pixel_format format, uint32_t width, uint32_t height,
		      const struct tm_requirements *rules, struct tm_frame **out)
{
	TM_OPTS(tm_tensor_opts, opts, .requirements = rules);
	struct tm_frame_desc desc;
	const int err = tm_frame_desc_init(&desc, format, width, height);

	desc.matrix = TM_MATRIX_BT601;
	desc.range = TM_RANGE_FULL;
	return err ?: tm_frame_create(&desc, &opts, out);
}

static ptrdiff_t plane_offset(const struct tm_frame *frame, unsigned int plane)
{
	return (const char *)tm_tensor_data(tm_frame_plane(frame, plane)) -
	       (const char *)tm_tensor_data(tm_frame_buffer(frame, 0));
}

TEST(planes_are_views_of_their_buffers)
{
	for (int format = TM_PIXEL_GREY; tm_pixel_format_name(format); format++) {
		const unsigned int planes = tm_pixel_format_planes(format);
		struct tm_frame *frame;

		ASSERT_OK(make_frame(format, 32, 16, NULL, &frame));
		for (unsigned int i = 0; i < planes; i++)
			ASSERT_OK(tensor_fill(tm_frame_plane(frame, i), (uint8_t)(i + 1)));
		for (unsigned int i = 0; i < planes; i++) {
			EXPECT_TRUE(tensor_is_all(tm_frame_plane(frame, i), (uint8_t)(i + 1)));
			EXPECT_EQ(tm_frame_buffer(frame, format == TM_PIXEL_NV12M ? i : 0),
				  tm_tensor_parent(tm_frame_plane(frame, i)));
		}
		EXPECT_EQ(NULL, tm_frame_plane(frame, planes));
		EXPECT_EQ(NULL, tm_frame_buffer(frame, TM_MAX_PLANES));
		tm_frame_unref(frame);
	}
}

TEST(chroma_of_1080p_starts_at_row_1088)
{
	TM_OPTS(tm_requirements, rules, .height_multiple = 16);
	struct tm_frame *frame;

	ASSERT_OK(make_frame(TM_PIXEL_NV12, 1920, 1080, &rules, &frame));
	EXPECT_EQ(1080, tm_tensor_desc(tm_frame_plane(frame, 0))->dims[0]);
	EXPECT_EQ(540, tm_tensor_desc(tm_frame_plane(frame, 1))->dims[0]);
	EXPECT_EQ(1920 * 1088, plane_offset(frame, 1));
	tm_frame_unref(frame);
}

TEST(planes_and_rows_have_their_own_alignments)
{
	TM_OPTS(tm_requirements, rules, .alignment = 4096, .row_multiple = 16);
	const uint32_t sizes[][2] = { { 800, 650 }, { 321, 241 } };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct tm_frame *frame;

		ASSERT_OK(make_frame(TM_PIXEL_I420, sizes[i][0], sizes[i][1], &rules, &frame));
		for (unsigned int plane = 0; plane < 3; plane++) {
			struct tm_tensor *const view = tm_frame_plane(frame, plane);
			const struct tm_desc *const desc = tm_tensor_desc(view);

			EXPECT_EQ(0, (uintptr_t)tm_tensor_data(view) % 4096);
			EXPECT_EQ(0, desc->strides[0] % 16);
			EXPECT_GT(1024, desc->strides[0]);
			EXPECT_EQ(plane ? (sizes[i][1] + 1) / 2 : sizes[i][1], desc->dims[0]);
			EXPECT_EQ(plane ? (sizes[i][0] + 1) / 2 : sizes[i][0], desc->dims[1]);
		}
		tm_frame_unref(frame);
	}
}

TEST(a_buffer_can_be_larger_than_its_picture)
{
	TM_OPTS(tm_requirements, rules, .min_size = 4177920);
	struct tm_frame *frame;

	ASSERT_OK(make_frame(TM_PIXEL_YUYV, 1920, 1080, &rules, &frame));
	EXPECT_EQ(4147200, tm_tensor_desc(tm_frame_plane(frame, 0))->size);
	EXPECT_EQ(4177920, tm_tensor_desc(tm_frame_buffer(frame, 0))->size);
	tm_frame_unref(frame);
}

TEST(a_picture_can_shrink_while_nobody_uses_it)
{
	struct tm_frame *frame;
	void *data;

	ASSERT_OK(make_frame(TM_PIXEL_NV12, 64, 32, NULL, &frame));
	ASSERT_OK(tm_frame_set_shape(frame, TM_DIMS(10, 20)));
	EXPECT_EQ(20, tm_frame_describe(frame)->width);
	EXPECT_EQ(5, tm_tensor_desc(tm_frame_plane(frame, 1))->dims[0]);
	EXPECT_EQ(64 * 32, plane_offset(frame, 1));
	EXPECT_FAILS(ENOSPC, "64x32", tm_frame_set_shape(frame, TM_DIMS(33, 64)));
	EXPECT_FAILS(EINVAL, "{height, width}", tm_frame_set_shape(frame, TM_DIMS(1, 2, 3)));
	ASSERT_OK(tm_tensor_map(tm_frame_plane(frame, 1), TM_READ, TM_NO_WAIT, &data));
	EXPECT_FAILS(EBUSY, "mapped", tm_frame_set_shape(frame, TM_DIMS(32, 64)));
	ASSERT_OK(tm_tensor_unmap(tm_frame_plane(frame, 1)));
	EXPECT_FAILS(EBUSY, "holder", tm_frame_set_shape(tm_frame_ref(frame), TM_DIMS(32, 64)));
	tm_frame_unref(frame);
	ASSERT_OK(tm_frame_set_shape(frame, TM_DIMS(32, 64)));
	EXPECT_FAILS(EBUSY, "in use", tm_tensor_deallocate(tm_frame_buffer(frame, 0)));
	tm_frame_unref(frame);
}

TEST(preprocessing_follows_the_frame_and_its_owners)
{
	TM_OPTS(tm_requirements, slack, .min_size = 4096);
	struct tm_preprocessor *preprocessor;
	struct tm_frame_desc moved;
	struct tm_tensor *input;
	struct tm_frame *frame;
	struct tm_desc desc;
	struct tm_use use;

	ASSERT_OK(make_frame(TM_PIXEL_NV12M, 32, 16, &slack, &frame));
	ASSERT_OK(tm_desc_init(&desc, TM_U8, TM_NCHW, TM_DIMS(1, 3, 8, 8)));
	ASSERT_OK(tm_tensor_create(&desc, NULL, &input));
	ASSERT_OK(tm_preprocessor_create(tm_frame_describe(frame), &desc, NULL, &preprocessor));

	/* As a driver does that starts its data some way into the buffer. */
	moved = *tm_frame_describe(frame);
	moved.planes[0].offset = 1024;
	ASSERT_OK(tmi_frame_set_picture(frame, &moved));
	ASSERT_OK(tensor_fill(tm_frame_plane(frame, 0), 77));
	ASSERT_OK(tensor_fill(tm_frame_plane(frame, 1), 128));
	ASSERT_OK(tm_frame_preprocess(frame, preprocessor, input, TM_NO_WAIT));
	EXPECT_TRUE(tensor_is_all(input, 77));

	use = (struct tm_use){ tm_frame_plane(frame, 1), TM_WRITE };
	ASSERT_OK(tm_device_begin(NULL, &use, 1, TM_NO_WAIT));
	EXPECT_FAILS(EAGAIN, "device", tm_frame_preprocess(frame, preprocessor, input, TM_NO_WAIT));
	ASSERT_OK(tm_device_end(NULL, &use, 1));
	EXPECT_FAILS(EINVAL, "another tensor",
		     tm_frame_preprocess(frame, preprocessor, use.tensor, TM_NO_WAIT));
	moved.matrix = TM_MATRIX_BT709;
	ASSERT_OK(tmi_frame_set_picture(frame, &moved));
	EXPECT_FAILS(EINVAL, "colour", tm_frame_preprocess(frame, preprocessor, input, TM_NO_WAIT));
	tmi_frame_restore_layout(frame);
	ASSERT_OK(tm_frame_set_shape(frame, TM_DIMS(8, 8)));
	EXPECT_FAILS(EINVAL, "layout", tm_frame_preprocess(frame, preprocessor, input, TM_NO_WAIT));
	tm_preprocessor_destroy(preprocessor);
	tm_tensor_unref(input);
	tm_frame_unref(frame);
}

/* DRM names the channels of a little-endian word, from the top. */
TEST(codes_are_those_of_the_drm_header)
{
	const uint32_t drm[] = {
		[TM_PIXEL_GREY] = DRM_FORMAT_R8,       [TM_PIXEL_RGB] = DRM_FORMAT_BGR888,
		[TM_PIXEL_BGR] = DRM_FORMAT_RGB888,    [TM_PIXEL_RGBX] = DRM_FORMAT_XBGR8888,
		[TM_PIXEL_BGRX] = DRM_FORMAT_XRGB8888, [TM_PIXEL_XRGB] = DRM_FORMAT_BGRX8888,
		[TM_PIXEL_XBGR] = DRM_FORMAT_RGBX8888, [TM_PIXEL_RGBA] = DRM_FORMAT_ABGR8888,
		[TM_PIXEL_BGRA] = DRM_FORMAT_ARGB8888, [TM_PIXEL_ARGB] = DRM_FORMAT_BGRA8888,
		[TM_PIXEL_ABGR] = DRM_FORMAT_RGBA8888, [TM_PIXEL_YUYV] = DRM_FORMAT_YUYV,
		[TM_PIXEL_UYVY] = DRM_FORMAT_UYVY,     [TM_PIXEL_NV12] = DRM_FORMAT_NV12,
		[TM_PIXEL_NV21] = DRM_FORMAT_NV21,     [TM_PIXEL_I420] = DRM_FORMAT_YUV420,
		[TM_PIXEL_NV12M] = DRM_FORMAT_NV12,
	};
	enum tm_pixel_format found;

	for (unsigned int format = TM_PIXEL_GREY; tm_pixel_format_name(format); format++) {
		ASSERT_LT(format, ARRAY_SIZE(drm));
		EXPECT_EQ(drm[format], tm_pixel_format_to_drm(format));
		ASSERT_OK(tm_pixel_format_from_drm(drm[format], &found));
		EXPECT_EQ(format == TM_PIXEL_NV12M ? TM_PIXEL_NV12 : format, found);
		ASSERT_OK(tm_pixel_format_from_v4l2(tm_pixel_format_to_v4l2(format), &found));
		EXPECT_EQ(format, found);
	}
	EXPECT_EQ(0, tm_pixel_format_to_drm(1000));
	EXPECT_FAILS(ENOTSUP, "is not one of", tm_pixel_format_from_drm(0, &found));
}

TEST(what_is_not_linear_is_refused_by_name)
{
	TM_OPTS(tm_drm_image, image, .format = DRM_FORMAT_XRGB8888, .width = 64, .height = 64,
		.modifier = I915_FORMAT_MOD_Y_TILED_CCS);
	enum tm_pixel_format format;
	struct tm_frame *frame;

	EXPECT_FAILS(ENOTSUP, "INTEL_Y_TILED_CCS", tm_frame_from_drm(&image, &frame));
	image.modifier = DRM_FORMAT_MOD_ARM_AFBC(AFBC_FORMAT_MOD_BLOCK_SIZE_16x16);
	EXPECT_FAILS(ENOTSUP, "ARM_BLOCK_SIZE=16x16", tm_frame_from_drm(&image, &frame));
	image.modifier = DRM_FORMAT_MOD_INVALID;
	EXPECT_FAILS(ENOTSUP, "INVALID", tm_frame_from_drm(&image, &frame));
	EXPECT_FAILS(ENOTSUP, "'TM12'", tm_pixel_format_from_v4l2(V4L2_PIX_FMT_NV12MT, &format));
	EXPECT_FAILS(ENOTSUP, "'MJPG'", tm_pixel_format_from_v4l2(V4L2_PIX_FMT_MJPEG, &format));
}

TEST_HARNESS_MAIN
