// A plugin for the tests: one small layer for every reader, and importers that make mistakes.
#include <nnferry.h>

#include <string.h>

static nnf_value *multiply(nnf_node *node, nnf_value *a, nnf_value *b) {
    return nnf_build(node, "Multiply", (nnf_value *[]){a, b}, 2, NULL);
}

// x * gain * w, where `user` says how the format holds w, a number for each of the last axis.
static void import_gain(void *user, nnf_node *node) {
    nnf_value *x = nnf_node_input(node, 0), *w = NULL;
    int64_t size = nnf_value_size(node, x, -1);
    if (strcmp(user, "sized weight") == 0)
        w = nnf_node_next_weight(node, 1, &size);
    else if (strcmp(user, "stored weight") == 0)
        w = nnf_node_next_weight(node, -1, NULL);
    else if (!(w = nnf_attribute_tensor(node, "w")))
        w = nnf_node_input(node, 1);
    double gain = nnf_attribute_real(node, "gain|gain_param.inner.gain|200.3.1|0", 0, 1);
    nnf_node_set_output(node, 0,
                        multiply(node, multiply(node, x, w), nnf_build_scalar(node, x, gain)));
}

static void import_negation(void *user, nnf_node *node) {
    nnf_value *x = user ? nnf_attribute_tensor(node, user) : nnf_node_input(node, 0);
    nnf_node_set_output(node, 0, nnf_build(node, "Negate", &x, 1, NULL));
}

// Splits the last axis where the constant input 1 says, and adds the list `offsets` to the first.
static void import_parts(void *user, nnf_node *node) {
    (void)user;
    nnf_value *x = nnf_node_input(node, 0);
    size_t count;
    const double *cut = nnf_value_numbers(node, nnf_node_input(node, 1), &count);
    int length = nnf_attribute_count(node, "offsets");
    if (!cut || count != 1 || length > 8) {
        nnf_node_fail(node, "%s needs a constant", nnf_node_name(node));
        return;
    }
    float offsets[8];
    for (int i = 0; i < length; i++)
        offsets[i] = (float)nnf_attribute_real(node, "offsets", i, 0);
    nnf_value *parts = nnf_build(node, "Split", &x, 1, "axis=-1, dims=[%g, %s - %g]", *cut,
                                 nnf_value_size_text(node, x, -1), *cut);
    nnf_value *terms[] = {
        nnf_value_result(node, parts, 0),
        nnf_build_constant(node, nnf_value_element(node, x), 1, &(int64_t){length}, offsets)};
    nnf_node_set_output(node, 0, nnf_build(node, "Add", terms, 2, NULL));
    if (nnf_node_output_count(node) == 2 && nnf_node_input_count(node) == 2)
        nnf_node_set_output(node, 1, nnf_value_result(node, parts, 1));
}

// Builds whatever its attributes spell. It goes on after a failure, as any importer may.
static void import_anything(void *user, nnf_node *node) {
    (void)user;
    nnf_value *x = nnf_node_input(node, (int)nnf_attribute_integer(node, "input", 0, 0));
    if (nnf_attribute_count(node, "weight"))
        nnf_node_next_weight(node, -1, NULL);
    nnf_value_size(node, x, (int)nnf_attribute_integer(node, "axis", 0, 0));
    nnf_value *y = nnf_build(node, nnf_attribute_string(node, "build", 0, "Abs"), &x, 1, "%s",
                             nnf_attribute_string(node, "text", 0, ""));
    if (!nnf_attribute_count(node, "forgets"))
        nnf_node_set_output(node, (int)nnf_attribute_integer(node, "output", 0, 0), y);
}

nnf_status nnf_plugin_init(nnf_job *job) {
    static const struct {
        const char *format, *name;
        nnf_importer importer;
        char *user;
    } rows[] = {
        {"onnx", "test.Gain", import_gain, "input"},
        {"tflite", "custom Gain", import_gain, "input"},
        {"tensorflow", "Gain", import_gain, "input"},
        {"tfjs", "Gain", import_gain, "input"},
        {"pytorch", "test.gain", import_gain, "input"},
        {"paddle", "gain", import_gain, "input"},
        {"mxnet", "Gain", import_gain, "input"},
        {"cntk", "Gain", import_gain, "input"},
        {"torchscript", "test.Gain", import_gain, "input"},
        {"torch7", "own.Gain", import_gain, "input"},
        {"caffe", "Gain", import_gain, "stored weight"},
        {"keras", "Gain", import_gain, "stored weight"},
        {"darknet", "gain", import_gain, "sized weight"},
        {"ncnn", "Gain", import_gain, "sized weight"},
        {"nntrainer", "gain", import_gain, "sized weight"},
        {"stablehlo", "@gain", import_gain, "input"},
        {"onnx", "Relu", import_negation},
        {"tflite", "RELU", import_negation},
        {"coreml", "relu", import_negation, "x"},
        {"onnx", "test.Parts", import_parts},
        {"onnx", "test.Anything", import_anything},
    };
    nnf_status status = NNF_OK;
    for (size_t i = 0; status == NNF_OK && i < sizeof rows / sizeof *rows; i++)
        status =
            nnf_job_add_operator(job, rows[i].format, rows[i].name, rows[i].importer, rows[i].user);
    return status;
}
