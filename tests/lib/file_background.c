// SPDX-License-Identifier: GPL-2.0-only
/* Progress, cancellation, and what a transfer holds while it runs. */
#include <poll.h>
#include <semaphore.h>

#include "libtm/interop/io/transfer.h"
#include "tests/common/file_io.h"
#include "tests/common/process.h"

#define REPEATS 12

struct watch {
	uint64_t done, total;
	size_t calls;
	bool went_back, cancel, pause;
	sem_t paused, resume;
};

static int watch_progress(void *context, uint64_t done, uint64_t total)
{
	struct watch *const watch = context;

	watch->went_back |= done <= watch->done || done > total;
	watch->done = done;
	watch->total = total;
	if (!watch->calls++ && watch->pause) {
		sem_post(&watch->paused);
		sem_wait(&watch->resume);
	}
	return watch->cancel;
}

static void attach(struct watch *watch, struct tm_io_opts *opts)
{
	sem_init(&watch->paused, 0, 0);
	sem_init(&watch->resume, 0, 0);
	opts->progress = watch_progress;
	opts->context = watch;
}

/* More than is ever in flight, from a small file. */
static struct tm_tensor *repeat_file(struct tm_file_range ranges[REPEATS])
{
	struct tm_tensor *const tensor = byte_tensor(REPEATS * (size_t)(3 << 20), NULL);

	for (size_t i = 0; i < REPEATS; i++)
		ranges[i] = (struct tm_file_range){ tensor, 0, i * (3 << 20), 3 << 20 };
	return tensor;
}

TEST_F(disk, progress_rises_to_the_total_or_cancels)
{
	struct tm_file_range ranges[REPEATS];
	struct tm_tensor *const tensor = repeat_file(ranges);

	for (enum tm_io_route route = TM_IO_DIRECT; route <= TM_IO_BUFFERED; route++) {
		struct watch watch = { 0 };

		attach(&watch, &self->opts);
		self->opts.route = route;
		self->opts.threads = 0;
		ASSERT_OK(tm_file_read(self->file, ranges, REPEATS, &self->opts, NULL));
		EXPECT_FALSE(watch.went_back);
		EXPECT_EQ(tm_tensor_desc(tensor)->size, watch.total);
		EXPECT_EQ(watch.total, watch.done);
		for (size_t i = 0; i < REPEATS; i++)
			EXPECT_EQ(0, memcmp((const char *)tm_tensor_data(tensor) + i * (3 << 20),
					    self->bytes, 3 << 20));

		watch = (struct watch){ .cancel = true };
		self->opts.threads = 1;
		EXPECT_FAILS(ECANCELED, "cancelled",
			     tm_file_read(self->file, ranges, REPEATS, &self->opts, &self->report));
		EXPECT_EQ(1, watch.calls);
		EXPECT_LT(self->report.bytes, watch.total);
	}
	tm_tensor_unref(tensor);
}

TEST_F(disk, a_transfer_can_be_polled_and_owns_its_tensor_meanwhile)
{
	struct watch watch = { .pause = true };
	struct pollfd ended = { .events = POLLIN };
	struct tm_transfer *transfer;
	void *data;

	attach(&watch, &self->opts);
	ASSERT_OK(tm_file_start_read(self->file, &self->range, 1, &self->opts, &transfer));
	ended.fd = tm_transfer_fd(transfer);
	sem_wait(&watch.paused);
	EXPECT_EQ(0, poll(&ended, 1, 0));
	EXPECT_FAILS(EAGAIN, "running", tm_transfer_wait(transfer, TM_NO_WAIT, NULL));
	EXPECT_FAILS(ETIMEDOUT, "running", tm_transfer_wait(transfer, 1, NULL));
	EXPECT_EQ(-EAGAIN, tm_tensor_map(self->tensor, TM_READ, TM_NO_WAIT, &data));
	EXPECT_EQ(-EBUSY, tm_tensor_deallocate(self->tensor));

	sem_post(&watch.resume);
	ASSERT_OK(tm_tensor_map(self->tensor, TM_READ, TM_FOREVER, &data));
	EXPECT_EQ(0, memcmp(data, self->bytes, FILE_SIZE));
	EXPECT_EQ(1, poll(&ended, 1, -1));
	for (int twice = 0; twice < 2; twice++)
		ASSERT_OK(tm_transfer_wait(transfer, TM_NO_WAIT, &self->report));
	EXPECT_EQ(FILE_SIZE, self->report.bytes);
	tm_transfer_destroy(transfer);
}

