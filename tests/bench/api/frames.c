// SPDX-License-Identifier: GPL-2.0-only
/* Frames and rings within one process, beside what their user would otherwise write. */
#include <pthread.h>
#include <stdlib.h>

#include <libtm/preprocess.h>
#include <libtm/ring.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"

#define SECONDS 0.3

/* Counted, stamped buffers that a thread can wait for. */
struct pool {
	pthread_mutex_t mutex;
	pthread_cond_t freed;
	struct buffer {
		struct buffer *next;
		_Atomic unsigned int references;
		uint64_t sequence, timestamp;
	} * free;
	uint64_t sequence;
};

static void go_round_pool(void *context)
{
	struct pool *const pool = context;
	struct buffer *buffer;

	pthread_mutex_lock(&pool->mutex);
	while (!pool->free)
		pthread_cond_wait(&pool->freed, &pool->mutex);
	buffer = pool->free;
	pool->free = buffer->next;
	*buffer = (struct buffer){ NULL, 1, pool->sequence++, monotonic_ns() };
	pthread_mutex_unlock(&pool->mutex);
	bench_use(buffer);
	if (--buffer->references)
		return;
	pthread_mutex_lock(&pool->mutex);
	buffer->next = pool->free;
	pool->free = buffer;
	pthread_cond_signal(&pool->freed);
	pthread_mutex_unlock(&pool->mutex);
}

static void go_round_ring(void *ring)
{
	struct tm_frame *frame;

	bench_check(tm_ring_acquire(ring, TM_FOREVER, &frame), "acquire");
	tm_frame_unref(frame);
}

struct job {
	struct tm_frame *frame;
	struct tm_preprocessor *preprocessor;
	struct tm_tensor *input;
	const void *from;
	void *to;
};

static void preprocess_frame(void *context)
{
	const struct job *const job = context;

	bench_check(tm_frame_preprocess(job->frame, job->preprocessor, job->input, TM_FOREVER),
		    "preprocess");
}

static void preprocess_pointers(void *context)
{
	const struct job *const job = context;

	bench_check(tm_preprocessor_run(job->preprocessor, &job->from, job->to), "preprocess");
}

static void measure(uint32_t width, uint32_t height, int64_t side)
{
	struct pool pool = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
			     &(struct buffer){ 0 }, 0 };
	struct bench_contender rounds[] = { { go_round_ring, NULL, 0 },
					    { go_round_pool, &pool, 0 } };
	struct job job;
	struct bench_contender jobs[] = { { preprocess_frame, &job, 0 },
					  { preprocess_pointers, &job, 0 } };
	struct tm_frame_desc picture;
	struct tm_ring *ring;
	struct tm_desc desc;

	bench_check(tm_frame_desc_init(&picture, TM_PIXEL_NV12, width, height), "describe");
	picture.matrix = TM_MATRIX_BT709;
	picture.range = TM_RANGE_LIMITED;
	bench_check(tm_ring_create(&picture, NULL, &ring), "ring");
	rounds[0].context = ring;
	bench_compare(rounds, 2, SECONDS);
	bench_row("ns", rounds[0].ns, "pool under a mutex", rounds[1].ns,
		  "ring acquire + unref, %ux%u", width, height);

	bench_check(tm_ring_acquire(ring, TM_NO_WAIT, &job.frame), "acquire");
	bench_check(tm_desc_init(&desc, TM_U8, TM_NHWC, TM_DIMS(1, side, side, 3)), "describe");
	bench_check(tm_tensor_create(&desc, NULL, &job.input), "tensor");
	bench_check(tm_preprocessor_create(&picture, &desc, NULL, &job.preprocessor), "prepare");
	job.from = tm_tensor_data(tm_frame_buffer(job.frame, 0));
	job.to = tm_tensor_mutable_data(job.input);
	bench_compare(jobs, 2, SECONDS);
	bench_row("ns", jobs[0].ns, "on plain pointers", jobs[1].ns,
		  "frame preprocess, %ux%u to %dx%d", width, height, (int)side, (int)side);
	tm_preprocessor_destroy(job.preprocessor);
	tm_tensor_unref(job.input);
	tm_frame_unref(job.frame);
	tm_ring_destroy(ring);
}

int main(void)
{
	measure(320, 180, 96);
	measure(1920, 1080, 640);
	return 0;
}
