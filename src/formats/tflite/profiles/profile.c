// Judging nodes and whole models by a profile's rules.
#include "formats/tflite/profiles/profile.h"

#include "passes/legalize/legalize.h"
#include "passes/legalize/obstacles.h"

const char *const tflite_profile_names[] = {"gpu", "micro", "ethos-u", NULL};
static const Profile *const profiles[] = {&tflite_gpu_profile, &tflite_micro_profile,
                                          &tflite_ethos_profile};

enum { BUILTIN_CODE_LIMIT = 256 };

typedef struct {
    Hardware hardware; // first, so that a target leads here
    const Profile *profile;
    const Target *plain;
    const ProfileRow *rows[BUILTIN_CODE_LIMIT];
} Judge;

static const Judge *judge_of(const Target *target) {
    return (const Judge *)target->hardware;
}

static const ProfileRow *row_of(const Judge *judge, int code) {
    return code >= 0 && code < BUILTIN_CODE_LIMIT ? judge->rows[code] : NULL;
}

bool tflite_is_for_gpu(const Target *target) {
    return target->hardware && judge_of(target)->profile->is_gpu;
}

bool tflite_has_builtin(const Target *target, Builtin builtin) {
    return !target->hardware || row_of(judge_of(target), builtin);
}

const TfliteTensor *tflite_main_operand(const TfliteOperator *operation) {
    switch (operation->builtin) {
    case BUILTIN_TRANSPOSE_CONV:
        return tflite_input(operation, 2);
    case BUILTIN_FILL:
    case BUILTIN_SELECT_V2:
    case BUILTIN_SPLIT:
        return tflite_input(operation, 1);
    default:
        return tflite_input(operation, 0);
    }
}

Verdict tflite_verdict_on_tensor(const TfliteTensor *tensor, unsigned elements) {
    return verdict_on_element(&(Value){.type = tensor->type}, elements);
}

Axes tflite_reduced_axes(const TfliteOperator *operation) {
    const Tensor *list = tflite_input(operation, 1)->data;
    Axes axes = 0;
    for (int64_t i = 0; i < tensor_count(list); i++)
        axes |= AXIS(tensor_integer(list, i));
    return axes;
}

Axes tflite_strided_axes(const TfliteOperator *operation) {
    const Tensor *steps = tflite_input(operation, 3)->data;
    Axes axes = 0;
    for (int axis = 0; axis < tensor_count(steps); axis++)
        axes |= tensor_integer(steps, axis) != 1 ? AXIS(axis) : 0;
    return axes;
}

Verdict tflite_check_forwards(const TfliteOperator *operation) {
    const Tensor *steps = tflite_input(operation, 3)->data;
    for (int axis = 0; axis < tensor_count(steps); axis++)
        if (tensor_integer(steps, axis) < 0)
            return REFUSED(GAP_OTHER, "not backwards", substitute_reversal_by_slices);
    return SUPPORTED;
}

static int highest_rank(TfliteTensors tensors) {
    int rank = 0;
    for (size_t i = 0; i < tensors.count; i++)
        rank = tensors.items[i] ? MAXIMUM(rank, tflite_rank(tensors.items[i])) : rank;
    return rank;
}

static Verdict judge_elements(const Profile *profile, const ProfileRow *row,
                              const TfliteTensor *x) {
    if (x->type.quantization)
        return tflite_verdict_on_tensor(x, row->quantized);
    bool is_to_be_quantized = profile->needs_integers && row->quantized & INT8S;
    return tflite_verdict_on_tensor(x, row->elements | (is_to_be_quantized ? FLOATS : 0));
}

