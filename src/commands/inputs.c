#include "commands/inputs.h"

#include "commands/load.h"
#include "wire/image.h"

#include <math.h>

static void option_channel_numbers(Context *context, const Options *options, const char *name,
                                   double *numbers) {
    const char *text = option_text(options, name);
    if (!text)
        return;
    Strings words = split_list(context, text);
    bool is_valid = words.count == 1 || words.count == 3 || words.count == MOST_IMAGE_CHANNELS;
    for (size_t i = 0; is_valid && i < (words.count > 1 ? words.count : MOST_IMAGE_CHANNELS); i++)
        is_valid =
            string_to_real(words.items[i % words.count], &numbers[i]) && isfinite(numbers[i]);
    if (!is_valid)
        fail_usage(context, "--%s takes one number, or one for each channel, not '%s'", name, text);
}

PixelScaling option_pixel_scaling(Context *context, const Options *options) {
    PixelScaling scaling = {{0}, {1, 1, 1, 1}, option_text(options, "bgr") != NULL};
    option_channel_numbers(context, options, "mean", scaling.mean);
    option_channel_numbers(context, options, "std", scaling.deviation);
    for (int i = 0; i < MOST_IMAGE_CHANNELS; i++)
        if (!(scaling.deviation[i] > 0))
            fail_usage(context, "--std must be positive");
    if (scaling.deviation[0] < 1)
        notice(context, "--mean and --std apply to pixels from 0 to 255; if yours are meant for "
                        "pixels from 0 to 1, multiply both by 255");
    scaling.is_given =
        option_text(options, "mean") || option_text(options, "std") || scaling.is_bgr;
    return scaling;
}

void options_check_images(Context *context, const Options *options) {
    const char *data = option_text(options, "data"), *samples = option_text(options, "calibrate");
    bool has_images =
        (data && path_names_image(data)) || (samples && folder_exists(context, samples));
    if (option_pixel_scaling(context, options).is_given && !has_images)
        fail_usage(context, "--mean, --std and --bgr are for images; arrays are taken as they are");
}

Tensor *given_inputs(const Graph *graph, const Options *options, const NamedTensors *arrays) {
    Context *context = graph->context;
    const char *path = option_text(options, "data");
    NamedTensors data = arrays ? *arrays : load_data(context, options);
    if (!path || data.count || !path_names_image(path))
        return load_inputs(graph, &data);
    REQUIRE(context, graph->inputs.count == 1,
            "an image can feed only one input, and the model has %zu: give an .npz",
            graph->inputs.count);
    PixelScaling scaling = option_pixel_scaling(context, options);
    Location location = context->location;
    context->location = (Location){path};
    Tensor image = image_as_input(graph->inputs.items[0], file_map(context, path), &scaling);
    context->location = location;
    buffer_retain(image.buffer);
    return COPY_ARRAY(context->arena, Tensor, &image, 1);
}
