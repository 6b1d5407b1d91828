// SPDX-License-Identifier: GPL-2.0-only
/*
 * conventions PICTURE...: compares tm's pixels with those of cvtColor() and resize(), and fails
 * if they differ by more than docs/preprocessing.md says. Each row has the limit as its peer.
 */
#include <err.h>

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <libtm/preprocess.h>

extern "C" {
#include "tests/bench/common/bench.h"
}

namespace
{

struct source {
	tm_pixel_format format;
	int from_bgr, to_rgb;
};

struct differences {
	double count, sum, most;
};

cv::Mat convert(const cv::Mat &from, int code)
{
	cv::Mat to;

	cv::cvtColor(from, to, code);
	return to;
}

cv::Mat make_frame(const cv::Mat &bgr, const source &source)
{
	cv::Mat frame = convert(bgr, source.from_bgr);
	const int area = bgr.size().area();

	if (source.format == TM_PIXEL_NV12 || source.format == TM_PIXEL_NV21) {
		const cv::Mat planes = cv::Mat(2, area / 4, CV_8U, frame.data + area).t();

		memcpy(frame.data + area, planes.data, area / 2);
	}
	return frame;
}

cv::Mat run_tm(const cv::Mat &bytes, cv::Size from, tm_pixel_format format, cv::Rect crop,
	       cv::Size to, tm_filter filter)
{
	const void *const buffer = bytes.data;
	tm_preprocess_opts opts = {};
	tm_preprocessor *preprocessor;
	cv::Mat rgb(to, CV_8UC3);
	tm_frame_desc frame;
	tm_desc input;

	opts.struct_size = sizeof(opts);
	opts.crop = { crop.x, crop.y, crop.width, crop.height };
	opts.filter = filter;
	bench_check(tm_frame_desc_init(&frame, format, from.width, from.height), "frame");
	frame.matrix = TM_MATRIX_BT601;
	frame.range = format >= TM_PIXEL_YUYV ? TM_RANGE_LIMITED : TM_RANGE_FULL;
	bench_check(tm_desc_init(&input, TM_U8, TM_HWC, TM_DIMS(to.height, to.width, 3)), "input");
	bench_check(tm_preprocessor_create(&frame, &input, &opts, &preprocessor), "create");
	bench_check(tm_preprocessor_run(preprocessor, &buffer, rgb.data), "run");
	tm_preprocessor_destroy(preprocessor);
	return rgb;
}

/* OpenCV steps in 16-bit fixed point, so this close to a pixel's edge it may take either side. */
bool is_tie(int index, int count, int length)
{
	return std::abs(std::remainder((index + 0.5) * length / count, 1)) < count / 65536.0;
}

void forgive_ties(cv::Mat &difference, cv::Size from)
{
	for (int x = 0; x < difference.cols; x++)
		if (is_tie(x, difference.cols, from.width))
			difference.col(x) = cv::Scalar::all(0);
	for (int y = 0; y < difference.rows; y++)
		if (is_tie(y, difference.rows, from.height))
			difference.row(y) = cv::Scalar::all(0);
}

void compare(const cv::Mat &bgr, const source &source, tm_filter filter, differences &found)
{
	const cv::Mat frame = make_frame(bgr, source), rgb = convert(frame, source.to_rgb);
	const cv::Rect whole(cv::Point(), bgr.size());
	const int interpolation = filter == TM_FILTER_NEAREST ? cv::INTER_NEAREST_EXACT :
								cv::INTER_LINEAR;
	cv::Mat theirs, difference, clipped;

	for (const cv::Rect crop : { whole, cv::Rect(33, 17, 201, 155) }) {
		for (const cv::Size size :
		     { crop.size(), cv::Size(224, 224), cv::Size(640, 640), cv::Size(97, 61) }) {
			cv::resize(rgb(crop), theirs, size, 0, 0, interpolation);
			cv::absdiff(theirs,
				    run_tm(frame, bgr.size(), source.format, crop, size, filter),
				    difference);
			found.count += 3.0 * size.area();
			found.sum += cv::norm(difference, cv::NORM_L1);

			/* OpenCV clips colours before it resizes, and tm after. */
			cv::Mat((rgb(crop) == 0) | (rgb(crop) == 255)).convertTo(clipped, CV_32F);
			cv::resize(clipped, clipped, size, 0, 0, interpolation);
			difference.setTo(0, clipped > 0);
			if (filter == TM_FILTER_NEAREST)
				forgive_ties(difference, crop.size());
			found.most = std::max(found.most, cv::norm(difference, cv::NORM_INF));
		}
	}
}

bool report(tm_filter filter, const char *what, double value, double limit)
{
	bench_row("/255", value, "limit", limit, "%s difference from OpenCV, %s", what,
		  filter == TM_FILTER_NEAREST ? "nearest" : "bilinear");
	return value <= limit;
}

} // namespace

int main(int argc, char **argv)
{
	static const source sources[] = {
		{ TM_PIXEL_RGB, cv::COLOR_BGR2RGB, cv::COLOR_RGBA2RGB },
		{ TM_PIXEL_BGRX, cv::COLOR_BGR2BGRA, cv::COLOR_BGRA2RGB },
		{ TM_PIXEL_YUYV, cv::COLOR_BGR2YUV_YUY2, cv::COLOR_YUV2RGB_YUY2 },
		{ TM_PIXEL_UYVY, cv::COLOR_BGR2YUV_UYVY, cv::COLOR_YUV2RGB_UYVY },
		{ TM_PIXEL_NV12, cv::COLOR_BGR2YUV_I420, cv::COLOR_YUV2RGB_NV12 },
		{ TM_PIXEL_NV21, cv::COLOR_BGR2YUV_YV12, cv::COLOR_YUV2RGB_NV21 },
		{ TM_PIXEL_I420, cv::COLOR_BGR2YUV_I420, cv::COLOR_YUV2RGB_I420 },
	};
	std::vector<cv::Mat> pictures;
	bool agrees = argc > 1;

	for (int i = 1; i < argc; i++) {
		const cv::Mat picture = cv::imread(argv[i]);

		if (picture.empty())
			errx(1, "%s is no picture", argv[i]);
		pictures.push_back(picture(cv::Rect(0, 0, picture.cols & ~1, picture.rows & ~1)));
	}
	for (const tm_filter filter : { TM_FILTER_BILINEAR, TM_FILTER_NEAREST }) {
		differences found = {};

		for (const source &source : sources)
			for (const cv::Mat &picture : pictures)
				compare(picture, source, filter, found);
		agrees &= report(filter, "mean", found.sum / found.count, 0.25);
		agrees &= report(filter, "largest undocumented", found.most, 1);
	}
	if (!agrees)
		errx(1, "tm and OpenCV differ by more than the limits");
	return 0;
}
