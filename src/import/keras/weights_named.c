// Which weight of a TensorFlow.js model belongs to which layer.
//
// There is one flat list, in no useful order. A name has the layer's name among its folders, and
// ends in the weight's role, as in "sequential/both/forward_lstm/lstm_cell_1/kernel". What else is
// in it depends on the release of Keras. A model from a .keras file keeps that file's paths.
#include "import/keras/model.h"

#include <string.h>

enum { MOST_FOLDERS = 32 };

// The weights that have one key, in the order in which their layer makes them.
typedef struct {
    VECTOR(Weight *) weights;
    size_t taken;
} Queue;

// A layer of a model, with all that it wraps.
typedef struct {
    Layer *layer;
    Map queues;
    Layer *adopter;    // what takes any weights; see keras_adopts_weights
    bool has_namesake; // in another model
} Owner;

typedef struct {
    Keras *keras;
    Arena *arena;
    Map owners; // by "LAYER", and by "MODEL/LAYER"
} Index;

// What tells a layer's weights apart: the half of a Bidirectional, the part of an attention layer,
// and the role.
static const char *key_of(Arena *arena, const char *path) {
    static const char *const marks[][2] = {
        {"forward", "F"}, {"backward", "B"},         {"query", "q"}, {"key", "k"}, {"value", "v"},
        {"output", "o"},  {"attention_output", "o"}, {"gate", "g"}};
    Text key = {.arena = arena};
    const char *role = path_name(path);
    for (const char *folder = path; folder < role; folder = strchr(folder, '/') + 1)
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (string_starts_with(folder, marks[i][0]))
                text_append(&key, marks[i][1]);
    text_format(&key, "/%s", string_equal(role, "depthwise_kernel") ? "kernel" : role);
    return text_string(&key);
}

static void index_model(Index *index, const Layer *model);

static void index_weights(Index *index, Owner *owner, Layer *layer, const char *folder) {
    Arena *arena = index->arena;
    if (layer->original != layer)
        return;
    if (layer->kind >= LAYER_SEQUENTIAL) {
        index_model(index, layer);
        return;
    }
    if (keras_adopts_weights(index->keras, layer))
        owner->adopter = layer;
    FOR_EACH_ITEM (Weight, weight, layer->weights) {
        const char *key = key_of(arena, string_format(arena, "%s%s", folder, weight->name));
        void **slot = map_slot(&owner->queues, bytes_of_string(key));
        Queue *queue = *slot = *slot ? *slot : NEW(arena, Queue);
        PUSH(arena, queue->weights, weight);
    }
    FOR_EACH (Layer *, part, layer->parts)
        index_weights(index, owner, part,
                      part->role ? string_format(arena, "%s%s/", folder, part->role) : folder);
}

static void add_owner(Index *index, const char *name, Owner *owner) {
    Owner **slot = (Owner **)map_slot(&index->owners, bytes_of_string(name));
    if (*slot) {
        owner = NEW(index->arena, Owner);
        owner->has_namesake = true;
    }
    *slot = owner;
}

static void index_model(Index *index, const Layer *model) {
    FOR_EACH (Layer *, part, model->parts) {
        Owner *owner = NEW(index->arena, Owner);
        *owner = (Owner){part, .queues.arena = index->arena};
        index_weights(index, owner, part, "");
        if (!owner->queues.count && !owner->adopter)
            continue;
        add_owner(index, part->name, owner);
        add_owner(index, string_format(index->arena, "%s/%s", model->name, part->name), owner);
    }
}

// The first run of folders that names a layer, whose own name may hold slashes. Moves `path` past.
static Owner *find_owner(const Index *index, const char **path) {
    const char *starts[MOST_FOLDERS + 1] = {*path};
    int count = 0;
    for (const char *slash; count < MOST_FOLDERS && (slash = strchr(starts[count], '/'));)
        starts[++count] = slash + 1;
    for (int first = 0; first < count; first++)
        for (int end = count; end > first; end--) {
            Bytes name = {(const uint8_t *)starts[first],
                          (size_t)(starts[end] - starts[first] - 1)};
            Owner *owner = map_find(&index->owners, name);
            if (owner) {
                *path = starts[end];
                return owner;
            }
        }
    return NULL;
}

// A weight without an owner is that of a layer that nnferry lacks, which is refused if it is
// needed.
static void assign(const Index *index, const Hdf5Object *stored) {
    Arena *arena = index->arena;
    const char *rest = stored->path;
    Owner *owner = find_owner(index, &rest);
    if (!owner)
        return;
    REQUIRE(index->keras->context, !owner->has_namesake,
            "weight '%s' may belong to several layers, which have the same name", stored->path);
    if (owner->adopter) {
        Layer *layer = owner->adopter;
        const char *name = string_format(arena, "%zu/%s", layer->weights.count, path_name(rest));
        PUSH(arena, layer->weights, (Weight){name, true, stored});
        return;
    }
    Queue *queue = map_get(&owner->queues, key_of(arena, rest));
    queue = queue ? queue : map_get(&owner->queues, key_of(arena, path_name(rest)));
    if (queue && queue->taken < queue->weights.count)
        queue->weights.items[queue->taken++]->stored = stored;
    else if (!owner->layer->problem)
        owner->layer->problem =
            string_format(arena, "the file has a weight '%s' that it doesn't take", stored->path);
}

static Hdf5Object *member(Arena *arena, Hdf5Object *group, const char *name) {
    void **slot = map_slot(&group->members, bytes_of_string(name));
    if (!*slot) {
        Hdf5Object inner = {name, .members.arena = arena, .problem = "it is a group"};
        *slot = COPY_ARRAY(arena, Hdf5Object, &inner, 1);
        PUSH(arena, group->member_names, name);
    }
    return *slot;
}

// The HDF5 file that the weights came from.
static const Hdf5Object *as_tree(Arena *arena, const NamedTensors *weights) {
    Hdf5Object *root =
        COPY_ARRAY(arena, Hdf5Object, &((Hdf5Object){"", .members.arena = arena}), 1);
    FOR_EACH_ITEM (const NamedTensor, weight, *weights) {
        Strings names = string_split(arena, weight->name, '/');
        Hdf5Object *object = root;
        FOR_EACH (const char *, name, names)
            object = member(arena, object, name);
        object->path = weight->name;
        object->tensor = weight->tensor;
        object->problem = NULL;
    }
    return root;
}

void keras_find_named_weights(Keras *keras, Layer *model, const NamedTensors *weights) {
    Arena *arena = keras->context->arena;
    if (weights->count && strstr(weights->items[0].name, "/vars/")) {
        keras_find_weights(keras, model, as_tree(arena, weights));
        return;
    }
    Index index = {keras, arena, {.arena = arena}};
    index_model(&index, model);
    FOR_EACH_ITEM (const NamedTensor, weight, *weights) {
        Hdf5Object stored = {weight->name, .tensor = weight->tensor};
        assign(&index, COPY_ARRAY(arena, Hdf5Object, &stored, 1));
    }
}
