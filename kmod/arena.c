// SPDX-License-Identifier: GPL-2.0-only
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/slab.h>

#include "arena.h"
#include "compat.h"
#include "dmabuf.h"
#include "trace.h"

#define FAULT_AHEAD_PAGES 16

/* Lock order: mmap_lock, then arena.lock, then memory.lock. */
struct tm_arena {
	struct tm_memory *memory;
	struct mutex lock; /* `exports` */
	struct rb_root exports;
	/* Anonymous files share one, in which a decommit would zap other arenas' pages too. */
	struct address_space mapping;
};

static const struct file_operations arena_operations;

static vm_fault_t arena_fault(struct vm_fault *fault)
{
	struct vm_area_struct *vma = fault->vma;
	struct tm_memory *memory = tm_arena_memory(vma->vm_file);
	pgoff_t first = fault->pgoff, vma_end = vma->vm_pgoff + vma_pages(vma);
	int err;

	/* Some kernels let userfaultfd put a marker there, which would fault for ever. */
	if (fault->flags & FAULT_FLAG_ORIG_PTE_VALID && !pte_none(fault->orig_pte))
		return VM_FAULT_SIGBUS;
	/* The page is entered under the lock, so that a decommit cannot miss it. */
	if (mutex_lock_killable(&memory->lock))
		return VM_FAULT_SIGBUS;
	err = tm_pages_insert(&memory->pages, vma, first, first + 1);
	if (!err)
		tm_pages_insert(&memory->pages, vma, first + 1,
				min(first + FAULT_AHEAD_PAGES, vma_end));
	mutex_unlock(&memory->lock);
	/* -EFAULT: MADV_DONTNEED has just freed the page table, so let the access fault again. */
	return err && err != -EFAULT ? vmf_error(err) : VM_FAULT_NOPAGE;
}

static const struct vm_operations_struct arena_vm_operations = { .fault = arena_fault };

static int mmap_fixed(struct tm_memory *memory, struct vm_area_struct *vma)
{
	struct tm_span *span = tm_span_create(memory, (u64)vma->vm_pgoff << PAGE_SHIFT,
					      vma->vm_end - vma->vm_start);
	int err;

	if (IS_ERR(span))
		return PTR_ERR(span);
	err = tm_span_mmap(span, vma, 0);
	tm_span_destroy(span);
	return err;
}

static int arena_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct tm_memory *memory = tm_arena_memory(file);

	if (!(vma->vm_flags & VM_MAYSHARE) ||
	    tm_check_range(vma->vm_pgoff, vma_pages(vma), memory->size >> PAGE_SHIFT))
		return -EINVAL;
	vm_flags_mod(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP, 0);
	/* A long-term pin would try for ever to migrate pages out of CMA. */
	if (tm_memory_is_fixed(memory))
		return mmap_fixed(memory, vma);
	vm_flags_mod(vma, VM_MIXEDMAP, 0);
	vma->vm_ops = &arena_vm_operations;
	return 0;
}

/* Best effort: whatever this leaves out is entered by a fault. */
static void prefault(struct tm_arena *arena, u64 address, pgoff_t first, pgoff_t end)
{
	struct tm_memory *memory = arena->memory;
	struct mm_struct *mm = current->mm;

	if (address != (unsigned long)address || mmap_read_lock_killable(mm))
		return;
	while (first < end) {
		struct vm_area_struct *vma = vma_lookup(mm, address);
		pgoff_t stop;

		if (!vma || vma->vm_ops != &arena_vm_operations ||
		    vma->vm_file->private_data != arena ||
		    vma->vm_pgoff + ((address - vma->vm_start) >> PAGE_SHIFT) != first ||
		    mutex_lock_killable(&memory->lock))
			break;
		stop = min(end, vma->vm_pgoff + vma_pages(vma));
		tm_pages_insert(&memory->pages, vma, first, stop);
		mutex_unlock(&memory->lock);
		first = stop;
		address = vma->vm_end;
	}
	mmap_read_unlock(mm);
}

