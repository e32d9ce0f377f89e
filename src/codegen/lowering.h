// Lowering: turning each node into the steps of a program, which are calls of kernels.
//
// The functions in rows/ each lower one family of operators. They see tensors as views, which are
// strides over a block of memory, so that moving data costs nothing until a kernel needs it moved.
#pragma once

#include "base/map.h"
#include "codegen/program.h"
#include "ops/convolution.h"

// Where a tensor is, with any strides. Moving data only changes the view, until a kernel needs
// another layout. A constant has no block until it is placed among the weights.
typedef struct {
    Tensor tensor; // has data only while it is such a constant
    Block *block;
    int64_t offset; // in elements, from the start of the block or of the data
} View;

typedef struct {
    Context *context;
    Arena *arena;
    Program *program;
    ProgramOptions options;
    Map weights; // blocks, by a sample of their contents
    Map windows; // the View for each Concat's result that lies in the state
    // These are for the graph that is being lowered.
    View *views;
    bool *is_done;               // nodes that are lowered, or that an earlier one has taken over
    VECTOR(const Value *) bound; // while lowering this node
    const Node *node;
    const Provenance *provenance;
} Lowering;

typedef void (*Lower)(Lowering *lowering, const Node *node);

// Views, in views.c. An absent value gives a view without an element.
View view_of(const Lowering *lowering, const Value *value);
View view_of_input(const Lowering *lowering, int index);
void view_bind(Lowering *lowering, const Value *value, View view);
// Dense, in a new block of the workspace.
View view_create(Lowering *lowering, Element element, int rank, const int64_t *sizes);
View view_like(Lowering *lowering, const Value *value);
View view_of_scalar(Lowering *lowering, Element element, double real);
View view_transposed(View view, Permutation permutation);
View view_sliced(View view, int axis, int64_t start, int64_t size, int64_t step);
View view_indexed(View view, int axis, int64_t index);
View view_broadcast(View view, int rank, const int64_t *sizes);
// These may add steps. An absent view stays absent.
View view_reshaped(Lowering *lowering, View view, int rank, const int64_t *sizes);
View view_placed(Lowering *lowering, View view);
View view_dense(Lowering *lowering, View view);
View view_cloned(Lowering *lowering, View view);
View view_converted(Lowering *lowering, View view, Element element);
// Placed, with no gaps along its last axis and no negative strides.
View view_with_rows(Lowering *lowering, View view);
// The first element of a constant that is not placed; NULL for any other view.
const void *view_data(View view);
// Whether two views of the same sizes show the same memory in the same way.
bool view_is_same(View a, View b);
// Makes the view's block a part of `target`, if that spares copying it there.
bool view_move_into(View view, View target);

Operand operand_of(View view);
// Equal contents share a block. `data` must last as long as the context.
Operand operand_of_weights(Lowering *lowering, Element element, const void *data, size_t size);
// The same for a buffer that nothing else holds, which is freed if it is not needed.
Operand operand_of_buffer(Lowering *lowering, Element element, Buffer *buffer);
Operand operand_of_zeros(Lowering *lowering, int64_t count);
Operand operand_of_status(Lowering *lowering);

// The axes of `y` and of operands of its sizes, merged where their strides allow.
NnWalk walk_of(const View *y, const View *operands, int count);

// Appends a call, with a copy of its parameters. The step is valid until the next one.
Step *emit_call(Lowering *lowering, Kernel kernel, const void *parameters, double work,
                const Operand *operands);
#define EMIT(lowering, kernel, parameters, work, ...)                                              \
    emit_call(lowering, kernel, parameters, (double)(work),                                        \
              (Operand[MOST_KERNEL_OPERANDS]){__VA_ARGS__})
void emit_copy(Lowering *lowering, View from, View to);

// Fuses a later node into the one that is being lowered, and returns that later node's result.
const Value *lowering_fuse(Lowering *lowering, const Node *node);
// Fuses the Clip that follows `*result`, if there is one, and sets `*result` to the Clip's.
typedef struct {
    float low, high;
} Bounds;
Bounds lowering_fuse_clip(Lowering *lowering, const Value **result);
NnBytes lowering_fuse_byte_clip(Lowering *lowering, const Value **result);
// Memory for a result whose writer takes any pitch: within the Concat that uses it, if possible.
View lowering_pitched_result(Lowering *lowering, const Value *value);

// rows/layers.c
void lower_convolution(Lowering *lowering, const Node *node);
void lower_matmul(Lowering *lowering, const Node *node);
void lower_pool(Lowering *lowering, const Node *node);
void lower_recurrence(Lowering *lowering, const Node *node);
// rows/winograd.c: a float32 convolution, if Winograd's way is the quicker one.
bool emit_winograd(Lowering *lowering, const NnConv *layer, View x, View weights, View bias,
                   View residual, View y);
// rows/int16.c
void lower_int16_map(Lowering *lowering, const Node *node);
// One phase (ops/convolution.h) of the layer that is being lowered.
void emit_int16_phase(Lowering *lowering, const Convolution *part, NnGeometry shape, Bounds bounds,
                      Operand x, Operand y);
// rows/weights.c
void lower_expansion(Lowering *lowering, const Node *node);
// rows/elementwise.c
void lower_elementwise(Lowering *lowering, const Node *node);
void lower_select(Lowering *lowering, const Node *node);
void lower_cast(Lowering *lowering, const Node *node);
// rows/movement.c
void lower_reshape(Lowering *lowering, const Node *node);
void lower_transpose(Lowering *lowering, const Node *node);
void lower_slice(Lowering *lowering, const Node *node);
void lower_split(Lowering *lowering, const Node *node);
void lower_expand(Lowering *lowering, const Node *node);
void lower_concat(Lowering *lowering, const Node *node);
void lower_channel_shuffle(Lowering *lowering, const Node *node);
void lower_pad(Lowering *lowering, const Node *node);
void lower_gather(Lowering *lowering, const Node *node);
void lower_scatter(Lowering *lowering, const Node *node);
void lower_slice_scatter(Lowering *lowering, const Node *node);
// rows/reduction.c
NnSize combination_of(Reduction reduction); // the kernels' name for it, such as NN_SUM
void lower_reduce(Lowering *lowering, const Node *node);
void lower_softmax(Lowering *lowering, const Node *node);
void lower_norm(Lowering *lowering, const Node *node);
void lower_ranking(Lowering *lowering, const Node *node);
void lower_suppression(Lowering *lowering, const Node *node);

// state.c. These begin and end a call, with a view for each piece.
void open_state(Lowering *lowering, View *befores);
void close_state(Lowering *lowering, const View *befores, View *afters);
// Whether the value lies in the state, and its one user is all that can still read that memory.
bool state_may_be_overwritten(const Lowering *lowering, const Value *value);

// Whether a step reads `block` only where it may write its result, which fills `result`.
bool step_may_overwrite(const Step *step, const Block *block, const Block *result);
// memory.c: gives every block its offset, and resolves the operands.
void program_plan(Context *context, Program *program);
