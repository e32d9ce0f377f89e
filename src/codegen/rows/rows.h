// What the rows of different families share.
#pragma once

#include "codegen/lowering.h"
#include "ops/lanes.h"

// elementwise.c: broadcast to `y`, and along y's innermost axis either constant or without gaps.
View vector_operand(Lowering *lowering, View view, const View *y);

// reduction.c. Operand 0, dense, with `axes` together. Plain integers become int64.
typedef struct {
    View x;
    Permutation order;
    Lanes lanes;
} Rows;

// The axes start at position `first`; or they are the last.
Rows rows_gathered_at(Lowering *lowering, Axes axes, int first);
Rows rows_along(Lowering *lowering, Axes axes);
// Binds the node's result to memory that is laid out like the rows.
Operand result_like_rows(Lowering *lowering, const Rows *rows);

// bytes.c: arithmetic_of a node, with the Clip that follows it. `*result` becomes that of both.
NnSum fuse_arithmetic(Lowering *lowering, const Node *node, int first, const Value **result);

// pooling.c
bool pools_bytes(const Node *node);

// weights.c: float weights that are stored in fewer bits.
typedef struct {
    Tensor stored;       // in the shape of the value
    const float *scales; // NULL for float16
    int64_t run;         // how many weights in a row share one
} NarrowWeights;

// NULL unless the value has been left narrow, because all its users can read it so.
const NarrowWeights *narrow_weights_of(const Lowering *lowering, const Value *value);

// layers.c. A layer with what is fused into it. The last axis of x and of y has no gaps.
typedef struct {
    Convolution whole;
    View x, weights, bias, other, y;
    const NarrowWeights *narrow; // in the place of the weights, or NULL
    NnEpilogue epilogue;
    Operand constants;
    int64_t height; // for Step
} Layer;

// Of [rows, channels], [images, width, channels] or [images, height, width, channels].
NnPitch pitch_of(const View *view);
// The height of a result whose layer can run in bands, and otherwise 0.
int64_t band_height(const View *y);
NnGeometry layer_geometry(const Layer *layer, const Convolution *part);
Operand layer_result(const Layer *layer, const Convolution *part);
// Sets the other tensor and the result, which is bound to the value.
void layer_place_result(Lowering *lowering, Layer *layer, const Value *result, const Value *other);
// Whether a Conv or a Dense is best computed from weights that stay narrow.
bool layer_reads_narrow(const Lowering *lowering, const Node *node);
// The products of the rows of x with those of the weights, in a dense y.
void emit_dense(Lowering *lowering, View x, View weights, const NarrowWeights *narrow, View bias,
                View y);
// Constants are packed now, and anything else whenever the program runs. `weights` only says where
// the first one is, and must be placed if the bias is no constant. The bias may be absent.
Operand packed_weights(Lowering *lowering, const NnPack *packing, View weights, View bias);

// weights.c: a plain layer by the kernels that take a row of weights for each output.
void emit_by_rows(Lowering *lowering, const Layer *layer);
// integer_layers.c: fuses what follows a quantized layer, and emits it.
void lower_integer_layer(Lowering *lowering, Layer *layer);
// winograd.c: a float32 convolution, if Winograd's way is the quicker one.
bool emit_winograd(Lowering *lowering, const Layer *layer);