static Verdict judge_operator(const Judge *judge, const TfliteOperator *operation) {
    const Profile *profile = judge->profile;
    int code = operation->builtin;
    const ProfileRow *row = row_of(judge, code);
    if (!row)
        return REFUSED(GAP_OPERATOR);
    // Ranks come before elements, whose Casts would have the same rank.
    if (MAXIMUM(highest_rank(operation->inputs), highest_rank(operation->outputs)) >
        profile->most_rank) {
        Verdict verdict = REFUSED(GAP_RANK, .rank = profile->most_rank);
        verdict.substitute = code == BUILTIN_GATHER ? substitute_gather_along_width : NULL;
        return verdict;
    }
    Verdict verdict = profile->check ? profile->check(operation) : SUPPORTED;
    if (verdict.gap == GAP_NONE)
        verdict = judge_elements(profile, row, tflite_main_operand(operation));
    if (verdict.gap == GAP_NONE && row->substitute)
        return REFUSED(GAP_OPERATOR, .substitute = row->substitute);
    if (verdict.gap == GAP_NONE && row->check)
        verdict = row->check(operation);
    if (verdict.gap == GAP_NONE && row->most_version &&
        tflite_operator_version(operation) > row->most_version)
        return REFUSED(GAP_QUANTIZATION); // which is what the later versions add
    return verdict;
}

// The value without a producer or uses, so that the writer looks at nothing but one node.
static Value *stand_in(Arena *arena, const Value *value) {
    Value *copy = COPY_ARRAY(arena, Value, value, 1);
    copy->producer = NULL;
    copy->uses = NULL;
    return copy;
}

static Verdict judge_on_trial(const Target *target, const Node *node) {
    Context *context = node_output(node)->graph->context;
    Arena *arena = arena_create(context);
    Node trial = *node;
    trial.inputs = COPY_ARRAY(arena, Use, node->inputs, node->input_count);
    trial.outputs = NEW_ARRAY(arena, Value *, node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        bool repeats = i > 0 && node_input(node, i) == node_input(node, i - 1);
        if (node_input(node, i))
            trial.inputs[i].value =
                repeats ? trial.inputs[i - 1].value : stand_in(arena, node_input(node, i));
    }
    for (int i = 0; i < node->output_count; i++)
        trial.outputs[i] = stand_in(arena, node->outputs[i]);

    Writer *writer = tflite_open_model(arena, target);
    export_node(writer, &trial);
    const TfliteSubgraph *written = tflite_file(writer)->subgraph;
    Verdict verdict = SUPPORTED;
    for (size_t i = 0; i < written->operators.count && verdict.gap == GAP_NONE; i++)
        verdict = judge_operator(judge_of(target), written->operators.items[i]);
    arena_destroy(arena);
    return verdict;
}

static bool is_widened(const Value *value) {
    StoredWeights stored;
    return value && tflite_stored_weights(value, &stored) && stored.is_widened;
}

// Hardware takes what a DEQUANTIZE makes of a constant for a computed tensor, if at all.
static bool is_unwanted(const Profile *profile, const Node *node, int index) {
    const Value *operand = node_input(node, index);
    bool is_half_weights =
        index == 1 && operator_has(node->op, WEIGHTED) && value_made_by(operand, OP_CAST);
    return is_widened(operand) && !(profile->takes_half_weights && is_half_weights);
}

static bool has_unwanted_widening(const Profile *profile, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (is_unwanted(profile, node, i))
            return true;
    return false;
}

// Widens only those operands, so that a layer's bias doesn't take its float16 weights with it.
static Value *widen_weights(Builder *builder, Node *node, const Verdict *verdict) {
    const Profile *profile = judge_of(verdict->target)->profile;
    if (operator_has(node->op, WEIGHTED) && is_unwanted(profile, node, 1))
        notice(builder->context,
               "the profile doesn't take some weights as they were stored, so those are float32%s",
               value_made_by(node_input(node, 1), OP_CAST)
                   ? ""
                   : "; --dequantize --quantize int8 gives a smaller model");
    NodeSpec spec = node_spec(node);
    for (int i = 0; i < node->input_count; i++)
        if (is_unwanted(profile, node, i))
            spec.inputs[i] = build_folded(builder, spec.inputs[i]);
    return build_node(builder, &spec);
}

// A runtime takes a tensor of no bytes for one whose size is still to be found.
static bool has_empty_value(const Node *node) {
    Context *context = node_output(node)->graph->context;
    bool is_empty = false;
    FOR_EACH_VALUE (value, node)
        is_empty |= dim_is(shape_count(context, value_shape(value)), 0);
    return is_empty;
}

