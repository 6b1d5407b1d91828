# SPDX-License-Identifier: GPL-2.0-only
# Each tests/AREA/NAME.c is one program, build/tests/AREA/NAME. It links the static library, so
# that it can reach internal functions, and what it needs of tests/common.

KSELFTEST ?= /tmp/h/linux-source-6.12/tools/testing/selftests
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/lib/*.c tests/kmod/*.c tests/guest/*.c))

$(BUILD)/obj/tests/%.o: TM_CPPFLAGS += -isystem $(KSELFTEST)

$(BUILD)/tests/common.a: $(call objects_of,$(wildcard tests/common/*.c))
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(TEST_PROGRAMS): private TM_LDLIBS = $(LIB_LDLIBS)
$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/tests/common.a $(BUILD)/libtm.a
	$(link)
