// TensorArray and TensorList. Both become one tensor, whose first axis counts the items.
//
// A TensorArray is addressed by a handle and ordered by a "flow" that every change passes on. Here
// the flow is the list, so the two kinds differ only in where their operands are.
#include "import/tensorflow/operators.h"

typedef struct {
    HandleKind kind;
    Value *items; // NULL until their shape is known, which is often at the first write
    Dim count;    // until then
    bool grows;
} List;

enum { TENSOR_LIST, TENSOR_ARRAY };

static Value *list_value(Context *context, List list) {
    list.kind = HANDLE_LIST;
    if (list.items)
        list.count = value_dim(list.items, 0);
    return value_handle(context, COPY_ARRAY(context->arena, List, &list, 1));
}

static List list_input(Import *import) {
    int index = import->variant == TENSOR_ARRAY ? import->input_count - 1 : 0;
    const List *list =
        import->input_count ? tensorflow_handle(import->inputs[index], HANDLE_LIST) : NULL;
    REQUIRE(import->context, list, "input %d must be a TensorArray or a TensorList", index);
    return *list;
}

static void make_room(Builder *builder, List *list, Element element, const Shape *item) {
    if (!list->items) {
        Shape shape = shape_inserted(builder->context, item, 0, list->count);
        list->items = build_filled(builder, element, &shape, 0);
    }
}

static void make_room_like(Builder *builder, List *list, const Value *items) {
    REQUIRE(builder->context, value_rank(items), "a scalar can't be split into items");
    Shape item = shape_without(value_shape(items), AXIS(0));
    make_room(builder, list, items->type.element, &item);
}

// Gives the list zeroes if an operand, where -1 stands for the unknown, tells their whole shape.
static void make_room_as_declared(Import *import, List *list, int index) {
    Value *declared = import_input(import, index);
    DimList dims;
    if (value_rank(declared) != 1 || !value_contents(declared, &dims))
        return;
    for (int i = 0; i < dims.count; i++)
        if (dim_is(dims.items[i], -1))
            return;
    Shape item = tensorflow_shape(import, index);
    make_room(import->builder, list,
              tensorflow_element_attribute(import, "element_dtype", ELEMENT_NONE), &item);
}

static Value *items_of(Import *import) {
    List list = list_input(import);
    if (import->variant == TENSOR_LIST && !list.items)
        make_room_as_declared(import, &list, import->input_count - 1);
    REQUIRE(import->context, list.items,
            "it reads a list that nothing was written to, and whose items have no known shape");
    return list.items;
}

Value *tensorflow_list_unwrapped(Value *value) {
    const List *list = tensorflow_handle(value, HANDLE_LIST);
    return list ? list->items : value;
}

Value *tensorflow_list_wrapped(Context *context, const Value *like, Value *items) {
    const List *list = tensorflow_handle(like, HANDLE_LIST);
    return list ? list_value(context, (List){.items = items, .grows = list->grows}) : items;
}

// A list with zeroes for items, shaped like those of `written`, unless it has items already.
static Value *list_shaped(Builder *builder, Value *list, Value *written) {
    const List *empty = tensorflow_handle(list, HANDLE_LIST);
    Value *items = tensorflow_list_unwrapped(written);
    if (!empty || empty->items || !items || items->handle)
        return list;
    List shaped = *empty;
    make_room_like(builder, &shaped, items);
    return list_value(builder->context, shaped);
}

Value *tensorflow_carried_tensor(Context *context, Value *value) {
    Value *tensor = tensorflow_list_unwrapped(value);
    REQUIRE(context, tensor && !tensor->handle,
            "only tensors, and lists whose items have a known shape, can pass through it");
    return tensor;
}

// A list learns the shape of its items when the body first writes to it. To carry it as a tensor
// that must be known before, so one round is built in a graph that is then dropped.
void tensorflow_shape_lists(Import *import, TensorflowRound build_round) {
    int count = import->input_count;
    bool is_needed = false;
    for (int i = 0; i < count; i++)
        is_needed |= !tensorflow_list_unwrapped(import->inputs[i]);
    if (!is_needed)
        return;
    Builder *trial = builder_open_subgraph(import->builder);
    Value **carried = COPY_ARRAY(import->context->arena, Value *, import->inputs, count);
    for (int i = 0; i < count; i++)
        if (!carried[i]->handle)
            carried[i] = builder_add_carried(trial, &carried[i]->type);
    Values next = build_round(import, trial, carried);
    for (int i = 0; i < count; i++)
        import->inputs[i] = list_shaped(import->builder, import->inputs[i], next.items[i]);
}