static void *wait_for_ever(void *transfer)
{
	return (void *)(intptr_t)tm_transfer_wait(transfer, TM_FOREVER, NULL);
}

TEST_F(disk, a_cancelled_waiter_still_waits_to_the_end)
{
	struct watch watch = { .pause = true };
	struct tm_transfer *transfer;
	pthread_t waiter;
	void *result;

	attach(&watch, &self->opts);
	ASSERT_OK(tm_file_start_read(self->file, &self->range, 1, &self->opts, &transfer));
	sem_wait(&watch.paused);
	ASSERT_EQ(0, pthread_create(&waiter, NULL, wait_for_ever, transfer));
	pthread_cancel(waiter);
	usleep(10000);
	sem_post(&watch.resume);
	pthread_join(waiter, &result);
	EXPECT_EQ(NULL, result);
	tm_transfer_destroy(transfer);
}

TEST_F(disk, many_may_wait_and_an_fd_is_made_only_when_asked_for)
{
	struct watch watch = { .pause = true };
	struct pollfd ended = { .events = POLLIN };
	struct tm_transfer *transfer;
	pthread_t waiters[3];
	size_t fds;

	attach(&watch, &self->opts);
	self->opts.route = TM_IO_BUFFERED;
	ASSERT_OK(tm_tensor_allocate(self->tensor));
	fds = count_open_fds();
	ASSERT_OK(tm_file_start_read(self->file, &self->range, 1, &self->opts, &transfer));
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		ASSERT_EQ(0, pthread_create(&waiters[i], NULL, wait_for_ever, transfer));
	sem_wait(&watch.paused);
	sem_post(&watch.resume);
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
		void *result;

		pthread_join(waiters[i], &result);
		EXPECT_EQ(NULL, result);
	}
	EXPECT_EQ(fds, count_open_fds());
	ended.fd = tm_transfer_fd(transfer);
	EXPECT_EQ(1, poll(&ended, 1, 0));
	EXPECT_EQ(ended.fd, tm_transfer_fd(transfer));
	tm_transfer_destroy(transfer);
	EXPECT_EQ(fds, count_open_fds());
}

/* The first round finds the file cold. Some file systems cannot tell what is cached. */
TEST_F(disk, a_small_read_of_what_is_cached_needs_no_thread)
{
	const struct tm_file_range ranges[] = { { self->tensor, 0, 0, 5000 },
						{ self->tensor, 2000000, 5000, 70001 } };

	for (int cached = 0; cached < 2; cached++) {
		uint8_t *const data = memset(tm_tensor_mutable_data(self->tensor), 0, FILE_SIZE);
		struct tm_transfer *transfer;

		ASSERT_OK(tm_file_start_read(self->file, ranges, 2, NULL, &transfer));
		if (cached && tmi_file_read_cached(self->file, &(char){ 0 }, 1, 0))
			EXPECT_FALSE(transfer->has_own_thread);
		ASSERT_OK(tm_transfer_wait(transfer, TM_FOREVER, &self->report));
		EXPECT_EQ(75001, self->report.route_bytes[TM_IO_BUFFERED]);
		EXPECT_EQ(0, memcmp(data, self->bytes, 5000));
		EXPECT_EQ(0, memcmp(data + 5000, self->bytes + 2000000, 70001));
		tm_transfer_destroy(transfer);
	}
}

static uint64_t live_bytes(struct tm_allocator *allocator)
{
	TM_OPTS(tm_allocator_stats, stats);

	return tm_allocator_trim(allocator) || tm_allocator_stats(allocator, &stats) ? 1 :
										       stats.live;
}

