/* SPDX-License-Identifier: GPL-2.0-only */
/* A device for as long as one driver is bound to it: its DMA mask, mappings and quarantine. */
#ifndef TM_BINDING_H
#define TM_BINDING_H

#include <linux/rwsem.h>

#include "command.h"
#include "mapping.h"

/* Lock order: the device's lock, the list of bindings, binding.lock, a dma-buf's reservation. */
struct tm_binding {
	struct device *dev;

	/* Under the lock of the list of bindings: */
	struct list_head node;
	unsigned int users; /* it lives while it has users or a quarantine */
	bool unbound;

	struct rw_semaphore lock; /* the rest, the mappings, and device files' handles */
	struct list_head mappings;
	unsigned int opens;
	u64 driver_mask; /* to restore after the last close */
	bool segments_lifted; /* likewise */
	bool revoked;
};

/* Returns an ERR_PTR on failure. */
struct tm_binding *tm_binding_open(const char *name, u32 address_bits);
void tm_binding_close(struct tm_binding *binding);

/* Takes over a mapping that was never unmapped. The binding is locked for writing. */
void tm_binding_abandon(struct tm_binding *binding, struct tm_mapping *mapping);

int tm_binding_release_quarantine(struct tm_call *call);

int tm_binding_init(void);
void tm_binding_exit(void);

#endif
