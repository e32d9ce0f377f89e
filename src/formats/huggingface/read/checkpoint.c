#include "formats/huggingface/read/checkpoint.h"

#include "base/encoding.h"
#include "base/file.h"
#include "formats/huggingface/read/config.h"
#include "ir/type.h"
#include "wire/safetensors.h"

#include <string.h>

static void add_file(Checkpoint *checkpoint, const char *path) {
    Context *context = checkpoint->context;
    context->location = (Location){0};
    Bytes content = file_map(context, path);
    context->location.file = path;
    NamedTensors tensors = safetensors_read(context, content).tensors;
    FOR_EACH_ITEM (const NamedTensor, tensor, tensors) {
        REQUIRE(context, !map_get(&checkpoint->by_name, tensor->name),
                "the tensor '%s' is stored twice", tensor->name);
        map_put(&checkpoint->by_name, tensor->name, tensor);
        PUSH(context->arena, checkpoint->tensors, *tensor);
    }
}

static void add_shards(Checkpoint *checkpoint, const char *index) {
    Context *context = checkpoint->context;
    Json places = json_get(config_parse(context, index), "weight_map");
    Strings names = json_keys(places), paths = {0};
    Map seen = {context->arena};
    FOR_EACH (const char *, name, names) {
        const char *file = json_string(json_get(places, name));
        if (!map_get(&seen, file))
            PUSH(context->arena, paths, path_beside(context, index, file));
        map_put(&seen, file, file);
    }
    FOR_EACH (const char *, path, paths)
        add_file(checkpoint, path);
}

static const char *const usual_names[] = {"model.safetensors", "model.safetensors.index.json"};

const char *checkpoint_name_beside(Context *context, const char *config) {
    for (size_t i = 0; i < COUNT_OF(usual_names); i++)
        if (file_exists(context, path_join(context, path_folder(context, config), usual_names[i])))
            return usual_names[i];
    return NULL;
}

Checkpoint checkpoint_open(Context *context, const char *config, const char *weights) {
    Checkpoint checkpoint = {context, .by_name = {context->arena}, {context->arena}};
    Location location = context->location;
    const char *name = weights ? NULL : checkpoint_name_beside(context, config);
    if (name)
        weights = path_beside(context, config, name);
    REQUIRE(
        context, weights,
        "there is no %s or %s beside it. A pytorch_model.bin is a pickle, which nnferry doesn't "
        "read: load it with transformers, and call save_pretrained",
        usual_names[0], usual_names[1]);
    (string_ends_with(weights, ".json") ? add_shards : add_file)(&checkpoint, weights);
    context->location = location;
    return checkpoint;
}

const NamedTensor *checkpoint_find(const Checkpoint *checkpoint, const char *name) {
    static const char *const older[][2] = {{"LayerNorm.weight", "LayerNorm.gamma"},
                                           {"LayerNorm.bias", "LayerNorm.beta"}};
    const NamedTensor *found = map_get(&checkpoint->by_name, name);
    for (size_t i = 0; !found && i < COUNT_OF(older); i++)
        if (string_ends_with(name, older[i][0]))
            found = map_get(&checkpoint->by_name,
                            string_format(checkpoint->context->arena, "%.*s%s",
                                          (int)(strlen(name) - strlen(older[i][0])), name,
                                          older[i][1]));
    return found;
}

Tensor checkpoint_take(Checkpoint *checkpoint, const char *name, int rank, const int64_t *sizes) {
    Context *context = checkpoint->context;
    const NamedTensor *found = checkpoint_find(checkpoint, name);
    REQUIRE(context, found, "the weights have no tensor '%s', which these settings call for", name);
    Type type = type_of_tensor(&found->tensor);
    Shape wanted = shape_of_sizes(rank, sizes);
    for (int axis = 0; axis < MINIMUM(rank, type.shape.rank); axis++)
        wanted.dims[axis] =
            sizes[axis] ? wanted.dims[axis] : dim_of(MAXIMUM(found->tensor.sizes[axis], 1));
    REQUIRE(context, element_is_float(type.element) && shape_equal(&type.shape, &wanted),
            "the tensor '%s' is %s, but these settings call for floats of the shape %s", name,
            type_text(context, &type), shape_text(context, &wanted));
    map_put(&checkpoint->taken, found->name, found);
    return tensor_widened(context, &found->tensor);
}

void checkpoint_finish(const Checkpoint *checkpoint, const char *start) {
    static const char buffers[] = "*.inv_freq *.attn.bias *.attn.masked_bias";
    Context *context = checkpoint->context;
    FOR_EACH_ITEM (const NamedTensor, tensor, checkpoint->tensors)
        REQUIRE(
            context,
            !string_starts_with(tensor->name, start) || map_get(&checkpoint->taken, tensor->name) ||
                patterns_match(context->arena, buffers, tensor->name),
            "the weights have a tensor '%s', for which these settings have no place", tensor->name);
}
