# SPDX-License-Identifier: GPL-2.0-only

$(BUILD)/bench/kmod/ioctls: $(call objects_of,tests/kmod/support/raw.c)
