#include "import/weight_stream.h"

#include "build/shorthand.h"

WeightStream weight_stream_open(Reading *reading, const char *ending, const char *path) {
    WeightStream stream = {.context = reading->context,
                           .ending = ending,
                           .element = ELEMENT_FLOAT32,
                           .is_random = random_weights_wanted(reading)};
    if (stream.is_random)
        return stream;
    path = path ? path : reading_weights_path(reading, ending);
    if (path) {
        stream.name = path_name(path);
        stream.content = file_map(reading->context, path);
    }
    return stream;
}

// A link is a further output of one node, which the next one needs. No file can spell its name.
static const char link_prefix[] = "the weights of ";

void weight_stream_chain(WeightStream *stream, SourceNode *node) {
    Arena *arena = stream->context->arena;
    if (stream->last) {
        const char *link =
            string_format(arena, "%s%s", link_prefix, stream->last->outputs.items[0]);
        PUSH(arena, stream->last->outputs, link);
        PUSH(arena, node->also_needs, link);
    }
    stream->last = node;
}

Value *weight_stream_results(Import *import, Value *results) {
    int link = import->output_count - 1;
    if (!string_starts_with(import->node->outputs.items[link], link_prefix))
        return results;
    Value **items = NEW_ARRAY(import->context->arena, Value *, import->output_count);
    for (int i = 0; i < link; i++)
        items[i] = value_item(results, i);
    items[link] = value_handle(import->context, import->node);
    return value_bundle(import->context, items, import->output_count);
}

void weight_stream_expose(Import *import) {
    import->output_count -=
        string_starts_with(import->node->outputs.items[import->output_count - 1], link_prefix);
}

Value *weight_stream_take_added(WeightStream *stream, Import *import, const Shape *shape) {
    REQUIRE(stream->context, shape,
            "this format stores no shapes, so the importer must give the sizes of each weight");
    return weight_stream_take(stream, import, WEIGHT_KERNEL, *shape);
}

Tensor weight_stream_take_stored(WeightStream *stream, Import *import, WeightRole role,
                                 Shape shape) {
    Context *context = stream->context;
    int64_t sizes[MAX_RANK];
    shape_required(context, &shape, sizes, "the size of its weights");
    int64_t count = element_count_checked(context, shape.rank, sizes);
    REQUIRE(context, count, "its weights of shape %s are empty", shape_text(context, &shape));
    int index = stream->tensor_count++;
    if (stream->is_random)
        return random_weights(context, import->node->name, index, role, shape.rank, sizes);
    if (!stream->name)
        fail_without_weights(context, stream->ending);
    size_t size = (size_t)count * element_size(stream->element);
    size_t left = stream->content.size - stream->offset;
    REQUIRE(context, size <= left,
            "its weights of shape %s take %zu bytes, but only %zu of %s are left; that file is cut "
            "short, or belongs to another network",
            shape_text(context, &shape), size, left, stream->name);
    Bytes bytes = {stream->content.data + stream->offset, size};
    stream->offset += size;
    return tensor_borrow(context, stream->element, shape.rank, sizes, bytes);
}

static Value *float32_constant(Import *import, const Tensor *tensor) {
    return build_cast(import->builder, build_constant(import->builder, tensor), ELEMENT_FLOAT32);
}

Value *weight_stream_take(WeightStream *stream, Import *import, WeightRole role, Shape shape) {
    Tensor tensor = weight_stream_take_stored(stream, import, role, shape);
    return float32_constant(import, &tensor);
}

Value *weight_stream_take_transposed(WeightStream *stream, Import *import, Dim outputs,
                                     Dim inputs) {
    if (stream->is_random)
        return weight_stream_take(stream, import, WEIGHT_KERNEL, SHAPE(outputs, inputs));
    Tensor stored =
        weight_stream_take_stored(stream, import, WEIGHT_KERNEL, SHAPE(inputs, outputs));
    Tensor tensor = tensor_transposed(&stored, PERMUTATION(1, 0));
    return float32_constant(import, &tensor);
}

Value *weight_stream_take_variances(WeightStream *stream, Import *import, Dim count) {
    Tensor tensor = weight_stream_take_stored(stream, import, WEIGHT_FACTOR, SHAPE(count));
    for (int64_t i = 0; i < tensor.sizes[0]; i++)
        REQUIRE(stream->context, tensor_real(&tensor, i) >= 0,
                "%s has %g where a variance of this layer belongs; that file is for a network that "
                "differs in this layer or in one shortly before it",
                stream->name, tensor_real(&tensor, i));
    return float32_constant(import, &tensor);
}

Bytes weight_stream_tail(const WeightStream *stream, const Import *import) {
    if (import->node != stream->last || stream->offset == stream->content.size)
        return (Bytes){0};
    return (Bytes){stream->content.data + stream->offset, stream->content.size - stream->offset};
}

void weight_stream_refuse_tail(const WeightStream *stream) {
    fail(
        stream->context,
        "this is the last layer with weights, but %s goes on for %zu more bytes; that file belongs "
        "to another network",
        stream->name, stream->content.size - stream->offset);
}
