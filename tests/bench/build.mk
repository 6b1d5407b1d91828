# SPDX-License-Identifier: GPL-2.0-only
# A suite is a folder with a script called `run`, which fetches its peers, builds its programs
# and prints rows. tests/bench/SUITE/NAME.c becomes build/bench/SUITE/NAME, linked as a user
# would link it; the suite's own build.mk adds its peers' flags.

SUITE ?= $(patsubst tests/bench/%/run,%,$(wildcard tests/bench/*/run))
# A folder of inputs: traces/ and plans/.
DATA ?= ../shared/data

bench: all
	@BUILD='$(BUILD)' DATA='$(DATA)' tests/bench/run $(SUITE)

$(BUILD)/bench/%: private TM_LDFLAGS += -Wl,-rpath,'$$ORIGIN/../..'
$(BUILD)/bench/%: private TM_LDLIBS += -lm
$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/obj/tests/bench/common/bench.o \
		  $(BUILD)/libtm.so
	$(link)

include $(wildcard tests/bench/*/build.mk)

.PHONY: bench
