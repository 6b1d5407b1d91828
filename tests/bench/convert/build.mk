# SPDX-License-Identifier: GPL-2.0-only
# `run` sets DNNL_PREFIX.

LINT_FORMAT_ONLY += tests/bench/convert/onednn.c

$(BUILD)/obj/tests/bench/convert/onednn.o: TM_CPPFLAGS += -isystem $(DNNL_PREFIX)/include
$(BUILD)/bench/convert/reorder: $(call objects_of,$(addprefix tests/bench/convert/,cases.c onednn.c))
$(BUILD)/bench/convert/reorder: private TM_LDLIBS += -L$(DNNL_PREFIX)/lib -ldnnl \
	-Wl,-rpath,$(DNNL_PREFIX)/lib
