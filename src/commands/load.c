#include "commands/load.h"

#include "commands/flags.h"
#include "formats/registry.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

// Splits NAME=REST at its last '='. The name is NULL if there is none.
static const char *split_name(Context *context, const char *text, const char **rest) {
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
        reals[i] = strcasecmp(words.items[i], "true") == 0;
        if (reals[i] == 0 && strcasecmp(words.items[i], "false") != 0 &&
            !string_to_real(words.items[i], &reals[i]))
            fail_usage(context, "--set takes numbers, true or false, not '%s'", words.items[i]);
    }
    return (NamedTensor){name,
                         tensor_borrow(context, ELEMENT_FLOAT64, words.count > 1,
                                       &(int64_t){(int64_t)words.count},
                                       (Bytes){(uint8_t *)reals, words.count * sizeof *reals})};
}

Reading *load_prepare(Context *context, const Options *options, const char *path,
                      const Format *format) {
    Reading *reading = NEW(context->arena, Reading);
    *reading = (Reading){.context = context,
                         .options = options,
                         .weights = option_text(options, "weights"),
                         .inputs = option_texts(context, options, "input"),
                         .outputs = option_texts(context, options, "output")};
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
    if (!format && option_text(options, "from"))
        format = format_reader_named(context, option_text(options, "from"));

    reading->path = path_trimmed(context, path);
    if (!folder_exists(context, reading->path))
        reading->content = file_map(context, reading->path);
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
    reading->builder = NEW(context->arena, Builder);
    *reading->builder = builder_for(graph_create(context));
    reading->cuts = (Map){.arena = context->arena};
    reading->unsupported = (Tally){0};
    reading->source_node_count = 0;
    for (size_t i = 0; i < reading->shapes.count; i++)
        reading->shapes.items[i].was_used = false;
    reading->format->read(reading);
    context->location = location;
    return reading->builder->graph;
}
