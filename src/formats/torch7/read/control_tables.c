// Making tables and taking them apart, and the containers that go by the size of their input.
#include "formats/torch7/read/model.h"

// The variant is the position, or 0 for the field's.
static Value *import_item(Import *import) {
    Values items = torch7_table_input(import, 1);
    int64_t index =
        import->variant ? import->variant : torch7_integer(import, import->row->formula);
    index += index < 0 ? (int64_t)items.count : -1;
    REQUIRE(import->context, (uint64_t)index < items.count, "a table of %zu lacks that item",
            items.count);
    return items.items[index];
}

static Value *import_just_table(Import *import) {
    return torch7_table(import->context, (Values){import->inputs, 1, 1});
}

static Value *import_narrow_table(Import *import) {
    size_t first = (size_t)import_positive(import, "offset", 0) - 1;
    size_t count = (size_t)import_positive(import, "length", 1);
    Values items = torch7_table_input(import, first + 1);
    count = MINIMUM(count, items.count - first);
    return torch7_table(import->context, (Values){items.items + first, count, count});
}

static Value *import_flatten_table(Import *import) {
    return torch7_table(import->context, torch7_leaves(import->reader, import->inputs[0]));
}

static Value *import_reverse_table(Import *import) {
    Values items = torch7_table_input(import, 0), reversed = {0};
    for (size_t i = items.count; i-- > 0;)
        PUSH(import->context->arena, reversed, items.items[i]);
    return torch7_table(import->context, reversed);
}

static Value *import_zip_table(Import *import) {
    Context *context = import->context;
    Values rows = torch7_table_input(import, 1), columns = {0};
    const Values *first = torch7_items(rows.items[0]);
    FOR_EACH (const Value *, row, rows)
        REQUIRE(context, torch7_items(row) && torch7_items(row)->count == first->count,
                "it needs a table of tables of one length");
    torch7_spend(import->reader, rows.count * first->count);
    for (size_t i = 0; i < first->count; i++) {
        Values column = {0};
        FOR_EACH (const Value *, row, rows)
            PUSH(context->arena, column, torch7_items(row)->items[i]);
        PUSH(context->arena, columns, torch7_table(context, column));
    }
    return torch7_table(context, columns);
}

static Value *import_split_table(Import *import) {
    Value *x = import_input(import, 0);
    int axis = torch7_axis(import, "dimension", "nInputDims", x, value_rank(x));
    return torch7_table(import->context, torch7_slices(import, x, axis));
}

static Value *import_join_table(Import *import) {
    Values parts = torch7_tensor_inputs(import, 1);
    const Value *x = parts.items[0];
    return build_concat(import->builder, parts.items, (int)parts.count,
                        torch7_axis(import, "dimension", "nInputDims", x, value_rank(x)));
}

static const Object *own_module(const Import *import, size_t index) {
    return torch7_item(torch7_own(import, "modules"), index);
}

// It has as many copies of its module as it has needed so far.
static Value *import_map_table(Import *import) {
    Values items = torch7_table_input(import, 0), results = {0};
    for (size_t i = 0; i < items.count; i++) {
        const Object *module =
            own_module(import, i) ? own_module(import, i) : own_module(import, 0);
        Value *result = torch7_apply(import, module, items.items[i]);
        PUSH(import->context->arena, results, result);
    }
    return torch7_table(import->context, results);
}

static Value *import_parallel(Import *import) {
    Value *x = import_input(import, 0);
    Values slices =
        torch7_slices(import, x, torch7_axis(import, "inputDimension", NULL, x, value_rank(x)));
    REQUIRE(import->context, slices.count && own_module(import, slices.count - 1),
            "it lacks a module for each of the %zu slices of its input", slices.count);
    for (size_t i = 0; i < slices.count; i++)
        slices.items[i] = torch7_tensor(
            import->context, torch7_apply(import, own_module(import, i), slices.items[i]));
    const Value *y = slices.items[0];
    return build_concat(import->builder, slices.items, (int)slices.count,
                        torch7_axis(import, "outputDimension", NULL, y, value_rank(y)));
}

// Applies the module with the first `joined` axes of the input as one batch.
static Value *apply_to_joined(Import *import, const Object *module, int joined) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Shape inner = SHAPE(shape_product(context, value_shape(x), 0, joined)), outer = {0};
    shape_extend(context, &inner, value_shape(x), joined, value_rank(x));
    Value *y = torch7_tensor(
        context, torch7_apply(import, module, build_reshape(import->builder, x, inner)));
    shape_extend(context, &outer, value_shape(x), 0, joined);
    shape_extend(context, &outer, value_shape(y), MINIMUM(1, value_rank(y)), value_rank(y));
    return build_reshape(import->builder, y, outer);
}

static Value *import_bottle(Import *import) {
    Value *x = import_input(import, 0);
    int joined = value_rank(x) - import_positive(import, "nInputDim", 2) + 1;
    return joined > 1 ? apply_to_joined(import, own_module(import, 0), joined)
                      : torch7_apply(import, own_module(import, 0), x);
}

// Its module lies between two Views, which it sets anew for each input.
static Value *import_temporal_adapter(Import *import) {
    REQUIRE(import->context, value_rank(import_input(import, 0)) == 3,
            "its input must have 3 axes");
    return apply_to_joined(import,
                           torch7_item(torch7_field(torch7_own(import, "net"), "modules"), 1), 2);
}

const ImportRow torch7_control_tables_imports[] = {
    {"nn.Bottle", import_bottle},
    {"nn.FlattenTable", import_flatten_table},
    {"nn.JoinTable", import_join_table},
    {"nn.MapTable", import_map_table},
    {"nn.NarrowTable", import_narrow_table},
    {"nn.Parallel", import_parallel},
    {"nn.ReverseTable", import_reverse_table},
    {"nn.SelectTable", import_item, 0, "index"},
    {"nn.SplitTable", import_split_table},
    {"nn.TemporalAdapter", import_temporal_adapter},
    {"nn.ZipTable", import_zip_table},
    {"nngraph.JustElement", import_item, 1},
    {"nngraph.JustTable", import_just_table},
    {"w2nn.AuxiliaryLossTable", import_item, 0, "i"},
    {0},
};
