// From the file's flat lists to functions that are joined by named tensors.
//
// Every library layer is a *block*: a function that binds the placeholders of some inner functions
// to its own operands. A Combine only gathers results. Both are seen through, so that several ids
// may stand for one tensor.
#include "formats/cntk/read/network.h"

#include "base/namer.h"

#include <string.h>

#define RESULT_MARK "_Output_"

enum { MOST_RESULTS = 256 }; // of a function or a block

// By number.
// clang-format off
static const char *const operations[] = {
    "Negate", "Sigmoid", "Tanh", "ReLU", "Exp", "Log", "Sqrt", "Floor", "Abs", "Reciprocal",
    "Softmax", "Hardmax", "TransposeAxes", "Where", "Slice", "Dropout", "Reshape", "Pooling",
    "SumAll", "Plus", "Minus", "ElementTimes", "Equal", "NotEqual", "Less", "LessEqual", "Greater",
    "GreaterEqual", "PackedIndex", "GatherPacked", "ScatterPacked", "Times", "TransposeTimes",
    "Convolution", "SquaredError", "CrossEntropyWithSoftmax", "ClassificationError", "PastValue",
    "FutureValue", "ReduceElements", "BatchNormalization", "Clip", "Select", "Splice", "Combine",
    "RandomSample", "RandomSampleInclusionFrequency", "ROIPooling", "Logistic", "OptimizedRNNStack",
    "ReconcileDynamicAxis", "LogSoftmax", "LogPlus", "CosDistance", "Sin", "Cos", "Pass", "Block",
    "Unpooling", "LambdaRank", "NDCG", "EditDistanceError", "NoOp", "LabelsToGraph", "StopGradient",
    "ELU", "ForwardBackward", "CosDistanceWithNegativeSamples", "OneHot", "Pow", "ToSequence",
    "ToSequenceLike", "UnpackSequence", "Assign", "Gather", "StableSigmoid", "RandomDistribution",
    "Sinh", "Cosh", "UnpackBatch", "ToBatch", "Asin", "Acos", "Pad", "Crop", "Atanh", "Asinh", "TopK",
    "Squeeze", "ConstantOp", "LatticeSequenceWithSoftmax", "Cast", "EyeLike", "CustomProxy",
    "StraightThrough", "Tan", "Atan", "ConvolutionSequenceShape"};
// clang-format on

// The blocks that are read as one operator, since the graph has it too. Each is known by an
// attribute that CNTK's own library gives it, and that a user's block of the same name lacks.
static const char *const whole_blocks[][2] = {
    {"Softmax", "axis"},
    {"LogSoftmax", "axis"},
    {"ELU", "alpha"},
    {"SELU", "gamma"},
    {"HardSigmoid", "alpha"},
    {"LocalResponseNormalization", "depthRadius"},
    {"DepthToSpace", "blockSize"},
    {"SpaceToDepth", "blockSize"},
};

typedef struct {
    Context *context;
    CntkNetwork *network;
    Map functions, tensors; // by id
    Map bindings;           // from a placeholder's id to that of the block's operand
    CntkTensors variables;
    CntkTensor pending; // stands in `tensors` for the ids that are being resolved
} Loader;

bool cntk_is(const CntkFunction *function, const char *operation) {
    return function && string_equal(function->node.operation, operation);
}

static const char *result_id(Loader *loader, const char *function, size_t index) {
    return string_format(loader->context->arena, "%s" RESULT_MARK "%zu", function, index);
}

static const char *inner_root(Context *context, const CntkFunction *block) {
    const CntkValue *inner =
        cntk_get(context, block->stored, "block_function_composite", CNTK_DICTIONARY);
    return cntk_get(context, inner->dictionary, "root", CNTK_STRING)->text;
}

static const SourceAttribute *attribute_named(const SourceNode *node, const char *name) {
    FOR_EACH_ITEM (const SourceAttribute, attribute, node->attributes)
        if (string_equal(attribute->name, name))
            return attribute;
    return NULL;
}

int64_t cntk_offset(const CntkFunction *delay) {
    const SourceAttribute *offset = attribute_named(&delay->node, "offset");
    return offset && offset->count && offset->integers ? offset->integers[0] : 1;
}

