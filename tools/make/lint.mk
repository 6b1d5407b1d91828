# SPDX-License-Identifier: MIT
# `make lint [FILES='libtm/base tests/lib/core.c']`. Each check of each file leaves a stamp, so
# that only what has changed is checked again.

LINT_PACKAGES += clang-format clang-tidy shellcheck sparse perl pyflakes3
LINT := $(BUILD)/stamps
# Sources that need a benchmark's peer or another machine: a fragment may add patterns. They are
# only checked for format.
LINT_FORMAT_ONLY += kmod/%

lint: test-packages
	@tools/need $(LINT_PACKAGES)
	@$(MAKE) --no-print-directory -k -O $(PARALLEL) BUILD='$(BUILD)/lint' \
		CFLAGS='-O2 -Werror' QUIET=1 LINTING=1 lint-files
	@echo 'lint found nothing'

ifdef LINTING
LINT_ROOTS := $(or $(FILES),.ci Kbuild docs kmod libtm tests tools uapi $(wildcard debian))
LINT_FILES := $(shell find $(wildcard $(LINT_ROOTS)) -type f ! -name '*.mod.c' ! -name '*.o')
LINT_C := $(filter %.c %.h %.cc %.cpp,$(LINT_FILES))
LINT_SHELL := $(sort $(filter %.sh,$(LINT_FILES)) \
	$(shell grep -lIE '^#!/bin/(ba|busybox )?sh' $(LINT_FILES) /dev/null))
LINT_PYTHON := $(filter %.py tests/run,$(LINT_FILES))
LINT_MODULE := $(filter kmod/%.c kmod/%.h uapi/%.h,$(LINT_FILES))
ifeq ($(LINT_FILES),)
$(error there is no file in '$(FILES)')
endif

# A library source counts if this machine builds it.
not_built = $(filter-out $(LIB_SOURCES) $(LIB_OBJECTS:$(BUILD)/obj/%.o=%.c),$(filter libtm/%,$(1)))
LINT_COMPILED = $(filter-out $(LINT_FORMAT_ONLY) $(call not_built,$(LINT_C)),$(filter %.c,$(LINT_C)))

.SECONDEXPANSION:
lint-files: $(LINT_C:%=$(LINT)/%.format) $(LINT_SHELL:%=$(LINT)/%.shellcheck) \
	$(LINT_PYTHON:%=$(LINT)/%.pyflakes) $(LINT_MODULE:%=$(LINT)/%.checkpatch) \
	$(if $(filter kmod/%,$(LINT_MODULE)),lint-sparse) $$(call objects_of,$$(LINT_COMPILED))

define stamp
	@mkdir -p $(@D) && touch $@
endef

$(LINT)/%.format: % .clang-format
	$(Q)clang-format --dry-run -Werror $<
	$(stamp)

$(LINT)/%.shellcheck: %
	$(Q)shellcheck -x $<
	$(stamp)

$(LINT)/%.pyflakes: %
	$(Q)pyflakes3 $<
	$(stamp)

$(LINT)/%.checkpatch: % | $(KERNEL_TOOLS)
	$(Q)$(KERNEL_TOOLS)/scripts/checkpatch.pl --no-tree --quiet --terse --no-summary \
		--show-types --file $<
	$(stamp)

lint-sparse:
	$(Q)BUILD=$(BUILD) tests/vm/build-module 6.12 amd64 C=2 CF=-Wsparse-error >/dev/null

# clang-tidy runs as part of compiling, where each file's own flags and dependencies are known.
# The analyser is for the product: in tests it would explore the harness's macros for minutes.
# Those macros also end in an empty loop.
NOT_FOR_TESTS := -clang-analyzer-*,-bugprone-suspicious-semicolon
TIDY_FLAGS = $(if $(filter tests/%,$<),--checks='$(NOT_FOR_TESTS)')
after_compile = $(Q)clang-tidy --quiet $(TIDY_FLAGS) $< -- $(TM_CPPFLAGS) \
	$(filter -std=% -m% -I% -D%,$(TM_CFLAGS)) -fno-caret-diagnostics -w
$(call objects_of,$(filter %.c,$(LINT_C))): .clang-tidy | $(KERNEL_TOOLS)
endif

.PHONY: lint lint-files lint-sparse
