// A format's own graph in a neutral form, and the one walk that turns it into ours.
//
// A reader describes its nodes, and gives a table from operator names to short functions. The walk
// orders the nodes from the outputs back, skips what no output needs, finds cycles, lists all
// unsupported operators at once, applies --input, and makes every failure name its node.
#pragma once

#include "import/reading.h"

typedef enum { SOURCE_NUMBERS, SOURCE_STRINGS, SOURCE_TENSOR, SOURCE_OTHER } SourceAttributeKind;

// A single number or string is a list of one. Strings are parsed when numbers are asked for.
typedef struct {
    const char *name;
    SourceAttributeKind kind;
    size_t count;
    const int64_t *integers; // of SOURCE_NUMBERS: these, or else the reals
    const double *reals;
    const char *const *strings;
    const Tensor *tensor;
    const void *other; // the reader's own, such as a subgraph
    bool was_read;     // set it beforehand on one that can't change the result
    Value *value;      // the tensor that it stands for, if SourceGraph's `expose` has set it
} SourceAttribute;

typedef struct {
    const char *name; // NULL to go by its first output
    const char *operation;
    Strings inputs, outputs; // NULL or "" for one that is absent
    Strings also_needs;      // tensors that it reaches by name, as a subgraph does
    VECTOR(SourceAttribute) attributes;
    const void *data; // the reader's own
} SourceNode;

// The tensors that have been built, by name.
typedef struct Scope {
    struct Scope *outer;
    Builder *builder;
    Map values;
} Scope;

typedef struct Import Import;

// One source operator. A table ends with a row that has no name.
struct ImportRow {
    const char *name;
    // Returns the node's output, or a bundle of them. A bundle may have more than the node names.
    Value *(*import)(Import *import);
    int variant;         // lets rows share a function: often the Operator to build
    const char *formula; // for a function such as import_formula (build/formula.h)
};

// Defines `name` as a list of the tables that follow, which other files define, ended by NULL.
typedef const ImportRow ImportTable[];
#define IMPORT_TABLES(name, ...)                                                                   \
    extern ImportTable __VA_ARGS__;                                                                \
    const ImportRow *const name[] = {__VA_ARGS__, NULL}

// A row that comes through the public API. It goes before the format's own.
typedef struct AddedRow {
    ImportRow row;
    const char *format;
    const struct AddedRow *next;
} AddedRow;

typedef struct {
    SourceNode *nodes;
    size_t node_count;
    const ImportRow *const *tables; // ended by NULL; the format's own `operators` if NULL
    void *reader;
    // The rest is optional.
    // Builds a tensor that no node makes, such as a weight, when it is first needed; or gives NULL.
    Value *(*find)(void *reader, Scope *scope, const char *name);
    // The element of a tensor, for cutting there without building what comes before. Float32 if
    // NONE.
    Element (*element_of)(void *reader, const char *name);
    // The row for an operator that no table has, or NULL.
    const ImportRow *(*fallback)(void *reader, const SourceNode *node);
    // Sees each needed node before any is built, so that what is unsupported in its subgraphs can
    // join the one list of such operators.
    void (*look_inside)(void *reader, const SourceNode *node);
    // Runs in place of row->import, for what all operators of a format need before or after.
    Value *(*around)(Import *import);
    // An added row sees only a node's inputs and attributes. So `expose` runs just before it, and
    // adds to those whatever the format's own rows take from the node's `data`.
    void (*expose)(Import *import);
    // A layer's weights for an added row, which takes them in order. `shape` may be NULL.
    Value *(*weight)(Import *import, int index, const Shape *shape);
    // The index of the one weight that the file calls `name`, or -1. May be NULL.
    int (*weight_named)(Import *import, const char *name);
} SourceGraph;

// One node being imported.
struct Import {
    Context *context;
    Builder *builder;
    Reading *reading;
    Scope *scope;
    void *reader;
    const ImportRow *row;
    int variant;
    SourceNode *node;
    Value **inputs; // NULL where absent
    int input_count, output_count;
    const SourceGraph *graph;
    bool is_added; // whether the row is a definition, or came through the public API
};

