#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tmctl plan: its files, its messages and its exit status.
set -u
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

tmctl=$(realpath "${BUILD:-build}/tmctl")
model=$PWD/docs/examples/resnet50.csv
picture=$PWD/docs/plan.svg
cd "$scratch" || exit
header='id,lower,upper,size\n'
clean="${header}a,0,3,1048576\nb,2,5,2000\nc,3,6,1048576\n"
printf '%b' "$clean" >clean.csv
printf 'id,lower,upper,size,offset\na,0,3,1048576,0\nb,2,5,2000,1048576\nc,3,6,1048576,0\n' >clean.out
awk 'BEGIN { print "id,lower,upper,size"; for (i = 0; i < 900; i++)
	print i "," i % 100 "," i % 100 + 1 + i * i % 13 "," 1000 + i * i * i % 977 }' >hard.csv

plan() { "$tmctl" plan "$@"; }
plan_text() { printf '%b' "$1" | plan - "${@:2}"; }
same_plan() { plan_text "$1" -o - | diff - clean.out; }
gives() { plan_text "$1" -o - | diff - <(printf '%b' "$2"); }
refused() { ends_with 1 "$2" plan_text "$1"; }

check 'a clean file' same_plan "$clean"
check 'CR LF and a byte order mark' same_plan "\xef\xbb\xbf${clean//\\n/\\r\\n}"
check 'CR alone' same_plan "${clean//\\n/\\r}"
check 'semicolons' same_plan "sep=;\n${clean//,/;}"
check 'tabs' same_plan "${clean//,/\\t}"
check 'a title, empty rows and columns' same_plan \
	'Sizes, in bytes,,,,\n\n,ID, Lower ,UPPER,"Size",\n,a,0,3,1048576,\n,,,,,\n,b,2,5,2000\n,c,3,6,1048576,'
check 'formatted numbers' same_plan "${header}a,0.0,+3,\"1,048,576\"\nb,2,5.00,\"2,000\"\nc,3,6,1 048 576\n"
check 'other names, and an inclusive end' same_plan \
	'size,buffer_id,start,end\n1048576,a,0,2\n2000,b,2,4\n1048576,c,3,5\n'
check 'alignment and offsets' gives \
	'buffer,begin,upper,size,alignment,offset\na,0,2,10,,5\nb,1,3,8,12,\n' \
	'id,lower,upper,size,alignment,offset\na,0,2,10,1,5\nb,1,3,8,12,24\n'
check 'no buffers' gives "$header" 'id,lower,upper,size,offset\n'
ids="id,lower,upper,size,offset\n\"x,\"\"y\"\"\n z\",0,1,1,0\n'=1+1,1,2,1,0\n-1,2,3,1,0\n"
check 'ids stay text' gives "${ids/\'/}" "$ids"
check 'ids survive a second reading' gives "$ids" "$ids"

check 'no header' refused 'a,0,1,1\n' 'no header'
check 'UTF-16' refused '\xff\xfei\0d\0' 'UTF-8'
check 'unknown column' refused '\nid,lower,upper,size,gaps\n' "line 2: column 'gaps' is not supported"
check 'missing column' refused 'id,lower,upper\n' "line 1: the header has no column 'size'"
check 'repeated column' refused 'id,lower,upper,end,size\n' "'upper' and 'end' mean the same"
check 'short row' refused "${header}a,0,1\n" 'line 2: size is missing'
check 'long row' refused "${header}a,0,1,1,024\n" "line 2: '024' is in column 5"
check 'lines inside quotes count' refused "${header}\"a\r\nb\",0,1,1\r\n\r\nc,x,1,1" "line 5: lower 'x'"
check 'open quote' refused "${header}a,0,1,1\n\"b,0,1,1\nc,0,1,1\n" 'line 3: a quotation mark'
check 'fraction' refused "${header}a,0,1,1.5\n" "line 2: size '1.5' is not a whole number"
check 'ambiguous number' refused "${header}a,0,1,1.024\n" 'thousands or a fraction'
check 'rounded number' refused "${header}a,0,1,1.05E+06\n" 'rounded'
check 'negative size' refused "${header}a,0,1,-1\n" 'negative'
check 'huge number' refused "${header}a,0,1,9223372036854775808\n" '64 bits'
check 'repeated id' refused "${clean}b,7,8,1\n" "line 5: id 'b' is already used on line 3"
check 'a row of sums' refused "${clean}Total,5,14,2099152\n" "line 5: 'Total' adds up"
check 'backward lifetime' refused "${clean}\nd,7,6,1\n" 'buffer on line 6 is never live'
check 'colliding offsets' refused 'id,lower,upper,size,offset\na,0,2,8,0\nb,1,3,8,7\n' \
	'the buffer on line 2 and the buffer on line 3 both hold offset 7'
