// From the tree of layers to one list of calls.
//
// Nested models and wrappers dissolve here, into the calls of their parts and a node or two around
// them. So one walk sees every layer, and a flag can name any tensor: `outer/inner`, with `@N` for
// a shared layer's later calls and `:N` for a call's later outputs.
#include "import/keras/model.h"

#include <ctype.h>

enum { MOST_NODES = 1 << 20, MOST_NESTING = 64 };

// A call that has yet to become nodes.
typedef struct {
    Layer *layer;
    const char *name;
    Argument positional, keywords;
    Strings outputs;
    bool is_training, keeps_time_order;
    int depth;
} Site;

static void expand(Keras *keras, Site site);

static Strings one_name(Arena *arena, const char *name) {
    Strings names = {0};
    PUSH(arena, names, name);
    return names;
}

static Argument list_of_tensors(Arena *arena, Strings names) {
    Argument list = {ARGUMENT_LIST};
    for (size_t i = 0; i < names.count; i++)
        PUSH(arena, list.items, argument_of_tensor(names.items[i]));
    return list;
}

static void append_names(Arena *arena, Strings *names, const Argument *argument) {
    Arguments tensors = argument_tensors(arena, argument);
    for (size_t i = 0; i < tensors.count; i++)
        PUSH(arena, *names, tensors.items[i]->text);
}

static SourceAttribute attribute_of(Arena *arena, const Argument *argument) {
    SourceAttribute attribute = {argument->key, SOURCE_OTHER, .other = argument};
    if (argument->kind == ARGUMENT_DICTIONARY)
        return attribute;
    Arguments leaves = argument_leaves(arena, argument);
    int64_t *integers = NEW_ARRAY(arena, int64_t, leaves.count);
    double *reals = NEW_ARRAY(arena, double, leaves.count);
    bool has_fraction = false;
    for (size_t i = 0; i < leaves.count; i++) {
        const Argument *leaf = leaves.items[i];
        if (leaves.count == 1 && leaf->kind == ARGUMENT_STRING)
            return (SourceAttribute){argument->key, SOURCE_STRINGS, 1, .strings = &leaf->text,
                                     .other = argument};
        if (!argument_is_number(leaf))
            return attribute;
        has_fraction |= leaf->kind == ARGUMENT_REAL;
        integers[i] = leaf->integer;
        reals[i] = leaf->real;
    }
    return (SourceAttribute){argument->key, SOURCE_NUMBERS,
                             leaves.count,  has_fraction ? NULL : integers,
                             reals,         .other = argument};
}

// The keywords of the call take the place of settings with the same name.
static void add_node(Keras *keras, const Site *site, const char *operation,
                     const Argument *config) {
    Arena *arena = keras->context->arena;
    REQUIRE(keras->context, keras->nodes.count < MOST_NODES, "the model has too many layers");
    Call *call = NEW(arena, Call);
    *call = (Call){site->layer, site->positional, .is_training = site->is_training,
                   .keeps_time_order = site->keeps_time_order};
    SourceNode node = {site->name, operation, .outputs = site->outputs, .data = call};
    append_names(arena, &node.inputs, &site->positional);
    append_names(arena, &node.inputs, &site->keywords);
    for (size_t i = 0; i < site->keywords.items.count; i++)
        if (site->keywords.items.items[i].kind && site->keywords.items.items[i].key)
            PUSH(arena, node.attributes, attribute_of(arena, &site->keywords.items.items[i]));
    for (size_t i = 0; config && i < config->items.count; i++) {
        const Argument *setting = &config->items.items[i];
        if (setting->kind && !argument_find(&site->keywords, setting->key)->kind)
            PUSH(arena, node.attributes, attribute_of(arena, setting));
    }
    PUSH(arena, keras->nodes, node);
}

// A call of `part` on `inputs`, with `output_count` outputs that are named after it.
static Site site_within(Keras *keras, const Site *outer, Layer *part, const char *name,
                        Strings inputs, size_t output_count) {
    Arena *arena = keras->context->arena;
    Site site = {part, string_format(arena, "%s/%s", outer->name, name),
                 list_of_tensors(arena, inputs), .is_training = outer->is_training,
                 .depth = outer->depth + 1};
    for (size_t i = 0; i < output_count; i++)
        PUSH(arena, site.outputs, i ? string_format(arena, "%s:%zu", site.name, i) : site.name);
    return site;
}

