// The walk over a graph, and the tensors and operators that the rows make.
#include "formats/tflite/write/writer.h"

#include <string.h>

TfliteTensor *tflite_temporary(Writer *writer, Type type) {
    TfliteTensor *tensor = NEW(writer->arena, TfliteTensor);
    tensor->type = type;
    return tensor;
}

TfliteTensor *tflite_constant(Writer *writer, const Tensor *tensor,
                              const Quantization *quantization) {
    TfliteTensor *constant = tflite_temporary(writer, type_of_tensor(tensor));
    constant->type.quantization = quantization;
    constant->data = COPY_ARRAY(writer->arena, Tensor, tensor, 1);
    return constant;
}

TfliteTensor *tflite_tensor(Writer *writer, const Value *value) {
    if (!value)
        return NULL;
    TfliteTensor *tensor = export_handle(writer, value);
    if (!tensor) {
        tensor = tflite_temporary(writer, value->type);
        tensor->name = value->name;
        tensor->data = value->constant;
        export_define(writer, value, tensor);
    }
    return tensor;
}

TfliteTensor *tflite_operand(Writer *writer, const Node *node, int index) {
    return tflite_tensor(writer, node_input(node, index));
}

TfliteTensor *tflite_result(Writer *writer, const Node *node) {
    return tflite_tensor(writer, node_output(node));
}

TfliteTensors tflite_operands(Writer *writer, const Node *node) {
    TfliteTensors tensors = {0};
    for (int i = 0; i < node->input_count; i++)
        PUSH(writer->arena, tensors, tflite_operand(writer, node, i));
    return tensors;
}

TfliteTensors tflite_results(Writer *writer, const Node *node) {
    TfliteTensors tensors = {0};
    FOR_EACH_RESULT (result, node)
        PUSH(writer->arena, tensors, tflite_tensor(writer, result));
    return tensors;
}

TfliteTensor *tflite_fused_result(Writer *writer, const Node *node, BuiltinOptions *options) {
    const Node *clip = match_following_clip(node);
    bool is_real = type_real_element(&node_output(node)->type) == ELEMENT_FLOAT32;
    int activation = clip && is_real
                         ? tflite_fused_activation(clip->attributes->low, clip->attributes->high)
                         : FUSED_NONE;
    if (activation == FUSED_NONE)
        return tflite_result(writer, node);
    options->fused_activation_function = (int8_t)activation;
    return tflite_result(writer, clip);
}

// The constant with these row-major bytes, which are copied.
static TfliteTensor *small_constant(Writer *writer, const Type *type, const void *data,
                                    size_t size) {
    const Shape *shape = &type->shape;
    int64_t header[] = {type->element, shape->rank, (int64_t)(intptr_t)type->quantization};
    Text key = {.arena = writer->arena};
    text_append_bytes(&key, header, sizeof header);
    text_append_bytes(&key, shape->dims, (size_t)shape->rank * sizeof(Dim));
    text_append_bytes(&key, data, size);
    void **slot = map_slot(&tflite_file(writer)->small_constants, text_bytes(&key));
    if (!*slot) {
        int64_t sizes[MAX_RANK];
        shape_required(writer->context, shape, sizes, "a constant");
        Bytes bytes = {arena_copy(writer->arena, data, size, 1), size};
        Tensor tensor = tensor_borrow(writer->context, type->element, shape->rank, sizes, bytes);
        *slot = tflite_constant(writer, &tensor, type->quantization);
    }
    return *slot;
}

TfliteTensor *tflite_integers(Writer *writer, Shape shape, const int64_t *integers) {
    size_t count = (size_t)dim_value(shape_count(writer->context, &shape));
    int32_t *narrow = NEW_ARRAY(writer->arena, int32_t, count);
    for (size_t i = 0; i < count; i++)
        narrow[i] = checked_int(writer->context, integers[i]);
    return small_constant(writer, &(Type){ELEMENT_INT32, shape}, narrow, count * sizeof *narrow);
}

TfliteTensor *tflite_vector(Writer *writer, const int64_t *integers, int count) {
    return tflite_integers(writer, SIZES(count), integers);
}

TfliteTensor *tflite_integer(Writer *writer, int64_t integer) {
    return tflite_integers(writer, (Shape){0}, &integer);
}

