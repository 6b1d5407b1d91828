# SPDX-License-Identifier: MIT
# A file called NAME.isa.c is built once for each instruction set, as NAME.ISA.o.

ISA_SOURCES := $(filter %.isa.c,$(LIB_SOURCES))
LIB_SOURCES := $(filter-out $(ISA_SOURCES),$(LIB_SOURCES))

# $(CFLAGS) may hold -m32, which -dumpmachine does not see.
ISA_TARGET := $(shell $(CC) $(CFLAGS) -dM -E -x c /dev/null 2>/dev/null | \
	grep -owE '__(x86_64|i386|aarch64)__')
ISAS := baseline $(if $(filter __x86_64__,$(ISA_TARGET)),avx2 avx512) \
	$(if $(filter __aarch64__,$(ISA_TARGET)),neon)

# The x87 unit rounds twice, and so would give other bits.
ISA_FLAGS_baseline := $(if $(filter __i386__,$(ISA_TARGET)),-msse2 -mfpmath=sse)
ISA_FLAGS_avx2 := -DTMI_BUILD_AVX2 -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := -DTMI_BUILD_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
ISA_FLAGS_neon := -DTMI_BUILD_NEON

# Sanitizers make fully unrolled kernels very slow to compile. A fused multiply-add would round
# differently from one instruction set to the next. A short loop that straddles a line of code can
# take a quarter longer.
ISA_CFLAGS = $(if $(SANITIZE),-O1 -DTMI_SMALL_CODE,-O2) -g1 -ffp-contract=off -fno-math-errno \
	-fno-trapping-math -fopenmp-simd -falign-loops=32

# Vector copies of structs that were just written field by field would stall on every tile.
$(BUILD)/obj/libtm/convert/%.o: TM_CFLAGS += -fno-tree-slp-vectorize

isa_objects = $(patsubst %.isa.c,$(BUILD)/obj/%.$(1).o,$(ISA_SOURCES))

define isa_rule
$$(BUILD)/obj/%.$(1).o: TM_CFLAGS += $$(ISA_CFLAGS) $$(ISA_FLAGS_$(1))
$$(BUILD)/obj/%.$(1).o: %.isa.c
	$$(compile)
endef

$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa))))
LIB_OBJECTS += $(foreach isa,$(ISAS),$(call isa_objects,$(isa)))

# A test called NAME_avx512 is linked with that build's intrinsics emulated on AVX2.
ifneq ($(filter avx512,$(ISAS)),)
ISA_FLAGS_emulated := $(filter-out -mavx512%,$(ISA_FLAGS_avx512)) -mavx2 -Wno-psabi -O1 -g0 \
	-include tests/common/avx512_emulation.h
$(eval $(call isa_rule,emulated))
$(patsubst %.c,$(BUILD)/%,$(wildcard tests/lib/*_avx512.c)): $(call isa_objects,emulated)
TEST_PACKAGES += libsimde-dev
endif
