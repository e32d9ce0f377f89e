#include "import/keras/call.h"

#include <string.h>

enum { MOST_POSITIONS = 32 };

static const Argument none;

Call *keras_call_of(const SourceNode *node) {
    return (Call *)node->data;
}

int keras_version(const Import *import) {
    return ((const Keras *)import->reader)->version;
}

bool keras_is_before(const Import *import, int major, int minor, int patch) {
    const Keras *keras = import->reader;
    if (keras->version != major)
        return keras->version < major;
    return keras->minor_version != minor ? keras->minor_version < minor
                                         : keras->patch_version < patch;
}

bool keras_is_on_theano(const Import *import) {
    return ((const Keras *)import->reader)->is_theano;
}

bool keras_is_on_tfjs(const Import *import) {
    return ((const Keras *)import->reader)->is_on_tfjs;
}

bool keras_has(const Import *import, KerasChange change) {
    const Keras *keras = import->reader;
    return keras->version >= 3 && keras->minor_version >= (int)change;
}

// A model of mixed precision is computed in float32, but its outputs keep their type.
static Value *narrow_output(Import *import, Value *result) {
    const Keras *keras = import->reader;
    Element mixed = keras_call_of(import->node)->layer->mixed;
    notice(import->context, "layers of mixed precision are computed in float32");
    bool is_output = map_get(&keras->output_names.taken, import->node->outputs.items[0]);
    return is_output && !result->items && result->type.element == ELEMENT_FLOAT32
               ? build_cast(import->builder, result, mixed)
               : result;
}

Value *keras_import_call(Import *import) {
    const Call *call = keras_call_of(import->node);
    const Layer *layer = call->layer;
    REQUIRE(import->context, !layer->original->problem, "%s", layer->original->problem);
    import_ignore(import, "name training");
    if (layer->kind != LAYER_OPERATOR)
        import_ignore(import, "dtype batch_input_shape batch_shape input_shape input_dim mask");
    Value *result = keras_rounded(import, "output", import->row->import(import));
    for (size_t i = 0; i < call->positional.items.count; i++)
        REQUIRE(import->context,
                !call->positional.items.items[i].kind ||
                    call->positions_read >> MINIMUM(i, MOST_POSITIONS - 1) & 1,
                "argument %zu of the call is not understood", i + 1);
    for (size_t i = 0; import->is_added && i < layer->weights.count; i++)
        REQUIRE(import->context, layer->weights.items[i].value,
                "it has %zu weights, but its definition takes %zu", layer->weights.count, i);
    return layer->mixed ? narrow_output(import, result) : result;
}

void keras_require_inference(Import *import) {
    REQUIRE(import->context, !keras_call_of(import->node)->is_training,
            "the model calls it with training=True, and only inference is supported");
}

void keras_require_no_dropout(Import *import, const char *key) {
    if (import_real(import, key, 0) > 0)
        keras_require_inference(import);
}

const Argument *keras_argument(Import *import, int position, const char *names) {
    Call *call = keras_call_of(import->node);
    if (position >= 0 && (size_t)position < call->positional.items.count) {
        call->positions_read |= 1U << MINIMUM(position, MOST_POSITIONS - 1);
        return &call->positional.items.items[position];
    }
    Strings spellings = string_split(import->context->arena, names, ' ');
    for (size_t i = 0; i < spellings.count; i++) {
        const SourceAttribute *attribute = import_attribute(import, spellings.items[i]);
        if (attribute)
            return attribute->other;
    }
    return &none;
}

