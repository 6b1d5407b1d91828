// SPDX-License-Identifier: GPL-2.0-only
#include <opencv2/dnn.hpp>
#include <opencv2/imgproc.hpp>

#include "tests/bench/frame/peers.h"

namespace
{

enum {
	SPLIT = 1, /* split() and convertTo() in place of blobFromImage() */
	RESIZE_FIRST = 2
};

/* OpenCV reuses a matrix that has the right size already. */
struct buffers {
	cv::Mat full, luma, chroma, rgb, boxed, planes[3];
};

cv::Mat resized(const cv::Mat &from, cv::Mat &to, cv::Size size)
{
	if (from.size() == size)
		return from;
	cv::resize(from, to, size, 0, 0, cv::INTER_LINEAR);
	return to;
}

cv::Mat to_rgb(const frame_job &job, buffers &own)
{
	const cv::Size from(job.src_width, job.src_height),
		to(job.picture.width, job.picture.height);
	uint8_t *const src = const_cast<uint8_t *>(job.src);

	if (job.format == TM_PIXEL_RGB)
		return resized(cv::Mat(from, CV_8UC3, src), own.rgb, to);
	if (job.format == TM_PIXEL_NV12) {
		const cv::Mat luma(from, CV_8UC1, src),
			chroma(from / 2, CV_8UC2, src + from.area());

		if (job.recipe & RESIZE_FIRST) {
			cv::cvtColorTwoPlane(resized(luma, own.luma, to),
					     resized(chroma, own.chroma, to / 2), own.rgb,
					     cv::COLOR_YUV2RGB_NV12);
			return own.rgb;
		}
		cv::cvtColorTwoPlane(luma, chroma, own.full, cv::COLOR_YUV2RGB_NV12);
	} else if (job.recipe & RESIZE_FIRST) {
		/* As pairs of bytes Y comes out right, and as fours U and V do. */
		cv::resize(cv::Mat(from, CV_8UC2, src), own.luma, to);
		cv::resize(cv::Mat(from.height, from.width / 2, CV_8UC4, src), own.chroma,
			   cv::Size(to.width / 2, to.height));
		uint16_t *const pixels = own.luma.ptr<uint16_t>();
		const uint16_t *const chroma = own.chroma.ptr<uint16_t>();

		for (int i = 0, count = to.area(); i < count; i++)
			pixels[i] = (pixels[i] & 0xff) | (chroma[i] & 0xff00);
		cv::cvtColor(own.luma, own.rgb, cv::COLOR_YUV2RGB_YUY2);
		return own.rgb;
	} else {
		cv::cvtColor(cv::Mat(from, CV_8UC2, src), own.full, cv::COLOR_YUV2RGB_YUY2);
	}
	return resized(own.full, own.rgb, to);
}

void to_blob(const frame_job &job, cv::Mat rgb, buffers &own)
{
	const tm_rect &at = job.picture;
	cv::Mat blob({ 1, 3, job.height, job.width }, CV_32F, job.dst);
	cv::dnn::Image2BlobParams params;

	for (int c = 0; c < 3; c++) {
		params.scalefactor[c] = job.gain[c];
		params.mean[c] = -job.bias[c] / job.gain[c];
	}
	if (at.width != job.width || at.height != job.height) {
		cv::copyMakeBorder(rgb, own.boxed, at.y, job.height - at.y - at.height, at.x,
				   job.width - at.x - at.width, cv::BORDER_CONSTANT,
				   cv::Scalar::all(job.fill));
		rgb = own.boxed;
	}
	cv::dnn::blobFromImageWithParams(rgb, blob, params);
}

} // namespace

void opencv_run(void *context)
{
	static const bool one_thread = (cv::setNumThreads(0), true);
	static buffers all[OPENCV_RECIPES];
	const frame_job &job = *static_cast<const frame_job *>(context);
	const cv::Rect picture(job.picture.x, job.picture.y, job.picture.width, job.picture.height);
	const cv::Size size(job.width, job.height);
	buffers &own = all[job.recipe];
	const cv::Mat rgb = to_rgb(job, own);

	(void)one_thread;
	if (job.to_floats && !(job.recipe & SPLIT))
		return to_blob(job, rgb, own);
	fill_border(&job);
	if (!job.to_floats)
		return rgb.convertTo(cv::Mat(size, CV_8SC3, job.dst)(picture), CV_8S, job.gain[0],
				     job.bias[0]);
	cv::split(rgb, own.planes);
	for (int c = 0; c < 3; c++)
		own.planes[c].convertTo(
			cv::Mat(size, CV_32F,
				static_cast<float *>(job.dst) + c * size.area())(picture),
			CV_32F, job.gain[c], job.bias[c]);
}
