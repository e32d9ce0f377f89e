// Which array of an HDF5 file is which weight of which layer.
//
// Neither of Keras's two layouts goes by the names of weights. The old one, of .h5 files, has a
// group for each outermost layer, which lists all weights within it: the trainable ones first. The
// new one, of .keras and .weights.h5 files, follows the Python attributes, and calls the items of a
// list by their class and a counter.
#include "import/keras/model.h"

#include <stdlib.h>
#include <string.h>

#define KERNEL_AND_BIAS(path) path "kernel " path "bias?use_bias "
#define CELL(path) path "kernel " path "recurrent_kernel " path "bias?use_bias"

// The weights of each class, in the order in which it makes them. `!name` is not trainable.
// Conditions may follow: `+key` if the setting is on, `-key` if it is not, and `?key` if it is on
// or left out. `key=word` is on if the setting is that word.
typedef struct {
    const char *operations, *weights;
} WeightList;

static const WeightList weight_lists[] = {
    {"Dense Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose DepthwiseConv1D "
     "DepthwiseConv2D LocallyConnected1D LocallyConnected2D",
     KERNEL_AND_BIAS("")},
    {"SeparableConv1D SeparableConv2D", "depthwise_kernel pointwise_kernel bias?use_bias"},
    {"BatchNormalization", "gamma?scale beta?center !moving_mean !moving_variance"},
    {"LayerNormalization GroupNormalization", "gamma?scale beta?center"},
    {"RMSNormalization", "scale"},
    {"Normalization", "!mean-mean !variance-mean !count-mean"},
    {"SpectralNormalization", "!vector_u"},
    {"EinsumDense", "kernel bias+bias_axes"},
    {"Embedding", "embeddings"},
    {"ReversibleEmbedding", "embeddings reverse_embeddings-tie_weights"},
    {"STFTSpectrogram", "real_kernel-mode=imag imag_kernel-mode=real"},
    {"PReLU", "alpha"},
    {"LayerScale", "gamma"},
    {"SimpleRNN GRU LSTM ConvLSTM1D ConvLSTM2D ConvLSTM3D", CELL("cell/")},
    {"SimpleRNNCell GRUCell LSTMCell CuDNNGRU CuDNNLSTM", CELL("")},
    {"Attention AdditiveAttention", "scale+use_scale concat_score_weight+score_mode=concat"},
    {"MultiHeadAttention GroupedQueryAttention",
     KERNEL_AND_BIAS("query_dense/") KERNEL_AND_BIAS(
         "key_dense/") "gate_dense/kernel+use_gate "
                       "gate_dense/bias+use_gate?use_bias " KERNEL_AND_BIAS("value_dense/")
                           KERNEL_AND_BIAS("output_dense/")},
};

// Keras 1 keeps the gates apart, except in what it makes for a GPU.
static const WeightList gate_weight_lists[] = {
    {"LSTM", "W_i U_i b_i W_c U_c b_c W_f U_f b_f W_o U_o b_o"},
    {"GRU", "W_z U_z b_z W_r U_r b_r W_h U_h b_h"},
};

static const char *find_list(const WeightList *lists, size_t count, const char *operation) {
    size_t size = strlen(operation);
    for (size_t i = 0; i < count; i++)
        for (const char *word = lists[i].operations; *word; word += strspn(word, " ")) {
            size_t word_size = strcspn(word, " ");
            if (word_size == size && !memcmp(word, operation, size))
                return lists[i].weights;
            word += word_size;
        }
    return NULL;
}

static bool is_on(Arena *arena, const Layer *layer, const char *condition, bool if_left_out) {
    Strings sides = string_split(arena, condition, '=');
    const Argument *setting = argument_find(&layer->config, sides.items[0]);
    if (sides.count > 1)
        return string_equal(argument_string(setting), sides.items[1]);
    return setting->kind == ARGUMENT_BOOL ? setting->integer : setting->kind || if_left_out;
}

static void add_weights(Arena *arena, Layer *layer, const char *list) {
    Strings words = string_split(arena, list, ' ');
    for (size_t i = 0; i < words.count; i++) {
        bool is_trainable = words.items[i][0] != '!';
        const char *word = words.items[i] + !is_trainable;
        Bytes name = {(const uint8_t *)word, strcspn(word, "+-?")};
        bool is_there = name.size > 0;
        for (const char *mark = word + name.size; *mark;) {
            Bytes condition = {(const uint8_t *)mark + 1, strcspn(mark + 1, "+-?")};
            is_there &= is_on(arena, layer, string_from_bytes(arena, condition), *mark == '?') !=
                        (*mark == '-');
            mark += 1 + condition.size;
        }
        if (is_there)
            PUSH(arena, layer->weights, (Weight){string_from_bytes(arena, name), is_trainable});
    }
}

