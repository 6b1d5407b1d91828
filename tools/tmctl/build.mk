# SPDX-License-Identifier: MIT
# A command is a file here, or a folder whose build.mk may add to TMCTL_LDLIBS.

TMCTL_SOURCES := $(wildcard tools/tmctl/*.c tools/tmctl/*/*.c)
TMCTL_LDLIBS := -lm
include $(wildcard tools/tmctl/*/build.mk)

$(BUILD)/tmctl: private TM_LDFLAGS += -Wl,-rpath,'$$ORIGIN'
$(BUILD)/tmctl: private TM_LDLIBS = $(TMCTL_LDLIBS)
$(BUILD)/tmctl: $(call objects_of,$(TMCTL_SOURCES)) $(BUILD)/libtm.so
	$(link)
