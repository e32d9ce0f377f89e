// From a model in memory to a graph: names, the interface, and what all operators have in common.
#include "formats/tflite/read/reader.h"

#include "import/complex.h"
#include "import/message_attributes.h"
#include "import/tensorflow/operators.h"

enum { MOST_IMPORTS_FOR_EACH_BYTE = 16 };

// One subgraph, prepared when it is first needed.
typedef struct {
    TfliteSubgraph *subgraph;
    Map tensors; // by their names, which are made unique
    SourceNode *nodes;
} Prepared;

typedef struct {
    Reading *reading;
    TfliteModel *model;
    Prepared *prepared;
    TensorflowImporter importer;
    size_t budget;   // of operators: subgraphs that call others could multiply without end
    bool is_resized; // --shape has changed a size that the file doesn't leave free
    Map variables;
} Reader;

// One import of a subgraph.
typedef struct {
    Reader *reader;
    Prepared *prepared;
    int depth;
} Frame;

const TfliteOperator *tflite_operation(const Import *import) {
    return import->node->data;
}

bool tflite_is_resized(const Import *import) {
    return ((const Frame *)import->reader)->reader->is_resized;
}

const BuiltinOptions *tflite_options(const Import *import) {
    return &tflite_operation(import)->options;
}

const Type *tflite_declared(const Import *import, int output) {
    REQUIRE(import->context, output < import->output_count, "it has too few outputs");
    return &tflite_operation(import)->outputs.items[output]->type;
}

const TfliteTensor *tflite_result_tensor(const Import *import) {
    REQUIRE(import->context, import->output_count, "it has no output");
    return tflite_operation(import)->outputs.items[0];
}

const TfliteVariable *tflite_variable(const Import *import, const char *name) {
    return map_get(&((const Frame *)import->reader)->reader->variables, name);
}

Shape tflite_declared_shape(Context *context, const TfliteTensor *tensor) {
    Shape shape = tensor->type.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes_have(tensor->free_axes, axis))
            shape.dims[axis] = dim_fresh(context, axis ? "size" : "batch", ANY_SIZE);
    return shape;
}

Value *tflite_build(Import *import, NodeSpec spec) {
    // Without a scale, the kernels compute with the stored integers.
    if (spec.input_count && spec.inputs[0] &&
        type_real_element(&spec.inputs[0]->type) != ELEMENT_FLOAT32 && spec.op != OP_SELECT)
        return build_node(import->builder, &spec);
    spec.quantization = tflite_declared(import, 0)->quantization;
    return build_node(import->builder, &spec);
}

Value *tflite_activated(Import *import, Value *x) {
    int activation = (uint8_t)tflite_options(import)->fused_activation_function;
    double low = 0, high = 0;
    if (activation == FUSED_NONE)
        return x;
    REQUIRE(import->context, tflite_fused_bounds(activation, &low, &high),
            "it has the fused activation %d, which its kernel ignores or refuses", activation);
    return build_clip(import->builder, x, low, high);
}

Value *tflite_reinterpreted(Builder *builder, Value *x, const Quantization *quantization) {
    if (quantization_equal(x->type.quantization, quantization))
        return x;
    return build_reinterpret(builder, x, quantization);
}

static SourceAttribute attribute_of(Arena *arena, const OptionField *field,
                                    const BuiltinOptions *options) {
    static const Element elements[] = {[OPTION_BYTE] = ELEMENT_INT8,
                                       [OPTION_INT] = ELEMENT_INT32,
                                       [OPTION_FLOAT] = ELEMENT_FLOAT32};
    const void *stored = (const char *)options + field->offset;
    if (field->kind == OPTION_STRING)
        return (SourceAttribute){field->name, SOURCE_STRINGS, *(const char *const *)stored != NULL,
                                 .strings = stored, .was_read = true};
    Tensor numbers = {ELEMENT_INT32, 1};
    if (field->kind < OPTION_INTS)
        numbers = (Tensor){elements[field->kind], .data = stored};
    else if (*(const Tensor *const *)stored)
        numbers = **(const Tensor *const *)stored;
    SourceAttribute attribute = {field->name, SOURCE_NUMBERS, (size_t)tensor_count(&numbers)};
    if (numbers.element == ELEMENT_FLOAT32)
        attribute.reals = attribute.count ? tensor_array(arena, &numbers, ELEMENT_FLOAT64) : NULL;
    else
        attribute.integers =
            attribute.count ? tensor_array(arena, &numbers, ELEMENT_INT64) : NEW(arena, int64_t);
    return attribute;
}

