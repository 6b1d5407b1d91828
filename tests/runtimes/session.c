// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/runtimes/session.h"

void check_ort(OrtStatus *status)
{
	if (status)
		errx(1, "%s", ORT->GetErrorMessage(status));
}

OrtSession *open_session(OrtEnv *env, const char *model, OrtSessionOptions *options)
{
	OrtSession *session;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/onnxruntime/%s.onnx", getenv("BUILD") ?: "build", model);
	check_ort(ORT->SetIntraOpNumThreads(options, 1));
	check_ort(ORT->CreateSession(env, path, options, &session));
	ORT->ReleaseSessionOptions(options);
	return session;
}

OrtSessionOptions *libtm_options(void)
{
	OrtSessionOptions *options;

	check_ort(tm_ort_options_create(&options));
	return options;
}

OrtSessionOptions *default_options(void)
{
	OrtSessionOptions *options;

	check_ort(ORT->CreateSessionOptions(&options));
	return options;
}

OrtValue *run_session(OrtSession *session, const OrtValue *input, OrtValue *output)
{
	check_ort(ORT->Run(session, NULL, (const char *[]){ "input" }, &input, 1,
			   (const char *[]){ "output" }, 1, &output));
	return output;
}

void *data_of(OrtValue *value)
{
	void *data;

	check_ort(ORT->GetTensorMutableData(value, &data));
	return data;
}

void fill_value(OrtValue *value)
{
	float *const data = data_of(value);
	size_t size;

	check_ort(ORT->GetTensorSizeInBytes(value, &size));
	for (size_t i = 0; i < size / sizeof(*data); i++)
		data[i] = (float)(i * 7919 % 1009) / 504 - 1;
}