// An array of the plain numbers in nested lists; NULL if anything else is among them.
static Value *constant_of(Import *import, const Argument *argument, Element like) {
    Context *context = import->context;
    Arguments leaves = argument_leaves(context->arena, argument);
    ArgumentKind widest = ARGUMENT_BOOL;
    for (size_t i = 0; i < leaves.count; i++) {
        if (!argument_is_number(leaves.items[i]))
            return NULL;
        widest = MAXIMUM(widest, leaves.items[i]->kind);
    }
    Element element = widest == ARGUMENT_REAL      ? ELEMENT_FLOAT32
                      : widest == ARGUMENT_INTEGER ? ELEMENT_INT32
                                                   : ELEMENT_BOOL;
    if (like && (element_is_float(like) || (element_is_integer(like) && widest != ARGUMENT_REAL)))
        element = like;
    else if (argument->element)
        element = argument->element;

    int64_t sizes[MAX_RANK];
    int rank = 0;
    for (const Argument *list = argument; list->kind == ARGUMENT_LIST; list = argument_at(list, 0))
        sizes[rank_checked(context, ++rank) - 1] = (int64_t)list->items.count;
    union {
        double real;
        int64_t integer;
    } *numbers = arena_allocate(context->arena, leaves.count, sizeof *numbers);
    for (size_t i = 0; i < leaves.count; i++)
        if (widest == ARGUMENT_REAL)
            numbers[i].real = leaves.items[i]->real;
        else
            numbers[i].integer = leaves.items[i]->integer;
    Tensor wide =
        tensor_borrow(context, widest == ARGUMENT_REAL ? ELEMENT_FLOAT64 : ELEMENT_INT64, rank,
                      sizes, (Bytes){(void *)numbers, leaves.count * sizeof *numbers});
    Tensor tensor = tensor_converted(context, &wide, element);
    return build_constant(import->builder, &tensor);
}

Value *keras_value(Import *import, const Argument *argument, Element like) {
    Arena *arena = import->context->arena;
    if (!argument->kind)
        return NULL;
    if (argument->kind == ARGUMENT_TENSOR) {
        Value *value = scope_find(import->scope, argument->text);
        REQUIRE(import->context, value, "there is no tensor '%s'", argument->text);
        return value;
    }
    Value *constant = constant_of(import, argument, like);
    if (constant)
        return constant;
    Arguments tensors = argument_tensors(arena, argument);
    REQUIRE(import->context, argument->kind == ARGUMENT_LIST && tensors.count,
            "an argument is neither a tensor nor numbers");
    like = keras_value(import, tensors.items[0], like)->type.element;
    Values parts = {0};
    for (size_t i = 0; i < argument->items.count; i++) {
        Value *part = keras_value(import, &argument->items.items[i], like);
        REQUIRE(import->context, part, "a list of tensors holds None");
        PUSH(arena, parts, part);
    }
    return build_stack(import->builder, parts.items, (int)parts.count, 0);
}

Value *keras_required(Import *import, const Argument *argument, const Value *like) {
    REQUIRE(import->context, argument->kind, "a tensor is missing from the call");
    return keras_value(import, argument, like ? like->type.element : ELEMENT_NONE);
}

Value *keras_operand(Import *import, int position, const char *names, Element like) {
    Value *value = keras_value(import, keras_argument(import, position, names), like);
    REQUIRE(import->context, value, "the argument '%.*s' is missing", (int)strcspn(names, " "),
            names);
    return value;
}

Value *keras_autocast(Import *import, Value *x) {
    const Layer *layer = keras_call_of(import->node)->layer;
    return layer->kind == LAYER_PLAIN && element_is_float(x->type.element)
               ? build_cast(import->builder, x, layer->element)
               : x;
}

static const Argument *first_argument(Import *import) {
    return keras_argument(import, 0, "inputs x sequences images data input tensor query features");
}

Value *keras_input(Import *import) {
    const Argument *argument = first_argument(import);
    if (argument->kind == ARGUMENT_LIST && argument->items.count == 1 &&
        keras_call_of(import->node)->layer->kind != LAYER_OPERATOR)
        argument = argument_at(argument, 0);
    Value *x = keras_value(import, argument, ELEMENT_NONE);
    REQUIRE(import->context, x, "it is given no input");
    return keras_autocast(import, x);
}

Value *keras_real_input(Import *import) {
    Value *x = keras_input(import);
    return element_is_float(x->type.element)
               ? x
               : build_cast(import->builder, x, keras_call_of(import->node)->layer->element);
}

DimList keras_dims(Import *import, const Argument *argument) {
    Context *context = import->context;
    Arguments leaves = argument_leaves(context->arena, argument);
    VECTOR(Dim) dims = {0};
    FOR_EACH (const Argument *, leaf, leaves) {
        if (leaf->kind == ARGUMENT_TENSOR) {
            DimList contents = build_contents(import->builder,
                                              keras_value(import, leaf, ELEMENT_NONE), ANY_INTEGER);
            PUSH_ALL(context->arena, dims, contents.items, contents.count);
        } else {
            REQUIRE(context, leaf->kind <= ARGUMENT_INTEGER, "%s%s must be whole numbers",
                    argument->key ? argument->key : "an argument", argument->key ? "" : "'s items");
            PUSH(context->arena, dims,
                 leaf->kind ? dim_checked(context, leaf->integer) : dim_of(-1));
        }
    }
    return (DimList){checked_int(context, (int64_t)dims.count), dims.items};
}