TensorflowImporter *tflite_importer(const Import *import) {
    return &((Frame *)import->reader)->reader->importer;
}

Value *tflite_import_as(Import *import, const char *name, const SourceAttribute *extra) {
    Arena *arena = import->context->arena;
    const TfliteOperator *operation = tflite_operation(import);
    const OptionTable *table = tflite_builtin(operation->builtin)->options;
    SourceNode node = *import->node;
    for (const SourceAttribute *each = extra; each && each->name; each++)
        PUSH(arena, node.attributes, *each);
    for (int slot = 0; slot < table->field_count; slot++) {
        const OptionField *field = &table->fields[slot];
        // The two number their types differently, and results are brought to theirs afterwards.
        if (!string_ends_with(field->name, "_type") &&
            !(extra && string_equal(extra->name, field->name)))
            PUSH(arena, node.attributes, attribute_of(arena, field, &operation->options));
    }
    Import borrowed = *import;
    borrowed.node = &node;
    return tensorflow_import_as(tflite_importer(import), name, borrowed);
}

// An option of a builtin that is zero needn't be asked for.
static void expose_options(Import *import) {
    Arena *arena = import->context->arena;
    const TfliteOperator *operation = tflite_operation(import);
    if (operation->builtin == BUILTIN_CUSTOM) {
        attributes_from_flex(import, operation->custom_options, "options");
        return;
    }
    const BuiltinInfo *info = tflite_builtin(operation->builtin);
    for (int slot = 0; info && info->options && slot < info->options->field_count; slot++) {
        SourceAttribute option =
            attribute_of(arena, &info->options->fields[slot], &operation->options);
        option.was_read = option.was_read || !option.count ||
                          (option.count == 1 && import_real_at(import, &option, 0) == 0);
        PUSH(arena, import->node->attributes, option);
    }
}

// Inside the model, a resource stands for the contents of its variable, and these others for
// complex numbers and for lists.
static bool is_inner_only(const TfliteTensor *tensor) {
    return tensor->tensor_type == TENSOR_TYPE_RESOURCE ||
           tensor->tensor_type == TENSOR_TYPE_VARIANT ||
           tensor->tensor_type == TENSOR_TYPE_COMPLEX64;
}

static void require_element(Context *context, const TfliteTensor *tensor, bool is_inner) {
    REQUIRE(context, tensor->type.element || (is_inner && is_inner_only(tensor)),
            "the tensor '%s' holds %s values, which nnferry can't convert; cut the graph with "
            "--input or --output",
            tensor->name, tflite_tensor_type_name(tensor->tensor_type));
}

// Gives a result the element and the quantization that the file declares.
static Value *conformed(Import *import, Value *value, const TfliteTensor *tensor) {
    const Type *type = &tensor->type;
    if (!value || is_inner_only(tensor))
        return value;
    REQUIRE(import->context, !value->handle,
            "its result is complex or a list, unlike the tensor '%s'", tensor->name);
    require_element(import->context, tensor, true);
    if (value->type.element == type->element) // the kernel has copied stored integers
        return tflite_reinterpreted(import->builder, value, type->quantization);
    return build_converted(import->builder, value, type);
}

// Builtins that are read as TensorFlow's operators see to complex numbers there.
static Value *import_row(Import *import) {
    static const char linear[] = "CONCATENATION GATHER RESHAPE SELECT SELECT_V2 SUM TRANSPOSE";
    bool is_on_parts = !import->is_added && import_has_complex_input(import) &&
                       tensorflow_is_among(import->row->name, linear);
    return is_on_parts ? complex_import_parts(import, import->row->import, true)
                       : import->row->import(import);
}

