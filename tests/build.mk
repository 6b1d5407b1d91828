# SPDX-License-Identifier: GPL-2.0-only
# Each tests/AREA/NAME.c is one program, build/tests/AREA/NAME. It links the static library, so
# that it can reach internal functions, and what it needs of tests/common.

KERNEL_TOOLS := $(BUILD)/kernel-tools
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/lib/*.c tests/kmod/*.c tests/guest/*.c))
TEST_COMMON := $(call objects_of,$(wildcard tests/common/*.c))

$(KERNEL_TOOLS):
	@mkdir -p $(@D)
	$(Q)folder=$$(tests/vm/fetch kernel-tools) && ln -sfn "$$folder" $@

$(BUILD)/obj/tests/%.o: TM_CPPFLAGS += -isystem $(KERNEL_TOOLS)/tools/testing/selftests
$(TEST_COMMON) $(TEST_PROGRAMS:$(BUILD)/%=$(BUILD)/obj/%.o): | $(KERNEL_TOOLS)

$(BUILD)/tests/common.a: $(TEST_COMMON)
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(TEST_PROGRAMS): private TM_LDLIBS = $(LIB_LDLIBS)
$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/tests/common.a $(BUILD)/libtm.a
	$(link)
