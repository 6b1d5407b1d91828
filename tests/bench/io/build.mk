# SPDX-License-Identifier: GPL-2.0-only
$(BUILD)/bench/io/load: $(call objects_of,tests/bench/io/race.c tests/common/scratch.c)
$(BUILD)/bench/api/files: $(call objects_of,tests/common/scratch.c)
