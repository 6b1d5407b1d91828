// SPDX-License-Identifier: MIT
/* The process's allocators and threads: who has which slot, and what an exit or a fork undoes. */
#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "libtm/allocator/cache.h"

__thread struct tmi_thread tmi_thread __attribute__((tls_model("initial-exec"))) = {
	.place = TMI_PLACE_OF(0),
};

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t registry_once = PTHREAD_ONCE_INIT;
static LIST_HEAD(, tm_allocator) allocators;
static bool slot_taken[TMI_THREAD_SLOTS];
/* Every arena there has been lies between these. */
static _Atomic uintptr_t lowest = UINTPTR_MAX, highest;
static pthread_key_t exit_key;
static bool caches_possible;

static size_t own_slot(void)
{
	return (tmi_thread.place - TMI_PLACE_OF(0)) / sizeof(struct tmi_cache);
}

static void leave_caches(void *unused)
{
	struct tm_allocator *allocator;

	(void)unused;
	pthread_mutex_lock(&registry_mutex);
	LIST_FOREACH(allocator, &allocators, link) {
		struct tmi_cache *const cache = tmi_own_cache(allocator);

		tmi_lock(&allocator->lock);
		if (tmi_cache_is_open(cache))
			tmi_cache_destroy(allocator, cache);
		tmi_unlock(&allocator->lock);
	}
	slot_taken[own_slot()] = false;
	tmi_thread.place = TMI_PLACE_OF(0);
	pthread_mutex_unlock(&registry_mutex);
}

/* Only the forking thread lives on, and none of the allocators is the child's. */
static void start_afresh(void)
{
	pthread_mutex_init(&registry_mutex, NULL);
	LIST_INIT(&allocators);
	memset(slot_taken, 0, sizeof(slot_taken));
	slot_taken[own_slot()] = true;
}

/* Without membarrier() no cache could be taken back, so threads then go through the lock. */
static void init_registry(void)
{
	const long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);

	caches_possible = !pthread_atfork(NULL, NULL, start_afresh) && commands > 0 &&
			  commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED &&
			  !pthread_key_create(&exit_key, leave_caches);
}

void tmi_thread_ask_for_slot(void)
{
	unsigned int slot = 1;

	tmi_thread.asked_for_slot = true;
	pthread_mutex_lock(&registry_mutex);
	while (slot < TMI_THREAD_SLOTS && slot_taken[slot])
		slot++;
	if (caches_possible && slot < TMI_THREAD_SLOTS &&
	    !pthread_setspecific(exit_key, &tmi_thread)) {
		slot_taken[slot] = true;
		tmi_thread.place = TMI_PLACE_OF(slot);
	}
	pthread_mutex_unlock(&registry_mutex);
}

void tmi_registry_add(struct tm_allocator *allocator)
{
	pthread_once(&registry_once, init_registry);
	pthread_mutex_lock(&registry_mutex);
	LIST_INSERT_HEAD(&allocators, allocator, link);
	if (allocator->base) {
		lowest = MIN(lowest, (uintptr_t)allocator->base);
		highest = MAX(highest, (uintptr_t)allocator->base + allocator->arena.size);
	}
	pthread_mutex_unlock(&registry_mutex);
}

void tmi_registry_remove(struct tm_allocator *allocator)
{
	pthread_mutex_lock(&registry_mutex);
	LIST_REMOVE(allocator, link);
	pthread_mutex_unlock(&registry_mutex);
}

struct tm_allocator *tmi_allocator_of(const void *ptr)
{
	struct tm_allocator *allocator;

	if ((uintptr_t)ptr < lowest || (uintptr_t)ptr >= highest)
		return NULL;
	pthread_mutex_lock(&registry_mutex);
	LIST_FOREACH(allocator, &allocators, link)
		if ((uintptr_t)ptr - (uintptr_t)allocator->base < allocator->arena.size)
			break;
	pthread_mutex_unlock(&registry_mutex);
	return allocator;
}