TfliteTensor *tflite_real(Writer *writer, const Type *like, double real) {
    Type type = {.element = like->element, .quantization = like->quantization};
    int64_t stored = 0;
    if (type.quantization) {
        Bytes place = {(const uint8_t *)&stored, element_size(type.element)};
        Tensor tensor = tensor_borrow(writer->context, type.element, 0, NULL, place);
        quantize_to(&(float){(float)real}, type.quantization, &tensor);
    } else {
        if (!element_is_float(type.element)) {
            real = MAXIMUM(real, (double)element_lowest(type.element));
            real = MINIMUM(real, (double)element_highest(type.element));
        }
        element_convert(type.element, &stored, ELEMENT_FLOAT64, &real, 1);
    }
    return small_constant(writer, &type, &stored, element_size(type.element));
}

TfliteTensor *tflite_emit_weights(Writer *writer, const char *name, const StoredWeights *stored) {
    TfliteTensor *weights = tflite_constant(writer, &stored->tensor, stored->quantization);
    if (stored->is_widened) {
        TfliteTensor *wide = tflite_temporary(writer, (Type){ELEMENT_FLOAT32, weights->type.shape});
        weights = tflite_emit(writer, BUILTIN_DEQUANTIZE, NULL, TENSORS(weights), wide);
    }
    weights->name = name;
    return weights;
}

TfliteTensor *tflite_transposed(Writer *writer, const Value *value, Permutation permutation) {
    // Layers that share weights share the tensor.
    uint8_t key[sizeof value->id + sizeof permutation];
    memcpy(key, &value->id, sizeof value->id);
    memcpy(key + sizeof value->id, &permutation, sizeof permutation);
    TfliteTensor *result = map_find(&tflite_file(writer)->small_constants, KEY_OF(key));
    if (result)
        return result;

    StoredWeights stored;
    if (tflite_stored_weights(value, &stored)) {
        stored = tflite_weights_transposed(writer->context, stored, permutation);
        result = tflite_emit_weights(writer, value->name, &stored);
    } else {
        const Node *earlier = value_made_by(value, OP_TRANSPOSE);
        if (earlier) {
            permutation = permutation_then(earlier->attributes->permutation, permutation);
            value = node_input(earlier, 0);
        }
        result = tflite_tensor(writer, value);
        int64_t axes[MAX_RANK];
        for (int i = 0; i < permutation.rank; i++)
            axes[i] = permutation.axes[i];
        Type type = value->type;
        type.shape = shape_permuted(&type.shape, permutation);
        if (!permutation_is_identity(permutation))
            result = tflite_emit(writer, BUILTIN_TRANSPOSE, NULL,
                                 TENSORS(result, tflite_vector(writer, axes, permutation.rank)),
                                 tflite_temporary(writer, type));
    }
    *map_slot(&tflite_file(writer)->small_constants, KEY_OF(key)) = result;
    return result;
}

static TfliteTensors copy_list(Writer *writer, TfliteTensors list) {
    return (TfliteTensors){COPY_ARRAY(writer->arena, TfliteTensor *, list.items, list.count),
                           list.count, list.count};
}

TfliteOperator *tflite_emit_many(Writer *writer, Builtin builtin, const BuiltinOptions *options,
                                 TfliteTensors inputs, TfliteTensors outputs) {
    TfliteOperator *operation = NEW(writer->arena, TfliteOperator);
    operation->builtin = builtin;
    operation->layer = writer->context->location.node;
    operation->inputs = copy_list(writer, inputs);
    operation->outputs = copy_list(writer, outputs);
    if (options)
        operation->options = *options;
    PUSH(writer->arena, tflite_file(writer)->subgraph->operators, operation);
    for (size_t i = 0; i < outputs.count; i++)
        sizes_note_shape(writer, outputs.items[i], &outputs.items[i]->type.shape);
    return operation;
}

TfliteTensor *tflite_emit(Writer *writer, Builtin builtin, const BuiltinOptions *options,
                          TfliteTensors inputs, TfliteTensor *output) {
    tflite_emit_many(writer, builtin, options, inputs, TENSORS(output));
    return output;
}

TfliteTensor *tflite_emit_cast(Writer *writer, TfliteTensor *x, TfliteTensor *output) {
    BuiltinOptions options = {.in_data_type = (int8_t)tflite_tensor_type(x->type.element),
                              .out_data_type = (int8_t)tflite_tensor_type(output->type.element)};
    return tflite_emit(writer, BUILTIN_CAST, &options, TENSORS(x), output);
}

static bool is_polynomial(Context *context, Dim dim) {
    DimView view = dim_view(context, dim);
    return view.kind == DIM_INTEGER || view.kind == DIM_SYMBOL ||
           (view.kind != DIM_FLOOR_DIVIDE && is_polynomial(context, view.left) &&
            is_polynomial(context, view.right));
}

