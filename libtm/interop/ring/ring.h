/* SPDX-License-Identifier: MIT */
/*
 * A slot is in one of three states:
 *
 *   held      its frame has references
 *   parked    it has none, but a map, a device or a fence still keeps it from being filled
 *   ready     the ring has reserved its memory, and given it to the source if there is one
 */
#ifndef LIBTM_INTEROP_RING_H
#define LIBTM_INTEROP_RING_H

#include <libtm/ring.h>

#include "libtm/interop/frame/frame.h"
#include "libtm/interop/ring/mailbox.h"

/* Whoever fills a ring. All but `destroy` are called under its lock, and never in a child. */
struct tmi_source {
	int fd; /* readable when `take` may have something to say */
	struct tmi_mailbox *mailbox; /* if it has one, news there means the same */
	const char *obstacle; /* why a wait for it has not ended */
	unsigned int slots_kept; /* from consumers, so that it never runs dry */
	unsigned int slots_needed; /* with no more than these, it wants others back promptly */

	/* A slot may be filled again. After an error it is parked; -EAGAIN is not reported. */
	int (*give)(struct tmi_source *source, struct tm_frame *frame);
	/* Stamps the next full slot and returns its index, or -EAGAIN. */
	int (*take)(struct tmi_source *source, struct tm_ring *ring);
	void (*stop)(struct tmi_source *source);
	void (*destroy)(struct tmi_source *source); /* after the last frame has been released */
};

/* Somebody outside the process who holds slots. Called under the ring's lock. */
struct tmi_borrower {
	struct tmi_borrower *next;
	struct tmi_mailbox mailbox;
	unsigned int most; /* slots */
	bool ignored; /* but for hanging up */

	void (*listen)(struct tmi_borrower *borrower); /* on news, or a readable socket */
	void (*on_ring_destroyed)(struct tmi_borrower *borrower); /* must remove it */
};

enum tmi_alarm {
	TMI_ALARM_OFF,
	TMI_ALARM_SOON,
	TMI_ALARM_NOW,
	TMI_ALARM_RANG
};

struct tm_ring {
	uint32_t generation;
	int epoll_fd; /* the alarm, the source and the borrowers */
	int alarm_fd;
	unsigned int slot_count;
	struct tm_frame *slots[TM_MAX_SLOTS];
	struct tmi_source *source; /* NULL if its owner fills it */

	struct tmi_lock lock; /* for the rest */
	unsigned int references; /* its owner's, and one for each held slot and consumer */
	uint32_t ready, parked; /* a bit for each slot */
	struct tmi_borrower *borrowers;
	unsigned int watchers; /* threads that wait, and one more once the fd has been given out */
	enum tmi_alarm alarm;
	unsigned int shortcut_penalty, shortcuts_to_skip; /* waits that go straight to sleep */
	uint64_t next_sequence;
	bool fd_given;
	bool destroyed;
};

static inline uint32_t tmi_slot_bit(unsigned int slot)
{
	return (uint32_t)1 << slot;
}

/* ring.c */

/* Checks the options and fills in their defaults. */
int tmi_ring_read_opts(struct tm_ring_opts *opts, const struct tm_ring_opts *user_opts);

/* An empty ring, which tm_ring_destroy() takes at any stage. */
int tmi_ring_create(struct tm_ring **out);
void tmi_ring_free(struct tm_ring *ring);

/* Adds slots of new memory for the picture or, if that is NULL, the tensor. */
int tmi_ring_allocate(struct tm_ring *ring, const struct tm_frame_desc *picture,
		      const struct tm_desc *tensor, const struct tm_ring_opts *opts);

/* These three need the lock. */
int tmi_ring_add_borrower(struct tm_ring *ring, struct tmi_borrower *borrower);
void tmi_ring_ignore_borrower(struct tm_ring *ring, struct tmi_borrower *borrower);
void tmi_ring_remove_borrower(struct tm_ring *ring, struct tmi_borrower *borrower);

/* slots.c */

/* Takes the frame's only reference. */
void tmi_ring_add_slot(struct tm_ring *ring, struct tm_frame *frame);

/* Makes every slot ready. The source, if one has been set, has them without being given them. */
int tmi_ring_start(struct tm_ring *ring);
void tmi_ring_destroy_slots(struct tm_ring *ring);

/* These three need the lock, and a reference to the ring. */

/* tm_frame_unref() for one of its slots. */
void tmi_ring_drop_frame(struct tm_ring *ring, struct tm_frame *frame);

/* For a source that will not deliver a slot that it had: it goes round again. */
void tmi_ring_discard(struct tm_ring *ring, unsigned int slot);

/* Stamps the next ready slot to hand out and returns its index, or -EAGAIN. */
int tmi_ring_take_slot(struct tm_ring *ring, bool source_is_readable);

/* wait.c */

int tmi_ring_watch(struct tm_ring *ring, int fd);

/* These two need the lock. The first is tmi_ring_take_slot(), and drops the lock to wait. */
int tmi_ring_await_slot(struct tm_ring *ring, int timeout_ms);
void tmi_ring_set_alarm(struct tm_ring *ring);

static inline int tmi_ring_check_own(const struct tm_ring *ring)
{
	if (!ring)
		return tmi_fail(EINVAL, "the ring is NULL");
	return tmi_is_inherited(ring->generation) ? tmi_fail_inherited("ring") : 0;
}

/* A child may have inherited the lock taken, and only takes the ring apart. */
static inline void tmi_ring_lock(struct tm_ring *ring)
{
	if (!tmi_is_inherited(ring->generation))
		tmi_lock(&ring->lock);
}

static inline void tmi_ring_unlock(struct tm_ring *ring)
{
	if (tmi_is_inherited(ring->generation))
		return;
	if (unlikely(ring->watchers || ring->alarm != TMI_ALARM_OFF))
		tmi_ring_set_alarm(ring);
	tmi_unlock(&ring->lock);
}

static inline void tmi_ring_unlock_and_unref(struct tm_ring *ring)
{
	const bool last = !--ring->references;

	tmi_ring_unlock(ring);
	if (last)
		tmi_ring_free(ring);
}

#endif
