// Inner products.
#include "formats/caffe/write/writer.h"
#include "ops/window.h"

static Verdict check_dense(const Target *target, const Node *node) {
    return value_rank(node_output(node)) < 2 ? REFUSED(GAP_RANK, .rank = 2)
                                             : caffe_check_weights(target, node);
}

bool caffe_is_flattened_for_dense(const Node *node) {
    const Value *x = node_input(node, 0), *flat = node_output(node);
    const Node *user = value_only_user(flat);
    return node->op == OP_RESHAPE && user && user->op == OP_DENSE && node_input(user, 0) == flat &&
           value_rank(flat) == 2 && value_rank(x) > 2 &&
           dim_equal(value_dim(x, 0), value_dim(flat, 0));
}

static void *write_dense(Writer *writer, const Node *node) {
    const Value *x = node_input(node, 0), *weights = node_input(node, 1),
                *bias = node_input(node, 2);
    CaffeInnerProduct *settings =
        SETTINGS(writer, CaffeInnerProduct, .num_output = value_size(weights, 0),
                 .has.bias_term = !bias, .axis = value_rank(x) - 1);
    if (x->producer && x->producer->op == OP_RESHAPE && caffe_is_flattened_for_dense(x->producer))
        x = node_input(x->producer, 0);
    Top *top = ADD_LAYER(writer, NULL, caffe_top_of(writer, x), .type = "InnerProduct",
                         .inner_product_param = settings);
    caffe_add_blob(writer, top, *weights->constant);
    if (bias)
        caffe_add_blob(writer, top, *bias->constant);
    return top;
}

const ExportRow caffe_matrix_exports[] = {
    {OP_DENSE, .write = write_dense, check_dense},
    {0},
};
