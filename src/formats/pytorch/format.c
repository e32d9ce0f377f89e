// PyTorch's exported programs: the format, and what every node needs before and after its row.
#include "build/complex.h"
#include "formats/pytorch/read/operators.h"
#include "import/state.h"

IMPORT_TABLES(pytorch_tables, pytorch_control_imports, pytorch_detection_imports,
              pytorch_elementwise_imports, pytorch_elementwise_activations_imports,
              pytorch_elementwise_functions_imports, pytorch_elementwise_random_imports,
              pytorch_elementwise_special_imports, pytorch_indexing_imports, pytorch_matrix_imports,
              pytorch_matrix_algebra_imports, pytorch_movement_imports,
              pytorch_movement_creation_imports, pytorch_movement_diagonals_imports,
              pytorch_movement_views_imports, pytorch_normalization_imports,
              pytorch_quantization_imports, pytorch_recurrent_imports, pytorch_reduction_imports,
              pytorch_reduction_losses_imports, pytorch_reduction_ordering_imports,
              pytorch_sampling_imports, pytorch_signal_imports, pytorch_signal_complex_imports,
              pytorch_window_imports);

static Value *find_stored(void *user, Scope *scope, const char *name) {
    Reader *reader = user;
    const char *stored = scope->outer ? NULL : map_get(&reader->stored, name);
    if (!stored)
        return NULL;
    Context *context = scope->builder->context;
    Value *value = pytorch_stored(scope->builder, &reader->archive, stored);
    if (value->handle) {
        REQUIRE(context, !map_get(&reader->changed, stored),
                "the model changes '%s', which is a subclass of Tensor", stored);
        return value;
    }
    Tensor tensor = *value->constant;
    Json graph = json_get(json_get(reader->archive.model, "graph_module"), "graph");
    bool is_complex = pytorch_is_complex(json_find(json_get(graph, "tensor_values"), name));
    const char *changed =
        map_get(&reader->changed_memory, pytorch_memory_of(&reader->archive, stored));
    if (changed && !string_equal(changed, stored) && tensor_count(&tensor))
        fail_firmly(context,
                    "the model changes '%s', which shares its memory with '%s'; clone() one of "
                    "them before the export",
                    changed, stored);
    const char *after = map_get(&reader->changed, stored);
    if (after && is_complex)
        fail_firmly(context, "the state '%s' is complex; keep its view_as_real()", stored);
    Type type = type_of_tensor(&tensor);
    if (after)
        return reading_state(reader->reading, stored, &type, &tensor, after);
    value->name = stored;
    return is_complex ? build_from_pairs(scope->builder, value) : value;
}

static Element element_of(void *user, const char *name) {
    const Reader *reader = user;
    Json graph = json_get(json_get(reader->archive.model, "graph_module"), "graph");
    const char *old_name = map_get(&reader->program->old_names, name);
    Json description = json_find(json_get(graph, "tensor_values"), old_name ? old_name : name);
    return json_is_null(description) ? ELEMENT_NONE : pytorch_element(description);
}

// Gives a result its declared element. A shape that differs from the declared one would mean that
// an overload was misunderstood.
static Value *as_declared(Import *import, Value *result, Json description) {
    if (!result || result->handle || json_is_null(description))
        return result;
    Context *context = import->context;
    Json sizes = json_get(description, "sizes");
    Shape declared = {rank_checked(context, (int64_t)json_count(sizes))};
    for (int i = 0; i < declared.rank; i++) {
        Json size = json_find(json_at(sizes, (size_t)i), "as_int");
        declared.dims[i] = json_is_null(size) ? value_shape(result)->dims[i]
                                              : dim_checked(context, json_integer(size));
    }
    if (!shape_may_equal(value_shape(result), &declared))
        fail_firmly(context, "its result has the shape %s, but the file declares %s",
                    shape_text(context, value_shape(result)), shape_text(context, &declared));
    return build_cast(import->builder, result, pytorch_element(description));
}

static bool takes_scalars_as_vectors(const Import *import) {
    static const char *const along_an_axis[] = {"aten.argsort",        "aten.cosine_similarity",
                                                "aten.gather",         "aten.index_add",
                                                "aten.index_copy",     "aten.index_fill",
                                                "aten.index_reduce",   "aten.index_select",
                                                "aten.kthvalue",       "aten.median",
                                                "aten.msort",          "aten.nanmedian",
                                                "aten.scatter",        "aten.scatter_add",
                                                "aten.scatter_reduce", "aten.sort",
                                                "aten.topk",           NULL};
    return !import->is_added && import->input_count && !value_rank(import->inputs[0]) &&
           string_index(along_an_axis, import->node->operation) >= 0;
}