void keras_list_weights(Keras *keras, Layer *layer) {
    const Argument *config = &layer->config;
    const char *list = find_list(weight_lists, COUNT_OF(weight_lists), layer->operation);
    const char *gates = find_list(gate_weight_lists, COUNT_OF(gate_weight_lists), layer->operation);
    if (keras->version == 1 && gates &&
        !string_equal(argument_string(argument_find(config, "implementation")), "gpu"))
        list = gates;
    if (list && argument_is_true(argument_find(config, "rms_scaling"), false))
        list = "gamma";
    if (list)
        add_weights(keras->context->arena, layer, list);
}

static bool has_weights(const Layer *layer) {
    for (size_t i = 0; i < layer->parts.count; i++)
        if (layer->parts.items[i]->original != layer->parts.items[i] ||
            has_weights(layer->parts.items[i]))
            return true;
    return layer->weights.count > 0;
}

bool keras_adopts_weights(const Keras *keras, const Layer *layer) {
    return !layer->weights.count && !layer->parts.count &&
           source_added_row(keras->reading, layer->operation, layer->name);
}

// The old layout.

typedef struct {
    Layer *layer;
    Weight *weight;
} Slot;

typedef struct {
    Arena *arena;
    Map seen;
    Layers layers;
    VECTOR(Slot) trainable, frozen;
} Slots;

static void collect_slots(Slots *slots, Layer *layer, bool is_trainable) {
    layer = layer->original;
    void **seen = map_slot(&slots->seen, KEY_OF(layer));
    if (*seen)
        return;
    *seen = layer;
    PUSH(slots->arena, slots->layers, layer);
    // The outermost layer, if frozen, still lists its parts' trainable weights before the others.
    is_trainable &= layer->is_trainable || slots->layers.count == 1;
    for (size_t i = 0; i < layer->weights.count; i++) {
        Slot slot = {layer, &layer->weights.items[i]};
        if (is_trainable && slot.weight->is_trainable)
            PUSH(slots->arena, slots->trainable, slot);
        else
            PUSH(slots->arena, slots->frozen, slot);
    }
    for (size_t i = 0; i < layer->parts.count; i++)
        collect_slots(slots, layer->parts.items[i], is_trainable);
}

// An attribute that was too long for HDF5 is split into name0, name1...
static Strings listed_names(Arena *arena, const Hdf5Object *group, const char *attribute) {
    const Strings *whole = hdf5_strings(group, attribute);
    Strings names = whole ? *whole : (Strings){0};
    for (int number = 0; !whole; number++) {
        const Strings *piece = hdf5_strings(group, string_format(arena, "%s%d", attribute, number));
        if (!piece)
            break;
        PUSH_ALL(arena, names, piece->items, piece->count);
    }
    return names;
}

// "bias" of "dense/bias:0".
static Bytes last_word(const char *name) {
    name = path_name(name);
    return (Bytes){(const uint8_t *)name, strcspn(name, ":")};
}

// `names` are those of the outermost layer's group. Within a model a layer's own have its name as a
// folder, but a wrapper may stand in for its one layer. An adopted name is as in "0/gain".
static void adopt_listed_weights(Keras *keras, Layer *layer, Strings names) {
    Arena *arena = keras->context->arena;
    size_t adopted = keras_adopts_weights(keras, layer) ? names.count : 0;
    for (size_t i = 0; i < adopted; i++) {
        const char *word = string_from_bytes(arena, last_word(names.items[i]));
        PUSH(arena, layer->weights, (Weight){string_format(arena, "%zu/%s", i, word), true});
    }
    if (layer->parts.count == 1 && !layer->weights.count) {
        adopt_listed_weights(keras, layer->parts.items[0], names);
        return;
    }
    Map by_folder = {.arena = arena};
    for (size_t i = 0; layer->parts.count && i < names.count; i++) {
        Strings folders = string_split(arena, names.items[i], '/');
        for (size_t j = 0; j + 1 < folders.count; j++) {
            void **slot = map_slot(&by_folder, bytes_of_string(folders.items[j]));
            Strings *inside = *slot = *slot ? *slot : NEW(arena, Strings);
            if (!inside->count || inside->items[inside->count - 1] != names.items[i])
                PUSH(arena, *inside, names.items[i]);
        }
    }
    FOR_EACH (Layer *, part, layer->parts) {
        const Strings *inside = part->name ? map_get(&by_folder, part->name) : NULL;
        if (inside && part->original == part)
            adopt_listed_weights(keras, part, *inside);
    }
}

