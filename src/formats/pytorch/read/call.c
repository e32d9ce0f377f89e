// What every node needs before and after its row.
#include "formats/pytorch/read/operators.h"

Element pytorch_call_element(const Call *call, int result) {
    return call->elements ? call->elements[result] : pytorch_element(call->results[result]);
}

bool pytorch_call_is_complex(const Call *call) {
    return call->is_complex || pytorch_is_complex(call->results[0]);
}

// Gives a result its declared element. A shape that differs from the declared one would mean that
// an overload was misunderstood.
static Value *as_declared(Import *import, Value *result, int index) {
    Context *context = import->context;
    const Call *call = import->node->data;
    Json description = call->results[index];
    if (!result || result->handle)
        return result;
    if (json_is_null(description))
        return call->elements && call->elements[index]
                   ? build_cast(import->builder, result, call->elements[index])
                   : result;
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
    bool gives_vector = string_equal(import->node->operation, "aten.gather") &&
                        value_rank(pytorch_value(import, "index"));
    FOR_EACH_ITEM (const SourceAttribute, attribute, import->node->attributes) {
        const Argument *argument = attribute->other;
        int input = argument->holds_tensors && argument->count ? argument->items->input : -1;
        if (input >= 0 && !value_rank(import->inputs[input]))
            import->inputs[input] = build_vector(builder, import->inputs[input]);
    }
    Value *vectors = import->row->import(import), *results[2] = {NULL};
    for (int i = 0; i < MINIMUM(import->output_count, 2); i++) {
        Value *result = value_item(vectors, i);
        results[i] = result && !gives_vector ? build_reshape(builder, result, (Shape){0}) : result;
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

Value *pytorch_import_call(Import *import) {
    const Call *call = import->node->data;
    bool is_complex = pytorch_call_is_complex(call);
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
        declared[i] = as_declared(import, value_item(results, i), i);
    return value_bundle(import->context, declared, import->output_count);
}

// The tensors among the arguments are the node's inputs already.
void pytorch_expose_arguments(Import *import) {
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        const Argument *argument = attribute->other;
        if (argument->count == 1 && argument->items && argument->items->input >= 0)
            attribute->value = import->inputs[argument->items->input];
        attribute->was_read |= argument->holds_tensors;
    }
}
