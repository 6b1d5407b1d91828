# SPDX-License-Identifier: MIT

ifeq ($(WITH_DRM),0)
TMCTL_SOURCES := $(filter-out tools/tmctl/demo/%,$(TMCTL_SOURCES))
else
TMCTL_LDLIBS += -ldrm
$(BUILD)/obj/tools/tmctl/demo/%.o: TM_CPPFLAGS += $(DRM_CFLAGS)
endif
