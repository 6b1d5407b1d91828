// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "libtm/base/util.h"
#include "tools/tmctl/plan/svg.h"
#include "tools/tmctl/units.h"

#define WIDTH 960
#define HEIGHT 480
#define LEFT 76
#define RIGHT (WIDTH - 24)
#define TOP 72
#define BOTTOM (HEIGHT - 48)
#define MAX_TICKS 8
#define LETTER_WIDTH 6.5
#define LABEL_HEIGHT 13

static const char *const palette[] = { "#4e79a7", "#59a14f", "#e1812c", "#8a6bb1",
				       "#3a9ca0", "#c9566b", "#a98b2d" };

struct chart {
	FILE *file;
	int64_t start;
	uint64_t duration, bytes;
};

static double x_after(const struct chart *chart, uint64_t elapsed)
{
	return LEFT + (RIGHT - LEFT) * ((double)elapsed / (double)chart->duration);
}

static double x_of(const struct chart *chart, int64_t time)
{
	return x_after(chart, (uint64_t)time - (uint64_t)chart->start);
}

static double y_of(const struct chart *chart, uint64_t offset)
{
	return BOTTOM - (BOTTOM - TOP) * ((double)offset / (double)chart->bytes);
}

/* One byte that XML forbids would spoil the whole picture, so such bytes become '?'. */
static void write_text(const char *text, FILE *file)
{
	json_t *const utf8 = json_string(text);
	const bool ascii_only = !utf8 || strstr(text, "\xef\xbf\xbe") ||
				strstr(text, "\xef\xbf\xbf");

	json_decref(utf8);
	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
		if (strchr("<>&\"'", *byte))
			fprintf(file, "&#%d;", *byte);
		else
			fputc(*byte < ' ' || (ascii_only && *byte > '~') ? '?' : *byte, file);
	}
}

static void draw_heading(FILE *file, const char *title, size_t count,
			 const struct tm_plan_result *result)
{
	fprintf(file,
		"<text x=\"%d\" y=\"28\" font-size=\"17\" font-weight=\"bold\" fill=\"#1f2328\">",
		LEFT);
	write_text(title, file);
	fprintf(file,
		"</text>\n<text x=\"%d\" y=\"48\" font-size=\"13\">%zu buffer%s in %s (%s)</text>\n",
		LEFT, count, count == 1 ? "" : "s", format_size(result->size).text,
		tm_plan_status_name(result->status));
}

static void draw_address_axis(const struct chart *chart)
{
	uint64_t step = 1;

	while (chart->bytes / step >= MAX_TICKS)
		step *= 2;
	for (uint64_t offset = 0; offset <= chart->bytes; offset += step)
		fprintf(chart->file,
			"<path d=\"M%d %.2fH%d\" stroke=\"#e3e6ea\"/>"
			"<text x=\"%d\" y=\"%.2f\" text-anchor=\"end\">%s</text>\n",
			LEFT, y_of(chart, offset), RIGHT, LEFT - 8, y_of(chart, offset) + 4,
			format_size(offset).text);
}

static void draw_time_axis(const struct chart *chart)
{
	uint64_t step = 1;

	/* 1, 2, 5, 10, 20, ... */
	for (unsigned int i = 0; chart->duration / step > MAX_TICKS; i++)
		step = i % 3 == 1 ? step / 2 * 5 : step * 2;
	for (uint64_t tick = 0; tick <= chart->duration / step; tick++)
		fprintf(chart->file,
			"<path d=\"M%.2f %dv5\" stroke=\"#8c959f\"/>"
			"<text x=\"%.2f\" y=\"%d\" text-anchor=\"middle\">%" PRId64 "</text>\n",
			x_after(chart, tick * step), BOTTOM, x_after(chart, tick * step),
			BOTTOM + 19, (int64_t)((uint64_t)chart->start + tick * step));
	fprintf(chart->file,
		"<path d=\"M%d %dH%d\" stroke=\"#8c959f\"/>"
		"<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">time</text>\n"
		"<text x=\"%d\" y=\"%d\" text-anchor=\"end\">offset</text>\n",
		LEFT, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, BOTTOM + 38, LEFT - 8, TOP - 12);
}

static void draw_buffer(const struct chart *chart, const struct tm_plan_buffer *buffer,
			const char *id, uint64_t offset, const char *colour)
{
	const double x = x_of(chart, buffer->lower), width = x_of(chart, buffer->upper) - x;
	const double y = y_of(chart, offset + buffer->size), height = y_of(chart, offset) - y;
	FILE *const file = chart->file;

	/* An outline would hide a thin buffer. */
	fprintf(file,
		"<rect x=\"%.2f\" y=\"%.2f\" width=\"%.3f\" height=\"%.3f\" fill=\"%s\"%s><title>",
		x, y, width, height, colour, MIN(width, height) > 2 ? " stroke=\"#fff\"" : "");
	write_text(id, file);
	fprintf(file, ": %s at %" PRIu64 ", live [%" PRId64 ", %" PRId64 ")</title></rect>\n",
		format_size(buffer->size).text, offset, buffer->lower, buffer->upper);
	if (height < LABEL_HEIGHT || width < LETTER_WIDTH * (double)(strlen(id) + 1))
		return;
	fprintf(file, "<text x=\"%.2f\" y=\"%.2f\" fill=\"#fff\">", x + width / 2,
		y + height / 2 + 3.5);
	write_text(id, file);
	fputs("</text>\n", file);
}

void plan_svg_write(const struct plan_table *table, const uint64_t *offsets,
		    const struct tm_plan_result *result, const char *title, FILE *file)
{
	struct chart chart = { .file = file, .bytes = MAX(result->size, 1) };
	int64_t end = 0;

	for (size_t i = 0; i < table->count; i++) {
		chart.start = i ? MIN(chart.start, table->buffers[i].lower) :
				  table->buffers[i].lower;
		end = i ? MAX(end, table->buffers[i].upper) : table->buffers[i].upper;
	}
	chart.duration = MAX((uint64_t)end - (uint64_t)chart.start, 1);
	fprintf(file,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
		"font-family=\"sans-serif\" font-size=\"12\" fill=\"#57606a\">\n"
		"<path d=\"M0 0H%dV%dH0z\" fill=\"#fff\"/>\n",
		WIDTH, HEIGHT, WIDTH, HEIGHT, WIDTH, HEIGHT);
	draw_heading(file, title, table->count, result);
	draw_address_axis(&chart);
	fputs("<g stroke-width=\"0.5\" font-size=\"10\" text-anchor=\"middle\">\n", file);
	for (size_t i = 0; i < table->count; i++)
		if (table->buffers[i].size)
			draw_buffer(&chart, &table->buffers[i], table->rows[i].id, offsets[i],
				    palette[i % ARRAY_SIZE(palette)]);
	fputs("</g>\n", file);
	draw_time_axis(&chart);
	fprintf(file,
		"<path d=\"M%d %.2fH%dM%d 44h28\" stroke=\"#1f2328\" stroke-dasharray=\"5 4\"/>\n"
		"<text x=\"%d\" y=\"48\" font-size=\"13\" text-anchor=\"end\">lower bound, %s</text>\n</svg>\n",
		LEFT, y_of(&chart, result->bound), RIGHT, RIGHT - 28, RIGHT - 36,
		format_size(result->bound).text);
}
