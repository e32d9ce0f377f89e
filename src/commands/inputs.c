#include "commands/inputs.h"

#include "interpret/calls.h"
#include "verify/arrays.h"
#include "wire/image.h"
#include "wire/npy.h"

NamedTensors load_data(Context *context, const char *path) {
    NamedTensors data = {0};
    if (!path)
        return data;
    Location location = context->location;
    context->location = (Location){0};
    Bytes content = file_map(context, path);
    context->location.file = path;
    if (npy_detect(content))
        PUSH(context->arena, data, (NamedTensor){NULL, npy_read(context, content)});
    else if (bytes_start_with(content, "PK"))
        data = npz_read(context, content);
    else if (!path_names_image(path))
        fail(context, "this is neither an .npz nor an .npy file; save the inputs with numpy.savez");
    context->location = location;
    return data;
}

static bool has_array_for(const NamedTensors *data, const Value *input) {
    const Tensor *array = array_named(data, input->name);
    Type type = array ? type_of_tensor(array) : (Type){0};
    return array && shape_may_equal(&type.shape, value_shape(input));
}

Strings data_for_signatures(const char *path, Readings readings) {
    Context *context = readings.items[0]->context;
    NamedTensors data = load_data(context, path); // in any case, so that no output takes its place
    Strings paths = {0};
    bool is_taken = false;
    FOR_EACH (const Reading *, reading, readings) {
        const Graph *graph = reading->builder->graph;
        bool names_all = graph_own_input_count(graph) > 0;
        for (size_t i = 0; i < graph_own_input_count(graph); i++)
            names_all = names_all && has_array_for(&data, graph->inputs.items[i]);
        PUSH(context->arena, paths, names_all ? path : NULL);
        is_taken |= names_all;
    }
    paths.items[0] = is_taken ? paths.items[0] : path;
    return paths;
}

// By name or else by position, and in the element of each input.
static Tensor *inputs_of_arrays(const Graph *graph, const NamedTensors *data,
                                const Images *images) {
    Context *context = graph->context;
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        const Value *input = graph->inputs.items[i];
        const Tensor *given = array_for_input(graph, data, i, "--data");
        Tensor pixels = array_as_pixels(images, input, given, &(double){0});
        given = &pixels;
        Type type = type_of_tensor(given);
        bool fits = given->rank == value_rank(input) &&
                    (element_is_float(input->type.element) || !element_is_float(given->element));
        for (int axis = 0; fits && axis < given->rank; axis++)
            fits = !dim_is_known(value_dim(input, axis)) ||
                   dim_is(value_dim(input, axis), given->sizes[axis]);
        bool may_be_calls = graph->state.count && given->rank == value_rank(input) + 1;
        REQUIRE(context, fits, "the input '%s' is %s, but --data gives %s%s", input->name,
                type_text(context, &input->type), type_text(context, &type),
                may_be_calls ? "; for successive calls, use 'run --stream'" : "");
        inputs[i] = tensor_converted(context, given, input->type.element);
        buffer_retain(inputs[i].buffer);
        bool may_wrap = !element_is_float(input->type.element) &&
                        !element_holds(input->type.element, given->element);
        for (int64_t at = 0; may_wrap && at < tensor_count(given); at++)
            REQUIRE(context, tensor_integer(given, at) == tensor_integer(&inputs[i], at),
                    "the input '%s' is %s, which can't hold the numbers in --data", input->name,
                    element_name(input->type.element));
    }
    return inputs;
}

Tensor *given_inputs(const Graph *graph, const Request *request, const NamedTensors *arrays) {
    Context *context = graph->context;
    const char *path = request->data;
    const Images *images = &request->pipeline.interface.images;
    NamedTensors data = arrays ? *arrays : load_data(context, path);
    Location location = context->location;
    Tensor *inputs;
    if (path && !data.count && path_names_image(path)) {
        REQUIRE(context, graph_own_input_count(graph) == 1,
                "an image can feed only one input, and the model has %zu: give an .npz",
                graph_own_input_count(graph));
        context->location = (Location){path};
        inputs = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
        *inputs = image_as_input(graph->inputs.items[0], file_map(context, path), images);
        buffer_retain(inputs->buffer);
    } else {
        inputs = inputs_of_arrays(graph, &data, images);
    }
    inputs_start_state(graph, inputs);
    context->location = location;
    return inputs;
}

static void read_model(void *reading) {
    load_graph_as_called(reading);
}

// Returns whether it added anything.
static bool specialise(Reading *reading, const NamedTensors *data, bool fixes_small_inputs) {
    Arena *arena = reading->context->arena;
    bool has_added = false;
    FOR_EACH_ITEM (const NamedTensor, array, *data) {
        bool is_small = array->name && tensor_count(&array->tensor) <= MOST_TRACKED_SIZES;
        if (fixes_small_inputs && is_small)
            PUSH(arena, reading->fixed, *array);
        else if (!fixes_small_inputs)
            PUSH(arena, reading->shapes,
                 (ShapeRequest){array->name, type_of_tensor(&array->tensor).shape});
        has_added |= is_small || !fixes_small_inputs;
    }
    return has_added;
}

Graph *load_graph_for_data(Reading *reading, const NamedTensors *data, bool may_fix_inputs) {
    Context *context = reading->context;
    if (attempt(context, read_model, reading))
        return reading->builder->graph;
    Status status = context->status;
    const char *message = string_copy(context->arena, context->message);
    if (status == STATUS_BAD_MODEL && !reading->unsupported.entries.count)
        for (int fixes_small_inputs = 0; fixes_small_inputs <= may_fix_inputs; fixes_small_inputs++)
            if (specialise(reading, data, fixes_small_inputs) &&
                attempt(context, read_model, reading))
                return reading->builder->graph;
    fail_as(context, status == STATUS_BAD_USAGE ? FAILURE_USAGE : FAILURE_PLAIN, "%s", message);
}
