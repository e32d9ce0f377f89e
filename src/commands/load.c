#include "commands/load.h"

#include "commands/flags.h"
#include "formats/archive.h"
#include "formats/registry.h"
#include "import/definition.h"
#include "import/detection.h"
#include "import/state.h"
#include "passes/interface/interface.h"
#include "passes/state.h"

#include <ctype.h>
#include <string.h>

const char *split_name(Context *context, const char *text, const char **rest) {
    const char *equals = strrchr(text, '=');
    *rest = equals ? equals + 1 : text;
    return equals ? string_format(context->arena, "%.*s", (int)(equals - text), text) : NULL;
}

Strings split_list(Context *context, const char *list) {
    Text bare = {.arena = context->arena};
    for (; *list; list++)
        if (!strchr("[]() \t", *list))
            text_append_bytes(&bare, list, 1);
    return string_split(context->arena, text_string(&bare), ',');
}

static ShapeRequest parse_shape(Context *context, const char *text) {
    const char *list;
    ShapeRequest request = {split_name(context, text, &list)};
    Strings words = split_list(context, list);
    if (words.count > MAX_RANK)
        fail_usage(context, "--shape %s has more than the %d axes that a tensor may have", text,
                   MAX_RANK);
    FOR_EACH (const char *, word, words) {
        int64_t size;
        if (string_to_integer(word, &size) && size >= 0)
            shape_append(context, &request.shape, dim_of(size));
        else if (string_equal(word, "-1") || string_equal(word, "?") || string_equal(word, "None"))
            shape_append(context, &request.shape, dim_fresh(context, "size", ANY_SIZE));
        else if (isalpha((unsigned char)*word) || *word == '_')
            shape_append(context, &request.shape, dim_symbol(context, word));
        else
            fail_usage(context,
                       "--shape takes sizes or words between commas, as in x=batch,3,224,224, "
                       "but has '%s'",
                       word);
    }
    return request;
}

static NamedTensor parse_constant(Context *context, const char *text) {
    const char *list, *name = split_name(context, text, &list);
    Strings words = split_list(context, list);
    if (!name || !words.count)
        fail_usage(context, "--set takes NAME=VALUE, not '%s'", text);
    double *reals = NEW_ARRAY(context->arena, double, words.count);
    for (size_t i = 0; i < words.count; i++) {
        bool truth;
        if (string_to_truth(words.items[i], &truth))
            reals[i] = truth;
        else if (!string_to_real(words.items[i], &reals[i]))
            fail_usage(context, "--set takes numbers, true or false, not '%s'", words.items[i]);
    }
    return (NamedTensor){name,
                         tensor_borrow(context, ELEMENT_FLOAT64, words.count > 1,
                                       &(int64_t){(int64_t)words.count},
                                       (Bytes){(uint8_t *)reals, words.count * sizeof *reals})};
}

static void parse_state(Reading *reading) {
    static const char *const modes[] = {"keep", "explicit", "reset", NULL};
    Context *context = reading->context;
    reading->state_mode = (StateMode)option_choice(context, reading->options, "state", modes, 0);
    Strings pairs = option_texts(context, reading->options, "carry");
    FOR_EACH (const char *, pair, pairs) {
        const char *output, *input = split_name(context, pair, &output);
        Carry carry = input ? (Carry){input, output} : (Carry){output};
        if (!*carry.input || !*output)
            fail_usage(context, "--carry takes INPUT=OUTPUT or INPUT, not '%s'", pair);
        if (reading_carry(reading, carry.input))
            fail_usage(context, "--carry names the input '%s' twice", carry.input);
        FOR_EACH_ITEM (const NamedTensor, constant, reading->fixed)
            if (string_equal(constant->name, carry.input))
                fail_usage(context, "'%s' can't have both --set and --carry", carry.input);
        PUSH(context->arena, reading->carries, carry);
        if (carry.output && reading->outputs.count)
            PUSH(context->arena, reading->outputs, carry.output);
    }
}

// A definition gets none of the model's flags, so it can't use one itself.
static Graph *read_definition(const Reading *user, const char *path, const Reading *hooks) {
    Options options = {.added_rows = user->options->added_rows};
    Reading *reading = load_prepare(user->context, &options, path, NULL);
    reading->shape_of_input = hooks->shape_of_input;
    reading->use = hooks->use;
    return load_graph(reading);
}

// A path is likelier than a name to hold another '='.
static void parse_definitions(Reading *reading) {
    Context *context = reading->context;
    Strings pairs = option_texts(context, reading->options, "define");
    FOR_EACH (const char *, pair, pairs) {
        const char *equals = strchr(pair, '=');
        if (!equals || equals == pair || !equals[1])
            fail_usage(context, "--define takes NAME=FILE, not '%s'", pair);
        const char *name = string_format(context->arena, "%.*s", (int)(equals - pair), pair);
        PUSH(context->arena, reading->definitions,
             definition_create(context, name, equals + 1, read_definition));
    }
}