static Verdict supports(const Target *target, const Node *node) {
    const Judge *judge = judge_of(target);
    if (judge->profile->is_gpu && tflite_is_token_lookup(node))
        return tflite_check_token_lookup(node);
    Verdict verdict = judge->plain->supports(target, node);
    if (verdict.gap == GAP_NEGATIVE_INDEX)
        verdict.substitute = substitute_wrap_in_float;
    if (verdict.gap != GAP_NONE || is_widened(node_output(node)))
        return verdict;
    if (!node_is_static(node))
        return REFUSED(GAP_FREE_SIZE, "its sizes depend on the data");
    if (has_empty_value(node))
        return REFUSED(GAP_OTHER, "not on an empty tensor");
    const Quantization *made = node_output(node)->type.quantization;
    if (made && made->block_size)
        return REFUSED(GAP_OTHER, "not with a scale for each block");
    if (node->graphs[0])
        return judge->profile->takes_subgraphs ? SUPPORTED : REFUSED(GAP_OPERATOR);
    if (has_unwanted_widening(judge->profile, node))
        return REFUSED(GAP_OTHER, "not with weights that must be widened", widen_weights);
    return judge_on_trial(target, node);
}

static bool has_floats(TfliteTensors tensors) {
    for (size_t i = 0; i < tensors.count; i++)
        if (tensors.items[i] && element_is_float(tensors.items[i]->type.element))
            return true;
    return false;
}

static void judge_interface_value(const Profile *profile, const Value *value, const char *name,
                                  Obstacles *obstacles) {
    Context *context = value->graph->context;
    if (value_rank(value) > profile->most_rank)
        obstacles_add(context, obstacles,
                      string_format(context->arena, "an input or output has more than %d axes",
                                    profile->most_rank),
                      NULL, name);
}

// An input's free size would make every node an obstacle, so it is reported alone.
static bool find_free_inputs(const Graph *graph, Obstacles *obstacles) {
    size_t before = obstacles->list.count;
    FOR_EACH (Value *, input, graph->inputs)
        if (!shape_is_known(value_shape(input)))
            obstacles_add(graph->context, obstacles, "an input has free sizes", "--shape",
                          input->name);
    return obstacles->list.count > before;
}

static bool is_edge_conversion(const Node *node) {
    return (node->op == OP_QUANTIZE && value_is_input(node_input(node, 0))) ||
           (node->op == OP_DEQUANTIZE && value_is_output(node_output(node)));
}

static bool computes_in_float(const Node *node) {
    FOR_EACH_OPERAND (operand, node)
        if (element_is_float(operand->type.element))
            return true;
    return element_is_float(node_output(node)->type.element);
}

static void find_floats(const Graph *graph, Obstacles *obstacles) {
    bool is_quantized = false;
    FOR_EACH_NODE (node, graph)
        is_quantized |= node_output(node)->type.quantization != NULL;
    FOR_EACH_NODE (node, graph) {
        if (!computes_in_float(node))
            continue;
        if (!is_quantized)
            obstacles_add(graph->context, obstacles, "the model computes in float",
                          "--quantize int8 --calibrate DATA", node_name(node));
        else if (is_edge_conversion(node))
            obstacles_add(graph->context, obstacles, "an input or output is float",
                          "--io-type int8", node_name(node));
        else
            obstacles_add(graph->context, obstacles,
                          "these layers have no integer form that it takes, or were kept in float",
                          NULL, node_name(node));
    }
}

// They only copy bytes, and are written only for hardware that has them.
static bool handles_variable(Builtin builtin) {
    return builtin == BUILTIN_CALL_ONCE || builtin == BUILTIN_VAR_HANDLE ||
           builtin == BUILTIN_READ_VARIABLE || builtin == BUILTIN_ASSIGN_VARIABLE;
}

