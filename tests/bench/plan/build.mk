# SPDX-License-Identifier: GPL-2.0-only
$(BUILD)/bench/plan/plan: private TM_LDLIBS += -lcsv
$(BUILD)/bench/plan/plan: $(call objects_of,tools/tmctl/plan/table.c tools/tmctl/plan/cell.c tests/common/tiling.c)
