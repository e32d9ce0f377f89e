// What the driver knows about a file format.
#pragma once

#include "base/file.h"
#include "interpret/interpreter.h"
#include "passes/legalize/target.h"

typedef struct Format Format;
typedef struct Reading Reading;
typedef struct ImportRow ImportRow;

// A flag of one format, without its dashes. A list ends with one that has no name.
typedef struct {
    const char *name;
    const char *value; // what the help calls its value, or NULL for a switch
    const char *help;
} Setting;

// The flags that were given, in order, as (name, value). A switch's value is "".
typedef struct {
    const char *name, *value;
} Option;
typedef struct {
    Option *items;
    size_t count, capacity;
    const struct AddedRow *added_rows; // by a program or a plugin, the latest first
} Options;

// The last value given for a flag, or NULL; and all of them.
const char *option_text(const Options *options, const char *name);
Strings option_texts(Context *context, const Options *options, const char *name);
// These fail as wrong usage if the value is no such number or none of the choices (ended by NULL).
int64_t option_integer(Context *context, const Options *options, const char *name, int64_t fallback,
                       Interval range);
double option_real(Context *context, const Options *options, const char *name, double fallback);
int option_choice(Context *context, const Options *options, const char *name,
                  const char *const *choices, int fallback);

typedef struct {
    Context *context;
    const Options *options;
    const char *path;
    // Fitted to the target, and swept. Every value has a unique name, the interface's being the
    // source's, and every output is the result of a node and is an output only once.
    // Verification finds values in the written file by name, so a writer that must spell one
    // differently, or stores it in another layout, changes value->name or sets it to NULL.
    Graph *graph;
    const Target *target;
    const Format *format;
    void *written; // for the format's own `run_written`
    // In the file. They start as the graph's, and a writer whose operators differ sets its own.
    int operator_count, transpose_count;
} Writing;

typedef enum { NOT_THIS_FORMAT, MAYBE_THIS_FORMAT, SURELY_THIS_FORMAT } Likeness;

struct Format {
    const char *name;    // for --from and --to
    const char *title;   // for people
    const char *endings; // as in ".h5 .keras"; they break ties, and the first chooses the writer
    const Setting *read_settings, *write_settings;

    // Judges by content, quickly and without failing. `content` is empty for a folder.
    Likeness (*detect)(Context *context, const char *path, Bytes content);
    // Builds the graph with reading->builder, and ends with reading_finish.
    void (*read)(Reading *reading);
    // The reader's tables of operators, ended by NULL.
    const ImportRow *const *operators;

    // NULL for a format that holds any graph as it is.
    const Target *(*target)(Context *context, const Options *options);
    const char *const *profiles; // the values of --profile, ended by NULL; or NULL
    // Stages its files with base/output.h; the driver commits them.
    void (*write)(Writing *writing);
    // How the result is checked: by `run_written` if there is one, else by reading the file back,
    // unless it `is_source_code`, for which the graph that the writer was given is run.
    Tensor *(*run_written)(Writing *writing, const Tensor *inputs, const Observer *observer);
    bool is_source_code;
    const char *read_back_as; // the format that reads its files, if it has no reader of its own
    bool lacks_interface;     // its files don't list their outputs, so reading one back names them
};
