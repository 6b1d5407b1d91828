// SPDX-License-Identifier: MIT
#include <csv.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "libtm/base/util.h"
#include "tools/tmctl/plan/cell.h"
#include "tools/tmctl/plan/table.h"

#define MAX_CELLS 64
#define MAX_TITLE_ROWS 32
#define BYTE_ORDER_MARK "\ufeff"

enum column {
	ID,
	LOWER,
	UPPER,
	SIZE,
	ALIGNMENT,
	OFFSET,
	COLUMNS
};

#define REQUIRED_COLUMNS ALIGNMENT

/* The first names are the ones that we write, in the order of the enum. */
static const struct heading {
	const char *name;
	enum column column;
	bool inclusive;
} headings[] = {
	{ "id", ID, false },
	{ "lower", LOWER, false },
	{ "upper", UPPER, false },
	{ "size", SIZE, false },
	{ "alignment", ALIGNMENT, false },
	{ "offset", OFFSET, false },
	{ "buffer", ID, false },
	{ "buffer_id", ID, false },
	{ "begin", LOWER, false },
	{ "start", LOWER, false },
	{ "end", UPPER, true },
};

struct reader {
	struct plan_table *table;
	size_t room;
	char delimiter;
	size_t line, row_line; /* being read, and where its row began */
	bool failed;

	char *cells[MAX_CELLS]; /* of this row; NULL if empty */
	size_t cell_count, filled;

	size_t title_rows, header_cells;
	const struct heading *heading[COLUMNS];
	size_t position[COLUMNS];
	bool named[MAX_CELLS];
};

__attribute__((format(printf, 2, 3))) static bool refuse(struct plan_table *table,
							 const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(table->error, sizeof(table->error), format, args);
	va_end(args);
	for (char *letter = table->error; *letter; letter++)
		if (iscntrl((unsigned char)*letter))
			*letter = '?';
	return false;
}

