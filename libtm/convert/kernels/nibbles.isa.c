// SPDX-License-Identifier: MIT
/* Unpacking and packing 4-bit elements. The unpacked side's columns are adjacent. */
#include "libtm/convert/kernels/kernels.h"
#include "libtm/convert/vector/vector.h"

/* `sign` is 8 for signed elements, else 0. */
VEC_INLINE uint8_t extended(uint8_t nibble, uint8_t sign)
{
	return (uint8_t)((nibble ^ sign) - sign);
}

void TMI_ISA_NAME(tmi_unpack_nibbles)(const struct tmi_tile *tile, ptrdiff_t first, bool is_signed)
{
	const uint8_t *src = (const uint8_t *)tile->src, sign = is_signed ? 8 : 0;
	const ptrdiff_t cols = (ptrdiff_t)tile->cols, src_col = tile->src_col;

	for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++) {
		const ptrdiff_t start = first + row * tile->src_row;
		const ptrdiff_t pairs = src_col == 1 && start % 2 == 0 ? cols / 2 : 0;
		const uint8_t *packed = src + start / 2;
		uint8_t *dst = (uint8_t *)tile->dst + row * tile->dst_row;

#pragma omp simd
		for (ptrdiff_t i = 0; i < pairs; i++) {
			dst[2 * i] = extended(packed[i] & 15, sign);
			dst[2 * i + 1] = extended(packed[i] >> 4, sign);
		}
		for (ptrdiff_t col = 2 * pairs; col < cols; col++) {
			const size_t at = (size_t)(start + col * src_col);

			dst[col] = extended(src[at / 2] >> (at % 2 * 4) & 15, sign);
		}
	}
}

void TMI_ISA_NAME(tmi_pack_nibbles)(const struct tmi_tile *tile, ptrdiff_t first,
				    __attribute__((unused)) bool is_signed)
{
	const ptrdiff_t cols = (ptrdiff_t)tile->cols, dst_col = tile->dst_col;
	const ptrdiff_t end = cols + (ptrdiff_t)tile->pad;
	uint8_t *dst = (uint8_t *)tile->dst;

	for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++) {
		const ptrdiff_t start = first + row * tile->dst_row;
		const ptrdiff_t pairs = dst_col == 1 && start % 2 == 0 ? cols / 2 : 0;
		const uint8_t *src = (const uint8_t *)tile->src + row * tile->src_row;
		uint8_t *packed = dst + start / 2;

#pragma omp simd
		for (ptrdiff_t i = 0; i < pairs; i++)
			packed[i] = (uint8_t)((src[2 * i] & 15) | src[2 * i + 1] << 4);
		for (ptrdiff_t col = 2 * pairs; col < end; col++) {
			const size_t at = (size_t)(start + col * dst_col), shift = at % 2 * 4;
			const unsigned int nibble = col < cols ? src[col] & 15 : 0;

			dst[at / 2] = (uint8_t)((dst[at / 2] & (0xf0 >> shift)) | nibble << shift);
		}
	}
}
