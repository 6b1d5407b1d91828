// SPDX-License-Identifier: MIT
/* Waiting for a slot, in one epoll set that an event loop can wait on too. */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "libtm/interop/ring/ring.h"

/* Nothing announces the end of a map, so a ring that is running dry looks this often. */
#define PARKED_RETRY_NS 1000000
#define EVENTS_AT_ONCE 8

int tmi_ring_watch(struct tm_ring *ring, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	if (epoll_ctl(ring->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return tmi_fail_errno("cannot wait for fd %d", fd);
	return 0;
}

static enum tmi_alarm wanted_alarm(const struct tm_ring *ring)
{
	if (!ring->watchers || ring->destroyed)
		return TMI_ALARM_OFF;
	if (!ring->source && ring->ready)
		return TMI_ALARM_NOW;
	if (ring->parked &&
	    !(ring->source &&
	      ring->source->slots_needed < (unsigned int)__builtin_popcount(ring->ready)))
		return TMI_ALARM_SOON;
	return TMI_ALARM_OFF;
}

void tmi_ring_set_alarm(struct tm_ring *ring)
{
	static const long delays[] = { [TMI_ALARM_SOON] = PARKED_RETRY_NS, [TMI_ALARM_NOW] = 1 };
	const enum tmi_alarm wanted = wanted_alarm(ring);

	if (wanted == ring->alarm)
		return;
	/* Setting a timer also takes back its expiry. NOW is a time long past, and rings at once. */
	timerfd_settime(ring->alarm_fd, wanted == TMI_ALARM_NOW ? TFD_TIMER_ABSTIME : 0,
			&(struct itimerspec){ .it_value.tv_nsec = delays[wanted] }, NULL);
	ring->alarm = wanted;
}

int tm_ring_fd(struct tm_ring *ring)
{
	const int err = tmi_ring_check_own(ring);

	if (err)
		return err;
	tmi_ring_lock(ring);
	ring->watchers += !ring->fd_given;
	ring->fd_given = true;
	tmi_ring_unlock(ring);
	return ring->epoll_fd;
}

/* Borrowers are found by fd, as one may have gone since the event. */
static void serve(struct tm_ring *ring, int fd)
{
	struct tmi_borrower *borrower = ring->borrowers;

	if (fd == ring->alarm_fd)
		ring->alarm = TMI_ALARM_RANG;
	while (borrower && borrower->fd != fd)
		borrower = borrower->next;
	if (borrower)
		borrower->on_readable(borrower);
}

/* Drops the lock to wait, and serves what came. Returns whether the source has something. */
static int await_events(struct tm_ring *ring, int timeout_ms)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	bool from_source = false;
	int count, error;

	ring->watchers += timeout_ms != 0;
	tmi_ring_unlock(ring);
	count = epoll_wait(ring->epoll_fd, events, EVENTS_AT_ONCE, timeout_ms);
	error = errno;
	tmi_ring_lock(ring);
	ring->watchers -= timeout_ms != 0;
	if (count < 0 && error != EINTR)
		return tmi_fail(error, "cannot wait for the ring: %m");
	for (int i = 0; i < count; i++) {
		if (ring->source && events[i].data.fd == ring->source->fd)
			from_source = true;
		else
			serve(ring, events[i].data.fd);
	}
	return from_source;
}

static int take_free_slot(struct tm_ring *ring)
{
	int slot;

	if (!ring->ready)
		return -EAGAIN;
	slot = __builtin_ctz(ring->ready);
	tm_frame_stamp(ring->slots[slot], ring->next_sequence++, monotonic_ns());
	return slot;
}

static int await_slot(struct tm_ring *ring, struct tmi_deadline *deadline)
{
	struct tmi_source *const source = ring->source;
	bool expired = false;
	int from_source = 0;

	for (;;) {
		int remaining, slot = tmi_ring_unpark(ring);

		if (slot)
			return slot;
		if (!source)
			slot = take_free_slot(ring);
		else
			slot = from_source ? source->take(source, ring) : -EAGAIN;
		if (slot != -EAGAIN)
			return slot;
		if (expired)
			return tmi_deadline_fail(
				deadline, source && ring->ready ? source->obstacle :
								  "every slot of the ring is held");
		remaining = tmi_deadline_remaining_ms(deadline);
		expired = !remaining;
		from_source = await_events(ring, remaining);
		if (from_source < 0)
			return from_source;
	}
}

static int next_frame(struct tm_ring *ring, bool filled, int timeout_ms, struct tm_frame **out)
{
	int slot = tmi_ring_check_own(ring);

	if (slot)
		return slot;
	if (filled != !!ring->source)
		return tmi_fail(EINVAL,
				filled ? "nobody else fills this ring: acquire its slots" :
					 "somebody else fills this ring: dequeue its frames");
	tmi_ring_lock(ring);
	slot = await_slot(ring, TMI_DEADLINE(timeout_ms));
	if (slot >= 0)
		*out = tmi_ring_hold(ring, (unsigned int)slot);
	tmi_ring_unlock(ring);
	return MIN(slot, 0);
}

int tm_ring_acquire(struct tm_ring *ring, int timeout_ms, struct tm_frame **out)
{
	return next_frame(ring, false, timeout_ms, out);
}

int tm_ring_dequeue(struct tm_ring *ring, int timeout_ms, struct tm_frame **out)
{
	return next_frame(ring, true, timeout_ms, out);
}