int64_t keras_integer(Import *import, int position, const char *names, int64_t fallback) {
    const Argument *argument = keras_argument(import, position, names);
    if (!argument->kind)
        return fallback;
    DimList dims = keras_dims(import, argument);
    REQUIRE(import->context, dims.count == 1, "'%s' must be one number", names);
    return dim_required(import->context, dims.items[0], names);
}

double keras_real(Import *import, int position, const char *names, double fallback) {
    const Argument *argument = keras_argument(import, position, names);
    REQUIRE(import->context, !argument->kind || argument_is_number(argument),
            "'%s' must be one number", names);
    return argument->kind ? argument->real : fallback;
}

Axes keras_axes(Import *import, int position, const char *names, int rank, Axes fallback) {
    const Argument *argument = keras_argument(import, position, names);
    if (!argument->kind)
        return fallback;
    DimList dims = keras_dims(import, argument);
    Axes axes = 0;
    for (int i = 0; i < dims.count; i++)
        axes |= AXIS(axis_checked(import->context,
                                  dim_required(import->context, dims.items[i], "an axis"), rank));
    return axes;
}

int keras_axis(Import *import, int position, const char *names, int rank, int fallback) {
    return axis_checked(import->context, keras_integer(import, position, names, fallback), rank);
}

Element keras_element(Import *import, const char *names, Element fallback) {
    const Argument *argument = keras_argument(import, BY_NAME, names);
    if (!argument->kind)
        return fallback;
    const char *name = argument_string(argument);
    Element element = name ? element_named(name) : ELEMENT_NONE;
    REQUIRE(import->context, element, "the type %s is not supported", name ? name : "given");
    return element;
}

bool keras_channels_last(Import *import) {
    static const char *const formats[] = {"channels_first", "channels_last", "NCHW", "NHWC", NULL};
    const Keras *keras = import->reader;
    // Keras 1 saves no ordering for the layers that pad, crop or enlarge. All took one default.
    bool is_unsaid =
        keras->version == 1 && import->variant > 1 && !import_attribute(import, "data_format");
    REQUIRE(
        import->context, !is_unsaid || keras->has_theano_ordering != keras->has_tensorflow_ordering,
        "Keras 1 doesn't save whether its channels come first, and the other layers don't tell");
    return is_unsaid ? keras->has_tensorflow_ordering
                     : import_choice(import, "data_format", formats, 1) % 2;
}

void keras_window(Import *import, const char *name, int count, int fallback, int *sizes) {
    Integers given = import_integers(import, name);
    REQUIRE(import->context,
            given.count == 1 || given.count == (size_t)count || (!given.count && fallback),
            "'%s' must be %d numbers", name, count);
    for (size_t i = 0; i < (size_t)count; i++) {
        sizes[i] =
            given.count ? checked_int(import->context, given.items[i % given.count]) : fallback;
        REQUIRE(import->context, sizes[i] > 0, "'%s' must be positive", name);
    }
}

int64_t keras_size(Import *import, const char *name) {
    int size = 0;
    keras_window(import, name, 1, 0, &size);
    return size;
}

static Weight *find_weight(Import *import, const char *name) {
    const Layer *layer = keras_call_of(import->node)->layer;
    for (size_t i = 0; i < layer->weights.count; i++)
        if (string_equal(layer->weights.items[i].name, name))
            return &layer->weights.items[i];
    return NULL;
}

bool keras_has_weight(Import *import, const char *name) {
    return find_weight(import, name) != NULL;
}

