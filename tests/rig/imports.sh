#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The failure sweeps can fail every function that libtm imports, but for those listed here.
. tests/common/tap.sh

CANNOT_FAIL=(
	# They allocate nothing, and make no system call that a valid argument could fail.
	'_(ITM|_asan|_lsan|_cxa|_errno|_gmon|_libc|_sched|_stack)_.*' __register_atfork __io_uring_get_cqe
	'mem(c?cpy|chr|cmp|move|pcpy|set)' 'str(n?(case)?cmp|r?chr|n?len|c?spn|str)'
	'v?sn?printf' 'f(min|max)' 'qsort(_r)?' tfind 'sig[a-z]+set' secure_getenv
	getpagesize sysinfo clock_gettime sched_yield nanosleep usleep eventfd_write timerfd_settime
	'sem_.*' 'pthread_(cond_.*|mutex_.*|detach|getspecific|join|once|self|setcancelstate|setname_np|sigmask)'
	drmIsMaster
	# They undo something, and leave nothing else to try.
	free close fclose munlock munmap shutdown unlinkat tdelete tdestroy globfree64 'io_uring_(queue_exit|unregister_.*)'
	'drm(CloseBufferHandle|Mode(AtomicFree|DestroyPropertyBlob|Free.*|RmFB))'
	# Their allocator is the one that fails.
	'json_.*'
)

imports() { nm -uj "$BUILD/libtm.so" | sed 's/@.*//'; }
wrapped() { nm -j "$BUILD/obj/tests/common/faults.o" | sed -n 's/^__wrap_//p'; }
escapes() { imports | grep -vxFf <(wrapped) | grep -vxEf <(printf '%s\n' "${CANNOT_FAIL[@]}"); }

check 'libtm imports malloc' ends_with 0 malloc imports
check 'tests/common/faults.c wraps each import that can fail' ends_with 1 '' escapes
finish
