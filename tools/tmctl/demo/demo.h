/* SPDX-License-Identifier: MIT */
/* The parts of `tmctl demo`. A call that fails has said why, and returns an exit status. */
#ifndef TMCTL_DEMO_H
#define TMCTL_DEMO_H

#include <limits.h>
#include <sys/types.h>

#include <libtm/camera.h>
#include <libtm/device.h>
#include <libtm/gpu.h>
#include <libtm/preprocess.h>
#include <libtm/socket.h>

#include "edu.h"
#include "tools/tmctl/command.h"

#define DEMO_TIMEOUT_MS 60000

/* checks.c */

/* Says what libtm could not do, unless `err` is 0. */
int check_call(int err, const char *job);

/* Whether the first `size` bytes of the tensor are these. */
int check_bytes(struct tm_tensor *tensor, const void *expected, size_t size, const char *what);

/* So that what is there later cannot be left over from before. */
int wipe(struct tm_tensor *tensor);

/* Bytes with no short period. */
void fill_with_noise(uint8_t *bytes, size_t size);

/* devices.c */

struct devices {
	char camera[PATH_MAX];
	char gpu[PATH_MAX];
	char accelerator[PATH_MAX]; /* its name on the PCI bus */
	char disk[PATH_MAX]; /* a folder */
	bool has_iommu;
};

/* Leaves `disk` alone if it is set. */
int find_devices(struct devices *devices);

/* camera.c */

struct camera {
	struct tm_camera *device;
	uint8_t *picture; /* what every frame should hold, as read() copied it from the driver */
	size_t size;
};

int camera_open(struct camera *camera, const char *path);
void camera_close(struct camera *camera);
int camera_check_frame(const struct camera *camera, struct tm_frame *frame);
int camera_check_own_buffer(const struct camera *camera);

/* accelerator.c */

struct accelerator {
	struct edu edu;
	struct tm_device *device;
	struct tm_tensor *output;
	const uint8_t *expected; /* of the output */
	uint64_t input_address, output_address;
	unsigned int runs;
};

int accelerator_open(struct accelerator *accelerator, const char *name);
void accelerator_close(struct accelerator *accelerator);

/* Copies a part of the frame, another each time, to the output. `picture` is what it holds. */
int accelerator_run(struct accelerator *accelerator, struct tm_frame *frame,
		    const uint8_t *picture);

/* gpu.c */

int gpu_check_own_buffer(struct tm_gpu *gpu);
int gpu_check_import(struct tm_gpu *gpu, struct tm_tensor *tensor, const void *expected);

/* disk.c */

#define DISK_FILE_SIZE (4 << 20)

int disk_check_read(const char *folder);

/* model.c */

#define MODEL_SIDE 224

struct model {
	struct tm_tensor *input;
	struct tm_preprocessor *preprocessor;
};

int model_open(struct model *model, const struct tm_frame_desc *frames);
void model_close(struct model *model);
int model_check_input(const struct model *model, struct tm_frame *frame);

/* consumer.c */

struct consumer {
	pid_t pid;
	int socket;
	int answers;
	struct tm_consumer *link;
};

int consumer_start(struct consumer *consumer);
int consumer_connect(struct consumer *consumer, struct tm_ring *ring);
int consumer_check_frame(const struct consumer *consumer, struct tm_frame *frame,
			 const struct camera *camera);

/* Ends its stream, and returns the process's own status. */
int consumer_finish(struct consumer *consumer);

#endif