static int arena_commit(struct tm_call *call)
{
	const struct tm_ioc_commit *arg = &call->arg.commit;
	pgoff_t first = arg->offset >> PAGE_SHIFT, end = first + (arg->size >> PAGE_SHIFT);
	struct tm_arena *arena = call->object;
	struct tm_memory *memory = arena->memory;
	int err;

	if (arg->flags & ~TM_COMMIT_BLOCKS)
		return -EOPNOTSUPP;
	err = tm_check_page_range(arg->offset, arg->size, memory->size);
	if (err || tm_memory_is_fixed(memory))
		return err;
	if (mutex_lock_killable(&memory->lock))
		return -EINTR;
	err = tm_pages_commit(&memory->pages, first, end, arg->flags & TM_COMMIT_BLOCKS);
	mutex_unlock(&memory->lock);
	if (!err && arg->address)
		prefault(arena, arg->address, first, end);
	trace_tm_commit(memory->owner->id, arg->offset, arg->size, err);
	return err;
}

static void take_pages_out(struct tm_arena *arena, u64 offset, u64 size)
{
	struct tm_memory *memory = arena->memory;

	mutex_lock(&memory->lock);
	unmap_mapping_range(&arena->mapping, offset, size, true);
	tm_pages_decommit(&memory->pages, offset >> PAGE_SHIFT, (offset + size) >> PAGE_SHIFT);
	mutex_unlock(&memory->lock);
}

static int lock_range(struct tm_arena *arena, u64 offset, u64 size)
{
	return tm_check_page_range(offset, size, arena->memory->size) ?:
		       mutex_lock_killable(&arena->lock);
}

static int arena_decommit(struct tm_call *call)
{
	const struct tm_ioc_range *arg = &call->arg.range;
	struct tm_arena *arena = call->object;
	int err;

	if (arg->flags || tm_memory_is_fixed(arena->memory))
		return -EOPNOTSUPP;
	err = lock_range(arena, arg->offset, arg->size);
	if (err)
		return err;
	err = tm_exports_abandon(&arena->exports, arg->offset, arg->size);
	if (!err)
		take_pages_out(arena, arg->offset, arg->size);
	mutex_unlock(&arena->lock);
	trace_tm_decommit(arena->memory->owner->id, arg->offset, arg->size, err);
	return err;
}

static int arena_reclaim(struct tm_call *call)
{
	const struct tm_ioc_range *arg = &call->arg.range;
	struct tm_arena *arena = call->object;
	int err;

	if (arg->flags & ~TM_RECLAIM_DROP)
		return -EOPNOTSUPP;
	err = lock_range(arena, arg->offset, arg->size);
	if (err)
		return err;
	err = tm_exports_reclaim(&arena->exports, arg->offset, arg->size, arg->flags);
	mutex_unlock(&arena->lock);
	trace_tm_reclaim(arena->memory->owner->id, arg->offset, arg->size, err);
	return err;
}

/* An export cannot be taken back, so the reply comes first. */
static int export_to_fd(struct tm_call *call, struct tm_blob **blob)
{
	const struct tm_ioc_export *arg = &call->arg.export;
	struct tm_arena *arena = call->object;
	struct dma_buf *buf;
	int err = tm_reply(call) ?: lock_range(arena, arg->offset, arg->size);

	if (err)
		return err;
	buf = tm_exports_get(&arena->exports, arena->memory, arg, blob);
	mutex_unlock(&arena->lock);
	if (IS_ERR(buf))
		return PTR_ERR(buf);
	fd_install(arg->fd, buf->file);
	return 0;
}

static int arena_export(struct tm_call *call)
{
	struct tm_ioc_export *arg = &call->arg.export;
	struct tm_arena *arena = call->object;
	s32 callers_fd = arg->fd;
	struct tm_blob *blob;
	int err;

	if (arg->flags & ~TM_EXPORT_READ_ONLY)
		return -EOPNOTSUPP;
	blob = tm_blob_from_user(u64_to_user_ptr(arg->blob), arg->blob_size);
	if (IS_ERR(blob))
		return PTR_ERR(blob);
	arg->fd = get_unused_fd_flags(O_CLOEXEC);
	err = arg->fd < 0 ? arg->fd : export_to_fd(call, &blob);
	if (err && arg->fd >= 0) {
		put_unused_fd(arg->fd);
		/* The number may soon be another file's. */
		arg->fd = callers_fd;
		tm_reply(call);
	}
	kfree(blob);
	trace_tm_export(arena->memory->owner->id, arg->offset, arg->size, err);
	return err;
}

static int sync_range(struct tm_arena *arena, const struct tm_ioc_sync_range *range)
{
	u64 next = range->offset, end = next + range->size;
	int err = 0;

	while (!err && next < end) {
		struct tm_export *export;
		u64 start = next;

		if (fatal_signal_pending(current) || mutex_lock_killable(&arena->lock))
			return -EINTR;
		export = tm_exports_next(&arena->exports, &next, end);
		if (export)
			kref_get(&export->ref);
		mutex_unlock(&arena->lock);
		if (!export)
			break;
		start = max(start, export->offset);
		err = tm_dmabuf_sync_export(export, start - export->offset, min(next, end) - start,
					    range->flags);
		tm_export_put(export);
	}
	return err;
}