static Value *import_array(Import *import) {
    import_ignore(import,
                  "element_shape clear_after_read identical_element_shapes tensor_array_name");
    List list = {.count = tensorflow_dim(import, 0, ANY_SIZE),
                 .grows = import_flag(import, "dynamic_size", false)};
    Value *value = list_value(import->context, list);
    return BUNDLE(import->context, value, value);
}

static Value *import_reserve(Import *import) {
    bool is_empty = import->variant;
    List list = {.count = is_empty ? dim_of(0) : tensorflow_dim(import, 1, ANY_SIZE)};
    make_room_as_declared(import, &list, 0);
    return list_value(import->context, list);
}

static Value *import_from_tensor(Import *import) {
    return list_value(import->context, (List){.items = import_input(import, 0)});
}

static Value *import_length(Import *import) {
    return build_size(import->builder, ELEMENT_INT32, list_input(import).count);
}

static Value *import_item_shape(Import *import) {
    List list = list_input(import);
    REQUIRE(import->context, list.items, "the list's items have no known shape");
    return build_sizes(
        import->builder, tensorflow_element_attribute(import, "shape_type", ELEMENT_INT32),
        &SHAPE(dim_of(value_rank(list.items) - 1)), value_shape(list.items)->dims + 1);
}

// Whether `indices` is 0, 1, ... count - 1.
static bool is_whole_range(const Value *indices, Dim count) {
    if (value_rank(indices) != 1 || !dim_equal(value_dim(indices, 0), count))
        return false;
    if (indices->constant) {
        for (int64_t i = 0; i < dim_value(count); i++)
            if (tensor_integer(indices->constant, i) != i)
                return false;
        return true;
    }
    const Node *range = value_made_by(indices, OP_RANGE);
    double start, step;
    return range && value_is_uniform(node_input(range, 0), &start) && start == 0 &&
           value_is_uniform(node_input(range, 1), &step) && step == 1;
}

// One item, or several.
static Value *import_read(Import *import) {
    import_ignore(import, "element_shape");
    Value *items = items_of(import), *indices = import_input(import, 1);
    if (is_whole_range(indices, value_dim(items, 0)))
        return items;
    return BUILD(import->builder, OP_GATHER, items, indices);
}

static Value *import_stack(Import *import) {
    import_ignore(import, "num_elements");
    return items_of(import);
}

// The items joined along their own first axis, and the length of each.
static Value *import_joined(Import *import) {
    import_ignore(import, "element_shape_except0");
    Builder *builder = import->builder;
    Value *items = list_input(import).items;
    REQUIRE(import->context, items && value_rank(items) > 1, "the list has no items to join");
    Shape shape = shape_without(value_shape(items), AXIS(0));
    shape.dims[0] = shape_product(import->context, value_shape(items), 0, 2);
    Value *length = build_size(builder, ELEMENT_INT64, value_dim(items, 1));
    return BUNDLE(import->context, build_reshape(builder, items, shape),
                  build_expand(builder, length, SHAPE(value_dim(items, 0))));
}

static void resize(Builder *builder, List *list, Dim count) {
    if (list->items)
        list->items = build_pad_axis(builder, list->items, 0, dim_of(0),
                                     dim_subtract(builder->context, count, list->count), NULL);
    list->count = count;
}