// The kernel works out one size by itself, though not rightly if the others multiply to zero. It is
// left the only free one, or else a quotient, which LiteRT can't compute while it plans its memory.
TfliteTensor *tflite_emit_reshape(Writer *writer, TfliteTensor *x, TfliteTensor *output) {
    Shape shape = output->type.shape;
    int free_count = 0, inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        free_count += !dim_is_known(shape.dims[axis]);
    for (int axis = 0; axis < shape.rank; axis++)
        if (!dim_is_known(shape.dims[axis]) &&
            (free_count == 1 || !(size_is_held(writer, shape.dims[axis]) ||
                                  is_polynomial(writer->context, shape.dims[axis]))))
            inferred = axis;
    if (inferred >= 0 && !dim_is(shape_count(writer->context, &shape), 0))
        shape.dims[inferred] = dim_of(-1);
    return tflite_emit(writer, BUILTIN_RESHAPE, NULL,
                       TENSORS(x, export_sizes(writer, shape.dims, shape.rank)), output);
}

TfliteTensor *tflite_as_element(Writer *writer, TfliteTensor *x, Element element) {
    if (x->type.element == element)
        return x;
    return tflite_emit_cast(writer, x, tflite_temporary(writer, (Type){element, x->type.shape}));
}

TfliteTensor *tflite_as_shape(Writer *writer, TfliteTensor *x, Shape shape) {
    if (shape_equal(&x->type.shape, &shape))
        return x;
    Type type = {x->type.element, shape, x->type.quantization};
    if (!x->data)
        return tflite_emit_reshape(writer, x, tflite_temporary(writer, type));
    int64_t sizes[MAX_RANK];
    shape_required(writer->context, &shape, sizes, "a constant");
    Tensor reshaped = tensor_reshaped(writer->context, x->data, shape.rank, sizes);
    return tflite_constant(writer, &reshaped, type.quantization);
}

void *tflite_write_plainly(Writer *writer, const Node *node) {
    tflite_emit_many(writer, tflite_builtin_for(writer, node), NULL, tflite_operands(writer, node),
                     tflite_results(writer, node));
    return NULL;
}

static Writer *open_subgraph(Arena *arena, const Target *target, TfliteModel *model,
                             const char *name, Captures *captures) {
    TfliteFile *file = NEW(arena, TfliteFile);
    *file = (TfliteFile){model, NEW(arena, TfliteSubgraph), captures, {arena}, {arena}};
    size_t index = model->subgraphs.count;
    file->subgraph->name = index ? string_format(arena, "%s_%zu", name, index) : name;
    PUSH(arena, model->subgraphs, file->subgraph);
    Writer *writer = NEW(arena, Writer);
    *writer = writer_create(arena, target, file);
    sizes_open_scope(writer, &tflite_size_steps);
    return writer;
}

Writer *tflite_open_model(Arena *arena, const Target *target) {
    TfliteModel *model = NEW(arena, TfliteModel);
    model->is_circle = tflite_target_is_circle(target);
    return open_subgraph(arena, target, model, "main", NULL);
}

Writer *tflite_open_subgraph(const Writer *outer, const char *name, Captures *captures) {
    return open_subgraph(outer->arena, outer->target, tflite_file(outer)->model, name, captures);
}

// The runtime wants each output of a subgraph in a tensor of its own that an operator fills.
static void add_output(Writer *writer, const Value *value, bool *is_taken) {
    TfliteTensor *tensor = tflite_tensor(writer, value);
    if (!value->producer || is_taken[value->id])
        tensor = tflite_emit_reshape(writer, tensor, tflite_temporary(writer, value->type));
    is_taken[value->id] = true;
    PUSH(writer->arena, tflite_file(writer)->subgraph->outputs, tensor);
}

static void write_node(Writer *writer, const Node *node) {
    TfliteTensor *result = export_node(writer, node);
    if (result)
        export_define(writer, node_output(node), result);
}

void tflite_lower(Writer *writer, const Graph *graph) {
    for (size_t i = 0; i < graph_public_input_count(graph); i++) {
        TfliteTensor *input = tflite_tensor(writer, graph->inputs.items[i]);
        PUSH(writer->arena, tflite_file(writer)->subgraph->inputs, input);
        sizes_note_shape(writer, input, &input->type.shape);
    }
    export_nodes(writer, graph, write_node);
    bool *is_taken = NEW_ARRAY(writer->arena, bool, graph->value_count);
    FOR_EACH_AMONG(output, graph->result, 0, graph_public_output_count(graph))
    add_output(writer, output, is_taken);
    if (graph_kept_state_count(graph))
        tflite_add_variables(writer, graph);
}

static void mark_needed(TfliteTensors tensors) {
    for (size_t i = 0; i < tensors.count; i++)
        if (tensors.items[i])
            tensors.items[i]->is_needed = true;
}

