# SPDX-License-Identifier: GPL-2.0-only
# `run` sets OPENCV_PREFIX. The peers' glue is built for this processor.

LINT_FORMAT_ONLY += tests/bench/frame/libyuv.c

FRAME_OBJ := $(BUILD)/obj/tests/bench/frame
FRAME_PEER_FLAGS := -O3 -march=native -fno-math-errno -fno-trapping-math

$(FRAME_OBJ)/%.o: tests/bench/frame/%.cc tests/bench/frame/peers.h
	$(call say,CXX)
	@mkdir -p $(@D)
	$(Q)$(CXX) $(TM_CPPFLAGS) -isystem $(OPENCV_PREFIX)/include/opencv4 -std=c++17 -Wall -Wextra \
		$(FRAME_PEER_FLAGS) -c -o $@ $<

$(FRAME_OBJ)/libyuv.o: TM_CFLAGS += $(FRAME_PEER_FLAGS)
$(BUILD)/bench/frame/speed: $(FRAME_OBJ)/opencv.o $(FRAME_OBJ)/libyuv.o
$(BUILD)/bench/frame/speed $(BUILD)/bench/frame/conventions: private TM_LDLIBS += -lyuv \
	$(addprefix $(OPENCV_PREFIX)/lib/,$(patsubst %,libopencv_%.so,dnn imgcodecs imgproc core) \
	libstdc++.so) -Wl,-rpath,$(OPENCV_PREFIX)/lib
