// Building a program's regions, and the operands and attributes that many operators have.
#include "import/complex.h"
#include "import/stablehlo/operators.h"

IMPORT_TABLES(stablehlo_imports, stablehlo_control_imports, stablehlo_elementwise_imports,
              stablehlo_indexing_imports, stablehlo_matrix_imports, stablehlo_movement_imports,
              stablehlo_normalization_imports, stablehlo_reduction_imports,
              stablehlo_reduction_ordering_imports, stablehlo_signal_imports,
              stablehlo_window_imports);

static const MlirValues *declared_results(const Import *import) {
    static const MlirValues none = {0};
    const Operation *operation = import->node->data;
    return operation ? &operation->stored->results : &none;
}

VhloType stablehlo_result_type(Import *import, size_t index) {
    const Program *program = import->reader;
    REQUIRE(import->context, index < declared_results(import)->count, "it lacks its result %zu",
            index);
    return vhlo_type(program->file, declared_results(import)->items[index]->type);
}

Shape stablehlo_result_shape(Import *import) {
    VhloType type = stablehlo_result_type(import, 0);
    element_count_checked(import->context, type.rank, type.sizes);
    return shape_of_sizes(type.rank, type.sizes);
}

AxisList stablehlo_axes(Import *import, const char *name, int rank) {
    return axis_list_checked(import->context, import_integers(import, name), rank);
}

int stablehlo_axis(Import *import, const char *name, int rank) {
    return axis_checked(import->context, import_integer(import, name, 0), rank);
}

DimList stablehlo_sizes(Import *import, const char *name, int index, int count, int64_t otherwise) {
    Context *context = import->context;
    Integers given = import_integers(import, name);
    DimList sizes = {(int)given.count ? (int)given.count : count};
    if (import_optional(import, index)) {
        sizes = build_contents(import->builder, import_input(import, index), ANY_INTEGER);
    } else {
        Dim *dims = NEW_ARRAY(context->arena, Dim, sizes.count);
        for (int i = 0; i < sizes.count; i++)
            dims[i] = dim_checked(context, given.count ? given.items[i] : otherwise);
        sizes.items = dims;
    }
    REQUIRE(context, sizes.count == count, "its %s has %d numbers, but needs %d", name, sizes.count,
            count);
    return sizes;
}

Shape stablehlo_shape(Import *import, const char *name, int index, int rank, int64_t otherwise) {
    return shape_of_list(import->context, stablehlo_sizes(import, name, index, rank, otherwise));
}

Indexer stablehlo_indexer(const Import *import) {
    return (Indexer){import->builder, &((Program *)import->reader)->counters};
}

Values stablehlo_operands(Import *import, int first, int count) {
    Values operands = {0};
    for (int i = 0; i < count; i++)
        PUSH(import->context->arena, operands, import_input(import, first + i));
    return operands;
}

// An operator that only moves numbers, or adds them up, does so to each part.
static Value *import_on_complex(Import *import) {
    static const char *const linear[] = {"broadcast_in_dim",
                                         "concatenate",
                                         "dynamic_broadcast_in_dim",
                                         "dynamic_gather",
                                         "dynamic_pad",
                                         "dynamic_reshape",
                                         "dynamic_slice",
                                         "dynamic_update_slice",
                                         "gather",
                                         "pad",
                                         "real_dynamic_slice",
                                         "reshape",
                                         "reverse",
                                         "select",
                                         "slice",
                                         "transpose",
                                         NULL};
    const ImportRow *row = import->row;
    bool measures = string_equal(row->name, "get_dimension_size");
    if (measures || string_index(linear, row->name) >= 0)
        return complex_import_parts(import, row->import, !measures);
    return row->import(import);
}

// Each result is held against its declared type, which also catches a --shape that doesn't fit.
static Value *import_checked(Import *import) {
    Context *context = import->context;
    stablehlo_spend(import->reader, 1);
    bool is_complex = !import->is_added && import_has_complex_input(import);
    Value *results = is_complex ? import_on_complex(import) : import->row->import(import);
    for (size_t i = 0; i < declared_results(import)->count; i++) {
        if (!vhlo_owns(declared_results(import)->items[i]->type->dialect))
            continue;
        VhloType type = stablehlo_result_type(import, i);
        Value *result = value_item(results, (int)i);
        REQUIRE(context, vhlo_type_admits(&type, result), "it gives %s, but the file declares %s",
                result && result->graph ? type_text(context, &result->type) : "no real tensor",
                vhlo_type_text(context, &type));
    }
    return results;
}

static Element element_of(void *reader, const char *name) {
    const Program *program = reader;
    const MlirEntry *type = map_get(&program->types, name);
    return type ? vhlo_type(program->file, type).element : ELEMENT_NONE;
}