static Value *around(Import *import) {
    Context *context = import->context;
    const TfliteOperator *operation = tflite_operation(import);
    REQUIRE(context, !operation->has_unknown_option,
            "it has an option that is newer than nnferry, which may change the result");
    Value *results = import_row(import);
    if (tflite_is_resized(import))
        tflite_refuse_frozen_sizes(import, value_item(results, 0));
    Value **outputs = NEW_ARRAY(context->arena, Value *, import->output_count);
    for (int i = 0; i < import->output_count; i++)
        outputs[i] = conformed(import, value_item(results, i), operation->outputs.items[i]);
    return value_bundle(context, outputs, import->output_count);
}

// A fused layer makes state of its own variable tensors. Any other stays a real zero.
static Value *find_tensor(void *frame, Scope *scope, const char *name) {
    const TfliteTensor *tensor = map_get(&((Frame *)frame)->prepared->tensors, name);
    Builder *builder = scope->builder;
    if (!tensor)
        return NULL;
    if (tensor->data && tensor->tensor_type == TENSOR_TYPE_COMPLEX64)
        return build_from_pairs(builder, build_constant(builder, tensor->data));
    require_element(builder->context, tensor, false);
    if (tensor->data)
        return build_quantized_constant(builder, tensor->data, tensor->type.quantization);
    if (!tensor->is_variable && !dim_is(shape_count(builder->context, &tensor->type.shape), 0))
        return NULL;
    const Quantization *quantization = tensor->type.quantization;
    Value *zeroes = build_filled(builder, tensor->type.element, &tensor->type.shape,
                                 quantization ? quantization->zero_points[0] : 0);
    return tflite_reinterpreted(builder, zeroes, quantization);
}

static const ImportRow *fallback(void *frame, const SourceNode *node) {
    const TfliteOperator *operation = node->data;
    if (operation->builtin != BUILTIN_CUSTOM)
        return NULL;
    return tflite_is_known_flex(&((Frame *)frame)->reader->importer, operation)
               ? &tflite_flex_import
               : &tflite_opaque_import;
}

static void name_tensor(Context *context, Prepared *prepared, TfliteTensor *tensor, size_t index) {
    if (map_get(&prepared->tensors, tensor->name) == tensor)
        return;
    while (!*tensor->name || map_get(&prepared->tensors, tensor->name))
        tensor->name = string_format(context->arena, "%s%s%zu", tensor->name,
                                     *tensor->name ? "_" : "tensor_", index);
    map_put(&prepared->tensors, tensor->name, tensor);
}

static Strings names_of(Context *context, TfliteTensors tensors) {
    Strings names = {NEW_ARRAY(context->arena, const char *, tensors.count), tensors.count,
                     tensors.count};
    for (size_t i = 0; i < tensors.count; i++)
        names.items[i] = tensors.items[i] ? tensors.items[i]->name : NULL;
    return names;
}

static const char *operation_name(Context *context, const TfliteModel *model,
                                  const TfliteOperator *operation) {
    const BuiltinInfo *info =
        operation->builtin < 0 && !model->is_circle ? NULL : tflite_builtin(operation->builtin);
    if (operation->builtin == BUILTIN_CUSTOM)
        return string_format(context->arena, "custom %s", operation->custom_code);
    return info ? info->name : string_format(context->arena, "builtin %d", (int)operation->builtin);
}

// A kernel changes a variable in place, so a second reader would see what the first left there.
static void require_private_variables(Context *context, const TfliteSubgraph *subgraph) {
    Map used = {.arena = context->arena};
    for (size_t i = 0; i <= subgraph->operators.count; i++) {
        TfliteTensors read = i < subgraph->operators.count ? subgraph->operators.items[i]->inputs
                                                           : subgraph->outputs;
        FOR_EACH (const TfliteTensor *, tensor, read) {
            if (!tensor || !tensor->is_variable)
                continue;
            REQUIRE(context, !map_get(&used, tensor->name),
                    "the variable tensor '%s' is read in two places, which nnferry can't follow",
                    tensor->name);
            map_put(&used, tensor->name, tensor);
        }
    }
}