#define refuse_row(reader, format, ...) \
	refuse((reader)->table, "line %zu: " format, (reader)->row_line, ##__VA_ARGS__)

static const struct heading *find_heading(const char *cell)
{
	for (size_t i = 0; cell && i < ARRAY_SIZE(headings); i++)
		if (!strcasecmp(cell, headings[i].name))
			return &headings[i];
	return NULL;
}

static bool is_header(const struct reader *reader)
{
	size_t known = 0;

	for (size_t i = 0; i < reader->cell_count; i++)
		known += find_heading(reader->cells[i]) != NULL;
	return known >= 2;
}

static bool read_header(struct reader *reader)
{
	reader->header_cells = reader->cell_count;
	for (size_t i = 0; i < reader->cell_count; i++) {
		const struct heading *const heading = find_heading(reader->cells[i]);

		if (!reader->cells[i])
			continue;
		if (!heading)
			return refuse_row(
				reader,
				"column '%.60s' is not supported: the columns are id, lower, upper, size, alignment and offset",
				reader->cells[i]);
		if (reader->heading[heading->column])
			return refuse_row(reader, "columns '%s' and '%s' mean the same: keep one",
					  reader->heading[heading->column]->name, heading->name);
		reader->heading[heading->column] = heading;
		reader->position[heading->column] = i;
		reader->named[i] = true;
	}
	for (enum column column = 0; column < REQUIRED_COLUMNS; column++)
		if (!reader->heading[column])
			return refuse_row(reader, "the header has no column '%s'",
					  headings[column].name);
	reader->table->has_alignment = reader->heading[ALIGNMENT];
	return true;
}

static const char *cell_of(const struct reader *reader, enum column column)
{
	return reader->heading[column] ? reader->cells[reader->position[column]] : NULL;
}

static bool read_number(struct reader *reader, enum column column, int64_t *value)
{
	const char *const cell = cell_of(reader, column), *fault;

	*value = 0;
	if (!cell)
		return true;
	fault = cell_parse_integer(cell, reader->delimiter, value);
	if (!fault && column >= SIZE && *value < 0)
		fault = "is negative";
	if (!fault &&
	    __builtin_add_overflow(*value, (int)reader->heading[column]->inclusive, value))
		fault = "is too large";
	return !fault ||
	       refuse_row(reader, "%s '%.60s' %s", reader->heading[column]->name, cell, fault);
}

static bool make_room(struct reader *reader)
{
	struct plan_table *const table = reader->table;
	void *buffers, *rows;

	if (table->count == TM_PLAN_MAX_BUFFERS)
		return refuse_row(reader, "a plan holds at most %u buffers", TM_PLAN_MAX_BUFFERS);
	if (table->count < reader->room)
		return true;
	reader->room = MAX(2 * reader->room, 256);
	buffers = reallocarray(table->buffers, reader->room, sizeof(*table->buffers));
	table->buffers = buffers ?: table->buffers;
	rows = reallocarray(table->rows, reader->room, sizeof(*table->rows));
	table->rows = rows ?: table->rows;
	return (buffers && rows) || refuse(table, "out of memory");
}

static bool read_buffer(struct reader *reader)
{
	struct plan_table *const table = reader->table;
	int64_t numbers[COLUMNS];
	char *id;

	for (size_t i = 0; i < reader->cell_count; i++)
		if (reader->cells[i] && !reader->named[i])
			return refuse_row(
				reader, "'%.60s' is in column %zu, which the header does not name",
				reader->cells[i], i + 1);
	for (enum column column = 0; column < COLUMNS; column++) {
		if (column < REQUIRED_COLUMNS && !cell_of(reader, column))
			return refuse_row(reader, "%s is missing", reader->heading[column]->name);
		if (column != ID && !read_number(reader, column, &numbers[column]))
			return false;
	}
	if (!make_room(reader))
		return false;
	id = strdup(cell_text(cell_of(reader, ID)));
	if (!id)
		return refuse(table, "out of memory");
	table->rows[table->count] = (struct plan_row){ id, reader->row_line };
	table->buffers[table->count++] = (struct tm_plan_buffer){
		.lower = numbers[LOWER],
		.upper = numbers[UPPER],
		.size = (uint64_t)numbers[SIZE],
		.alignment = (uint64_t)numbers[ALIGNMENT],
		.offset = (uint64_t)numbers[OFFSET],
		.placement = cell_of(reader, OFFSET) ? TM_PLAN_FIXED : TM_PLAN_ANYWHERE,
	};
	return true;
}

static void take_cell(void *data, size_t length, void *context)
{
	struct reader *const reader = context;
	const char *text = data;

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	for (; length && isspace((unsigned char)*text); length--)
		text++;
	if (reader->cell_count == MAX_CELLS) {
		if (length && !reader->failed)
			reader->failed =
				!refuse_row(reader, "there are over %d columns", MAX_CELLS);
		return;
	}
	if (length) {
		reader->cells[reader->cell_count] = strndup(text, length);
		if (!reader->cells[reader->cell_count])
			reader->failed = !refuse(reader->table, "out of memory");
		reader->filled++;
	}
	reader->cell_count++;
}

static void drop_cells(struct reader *reader)
{
	while (reader->cell_count) {
		free(reader->cells[--reader->cell_count]);
		reader->cells[reader->cell_count] = NULL;
	}
	reader->filled = 0;
}

static void take_row(int terminator, void *context)
{
	struct reader *const reader = context;

	(void)terminator;
	if (!reader->failed && reader->filled) {
		if (reader->header_cells)
			reader->failed = !read_buffer(reader);
		else if (is_header(reader))
			reader->failed = !read_header(reader);
		else
			reader->failed = ++reader->title_rows > MAX_TITLE_ROWS;
	}
	drop_cells(reader);
	reader->row_line = reader->line + 1;
}

/* Up to and with its end: LF, CR LF or CR. */
static size_t line_length(const char *text, size_t length)
{
	size_t used = 0;

	while (used < length && text[used] != '\n' && text[used] != '\r')
		used++;
	used += used + 1 < length && text[used] == '\r' && text[used + 1] == '\n';
	return MIN(used + 1, length);
}

/* The parser gets a line at a time, so that messages can say which. */
static void read_rows(struct reader *reader, const char *text, size_t length)
{
	struct csv_parser parser;

	csv_init(&parser, CSV_REPALL_NL | CSV_STRICT_FINI);
	csv_set_delim(&parser, (unsigned char)reader->delimiter);
	for (size_t used; length && !reader->failed; text += used, length -= used) {
		used = line_length(text, length);
		reader->line++;
		/* libcsv grows a cell by a fixed amount, which is slow for a long one. */
		csv_set_blk_size(&parser, csv_get_buffer_size(&parser) + used);
		if (csv_parse(&parser, text, used, take_cell, take_row, reader) != used)
			reader->failed = !refuse(reader->table, "out of memory");
	}
	if (!reader->failed) {
		csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
		if (csv_fini(&parser, take_cell, take_row, reader))
			reader->failed = !refuse_row(reader, "a quotation mark is never closed");
	}
	drop_cells(reader);
	csv_free(&parser);
}

static int compare_rows(const void *left, const void *right)
{
	const struct plan_row *const a = left, *const b = right;

	return strcmp(a->id, b->id) ?: (a->line > b->line) - (a->line < b->line);
}

static bool check_ids(struct plan_table *table)
{
	struct plan_row *const rows = calloc(table->count + 1, sizeof(*rows));
	bool unique = true;

	if (!rows)
		return refuse(table, "out of memory");
	for (size_t i = 0; i < table->count; i++)
		rows[i] = table->rows[i];
	qsort(rows, table->count, sizeof(*rows), compare_rows);
	for (size_t i = 1; i < table->count && unique; i++)
		if (!strcmp(rows[i - 1].id, rows[i].id))
			unique = refuse(table, "line %zu: id '%.60s' is already used on line %zu",
					rows[i].line, rows[i].id, rows[i - 1].line);
	free(rows);
	return unique;
}

/* A spreadsheet's row of sums would pass for one more buffer. */
static bool check_for_total(struct plan_table *table)
{
	const size_t last = table->count - 1;
	uint64_t lower = 0, size = 0;

	if (table->count < 3 || (!strcasestr(table->rows[last].id, "total") &&
				 strcasecmp(table->rows[last].id, "sum") != 0))
		return true;
	for (size_t i = 0; i < last; i++) {
		lower += (uint64_t)table->buffers[i].lower;
		size += table->buffers[i].size;
	}
	if (lower != (uint64_t)table->buffers[last].lower || size != table->buffers[last].size)
		return true;
	return refuse(
		table,
		"line %zu: '%.60s' adds up the rows above: remove it, or rename it if it is a buffer",
		table->rows[last].line, table->rows[last].id);
}

bool plan_table_parse(struct plan_table *table, const char *text, size_t length)
{
	const size_t mark = strlen(BYTE_ORDER_MARK);

	*table = (struct plan_table){ 0 };
	if (length > TABLE_MAX_BYTES)
		return refuse(table, "the file is larger than the limit of %u MiB",
			      TABLE_MAX_BYTES >> 20);
	if (length && memchr(text, '\0', length))
		return refuse(table, "the file is binary or UTF-16: save it as CSV in UTF-8");
	if (length >= mark && !memcmp(text, BYTE_ORDER_MARK, mark)) {
		text += mark;
		length -= mark;
	}
	/* The right delimiter is the one that makes a header appear. */
	for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
		struct reader reader = { .table = table, .delimiter = *delimiter, .row_line = 1 };

		read_rows(&reader, text, length);
		if (reader.header_cells)
			return !reader.failed && check_ids(table) && check_for_total(table);
	}
	return refuse(table, "no header was found: line 1 should be id,lower,upper,size");
}