check 'missing file' ends_with 1 'absent.csv: No such file' plan absent.csv
check 'endless file' ends_with 1 'limit of 256 MiB' plan /dev/zero
for arguments in '' 'a b' '--capacity 0 a' '--capacity 1x a' '--time-limit nan a' '--what a' \
	'clean.csv --svg ./clean.csv' 'a -o b --svg b'; do
	read -ra words <<<"$arguments"
	check "usage: $arguments" ends_with 2 'plan --help' plan "${words[@]}"
done

check 'a model meets its bound' ends_with 0 $'bound    11745280 (11.2 MiB)\nstatus   optimal' plan "$model"
check 'a capacity with a suffix' ends_with 0 'status   fits' plan hard.csv --capacity 64M
check 'a capacity below the bound' ends_with 1 'status   infeasible' plan clean.csv --capacity 1M
check 'a time limit' ends_with 0 'best so far' plan hard.csv --time-limit 0.05
check 'one alignment for all' ends_with 0 'size     1052672' plan clean.csv --alignment 4K

json_report() {
	plan clean.csv --json | python3 -c 'import json, sys; r = json.load(sys.stdin)
assert (r["buffers"], r["size"], r["bound"], r["status"]) == (3, 1050576, 1050576, "optimal")'
}
check 'JSON' json_report

svg_ids() {
	plan_text "${header}<script>&é,0,1,9\nbad\xff\x01,0,1,9\n" --svg - |
		python3 -c 'import sys, xml.etree.ElementTree as xml
titles = [t.text.split(":")[0] for t in xml.parse(sys.stdin.buffer).findall(".//{*}title")]
assert titles == ["<script>&\u00e9", "bad??"], titles'
}
check 'ids in the picture stay text' svg_ids
picture_is_current() { plan "$model" --svg - | cmp - "$picture"; }
check "the manual's picture is current" picture_is_current

progress() {
	python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$tmctl" plan hard.csv --time-limit 0.6 </dev/null |
		grep 'searching for' && ! plan hard.csv --time-limit 0.3 2>&1 | grep searching
}
check 'progress on a terminal only' progress

# Runs a command that must fail, and must leave the folder as it was.
keeps_old_file() {
	rm -rf out && mkdir out && echo good >out/plan.csv
	! "$@" -o out/plan.csv && [ "$(ls -A out)" = plan.csv ] && [ "$(cat out/plan.csv)" = good ]
}
with_small_disk() (ulimit -f 1 && trap '' XFSZ && "$@")
check 'a missed capacity keeps the old file' keeps_old_file plan clean.csv --capacity 1M
check 'a failed write keeps the old file' keeps_old_file with_small_disk plan "$model"
check 'a bad second path keeps the old file' keeps_old_file plan clean.csv --svg absent/plan.svg
check 'a signal keeps the old file' keeps_old_file timeout 0.5 "$tmctl" plan hard.csv --time-limit 60
check 'a full device' ends_with 1 'No space left' plan clean.csv -o /dev/full

through_links() {
	mkdir far && ln -s real.csv far/link && ln -s far/link link && plan clean.csv -o link &&
		chmod 640 far/real.csv && plan clean.csv -o link && [ -L link ] && [ -L far/link ] &&
		cmp far/real.csv clean.out && [ "$(stat -c %a far/real.csv)" = 640 ]
}
check 'links and modes are kept' through_links
appended() {
	echo first >log && plan clean.csv -o /dev/stdout >>log && cat <(echo first) clean.out | cmp - log
}
check '/dev/stdout is appended to' appended

finish