// Goes over the operators of the model as the writer makes them, with their neighbours fused.
static int judge_written(const Target *target, const Graph *graph, Obstacles *obstacles) {
    Context *context = graph->context;
    const Judge *judge = judge_of(target);
    Arena *arena = arena_create(context);
    Writer *writer = tflite_open_model(arena, target);
    tflite_lower(writer, graph);
    tflite_close_subgraph(writer);
    tflite_add_initializer(writer);
    const TfliteModel *model = tflite_file(writer)->model;
    int count = 0;
    FOR_EACH (const TfliteSubgraph *, subgraph, model->subgraphs) {
        for (size_t j = 0; j < subgraph->operators.count; j++, count++) {
            const TfliteOperator *operation = subgraph->operators.items[j];
            if (handles_variable(operation->builtin))
                continue;
            if (judge->profile->is_gpu && tflite_looks_up_tokens(operation)) {
                notice(context,
                       "the lookup '%s' runs first, on the CPU, so allow that beside the GPU",
                       operation->layer ? operation->layer : "");
                count--;
                continue;
            }
            Verdict verdict = judge_operator(judge, operation);
            if (judge->profile->needs_integers &&
                (has_floats(operation->inputs) || has_floats(operation->outputs)))
                verdict = REFUSED(GAP_OTHER, "not for float");
            if (verdict.gap != GAP_NONE)
                obstacles_add(
                    context, obstacles,
                    verdict_text(context, tflite_builtin(operation->builtin)->name, &verdict), NULL,
                    operation->layer ? operation->layer : "");
        }
    }
    arena_destroy(arena);
    return count;
}

static int certify(const Target *target, Graph *graph, Obstacles *obstacles) {
    const Profile *profile = judge_of(target)->profile;
    if (find_free_inputs(graph, obstacles))
        return 0;
    FOR_EACH (Value *, input, graph->inputs)
        judge_interface_value(profile, input, input->name, obstacles);
    for (int i = 0; i < graph_output_count(graph); i++)
        judge_interface_value(profile, graph_output(graph, i), graph->output_names.items[i],
                              obstacles);
    if (profile->needs_integers)
        find_floats(graph, obstacles);
    graph_find_obstacles(graph, target, obstacles);
    return obstacles->list.count ? 0 : judge_written(target, graph, obstacles);
}

// TFLite spells Atan with ATAN2, which no hardware has and which decomposes into Atan.
static const SubstituteRow *substitutes_for_hardware(Arena *arena, const SubstituteRow *plain,
                                                     bool keeps_loops) {
    static const SubstituteRow loops[] = {{OP_RNN, substitute_recurrence_by_loop},
                                          {OP_GRU, substitute_recurrence_by_loop},
                                          {OP_LSTM, substitute_recurrence_by_loop}};
    VECTOR(SubstituteRow) rows = {0};
    PUSH_ALL(arena, rows, loops, keeps_loops ? COUNT_OF(loops) : 0);
    do
        if (plain->substitute != substitute_atan_by_atan2)
            PUSH(arena, rows, *plain);
    while (plain++->substitute);
    return rows.items;
}

const Target *tflite_profiled_target(Context *context, const Options *options) {
    const Target *plain = tflite_target(context, options);
    int choice = option_choice(context, options, "profile", tflite_profile_names, -1);
    if (choice < 0)
        return plain;
    const Profile *profile = profiles[choice];
    Judge *judge = NEW(context->arena, Judge);
    judge->hardware = (Hardware){tflite_profile_names[choice], profile->title,
                                 profile->needs_integers, certify, profile->is_gpu};
    judge->profile = profile;
    judge->plain = plain;
    for (const ProfileRow *row = profile->rows; row->elements || row->quantized; row++)
        judge->rows[row->builtin] = row;
    Target *target = COPY_ARRAY(context->arena, Target, plain, 1);
    target->name = profile->title;
    target->supports = supports;
    target->has_slow_integer_kernels = false;
    target->hardware = &judge->hardware;
    // Nothing inside a loop is calibrated, so there it would stay float.
    const char *mode = option_text(options, "quantize");
    bool wants_integers = string_equal(mode, "int8") || string_equal(mode, "int16");
    target->substitutes = substitutes_for_hardware(context->arena, plain->substitutes,
                                                   profile->prefers_loops && !wants_integers);
    target->fusions[1] = profile->fusions;
    return target;
}
