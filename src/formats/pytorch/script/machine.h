// The machine that evaluates a TorchScript module while it is read.
//
// It works out whatever is known beforehand: lists, strings, None, and numbers that follow from
// fixed sizes. For the rest it builds nodes, with the importers of exported programs.
//
// All that code can change is in a Cell: a variable, an attribute, a list's items, a tensor's
// memory. So a stretch of code can be *tried*: it runs, its changes are noted, and they are undone.
// That is how the machine finds what a branch gives, what a loop carries, and what is state.
#pragma once

#include "base/namer.h"
#include "formats/pytorch/read/operators.h"
#include "formats/pytorch/script/code.h"

typedef enum {
    OBJECT_NONE,
    OBJECT_BOOL, // the numbers are known, or else have a `value`, which is a scalar
    OBJECT_INTEGER,
    OBJECT_REAL,
    OBJECT_TEXT, // or a device
    OBJECT_NAME, // of a function or a class
    OBJECT_TUPLE,
    OBJECT_LIST,       // its cell holds a tuple
    OBJECT_DICTIONARY, // the same, with keys and values in turn
    OBJECT_INSTANCE,   // of a class, such as a module
    OBJECT_TENSOR,     // its cell is its memory
    OBJECT_CONTENTS,   // what a memory holds: a `value`
    OBJECT_ROWS,       // in the cell of a list of unknown length: its tensors, stacked in `value`
    // In the cell of a list whose last items may be missing: all `items` that it may have. Its own
    // cell holds the unknown object that the list is as a whole.
    OBJECT_PARTS,
    OBJECT_UNSET, // stands in where the code promises to use nothing
    // What nnferry couldn't work out, and why in `text`, which is NULL for an operator that it
    // lacks. It spreads to all that follows from it, and is a failure only where it is needed.
    // If it may be a view, its cell is that memory.
    OBJECT_UNKNOWN,
} ObjectKind;

#define UNKNOWN_LENGTH                                                                             \
    "it needs the length of a list, which isn't known until the model runs; if sizes decide "      \
    "that, "                                                                                       \
    "fix them with --shape"

typedef struct Cell Cell;
typedef struct Object Object;
typedef VECTOR(Object *) Objects;

struct Object {
    ObjectKind kind;
    bool is_contiguous; // of a tensor: whether that is certain
    size_t epoch;       // in which it was made
    int64_t integer;    // or a bool
    double real;        // of any known number
    Value *value;
    const char *text; // of an instance, its path from the outermost module, or NULL
    Objects items;
    Cell *cell;
    struct Alias *alias; // of a tensor that is a view
    const Class *class;  // of an instance or a named tuple
    Map *attributes;     // the Cell of each
};

struct Cell {
    Object *object;       // NULL until a variable is assigned
    size_t epoch;         // in which it was made, or last changed
    const char *name;     // for state
    const char *variable; // what the code calls it, if it is one
    bool is_list;
    // A ring of the cells that may or may not stand for the same memory, list or instance.
    Cell *next_in_doubt;
};

typedef struct {
    Cell *cell;
    Object *other; // what it held on the other side of the trial
    size_t epoch;
} Change;
typedef VECTOR(Change) Changes;

// In the archive's code.
typedef struct {
    const Function *function;
    int line;
} Place;

typedef struct {
    Reading *reading;
    Context *context;
    Arena *arena;
    Library library;
    Storages storages[2];        // of the attributes and of the constants
    const Pickle *traced_inputs; // None for a scripted module
    int64_t version;             // of the archive
    Reader reader;               // for the importers
    Map schemas;
    size_t steps, depth;
    Map guesses;            // the Element of each input whose type the file doesn't give
    bool has_changed_guess; // so that the reading must start again

    Object *root;
    Objects constants;
    Element weights_element;

    Builder *builder;
    const Object *module;      // whose method is running
    Place place;               // of the statement that is running
    size_t epoch, epoch_count; // each trial has a later epoch than all that exists
    Changes changes;           // of the innermost trial
    bool has_raised;           // the last failure was the model's own exception

    // These start anew with each call of the model.
    const Builder *whole_call; // that builds what runs in any case
    Namer names;
    Map named;             // the Object of each name that a flag gives to a tensor
    const char *last_name; // that was given to a result
    const Object *last_module;
    VECTOR(SourceNode) unsupported;
} Machine;

// Of a call. The keywords name the last objects.
typedef struct {
    Objects objects;
    Strings keywords;
    size_t result_count; // that the caller unpacks, or 0
} Arguments;

// objects.c

// Counts work, and fails when there has been too much.
void script_spend(Machine *machine, size_t steps);
// Bound the depth of a recursion.
void script_descend(Machine *machine);
void script_ascend(Machine *machine);

// As in "line 7 of code/__torch__.py (forward of 'encoder')".
const char *script_place(Machine *machine);

