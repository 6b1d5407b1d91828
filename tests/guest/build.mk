# SPDX-License-Identifier: GPL-2.0-only
TEST_PACKAGES += v4l-utils

BOARD_TESTS := $(addprefix $(BUILD)/tests/guest/,board device device_imports device_life kinds stat)
$(BOARD_TESTS): $(call objects_of,tests/kmod/support/guest.c tests/kmod/support/raw.c)
$(BUILD)/tests/guest/stat: | $(BUILD)/tmctl