// The node that gives a model's or a wrapper's outputs, from what its parts made.
static void add_closing_node(Keras *keras, Site site, Strings results, const Argument *config) {
    site.positional = list_of_tensors(keras->context->arena, results);
    site.keywords = (Argument){ARGUMENT_NONE};
    add_node(keras, &site, site.layer->operation, config);
}

// The tensors of a call: those given by position, and then those given under one of the names that
// layers have for their inputs.
static Strings operands_of(Keras *keras, const Site *site) {
    static const char *const keywords[] = {"inputs", "sequences", "initial_state"};
    Strings names = {0};
    append_names(keras->context->arena, &names, &site->positional);
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        append_names(keras->context->arena, &names, argument_find(&site->keywords, keywords[i]));
    REQUIRE(keras->context, names.count, "layer '%s' is given no input", site->name);
    return names;
}

static Layer *required_part(Keras *keras, const Site *site, const char *role) {
    Layer *part = keras_part(site->layer, role);
    REQUIRE(keras->context, part, "layer '%s' has no '%s'", site->name, role);
    return part;
}

static void pass_keyword(Keras *keras, const Site *outer, Site *inner, const char *key) {
    argument_set(keras->context->arena, &inner->keywords, key,
                 *argument_find(&outer->keywords, key));
}

// Models.

// How a functional model's tensors are called.
typedef struct {
    Keras *keras;
    const char *prefix;
    Map given; // by their full spelling: the names of the whole model's outputs
} Naming;

static const char *full_spelling(Naming *naming, const Argument *tensor) {
    return string_format(naming->keras->context->arena, "%s%s@%lld:%lld", naming->prefix,
                         tensor->text, (long long)tensor->integer, (long long)tensor->output);
}

static const char *tensor_name(Naming *naming, const Argument *tensor) {
    const char *full = full_spelling(naming, tensor);
    const char *given = map_get(&naming->given, full);
    if (given)
        return given;
    Text name = {.arena = naming->keras->context->arena};
    text_format(&name, "%s%s", naming->prefix, tensor->text);
    if (tensor->integer)
        text_format(&name, "@%lld", (long long)tensor->integer);
    if (tensor->output)
        text_format(&name, ":%lld", (long long)tensor->output);
    return map_get(&naming->keras->output_names.taken, text_string(&name)) ? full
                                                                           : text_string(&name);
}

static Argument with_names(Naming *naming, const Argument *argument) {
    Arena *arena = naming->keras->context->arena;
    Argument copy = argument_copy(arena, argument);
    Arguments tensors = argument_tensors(arena, &copy);
    for (size_t i = 0; i < tensors.count; i++)
        tensors.items[i]->text = tensor_name(naming, tensors.items[i]);
    return copy;
}

static void expand_calls(Naming *naming, const Site *model) {
    Arena *arena = naming->keras->context->arena;
    FOR_EACH (Layer *, part, model->layer->parts) {
        for (size_t number = 0; number < part->invocations.count; number++) {
            const Invocation *invocation = &part->invocations.items[number];
            Site site = {part,
                         string_format(arena, number ? "%s%s@%zu" : "%s%s", naming->prefix,
                                       part->name, number),
                         with_names(naming, &invocation->positional),
                         with_names(naming, &invocation->keywords),
                         .is_training = model->is_training,
                         .depth = model->depth + 1};
            Argument tensor = {ARGUMENT_TENSOR, .text = part->name, .integer = (int64_t)number};
            for (; tensor.output < invocation->output_count; tensor.output++)
                PUSH(arena, site.outputs, tensor_name(naming, &tensor));
            if (site.outputs.count)
                expand(naming->keras, site);
        }
    }
}

