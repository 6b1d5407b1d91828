# SPDX-License-Identifier: MIT
# `make WITH_URING=0` builds without liburing. Threads then keep the disk busy.

WITH_URING ?= 1
ifeq ($(WITH_URING),0)
LIB_SOURCES := $(filter-out libtm/interop/io/uring.c,$(LIB_SOURCES))
else
LIB_SOURCES := $(filter-out libtm/interop/io/no_uring.c,$(LIB_SOURCES))
LIB_LDLIBS += -luring
endif

# options/NAME changes when the variable does, so that what depends on it is made again.
$(BUILD)/options/%: check-options
	@mkdir -p $(@D) && echo '$($*)' | cmp -s - $@ || echo '$($*)' >$@
.PHONY: check-options

$(BUILD)/obj/libtm/interop/io/transfer.o: $(BUILD)/options/WITH_URING