static Prepared *prepare(Reader *reader, int index) {
    Context *context = reader->reading->context;
    REQUIRE(context, index >= 0 && (size_t)index < reader->model->subgraphs.count,
            "the model has no subgraph %d, so the file is damaged", index);
    Prepared *prepared = &reader->prepared[index];
    if (prepared->nodes)
        return prepared;
    TfliteSubgraph *subgraph = reader->model->subgraphs.items[index];
    *prepared = (Prepared){subgraph, {.arena = context->arena}};
    // The interface chooses its names first.
    TfliteTensors lists[] = {subgraph->inputs, subgraph->outputs, subgraph->tensors};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < lists[list].count; i++)
            name_tensor(context, prepared, lists[list].items[i], i);
    require_private_variables(context, subgraph);
    prepared->nodes = NEW_ARRAY(context->arena, SourceNode, subgraph->operators.count);
    for (size_t i = 0; i < subgraph->operators.count; i++) {
        const TfliteOperator *operation = subgraph->operators.items[i];
        prepared->nodes[i] =
            (SourceNode){.operation = operation_name(context, reader->model, operation),
                         .inputs = names_of(context, operation->inputs),
                         .outputs = names_of(context, operation->outputs),
                         .data = operation};
    }
    return prepared;
}

static SourceGraph source_of(Frame *frame) {
    return (SourceGraph){frame->prepared->nodes,  frame->prepared->subgraph->operators.count,
                         .reader = frame,         .find = find_tensor,
                         .fallback = fallback,    .around = around,
                         .expose = expose_options};
}

const TfliteSubgraph *tflite_subgraph(const Import *import, int index) {
    return prepare(((Frame *)import->reader)->reader, index)->subgraph;
}

static Frame enter_subgraph(const Import *import, int index) {
    const Frame *outer = import->reader;
    Frame frame = {outer->reader, prepare(outer->reader, index), outer->depth + 1};
    size_t count = frame.prepared->subgraph->operators.count;
    if (frame.depth > MAX_GRAPH_DEPTH || frame.reader->budget <= count)
        fail_fatally(import->context, "its subgraphs call each other without end, or too deeply");
    frame.reader->budget -= count + 1;
    return frame;
}

Value *tflite_import_tensor(const Import *import, int index, const TfliteTensor *tensor) {
    Builder *builder = import->reading->builder;
    if (tensor->data)
        return build_quantized_constant(builder, tensor->data, tensor->type.quantization);
    Frame frame = enter_subgraph(import, index);
    SourceGraph graph = source_of(&frame);
    const char *name = tensor->name;
    return source_import(import->reading, &graph,
                         scope_create(builder, scope_create(builder, NULL)), (Strings){&name, 1})
        .items[0];
}

Values tflite_import_subgraph(const Import *import, Builder *builder, int index,
                              Value *const *arguments, size_t count) {
    Context *context = import->context;
    Frame frame = enter_subgraph(import, index);
    const TfliteSubgraph *subgraph = frame.prepared->subgraph;
    REQUIRE(context, subgraph->inputs.count == count,
            "it gives %zu values to a subgraph that takes %zu", count, subgraph->inputs.count);
    // The empty outer scope keeps --input from cutting here, and shows nothing of the caller.
    Scope *scope = scope_create(builder, scope_create(builder, NULL));
    for (size_t i = 0; i < count; i++) {
        REQUIRE(context, arguments[i], "an input is absent");
        scope_define(scope, subgraph->inputs.items[i]->name, arguments[i]);
    }
    SourceGraph graph = source_of(&frame);
    Values results =
        source_import(import->reading, &graph, scope, names_of(context, subgraph->outputs));
    for (size_t i = 0; i < results.count; i++)
        require_element(context, subgraph->outputs.items[i], true);
    return results;
}