const Tensor *keras_stored(Import *import, const char *name, const Shape *shape) {
    Context *context = import->context;
    const Keras *keras = import->reader;
    const Weight *weight = find_weight(import, name);
    const Hdf5Object *stored = weight ? weight->stored : NULL;
    REQUIRE(context, stored, "weight '%s' is missing%s", name,
            keras->has_weights ? " from the file" : ". Name the file of weights with --weights");
    REQUIRE(context, !stored->problem, "weight '%s' (%s) can't be read: %s", name, stored->path,
            stored->problem);
    Shape found = type_of_tensor(&stored->tensor).shape;
    REQUIRE(context, !shape || shape_equal(&found, shape),
            "weight '%s' (%s) has the shape %s, where the layer needs %s", name, stored->path,
            shape_text(context, &found), shape_text(context, shape));
    return &stored->tensor;
}

Value *keras_weight(Import *import, const char *name, Shape shape) {
    Weight *weight = find_weight(import, name);
    if (!weight)
        return NULL;
    const Tensor *stored = keras_stored(import, name, &shape);
    REQUIRE(import->context, element_is_float(stored->element), "weight '%s' (%s) holds %s", name,
            weight->stored->path, element_name(stored->element));
    if (!weight->value)
        weight->value =
            keras_rounded(import, name,
                          build_cast(import->builder, build_constant(import->builder, stored),
                                     keras_call_of(import->node)->layer->element));
    return weight->value;
}

Value *keras_added_weight(Import *import, int index, const Shape *shape) {
    const Layer *layer = keras_call_of(import->node)->layer;
    REQUIRE(import->context, (size_t)index < layer->weights.count,
            "the file has only %zu weights for it", layer->weights.count);
    const Weight *weight = &layer->weights.items[index];
    Shape stored = weight->stored ? type_of_tensor(&weight->stored->tensor).shape : (Shape){0};
    return keras_weight(import, weight->name, shape ? *shape : stored);
}

int keras_added_weight_named(Import *import, const char *name) {
    const Layer *layer = keras_call_of(import->node)->layer;
    int index = -1, count = 0;
    for (size_t i = 0; i < layer->weights.count; i++) {
        if (string_equal(path_name(layer->weights.items[i].name), name)) {
            index = (int)i;
            count++;
        }
    }
    return count == 1 ? index : -1;
}

// The tensors among the arguments are the node's inputs already.
void keras_expose(Import *import) {
    Context *context = import->context;
    Call *call = keras_call_of(import->node);
    keras_require_inference(import);
    for (size_t i = 0; i < import->node->inputs.count; i++)
        REQUIRE(context, !map_get(&((Keras *)import->reader)->masks, import->node->inputs.items[i]),
                "its input carries a mask, which an added layer can't follow");
    for (size_t i = 0; i < MINIMUM(call->positional.items.count, MOST_POSITIONS); i++)
        if (argument_tensors(context->arena, &call->positional.items.items[i]).count)
            call->positions_read |= 1U << i;
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        const Argument *argument = attribute->other;
        if (argument->kind == ARGUMENT_TENSOR)
            attribute->value = keras_value(import, argument, ELEMENT_NONE);
        attribute->was_read |= string_equal(attribute->name, "trainable") ||
                               string_ends_with(attribute->name, "_initializer") ||
                               string_ends_with(attribute->name, "_regularizer") ||
                               string_ends_with(attribute->name, "_constraint");
    }
}

Value *keras_mask_of(Import *import, const Argument *tensor) {
    const Keras *keras = import->reader;
    return tensor->kind == ARGUMENT_TENSOR ? map_get(&keras->masks, tensor->text) : NULL;
}

Value *keras_input_mask(Import *import, size_t index) {
    Arena *arena = import->context->arena;
    Arguments given = argument_leaves(arena, keras_argument(import, BY_NAME, "mask"));
    if (index < given.count && given.items[index]->kind == ARGUMENT_TENSOR)
        return build_cast(import->builder, keras_value(import, given.items[index], ELEMENT_NONE),
                          ELEMENT_BOOL);
    Arguments inputs = argument_tensors(arena, first_argument(import));
    return index < inputs.count ? keras_mask_of(import, inputs.items[index]) : NULL;
}

void keras_set_mask(Import *import, int output, Value *mask) {
    Keras *keras = import->reader;
    if (mask && (size_t)output < import->node->outputs.count)
        map_put(&keras->masks, import->node->outputs.items[output], mask);
}

Value *keras_keep_mask(Import *import, Value *result) {
    if (keras_call_of(import->node)->layer->kind != LAYER_OPERATOR)
        keras_set_mask(import, 0, keras_input_mask(import, 0));
    return result;
}
