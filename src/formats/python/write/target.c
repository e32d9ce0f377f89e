// The three frameworks as targets. Which emitter writes a node, and the checks that all share.
#include "formats/python/write/script.h"

static Emitter *const emitters[OP_COUNT] = {
    [OP_CONV] = python_conv,
    [OP_CONV_TRANSPOSE] = python_conv_transpose,
    [OP_DENSE] = python_dense,
    [OP_POOL] = python_pool,
    [OP_RESIZE] = python_resize,
    [OP_BATCH_NORM] = python_batch_norm,
    [OP_LAYER_NORM] = python_layer_norm,
    [OP_GROUP_NORM] = python_group_norm,
    [OP_PRELU] = python_prelu,
    [OP_DROPOUT] = python_dropout,
    [OP_SLICE] = python_slice,
    [OP_PAD] = python_pad,
    [OP_TILE] = python_tile,
    [OP_SIZES] = python_sizes,
    [OP_READ_SIZES] = python_read_sizes,
    [OP_RNN] = python_recurrent,
    [OP_GRU] = python_recurrent,
    [OP_LSTM] = python_recurrent,
    [OP_IF] = python_if,
    [OP_LOOP] = python_loop,
    [OP_FAIL] = python_fail,
};

// Every framework holds more types than it computes with.
static unsigned usable_elements(const Script *script, const Node *node) {
    unsigned elements = ELEMENT_BIT(ELEMENT_FLOAT32) | ELEMENT_BIT(ELEMENT_INT32) |
                        ELEMENT_BIT(ELEMENT_INT64) | ELEMENT_BIT(ELEMENT_BOOL);
    if (node->op == OP_CAST || node->op == OP_REINTERPRET || node->op == OP_IDENTITY ||
        node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || operator_has(node->op, OPAQUE))
        return ~(ELEMENT_BIT(ELEMENT_INT4) | ELEMENT_BIT(ELEMENT_UINT4));
    // Keras's operators bring float64 down to float32 by themselves, and ready-made layers do.
    static const bool takes_float64[OP_COUNT] = {[OP_SLICE] = true,
                                                 [OP_PAD] = true,
                                                 [OP_TILE] = true,
                                                 [OP_DENSE] = true,
                                                 [OP_DROPOUT] = true};
    bool is_wide =
        script->framework != KERAS && (!emitters[node->op] || takes_float64[node->op] ||
                                       (node->op == OP_CONV && script->framework == PYTORCH));
    return elements | (is_wide ? ELEMENT_BIT(ELEMENT_FLOAT64) : 0);
}

// TensorFlow's kernels are compiled for each rank up to a limit. Keras runs on them.
static int most_tensorflow_rank(const Node *node) {
    static const int limits[OP_COUNT] = {
        [OP_EXPAND] = 5,    [OP_PAD] = 6,    [OP_TILE] = 7,   [OP_SLICE] = 8,
        [OP_TRANSPOSE] = 8, [OP_MATMUL] = 7, [OP_SOFTMAX] = 5};
    bool broadcasts = false;
    for (int i = 0; operator_has(node->op, ELEMENTWISE) && i < node->input_count; i++)
        broadcasts |=
            value_rank(node_input(node, i)) &&
            !shape_equal(value_shape(node_input(node, i)), value_shape(node_output(node)));
    return broadcasts ? 5 : limits[node->op] ? limits[node->op] : MAX_RANK;
}

static Verdict emit(Script *script, const Node *node) {
    return (emitters[node->op] ? emitters[node->op] : python_from_template)(script, node);
}

Script script_create(Framework framework, Arena *arena) {
    Text text = {.arena = arena};
    Namer names = namer_create(arena);
    names.is_reserved = python_is_reserved;
    names.user = arena;
    return (Script){.framework = framework,
                    .context = arena_context(arena),
                    .arena = arena,
                    .members = text,
                    .builds = text,
                    .body = text,
                    .resets = text,
                    .depth = 2,
                    .local_names = names,
                    .member_names = names,
                    .stored = {arena},
                    .layers = {arena}};
}

typedef struct {
    Framework framework;
    Arena *trials; // emptied for each node that is tried
    ExportRow rows[OP_COUNT + 1];
    const ExportRow *tables[2];
} Settings;

Framework python_framework(const Target *target) {
    return ((const Settings *)target->settings)->framework;
}

static Verdict check_on_trial(const Target *target, const Node *node) {
    const Settings *settings = target->settings;
    arena_reset(settings->trials);
    Script trial = script_create(settings->framework, settings->trials), *script = &trial;
    trial.is_trial = true;
    if (node_is_quantized(node) && node->op != OP_REINTERPRET && node->op != OP_IDENTITY)
        return REFUSED(GAP_QUANTIZATION);
    unsigned elements = usable_elements(script, node);
    FOR_EACH_VALUE (value, node) {
        Verdict verdict = verdict_on_element(value, elements);
        if (verdict.gap != GAP_NONE)
            return verdict;
    }
    if (script->framework != PYTORCH && node_highest_rank(node) > most_tensorflow_rank(node))
        return REFUSED(GAP_RANK, .rank = most_tensorflow_rank(node));
    return emit(script, node);
}

static void *write_statements(Writer *writer, const Node *node) {
    REQUIRE(writer->context, emit(writer->file, node).gap == GAP_NONE,
            "this form of %s can't be written", operators[node->op].name);
    return NULL;
}

static void note_sizes(Writer *writer, const Value *value) {
    if (!shape_is_known(value_shape(value)))
        sizes_note_shape(writer, python_variable(writer->file, value), value_shape(value));
}

static void write_node(Writer *writer, const Node *node) {
    export_node(writer, node);
    FOR_EACH_RESULT (result, node)
        note_sizes(writer, result);
}

void python_nodes(Script *script, const Graph *graph) {
    sizes_open_scope(script->writer, &python_size_steps);
    FOR_EACH (Value *, input, graph->inputs)
        note_sizes(script->writer, input);
    export_nodes(script->writer, graph, write_node);
    sizes_close_scope(script->writer);
}

static bool has_operator(Framework framework, Operator op) {
    if (emitters[op] == python_recurrent || op == OP_GROUP_NORM)
        return framework != TENSORFLOW;
    return emitters[op] || python_has_template(framework, op);
}

// The emitters and templates serve all three frameworks, so each one's rows are made from them.
const Target *python_target_create(Context *context, Framework framework, const char *name) {
    Settings *settings = NEW(context->arena, Settings);
    *settings = (Settings){framework, arena_create(context), .tables = {settings->rows}};
    ExportRow *row = settings->rows;
    for (Operator op = 0; op < OP_COUNT; op++)
        if (has_operator(framework, op))
            *row++ = (ExportRow){op, .write = write_statements, .check = check_on_trial};
    Target target = {.name = name,
                     .channels_last = framework != PYTORCH,
                     .is_trainable = true,
                     .computes_float64 = framework != KERAS,
                     .quantized_form = QUANTIZED_NEVER,
                     .keeps_state = target_keeps_any_state,
                     .settings = settings};
    return export_target(context, &target, &(Dialect){settings->tables});
}
