/* SPDX-License-Identifier: MIT */
/*
 * A slot is in one of three states:
 *
 *   held      its frame has references
 *   parked    it has none, but a map, a device or a fence still keeps it from being filled
 *   ready     the ring has claimed it, and given it to the source if there is one
 */
#ifndef LIBTM_INTEROP_RING_H
#define LIBTM_INTEROP_RING_H

#include <libtm/ring.h>

#include "libtm/interop/frame/frame.h"

/* Whoever fills a ring. All but `destroy` are called under its lock, and never in a child. */
struct tmi_source {
	int fd; /* readable when `take` may have something to say */
	const char *obstacle; /* why a wait for it has not ended */
	unsigned int slots_kept; /* from consumers, so that it never runs dry */
	unsigned int slots_needed; /* with no more than these, it wants parked slots promptly */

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
	int fd;
	unsigned int most; /* slots */

	void (*on_readable)(struct tmi_borrower *borrower);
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

	pthread_mutex_t mutex; /* for the rest */
	unsigned int references; /* its owner's, and one for each held slot and consumer */
	uint32_t ready, parked; /* a bit for each slot */
	struct tmi_borrower *borrowers;
	unsigned int watchers; /* threads that wait, and one more once the fd has been given out */
	enum tmi_alarm alarm;
	uint64_t next_sequence;
	bool fd_given;
	bool destroyed;
};

static inline uint32_t tmi_slot_bit(unsigned int slot)
{
	return (uint32_t)1 << slot;
}

/* Checks the options and fills in their defaults. */
int tmi_ring_read_opts(struct tm_ring_opts *opts, const struct tm_ring_opts *user_opts);

/* An empty ring, which tm_ring_destroy() takes at any stage. */
int tmi_ring_create(struct tm_ring **out);

/* Takes the frame's only reference. */
void tmi_ring_add_slot(struct tm_ring *ring, struct tm_frame *frame);

/* Adds slots of new memory for the picture or, if that is NULL, the tensor. */
int tmi_ring_allocate(struct tm_ring *ring, const struct tm_frame_desc *picture,
		      const struct tm_desc *tensor, const struct tm_ring_opts *opts);

/* Makes every slot ready. The source, if one has been set, has them without being given them. */
int tmi_ring_start(struct tm_ring *ring);

int tmi_ring_check_own(const struct tm_ring *ring);
void tmi_ring_lock(struct tm_ring *ring);
void tmi_ring_unlock(struct tm_ring *ring);
void tmi_ring_unlock_and_unref(struct tm_ring *ring);

/* The rest need the lock, and a reference to the ring. */

/* tm_frame_unref() for one of its slots. */
void tmi_ring_drop_frame(struct tm_ring *ring, struct tm_frame *frame);

/* For a source that will not deliver a slot that it had: it goes round again. */
void tmi_ring_discard(struct tm_ring *ring, unsigned int slot);

int tmi_ring_add_borrower(struct tm_ring *ring, struct tmi_borrower *borrower);
void tmi_ring_remove_borrower(struct tm_ring *ring, struct tmi_borrower *borrower);

/* For wait.c: tries the parked slots again, and returns the first error that is not -EAGAIN. */
int tmi_ring_unpark(struct tm_ring *ring);

/* Hands out a ready slot. */
struct tm_frame *tmi_ring_hold(struct tm_ring *ring, unsigned int slot);

/* wait.c */

int tmi_ring_watch(struct tm_ring *ring, int fd);
void tmi_ring_set_alarm(struct tm_ring *ring);

#endif
