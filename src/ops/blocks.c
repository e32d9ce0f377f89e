// RoundBlocks.
#include "build/shorthand.h"
#include "kernels/kernels.h"
#include "ops/rule.h"

static void infer_round_blocks(Inference *inference) {
    infer_require_rank(inference, 0, 1, MAX_RANK - 1, "the input");
    const Type *x = inference->inputs[0];
    Dim length = x->shape.dims[x->shape.rank - 1];
    REQUIRE(inference->context,
            x->element == ELEMENT_FLOAT32 && dim_is_known(length) &&
                dim_value(length) % NN_BLOCK == 0,
            "the input must be float32, with a multiple of %d along its last axis", NN_BLOCK);
    infer_output(inference, ELEMENT_FLOAT32, x->shape);
}

static void evaluate_round_blocks(Evaluation *evaluation) {
    int64_t count = tensor_count(evaluation->inputs[0]);
    kernel_run(evaluation->context,
               &(KernelCall){KERNEL_ROUND_BLOCKS,
                             &(NnRoundBlocks){count / NN_BLOCK, 1, NN_BLOCK},
                             {evaluation_input(evaluation, 0, ELEMENT_FLOAT32), NULL,
                              evaluation_output(evaluation, 0, ELEMENT_FLOAT32)},
                             8 * (double)count});
}

static Value *decompose_round_blocks(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Shape shape = *value_shape(x);
    shape.dims[shape.rank - 1] = dim_of(value_size(x, -1) / NN_BLOCK);
    shape_append(builder->context, &shape, dim_of(NN_BLOCK));
    Value *blocks = build_reshape(builder, x, shape);
    Value *peaks = build_reduce(builder, BUILD(builder, OP_ABS, blocks), REDUCTION_MAXIMUM,
                                AXIS(shape.rank - 1), true);
    Value *scales =
        build_with_scalar(builder, OP_DIVIDE, build_clip(builder, peaks, 0x1p-100, INFINITY), 127);
    Value *steps =
        BUILD(builder, OP_MULTIPLY, blocks, build_scalar_with(builder, OP_DIVIDE, 1, scales));
    return build_reshape(builder,
                         BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_ROUND, steps), scales),
                         *value_shape(x));
}

const OperatorRule round_blocks_rule = {.infer = infer_round_blocks,
                                        .evaluate = evaluate_round_blocks,
                                        .decompose = decompose_round_blocks};
