// Finding the importer of one of TensorFlow's operators by its name.
#include "import/tensorflow/operators.h"

enum { USUAL_BUDGET = 1 << 24 };

TensorflowImporter tensorflow_importer(Context *context, Element (*element)(Context *, int64_t)) {
    return (TensorflowImporter){context, element, USUAL_BUDGET, .blocked.arena = context->arena,
                                .rows.arena = context->arena};
}

IMPORT_TABLES(tensorflow_shared_imports, TENSORFLOW_SHARED_ROWS);

Value *tensorflow_import_as(TensorflowImporter *importer, const char *name, Import import) {
    void **row = map_slot(&importer->rows, bytes_of_string(name));
    if (!*row)
        *row = (void *)import_row_named(tensorflow_shared_imports, name);
    REQUIRE(import.context, *row, "nnferry has no importer for %s", name);
    import.reader = importer;
    import.row = *row;
    import.variant = import.row->variant;
    return import.row->import(&import);
}

void tensorflow_spend(TensorflowImporter *importer, size_t nodes) {
    importer->budget -= (int64_t)nodes + 1;
    REQUIRE(importer->context, importer->budget >= 0,
            "the model's functions and loops unfold to too many nodes");
}
