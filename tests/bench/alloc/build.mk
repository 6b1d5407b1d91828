# SPDX-License-Identifier: GPL-2.0-only
$(BUILD)/bench/alloc/replay: $(call objects_of,$(addprefix tests/bench/alloc/,contenders.c trace.c))
