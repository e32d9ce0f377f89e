// A graph of known sizes as a list of kernel calls, with packed weights and one planned workspace.
// It is what the C writer prints, and it can run as it is.
#pragma once

#include "ir/state.h"

#include "interpret/interpreter.h"
#include "kernels/kernels.h"

// A window lies in the state too, but further on by as many bytes as its cursor says. The state
// begins with the cursors, which are int32. state.c explains them.
typedef enum {
    SPACE_WORKSPACE,
    SPACE_WEIGHTS,
    SPACE_INPUT,
    SPACE_OUTPUT,
    SPACE_STATE,
    SPACE_WINDOW
} Space;

// A stretch of memory. One with a parent lies within that, and has no space of its own.
typedef struct Block {
    Space space;
    int index;      // of an input, an output or a cursor
    int64_t size;   // in bytes
    int64_t offset; // within the parent, or else within the space
    struct Block *parent;
    const void *data; // of weights
    bool is_mutable;  // a loop rewrites it, so nothing may rely on what it holds
    size_t first_step, last_step;
    bool is_used;
} Block;

// Without a block, it is absent. In a finished program, no operand's block has a parent.
typedef struct {
    Block *block;
    int64_t offset; // in bytes
    Element element;
} Operand;

// IF and WHILE test operand 0, a bool. A loop also ends once the status isn't 0.
typedef enum { STEP_CALL, STEP_IF, STEP_ELSE, STEP_WHILE, STEP_END } StepKind;

typedef struct {
    StepKind kind;
    Kernel kernel;
    const void *parameters;
    Operand operands[MOST_KERNEL_OPERANDS];
    double work;
    unsigned overwritable; // a bit for each operand that the last one, the result, may lie on
    size_t partner;        // IF's ELSE, ELSE's or WHILE's END, and END's ELSE or WHILE
    const Node *node;      // that it is part of; NULL for moving the graph's outputs
    const Provenance *provenance; // of that node and of those fused into it
} Step;

// A value of the outermost graph that is in memory once `step` steps are done.
typedef struct {
    size_t step;
    const Value *value;
    Operand place;
    Tensor layout; // without data
} Checkpoint;

// A piece of the state between two calls.
typedef struct {
    Operand place;
    Tensor layout; // without data. Its sizes may differ from the piece's, but not its order
    Block *whole;  // all the memory that it may use
    Bytes pattern; // fills that at the start, over and over; empty for zeroes
} HeldPiece;

typedef struct {
    const Graph *graph;
    VECTOR(Checkpoint) checkpoints;
    VECTOR(Step) steps;
    VECTOR(Block *) weights; // in the order of their offsets
    Operand status;          // an int32 that a run returns; absent if none can fail
    VECTOR(HeldPiece) pieces;
    int64_t weight_bytes, workspace_bytes, state_bytes;
    Buffer *state;     // for runs in the library
    Buffer *workspace; // NULL unless it `keeps_workspace`
} Program;

enum { PROGRAM_ALIGNMENT = 64 };

typedef struct {
    bool avoids_winograd;
    bool keeps_workspace; // ready from the start, so that no run waits for fresh memory
} ProgramOptions;

// The graph must be static and channels-last, and hold only nodes that have kernels.
const Program *program_create(const Graph *graph, ProgramOptions options);
// As graph_run, but the observer sees only the outputs and the values that kernels write.
Tensor *program_run(const Program *program, const Tensor *inputs, const Observer *observer);
// What generated code does. The state stays in the program, so its inputs are not looked at, and
// its outputs are left empty. A new program has been reset.
void program_reset(const Program *program);
Tensor *program_call(const Program *program, const Tensor *inputs);

// NN_FLOAT and its like.
NnSize cast_kind(Element element);

// Which nodes have kernels. Of the operators that `program_lowers`, some nodes do.
bool program_lowers(Operator op);
bool program_maps_operator(Operator op);
bool program_maps(const Node *node); // an elementwise operator of one or two operands
bool program_runs_integer_layer(const Node *node);
bool program_runs_int16(const Node *node); // a layer, a Clip, or a conversion from or to float32
bool program_expands(const Node *node);    // a Cast or Dequantize of weights
bool program_runs_recurrence(const Node *node);
