# SPDX-License-Identifier: GPL-2.0-only
$(BUILD)/bench/io/load: $(call objects_of,tests/common/scratch.c)