static void describe_block(Loader *loader, CntkFunction *block) {
    Context *context = loader->context;
    SourceNode *node = &block->node;
    Strings keys =
        cntk_strings(context, block->stored, "block_function_composite_arguments_map_keys");
    node->inputs =
        cntk_strings(context, block->stored, "block_function_composite_arguments_map_values");
    REQUIRE(context, keys.count == node->inputs.count,
            "the block '%s' has %zu placeholders for %zu operands, so the file is damaged",
            block->id, keys.count, node->inputs.count);
    for (size_t i = 0; i < keys.count; i++)
        map_put(&loader->bindings, keys.items[i], node->inputs.items[i]);
    const char *kind =
        cntk_get(context, block->stored, "block_function_op_name", CNTK_STRING)->text;
    for (size_t i = 0; i < COUNT_OF(whole_blocks) && keys.count == 1; i++)
        if (string_equal(kind, whole_blocks[i][0]) && attribute_named(node, whole_blocks[i][1]))
            node->operation = kind;
}

// Its code is not in the file, so it needs a definition. That goes by its class or its `op`.
static void describe_user_function(Context *context, CntkFunction *function,
                                   const CntkDictionary *about) {
    const CntkValue *kind = cntk_find(about, "class", CNTK_STRING);
    kind = kind ? kind : cntk_find(about, "op", CNTK_STRING);
    function->node.operation = kind ? kind->text : "UserFunction";
    const CntkValue *state = cntk_find(about, "state", CNTK_DICTIONARY);
    if (state)
        cntk_add_attributes(context, &function->node, state->dictionary);
}

// Until the names are settled, the node's inputs are ids.
static void add_function(Loader *loader, const CntkDictionary *stored) {
    Context *context = loader->context;
    CntkFunction *function = NEW(context->arena, CntkFunction);
    *function = (CntkFunction){stored, cntk_get(context, stored, "uid", CNTK_STRING)->text,
                               .node.inputs = cntk_strings(context, stored, "inputs"),
                               .node.data = function};
    REQUIRE(context, !map_get(&loader->functions, function->id),
            "two functions have the id '%s', so the file is damaged", function->id);
    map_put(&loader->functions, function->id, function);
    PUSH(context->arena, loader->network->functions, function);
    const CntkValue *about = cntk_find(stored, "user_defined_state", CNTK_DICTIONARY);
    if (about) {
        describe_user_function(context, function, about->dictionary);
        return;
    }
    int64_t number = cntk_get(context, stored, "op", CNTK_SIZE)->size;
    function->node.operation =
        (uint64_t)number < COUNT_OF(operations)
            ? operations[number]
            : string_format(context->arena, "Operator%lld", (long long)number);
    cntk_add_attributes(context, &function->node,
                        cntk_get(context, stored, "attributes", CNTK_DICTIONARY)->dictionary);
    if (cntk_is(function, "Block"))
        describe_block(loader, function);
}

// The function whose result an id such as "Plus7_Output_0" names, or NULL.
static CntkFunction *function_of(const Loader *loader, const char *id, size_t *index) {
    const char *number = strrchr(id, '_');
    size_t mark = strlen(RESULT_MARK), end = number ? (size_t)(++number - id) : 0;
    int64_t parsed = 0;
    if (end < mark || !string_starts_with(number - mark, RESULT_MARK) ||
        !string_to_integer(number, &parsed) || parsed < 0)
        return NULL;
    *index = (size_t)parsed;
    return map_find(&loader->functions, (Bytes){(const uint8_t *)id, end - mark});
}

// The id that `id` stands for, or NULL if it is a tensor's own.
static const char *id_behind(Loader *loader, const char *id) {
    size_t index = 0;
    const CntkFunction *function = function_of(loader, id, &index);
    if (cntk_is(function, "Block") && index < MOST_RESULTS)
        return result_id(loader, inner_root(loader->context, function), index);
    if (cntk_is(function, "Combine") && index < function->node.inputs.count)
        return function->node.inputs.items[index];
    return function ? NULL : map_get(&loader->bindings, id);
}

static CntkTensor *own_result(Loader *loader, const char *id) {
    Arena *arena = loader->context->arena;
    size_t index = 0;
    CntkFunction *function = function_of(loader, id, &index);
    REQUIRE(loader->context, function && !cntk_is(function, "Combine"),
            "nothing in the model makes '%s', so the file is damaged", id);
    REQUIRE(loader->context, index < MOST_RESULTS, "'%s' has more than %d results", function->id,
            MOST_RESULTS);
    while (function->outputs.count <= index) {
        CntkTensor result = {result_id(loader, function->id, function->outputs.count),
                             .producer = function};
        PUSH(arena, function->outputs, COPY_ARRAY(arena, CntkTensor, &result, 1));
    }
    return function->outputs.items[index];
}