static Value *written(Import *import, List list, Value *indices, Value *items, bool grows) {
    Builder *builder = import->builder;
    Context *context = import->context;
    REQUIRE(context, value_rank(indices) == 1, "the indices must be a vector");
    Dim count = value_dim(indices, 0);
    if (is_whole_range(indices, grows ? dim_maximum(context, count, list.count) : list.count)) {
        list.items = items;
        return list_value(context, list);
    }
    if (grows) {
        Value *highest = build_reduce(builder, indices, REDUCTION_MAXIMUM, AXIS(0), false);
        Dim needed =
            dim_add(context, build_contents(builder, highest, ANY_SIZE).items[0], dim_of(1));
        resize(builder, &list, dim_maximum(context, list.count, needed));
    }
    make_room_like(builder, &list, items);
    list.items = BUILD(builder, OP_SCATTER_ND, list.items,
                       build_unsqueeze(builder, indices, AXIS(1)), items);
    return list_value(context, list);
}

static Value *import_write(Import *import) {
    Builder *builder = import->builder;
    List list = list_input(import);
    bool grows = import_flag(import, "resize_if_index_out_of_bounds", false) || list.grows;
    return written(import, list, build_reshape(builder, import_input(import, 1), SIZES(1)),
                   build_unsqueeze(builder, import_input(import, 2), AXIS(0)), grows);
}

static Value *import_scatter(Import *import) {
    List list = list_input(import);
    bool is_array = import->variant == TENSOR_ARRAY;
    return written(import, list, import_input(import, is_array ? 1 : 2),
                   import_input(import, is_array ? 2 : 1), list.grows);
}

// A length of -1 stands for as many as the indices need.
static Value *import_scatter_into_new(Import *import) {
    Dim count = tensorflow_dim(import, 3, (Interval){-1, INT64_MAX});
    bool grows = dim_is(count, -1);
    return written(import, (List){.count = grows ? dim_of(0) : count}, import_input(import, 1),
                   import_input(import, 0), grows);
}

static Value *import_resize(Import *import) {
    List list = list_input(import);
    resize(import->builder, &list, tensorflow_dim(import, 1, ANY_SIZE));
    return list_value(import->context, list);
}

static Value *import_push(Import *import) {
    List list = list_input(import);
    Value *item = build_unsqueeze(import->builder, import_input(import, 1), AXIS(0));
    make_room_like(import->builder, &list, item);
    list.items = CONCAT(import->builder, 0, list.items, item);
    return list_value(import->context, list);
}

static Value *import_pop(Import *import) {
    Value *items = items_of(import);
    Dim last = dim_subtract(import->context, value_dim(items, 0), dim_of(1));
    List rest = {.items = build_slice(import->builder, items, 0, dim_of(0), last)};
    return BUNDLE(import->context, list_value(import->context, rest),
                  build_index(import->builder, items, 0, last));
}

const ImportRow tensorflow_shared_control_lists_imports[] = {
    {"TensorArrayV3", import_array, TENSOR_ARRAY},
    {"TensorArraySizeV3", import_length, TENSOR_ARRAY},
    {"TensorArrayReadV3", import_read, TENSOR_ARRAY},
    {"TensorArrayGatherV3", import_read, TENSOR_ARRAY},
    {"TensorArrayConcatV3", import_joined, TENSOR_ARRAY},
    {"TensorArrayWriteV3", import_write, TENSOR_ARRAY},
    {"TensorArrayScatterV3", import_scatter, TENSOR_ARRAY},
    {"TensorListReserve", import_reserve, false},
    {"EmptyTensorList", import_reserve, true},
    {"TensorListFromTensor", import_from_tensor, TENSOR_LIST},
    {"TensorListLength", import_length, TENSOR_LIST},
    {"TensorListElementShape", import_item_shape, TENSOR_LIST},
    {"TensorListGetItem", import_read, TENSOR_LIST},
    {"TensorListGather", import_read, TENSOR_LIST},
    {"TensorListStack", import_stack, TENSOR_LIST},
    {"TensorListConcatV2", import_joined, TENSOR_LIST},
    {"TensorListSetItem", import_write, TENSOR_LIST},
    {"TensorListScatterIntoExistingList", import_scatter, TENSOR_LIST},
    {"TensorListScatterV2", import_scatter_into_new, TENSOR_LIST},
    {"TensorListResize", import_resize, TENSOR_LIST},
    {"TensorListPushBack", import_push, TENSOR_LIST},
    {"TensorListPopBack", import_pop, TENSOR_LIST},
    {0},
};
