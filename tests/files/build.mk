# SPDX-License-Identifier: GPL-2.0-only
$(BUILD)/tests/files/resave: private TM_LDLIBS = $(LIB_LDLIBS)
$(BUILD)/tests/files/resave: $(BUILD)/obj/tests/files/resave.o $(BUILD)/libtm.a
	$(link)

test-helpers: $(BUILD)/tests/files/resave