bool plan_table_load(struct plan_table *table, const char *path)
{
	FILE *const file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	size_t length = 0, room = 0;
	char *text = NULL;
	bool done = file;

	*table = (struct plan_table){ 0 };
	while (done && length == room && length <= TABLE_MAX_BYTES) {
		char *larger;

		room = MIN(2 * room + BUFSIZ, TABLE_MAX_BYTES + 1);
		larger = realloc(text, room);
		if (larger) {
			text = larger;
			length += fread(text + length, 1, room - length, file);
		}
		done = larger && !ferror(file);
	}
	done = done ? plan_table_parse(table, text, length) : refuse(table, "%m");
	free(text);
	if (file && file != stdin)
		fclose(file);
	return done;
}

void plan_table_free(struct plan_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		free(table->rows[i].id);
	free(table->rows);
	free(table->buffers);
}

void plan_table_write(const struct plan_table *table, const uint64_t *offsets, FILE *file)
{
	fprintf(file, "id,lower,upper,size,%soffset\n", table->has_alignment ? "alignment," : "");
	for (size_t i = 0; i < table->count; i++) {
		const struct tm_plan_buffer *const buffer = &table->buffers[i];

		cell_write_text(table->rows[i].id, file);
		fprintf(file, ",%" PRId64 ",%" PRId64 ",%" PRIu64, buffer->lower, buffer->upper,
			buffer->size);
		if (table->has_alignment)
			fprintf(file, ",%" PRIu64, MAX(buffer->alignment, 1));
		fprintf(file, ",%" PRIu64 "\n", offsets[i]);
	}
}
