// SPDX-License-Identifier: MIT
/* A ring's life, and its slots' way round it. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "libtm/base/sized.h"
#include "libtm/interop/ring/ring.h"

#define DEFAULT_SLOTS 6

int tmi_ring_check_own(const struct tm_ring *ring)
{
	if (!ring)
		return tmi_fail(EINVAL, "the ring is NULL");
	return tmi_is_inherited(ring->generation) ? tmi_fail_inherited("ring") : 0;
}

/* A child may have inherited the mutex locked, and only takes the ring apart. */
void tmi_ring_lock(struct tm_ring *ring)
{
	if (!tmi_is_inherited(ring->generation))
		pthread_mutex_lock(&ring->mutex);
}

void tmi_ring_unlock(struct tm_ring *ring)
{
	if (tmi_is_inherited(ring->generation))
		return;
	tmi_ring_set_alarm(ring);
	pthread_mutex_unlock(&ring->mutex);
}

static void free_ring(struct tm_ring *ring)
{
	/* First, or its fds would have the slots' memory set aside. */
	if (ring->source)
		ring->source->destroy(ring->source);
	for (unsigned int slot = 0; slot < ring->slot_count; slot++) {
		if (ring->ready & tmi_slot_bit(slot))
			tmi_frame_unclaim(ring->slots[slot], ring);
		tmi_frame_destroy(ring->slots[slot]);
	}
	if (ring->alarm_fd >= 0)
		close(ring->alarm_fd);
	if (ring->epoll_fd >= 0)
		close(ring->epoll_fd);
	free(ring);
}

void tmi_ring_unlock_and_unref(struct tm_ring *ring)
{
	const bool last = !--ring->references;

	tmi_ring_unlock(ring);
	if (last)
		free_ring(ring);
}

void tm_ring_destroy(struct tm_ring *ring)
{
	if (!ring)
		return;
	tmi_ring_lock(ring);
	ring->destroyed = true;
	if (ring->source && !tmi_is_inherited(ring->generation))
		ring->source->stop(ring->source);
	while (ring->borrowers)
		ring->borrowers->on_ring_destroyed(ring->borrowers);
	tmi_ring_unlock_and_unref(ring);
}

static int recycle(struct tm_ring *ring, unsigned int slot)
{
	struct tm_frame *const frame = ring->slots[slot];
	int err = tmi_frame_claim(frame, ring, TM_WRITE, TMI_DEADLINE(TM_NO_WAIT));

	if (!err && ring->source) {
		err = ring->source->give(ring->source, frame);
		if (err)
			tmi_frame_unclaim(frame, ring);
	}
	if (err) {
		ring->parked |= tmi_slot_bit(slot);
		return err;
	}
	tmi_frame_restore_layout(frame);
	ring->parked &= ~tmi_slot_bit(slot);
	ring->ready |= tmi_slot_bit(slot);
	return 0;
}

int tmi_ring_unpark(struct tm_ring *ring)
{
	for (uint32_t left = ring->parked; left; left &= left - 1) {
		const int err = recycle(ring, (unsigned int)__builtin_ctz(left));

		if (err && err != -EAGAIN)
			return err;
	}
	return 0;
}

static void withdraw(struct tm_ring *ring, unsigned int slot)
{
	ring->ready &= ~tmi_slot_bit(slot);
	tmi_frame_unclaim(ring->slots[slot], ring);
}

struct tm_frame *tmi_ring_hold(struct tm_ring *ring, unsigned int slot)
{
	withdraw(ring, slot);
	ring->references++;
	atomic_store_explicit(&ring->slots[slot]->references, 1, memory_order_relaxed);
	return ring->slots[slot];
}

void tmi_ring_discard(struct tm_ring *ring, unsigned int slot)
{
	withdraw(ring, slot);
	recycle(ring, slot);
}

/* An error parks the slot, so the next dequeue meets it again and reports it. */
static void take_back(struct tm_ring *ring, const struct tm_frame *frame)
{
	if (!ring->destroyed && !tmi_is_inherited(ring->generation))
		recycle(ring, frame->slot);
}

static void on_release(struct tm_frame *frame)
{
	struct tm_ring *const ring = frame->ring;

	tmi_ring_lock(ring);
	take_back(ring, frame);
	tmi_ring_unlock_and_unref(ring);
}

void tmi_ring_drop_frame(struct tm_ring *ring, struct tm_frame *frame)
{
	if (--frame->references)
		return;
	take_back(ring, frame);
	ring->references--;
}

/* Some may have gone unnoticed: each has at most a release for every slot before its end. */
static void catch_up(struct tm_ring *ring)
{
	for (unsigned int round = 0; round <= ring->slot_count; round++) {
		for (struct tmi_borrower *next, *other = ring->borrowers; other; other = next) {
			next = other->next;
			other->on_readable(other);
		}
	}
}