static Layer *input_layer(Keras *keras, const Layer *model, const Argument *tensor) {
    for (size_t i = 0; i < model->parts.count; i++)
        if (string_equal(model->parts.items[i]->name, tensor->text) &&
            string_equal(model->parts.items[i]->operation, "InputLayer"))
            return model->parts.items[i];
    fail(keras->context, "input '%s' of model '%s' is no InputLayer", tensor->text, model->name);
}

static void expand_functional(Keras *keras, Site site) {
    Arena *arena = keras->context->arena;
    Naming naming = {keras, string_format(arena, "%s/", site.name), {.arena = arena}};
    Strings operands = operands_of(keras, &site);
    Arguments inputs = argument_tensors(arena, &site.layer->inputs);
    Arguments masks = argument_leaves(arena, argument_find(&site.keywords, "mask"));
    REQUIRE(keras->context, operands.count == inputs.count,
            "model '%s' takes %zu inputs, and is given %zu", site.name, inputs.count,
            operands.count);
    for (size_t i = 0; i < inputs.count; i++) {
        Layer *layer = input_layer(keras, site.layer, inputs.items[i]);
        Site entry =
            site_within(keras, &site, layer, layer->name, one_name(arena, operands.items[i]), 0);
        entry.outputs = one_name(arena, tensor_name(&naming, inputs.items[i]));
        if (i < masks.count)
            argument_set(arena, &entry.keywords, "mask", *masks.items[i]);
        expand(keras, entry);
    }
    expand_calls(&naming, &site);
    Argument outputs = with_names(&naming, &site.layer->outputs);
    Strings results = {0};
    append_names(arena, &results, &outputs);
    add_closing_node(keras, site, results, NULL);
}

// Chains the layers from `first` on, and returns the last one's outputs. The outermost model, which
// has no name, calls its tensors by their layers alone.
static Strings expand_chain(Keras *keras, const Site *model, size_t first, Strings inputs) {
    Arena *arena = keras->context->arena;
    Layers layers = model->layer->parts;
    Map taken = {.arena = arena};
    for (size_t i = first; i < layers.count; i++) {
        Layer *layer = layers.items[i];
        const char *name = map_get(&taken, layer->name)
                               ? string_format(arena, "%s@%zu", layer->name, i)
                               : layer->name;
        map_put(&taken, name, layer);
        size_t output_count = i + 1 == layers.count ? model->outputs.count : 1;
        if (layer->kind == LAYER_FUNCTIONAL)
            output_count = argument_tensors(arena, &layer->outputs).count;
        Site site = site_within(keras, model, layer, name, inputs, MAXIMUM(output_count, 1));
        if (!*model->name) {
            site.name++;
            for (size_t j = 0; j < site.outputs.count; j++)
                site.outputs.items[j]++;
        }
        if (inputs.count > 1) {
            Argument list = site.positional;
            site.positional = (Argument){ARGUMENT_LIST};
            PUSH(arena, site.positional.items, list);
        }
        if (i == first && layer->kind != LAYER_OPERATOR)
            pass_keyword(keras, model, &site, "mask");
        expand(keras, site);
        inputs = site.outputs;
    }
    return inputs;
}

static void expand_sequential(Keras *keras, Site site) {
    add_closing_node(keras, site, expand_chain(keras, &site, 0, operands_of(keras, &site)), NULL);
}

// Wrappers.

static bool has_state(const Layer *layer) {
    bool has = argument_is_true(argument_find(&layer->config, "stateful"), false);
    FOR_EACH (const Layer *, part, layer->parts)
        has = has || has_state(part);
    return has;
}

// The wrapped layer sees time as more of the batch.
static void expand_time_distributed(Keras *keras, Site site) {
    Arena *arena = keras->context->arena;
    Layer *layer = required_part(keras, &site, "layer");
    REQUIRE(keras->context, !has_state(layer),
            "layer '%s' wraps a stateful layer, which is not supported", site.name);
    Strings operands = operands_of(keras, &site);
    Site fold = site_within(keras, &site, site.layer, "steps", operands, operands.count);
    pass_keyword(keras, &site, &fold, "mask");
    argument_set(arena, &fold.keywords, "folds", argument_of_integer(true));
    add_node(keras, &fold, site.layer->operation, NULL);

    Site inner = site_within(keras, &site, layer, "layer", fold.outputs, site.outputs.count);
    expand(keras, inner);
    Strings results = one_name(arena, operands.items[0]);
    PUSH_ALL(arena, results, inner.outputs.items, inner.outputs.count);
    add_closing_node(keras, site, results, &site.layer->config);
}