// The tensor behind an id. It takes the name of the outermost block or function on the way.
static CntkTensor *resolve(Loader *loader, const char *id) {
    Strings way = {0};
    CntkTensor *tensor = NULL;
    while (!tensor && !(tensor = map_get(&loader->tensors, id))) {
        map_put(&loader->tensors, id, &loader->pending);
        PUSH(loader->context->arena, way, id);
        const char *next = id_behind(loader, id);
        tensor = next ? NULL : own_result(loader, id);
        id = next ? next : id;
    }
    REQUIRE(loader->context, tensor != &loader->pending,
            "the blocks around '%s' form a cycle, so the file is damaged", id);
    for (size_t i = way.count; i-- > 0;) {
        map_put(&loader->tensors, way.items[i], tensor);
        const CntkFunction *function = function_of(loader, way.items[i], &(size_t){0});
        if (tensor->producer && function && !cntk_is(function, "Combine") &&
            cntk_name(function->stored))
            tensor->name = cntk_name(function->stored);
    }
    return tensor;
}

static bool stands_for_another(Loader *loader, const char *id) {
    return map_get(&loader->bindings, id) || function_of(loader, id, &(size_t){0});
}

// A placeholder that nothing binds is an input of a model that was saved before it was applied.
static void add_variable(Loader *loader, const CntkDictionary *stored) {
    enum { INPUT = 0, PLACEHOLDER = 4 };
    Context *context = loader->context;
    const char *id = cntk_get(context, stored, "uid", CNTK_STRING)->text;
    if (stands_for_another(loader, id))
        return;
    size_t dynamic_rank = cntk_get(context, stored, "dynamic_axis", CNTK_LIST)->list->values.count;
    CntkTensor *variable = NEW(context->arena, CntkTensor);
    int64_t kind = cntk_get(context, stored, "kind", CNTK_SIZE)->size;
    *variable = (CntkTensor){id, cntk_name(stored), .variable = stored,
                             .is_input = kind == INPUT || kind == PLACEHOLDER};
    REQUIRE(context, dynamic_rank <= CNTK_SEQUENCES, "'%s' has %zu dynamic axes", id, dynamic_rank);
    variable->dynamic_rank = variable->is_input ? (int)dynamic_rank : CNTK_FIXED;
    map_put(&loader->tensors, id, variable);
    PUSH(context->arena, loader->variables, variable);
    if (variable->is_input)
        PUSH(context->arena, loader->network->inputs, variable);
}

// Only placeholders tell the shapes of results, and each cycle passes through one.
static void note_declared_shape(Loader *loader, const CntkDictionary *placeholder) {
    const char *id = cntk_get(loader->context, placeholder, "uid", CNTK_STRING)->text;
    const CntkShape *shape = cntk_get(loader->context, placeholder, "shape", CNTK_SHAPE)->shape;
    bool is_known = stands_for_another(loader, id);
    for (size_t i = 0; i < shape->sizes.count; i++)
        is_known &= shape->sizes.items[i] > 0;
    if (is_known)
        resolve(loader, id)->declared = shape;
}

static size_t result_count(Loader *loader, const char *id) {
    const CntkFunction *function = map_get(&loader->functions, id);
    for (size_t i = 0; cntk_is(function, "Block") && i < loader->functions.count; i++)
        function = map_get(&loader->functions, inner_root(loader->context, function));
    REQUIRE(loader->context, function, "the root '%s' is no function, so the file is damaged", id);
    if (cntk_is(function, "Combine"))
        return function->node.inputs.count;
    const SourceAttribute *no_mask =
        attribute_named(&function->node, "sequenceUnpackSuppressMaskOutput");
    bool has_mask = no_mask && no_mask->count && no_mask->integers && !no_mask->integers[0];
    return has_mask || cntk_is(function, "TopK") ? 2 : 1;
}

static void find_outputs(Loader *loader, const char *root) {
    Map listed = {.arena = loader->context->arena};
    for (size_t i = 0, count = result_count(loader, root); i < count; i++) {
        CntkTensor *output = resolve(loader, result_id(loader, root, i));
        if (!map_get(&listed, output->id))
            PUSH(loader->context->arena, loader->network->outputs, output);
        map_put(&listed, output->id, output);
    }
}

