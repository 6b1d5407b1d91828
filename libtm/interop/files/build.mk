# SPDX-License-Identifier: MIT
# `make WITH_JSON=0` builds libtm without jansson, and so without safetensors.

WITH_JSON ?= 1
ifeq ($(WITH_JSON),0)
LIB_SOURCES := $(filter-out libtm/interop/files/safetensors.c,$(LIB_SOURCES))
else
LIB_SOURCES := $(filter-out libtm/interop/files/no_json.c,$(LIB_SOURCES))
LIB_LDLIBS += -ljansson
endif

$(BUILD)/obj/libtm/interop/files/header.o: $(BUILD)/options/WITH_JSON