static void look_inside(void *reader, const SourceNode *node) {
    Program *program = reader;
    const Operation *operation = node->data;
    for (size_t i = 0; operation && i < operation->regions.count; i++) {
        FOR_EACH_ITEM (const SourceNode, inner, operation->regions.items[i].nodes) {
            stablehlo_spend(program, 1);
            if (source_added_row(program->reading, inner->operation, inner->name))
                continue;
            if (import_row_named(stablehlo_imports, inner->operation))
                look_inside(program, inner);
            else if (inner->outputs.count)
                reading_note_unsupported(program->reading, inner->operation, inner->name);
        }
    }
}

static void expose(Import *import) {
    const Program *program = import->reader;
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes)
        attribute->value = vhlo_constant(program->file, import->builder, attribute->other);
}

SourceGraph stablehlo_source_graph(Program *program, const Region *region) {
    stablehlo_spend(program, region->nodes.count);
    return (SourceGraph){region->nodes.items,      region->nodes.count,
                         stablehlo_imports,        program,
                         .element_of = element_of, .look_inside = look_inside,
                         .around = import_checked, .expose = expose};
}

const Region *stablehlo_region(Import *import, size_t index) {
    const Operation *operation = import->node->data;
    REQUIRE(import->context, index < operation->regions.count, "it lacks its body");
    return &operation->regions.items[index];
}

Values stablehlo_build_part(Import *import, const Region *region, Builder *builder,
                            Values arguments, Strings wanted) {
    REQUIRE(import->context, arguments.count == region->parameters.count,
            "its body takes %zu arguments, and not %zu", region->parameters.count, arguments.count);
    Scope *scope = scope_create(builder, import->scope);
    for (size_t i = 0; i < arguments.count; i++)
        scope_define(scope, region->parameters.items[i], arguments.items[i]);
    SourceGraph graph = stablehlo_source_graph(import->reader, region);
    Values results = source_import(import->reading, &graph, scope, wanted);
    FOR_EACH (const Value *, result, results)
        REQUIRE(import->context, result->graph,
                "nnferry can't pass complex numbers out of its body");
    return results;
}

Values stablehlo_build_region(Import *import, size_t index, Builder *builder, Values arguments) {
    const Region *region = stablehlo_region(import, index);
    REQUIRE(import->context, region->results.count, "its body gives nothing");
    return stablehlo_build_part(import, region, builder, arguments, region->results);
}

Probe stablehlo_probe(Import *import, Values operands, bool are_paired) {
    Builder *scratch = builder_open_subgraph(import->builder);
    Probe probe = {0};
    for (size_t i = 0; i < 2 * operands.count; i++) {
        const Value *operand = operands.items[are_paired ? i / 2 : i % operands.count];
        PUSH(import->context->arena, probe.arguments,
             builder_add_carried(scratch, &(Type){operand->type.element}));
    }
    probe.results = stablehlo_build_region(import, 0, scratch, probe.arguments);
    return probe;
}

int stablehlo_platform(const char *const *platforms, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (string_equal(platforms[i], "cpu") || string_equal(platforms[i], "CPU"))
            return (int)i;
    return 0;
}

void stablehlo_pass(Program *program, Scope *scope, size_t index, Value *argument) {
    Context *context = program->file->context;
    const char *name = program->main.parameters.items[index];
    VhloType type = vhlo_type(program->file, map_get(&program->types, name));
    REQUIRE(context, argument && (argument->graph || argument->is_complex),
            "its argument %zu is no tensor", index);
    REQUIRE(context, vhlo_type_admits(&type, argument),
            "'%s' was exported as %s, and can't be %s. StableHLO fixes every size that was not "
            "symbolic when it was exported",
            argument->name ? argument->name : name, vhlo_type_text(context, &type),
            type_text(context, &argument->type));
    scope_define(scope, name, argument);
}

void stablehlo_check_sizes(Program *program, Scope *scope) {
    SourceGraph graph = stablehlo_source_graph(program, &program->main);
    source_import(program->reading, &graph, scope, program->assertions);
}

Value *stablehlo_call(Program *program, Builder *builder, const char *name, Values arguments) {
    Context *context = builder->context;
    stablehlo_describe(program, NULL, name);
    REQUIRE(context, arguments.count == program->main.parameters.count,
            "its module takes %zu arguments, and not %zu", program->main.parameters.count,
            arguments.count);
    Scope *scope = scope_create(builder, NULL);
    for (size_t i = 0; i < arguments.count; i++)
        stablehlo_pass(program, scope, i, arguments.items[i]);
    stablehlo_check_sizes(program, scope);
    SourceGraph graph = stablehlo_source_graph(program, &program->main);
    Values results = source_import(program->reading, &graph, scope, program->main.results);
    return value_bundle(context, results.items, (int)results.count);
}