static int arena_cpu_sync(struct tm_call *call)
{
	struct tm_ioc_sync_range *ranges = tm_copy_sync_ranges(call);
	struct tm_arena *arena = call->object;
	u32 count = call->arg.sync.count;
	int err = 0;

	if (IS_ERR(ranges))
		return PTR_ERR(ranges);
	for (u32 i = 0; !err && i < count; i++)
		err = ranges[i].target ?
			      -EINVAL :
			      tm_check_range(ranges[i].offset, ranges[i].size, arena->memory->size);
	for (u32 i = 0; !err && i < count; i++)
		err = sync_range(arena, &ranges[i]);
	tm_free_sync_ranges(call, ranges);
	return err;
}

static const struct tm_command arena_commands[] = {
	TM_COMMAND(TM_IOC_CPU_SYNC, arena_cpu_sync, tm_ioc_sync, ranges),
	TM_COMMAND(TM_IOC_EXPORT, arena_export, tm_ioc_export, fd),
	TM_COMMAND(TM_IOC_RECLAIM, arena_reclaim, tm_ioc_range, size),
	TM_COMMAND(TM_IOC_COMMIT, arena_commit, tm_ioc_commit, address),
	TM_COMMAND(TM_IOC_DECOMMIT, arena_decommit, tm_ioc_range, size),
	{}
};

static long arena_ioctl(struct file *file, unsigned int number, unsigned long user)
{
	return tm_dispatch(arena_commands, file, number, user);
}

static int arena_release(struct inode *inode, struct file *file)
{
	struct tm_arena *arena = file->private_data;
	struct tm_memory *memory = arena->memory;

	tm_exports_abandon(&arena->exports, 0, memory->size);
	if (!tm_memory_is_fixed(memory))
		take_pages_out(arena, 0, memory->size);
	tm_uncharge(memory->owner, TM_ARENAS, 1);
	tm_memory_put(memory);
	file->f_mapping = inode->i_mapping;
	kfree(arena);
	return 0;
}

static void arena_show_fdinfo(struct seq_file *out, struct file *file)
{
	tm_owner_show_fdinfo(tm_arena_memory(file)->owner, out);
}

static const struct file_operations arena_operations = {
	.owner = THIS_MODULE,
	.mmap = arena_mmap,
	.unlocked_ioctl = arena_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = arena_release,
	.show_fdinfo = arena_show_fdinfo,
};

struct tm_memory *tm_arena_memory(const struct file *file)
{
	const struct tm_arena *arena = file->private_data;

	return file->f_op == &arena_operations ? arena->memory : NULL;
}

static struct file *create_file(struct tm_owner *owner, const struct tm_ioc_arena_create *request)
{
	struct tm_arena *arena = kzalloc(sizeof(*arena), GFP_KERNEL_ACCOUNT);
	struct file *file;

	if (!arena)
		return ERR_PTR(-ENOMEM);
	arena->memory = tm_memory_create(owner, request);
	if (IS_ERR(arena->memory)) {
		file = ERR_CAST(arena->memory);
		goto free_arena;
	}
	file = anon_inode_getfile("[tm-arena]", &arena_operations, arena, O_RDWR);
	if (IS_ERR(file))
		goto put_memory;

	mutex_init(&arena->lock);
	address_space_init_once(&arena->mapping);
	arena->mapping.host = file_inode(file);
	arena->mapping.a_ops = &empty_aops;
	file->f_mapping = &arena->mapping;
	return file;

put_memory:
	tm_memory_put(arena->memory);
free_arena:
	kfree(arena);
	return file;
}

int tm_arena_create(struct tm_call *call)
{
	struct tm_ioc_arena_create *arg = &call->arg.arena_create;
	struct tm_owner *owner = call->object;
	struct file *file;
	int err = tm_charge(owner, TM_ARENAS, 1);

	if (err)
		return err;
	file = create_file(owner, arg);
	if (IS_ERR(file)) {
		tm_uncharge(owner, TM_ARENAS, 1);
		err = PTR_ERR(file);
	} else {
		err = tm_reply_file(call, &arg->fd, file);
	}
	trace_tm_arena_create(owner->id, 0, arg->size, err);
	return err;
}
