// Inner products, and the other layers that are mostly their weights.
#include "formats/caffe/read/reader.h"

#include <limits.h>

static Value *import_inner_product(Import *import) {
    Builder *builder = import->builder;
    const CaffeInnerProduct *given = caffe_layer(import)->inner_product_param;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, given->axis);
    Dim inputs = shape_product(import->context, value_shape(x), axis, value_rank(x));
    Dim outputs = dim_of(caffe_positive(import, given->num_output, "num_output"));
    Value *weights = caffe_blob(import, WEIGHT_KERNEL,
                                given->transpose ? SHAPE(inputs, outputs) : SHAPE(outputs, inputs),
                                given->weight_filler);
    if (given->transpose)
        weights = build_transpose(builder, weights, PERMUTATION(1, 0));
    Value *bias = given->bias_term
                      ? caffe_blob(import, WEIGHT_OFFSET, SHAPE(outputs), given->bias_filler)
                      : NULL;
    Shape shape = caffe_sizes(x, 0, axis);
    shape_append(import->context, &shape, inputs);
    return BUILD(builder, OP_DENSE, build_reshape(builder, x, shape), weights, bias);
}

static Value *import_embed(Import *import) {
    Builder *builder = import->builder;
    const CaffeEmbed *given = caffe_layer(import)->embed_param;
    int outputs = caffe_positive(import, given->num_output, "num_output");
    int rows = caffe_positive(import, given->input_dim, "input_dim");
    Value *table = caffe_blob(import, WEIGHT_KERNEL, SIZES(rows, outputs), NULL);
    Value *bias = given->bias_term ? caffe_blob(import, WEIGHT_OFFSET, SIZES(outputs), NULL) : NULL;
    Value *indices = build_cast(builder, caffe_bottom(import), ELEMENT_INT32);
    return build_affine(builder, BUILD(builder, OP_GATHER, table, indices), NULL, bias);
}

static Value *import_parameter(Import *import) {
    caffe_require_bottoms(import, 0, 0);
    Shape shape = caffe_shape(import->context, caffe_layer(import)->parameter_param->shape);
    return caffe_blob(import, WEIGHT_OFFSET, shape, NULL);
}

const ImportRow caffe_matrix_imports[] = {
    {"InnerProduct", import_inner_product, 0},
    {"Embed", import_embed, 0},
    {"Parameter", import_parameter, 0},
    {0},
};