// Its kernel is stored normalised already.
static void expand_spectral_normalization(Keras *keras, Site site) {
    Site inner = site_within(keras, &site, required_part(keras, &site, "layer"), "layer",
                             operands_of(keras, &site), 1);
    expand(keras, inner);
    add_closing_node(keras, site, inner.outputs, NULL);
}

static size_t state_count(const Layer *layer) {
    size_t count = 0;
    for (size_t i = 0; i < layer->parts.count; i++)
        count += layer->parts.items[i]->original == layer->parts.items[i]
                     ? state_count(layer->parts.items[i])
                     : 0;
    bool is_lstm = string_starts_with(layer->operation, "LSTM") ||
                   string_starts_with(layer->operation, "ConvLSTM") ||
                   string_equal(layer->operation, "CuDNNLSTM");
    return count ? count : 1 + (size_t)is_lstm;
}

// The sequence, and of the initial states, if there are any, the `count` from `first` on.
static Strings with_states(Arena *arena, const char *sequence, Strings operands, size_t first,
                           size_t count) {
    Strings inputs = one_name(arena, sequence);
    for (size_t i = 1 + first; i < 1 + first + count && i < operands.count; i++)
        PUSH(arena, inputs, operands.items[i]);
    return inputs;
}

// The closing node gets both sequences, and then the states.
static void expand_bidirectional(Keras *keras, Site site) {
    Arena *arena = keras->context->arena;
    Strings operands = operands_of(keras, &site);
    Strings results = {0};
    Site halves[2];
    for (size_t i = 0; i < 2; i++) {
        Layer *layer = site.layer->parts.items[i];
        size_t states = state_count(layer);
        bool gives_states = argument_is_true(argument_find(&layer->config, "return_state"), false);
        Strings inputs = with_states(arena, operands.items[0], operands, i * states, states);
        halves[i] =
            site_within(keras, &site, layer, layer->role, inputs, gives_states ? 1 + states : 1);
        // Keras turns the second half's output around, whichever way that half runs.
        bool is_reversed = argument_is_true(argument_find(&layer->config, "go_backwards"), false);
        halves[i].keeps_time_order = i && is_reversed;
        pass_keyword(keras, &site, &halves[i], "mask");
        bool is_early = keras->is_standalone || (keras->version == 2 && keras->minor_version < 2);
        if (!is_early && argument_find(&layer->config, "return_sequences")->kind)
            argument_set(arena, &halves[i].keywords, "zero_output_for_mask",
                         *argument_find(&layer->config, "return_sequences"));
        expand(keras, halves[i]);
        PUSH(arena, results, halves[i].outputs.items[0]);
    }
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 1; j < halves[i].outputs.count; j++)
            PUSH(arena, results, halves[i].outputs.items[j]);
    site.keeps_time_order = halves[1].keeps_time_order;
    add_closing_node(keras, site, results, &site.layer->config);
}

// Each cell of a stack runs over the whole output of the one before.
static void expand_cells(Keras *keras, Site site) {
    Arena *arena = keras->context->arena;
    Layer *stack = required_part(keras, &site, "cell");
    Layers cells =
        string_equal(stack->operation, "StackedRNNCells") ? stack->parts : (Layers){&stack, 1, 1};
    Strings operands = operands_of(keras, &site);
    Strings results = one_name(arena, operands.items[0]);
    for (size_t i = 0; i < cells.count; i++) {
        size_t states = state_count(cells.items[i]);
        Strings inputs = with_states(arena, results.items[0], operands, results.count - 1, states);
        Site run = site_within(keras, &site, cells.items[i], string_format(arena, "cell_%zu", i),
                               inputs, site.outputs.count > 1 ? 1 + states : 1);
        run.keywords = argument_copy(arena, &site.layer->config);
        pass_keyword(keras, &site, &run, "mask");
        if (argument_find(&site.keywords, "zero_output_for_mask")->kind)
            pass_keyword(keras, &site, &run, "zero_output_for_mask");
        run.keeps_time_order = site.keeps_time_order || i + 1 < cells.count;
        if (i + 1 < cells.count)
            argument_set(arena, &run.keywords, "return_sequences", argument_of_integer(true));
        expand(keras, run);
        results.items[0] = run.outputs.items[0];
        for (size_t j = 1; j < run.outputs.count; j++)
            PUSH(arena, results, run.outputs.items[j]);
    }
    add_closing_node(keras, site, results, NULL);
}

