/* SPDX-License-Identifier: GPL-2.0-only */
/* Running the models of models.py, for the test and the benchmark. A failure ends the program. */
#ifndef TESTS_RUNTIMES_SESSION_H
#define TESTS_RUNTIMES_SESSION_H

#include <tm_onnxruntime.h>

#define ORT (OrtGetApiBase()->GetApi(ORT_API_VERSION))

void check_ort(OrtStatus *status);

/* Opens $BUILD/onnxruntime/MODEL.onnx with one thread, and releases the options. */
OrtSession *open_session(OrtEnv *env, const char *model, OrtSessionOptions *options);

OrtSessionOptions *libtm_options(void);
OrtSessionOptions *default_options(void);

/* ONNX Runtime allocates the output if that is NULL. Returns the output. */
OrtValue *run_session(OrtSession *session, const OrtValue *input, OrtValue *output);

void *data_of(OrtValue *value);

/* Fills an f32 value with the same numbers each time. */
void fill_value(OrtValue *value);

#endif
