// SPDX-License-Identifier: GPL-2.0-only
/* A device's begin and end under bounced DMA, for part of 64 MiB and for a buffer of that size. */
/* Guest: --append swiotlb=65536,force */
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/share/bytes.h"

#define LARGE ((int64_t)64 << 20)

struct job {
	struct tm_device *device;
	struct tm_use use;
};

static void sync_once(void *context)
{
	const struct job *const job = context;

	bench_check(tm_device_begin(job->device, &job->use, 1, TM_FOREVER), "begin");
	bench_check(tm_device_end(job->device, &job->use, 1), "end");
}

static struct tm_tensor *new_buffer(int64_t size, bool exported)
{
	struct tm_tensor *const tensor = new_bytes(NULL, (size_t)size, TM_TENSOR_SHAREABLE);
	int fd;

	if (exported) {
		bench_check(tm_tensor_export(tensor, TM_READ_WRITE, &fd, NULL), "export");
		close(fd);
	}
	return tensor;
}

static void compare(struct tm_device *device, bool exported)
{
	struct tm_tensor *const large = new_buffer(LARGE, exported);

	for (int64_t size = 4 << 10; size <= 1 << 20; size <<= 8) {
		const int64_t origin = LARGE - 3 * size;
		struct job part = { device, { NULL, TM_READ_WRITE } };
		struct job whole = { device, { new_buffer(size, exported), TM_READ_WRITE } };
		struct bench_contender timed[] = { { sync_once, &part, 0 },
						   { sync_once, &whole, 0 } };

		bench_check(tm_tensor_slice(large, &origin, &size, &part.use.tensor), "slice");
		sync_once(&part);
		sync_once(&whole);
		bench_compare(timed, 2, 0.5);
		bench_row("us", timed[0].ns / 1000, "a buffer of that size", timed[1].ns / 1000,
			  "bounced sync of %d KiB in 64 MiB%s", (int)(size >> 10),
			  exported ? ", exported" : "");
		tm_tensor_unref(part.use.tensor);
		tm_tensor_unref(whole.use.tensor);
	}
	tm_tensor_unref(large);
}

int main(void)
{
	const TM_OPTS(tm_device_opts, opts, .address_bits = 32);
	struct tm_device *device;

	bench_check(tm_device_open(getenv("TM_TEST_EDU"), &opts, &device), "open");
	compare(device, false);
	compare(device, true);
	tm_device_close(device);
	return 0;
}
