/* SPDX-License-Identifier: MIT */
/*
 * A mutex for sections of some tens of nanoseconds, where pthread's costs as much as the work.
 * It spins briefly before it sleeps. All zeros is unlocked.
 */
#ifndef LIBTM_BASE_LOCK_H
#define LIBTM_BASE_LOCK_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/single_threaded.h>

#include "libtm/base/util.h"

enum {
	TMI_UNLOCKED,
	TMI_LOCKED,
	TMI_LOCKED_WITH_SLEEPERS
};

struct tmi_lock {
	_Atomic uint32_t state;
};

void tmi_lock_contended(struct tmi_lock *lock);
void tmi_lock_wake(struct tmi_lock *lock);

static inline bool tmi_trylock(struct tmi_lock *lock)
{
	uint32_t expected = TMI_UNLOCKED;

	/* Starting a thread orders everything before it, so until then plain stores will do. */
	if (__libc_single_threaded) {
		expected = atomic_load_explicit(&lock->state, memory_order_relaxed);
		atomic_store_explicit(&lock->state, TMI_LOCKED, memory_order_relaxed);
		return expected == TMI_UNLOCKED;
	}
	return atomic_compare_exchange_strong_explicit(&lock->state, &expected, TMI_LOCKED,
						       memory_order_acquire, memory_order_relaxed);
}

static inline void tmi_lock(struct tmi_lock *lock)
{
	if (unlikely(!tmi_trylock(lock)))
		tmi_lock_contended(lock);
}

static inline void tmi_unlock(struct tmi_lock *lock)
{
	if (__libc_single_threaded)
		atomic_store_explicit(&lock->state, TMI_UNLOCKED, memory_order_relaxed);
	else if (unlikely(atomic_exchange_explicit(&lock->state, TMI_UNLOCKED,
						   memory_order_release) ==
			  TMI_LOCKED_WITH_SLEEPERS))
		tmi_lock_wake(lock);
}

#endif
