#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The adapter's tests, and its example as a user builds it from an installation.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh
model=$BUILD/onnxruntime/mobilenet.onnx

build_example() {
	# shellcheck disable=SC2046 # several words
	cc -Wall -Wextra -Werror docs/examples/onnxruntime/classify.c -o "$scratch/classify" \
		-Wl,-rpath,"$scratch/lib" \
		$(PKG_CONFIG_PATH=$scratch/lib/pkgconfig pkg-config --cflags --libs libtm-onnxruntime)
}

# classify TEXT: the frame's bytes are this text, repeated.
classify() {
	yes "$1" | head -c 460800 | "$scratch/classify" "$model"
}

frames_differ() {
	local first second
	first=$(classify 0) && second=$(classify 'a striped frame') &&
		[[ $first = class* && $first != "$second" ]]
}

check 'it builds and installs' tests/runtimes/prepare-onnxruntime "$BUILD/onnxruntime/test" \
	install-library install-onnxruntime PREFIX="$scratch"
check "outputs are those of ONNX Runtime's own allocator, in our memory" "$BUILD/onnxruntime/test"
check 'the example builds with pkg-config alone' build_example
check "the example's frame reaches the model" frames_differ
check 'a missing model is an error' ends_with 1 missing.onnx "$scratch/classify" missing.onnx </dev/zero
finish
