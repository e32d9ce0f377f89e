// Dense layers, products of matrices, and embeddings.
#include "import/keras/call.h"

#include <math.h>
#include <string.h>

static Value *import_dense(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "use_bias lora_rank lora_alpha input_length");
    Value *x = keras_real_input(import);
    Dim units = dim_of(keras_size(import, "units"));
    Value *kernel = keras_matrix(import, "kernel", SHAPE(value_dim(x, -1), units), 1);
    x = keras_rounded_input(import, x, AXIS(value_rank(x) - 1));
    Value *y = BUILD(builder, OP_DENSE, x, build_transpose(builder, kernel, PERMUTATION(1, 0)),
                     keras_weight(import, "bias", SHAPE(units)));
    return keras_keep_mask(import, keras_activate(import, "activation", "linear", y));
}

// One operand's letters in an equation, without an ellipsis at either end.
typedef struct {
    const char *letters;
    int count;
    bool is_open_left, is_open_right;
} Subscripts;

static Subscripts subscripts_of(Context *context, const char *text, size_t size) {
    Subscripts term = {string_from_bytes(context->arena, (Bytes){(const uint8_t *)text, size})};
    term.is_open_left = string_starts_with(term.letters, "...");
    term.letters += term.is_open_left ? 3 : 0;
    term.is_open_right = string_ends_with(term.letters, "...");
    term.count = rank_checked(context, (int64_t)strcspn(term.letters, "."));
    return term;
}

// The size of `letter` in a shape that lacks the first `omitted` axes; NULL if it isn't there.
static const Dim *size_of_letter(const Subscripts *term, DimList sizes, int omitted, char letter) {
    const char *found = strchr(term->letters, letter);
    int axis = found ? (int)(found - term->letters) : -1;
    axis += term->is_open_left ? sizes.count - term->count : -omitted;
    return found && axis >= 0 && axis < sizes.count ? &sizes.items[axis] : NULL;
}

// The axes of an input of `rank` that the output lacks.
static Axes summed_axes(const Subscripts *input, const Subscripts *output, int rank) {
    int first = input->is_open_left ? rank - input->count : 0;
    Axes axes = 0;
    for (int i = MAXIMUM(-first, 0); i < input->count; i++)
        axes |= strchr(output->letters, input->letters[i]) ? 0 : AXIS(first + i);
    return axes;
}

static Value *import_einsum_dense(Import *import) {
    Context *context = import->context;
    import_ignore(import, "lora_rank lora_alpha");
    Value *x = keras_real_input(import);
    const char *equation = import_string(import, "equation", "");
    const char *comma = strchr(equation, ',');
    const char *arrow = comma ? strstr(comma, "->") : NULL;
    REQUIRE(context, arrow, "the equation '%s' is malformed", equation);
    Subscripts input = subscripts_of(context, equation, (size_t)(comma - equation));
    Subscripts weight = subscripts_of(context, comma + 1, (size_t)(arrow - comma - 1));
    Subscripts output = subscripts_of(context, arrow + 2, strlen(arrow + 2));
    DimList input_sizes = {value_rank(x), value_shape(x)->dims};
    DimList output_sizes = keras_dims(import, keras_argument(import, BY_NAME, "output_shape"));

    Shape shape = {0};
    for (int i = 0; i < weight.count; i++) {
        const Dim *size = size_of_letter(&input, input_sizes, 0, weight.letters[i]);
        size = size ? size : size_of_letter(&output, output_sizes, 1, weight.letters[i]);
        REQUIRE(context, size, "the equation '%s' doesn't fit the shapes", equation);
        shape_append(context, &shape, *size);
    }
    x = keras_rounded_input(import, x, summed_axes(&input, &output, value_rank(x)));
    Value *y = keras_call_of(import->node)->layer->storage.bits
                   ? keras_quantized_einsum(import, equation, x, shape)
                   : BUILD_WITH(import->builder, OP_EINSUM, ATTRIBUTES(.equation = equation), x,
                                keras_weight(import, "kernel", shape));

    // The bias has the output's axes from the first of `bias_axes` on.
    const char *bias_axes = import_string(import, "bias_axes", "");
    int first = output.is_open_left ? value_rank(y) - output.count : 0;
    shape = (Shape){0};
    for (int axis = first + (int)strcspn(output.letters, bias_axes); axis < value_rank(y); axis++) {
        bool varies =
            axis - first < output.count && strchr(bias_axes, output.letters[axis - first]);
        shape_append(context, &shape, varies ? value_dim(y, axis) : dim_of(1));
    }
    y = build_affine(import->builder, y, NULL, keras_weight(import, "bias", shape));
    return keras_activate(import, "activation", "linear", y);
}