Reading *load_prepare(Context *context, const Options *options, const char *path,
                      const Format *format) {
    Reading *reading = NEW(context->arena, Reading);
    *reading = (Reading){.context = context,
                         .options = options,
                         .weights = option_text(options, "weights"),
                         .inputs = option_texts(context, options, "input"),
                         .outputs = option_texts(context, options, "output"),
                         .signature = option_text(options, "signature")};
    Strings shapes = option_texts(context, options, "shape");
    for (size_t i = 0; i < shapes.count; i++) {
        ShapeRequest request = parse_shape(context, shapes.items[i]);
        if (!request.name && reading->inputs.count == 1)
            request.name = reading->inputs.items[0];
        PUSH(context->arena, reading->shapes, request);
    }
    Strings constants = option_texts(context, options, "set");
    for (size_t i = 0; i < constants.count; i++)
        PUSH(context->arena, reading->fixed, parse_constant(context, constants.items[i]));
    parse_state(reading);
    parse_definitions(reading);
    if (!format && option_text(options, "from"))
        format = format_reader_named(context, option_text(options, "from"));

    if (reading->weights)
        archive_reach(context, reading->weights);
    reading->path = archive_resolve(context, path_trimmed(context, path), format);
    if (!folder_exists(context, reading->path)) {
        format_refuse_prefix(context, reading->path);
        reading->content = file_map(context, reading->path);
    }
    Location location = context->location;
    context->location = (Location){reading->path};
    REQUIRE(context, reading->content.size || !reading->content.data,
            "the file is empty; export or download it again");
    format = format ? format : format_detect(context, reading->path, reading->content);
    reading->format = format;
    reading->format_name = format->name;
    reading->format_title = format->title;
    reading->operators = format->operators;
    context->location = location;
    return reading;
}

Reading *load_for_command(Command *command) {
    Context *context = command->context;
    command->request = request_parse(context, command->options, NULL);
    Reading *reading = load_prepare(context, command->options, command->model, NULL);
    flags_check_formats(context, command->options, reading->format->read_settings, NULL);
    return reading;
}

Graph *load_graph(Reading *reading) {
    Context *context = reading->context;
    Location location = context->location;
    context->location = (Location){reading->path};
    reading_start(reading);
    reading->format->read(reading);
    int most_detections = detection_limit(context, reading->options);
    if (most_detections)
        graph_limit_detections(reading->builder->graph, most_detections);
    if (!reading->is_one_of_all)
        graphs_settle_state(&reading->builder->graph, 1);
    context->location = location;
    return reading->builder->graph;
}

Graph *load_graph_as_called(Reading *reading) {
    Graph *graph = load_graph(reading);
    graph->state.count = graph_kept_state_count(graph);
    return graph;
}

static void load_signature(void *reading) {
    load_graph(reading);
}

void work_on_signature(const Reading *reading, void (*work)(void *), void *argument) {
    Context *context = reading->context;
    if (attempt(context, work, argument))
        return;
    if (!reading->is_one_of_all || reading->signatures.count < 2 ||
        reading->format->has_joint_signatures)
        fail_again(context);
    fail_adding(
        context,
        string_format(
            context->arena, "\nThat is in the signature '%s'. --signature takes one alone, of: %s",
            reading->signature,
            string_join(context->arena, reading->signatures.items, reading->signatures.count)));
}

// A cut is made in one signature.
Readings load_signatures(Reading *first, bool takes_several) {
    Context *context = first->context;
    first->is_one_of_all =
        takes_several && !first->signature && !first->inputs.count && !first->outputs.count;
    Readings readings = {0};
    PUSH(context->arena, readings, first);
    work_on_signature(first, load_signature, first);
    if (!first->is_one_of_all)
        return readings;
    FOR_EACH (const char *, key, first->signatures) {
        if (string_equal(key, first->signature))
            continue;
        Reading *other = load_prepare(context, first->options, first->path, first->format);
        other->signature = key;
        other->is_one_of_all = true;
        work_on_signature(other, load_signature, other);
        PUSH(context->arena, readings, other);
    }
    Location location = context->location;
    context->location = (Location){first->path};
    readings_check_flags(readings.items, readings.count);
    Graph **graphs = NEW_ARRAY(context->arena, Graph *, readings.count);
    for (size_t i = 0; i < readings.count; i++)
        graphs[i] = readings.items[i]->builder->graph;
    graphs_settle_state(graphs, readings.count);
    for (size_t i = 0; i < readings.count; i++) {
        REQUIRE(context, graph_output_count(graphs[i]),
                "%s gives no output, and changes nothing that one depends on",
                readings.count > 1 ? string_format(context->arena, "the signature '%s'",
                                                   readings.items[i]->signature)
                                   : "the model");
        readings.items[i]->builder->graph = graphs[i];
    }
    first->is_one_of_all = readings.count > 1;
    context->location = location;
    return readings;
}
