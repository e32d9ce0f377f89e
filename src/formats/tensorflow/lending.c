#include "formats/tensorflow/lending.h"

#include "formats/tensorflow/operators.h"

enum { LENT_BUDGET = 1 << 24 };

struct Lender {
    TensorflowReader reader;
    Map rows;
};

static const ImportRow *const tables[] = {
    tensorflow_constant_rows,  tensorflow_elementwise_rows,  tensorflow_math_rows,
    tensorflow_movement_rows,  tensorflow_indexing_rows,     tensorflow_block_rows,
    tensorflow_detection_rows, tensorflow_quantization_rows, NULL};

Lender *tensorflow_lender(Reading *reading) {
    Arena *arena = reading->context->arena;
    Lender *lender = NEW(arena, Lender);
    lender->reader = (TensorflowReader){reading, reading->context, arena,
                                        .blocked = {.arena = arena}, .budget = LENT_BUDGET};
    lender->rows.arena = arena;
    return lender;
}

Value *tensorflow_lend(Lender *lender, const char *name, Import import) {
    void **row = map_slot(&lender->rows, bytes_of_string(name));
    if (!*row)
        *row = (void *)import_row_named(tables, name);
    REQUIRE(import.context, *row, "nnferry has no importer for %s", name);
    import.reader = &lender->reader;
    import.row = *row;
    import.variant = import.row->variant;
    return import.row->import(&import);
}
