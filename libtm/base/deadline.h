/* SPDX-License-Identifier: MIT */
/* One time-out that several waits share. The clock is not read until something has to wait. */
#ifndef LIBTM_BASE_DEADLINE_H
#define LIBTM_BASE_DEADLINE_H

#include <pthread.h>
#include <stdint.h>

struct tmi_deadline {
	int timeout_ms; /* negative for none */
	uint64_t at_ns; /* 0 until first needed */
};

#define TMI_DEADLINE(milliseconds) (&(struct tmi_deadline){ .timeout_ms = (milliseconds) })

/* As poll() takes it. */
int tmi_deadline_remaining_ms(struct tmi_deadline *deadline);

/* The failure of a wait that has run out, as below. */
int tmi_deadline_fail(const struct tmi_deadline *deadline, const char *obstacle);

/*
 * Each returns 0 when woken, or fails with -EAGAIN (no time was allowed) or -ETIMEDOUT and the
 * message "`obstacle`". Signals do not end the wait.
 */
int tmi_deadline_poll(struct tmi_deadline *deadline, int fd, short events, const char *obstacle);
int tmi_deadline_wait(struct tmi_deadline *deadline, pthread_cond_t *condition,
		      pthread_mutex_t *mutex, const char *obstacle);

#endif
