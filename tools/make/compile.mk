# SPDX-License-Identifier: MIT
# How one C file becomes one object. The caller's CFLAGS and LDFLAGS add to ours.

ifeq ($(origin CC),default)
CC := $(CROSS_COMPILE)gcc
endif
ifeq ($(origin AR),default)
AR := $(CROSS_COMPILE)ar
endif
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
PACKAGES += gcc libc6-dev pkgconf libdrm-dev liburing-dev libjansson-dev libcsv-dev valgrind
# For a make that is started once the packages are there.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))

TM_CPPFLAGS = -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DTM_VERSION='"$(VERSION)"' \
	$(VARIANT_CPPFLAGS)
TM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra $(if $(WERROR),-Werror) $(SANITIZE_FLAGS)
TM_LDFLAGS = -pthread -Wl,--as-needed $(SANITIZE_FLAGS) $(VARIANT_LDFLAGS)
SANITIZE_FLAGS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)

# A library's headers are not ours to warn about.
pkg_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1)))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

Q := $(if $(V),,@)
say = $(if $(V)$(QUIET),,@printf '  %-4s %s\n' $(1) $@)

define compile
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(TM_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(TM_CFLAGS) -MMD -MP -c -o $@ $<
	$(after_compile)
endef

define link
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(CC) $(TM_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a %.so,$^) $(TM_LDLIBS)
endef

$(BUILD)/obj/%.o: %.c
	$(compile)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

.DELETE_ON_ERROR:
.SECONDARY:
