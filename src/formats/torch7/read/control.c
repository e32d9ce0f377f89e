// The containers whose use of their modules doesn't depend on the input. flatten.c takes them
// apart, and leaves the rows here only the last step.
#include "formats/torch7/read/model.h"

static Value *import_table(Import *import) {
    size_t count = (size_t)import->input_count;
    return torch7_table(import->context, (Values){import->inputs, count, count});
}

// DepthConcat pads each result to the size of the largest, with the odd zero at the end.
static Value *import_concat(Import *import) {
    Context *context = import->context;
    Value *first = import_input(import, 0);
    int rank = value_rank(first), axis = torch7_axis(import, "dimension", NULL, first, rank);
    Shape largest = *value_shape(first);
    for (int i = 0; i < import->input_count; i++) {
        const Value *part = import_input(import, i);
        REQUIRE(context, value_rank(part) == rank, "its modules give different numbers of axes");
        for (int j = 0; j < rank; j++)
            largest.dims[j] = dim_maximum(context, largest.dims[j], value_dim(part, j));
    }
    bool pads = string_equal(import->row->name, "nn.DepthConcat");
    for (int i = 0; pads && i < import->input_count; i++) {
        Shape before = shape_filled(rank, 0), after = before;
        for (int j = 0; j < rank; j++) {
            Dim lack =
                j == axis ? dim_of(0)
                          : dim_subtract(context, largest.dims[j], value_dim(import->inputs[i], j));
            before.dims[j] = dim_floor_divide(context, lack, dim_of(2));
            after.dims[j] = dim_subtract(context, lack, before.dims[j]);
        }
        import->inputs[i] =
            build_pad(import->builder, import->inputs[i], before, after, PAD_CONSTANT, NULL);
    }
    return build_concat(import->builder, import->inputs, import->input_count, axis);
}

// It would add a batch for the modules within it.
static Value *import_inception(Import *import) {
    return import_image_input(import, 0);
}

const ImportRow torch7_control_imports[] = {
    {"nn.Sequential", import_identity, CONTAINER_CHAIN},
    {"nn.LayerNormalization", import_identity, CONTAINER_CHAIN},
    {"nn.Maxout", import_identity, CONTAINER_CHAIN},
    {"nn.SpatialLPPooling", import_identity, CONTAINER_CHAIN},
    {"nn.Concat", import_concat, CONTAINER_JOIN},
    {"nn.DepthConcat", import_concat, CONTAINER_JOIN},
    {"nn.ConcatTable", import_table, CONTAINER_FAN},
    {"nn.ParallelTable", import_table, CONTAINER_EACH},
    {"nn.gModule", import_identity, CONTAINER_GRAPH},
    {"nn.LanguageModel", import_identity, CONTAINER_LANGUAGE, "net"},
    {"nn.BiSequencer", import_identity, CONTAINER_WRAPPER},
    {"nn.DataParallelTable", import_identity, CONTAINER_WRAPPER},
    {"nn.Decorator", import_identity, CONTAINER_WRAPPER},
    {"nn.DontCast", import_identity, CONTAINER_WRAPPER},
    {"nn.FireModule", import_identity, CONTAINER_WRAPPER},
    {"nn.GPU", import_identity, CONTAINER_WRAPPER},
    {"nn.Inception", import_inception, CONTAINER_WRAPPER},
    {"nn.Recursor", import_identity, CONTAINER_WRAPPER},
    {"nn.SeqBRNN", import_identity, CONTAINER_WRAPPER},
    {"nn.Serial", import_identity, CONTAINER_WRAPPER},
    {"nn.SpatialContrastiveNormalization", import_identity, CONTAINER_WRAPPER, "normalizer"},
    {0},
};
