# SPDX-License-Identifier: MIT
#
#   make            build/libtm.so, build/libtm.a and build/tmctl
#   make bench      SUITE=alloc|share|convert|frame|plan|io|api, or all of them

VERSION := 0.1.0
BUILD ?= build

all: $(BUILD)/libtm.so $(BUILD)/libtm.a $(BUILD)/tmctl

include tools/make/compile.mk
include libtm/build.mk
include tools/tmctl/build.mk
include tests/build.mk
include tests/bench/build.mk

clean:
	rm -rf $(BUILD)

.PHONY: all clean
