#include "support/fuzzing.h"
#include "wire/flat.h"

// Reads the fields of a made-up schema that has one of each kind.
static void walk(FlatTable table, int *budget) {
    if (!table.position || --*budget < 0)
        return;
    flat_integer(table, 0, ELEMENT_UINT32, 0);
    FlatVector tables = flat_vector(table, 1);
    for (size_t i = 0; i < tables.count; i++)
        walk(flat_table_at(tables, (int64_t)i), budget);
    walk(flat_table(table, 2), budget);
    fuzz_touch(bytes_of_string(flat_string(table, 3)));
    fuzz_touch(flat_bytes(table, 4));
    Tensor numbers = flat_numbers(table, 6, ELEMENT_INT64);
    fuzz_touch((Bytes){numbers.data, tensor_bytes(&numbers)});
    flat_real(table, 7, ELEMENT_FLOAT64, 0);
}

FUZZ(context, input) {
    walk(flat_root(context, input), &(int){100});
}
