// A plugin that adds a Caffe layer and a TensorFlow operator.
//
//     cc -shared -fPIC layers.c $(pkg-config --cflags nnferry) -o layers.so
//     nnferry convert model.prototxt -o model.tflite --plugin layers.so
#include <nnferry.h>

static nnf_value *binary(nnf_node *node, const char *name, nnf_value *a, nnf_value *b) {
    return nnf_build(node, name, (nnf_value *[]){a, b}, 2, NULL);
}

// Filter response normalization: y = max(gamma * x / sqrt(mean(x * x) + eps) + beta, tau), with the
// mean over each channel's pixels, and a blob each for gamma, beta and tau. The fork's caffe.proto:
//
//     message LayerParameter { optional FRNParameter frn_param = 9001; }
//     message FRNParameter {
//       optional float eps = 1 [default = 1e-6];
//       optional bool threshold = 2 [default = true];
//     }
static void import_frn(void *user, nnf_node *node) {
    (void)user;
    nnf_value *x = nnf_node_input(node, 0);
    if (nnf_value_rank(node, x) != 4)
        nnf_node_fail(node, "its bottom must have four axes, not %d", nnf_value_rank(node, x));
    // A prototxt has the fields' names, and a caffemodel only their numbers.
    double epsilon = nnf_attribute_real(node, "frn_param.eps|9001.1", 0, 1e-6);
    int64_t has_threshold = nnf_attribute_integer(node, "frn_param.threshold|9001.2", 0, 1);
    int64_t channels[] = {nnf_value_size(node, x, 1), 1, 1};

    nnf_value *y = nnf_build(node, "RmsNorm", &x, 1, "axes=[2, 3], epsilon=%.9g", epsilon);
    y = binary(node, "Multiply", y, nnf_node_next_weight(node, 3, channels));
    y = binary(node, "Add", y, nnf_node_next_weight(node, 3, channels));
    if (has_threshold)
        y = binary(node, "Maximum", y, nnf_node_next_weight(node, 3, channels));
    nnf_node_set_output(node, 0, y);
}

// Maxout(x [batch, features], pieces): the largest of each `pieces` neighbouring features.
static void import_maxout(void *user, nnf_node *node) {
    (void)user;
    nnf_value *x = nnf_node_input(node, 0);
    long long pieces = nnf_attribute_integer(node, "pieces", 0, 2);
    // The batch may be a free size, so it goes into the attributes as text.
    nnf_value *y =
        nnf_build(node, "Reshape", &x, 1, "shape=[%s, %s // %lld, %lld]",
                  nnf_value_size_text(node, x, 0), nnf_value_size_text(node, x, 1), pieces, pieces);
    nnf_node_set_output(node, 0, nnf_build(node, "Reduce", &y, 1, "axes=[-1], reduction=maximum"));
}

nnf_status nnf_plugin_init(nnf_job *job) {
    nnf_status status = nnf_job_add_operator(job, "caffe", "FRN", import_frn, NULL);
    if (status == NNF_OK)
        status = nnf_job_add_operator(job, "tensorflow", "Maxout", import_maxout, NULL);
    return status;
}
