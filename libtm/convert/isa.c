// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <strings.h>

#include <libtm/convert.h>

#include "libtm/convert/isa.h"

atomic_int tmi_chosen_isa = TMI_ISA_COUNT;

const char *tmi_isa_name(enum tmi_isa isa)
{
#ifdef __x86_64__
	static const char *const names[] = { "baseline", "avx2", "avx512" };
#else
	static const char *const names[] = { "baseline", "neon" };
#endif

	return names[isa];
}

enum tmi_isa tmi_isa_best(void)
{
#ifdef __x86_64__
	/* Every processor with these two also has F16C. */
	__builtin_cpu_init();
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
		return TMI_ISA_BASELINE;
	if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
	    !__builtin_cpu_supports("avx512vl"))
		return TMI_ISA_AVX2;
#endif
	return TMI_ISA_COUNT - 1;
}

void tmi_isa_use(enum tmi_isa isa)
{
	atomic_store_explicit(&tmi_chosen_isa, isa, memory_order_relaxed);
}

enum tmi_isa tmi_isa_choose(void)
{
	const char *limit = secure_getenv("TM_ISA");
	const enum tmi_isa best = tmi_isa_best();
	enum tmi_isa isa = TMI_ISA_BASELINE;

	while (isa != best && !(limit && !strcasecmp(limit, tmi_isa_name(isa))))
		isa++;
	tmi_isa_use(isa);
	return isa;
}

const char *tm_convert_isa(void)
{
	return tmi_isa_name(tmi_isa());
}
