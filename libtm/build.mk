# SPDX-License-Identifier: MIT
# Every C file in a layer's folder is built. A layer with special needs has a build.mk of its
# own, which may change LIB_SOURCES and add to LIB_OBJECTS and LIB_LDLIBS.

SONAME := libtm.so.0
LIB_SOURCES := $(wildcard libtm/*/*.c libtm/*/*/*.c)
LIB_LDLIBS := -lm
include $(wildcard libtm/*/build.mk libtm/*/*/build.mk)
LIB_OBJECTS += $(call objects_of,$(LIB_SOURCES))

$(LIB_OBJECTS): TM_CFLAGS += -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt \
	-Wshadow -Wmissing-prototypes -Wvla

# nodelete: threads that exit after a dlclose() still run the allocator's destructor.
$(BUILD)/$(SONAME): private TM_LDFLAGS += -shared -Wl,-soname,$(SONAME) \
	-Wl,--version-script=libtm/libtm.map -Wl,-Bsymbolic-functions -Wl,-z,nodelete
$(BUILD)/$(SONAME): private TM_LDLIBS = $(LIB_LDLIBS)
$(BUILD)/$(SONAME): $(LIB_OBJECTS) libtm/libtm.map
	$(link)

$(BUILD)/libtm.so: $(BUILD)/$(SONAME)
	$(Q)ln -sf $(SONAME) $@

$(BUILD)/libtm.a: $(LIB_OBJECTS)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^