// For an operator that works along an axis, of which a scalar has none.
static Value *import_on_vectors(Import *import) {
    Builder *builder = import->builder;
    FOR_EACH_ITEM (const SourceAttribute, attribute, import->node->attributes) {
        const Argument *argument = attribute->other;
        int input = argument->holds_tensors && argument->count ? argument->items->input : -1;
        if (input >= 0 && !value_rank(import->inputs[input]))
            import->inputs[input] = build_vector(builder, import->inputs[input]);
    }
    Value *vectors = import->row->import(import), *results[2] = {NULL};
    for (int i = 0; i < MINIMUM(import->output_count, 2); i++) {
        Json sizes = json_find(((const Call *)import->node->data)->results[i], "sizes");
        Value *result = value_item(vectors, i);
        results[i] =
            result && !json_count(sizes) ? build_reshape(builder, result, (Shape){0}) : result;
    }
    return value_bundle(import->context, results, 2);
}

static Value *import_real_node(Import *import) {
    const Call *call = import->node->data;
    if (!call->put_through)
        return takes_scalars_as_vectors(import) ? import_on_vectors(import)
                                                : import->row->import(import);
    REQUIRE(import->context, call->put_through->put && !import->is_added,
            "its result is changed in place, which nnferry can't trace back to its input; clone() "
            "it before the change");
    for (size_t i = 0; i < import->node->attributes.count; i++)
        import->node->attributes.items[i].was_read = true;
    return call->put_through->put(import, import_input(import, import->input_count - 1),
                                  call->part);
}

static Value *import_call(Import *import) {
    const Call *call = import->node->data;
    bool is_complex = pytorch_is_complex(call->results[0]);
    for (int i = 0; i < import->input_count; i++) {
        is_complex |= import->inputs[i]->is_complex;
        REQUIRE(import->context,
                !import->inputs[i]->handle || import->inputs[i]->is_complex ||
                    string_starts_with(import->node->operation, "export."),
                "it takes a subclass of Tensor, whose meaning only Python knows; call "
                "run_decompositions() before saving");
    }
    Value *results =
        is_complex ? pytorch_import_complex(import, import_real_node) : import_real_node(import);
    Value **declared = NEW_ARRAY(import->context->arena, Value *, import->output_count);
    for (int i = 0; i < import->output_count; i++)
        declared[i] = as_declared(import, value_item(results, i), call->results[i]);
    return value_bundle(import->context, declared, import->output_count);
}

// The tensors among the arguments are the node's inputs already.
static void expose_arguments(Import *import) {
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        const Argument *argument = attribute->other;
        if (argument->count == 1 && argument->items && argument->items->input >= 0)
            attribute->value = import->inputs[argument->items->input];
        attribute->was_read |= argument->holds_tensors;
    }
}

Values pytorch_import(Reading *reading, Reader *reader, const Program *program, Scope *scope,
                      Strings wanted) {
    SourceGraph graph = {.nodes = program->nodes,
                         .node_count = program->node_count,
                         .reader = reader,
                         .find = find_stored,
                         .element_of = element_of,
                         .around = import_call,
                         .expose = expose_arguments};
    return source_import(reading, &graph, scope, wanted);
}

static void read_program(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    Reader reader = {reading,
                     pytorch_open(context, reading->content),
                     .stored = {arena},
                     .changed = {arena},
                     .changed_inputs = {arena},
                     .changed_memory = {arena},
                     .sizes = {arena},
                     .batchings = {arena}};
    const Program *program = reader.program =
        pytorch_program(reading, json_get(json_get(reader.archive.model, "graph_module"), "graph"));
    Scope *scope = scope_create(reading->builder, NULL);
    pytorch_read_inputs(reading, &reader, program, scope);
    pytorch_read_outputs(reading, &reader, program, scope);
}

const Format pytorch_format = {.name = "pytorch",
                               .title = "PyTorch",
                               .endings = ".pt2 .pt .pth",
                               .detect = pytorch_detect,
                               .read = read_program,
                               .operators = pytorch_tables};