static Value *as_indices(Builder *builder, Value *x) {
    return x->type.element == ELEMENT_INT64 ? x : build_cast(builder, x, ELEMENT_INT32);
}

static Value *import_embedding(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "input_length lora_rank lora_alpha sparse quantization_config");
    Value *x = keras_operand(import, 0, "inputs", ELEMENT_NONE);
    Value *table =
        keras_matrix(import, "embeddings",
                     SIZES(keras_size(import, "input_dim"), keras_size(import, "output_dim")), 0);
    if (import_flag(import, "mask_zero", false))
        keras_set_mask(import, 0, build_with_scalar(builder, OP_NOT_EQUAL, x, 0));
    return BUILD(builder, OP_GATHER, table, as_indices(builder, x));
}

// With `reverse`, it turns features back into a score for each token.
static Value *import_reversible_embedding(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "tie_weights");
    Element element = keras_element(import, "reverse_dtype", ELEMENT_NONE);
    double cap = import_real(import, "logit_soft_cap", 0);
    if (!keras_integer(import, 1, "reverse", false))
        return import_embedding(import);
    import_ignore(import, "mask_zero lora_rank lora_alpha");
    int64_t tokens = keras_size(import, "input_dim");
    int64_t features = keras_size(import, "output_dim");
    Value *untied = keras_weight(import, "reverse_embeddings", SIZES(features, tokens));
    Value *table = untied ? build_transpose(builder, untied, PERMUTATION(1, 0))
                          : keras_weight(import, "embeddings", SIZES(tokens, features));
    element = element ? element : table->type.element;
    Value *y = BUILD(builder, OP_DENSE, build_cast(builder, keras_input(import), element),
                     build_cast(builder, table, element));
    if (cap == 0)
        return y;
    return build_with_scalar(builder, OP_MULTIPLY,
                             BUILD(builder, OP_TANH, build_with_scalar(builder, OP_DIVIDE, y, cap)),
                             cap);
}

static Value *import_category_encoding(Import *import) {
    static const char *const modes[] = {"one_hot", "multi_hot", "count", NULL};
    Builder *builder = import->builder;
    Element element = keras_call_of(import->node)->layer->element;
    REQUIRE(import->context, !import_flag(import, "sparse", false),
            "sparse results are not supported");
    int mode = import_choice(import, "output_mode", modes, 1);
    Value *x = as_indices(builder, keras_input(import));
    int rank = value_rank(x);
    REQUIRE(import->context, !mode || rank == 2, "its input must have 2 axes");
    bool keeps_axis = keras_version(import) == 3 && keras_is_before(import, 3, 4, 0);
    if (!mode && rank > 1 && dim_is(value_dim(x, -1), 1) && !keeps_axis)
        x = build_squeeze(builder, x, AXIS(--rank));
    Attributes axis = {.axis = rank, .count = dim_of(keras_size(import, "num_tokens"))};
    Value *hot = BUILD_WITH(builder, OP_ONE_HOT, &axis, x, build_scalar(builder, element, 0),
                            build_scalar(builder, element, 1));
    Reduction reduction = mode == 1 ? REDUCTION_MAXIMUM : REDUCTION_SUM;
    return mode ? build_reduce(builder, hot, reduction, AXIS(1), false) : hot;
}

static Value *import_matmul(Import *import) {
    Value *pair[2];
    keras_read_operands(import, pair);
    Attributes swaps = {.transpose_a = import_flag(import, "transpose_a", false) +
                                       import_flag(import, "adjoint_a", false),
                        .transpose_b = import_flag(import, "transpose_b", false) +
                                       import_flag(import, "adjoint_b", false)};
    return swaps.transpose_a || swaps.transpose_b
               ? BUILD_WITH(import->builder, OP_MATMUL, &swaps, pair[0], pair[1])
               : build_matmul(import->builder, pair[0], pair[1]);
}

static Value *import_einsum(Import *import) {
    Attributes einsum = {.equation = import_string(import, "subscripts", "")};
    int count = (int)keras_call_of(import->node)->positional.items.count;
    Value **operands = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        operands[i] = keras_required(import, keras_argument(import, i, ""), operands[0]);
    return build_node(import->builder, &(NodeSpec){OP_EINSUM, operands, count, &einsum});
}

const ImportRow keras_matrix_imports[] = {
    {"Dense", import_dense},
    {"EinsumDense", import_einsum_dense},
    {"Embedding", import_embedding},
    {"ReversibleEmbedding", import_reversible_embedding},
    {"CategoryEncoding", import_category_encoding},
    {"ops.Matmul", import_matmul},
    {"tf.matmul", import_matmul},
    {"ops.Einsum", import_einsum},
    {0},
};
