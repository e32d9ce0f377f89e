// PaddlePaddle's inference models: finding the files, and the model's interface.
#include "formats/format.h"
#include "formats/paddle/read/reader.h"
#include "import/state.h"
#include "wire/proto.h"

#include <string.h>

// Files

static bool is_json_program(Context *context, Bytes content) {
    enum { SEARCHED = 512 };
    const char *start =
        string_from_bytes(context->arena, (Bytes){content.data, MINIMUM(content.size, SEARCHED)});
    return strstr(start, "\"base_code\"") && strstr(start, "\"pir\"");
}

// It begins with the block that has the index 0 and the parent -1.
static bool is_protobuf_program(Bytes content) {
    static const uint8_t first_block[] = "\x08\x00\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    uint64_t key, length;
    return proto_take_varint(&content, &key) && key == (1 << 3 | WIRE_DELIMITED) &&
           proto_take_varint(&content, &length) && content.size >= sizeof first_block - 1 &&
           memcmp(content.data, first_block, sizeof first_block - 1) == 0;
}

static bool holds_only_weights(const char *path) {
    return string_ends_with(path, ".pdiparams") || string_ends_with(path, ".pdparams") ||
           string_equal(path_name(path), "__params__");
}

// The programs in a folder, by their names. One that is there in both generations counts once.
static Strings programs_in(Context *context, const char *folder) {
    Strings names = folder_list(context, folder), programs = {0};
    FOR_EACH (const char *, name, names) {
        const char *path = path_join(context, folder, name);
        bool is_json = string_ends_with(name, ".json") &&
                       file_exists(context, path_with_ending(context, path, ".pdiparams")) &&
                       !file_exists(context, path_with_ending(context, path, ".pdmodel"));
        if (is_json || string_ends_with(name, ".pdmodel") || string_equal(name, "__model__") ||
            (string_equal(name, "model") && strings_have(names, "params")))
            PUSH(context->arena, programs, name);
    }
    return programs;
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (folder_exists(context, path))
        return programs_in(context, path).count ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    if (is_protobuf_program(content) || is_json_program(context, content) ||
        holds_only_weights(path))
        return SURELY_THIS_FORMAT;
    return NOT_THIS_FORMAT;
}

static const char *program_path(const Reading *reading) {
    Context *context = reading->context;
    REQUIRE(context, !string_ends_with(reading->path, ".pdparams"),
            "this is a checkpoint, which holds weights but no graph; export the model with "
            "paddle.jit.save, or with its toolkit's export script");
    REQUIRE(context, !holds_only_weights(reading->path),
            "this holds only weights; give the model's .pdmodel or .json file, or its folder");
    if (!folder_exists(context, reading->path))
        return reading->path;
    Strings names = programs_in(context, reading->path);
    REQUIRE(context, names.count,
            "the folder has no .pdmodel, .json or __model__ file with weights");
    REQUIRE(context, names.count == 1, "the folder has several models; name one of: %s",
            string_join(context->arena, names.items, names.count));
    return path_inside(context, reading->path, names.items[0]);
}

// Release 1 wrote `__model__` with `__params__`, or `model` with `params`, or a file for each
// tensor.
static Map read_parameters(const Reading *reading, const PaddleProgram *program, const char *path) {
    static const char *const old_names[] = {"__params__", "params"};
    Context *context = reading->context;
    if (reading->weights && folder_exists(context, reading->weights))
        return paddle_parameters(program, NULL, reading->weights);
    Reading beside = *reading;
    beside.path = path;
    const char *folder = path_folder(context, path), *weights = reading->weights;
    for (size_t i = 0; !weights && !*path_ending(path) && i < COUNT_OF(old_names); i++)
        if (file_exists(context, path_join(context, folder, old_names[i])))
            weights = path_beside(context, path, old_names[i]);
    if (!weights && program->parameters.count)
        weights = reading_weights_path(&beside, ".pdiparams");
    return paddle_parameters(program, weights, folder);
}

// The graph

static Value *find_parameter(void *reader, Scope *scope, const char *name) {
    PaddleModel *model = reader;
    if (string_equal(name, PADDLE_NO_VALUE))
        return model->no_value;
    const Tensor *tensor = map_get(&model->parameters, name);
    const char *after = map_get(&model->nodes.overwritten, name);
    if (!tensor || !after)
        return tensor ? build_constant(scope->builder, tensor) : NULL;
    Type type = type_of_tensor(tensor);
    return reading_state(model->reading, name, &type, tensor, after);
}

static Element element_of(void *reader, const char *name) {
    const PaddleVariable *variable = map_get(&((PaddleModel *)reader)->nodes.variables, name);
    return variable ? variable->element : ELEMENT_NONE;
}

// Before release 2.5 there were no scalars, and the file says where one has an axis.
static Value *import_as_declared(Import *import) {
    const PaddleVariable *declared = ((const PaddleNodeData *)import->node->data)->result;
    Value *result = import->row->import(import);
    bool is_scalar = result && result->graph && value_rank(result) == 0;
    if (is_scalar && declared && declared->sizes.count == 1 && paddle_is_protobuf(import))
        return build_vector(import->builder, result);
    return result;
}

