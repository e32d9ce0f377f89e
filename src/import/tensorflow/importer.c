// Finding the importer of one of TensorFlow's operators by its name.
#include "import/complex.h"
#include "import/tensorflow/operators.h"

enum { USUAL_BUDGET = 1 << 24 };

TensorflowImporter tensorflow_importer(Context *context) {
    return (TensorflowImporter){context, USUAL_BUDGET, .blocked.arena = context->arena,
                                .rows.arena = context->arena};
}

IMPORT_TABLES(tensorflow_shared_imports, TENSORFLOW_SHARED_ROWS);

const ImportRow *tensorflow_shared_row(TensorflowImporter *importer, const char *name) {
    void **row = map_slot(&importer->rows, bytes_of_string(name));
    if (!*row)
        *row = (void *)import_row_named(tensorflow_shared_imports, name);
    return *row;
}

Value *tensorflow_import_as(TensorflowImporter *importer, const char *name, Import import) {
    import.reader = importer;
    import.row = tensorflow_shared_row(importer, name);
    REQUIRE(import.context, import.row, "nnferry has no importer for %s", name);
    import.variant = import.row->variant;
    return tensorflow_import_node(&import);
}

// What is not listed here has a row that takes complex numbers, or that refuses them.
static Value *import_on_complex(Import *import) {
    static const char linear[] =
        "AddN BroadcastTo Concat ConcatV2 Cumsum EnsureShape ExpandDims Fill Gather GatherNd "
        "GatherV2 Mean MirrorPad Pack Pad PadV2 Reshape ReverseV2 Roll Select SelectV2 Slice Split "
        "SplitV Squeeze StopGradient StridedSlice Sum Tile Transpose Unpack ZerosLike";
    const ImportRow *row = import->row;
    if (tensorflow_is_among(row->name, linear))
        return complex_import_parts(import, row->import, true);
    if (tensorflow_is_among(row->name, "Rank Shape ShapeN Size"))
        return complex_import_parts(import, row->import, false);
    if (row->import == import_squared_input)
        return build_complex_operator(import->builder, OP_MULTIPLY, complex_input(import, 0),
                                      complex_input(import, 0));
    if (row->import == import_directly)
        return complex_import_operator(import, (Operator)row->variant);
    return row->import(import);
}

Value *tensorflow_import_node(Import *import) {
    if (import->is_added)
        return import->row->import(import);
    if (import_has_complex_input(import))
        return import_on_complex(import);
    Value *settled = tensorflow_settled_by_range(import);
    return settled ? settled : import->row->import(import);
}

void tensorflow_spend(TensorflowImporter *importer, size_t nodes) {
    importer->budget -= (int64_t)nodes + 1;
    REQUIRE(importer->context, importer->budget >= 0,
            "the model's functions and loops unfold to too many nodes");
}
