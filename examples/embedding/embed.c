// A program that converts a model with the library, and teaches it one ONNX operator of its own.
//
//     cc embed.c $(pkg-config --cflags --libs nnferry) -o embed
//     ./embed model.onnx model.tflite
#include <nnferry.h>

#include <stdio.h>

// com.example.SoftClip(x, limit) = limit * tanh(x / limit)
static void import_soft_clip(void *user, nnf_node *node) {
    nnf_value *x = nnf_node_input(node, 0);
    nnf_value *limit = nnf_build_scalar(node, x, nnf_attribute_real(node, "limit", 0, 1));
    nnf_value *y = nnf_build(node, "Divide", (nnf_value *[]){x, limit}, 2, NULL);
    y = nnf_build(node, "Tanh", &y, 1, NULL);
    nnf_node_set_output(node, 0, nnf_build(node, "Multiply", (nnf_value *[]){y, limit}, 2, NULL));
    ++*(int *)user;
}

int main(int count, char **words) {
    if (count != 3) {
        fputs("usage: embed MODEL OUTPUT\n", stderr);
        return NNF_BAD_USAGE;
    }
    nnf_job *job = nnf_job_create();
    if (!job)
        return NNF_BAD_MODEL;
    int imported = 0;
    nnf_status status =
        nnf_job_add_operator(job, "onnx", "com.example.SoftClip", import_soft_clip, &imported);
    if (status == NNF_OK)
        status = nnf_job_set(job, "threads", "1");
    if (status == NNF_OK)
        status = nnf_convert(job, words[1], words[2]);
    if (status == NNF_OK)
        printf("%sSoftClip nodes: %d\n", nnf_job_summary(job), imported);
    else
        fprintf(stderr, "embed: %s\n", nnf_job_error(job));
    nnf_job_destroy(job);
    return (int)status;
}