// An added row gets the tensors of a list as inputs of their own.
static void spread_lists(Import *import) {
    Values inputs = {0};
    for (int i = 0; i < import->input_count; i++) {
        Values items = import->inputs[i] ? paddle_list(import, i) : (Values){import->inputs + i, 1};
        PUSH_ALL(import->context->arena, inputs, items.items, items.count);
    }
    import->inputs = inputs.items;
    import->input_count = checked_int(import->context, (int64_t)inputs.count);
}

static SourceGraph graph_of(PaddleModel *model, const PaddleBody *body) {
    return (SourceGraph){body->nodes.items,        body->nodes.count,
                         .reader = model,          .find = find_parameter,
                         .element_of = element_of, .around = import_as_declared,
                         .expose = spread_lists};
}

Values paddle_import_body(PaddleModel *model, const PaddleBody *body, Scope *scope) {
    SourceGraph graph = graph_of(model, body);
    return source_import(model->reading, &graph, scope, body->results);
}

// Nothing says that free sizes of different inputs are equal, so each has a symbol of its own.
static void declare_inputs(const PaddleModel *model, Scope *scope) {
    Context *context = model->reading->context;
    FOR_EACH (const PaddleVariable *, feed, model->program.feeds) {
        REQUIRE(context, feed->element, "the input '%s' has a type that nnferry doesn't read",
                feed->name);
        Shape shape = {0};
        for (size_t i = 0; i < feed->sizes.count; i++) {
            bool is_batch = i == 0 && feed == model->program.feeds.items[0];
            const char *symbol =
                is_batch ? "batch" : string_format(context->arena, "%s_%zu", feed->name, i);
            int64_t size = feed->sizes.items[i];
            shape_append(context, &shape,
                         size < 0 ? dim_symbol(context, symbol) : dim_checked(context, size));
        }
        scope_define(scope, feed->name,
                     reading_input(model->reading, feed->name, feed->element, &shape, NULL));
    }
}

static void require_interface(const PaddleProgram *program) {
    FOR_EACH (const PaddleVariable *, feed, program->feeds)
        REQUIRE(program->context, feed, "one of its inputs is missing");
    FOR_EACH_ITEM (const PaddleFetch, fetch, program->fetches)
        REQUIRE(program->context, fetch->name, "one of its outputs is missing");
}

// --output takes the name of an output, or else of any variable.
static Strings variables_of(const PaddleProgram *program, Strings names) {
    Map fetched = {.arena = program->context->arena};
    FOR_EACH_ITEM (const PaddleFetch, fetch, program->fetches)
        map_put(&fetched, fetch->name, fetch->variable);
    Strings variables = {0};
    FOR_EACH (const char *, name, names)
        PUSH(fetched.arena, variables, map_get(&fetched, name) ? map_get(&fetched, name) : name);
    return variables;
}

static void read_model(Reading *reading) {
    Context *context = reading->context;
    const char *path = program_path(reading);
    Bytes content = path == reading->path ? reading->content : file_map(context, path);
    PaddleModel model = {reading, {context, .variables = {context->arena}}};
    model.no_value = paddle_list_of(context, (Values){0});
    PaddleProgram *program = &model.program;
    bool is_json = !is_protobuf_program(content) &&
                   (string_ends_with(path, ".json") || is_json_program(context, content));
    (is_json ? paddle_parse_json : paddle_parse_protobuf)(program, content);
    require_interface(program);
    model.parameters = read_parameters(reading, program, path);

    Strings names = reading->outputs;
    for (size_t i = 0; !reading->outputs.count && i < program->fetches.count; i++)
        PUSH(context->arena, names, program->fetches.items[i].name);
    model.nodes = paddle_nodes(program, variables_of(program, names));
    Scope *scope = scope_create(reading->builder, NULL);
    declare_inputs(&model, scope);
    Values outputs = paddle_import_body(&model, &model.nodes.body, scope);
    SourceGraph graph = graph_of(&model, &model.nodes.body);
    source_import_state(reading, &graph, scope);
    reading_finish(reading, outputs.items, names.items, names.count);
}

IMPORT_TABLES(paddle_imports, paddle_control_imports, paddle_detection_imports,
              paddle_detection_suppression_imports, paddle_elementwise_imports,
              paddle_indexing_imports, paddle_matrix_imports, paddle_movement_imports,
              paddle_movement_creation_imports, paddle_movement_slices_imports,
              paddle_normalization_imports, paddle_quantization_imports, paddle_recurrent_imports,
              paddle_reduction_imports, paddle_sampling_imports, paddle_window_imports);

const Format paddle_format = {.name = "paddle",
                              .title = "PaddlePaddle",
                              .endings = ".pdmodel",
                              .detect = detect,
                              .read = read_model,
                              .operators = paddle_imports};
