// A command's result, for people and as JSON.
#pragma once

#include "ir/graph.h"

typedef struct {
    Text summary;
    Text json; // the members of one object
    bool follows_member;
} Report;

Report report_create(Arena *arena);
// What has been reported so far, which leaves `report` empty.
Report report_take(Report *report);
// Adds the members of another report, and perhaps its lines.
void report_include(Report *report, const Report *part, bool with_lines);

// `key` is NULL for an item of an array. A number that isn't finite is null, as is a NULL string.
void report_string(Report *report, const char *key, const char *string);
void report_number(Report *report, const char *key, double number);
void report_flag(Report *report, const char *key, bool flag);
// `bracket` is one of {}[].
void report_open(Report *report, const char *key, char bracket);
void report_close(Report *report, char bracket);

// The summary has no more lines of one kind than this. The JSON leaves nothing out.
enum { MOST_LINES = 8 };
// For a message of several lines that is to be part of one.
const char *as_one_line(Arena *arena, const char *message);
// A line of the summary: a label, and text in a column beside it.
void report_line(Report *report, const char *label, const char *format, ...) PRINTF_LIKE(3);
// Opens the object for one of several signatures, and heads its lines.
void report_signature(Report *report, const char *name);
// The inputs, the outputs and the state, in both forms.
void report_interface(Report *report, const Graph *graph);
// In both forms. Of many that differ only in names and numbers, the summary has the first few.
void report_notices(Report *report, const Notice *notices);
// As in "1.5 MB" for the `unit` "B".
const char *report_amount(Context *context, double amount, const char *unit);