void tflite_close_subgraph(Writer *writer) {
    TfliteSubgraph *subgraph = tflite_file(writer)->subgraph;
    mark_needed(subgraph->inputs);
    mark_needed(subgraph->outputs);
    size_t first_kept = subgraph->operators.count;
    for (size_t i = first_kept; i-- > 0;) {
        TfliteOperator *operation = subgraph->operators.items[i];
        // One without a result changes a variable, and so does a layer with a variable tensor.
        bool is_needed = !operation->outputs.count;
        FOR_EACH (const TfliteTensor *, input, operation->inputs)
            is_needed |= input && input->is_variable;
        for (size_t j = 0; j < operation->outputs.count; j++)
            is_needed |= operation->outputs.items[j]->is_needed;
        if (is_needed) {
            mark_needed(operation->inputs);
            subgraph->operators.items[--first_kept] = operation;
        }
    }
    if (first_kept) {
        subgraph->operators.items += first_kept;
        subgraph->operators.capacity = subgraph->operators.count -= first_kept;
    }
    const Hardware *hardware = writer->target->hardware;
    if (tflite_is_for_gpu(writer->target))
        tflite_guard_for_gpu(writer);
    if (!tflite_file(writer)->model->is_circle && (!hardware || tflite_is_for_gpu(writer->target)))
        tflite_protect_aliases(writer); // the others have runtimes of their own
}

// Verification must not look for a value that was fused away or stored in another layout.
static void forget_unwritten(const Writer *writer, const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        FOR_EACH_RESULT (result, node) {
            const TfliteTensor *tensor = export_handle(writer, result);
            if (!tensor || !tensor->is_needed || !string_equal(tensor->name, result->name))
                result->name = NULL;
        }
    }
}

// What a TFLite source kept under `prefix` and `name`, or `otherwise`.
static const char *kept_text(const Graph *graph, const char *prefix, const char *name,
                             const char *otherwise) {
    const char *text = metadata_text(graph, prefix, name);
    return text ? text : otherwise;
}

static TfliteAliases aliases_of(Writer *writer, const Graph *graph, const char *prefix,
                                TfliteTensors tensors) {
    TfliteAliases aliases = {0};
    for (size_t i = 0; i < tensors.count; i++) {
        const char *name = tensors.items[i]->name;
        PUSH(writer->arena, aliases,
             (TfliteAlias){kept_text(graph, prefix, name, name), tensors.items[i]});
    }
    return aliases;
}

static void count_operators(Writing *writing, const TfliteModel *model) {
    writing->operator_count = writing->transpose_count = 0;
    FOR_EACH (const TfliteSubgraph *, subgraph, model->subgraphs) {
        writing->operator_count += (int)subgraph->operators.count;
        for (size_t j = 0; j < subgraph->operators.count; j++)
            writing->transpose_count += subgraph->operators.items[j]->builtin == BUILTIN_TRANSPOSE;
    }
}

static void write_signature(Writer *writer, Signature given) {
    const Graph *graph = given.graph;
    TfliteModel *model = tflite_file(writer)->model;
    int index = (int)model->subgraphs.count - 1;
    tflite_lower(writer, graph);
    TfliteSubgraph *subgraph = tflite_file(writer)->subgraph;
    for (size_t i = 0; i < subgraph->outputs.count; i++)
        subgraph->outputs.items[i]->name = graph->output_names.items[i];
    tflite_close_subgraph(writer);
    forget_unwritten(writer, graph);

    TfliteSignature signature = {
        .key = given.name ? given.name
                          : kept_text(graph, TFLITE_KEPT_SIGNATURE, "", TFLITE_DEFAULT_SIGNATURE),
        .subgraph = index,
        .inputs = aliases_of(writer, graph, METADATA_INPUT_ALIAS, subgraph->inputs),
        .outputs = aliases_of(writer, graph, METADATA_OUTPUT_ALIAS, subgraph->outputs),
    };
    PUSH(writer->arena, model->signatures, signature);
}

void tflite_write(Writing *writing, Output *output) {
    Arena *arena = arena_create(writing->context);
    Writer *writer = tflite_open_model(arena, writing->target);
    TfliteModel *model = tflite_file(writer)->model;
    for (size_t i = 0; i < writing->signatures.count; i++) {
        Signature signature = writing->signatures.items[i];
        write_signature(i ? tflite_open_subgraph(writer, signature.name, NULL) : writer, signature);
    }
    tflite_add_initializer(writer);
    tflite_write_metadata(model, writing);
    count_operators(writing, model);
    tflite_serialize(model, output);
    arena_destroy(arena);
}
