// What importers need to know of TensorFlow's nodes.
#include "import/graphdef/operators.h"

// Types go by the names of their elements.
void tensorflow_expose(Import *import) {
    Context *context = import->context;
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        const AttrValue *value = attribute->other;
        if (value->has.tensor) {
            Tensor tensor = tensorflow_tensor(context, value->tensor);
            attribute->value = build_constant(import->builder, &tensor);
        } else if (value->has.type && tensorflow_element_or_none(value->type)) {
            const char *name = element_name(tensorflow_element_or_none(value->type));
            attribute->kind = SOURCE_STRINGS;
            attribute->strings = COPY_ARRAY(context->arena, const char *, &name, 1);
        }
    }
}

void tensorflow_describe_attributes(SourceNode *node, Vertex *vertex) {
    TensorflowReader *reader = vertex->unit->reader;
    if (map_get(&reader->custom_nodes, vertex->node->name)) {
        // No table has this name, so a declaration also replaces an operator that is known.
        node->operation = string_format(reader->arena, "custom %s", vertex->node->op);
        return;
    }
    FOR_EACH_ITEM (const AttrEntry, entry, vertex->node->attr) {
        const AttrValue *value = entry->value->has.placeholder
                                     ? tensorflow_vertex_attribute(vertex, entry->key)
                                     : entry->value;
        tensorflow_refuse_unknown(reader->context, &entry->header);
        tensorflow_refuse_unknown(reader->context, &value->header);
        tensorflow_refuse_unknown(reader->context, &value->list->header);
        PUSH(reader->arena, node->attributes,
             tensorflow_source_attribute(reader->arena, entry->key, value));
    }
}

Element tensorflow_element_of(void *reader, const char *name) {
    // Where the type of an output is fixed, or is a default that a file may leave out.
    static const struct {
        const char *operators;
        int64_t output;
        Element element;
    } usual[] = {
        {"Equal NotEqual Less* Greater* Logical* Is* All Any ApproximateEqual InTopK*", 0,
         ELEMENT_BOOL},
        {"Shape Size Rank Bucketize NonMaxSuppression*", 0, ELEMENT_INT32},
        {"ArgMax ArgMin Where", 0, ELEMENT_INT64},
        {"ResizeBilinear ResizeBicubic ResizeArea CropAndResize", 0, ELEMENT_FLOAT32},
        {"TopK TopKV2", 1, ELEMENT_INT32},
        {"DecodeJpeg DecodePng DecodeBmp DecodeGif", 0, ELEMENT_UINT8},
    };
    static const char *const own[] = {"DstT", "out_type", "output_type", "Tout", "dtype"};
    static const char *const lists[] = {"output_types", "component_types", "Tout", "T", "dtypes"};
    static const char *const shared[] = {"element_dtype", "Tparams", "T", "Tidx"};

    Port port = tensorflow_port_named(reader, name);
    if (!port.vertex)
        return ELEMENT_NONE;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (tensorflow_vertex_attribute(port.vertex, own[i])->has.type)
            return tensorflow_element_or_none(
                tensorflow_vertex_attribute(port.vertex, own[i])->type);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const ProtoIntegers *types =
            &tensorflow_vertex_attribute(port.vertex, lists[i])->list->type;
        if ((size_t)port.index < types->count)
            return tensorflow_element_or_none(types->items[port.index]);
    }
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (port.index == usual[i].output && tensorflow_is(port.vertex, usual[i].operators))
            return usual[i].element;
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if (tensorflow_vertex_attribute(port.vertex, shared[i])->has.type)
            return tensorflow_element_or_none(
                tensorflow_vertex_attribute(port.vertex, shared[i])->type);
    return ELEMENT_NONE;
}

Vertex *tensorflow_vertex(const Import *import) {
    return (Vertex *)import->node->data;
}