// An activation that is a layer becomes a node of its own.
static void expand_plain(Keras *keras, Site site) {
    Layer *layer = site.layer;
    Layer *activation = keras_part(layer, "activation");
    if (!activation) {
        add_node(keras, &site, layer->operation, &layer->config);
        return;
    }
    Strings outputs = site.outputs;
    site.outputs = site_within(keras, &site, layer, "linear", (Strings){0}, 1).outputs;
    add_node(keras, &site, layer->operation, &layer->config);
    Site after = site_within(keras, &site, activation, "activation", site.outputs, 0);
    after.outputs = outputs;
    expand(keras, after);
}

static void expand(Keras *keras, Site site) {
    static const struct {
        const char *operation;
        void (*expand)(Keras *, Site);
    } containers[] = {
        {"Functional", expand_functional},
        {"Sequential", expand_sequential},
        {"Pipeline", expand_sequential},
        {"TimeDistributed", expand_time_distributed},
        {"SpectralNormalization", expand_spectral_normalization},
        {"Bidirectional", expand_bidirectional},
        {"RNN", expand_cells},
    };
    REQUIRE(keras->context, site.depth < MOST_NESTING, "the layers are nested too deeply");
    site.is_training =
        argument_is_true(argument_find(&site.keywords, "training"), site.is_training);
    for (size_t i = 0; i < COUNT_OF(containers); i++)
        if (string_equal(containers[i].operation, site.layer->operation)) {
            containers[i].expand(keras, site);
            return;
        }
    expand_plain(keras, site);
}

// The interface.

// Where `layer`, or the first layer within it, records the shape of its input; None if nowhere.
static const Argument *find_input_shape(const Layer **layer) {
    static const char *const keys[] = {"batch_shape", "batch_input_shape", "build_input_shape"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const Argument *shape = argument_find(&(*layer)->config, keys[i]);
        if (shape->kind)
            return shape;
    }
    if ((*layer)->kind < LAYER_SEQUENTIAL || !(*layer)->parts.count)
        return argument_find(&(*layer)->config, keys[0]);
    *layer = (*layer)->parts.items[0];
    return find_input_shape(layer);
}

static void declare_input(Keras *keras, Scope *scope, const char *name, const Layer *layer,
                          const Argument *otherwise) {
    Context *context = keras->context;
    const Argument *sizes = find_input_shape(&layer);
    if (!sizes->kind && otherwise)
        sizes = otherwise;
    Shape shape = {0};
    for (size_t i = 0; i < sizes->items.count; i++) {
        const Argument *size = &sizes->items.items[i];
        REQUIRE(context, !size->kind || size->kind == ARGUMENT_INTEGER,
                "input '%s' has a malformed shape", name);
        const char *symbol = i ? string_format(context->arena, "%s_%zu", name, i) : "batch";
        shape_append(context, &shape,
                     size->kind ? dim_checked(context, size->integer)
                                : dim_symbol(context, symbol));
    }
    Element element = layer->element;
    const char *type = argument_string(argument_find(&layer->config, "dtype"));
    if (type && !layer->mixed)
        element = element_named(type);
    REQUIRE(context, element, "input '%s' has the type %s, which is not supported", name, type);
    REQUIRE(context,
            !argument_is_true(argument_find(&layer->config, "sparse"), false) &&
                !argument_is_true(argument_find(&layer->config, "ragged"), false),
            "input '%s' is sparse or ragged, which is not supported", name);
    scope_define(scope, name,
                 reading_input(keras->reading, name, element, sizes->kind ? &shape : NULL, NULL));
}