// Names don't decide, but one that belongs to another kind of weight shows that the order is off.
static const char *find_misfit(Slots *slots, Strings names) {
    Map kinds = {.arena = slots->arena};
    const Slot *all = slots->trainable.items;
    size_t count = slots->trainable.count;
    for (size_t i = 0; i < count; i++)
        *map_slot(&kinds, last_word(all[i].weight->name)) = all[i].weight;
    for (size_t i = 0; i < count; i++) {
        bool is_misfit = i >= names.count ||
                         (map_find(&kinds, last_word(names.items[i])) &&
                          !bytes_equal(last_word(names.items[i]), last_word(all[i].weight->name)));
        if (is_misfit)
            return string_format(slots->arena, "weight '%s' of layer '%s' is missing%s%s",
                                 all[i].weight->name, all[i].layer->name,
                                 i < names.count ? ": in its place the file has " : "",
                                 i < names.count ? names.items[i] : "");
    }
    return names.count > count
               ? string_format(slots->arena, "the file has a weight '%s' that no layer takes",
                               names.items[count])
               : NULL;
}

static void find_listed_weights(Arena *arena, Layer *owner, const Hdf5Object *group) {
    Slots slots = {.arena = arena, .seen = {.arena = arena}};
    collect_slots(&slots, owner, true);
    PUSH_ALL(arena, slots.trainable, slots.frozen.items, slots.frozen.count);
    Strings names = listed_names(arena, group, "weight_names");
    const char *misfit = find_misfit(&slots, names);
    for (size_t i = 0; i < slots.trainable.count; i++) {
        Slot slot = slots.trainable.items[i];
        if (!misfit)
            slot.weight->stored = hdf5_find(group, names.items[i]);
        else if (!slot.layer->problem)
            slot.layer->problem = misfit;
    }
}

// Keras 1 saves a Sequential model within another as if its layers were the outer one's.
static void collect_owners(Keras *keras, const Layer *model, Layers *owners) {
    FOR_EACH (Layer *, part, model->parts) {
        if (keras->version == 1 && model->kind == LAYER_SEQUENTIAL && part->kind == model->kind &&
            part->original == part)
            collect_owners(keras, part, owners);
        else if (has_weights(part))
            PUSH(keras->context->arena, *owners, part);
    }
}

// By name; or, for weights from another build of the same model, by position.
static void find_old_weights(Keras *keras, const Layer *model, const Hdf5Object *file) {
    Arena *arena = keras->context->arena;
    FOR_EACH (Layer *, part, model->parts)
        adopt_listed_weights(keras, part,
                             listed_names(arena, hdf5_find(file, part->name), "weight_names"));
    Layers owners = {0};
    collect_owners(keras, model, &owners);
    Strings all = listed_names(arena, file, "layer_names");
    Strings filled = {0};
    for (size_t i = 0; i < all.count; i++)
        if (listed_names(arena, hdf5_find(file, all.items[i]), "weight_names").count)
            PUSH(arena, filled, all.items[i]);
    bool goes_by_position = false;
    for (size_t i = 0; filled.count == owners.count && i < owners.count; i++)
        goes_by_position |= !hdf5_find(file, owners.items[i]->name);
    for (size_t i = 0; i < owners.count; i++)
        find_listed_weights(
            arena, owners.items[i],
            hdf5_find(file, goes_by_position ? filled.items[i] : owners.items[i]->name));
}

// The new layout.

static void find_new_weights(Keras *keras, Layer *layer, const Hdf5Object *group);

// Some attributes are private in some versions.
static const Hdf5Object *find_attribute(Arena *arena, const Hdf5Object *group, const char *name) {
    const Hdf5Object *found = hdf5_find(group, name);
    return found ? found : hdf5_find(group, string_format(arena, "_%s", name));
}

static void find_own_weights(Arena *arena, Layer *layer, const Hdf5Object *group) {
    const char *previous = NULL;
    size_t index = 0;
    for (size_t i = 0; i < layer->weights.count; i++) {
        Weight *weight = &layer->weights.items[i];
        const char *slash = strchr(weight->name, '/');
        size_t size = slash ? (size_t)(slash - weight->name) : 0;
        const char *attribute =
            string_from_bytes(arena, (Bytes){(const uint8_t *)weight->name, size});
        index = string_equal(attribute, previous) ? index + 1 : 0;
        previous = attribute;
        const Hdf5Object *variables = hdf5_find(find_attribute(arena, group, attribute), "vars");
        weight->stored = hdf5_find(variables, string_format(arena, "%zu", index));
        bool is_last = i + 1 == layer->weights.count;
        if (is_last && !layer->parts.count && !layer->problem && variables &&
            variables->member_names.count > index + 1)
            layer->problem =
                string_format(arena, "the file has %zu weights at %s, for %zu",
                              variables->member_names.count, variables->path, index + 1);
    }
}