// `builder` may be the outer scope's own, as when a function is inlined.
Scope *scope_create(Builder *builder, Scope *outer);
void scope_define(Scope *scope, const char *name, Value *value);
// NULL if neither this scope nor an outer one has the name.
Value *scope_find(const Scope *scope, const char *name);

// Builds what `wanted` needs that `scope` lacks, and returns the value of each name.
Values source_import(Reading *reading, const SourceGraph *graph, Scope *scope, Strings wanted);
// Builds what the state becomes, for the pieces that have an `after_name` (import/state.h).
void source_import_state(Reading *reading, const SourceGraph *graph, Scope *scope);
// The whole of a model whose inputs `scope` holds: --output, or else `outputs`; its state; and
// reading_finish.
void source_import_model(Reading *reading, const SourceGraph *graph, Scope *scope, Strings outputs);
// The outputs that no node consumes, in the order of the nodes.
Strings source_loose_ends(Context *context, const SourceGraph *graph);
const ImportRow *import_row_named(const ImportRow *const *tables, const char *name);
// The row that was defined or added for a node's name or its operator, or NULL; and that or else
// the format's own.
const ImportRow *source_added_row(const Reading *reading, const char *operation, const char *node);
const ImportRow *source_row(const Reading *reading, const char *operation, const char *node);

// Rows for an Operator, given as the variant, that takes the node's inputs and no attribute; and
// for a node that passes its first input on.
Value *import_directly(Import *import);
Value *import_identity(Import *import);
// All the node's inputs, combined by a binary operator; and the row for one given as the variant.
Value *import_combined(Import *import, Operator op);
Value *import_variadic(Import *import);
// The row's formula, in which x, y and z are the inputs, and any other name is an attribute.
Value *import_formula(Import *import);
// Rows that several formats have.
Value *import_copies(Import *import); // the input, as each of the node's outputs
Value *import_relu(Import *import);   // the variant is its ceiling, or 0 for none
Value *import_reciprocal(Import *import);
Value *import_squared_input(Import *import);
// A tensor of the input's type, whose every number is the row's variant.
Value *import_filled_like_input(Import *import);

// Operands. If one is absent, import_input fails and import_optional gives NULL. Both fail on one
// that is no tensor.
Value *import_input(Import *import, int index);
Value *import_optional(Import *import, int index);
// An input that must have four axes.
Value *import_image_input(Import *import, int index);
// The contents of an input that must be constant. `what` names it in the failure.
const Tensor *import_constant(Import *import, int index, const char *what);
double import_constant_real(Import *import, int index, const char *what);
int64_t import_constant_integer(Import *import, int index, const char *what);
typedef struct {
    size_t count;
    const int64_t *items;
} Integers;
Integers import_constant_integers(Import *import, int index, const char *what);

// Attributes. Asking for one marks it as understood; one that nobody asked for fails the import.
// NULL, empty or `fallback` if it is absent.
SourceAttribute *import_attribute(Import *import, const char *name);
int64_t import_integer(Import *import, const char *name, int64_t fallback);
int import_int(Import *import, const char *name, int fallback);
// An integer that must be 1 or more. A `fallback` of 0 makes it required.
int import_positive(Import *import, const char *name, int fallback);
// The attribute "axis" as an axis of `x`. A negative one counts from the end.
int import_axis(Import *import, const Value *x, int fallback);
double import_real(Import *import, const char *name, double fallback);
// Also takes the strings "true" and "false", in any case.
bool import_flag(Import *import, const char *name, bool fallback);
const char *import_string(Import *import, const char *name, const char *fallback);
// The position of the string among `choices`, which end with NULL. Fails for any other.
int import_choice(Import *import, const char *name, const char *const *choices, int fallback);
Integers import_integers(Import *import, const char *name);
// Fills `sizes` from an attribute of `count` numbers, none below `lowest`, which is the default.
void import_window_sizes(Import *import, const char *name, int count, int lowest, int *sizes);
typedef struct {
    size_t count;
    const double *items;
} Reals;
Reals import_reals(Import *import, const char *name);
// One item of an attribute that has it.
int64_t import_integer_at(Import *import, const SourceAttribute *attribute, size_t index);
double import_real_at(Import *import, const SourceAttribute *attribute, size_t index);
// Marks attributes that can't change the result, as in "momentum seed".
void import_ignore(Import *import, const char *names);
