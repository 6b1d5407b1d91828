// SPDX-License-Identifier: GPL-2.0-only
/* Prints the rate of this machine's time-stamp counter, in kHz. */
#include <stdio.h>
#include <time.h>

int main(void)
{
	struct timespec start, end;
	double ticks;

	clock_gettime(CLOCK_MONOTONIC_RAW, &start);
	ticks = -(double)__builtin_ia32_rdtsc();
	nanosleep(&(struct timespec){ .tv_sec = 1 }, NULL);
	clock_gettime(CLOCK_MONOTONIC_RAW, &end);
	ticks += (double)__builtin_ia32_rdtsc();
	printf("%.0f\n", ticks / ((double)(end.tv_sec - start.tv_sec) * 1e3 +
				  (double)(end.tv_nsec - start.tv_nsec) / 1e6));
	return 0;
}
