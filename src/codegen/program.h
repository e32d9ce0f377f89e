// A graph of known sizes as a list of kernel calls, with packed weights and one planned workspace.
// It is what the C writer prints, and it can run as it is.
#pragma once

#include "codegen/processor.h"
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
    bool is_scratch;  // of one step, which needs no contents and leaves none
    bool is_partial;  // it holds only some rows of its tensor at a time
    size_t first_step, last_step;
    bool is_used, is_placed;
} Block;

// Without a block, it is absent. In a finished program, no operand's block has a parent.
typedef struct {
    Block *block;
    int64_t offset; // in bytes
    Element element;
} Operand;

// IF and WHILE test operand 0, a bool. A loop also ends once the status isn't 0. REPEAT is around
// the layers that take turns on bands of rows (kernels/band.h).
typedef enum { STEP_CALL, STEP_IF, STEP_ELSE, STEP_WHILE, STEP_REPEAT, STEP_END } StepKind;

typedef struct {
    StepKind kind;
    Kernel kernel;
    const void *parameters;
    Operand operands[MOST_KERNEL_OPERANDS];
    double work;
    unsigned overwritable; // a bit for each operand that the last one, the result, may lie on
    size_t partner; // the ELSE or END that an IF, an ELSE or a loop ends at; and what an END ends
    int64_t height; // of the result of a layer that can run in bands; else 0
    const NnBand *band;           // if it does
    int64_t rounds;               // of a REPEAT
    const Node *node;             // that it is part of; NULL for moving the graph's outputs
    const Provenance *provenance; // of that node and of those fused into it
} Step;

// Which operand of a layer is NN_BAND_X, NN_BAND_Y or NN_BAND_OTHER; -1 if it has none such.
int step_band_operand(const Step *step, int tensor);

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
    const Processor *processor;
    bool saves_space; // as the processor says, or to meet a budget
    bool avoids_winograd;
    bool rounds_as_micro;          // as TFLite Micro does, where that differs from LiteRT
    bool holds_interface;          // the inputs and outputs lie in the workspace
    bool keeps_workspace;          // ready from the start, so that no run waits for fresh memory
    int64_t ram, flash;            // the budgets in bytes, or 0
    int64_t workspace_goal;        // to stay within if possible, whatever it costs; or 0
    const struct Program *earlier; // whose weights it shares and adds to, or NULL
} ProgramOptions;

typedef struct Program {
    const Graph *graph;
    ProgramOptions options;
    VECTOR(Checkpoint) checkpoints;
    VECTOR(Step) steps;
    VECTOR(Block *) weights; // in the order of their offsets
    VECTOR(Block *) workspace_blocks;
    VECTOR(Operand) inputs, outputs;
    Operand status; // an int32 that a run returns; absent if none can fail
    VECTOR(HeldPiece) pieces;
    uint32_t features; // as NN_FEATURES
    int64_t weight_bytes, workspace_bytes, state_bytes;
    Buffer *state;     // for runs in the library
    Buffer *workspace; // NULL unless it `keeps_workspace`
} Program;

// The graph must be static and channels-last, and hold only nodes that have kernels. The budgets
// are left to footprint.h.
const Program *program_create(const Graph *graph, ProgramOptions options);
// As graph_run, but the observer sees only the outputs and the values that kernels write.
Tensor *program_run(const Program *program, const Tensor *inputs, const Observer *observer);
// What generated code does. The state stays in the program, so its inputs are not looked at, and
// its outputs are left empty. A new program has been reset.
void program_reset(const Program *program);
// The time of each step is added to `seconds`, unless that is NULL.
Tensor *program_call(const Program *program, const Tensor *inputs, double *seconds);

// NN_FLOAT and its like.
NnSize cast_kind(Element element);

// Which nodes have kernels. Of the operators that `program_lowers`, some nodes do.
bool program_lowers(Operator op);
bool program_maps_operator(Operator op);
bool program_maps(const Node *node); // an elementwise operator of one or two operands
bool program_runs_attention(const Node *node);
bool program_runs_on_bytes(const Node *node); // arithmetic, a reduction, a pool or a Softmax
bool program_runs_integer_recurrence(const Node *node); // an Lstm, a Gru or an Svdf
bool program_runs_integer_layer(const Node *node);
bool program_runs_blocks(const Node *node); // a Dense with quantized weights, after RoundBlocks
bool program_runs_int16(const Node *node);  // a layer, a Clip, or a conversion from or to float32
bool program_expands(const Node *node);     // a Cast or Dequantize of weights
bool program_runs_recurrence(const Node *node);