static const TfliteSignature *chosen_signature(Reading *reading, const TfliteModel *model) {
    Strings keys = {0};
    FOR_EACH_ITEM (const TfliteSignature, signature, model->signatures)
        PUSH(reading->context->arena, keys, signature->key);
    int chosen = reading_choose_signature(reading, keys, TFLITE_DEFAULT_SIGNATURE);
    return chosen < 0 ? NULL : &model->signatures.items[chosen];
}

static void declare_input(Reader *reader, Scope *scope, const TfliteTensor *tensor) {
    Context *context = reader->reading->context;
    require_element(context, tensor, false);
    Shape shape = tflite_declared_shape(context, tensor);
    Value *input = reading_input(reader->reading, tensor->name, tensor->type.element, &shape,
                                 tensor->type.quantization);
    reader->is_resized |= tflite_changed_axes(input, tensor) != 0;
    scope_define(scope, tensor->name, input);
}

// The file declares every tensor, so a cut needs nothing of what comes before it.
static void declare_inputs(Reader *reader, const Prepared *main, Scope *scope) {
    const Reading *reading = reader->reading;
    TfliteTensors inputs = main->subgraph->inputs;
    for (size_t i = 0; i < inputs.count; i++)
        if (inputs.items[i]->type.element || !reading->inputs.count)
            declare_input(reader, scope, inputs.items[i]);
    for (size_t i = 0; i < reading->inputs.count; i++) {
        const TfliteTensor *cut = map_get(&main->tensors, reading->inputs.items[i]);
        if (cut && !scope_find(scope, cut->name))
            declare_input(reader, scope, cut);
    }
}

// An output that only passes an input on may have that input's name in the file.
static void restore_namesakes(Graph *graph, Strings stored) {
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        if (value_is_input(output) && string_equal(output->name, stored.items[i]))
            graph->output_names.items[i] = output->name;
    }
}

// Another signature may need a variable that this one only assigns. One of free size can't be
// state.
static Strings handles_of_state(const Reader *reader, const TfliteSubgraph *entry) {
    Strings names = {0};
    FOR_EACH (const TfliteTensor *, tensor, entry->tensors) {
        const TfliteVariable *variable =
            tensor->state_name ? map_get(&reader->variables, tensor->state_name) : NULL;
        if (variable && variable->handle == tensor && variable->given &&
            !variable->given->free_axes)
            PUSH(reader->reading->context->arena, names, tensor->name);
    }
    return names;
}

void tflite_read(Reading *reading, Bytes file) {
    Context *context = reading->context;
    TfliteModel *model = tflite_parse(context, file);
    Reader reader = {reading, model, NEW_ARRAY(context->arena, Prepared, model->subgraphs.count),
                     tensorflow_importer(context), MOST_IMPORTS_FOR_EACH_BYTE * file.size};
    const TfliteSignature *signature = chosen_signature(reading, model);
    int entry = signature ? signature->subgraph : 0;
    reader.variables = tflite_version_variables(context, model, entry);
    Strings stored = names_of(context, model->subgraphs.items[entry]->outputs);
    Frame frame = {&reader, prepare(&reader, entry)};
    Scope *scope = scope_create(reading->builder, NULL);
    declare_inputs(&reader, frame.prepared, scope);
    Strings outputs = reading->outputs.count ? reading->outputs
                                             : names_of(context, frame.prepared->subgraph->outputs);
    for (size_t i = 0; i < outputs.count; i++)
        if (map_get(&frame.prepared->tensors, outputs.items[i]))
            require_element(context, map_get(&frame.prepared->tensors, outputs.items[i]), false);
    tflite_read_metadata(reading->builder->graph, model, signature);
    SourceGraph graph = source_of(&frame);
    if (!reading->inputs.count && !reading->outputs.count)
        source_import(reading, &graph, scope, handles_of_state(&reader, frame.prepared->subgraph));
    source_import_model(reading, &graph, scope, outputs);
    if (!reading->outputs.count && !reading->carries.count)
        restore_namesakes(reading->builder->graph, stored);
}
