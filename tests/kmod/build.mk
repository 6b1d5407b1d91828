# SPDX-License-Identifier: GPL-2.0-only

KMOD_TEST_SUPPORT := $(call objects_of,$(wildcard tests/kmod/support/*.c))

$(KMOD_TEST_SUPPORT): | $(KERNEL_TOOLS)
$(filter $(BUILD)/tests/kmod/%,$(TEST_PROGRAMS)): $(KMOD_TEST_SUPPORT)
$(BUILD)/tests/common.a: $(call objects_of,tools/tmctl/demo/edu.c)