Object *script_object(Machine *machine, ObjectKind kind);
Object *script_bool(Machine *machine, bool truth);
Object *script_integer(Machine *machine, int64_t integer);
Object *script_real(Machine *machine, double real);
Object *script_text(Machine *machine, const char *text);
Object *script_size(Machine *machine, Dim size);
// Python's number for a tensor of one element, and the scalar for a number.
Object *script_number(Machine *machine, Value *value);
Value *script_number_value(Machine *machine, const Object *number);
bool script_is_number(const Object *object);
int64_t script_known_integer(Machine *machine, const Object *number, const char *what);
// A tuple, a list or a dictionary.
Object *script_group(Machine *machine, ObjectKind kind, Objects items);
// The items of one, which must not be unknown.
Objects script_items(const Object *group);
// The same, to be changed.
Objects *script_edit(Machine *machine, Object *group);

Object *script_unknown(Machine *machine, const char *cause);
// An unknown object that has the cause of the failure that `attempt` caught.
Object *script_caught(Machine *machine);
// The object if it is unknown, or its cell's object if that is; or else NULL. A list that holds
// rows or parts counts as unknown.
Object *script_unknown_in(Object *object);
_Noreturn void script_give_up(Machine *machine, const Object *unknown);

Cell *script_cell(Machine *machine, Object *object);
void script_assign(Machine *machine, Cell *cell, Object *object);
// Puts both into one ring.
void script_put_in_doubt(Machine *machine, Cell *a, Cell *b);

// Runs `work` with `builder`, and undoes what it changed. Returns false if the model raised an
// exception. A failure of any other kind passes through.
bool script_try(Machine *machine, Builder *builder, void (*work)(void *), void *argument,
                Changes *changes);
// Makes the changes again, or undoes them again.
void script_toggle(Changes changes);

// load.c

const Pickle *script_read_pickle(Machine *machine, const char *entry);
// What a pickle stands for, without the wrappers that give its type.
const Pickle *script_untagged(const Pickle *pickle);
void script_load(Machine *machine);

// evaluate.c

typedef struct {
    Machine *machine;
    Cell *variables;
    Object *result; // once it has returned
    const Function *function;
} Frame;

// `frame` needs variables only if the expression has some.
Object *script_evaluate(Frame *frame, const Syntax *expression);
void script_execute(Frame *frame, const Syntax *statement);
Object *script_call_function(Machine *machine, const Function *function, Arguments arguments);
Object *script_call_method(Machine *machine, Object *instance, const char *name,
                           Arguments arguments);
Object *script_instance(Machine *machine, const Class *class);
void script_set_attribute(Machine *machine, Object *instance, const char *name, Object *value);

// control.c

void script_execute_if(Frame *frame, const Syntax *statement);
void script_execute_loop(Frame *frame, const Syntax *statement);
// Runs `work` for the truth of the condition; or where that isn't known, for both.
void script_branch(Machine *machine, Object *condition, void (*work)(void *user, bool truth),
                   void *user);

// operators.c

// An operator by its full name, as "add_" in the space "aten".
Object *script_call_operator(Machine *machine, const char *space, const char *name,
                             Arguments arguments);
size_t script_positional_count(const Arguments *arguments);
// None if there is no such argument.
Object *script_keyword(Machine *machine, const Arguments *arguments, const char *keyword);

// steps.c

// One node, which can be built again on other operands. It has only the number of its outputs, and
// no names yet.
typedef struct {
    SourceNode node;
    Values inputs;
    Object *unknown; // an argument, if one is
    bool is_foreign; // so that only a plugin or a definition can build it
} Step;
// The contents of each result; or in each place an unknown object.
Objects script_build(Machine *machine, Step step);
// Names the tensor that a module has returned. Returns what its users must get.
Object *script_name_result(Machine *machine, const Object *module, Object *result);

// memory.c

Object *script_contents_of(Machine *machine, Value *value);
// A tensor with a memory of its own.
Object *script_tensor(Machine *machine, Object *contents);
// Result `part` of `step`, as a view of `parent`, which is the step's first input.
Object *script_view(Machine *machine, Object *parent, Step step, int part, Object *contents);
// What a tensor holds now, which may be unknown.
Object *script_read(Machine *machine, Object *tensor);
void script_write(Machine *machine, Object *tensor, Object *contents);

// builtins_rows.c

Object *script_rows(Machine *machine, Value *rows);

// inputs.c

typedef struct {
    const char *name;
    Value *value;
    Cell *memory;
    Object *after; // its contents after the call
} Input;
typedef VECTOR(Input) Inputs;

// Objects for the parameters of the outermost method, whose tensors are the model's inputs.
Objects script_make_arguments(Machine *machine, const Function *method, Inputs *inputs);
// If `operand` comes from an input whose type was guessed, changes the guess, and fails so that the
// reading starts again.
void script_correct_guess(Machine *machine, Value *operand, Element element);

// state.c

// One call of the model.
typedef struct {
    Machine *machine;
    const Function *method;
    Inputs inputs;
    Object *result;
} Run;

// Builds the model's nodes and its state.
void script_run_model(Run *run);
