// SPDX-License-Identifier: MIT
/* The slow paths of a handle's memory and of its lock. */
#include <unistd.h>

#include "libtm/allocator/watch.h"
#include "libtm/tensor/handle.h"

#define MOST_SPARES 128
#define SPINS 200
#define LONGEST_NAP_US 1000

__thread struct tmi_spare_handles tmi_spare_handles __attribute__((tls_model("initial-exec")));

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool keep_spares;

static void free_spares(void *unused)
{
	(void)unused;
	while (tmi_spare_handles.first)
		free(tmi_handle_take());
	tmi_spare_handles.room = 0;
}

/* A spare would hide a use after free from ASan and Valgrind. */
static void create_exit_key(void)
{
	keep_spares = !tmi_watcher_present() && !pthread_key_create(&exit_key, free_spares);
}

struct tm_tensor *tmi_handle_malloc(void)
{
	if (unlikely(!tmi_spare_handles.opened)) {
		tmi_spare_handles.opened = true;
		pthread_once(&exit_key_once, create_exit_key);
		if (keep_spares && !pthread_setspecific(exit_key, &tmi_spare_handles))
			tmi_spare_handles.room = MOST_SPARES;
	}
	return malloc(sizeof(struct tm_tensor));
}

void tmi_tensor_lock_contended(struct tm_tensor *root)
{
	unsigned int spins = 0, nap_us = 1;

	while (atomic_load_explicit(&root->locked, memory_order_relaxed) ||
	       atomic_exchange_explicit(&root->locked, true, memory_order_acquire)) {
		if (++spins < SPINS)
			continue;
		usleep(nap_us);
		nap_us = MIN(2 * nap_us, LONGEST_NAP_US);
	}
}
