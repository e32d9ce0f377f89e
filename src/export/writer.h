// What all writers share: a table of rows that says what the format can express and how to write
// it, and the walk that writes a graph by those rows.
//
// The same row answers the legalizer and writes the node, so the two can't disagree about which
// operators exist. CONTRIBUTING.md walks through a small writer.
#pragma once

#include "base/file.h"
#include "base/map.h"
#include "base/options.h"
#include "passes/interface/interface.h"
#include "passes/legalize/target.h"

// One way to call a model.
typedef struct {
    const char *name; // NULL unless the model has several
    Graph *graph;
    const struct Program *program; // set by a writer that compiles the graph
} Signature;
typedef VECTOR(Signature) Signatures;

// One model that is to be written.
typedef struct {
    Context *context;
    const Options *options;
    const char *path;
    // Fitted to the target, and swept. Every value has a unique name, the interface's being the
    // source's, and every output is the result of a node and is an output only once.
    // Verification finds values in the written file by name, so a writer that must spell one
    // differently, or stores it in another layout, changes value->name or sets it to NULL.
    // Unless the graph `exposes_state`, the file must hold its state (ir/state.h).
    Graph *graph;
    const Target *target;
    const struct Format *format;
    Signatures signatures; // `graph` first; others only for a format that `holds_signatures`
    const char *source_path;
    Bytes source_content;              // empty for a folder
    const InterfaceRequest *interface; // which the passes have applied
    // In the file. They start as the graph's, and a writer whose operators differ sets its own.
    int operator_count, transpose_count;
    int64_t weight_bytes; // set by a writer that pads or repacks the graph's constants
} Writing;

// The state of a walk. A "handle" is the format's own record of a tensor in the file, such as an
// edge of ONNX or the name of a Python variable. The frame only stores handles and passes them on.
typedef struct {
    Context *context;
    Arena *arena;
    const Target *target;
    void *file;              // the format's own state
    const Node *node;        // that is being written
    Map handles;             // by the value that each one holds
    struct SizeScope *sizes; // see sizes.h
} Writer;

// How one operator is written. A table ends with a row that has neither a name nor a function.
typedef struct {
    Operator op;
    const char *name;  // of the format's operator, if there is just one
    unsigned elements; // the ELEMENT_BITs that the main operand may have; 0 for any
    // Returns the handle of the first result, or NULL if it has defined that itself. It defines any
    // further results. A row without a function is written by the dialect's `write_plainly`.
    void *(*write)(Writer *writer, const Node *node);
    // Whether this form of the operator can be written; NULL if any can.
    Verdict (*check)(const Target *target, const Node *node);
    int since;        // the first version of the format that has it
    int code;         // of the format's operator, where they are numbered
    int most_rank;    // 0 for the dialect's
    int main_operand; // the operand that `elements` is about
    // For the dialect's `check_quantized`: the storages that the format's integer kernel takes, and
    // whether that copies or compares stored integers, so that all must have one scale.
    unsigned quantized;
    bool shares_scales;
} ExportRow;

// Defines `name` as a list of the tables that follow, which other files define, ended by NULL.
typedef const ExportRow ExportTable[];
#define EXPORT_TABLES(name, ...)                                                                   \
    extern ExportTable __VA_ARGS__;                                                                \
    const ExportRow *const name[] = {__VA_ARGS__, NULL}

// The operators of one version of a format.
typedef struct Dialect {
    const ExportRow *const *tables; // ended by NULL; a later row replaces an earlier one
    void *(*write_plainly)(Writer *writer, const Node *node);
    // The rest is optional.
    int version;
    int most_rank;
    // For what holds of every operator. It is asked before the row.
    Verdict (*check_first)(const Target *target, const Node *node);
    // Judges a quantized node in the place of its row's `elements`.
    Verdict (*check_quantized)(const ExportRow *row, const Node *node);
    const ExportRow *rows[OP_COUNT]; // filled in by export_target
} Dialect;

// A copy of `description` whose `supports` and `has_operator` go by the dialect's rows.
Target *export_target(Context *context, const Target *description, const Dialect *dialect);
// NULL if the target has no row for the operator.
const ExportRow *export_row(const Target *target, Operator op);

Writer writer_create(Arena *arena, const Target *target, void *file);
// Calls `visit` on each node in order, with failures naming that node. It passes over a node whose
// result has a handle already, because an earlier node's operator has done its work too.
void export_nodes(Writer *writer, const Graph *graph, void (*visit)(Writer *, const Node *));
// Writes a node by its row, and returns what that does.
void *export_node(Writer *writer, const Node *node);
// The `name` in the node's row.
const char *export_name(const Writer *writer, const Node *node);
// The handle of a value, or NULL while it has none.
void *export_handle(const Writer *writer, const Value *value);
void export_define(Writer *writer, const Value *value, const void *handle);
