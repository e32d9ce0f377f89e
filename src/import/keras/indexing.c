// The operators of keras.ops and the functions of TensorFlow that pick by index.
#include "import/keras/call.h"

static Value *import_take(Import *import) {
    Value *x = keras_flattened_unless_axis(import, 2);
    Attributes gather = {.axis = keras_axis(import, 2, "axis", value_rank(x), 0), .wraps = true};
    return BUILD_WITH(import->builder, (Operator)import->variant, &gather, x,
                      keras_operand(import, 1, "indices", ELEMENT_NONE));
}

static Value *import_gather(Import *import) {
    import_ignore(import, "validate_indices");
    Value *x = keras_input(import);
    Attributes gather = {.batch_dims = import_int(import, "batch_dims", 0)};
    gather.axis = keras_axis(import, 2, "axis", value_rank(x), gather.batch_dims);
    return BUILD_WITH(import->builder, OP_GATHER, &gather, x,
                      keras_operand(import, 1, "indices", ELEMENT_NONE));
}

static Value *import_one_hot(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, !import_flag(import, "sparse", false),
            "sparse results are not supported");
    Value *x = keras_input(import);
    x = element_is_integer(x->type.element) ? x : build_cast(builder, x, ELEMENT_INT32);
    bool is_whole = keras_argument(import, BY_NAME, "on_value")->kind == ARGUMENT_INTEGER;
    Element element = keras_element(import, "dtype", is_whole ? ELEMENT_INT32 : ELEMENT_FLOAT32);
    Attributes hot = {.axis = keras_axis(import, BY_NAME, "axis", value_rank(x) + 1, -1),
                      .count = dim_of(keras_integer(import, 1, "depth num_classes", 0))};
    return BUILD_WITH(builder, OP_ONE_HOT, &hot, x,
                      build_scalar(builder, element, keras_real(import, 3, "off_value", 0)),
                      build_scalar(builder, element, keras_real(import, 2, "on_value", 1)));
}

const ImportRow keras_indexing_imports[] = {
    {"ops.Take", import_take, OP_GATHER}, {"ops.TakeAlongAxis", import_take, OP_GATHER_ELEMENTS},
    {"tf.gather", import_gather},         {"ops.OneHot", import_one_hot},
    {"tf.one_hot", import_one_hot},       {0},
};
