# SPDX-License-Identifier: MIT
# `make ORT_PREFIX=FOLDER` also builds the adapter for the ONNX Runtime there, and installs it.

ORT_USERS := tools/onnxruntime docs/examples/onnxruntime tests/runtimes tests/bench/onnxruntime
LINT_FORMAT_ONLY += $(if $(ORT_PREFIX),,$(ORT_USERS:%=%/%))

ifdef ORT_PREFIX
# Each way of packaging it has its own place for the headers.
ORT_INCLUDE := $(dir $(firstword $(wildcard $(addsuffix /onnxruntime_c_api.h, \
	$(addprefix $(ORT_PREFIX)/,include include/onnxruntime include/onnxruntime/core/session)))))
ifeq ($(ORT_INCLUDE),)
$(error there is no onnxruntime_c_api.h under $(ORT_PREFIX)/include)
endif
ORT_LIBS := -L$(ORT_PREFIX)/lib -Wl,-rpath,$(ORT_PREFIX)/lib -lonnxruntime
ORT_ADAPTER := $(BUILD)/libtm-onnxruntime.so.0

$(foreach folder,$(ORT_USERS),$(eval \
	$(BUILD)/obj/$(folder)/%.o: TM_CPPFLAGS += -Itools/onnxruntime -isystem $(ORT_INCLUDE)))

$(BUILD)/obj/tools/onnxruntime/%.o: TM_CFLAGS += -fPIC -fvisibility=hidden
$(ORT_ADAPTER): private TM_LDFLAGS += -shared -Wl,-soname,$(@F),-rpath,'$$ORIGIN'
$(ORT_ADAPTER): private TM_LDLIBS = $(ORT_LIBS)
$(ORT_ADAPTER): $(BUILD)/obj/tools/onnxruntime/adapter.o $(BUILD)/libtm.so
	$(link)

ORT_PROGRAMS := $(BUILD)/onnxruntime/test $(BUILD)/onnxruntime/bench
$(BUILD)/onnxruntime/test: $(call objects_of,tests/runtimes/onnxruntime.c tests/runtimes/session.c) \
	$(BUILD)/tests/common.a
$(BUILD)/onnxruntime/bench: $(call objects_of,tests/bench/onnxruntime/shapes.c \
	tests/bench/common/bench.c tests/runtimes/session.c)
$(call objects_of,tests/runtimes/onnxruntime.c): | $(KERNEL_TOOLS)
$(ORT_PROGRAMS): private TM_LDFLAGS += -Wl,-rpath,'$$ORIGIN/..'
$(ORT_PROGRAMS): private TM_LDLIBS = $(ORT_ADAPTER) $(ORT_LIBS) -lm
$(ORT_PROGRAMS): $(ORT_ADAPTER) $(BUILD)/libtm.so
	$(link)

all: $(ORT_ADAPTER)
install: install-onnxruntime

install-onnxruntime: $(ORT_ADAPTER)
	$(Q)$(call put_shared,libtm-onnxruntime)
	$(Q)$(call put,tools/onnxruntime/tm_onnxruntime.h,$(INCLUDEDIR))
	$(Q)$(call put_output,$(call fill_in,tools/onnxruntime/libtm-onnxruntime.pc.in) \
		-e 's|@ORT_CFLAGS@|-I$(ORT_INCLUDE)|' \
		-e 's|@ORT_LIBS@|$(ORT_LIBS)|',$(LIBDIR)/pkgconfig/libtm-onnxruntime.pc)

.PHONY: install-onnxruntime
endif
