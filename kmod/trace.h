/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM tm

#if !defined(TM_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define TM_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */
DECLARE_EVENT_CLASS(tm_range,
	TP_PROTO(u64 owner, u64 offset, u64 size, int result),
	TP_ARGS(owner, offset, size, result),
	TP_STRUCT__entry(__field(u64, owner)
			 __field(u64, offset)
			 __field(u64, size)
			 __field(int, result)),
	TP_fast_assign(__entry->owner = owner;
		       __entry->offset = offset;
		       __entry->size = size;
		       __entry->result = result;),
	TP_printk("owner=%llu offset=%llu size=%llu result=%d",
		  __entry->owner, __entry->offset, __entry->size, __entry->result)
);

#define TM_RANGE_EVENT(name)							\
	DEFINE_EVENT(tm_range, name,						\
		     TP_PROTO(u64 owner, u64 offset, u64 size, int result),	\
		     TP_ARGS(owner, offset, size, result))
/* clang-format on */

TM_RANGE_EVENT(tm_arena_create);
TM_RANGE_EVENT(tm_commit);
TM_RANGE_EVENT(tm_decommit);
TM_RANGE_EVENT(tm_export);
TM_RANGE_EVENT(tm_reclaim);
TM_RANGE_EVENT(tm_map);
TM_RANGE_EVENT(tm_unmap);
TM_RANGE_EVENT(tm_quarantine);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH kmod
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
