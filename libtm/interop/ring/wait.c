// SPDX-License-Identifier: MIT
/* Waiting for a slot, in one epoll set that an event loop can wait on too. */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "libtm/interop/ring/ring.h"

/* Nothing announces the end of a map, so a ring that is running dry looks this often. */
#define PARKED_RETRY_NS 1000000
#define EVENTS_AT_ONCE 8
/* About what a sleep and a wake-up cost; and longer for a process that has to wake up first. */
#define SPIN_NS 50000
#define SPIN_AFTER_BELL_NS 200000
#define MOST_SHORTCUTS_SKIPPED 255

int tmi_ring_watch(struct tm_ring *ring, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	if (epoll_ctl(ring->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return tmi_fail_errno("cannot wait for fd %d", fd);
	return 0;
}

static bool is_running_dry(const struct tm_ring *ring)
{
	return (unsigned int)__builtin_popcount(ring->ready) <=
	       (ring->source ? ring->source->slots_needed : 0);
}

static bool has_news(struct tmi_mailbox *mailbox)
{
	return tmi_mailbox_has_news(mailbox);
}

static bool has_just_rung(struct tmi_mailbox *mailbox)
{
	return mailbox->just_rung;
}

/* Asks those whose news a waiter needs. Consumers' releases can wait while the ring has slots. */
static bool any_mailbox(struct tm_ring *ring, bool (*ask)(struct tmi_mailbox *mailbox))
{
	if (ring->source && ring->source->mailbox && ask(ring->source->mailbox))
		return true;
	for (struct tmi_borrower *borrower = ring->borrowers; borrower; borrower = borrower->next)
		if (!borrower->ignored && is_running_dry(ring) && ask(&borrower->mailbox))
			return true;
	return false;
}

static bool has_free_slot(const struct tm_ring *ring)
{
	return !ring->source && ring->ready;
}

static enum tmi_alarm wanted_alarm(struct tm_ring *ring)
{
	if (!ring->watchers || ring->destroyed)
		return TMI_ALARM_OFF;
	if (has_free_slot(ring) || any_mailbox(ring, tmi_mailbox_watch))
		return TMI_ALARM_NOW;
	return ring->parked && is_running_dry(ring) ? TMI_ALARM_SOON : TMI_ALARM_OFF;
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
	while (borrower && borrower->mailbox.socket != fd)
		borrower = borrower->next;
	if (borrower)
		borrower->listen(borrower);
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

/* Looks out for another process's news, and returns whether some came. */
static bool spin(struct tm_ring *ring)
{
	const uint64_t end =
		monotonic_ns() + (any_mailbox(ring, has_just_rung) ? SPIN_AFTER_BELL_NS : SPIN_NS);

	while (monotonic_ns() < end) {
		tmi_ring_unlock(ring);
		tmi_relax_cpu();
		tmi_ring_lock(ring);
		if (has_free_slot(ring) || any_mailbox(ring, has_news))
			return true;
	}
	return false;
}

/*
 * Tries to do without epoll: a camera may have a frame already, and another process may be about to
 * answer. Each miss doubles the number of waits that do not try, so a slow stream or a single CPU
 * hardly ever does.
 */
static int try_shortcut(struct tm_ring *ring, bool may_wait)
{
	const bool ask_source = ring->source && !ring->source->mailbox;
	bool hit;
	int slot;

	/* A camera may never miss, and only epoll tells of a consumer's death. */
	if (ask_source ? !!ring->borrowers : !may_wait || !(ring->source || ring->borrowers))
		return -EAGAIN;
	if (ring->shortcuts_to_skip) {
		ring->shortcuts_to_skip--;
		return -EAGAIN;
	}
	hit = !ask_source && spin(ring);
	slot = hit || ask_source ? tmi_ring_take_slot(ring, ask_source) : -EAGAIN;
	ring->shortcut_penalty = hit || slot != -EAGAIN ? 0 :
							  MIN(2 * ring->shortcut_penalty + 1,
							      MOST_SHORTCUTS_SKIPPED);
	ring->shortcuts_to_skip = ring->shortcut_penalty;
	return slot;
}

int tmi_ring_await_slot(struct tm_ring *ring, int timeout_ms)
{
	struct tmi_deadline deadline = { .timeout_ms = timeout_ms };
	int remaining = tmi_deadline_remaining_ms(&deadline);
	int slot = try_shortcut(ring, remaining);

	while (slot == -EAGAIN) {
		const int from_source = await_events(ring, remaining);

		slot = from_source < 0 ? from_source : tmi_ring_take_slot(ring, from_source);
		if (slot == -EAGAIN && !remaining)
			return tmi_deadline_fail(&deadline,
						 ring->source && ring->ready ?
							 ring->source->obstacle :
							 "every slot of the ring is held");
		remaining = tmi_deadline_remaining_ms(&deadline);
	}
	return slot;
}