static void settle_name(CntkNetwork *network, Namer *namer, CntkTensor *tensor,
                        const char *otherwise) {
    if (tensor->name && map_get(&network->tensors, tensor->name) == tensor)
        return;
    tensor->name = namer_take(namer, tensor->name ? tensor->name : otherwise);
    map_put(&network->tensors, tensor->name, tensor);
}

// Names needn't be unique in CNTK. The interface has the first choice, and then those with a name.
static void settle_names(Loader *loader) {
    CntkNetwork *network = loader->network;
    Arena *arena = loader->context->arena;
    Namer namer = namer_create(arena);
    for (size_t i = 0; i < network->inputs.count; i++)
        settle_name(network, &namer, network->inputs.items[i],
                    string_format(arena, "input_%zu", i));
    for (size_t i = 0; i < network->outputs.count; i++)
        settle_name(network, &namer, network->outputs.items[i],
                    network->outputs.count == 1 ? "output" : string_format(arena, "output_%zu", i));
    FOR_EACH (CntkFunction *, function, network->functions)
        for (size_t i = 0; i < function->outputs.count; i++)
            settle_name(network, &namer, function->outputs.items[i],
                        i ? function->outputs.items[i]->id : function->id);
    FOR_EACH (CntkTensor *, variable, loader->variables)
        settle_name(network, &namer, variable, variable->id);
}

// A flag may also give one of CNTK's ids for a tensor, or for the function that makes it.
static void respell(Loader *loader, const char **name) {
    if (!*name)
        return;
    CntkTensor *tensor = map_get(&loader->network->tensors, *name);
    tensor = tensor ? tensor : map_get(&loader->tensors, *name);
    tensor = tensor ? tensor : map_get(&loader->tensors, result_id(loader, *name, 0));
    if (tensor) {
        *name = tensor->name;
        tensor->use_count++;
    }
}

static void respell_flags(Loader *loader) {
    Reading *reading = loader->network->reading;
    FOR_EACH_ITEM (const char *, name, reading->inputs)
        respell(loader, name);
    FOR_EACH_ITEM (const char *, name, reading->outputs)
        respell(loader, name);
    FOR_EACH_ITEM (ShapeRequest, request, reading->shapes)
        respell(loader, &request->name);
}

static void join_functions(Loader *loader) {
    CntkFunctions *functions = &loader->network->functions;
    size_t kept = 0;
    for (size_t i = 0; i < functions->count; i++) {
        CntkFunction *function = functions->items[i];
        if (cntk_is(function, "Block") || cntk_is(function, "Combine"))
            continue;
        functions->items[kept++] = function;
        resolve(loader, result_id(loader, function->id, 0));
        FOR_EACH (const char *, id, function->node.inputs) {
            CntkTensor *input = resolve(loader, id);
            input->use_count++;
            PUSH(loader->context->arena, function->inputs, input);
        }
    }
    functions->count = kept;
}

CntkNetwork cntk_network(Reading *reading, const CntkDictionary *file) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    CntkNetwork network = {reading, .tensors = {arena}};
    Loader loader = {context, &network, {arena}, {arena}, {arena}};
    const CntkList *functions = cntk_get(context, file, "primitive_functions", CNTK_LIST)->list;
    const CntkList *variables = cntk_get(context, file, "inputs", CNTK_LIST)->list;
    FOR_EACH_ITEM (const CntkValue, function, functions->values)
        add_function(&loader, function->dictionary);
    FOR_EACH_ITEM (const CntkValue, variable, variables->values)
        add_variable(&loader, variable->dictionary);
    FOR_EACH_ITEM (const CntkValue, variable, variables->values)
        note_declared_shape(&loader, variable->dictionary);
    join_functions(&loader);
    find_outputs(&loader, cntk_get(context, file, "root", CNTK_STRING)->text);
    FOR_EACH (CntkTensor *, output, network.outputs)
        output->use_count++;
    settle_names(&loader);
    respell_flags(&loader);
    FOR_EACH (CntkFunction *, function, network.functions) {
        for (size_t i = 0; i < function->inputs.count; i++)
            function->node.inputs.items[i] = function->inputs.items[i]->name;
        FOR_EACH (CntkTensor *, output, function->outputs)
            PUSH(arena, function->node.outputs, output->name);
    }
    return network;
}