typedef struct {
    int64_t counter;
    const Hdf5Object *group;
} Numbered;

// The items of a list that have one class.
typedef struct {
    VECTOR(Numbered) groups;
    size_t layer_count, mentions, taken;
} Class;

static int compare_counters(const void *a, const void *b) {
    int64_t first = ((const Numbered *)a)->counter;
    int64_t second = ((const Numbered *)b)->counter;
    return (first > second) - (first < second);
}

static Class *class_named(Map *classes, Bytes name) {
    void **slot = map_slot(classes, name);
    if (!*slot)
        *slot = NEW(classes->arena, Class);
    return *slot;
}

static Map classify_groups(Arena *arena, const Hdf5Object *list) {
    Map classes = {.arena = arena};
    for (size_t i = 0; list && i < list->member_names.count; i++) {
        const char *name = list->member_names.items[i];
        const char *mark = strrchr(name, '_');
        Numbered numbered = {0, map_get(&list->members, name)};
        Bytes stem = bytes_of_string(name);
        if (mark && string_to_integer(mark + 1, &numbered.counter))
            stem.size = (size_t)(mark - name);
        Class *class = class_named(&classes, stem);
        PUSH(arena, class->groups, numbered);
    }
    return classes;
}

// Versions differ in what else makes the counter advance, so only the order of the numbers is
// trusted, provided that there is a group for each layer.
static void find_weights_of_items(Keras *keras, Layers items, const Hdf5Object *list) {
    Arena *arena = keras->context->arena;
    Map classes = classify_groups(arena, list);
    const char **stems = NEW_ARRAY(arena, const char *, items.count);
    for (size_t i = 0; i < items.count; i++) {
        const Layer *item = items.items[i];
        if (item->role || (!item->weights.count && !item->parts.count && item->kind != LAYER_PLAIN))
            continue;
        // The groups go by Python's name for the class, which is not always the one in the JSON.
        bool is_renamed = string_equal(item->operation, "GroupedQueryAttention");
        stems[i] = keras_snake_case(arena, is_renamed ? item->operation : item->class_name);
        class_named(&classes, bytes_of_string(stems[i]))->layer_count += item->original == item;
    }
    for (size_t i = 0; i < items.count; i++) {
        if (!stems[i])
            continue;
        Class *class = map_get(&classes, stems[i]);
        size_t counter = class->mentions++;
        if (items.items[i]->original != items.items[i])
            continue;
        const Hdf5Object *group = NULL;
        if (class->groups.count == class->layer_count) {
            if (!class->taken)
                qsort(class->groups.items, class->groups.count, sizeof(Numbered), compare_counters);
            group = class->groups.items[class->taken++].group;
        } else {
            group = hdf5_find(list, counter ? string_format(arena, "%s_%zu", stems[i], counter)
                                            : stems[i]);
        }
        find_new_weights(keras, items.items[i], group);
    }
}

static void find_new_weights(Keras *keras, Layer *layer, const Hdf5Object *group) {
    static const char *const lists[] = {"_layer_checkpoint_dependencies", "layers", "cells",
                                        "operations", "pipeline_layers"};
    Arena *arena = keras->context->arena;
    const Hdf5Object *variables = hdf5_find(group, "vars");
    size_t adopted =
        variables && keras_adopts_weights(keras, layer) ? variables->member_names.count : 0;
    for (size_t i = 0; i < adopted; i++)
        PUSH(arena, layer->weights, (Weight){string_format(arena, "%zu", i), true});
    find_own_weights(arena, layer, group);
    if (!layer->parts.count)
        return;
    const Hdf5Object *list = NULL;
    for (size_t i = 0; !list && i < COUNT_OF(lists); i++)
        list = find_attribute(arena, group, lists[i]);
    find_weights_of_items(keras, layer->parts, list);
    FOR_EACH (Layer *, part, layer->parts)
        if (part->role && part->original == part)
            find_new_weights(keras, part, hdf5_find(group, part->role));
}

void keras_find_weights(Keras *keras, Layer *model, const Hdf5Object *file) {
    const Hdf5Object *inner = hdf5_find(file, "model_weights");
    if (inner || hdf5_strings(file, "layer_names") || hdf5_strings(file, "layer_names0"))
        find_old_weights(keras, model, inner ? inner : file);
    else
        find_new_weights(keras, model, file);
}
