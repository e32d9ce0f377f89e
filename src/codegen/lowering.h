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
    const ProgramOptions *options;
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
// Frees what view_of has decoded, if anything. Nothing may point into that any longer.
void view_forget(const Lowering *lowering, const Value *constant);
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
// The same as [rows, its last axis].
View view_as_matrix(Lowering *lowering, View view);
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
Operand operand_of_scratch(Lowering *lowering, int64_t bytes);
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

// Notes that the kernels need one of NN_FEATURES.
void lowering_use(Lowering *lowering, int feature);
// Whether quantized results are to be rounded once, rather than as LiteRT's kernels do.
bool lowering_rounds_once(const Lowering *lowering);
// The same as NN_ROUNDS_TWICE or its like. Once is quickest in floats, where the processor has
// them.
int lowering_rounding(const Lowering *lowering);
// Whether the value is in memory by now.
bool lowering_has(const Lowering *lowering, const Value *value);
// Fuses a later node into the one that is being lowered, and returns that later node's result.
const Value *lowering_fuse(Lowering *lowering, const Node *node);
// Fuses the Clip that follows `*result`, if there is one, and sets `*result` to the Clip's.
typedef struct {
    float low, high;
} Bounds;
Bounds lowering_fuse_clip(Lowering *lowering, const Value **result);
// Memory for a result whose writer takes any pitch: within a Concat that uses it, if possible.
View lowering_pitched_result(Lowering *lowering, const Value *value);
// The same for a layer that also reads `*other`, which may be absent. That gets the result's
// pitches.
View lowering_result_beside(Lowering *lowering, const Value *value, View *other);

// order.c: the nodes, in the order that keeps the fewest bytes alive at once, if that `is_wanted`.
const Node **nodes_in_order(Arena *arena, const Graph *graph, bool is_wanted, size_t *count);

// rows/layers.c
void lower_convolution(Lowering *lowering, const Node *node);
void lower_matmul(Lowering *lowering, const Node *node);
// rows/blocks.c
void lower_round_blocks(Lowering *lowering, const Node *node);
void lower_dense_blocks(Lowering *lowering, const Node *node);
// rows/pooling.c
void lower_pool(Lowering *lowering, const Node *node);
// rows/attention.c
void lower_attention(Lowering *lowering, const Node *node);
// rows/recurrent.c and rows/recurrent_int8.c
void lower_recurrence(Lowering *lowering, const Node *node);
void lower_integer_recurrence(Lowering *lowering, const Node *node);
// rows/bytes.c
void lower_on_bytes(Lowering *lowering, const Node *node);
// Lowers an elementwise node, with those that follow it, to a table. Returns false if it can't.
bool lower_to_table(Lowering *lowering, const Node *node);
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
typedef VECTOR(Block *) Blocks;
// memory.c. The first resolves the operands, and gives the blocks that are used their first and
// last steps. It returns them in the order of first use.
Blocks program_find_lifetimes(Arena *arena, Program *program);
// Gives every block its offset.
void program_plan(Context *context, Program *program);
// bands.c: lets layers take turns on a few rows, where that saves memory or keeps it in the cache.
void program_form_bands(Context *context, Program *program);