// What Keras calls the input of a Sequential model that begins with `first`.
static const char *implied_input_name(Keras *keras, const Layer *first) {
    Arena *arena = keras->context->arena;
    // In TensorFlow.js, a model takes over the input of the model that it begins with.
    while (keras->is_on_tfjs && first->kind == LAYER_SEQUENTIAL && first->parts.count)
        first = first->parts.items[0];
    Arguments inputs = argument_tensors(arena, &first->inputs);
    if (keras->is_on_tfjs && (inputs.count || string_equal(first->operation, "InputLayer")))
        return inputs.count ? inputs.items[0]->text : first->name;
    if (keras->version >= 2)
        return keras->version == 2 ? string_format(arena, "%s_input", first->name) : "input_layer";
    Text name = {.arena = arena};
    for (const char *letter = first->class_name; *letter; letter++)
        text_format(&name, "%c", tolower((unsigned char)*letter));
    text_append(&name, "_input_1");
    return text_string(&name);
}

static Strings flatten_sequential(Keras *keras, const Site *model, Scope *scope) {
    REQUIRE(keras->context, model->layer->parts.count, "the model has no layers");
    const Layer *first = model->layer->parts.items[0];
    REQUIRE(keras->context, !string_equal(first->operation, "Merge"),
            "layer '%s' merges whole Sequential models, which is not supported", first->name);
    bool is_input = string_equal(first->operation, "InputLayer");
    const char *name = is_input ? first->name : implied_input_name(keras, first);
    declare_input(keras, scope, name, first,
                  argument_find(&model->layer->config, "build_input_shape"));
    return expand_chain(keras, model, is_input, one_name(keras->context->arena, name));
}

static bool is_in_scope(const void *scope, const char *name) {
    return scope_find(scope, name) != NULL;
}

// An output is called by its key in a dictionary of outputs, or else by its layer; with a number
// behind that if the name is taken.
static Strings name_outputs(Naming *naming, const Site *model, const Scope *scope) {
    Keras *keras = naming->keras;
    Arena *arena = keras->context->arena;
    Arguments outputs = argument_tensors(arena, &model->layer->outputs);
    keras->output_names.is_reserved = is_in_scope;
    keras->output_names.user = scope;
    Strings names = {0};
    FOR_EACH (const Argument *, output, outputs) {
        const char *name =
            namer_take(&keras->output_names, output->key ? output->key : output->text);
        PUSH(arena, names, name);
        const char *full = full_spelling(naming, output);
        const char *earlier =
            scope_find(scope, output->text) ? output->text : map_get(&naming->given, full);
        if (earlier) {
            Site copy = {model->layer, name, .outputs = one_name(arena, name)};
            add_closing_node(keras, copy, one_name(arena, earlier), NULL);
        } else {
            map_put(&naming->given, full, name);
        }
    }
    return names;
}

Strings keras_flatten(Keras *keras, Layer *model, Scope *scope) {
    Arena *arena = keras->context->arena;
    Site site = {model, ""};
    if (model->kind == LAYER_SEQUENTIAL) {
        Strings outputs = flatten_sequential(keras, &site, scope);
        for (size_t i = 0; i < outputs.count; i++)
            map_put(&keras->output_names.taken, outputs.items[i], outputs.items[i]);
        return outputs;
    }
    REQUIRE(keras->context, model->kind == LAYER_FUNCTIONAL,
            "the model is a '%s', a Python class, and Python is never run. Export a SavedModel "
            "with model.export() and convert that",
            model->class_name);
    Arguments inputs = argument_tensors(arena, &model->inputs);
    for (size_t i = 0; i < inputs.count; i++)
        declare_input(keras, scope, inputs.items[i]->text,
                      input_layer(keras, model, inputs.items[i]), NULL);
    Naming naming = {keras, "", {.arena = arena}};
    Strings outputs = name_outputs(&naming, &site, scope);
    expand_calls(&naming, &site);
    return outputs;
}