int tmi_ring_add_borrower(struct tm_ring *ring, struct tmi_borrower *borrower)
{
	const unsigned int kept = ring->source ? ring->source->slots_kept : 1;
	uint64_t needed = (uint64_t)kept + borrower->most;
	int err;

	catch_up(ring);
	for (const struct tmi_borrower *other = ring->borrowers; other; other = other->next)
		needed += other->most;
	if (needed > ring->slot_count)
		return tmi_fail(ENOSPC,
				"a slow consumer would stall this ring of %u slots: give it %llu",
				ring->slot_count, (unsigned long long)needed);
	err = tmi_ring_watch(ring, borrower->fd);
	if (err)
		return err;
	borrower->next = ring->borrowers;
	ring->borrowers = borrower;
	return 0;
}

void tmi_ring_remove_borrower(struct tm_ring *ring, struct tmi_borrower *borrower)
{
	struct tmi_borrower **link = &ring->borrowers;

	while (*link != borrower)
		link = &(*link)->next;
	*link = borrower->next;
	if (!tmi_is_inherited(ring->generation))
		epoll_ctl(ring->epoll_fd, EPOLL_CTL_DEL, borrower->fd, NULL);
}

int tmi_ring_read_opts(struct tm_ring_opts *opts, const struct tm_ring_opts *user_opts)
{
	const int err = tmi_sized_read(opts, user_opts);

	if (err)
		return err;
	if (opts->flags & ~(uint32_t)TM_RING_DRIVER_BUFFERS)
		return tmi_fail(EINVAL, "unknown ring flags in %#x", opts->flags);
	if (opts->slots > TM_MAX_SLOTS)
		return tmi_fail(EINVAL, "a ring has at most %d slots, not %u", TM_MAX_SLOTS,
				opts->slots);
	if (!opts->slots)
		opts->slots = DEFAULT_SLOTS;
	return 0;
}

int tmi_ring_create(struct tm_ring **out)
{
	struct tm_ring *ring;
	uint32_t generation;
	int err = tmi_generation(&generation);

	if (err)
		return err;
	ring = malloc(sizeof(*ring));
	if (!ring)
		return tmi_fail_nomem();
	*ring = (struct tm_ring){
		.references = 1,
		.generation = generation,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
	err = ring->epoll_fd < 0 || ring->alarm_fd < 0 ?
		      tmi_fail_errno("cannot make a ring's fds") :
		      tmi_ring_watch(ring, ring->alarm_fd);
	if (err)
		free_ring(ring);
	else
		*out = ring;
	return err;
}

void tmi_ring_add_slot(struct tm_ring *ring, struct tm_frame *frame)
{
	frame->references = 0;
	frame->ring = ring;
	frame->on_release = on_release;
	frame->slot = ring->slot_count;
	ring->slots[ring->slot_count++] = frame;
}

int tmi_ring_allocate(struct tm_ring *ring, const struct tm_frame_desc *picture,
		      const struct tm_desc *tensor, const struct tm_ring_opts *opts)
{
	TM_OPTS(tm_tensor_opts, memory, .allocator = opts->allocator,
		.requirements = opts->requirements);

	while (ring->slot_count < opts->slots) {
		struct tm_frame *frame;
		const int err = picture ? tm_frame_create(picture, &memory, &frame) :
					  tmi_frame_create_tensor(tensor, &memory, &frame);

		if (err)
			return err;
		tmi_ring_add_slot(ring, frame);
	}
	return 0;
}

int tmi_ring_start(struct tm_ring *ring)
{
	for (unsigned int slot = 0; slot < ring->slot_count; slot++) {
		const int err = tmi_frame_claim(ring->slots[slot], ring, TM_WRITE,
						TMI_DEADLINE(TM_NO_WAIT));

		if (err)
			return err;
		ring->ready |= tmi_slot_bit(slot);
	}
	return ring->source ? tmi_ring_watch(ring, ring->source->fd) : 0;
}

static int create_owned(const struct tm_frame_desc *picture, const struct tm_desc *tensor,
			const struct tm_ring_opts *user_opts, struct tm_ring **out)
{
	struct tm_ring_opts opts;
	struct tm_ring *ring;
	int err = tmi_ring_read_opts(&opts, user_opts);

	if (!err && opts.flags & TM_RING_DRIVER_BUFFERS)
		return tmi_fail(EINVAL, "only a camera's ring can have a driver's buffers");
	if (!err)
		err = tmi_ring_create(&ring);
	if (err)
		return err;
	err = tmi_ring_allocate(ring, picture, tensor, &opts) ?: tmi_ring_start(ring);
	if (err)
		tm_ring_destroy(ring);
	else
		*out = ring;
	return err;
}

int tm_ring_create(const struct tm_frame_desc *desc, const struct tm_ring_opts *opts,
		   struct tm_ring **out)
{
	return create_owned(desc, NULL, opts, out);
}

int tm_ring_create_tensors(const struct tm_desc *desc, const struct tm_ring_opts *opts,
			   struct tm_ring **out)
{
	return create_owned(NULL, desc, opts, out);
}

unsigned int tm_ring_slots(const struct tm_ring *ring)
{
	return ring->slot_count;
}

const struct tm_frame_desc *tm_ring_describe(const struct tm_ring *ring)
{
	const struct tm_frame_desc *const picture = &ring->slots[0]->first_picture;

	return picture->format ? picture : NULL;
}
