#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tmctl load.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

tmctl=$(realpath "$BUILD/tmctl")
cd "$scratch" || exit
load() { "$tmctl" load "$@"; }

{
	printf '\0\1\0\0\0\0\0\0%-256s' '{"__metadata__": {"format": "pt"},
		"weight": {"dtype": "F32", "shape": [256, 1024], "data_offsets": [2, 1048578]},
		"\u001b[2J\"\u009b": {"dtype": "BF16", "shape": [], "data_offsets": [0, 2]}}'
	head -c 1048578 /dev/zero
} >model.safetensors

check 'it lists' ends_with 0 'f32     256x1024' load model.safetensors --list
check 'it counts' ends_with 0 '2 tensors, 1' load model.safetensors -l
check 'it names the route' ends_with 0 'route: buffered 1' load model.safetensors
check 'names cannot drive the terminal' ends_with 0 '\x1b[2J"\x9b' load model.safetensors
check 'one tensor' ends_with 0 '1 tensor,' load model.safetensors --tensor weight --dtype f16

# holds EXPRESSION OPTION...: Python's, about the JSON report r.
holds() {
	load model.safetensors --json "${@:2}" |
		python3 -c "import json, sys; r = json.load(sys.stdin); assert $1, r"
}
check 'JSON lists' holds 'r == {"metadata": {"format": "pt"}, "tensors": [
	{"name": "weight", "type": "f32", "shape": [256, 1024], "bytes": 1048576},
	{"name": "\x1b[2J\"\x9b", "type": "bf16", "shape": [], "bytes": 2}]}' --list
check 'JSON reports' holds 'r["load"]["bytes"] == sum(r["load"]["route_bytes"].values()) == 1048578' \
	--alignment 4K --route staged

on_a_terminal() { python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$@" </dev/null; }
check 'a terminal gets a bar' ends_with 0 '####' on_a_terminal "$tmctl" load model.safetensors

head -c -1 model.safetensors >short.safetensors
check 'a truncated file' ends_with 1 "truncated: 'weight'" load short.safetensors
check 'a missing tensor' ends_with 1 "no tensor called 'bias'" load model.safetensors --tensor bias
check 'a folder' ends_with 1 'is a folder' load .
check 'a wrong route' ends_with 2 'staged or buffered' load model.safetensors --route fast
check 'a wrong alignment' ends_with 2 'power of two' load model.safetensors --alignment 48
check 'no file' ends_with 2 'give one' load
check 'extracting needs a name' ends_with 2 '--tensor' "$tmctl" convert model.safetensors out.npy
check 'extracting cannot replace the model' ends_with 2 'would lose' \
	"$tmctl" convert model.safetensors ./model.safetensors --tensor weight
finish
