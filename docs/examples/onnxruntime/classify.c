// SPDX-License-Identifier: MIT
/*
 * Takes a frame through the one-pass conversion into an ImageNet classifier, such as MobileNet or
 * ResNet. The frame is 640x480 NV12, on standard input.
 *
 *	classify MODEL.onnx <frame.nv12
 */
#include <err.h>
#include <stdio.h>

#include <libtm/tm.h>
#include <tm_onnxruntime.h>

#define WIDTH 640
#define HEIGHT 480
#define CLASSES 1000

static const OrtApi *ort;

static void check(int result)
{
	if (result)
		errx(1, "%s", tm_error_message());
}

static void check_ort(OrtStatus *status)
{
	if (status)
		errx(1, "%s", ort->GetErrorMessage(status));
}

static void preprocess(const void *pixels, struct tm_tensor *input)
{
	TM_OPTS(tm_preprocess_opts, opts, .mean = { 123.675f, 116.28f, 103.53f },
		.scale = { 1 / 58.395f, 1 / 57.12f, 1 / 57.375f });
	struct tm_preprocessor *preprocessor;
	struct tm_frame_desc frame;
	void *data;

	check(tm_frame_desc_init(&frame, TM_PIXEL_NV12, WIDTH, HEIGHT));
	frame.matrix = TM_MATRIX_BT601;
	frame.range = TM_RANGE_LIMITED;
	check(tm_preprocessor_create(&frame, tm_tensor_desc(input), &opts, &preprocessor));
	check(tm_tensor_map(input, TM_WRITE, TM_FOREVER, &data));
	check(tm_preprocessor_run(preprocessor, &pixels, data));
	check(tm_tensor_unmap(input));
	tm_preprocessor_destroy(preprocessor);
}

static void infer(const char *model, struct tm_tensor *input, struct tm_tensor *output)
{
	char *input_name, *output_name;
	OrtSessionOptions *options;
	OrtAllocator *allocator;
	OrtSession *session;
	OrtValue *in, *out;
	OrtEnv *env;

	check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "classify", &env));
	check_ort(tm_ort_allocator_register(env, NULL, &allocator));
	check_ort(tm_ort_options_create(&options));
	check_ort(ort->CreateSession(env, model, options, &session));
	check_ort(tm_ort_value_create(input, TM_READ, TM_FOREVER, &in));
	check_ort(tm_ort_value_create(output, TM_WRITE, TM_FOREVER, &out));

	check_ort(ort->SessionGetInputName(session, 0, allocator, &input_name));
	check_ort(ort->SessionGetOutputName(session, 0, allocator, &output_name));
	check_ort(ort->Run(session, NULL, (const char *[]){ input_name },
			   (const OrtValue *[]){ in }, 1, (const char *[]){ output_name }, 1,
			   &out));

	allocator->Free(allocator, input_name);
	allocator->Free(allocator, output_name);
	ort->ReleaseValue(in);
	ort->ReleaseValue(out);
	ort->ReleaseSession(session);
	ort->ReleaseSessionOptions(options);
	check_ort(tm_ort_allocator_unregister(env, allocator));
	ort->ReleaseEnv(env);
}

int main(int argc, char **argv)
{
	static uint8_t pixels[WIDTH * HEIGHT * 3 / 2];
	struct tm_tensor *input, *output;
	struct tm_desc desc;
	const float *scores;
	int best = 0;

	if (argc != 2)
		errx(2, "usage: classify MODEL.onnx <frame.nv12");
	if (fread(pixels, sizeof(pixels), 1, stdin) != 1)
		errx(1, "standard input is not a %dx%d NV12 frame", WIDTH, HEIGHT);
	ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);

	check(tm_desc_init(&desc, TM_F32, TM_NCHW, TM_DIMS(1, 3, 224, 224)));
	check(tm_tensor_create(&desc, NULL, &input));
	check(tm_desc_init(&desc, TM_F32, TM_NC, TM_DIMS(1, CLASSES)));
	check(tm_tensor_create(&desc, NULL, &output));
	preprocess(pixels, input);
	infer(argv[1], input, output);

	scores = tm_tensor_data(output);
	for (int i = 1; i < CLASSES; i++)
		best = scores[i] > scores[best] ? i : best;
	printf("class %d, with a score of %g\n", best, scores[best]);
	tm_tensor_unref(input);
	tm_tensor_unref(output);
	return 0;
}