TEST_F(disk, memory_in_flight_outlives_its_handles_and_a_trim)
{
	struct watch watch = { .pause = true };
	struct tm_allocator *allocator;
	struct tm_transfer *transfer;

	attach(&watch, &self->opts);
	ASSERT_OK(tm_allocator_create(NULL, &allocator));
	ASSERT_OK(tm_tensor_set_allocator(self->tensor, allocator));
	ASSERT_OK(tm_file_start_read(self->file, &self->range, 1, &self->opts, &transfer));
	tm_tensor_unref(self->tensor);
	tm_file_close(self->file);
	self->tensor = NULL;
	self->file = NULL;
	sem_wait(&watch.paused);
	EXPECT_LE(FILE_SIZE, live_bytes(allocator));
	sem_post(&watch.resume);
	ASSERT_OK(tm_transfer_wait(transfer, TM_FOREVER, NULL));
	EXPECT_EQ(0, live_bytes(allocator));
	tm_transfer_destroy(transfer);
	tm_allocator_destroy(allocator);
}

TEST_F(disk, cancelling_stops_it_and_destroying_leaks_nothing)
{
	struct tm_file_range ranges[REPEATS];
	struct tm_tensor *const tensor = repeat_file(ranges);
	struct watch watch = { .pause = true };
	struct tm_transfer *transfer;
	size_t fds;

	attach(&watch, &self->opts);
	self->opts.threads = 1;
	ASSERT_OK(tm_tensor_allocate(tensor));
	/* The file gets its second fd at the first direct read. */
	ASSERT_OK(tm_file_read(self->file, &self->range, 1, NULL, NULL));
	fds = count_open_fds();
	ASSERT_OK(tm_file_start_read(self->file, ranges, REPEATS, &self->opts, &transfer));
	sem_wait(&watch.paused);
	tm_transfer_cancel(transfer);
	sem_post(&watch.resume);
	EXPECT_FAILS(ECANCELED, "cancelled", tm_transfer_wait(transfer, TM_FOREVER, &self->report));
	EXPECT_LT(self->report.bytes, watch.total);
	tm_transfer_destroy(transfer);

	ASSERT_OK(tm_file_start_read(self->file, ranges, REPEATS, NULL, &transfer));
	tm_transfer_destroy(transfer);
	ASSERT_OK(tm_tensor_deallocate(tensor));
	EXPECT_EQ(fds, count_open_fds());
	tm_tensor_unref(tensor);
}

TEST_F(disk, a_failure_reaches_the_thread_that_waits)
{
	struct tm_transfer *transfer;

	ASSERT_EQ(0, truncate(self->path.text, 10));
	ASSERT_OK(tm_file_start_read(self->file, &self->range, 1, NULL, &transfer));
	EXPECT_FAILS(ENODATA, "ends before", tm_transfer_wait(transfer, TM_FOREVER, NULL));
	tm_transfer_destroy(transfer);
}

TEST_F(disk, a_write_must_end_before_a_commit_and_is_not_a_childs)
{
	struct watch watch = { .pause = true };
	struct tm_transfer *transfer;
	pid_t child;

	attach(&watch, &self->opts);
	ASSERT_OK(tm_file_read(self->file, &self->range, 1, NULL, NULL));
	ASSERT_EQ(0, truncate(self->path.text, 0));
	ASSERT_OK(tm_file_start_write(self->file, &self->range, 1, &self->opts, &transfer));
	sem_wait(&watch.paused);
	EXPECT_FAILS(EBUSY, "still running", tm_file_commit(self->file));
	child = fork();
	if (!child) {
		const int err = tm_transfer_wait(transfer, TM_FOREVER, NULL);

		tm_transfer_destroy(transfer);
		_exit(err != -ECHILD);
	}
	EXPECT_EQ(0, wait_for_child(child));
	sem_post(&watch.resume);
	ASSERT_OK(tm_transfer_wait(transfer, TM_FOREVER, NULL));
	tm_transfer_destroy(transfer);
	ASSERT_OK(tm_file_commit(self->file));
	EXPECT_TRUE(file_holds(self->path.text, self->bytes, FILE_SIZE));
}

TEST_HARNESS_MAIN
