// SPDX-License-Identifier: MIT
#include <poll.h>

#include "libtm/base/deadline.h"
#include "libtm/base/error.h"
#include "libtm/base/util.h"

#define NS_PER_MS 1000000
#define NS_PER_S 1000000000

static uint64_t expiry_ns(struct tmi_deadline *deadline)
{
	if (!deadline->at_ns)
		deadline->at_ns = monotonic_ns() + (uint64_t)deadline->timeout_ms * NS_PER_MS;
	return deadline->at_ns;
}

int tmi_deadline_remaining_ms(struct tmi_deadline *deadline)
{
	uint64_t expiry, now;

	if (deadline->timeout_ms <= 0)
		return deadline->timeout_ms;
	expiry = expiry_ns(deadline);
	now = monotonic_ns();
	return expiry > now ? (int)div_round_up(expiry - now, NS_PER_MS) : 0;
}

int tmi_deadline_fail(const struct tmi_deadline *deadline, const char *obstacle)
{
	if (!deadline->timeout_ms)
		return tmi_fail(EAGAIN, "%s", obstacle);
	return tmi_fail(ETIMEDOUT, "%s, still after %d ms", obstacle, deadline->timeout_ms);
}

int tmi_deadline_poll(struct tmi_deadline *deadline, int fd, short events, const char *obstacle)
{
	struct pollfd wanted = { .fd = fd, .events = events };
	int ready;

	do
		ready = poll(&wanted, 1, tmi_deadline_remaining_ms(deadline));
	while (ready < 0 && errno == EINTR);
	if (ready < 0)
		return tmi_fail_errno("cannot poll fd %d", fd);
	if (wanted.revents & POLLNVAL)
		return tmi_fail(EBADF, "fd %d is not open", fd);
	return ready ? 0 : tmi_deadline_fail(deadline, obstacle);
}

int tmi_deadline_wait(struct tmi_deadline *deadline, pthread_cond_t *condition,
		      pthread_mutex_t *mutex, const char *obstacle)
{
	struct timespec expiry;

	if (deadline->timeout_ms < 0) {
		pthread_cond_wait(condition, mutex);
		return 0;
	}
	if (!deadline->timeout_ms)
		return tmi_deadline_fail(deadline, obstacle);
	expiry.tv_sec = (time_t)(expiry_ns(deadline) / NS_PER_S);
	expiry.tv_nsec = (long)(expiry_ns(deadline) % NS_PER_S);
	if (pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &expiry))
		return tmi_deadline_fail(deadline, obstacle);
	return 0;
}
