/* SPDX-License-Identifier: MIT */
/*
 * The choice of instruction set. A file NAME.isa.c is built once for each, and names what it
 * exports with TMI_ISA_NAME(). Its callers pick a build like this:
 *
 *	TMI_ISA_DECLARE(const struct kernels, tmi_kernels);
 *	static const struct kernels *const builds[] = TMI_ISA_TABLE(tmi_kernels);
 *	builds[tmi_isa()]->...
 */
#ifndef LIBTM_CONVERT_ISA_H
#define LIBTM_CONVERT_ISA_H

#include <stdatomic.h>
#include <stdint.h>

/* From the least to the best. A processor that runs one runs those before it. */
#if defined(__x86_64__)
enum tmi_isa {
	TMI_ISA_BASELINE,
	TMI_ISA_AVX2,
	TMI_ISA_AVX512,
	TMI_ISA_COUNT
};
#define TMI_ISA_DECLARE(type, name) extern type name##_baseline, name##_avx2, name##_avx512
#define TMI_ISA_TABLE(name)                                    \
	{                                                      \
		&name##_baseline, &name##_avx2, &name##_avx512 \
	}
#elif defined(__aarch64__)
enum tmi_isa {
	TMI_ISA_BASELINE,
	TMI_ISA_NEON,
	TMI_ISA_COUNT
};
#define TMI_ISA_DECLARE(type, name) extern type name##_baseline, name##_neon
#define TMI_ISA_TABLE(name)                    \
	{                                      \
		&name##_baseline, &name##_neon \
	}
#else
enum tmi_isa {
	TMI_ISA_BASELINE,
	TMI_ISA_COUNT
};
#define TMI_ISA_DECLARE(type, name) extern type name##_baseline
#define TMI_ISA_TABLE(name)      \
	{                        \
		&name##_baseline \
	}
#endif

/* The best that this processor runs. */
enum tmi_isa tmi_isa_best(void);
const char *tmi_isa_name(enum tmi_isa isa);

extern atomic_int tmi_chosen_isa __attribute__((visibility("hidden"))); /* or TMI_ISA_COUNT */
__attribute__((cold)) enum tmi_isa tmi_isa_choose(void);

/* The one in use, which TM_ISA may have lowered. */
static inline enum tmi_isa tmi_isa(void)
{
	const enum tmi_isa isa = atomic_load_explicit(&tmi_chosen_isa, memory_order_relaxed);

	return isa != TMI_ISA_COUNT ? isa : tmi_isa_choose();
}

/* For tests: conversions that are prepared from now on use this one. */
void tmi_isa_use(enum tmi_isa isa);

/*
 * Runtimes often flush subnormals to zero, and a few change the rounding or trap. Arithmetic runs
 * between these two, in a function that is not inlined, so that results do not depend on that.
 */
#if defined(__x86_64__) || defined(__i386__)
#define TMI_FLOAT_MODE_DEFAULT 0x1f80
#define TMI_FLOAT_MODE_STATUS 0x3f
#define TMI_FLOAT_MODE_GET(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define TMI_FLOAT_MODE_SET(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
typedef uint32_t tmi_float_mode;
#elif defined(__aarch64__)
#define TMI_FLOAT_MODE_DEFAULT 0
#define TMI_FLOAT_MODE_STATUS 0
#define TMI_FLOAT_MODE_GET(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define TMI_FLOAT_MODE_SET(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
typedef uint64_t tmi_float_mode;
#else
#include <fenv.h>
#endif

#ifdef TMI_FLOAT_MODE_DEFAULT
static inline void tmi_float_mode_enter(tmi_float_mode *saved)
{
	const tmi_float_mode standard = TMI_FLOAT_MODE_DEFAULT;

	TMI_FLOAT_MODE_GET(*saved);
	if ((*saved | TMI_FLOAT_MODE_STATUS) != (standard | TMI_FLOAT_MODE_STATUS))
		TMI_FLOAT_MODE_SET(standard);
}

static inline void tmi_float_mode_leave(const tmi_float_mode *saved)
{
	if ((*saved | TMI_FLOAT_MODE_STATUS) != (TMI_FLOAT_MODE_DEFAULT | TMI_FLOAT_MODE_STATUS))
		TMI_FLOAT_MODE_SET(*saved);
}
#else
typedef fenv_t tmi_float_mode;

static inline void tmi_float_mode_enter(tmi_float_mode *saved)
{
	fegetenv(saved);
	fesetenv(FE_DFL_ENV);
}

static inline void tmi_float_mode_leave(const tmi_float_mode *saved)
{
	fesetenv(saved);
}
#endif

#endif
