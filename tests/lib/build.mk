# SPDX-License-Identifier: GPL-2.0-only
# The sweep stands between libtm and each call that it can make fail.
SWEPT_CALLS := $(shell awk -F ', ' '/^FALLIBLE/ { print $$2 }' tests/lib/failure_sweep.c)
$(BUILD)/tests/lib/failure_sweep: private TM_LDFLAGS += $(SWEPT_CALLS:%=-Wl,--wrap=%)
