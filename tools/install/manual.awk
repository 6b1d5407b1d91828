# SPDX-License-Identifier: MIT
#
#   awk -f manual.awk SOURCE... page=1 PAGE
#
# Copies a manual page, and puts a section for each source in place of the line @SOURCES@: a
# header's opening comment and calls, or a tmctl command's help.

function escaped(text) {
	gsub(/\\/, "\\(rs", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/`/, "\\(ga", text)
	gsub(/\t/, "    ", text)
	return text
}

function verbatim(text,    lines, count, i, result) {
	sub(/\n$/, "", text)
	count = split(escaped(text), lines, "\n")
	for (i = 1; i <= count; i++)
		result = result "\\&" lines[i] "\n"
	return ".nf\n" result ".fi\n"
}

# What stands between the first and the last quote of this line of C.
function literal(    text) {
	text = $0
	if (!sub(/^[^"]*"/, "", text))
		return ""
	sub(/"[^"]*$/, "", text)
	gsub(/\\n/, "\n", text)
	gsub(/\\"/, "\"", text)
	return text
}

page {
	printf "%s", $0 == "@SOURCES@" ? sections : $0 "\n"
	next
}

FILENAME ~ /\.h$/ {
	if (FNR == 1) {
		comment = ""
		opening = 1
	} else if (opening && /^#/) {
		sections = sections ".SS <" FILENAME ">\n" verbatim(comment) ".PP\n"
		opening = 0
	} else if (opening) {
		sub(/ ?\*\/$/, "")
		if (sub(/^(\/\*| \*) ?/, "") && (comment $0) != "")
			comment = comment $0 "\n"
	} else if (/^(TM_API|tm_)/ && match($0, /tm_[a-z0-9_]*\(/)) {
		sections = sections ".BR " substr($0, RSTART, RLENGTH - 1) " ()\n"
	}
	next
}

/struct command .* = \{$/ { command = 1 }
!command { next }
/^\t\.[a-z]* =/ { field = $1; value[field] = "" }
/^\t/ { value[field] = value[field] literal() }
/^\};/ {
	sections = sections ".SS tmctl " value[".name"] "\n" verbatim(value[".help"])
	command = 0
}
