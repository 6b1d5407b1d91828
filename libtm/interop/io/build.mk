# SPDX-License-Identifier: MIT
# `make WITH_URING=0` builds without liburing. Threads then keep the disk busy.

WITH_URING ?= 1
ifeq ($(WITH_URING),0)
LIB_SOURCES := $(filter-out libtm/interop/io/uring.c,$(LIB_SOURCES))
else
LIB_SOURCES := $(filter-out libtm/interop/io/no_uring.c,$(LIB_SOURCES))
LIB_LDLIBS += -luring
endif

# The stamp NAME-VALUE is renewed when an option changes, so that the libraries are linked again.
$(BUILD)/options/%:
	@mkdir -p $(@D) && rm -f $(@D)/$(firstword $(subst -, ,$*))-* && touch $@
$(BUILD)/obj/libtm/interop/io/transfer.o: $(BUILD)/options/uring-$(WITH_URING)
