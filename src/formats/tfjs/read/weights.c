// The manifest of weights. It has groups, each of which is a run of tensors, cut into files
// wherever one is full.
#include "base/encoding.h"
#include "formats/tfjs/read/model.h"
#include "wire/cursor.h"

#include <math.h>
#include <string.h>

typedef struct {
    Context *context;
    VECTOR(Bytes) shards; // what is left of each
    size_t current;
    uint64_t left;      // in all of them
    const char *last;   // the name of the last one
    const char *weight; // that is being read
} Group;

static Group open_group(Reading *reading, Json paths) {
    Context *context = reading->context;
    Group group = {context, .last = "a group without files"};
    Map seen = {.arena = context->arena};
    for (size_t i = 0; i < json_count(paths); i++) {
        group.last = json_string(json_at(paths, i));
        REQUIRE(context, !strstr(group.last, "://"),
                "its weights are at %s. Download them into its folder, and give their names there "
                "as the manifest's paths",
                group.last);
        const char *path = path_beside(context, reading->path, group.last);
        REQUIRE(context, file_exists(context, path),
                "its weights are in '%s', which is not beside it", group.last);
        REQUIRE(context, !map_get(&seen, path), "its manifest lists '%s' twice", group.last);
        map_put(&seen, path, path);
        PUSH(context->arena, group.shards, file_map(context, path));
        group.left += group.shards.items[i].size;
    }
    return group;
}

// At most `size` bytes, from one file.
static Bytes take_piece(Group *group, uint64_t size) {
    while (!group->shards.items[group->current].size)
        group->current++;
    Bytes *shard = &group->shards.items[group->current];
    Bytes piece = {shard->data, (size_t)MINIMUM(size, shard->size)};
    *shard = (Bytes){shard->data + piece.size, shard->size - piece.size};
    group->left -= piece.size;
    return piece;
}

// Borrows the bytes, unless they span files.
static Bytes take(Group *group, uint64_t size) {
    REQUIRE(group->context, size <= group->left,
            "the weights end within '%s': '%s' or a file before it is cut short, or belongs to "
            "another model",
            group->weight, group->last);
    Bytes piece = size ? take_piece(group, size) : (Bytes){(const uint8_t *)"", 0};
    if (piece.size == size)
        return piece;
    uint8_t *joined = NEW_ARRAY(group->context->arena, uint8_t, size);
    for (size_t done = 0;; piece = take_piece(group, size - done)) {
        memcpy(joined + done, piece.data, piece.size);
        done += piece.size;
        if (done == size)
            return (Bytes){joined, done};
    }
}

static Element element_among(Group *group, Json name, const char *const *choices) {
    REQUIRE(group->context, string_index(choices, json_string(name)) >= 0,
            "weight '%s' has the type %s, where TensorFlow.js has %s", group->weight,
            json_string(name), string_join(group->context->arena, choices, SIZE_MAX));
    return element_named(json_string(name));
}

// Integers are quantized like floats, and rounded back.
static Tensor decode_integers(Context *context, const Tensor *levels, double step, double base) {
    Tensor reals = tensor_converted(context, levels, ELEMENT_FLOAT64);
    double *numbers = tensor_memory(&reals);
    for (int64_t i = 0; i < tensor_count(&reals); i++)
        numbers[i] = floor(numbers[i] * step + base + 0.5);
    return tensor_converted(context, &reals, ELEMENT_INT32);
}

// Returns false for strings, which it skips.
static bool take_tensor(Group *group, Json entry, Tensor *tensor) {
    static const char *const types[] = {"float32", "int32", "bool", "complex64", "string", NULL};
    static const char *const narrow_types[] = {"uint8", "uint16", "float16", NULL};
    Context *context = group->context;
    Json shape = json_get(entry, "shape"), type = json_get(entry, "dtype");
    Json quantization = json_find(entry, "quantization");
    int64_t sizes[MAX_RANK + 1];
    int rank = rank_checked(context, (int64_t)json_count(shape));
    memcpy(sizes, json_integers(shape), (size_t)rank * sizeof *sizes);
    Element element = element_among(group, type, types);
    if (string_equal(json_string(type), "string")) {
        for (int64_t left = element_count_checked(context, rank, sizes); left > 0; left--)
            take(group, little_endian_at(take(group, sizeof(uint32_t)).data, sizeof(uint32_t)));
        return false;
    }
    if (!element) {
        element = ELEMENT_FLOAT32;
        sizes[rank++] = 2;
    }
    Element stored = json_is_null(quantization)
                         ? element
                         : element_among(group, json_get(quantization, "dtype"), narrow_types);
    uint64_t size = (uint64_t)element_count_checked(context, rank, sizes) * element_size(stored);
    *tensor = tensor_borrow(context, stored, rank, sizes, take(group, size));
    if (stored == ELEMENT_UINT8 || stored == ELEMENT_UINT16)
        *tensor = (element == ELEMENT_FLOAT32 ? tensor_from_levels : decode_integers)(
            context, tensor, json_real(json_get(quantization, "scale")),
            json_real(json_get(quantization, "min")));
    return true;
}

NamedTensors tfjs_read_weights(Reading *reading, Json manifest) {
    Context *context = reading->context;
    NamedTensors weights = {0};
    for (size_t i = 0; i < json_count(manifest); i++) {
        Group group = open_group(reading, json_get(json_at(manifest, i), "paths"));
        Json entries = json_get(json_at(manifest, i), "weights");
        for (size_t j = 0; j < json_count(entries); j++) {
            Json entry = json_at(entries, j);
            NamedTensor weight = {group.weight = json_string(json_get(entry, "name"))};
            if (take_tensor(&group, entry, &weight.tensor) &&
                !string_equal(json_string_or(json_find(entry, "group"), NULL), "optimizer"))
                PUSH(context->arena, weights, weight);
        }
        REQUIRE(context, !group.left,
                "'%s' holds more than the manifest lists, so it belongs to another model, or was "
                "changed on its way",
                group.last);
    }
    return weights;
}
