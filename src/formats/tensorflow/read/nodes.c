// What importers need to know of TensorFlow's nodes.
#include "formats/tensorflow/read/operators.h"

// Attributes that only repeat what the operands show, or that steer the runtime.
#define IDLE_ATTRIBUTES                                                                            \
    "_* N use_cudnn_on_gpu validate_indices container shared_name debug_name allowed_devices "     \
    "grad_a grad_b grad_x grad_y message summarize first_n sorted incompatible_shape_error"

static void set_strings(Arena *arena, SourceAttribute *attribute, const ProtoBytes *items,
                        size_t count) {
    const char **strings = NEW_ARRAY(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        strings[i] = string_from_bytes(arena, items[i].bytes);
    attribute->kind = SOURCE_STRINGS;
    attribute->strings = strings;
    attribute->count = count;
}

static void set_reals(Arena *arena, SourceAttribute *attribute, const void *floats, size_t count) {
    double *reals = NEW_ARRAY(arena, double, count);
    element_convert(ELEMENT_FLOAT64, reals, ELEMENT_FLOAT32, floats, count);
    attribute->reals = reals;
    attribute->count = count;
}

static SourceAttribute attribute_of(Arena *arena, const char *name, const AttrValue *value) {
    const ListValue *list = value->list;
    SourceAttribute attribute = {.name = name, .kind = SOURCE_NUMBERS, .count = 1, .other = value};
    // Types follow from the operands, and an importer asks for those that don't.
    attribute.was_read =
        value->has.type || list->type.count || tensorflow_is_among(name, IDLE_ATTRIBUTES);
    if (value->has.i || value->has.type) {
        attribute.integers = value->has.i ? &value->i : &value->type;
    } else if (value->has.b) {
        attribute.integers = COPY_ARRAY(arena, int64_t, &(int64_t){value->b}, 1);
    } else if (value->has.f) {
        set_reals(arena, &attribute, &value->f, 1);
    } else if (value->has.s) {
        set_strings(arena, &attribute, &value->s, 1);
    } else if (list->f.count) {
        set_reals(arena, &attribute, list->f.items, list->f.count);
    } else if (list->s.count) {
        set_strings(arena, &attribute, list->s.items, list->s.count);
    } else if (value->has.list && !list->b.count && !list->shape.count && !list->func.count) {
        attribute.integers = list->i.count ? list->i.items : &value->i;
        attribute.count = list->i.count;
    } else {
        attribute.kind = SOURCE_OTHER;
    }
    return attribute;
}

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
        PUSH(reader->arena, node->attributes, attribute_of(reader->arena, entry->key, value));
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

void *tensorflow_handle(const Value *value, HandleKind kind) {
    return value && value->handle && *(HandleKind *)value->handle == kind ? value->handle : NULL;
}

Vertex *tensorflow_vertex(const Import *import) {
    return (Vertex *)import->node->data;
}
