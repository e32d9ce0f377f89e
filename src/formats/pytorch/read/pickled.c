#include "formats/pytorch/read/pickled.h"

#include "formats/pytorch/read/program.h"

#define REBUILD_TENSOR "torch._utils._rebuild_tensor_v2"
#define REBUILD_SUBCLASS "torch._tensor._rebuild_from_type_v2"
#define ONLY_PYTHON                                                                                \
    "a pickle holds an object that only Python can load; make it a plain tensor before the export"

Tensor pytorch_view_storage(Context *context, Element element, bool is_complex, Placement placement,
                            int64_t first, Bytes storage, const char *name) {
    if (is_complex) {
        for (int i = 0; i < placement.rank; i++)
            placement.strides[i] = checked_multiply(context, placement.strides[i], 2);
        int last = rank_checked(context, ++placement.rank) - 1;
        placement.sizes[last] = 2;
        placement.strides[last] = 1;
        first = checked_multiply(context, first, 2);
    }
    Tensor tensor = {element, placement.rank};
    if (!element_count_checked(context, tensor.rank, placement.sizes))
        return tensor_allocate(context, element, tensor.rank, placement.sizes);
    int64_t last = first;
    for (int i = 0; i < tensor.rank; i++) {
        tensor.sizes[i] = placement.sizes[i];
        tensor.strides[i] = tensor.sizes[i] > 1 ? placement.strides[i] : 0;
        REQUIRE(context, tensor.strides[i] >= 0, "'%s' has a negative stride", name);
        last = checked_add(context, last,
                           checked_multiply(context, tensor.sizes[i] - 1, tensor.strides[i]));
    }
    size_t size = element_size(element);
    REQUIRE(context, storage.size,
            "'%s' has no contents, as when a model is built on the meta device", name);
    REQUIRE(context, first >= 0 && (uint64_t)last < storage.size / size,
            "'%s' reaches past the %zu bytes that are stored for it", name, storage.size);
    tensor.data = storage.data + (size_t)first * size;
    return tensor;
}

static Element element_of_storage(Context *context, const char *name) {
    static const struct {
        const char *name;
        Element element;
    } storages[] = {{"torch.FloatStorage", ELEMENT_FLOAT32},
                    {"torch.HalfStorage", ELEMENT_FLOAT16},
                    {"torch.BFloat16Storage", ELEMENT_BFLOAT16},
                    {"torch.DoubleStorage", ELEMENT_FLOAT64},
                    {"torch.CharStorage", ELEMENT_INT8},
                    {"torch.ShortStorage", ELEMENT_INT16},
                    {"torch.IntStorage", ELEMENT_INT32},
                    {"torch.LongStorage", ELEMENT_INT64},
                    {"torch.ByteStorage", ELEMENT_UINT8},
                    {"torch.BoolStorage", ELEMENT_BOOL},
                    {"torch.ComplexFloatStorage", ELEMENT_FLOAT32},
                    {"torch.ComplexDoubleStorage", ELEMENT_FLOAT64},
                    {"torch.QInt8Storage", ELEMENT_INT8},
                    {"torch.QUInt8Storage", ELEMENT_UINT8},
                    {"torch.QInt32Storage", ELEMENT_INT32}};
    for (size_t i = 0; i < COUNT_OF(storages); i++)
        if (string_equal(storages[i].name, name))
            return storages[i].element;
    fail(context, "a pickled tensor is in a %s, which nnferry lacks", name);
}

// A Parameter is a tensor to us, whatever attributes Python has put on it.
static const Pickle *without_parameter(const Pickle *object) {
    const Pickle *plain = pickle_call_of(object, "torch._utils._rebuild_parameter");
    const Pickle *arguments =
        plain ? plain : pickle_call_of(object, "torch._utils._rebuild_parameter_with_state");
    return arguments ? pickle_at(arguments, 0) : object;
}

// The arguments are the storage, the offset, the sizes and the strides. A storage is described by a
// word, its class, and its key.
bool pytorch_describe_pickled(Context *context, const Pickle *object, PickledTensor *tensor) {
    object = without_parameter(object);
    const Pickle *quantized = pickle_call_of(object, "torch._utils._rebuild_qtensor");
    const Pickle *arguments = quantized ? quantized : pickle_call_of(object, REBUILD_TENSOR);
    // One on which Python has put attributes is pickled as a subclass is.
    const Pickle *typed = pickle_call_of(object, REBUILD_SUBCLASS);
    if (typed && string_equal(pickle_at(typed, 0)->text, REBUILD_TENSOR) &&
        string_equal(pickle_at(typed, 1)->text, "torch.Tensor"))
        arguments = pickle_at(typed, 2);
    if (!arguments)
        return false;
    const Pickle *storage = pickle_at(pickle_at(arguments, 0), 0);
    const Pickle *sizes = pickle_at(arguments, 2), *strides = pickle_at(arguments, 3);
    const char *kind = pickle_at(storage, 1)->text, *key = pickle_at(storage, 2)->text;
    REQUIRE(context, kind && key && strides->items.count == sizes->items.count,
            "a pickled tensor is damaged");
    *tensor = (PickledTensor){key,
                              element_of_storage(context, kind),
                              string_starts_with(kind, "torch.Complex"),
                              {rank_checked(context, (int64_t)sizes->items.count)},
                              pickle_at(arguments, 1)->integer,
                              quantized ? pickle_at(arguments, 4) : NULL};
    for (size_t axis = 0; axis < sizes->items.count; axis++) {
        tensor->placement.sizes[axis] = pickle_at(sizes, axis)->integer;
        tensor->placement.strides[axis] = pickle_at(strides, axis)->integer;
    }
    return true;
}

static Tensor stored_numbers(Storages *storages, const PickledTensor *tensor) {
    Context *context = storages->zip->context;
    const char *entry = string_format(context->arena, "%s%s", storages->folder, tensor->key);
    if (!map_get(&storages->contents, tensor->key)) {
        Bytes bytes = zip_get(storages->zip, entry);
        map_put(&storages->contents, tensor->key, COPY_ARRAY(context->arena, Bytes, &bytes, 1));
    }
    return pytorch_view_storage(context, tensor->element, tensor->is_complex, tensor->placement,
                                tensor->first, *(Bytes *)map_get(&storages->contents, tensor->key),
                                entry);
}

// A quantizer has a scheme, and then a scale and a zero point; or a tensor of each, and their axis.
static const Quantization *quantization_of(Storages *storages, const PickledTensor *tensor) {
    Context *context = storages->zip->context;
    const Pickle *scale = pickle_at(tensor->quantizer, 1), *point = pickle_at(tensor->quantizer, 2);
    if (scale->kind == PICKLE_REAL)
        return quantization_single(context, tensor->element, (float)scale->real, point->integer);
    PickledTensor parts[2];
    REQUIRE(context,
            pytorch_describe_pickled(context, scale, &parts[0]) &&
                pytorch_describe_pickled(context, point, &parts[1]) &&
                element_is_integer(parts[1].element),
            "a tensor is quantized in a way that nnferry lacks");
    Tensor scales = stored_numbers(storages, &parts[0]),
           points = stored_numbers(storages, &parts[1]);
    REQUIRE(context, tensor_count(&scales) == tensor_count(&points), "a pickled tensor is damaged");
    return quantization_create(
        context,
        &(Quantization){.storage = tensor->element,
                        .axis = axis_checked(context, pickle_at(tensor->quantizer, 3)->integer,
                                             tensor->placement.rank),
                        .count = (size_t)tensor_count(&scales),
                        .scales = tensor_array(context->arena, &scales, ELEMENT_FLOAT32),
                        .zero_points = tensor_array(context->arena, &points, ELEMENT_INT32)});
}

Value *pytorch_build_pickled(Builder *builder, Storages *storages, const PickledTensor *tensor) {
    Tensor numbers = stored_numbers(storages, tensor);
    Type type = type_of_tensor(&numbers);
    type.quantization = tensor->quantizer ? quantization_of(storages, tensor) : NULL;
    type_check(builder->context, &type);
    return build_quantized_constant(builder, &numbers, type.quantization);
}

Saved pytorch_open_saved(Context *context, Bytes archive) {
    Arena *arena = context->arena;
    REQUIRE(context, zip_detect(archive), ONLY_PYTHON);
    const Zip *zip = zip_open(context, archive);
    const char *folder = pytorch_folder_of(zip, "data.pkl");
    REQUIRE(context, folder, "a pickled tensor is damaged");
    Storages storages = {zip, string_format(arena, "%sdata/", folder), {arena}};
    return (Saved){COPY_ARRAY(arena, Storages, &storages, 1),
                   pickle_parse(context, zip_get(zip, string_format(arena, "%sdata.pkl", folder)))};
}

Value *pytorch_build_saved(Builder *builder, Saved saved) {
    Context *context = builder->context;
    PickledTensor tensor;
    if (pytorch_describe_pickled(context, saved.object, &tensor))
        return pytorch_build_pickled(builder, saved.storages, &tensor);
    const Pickle *arguments = pickle_call_of(without_parameter(saved.object), REBUILD_SUBCLASS);
    REQUIRE(context, arguments, ONLY_PYTHON);
    Saved attributes = {saved.storages, pickle_at(arguments, 3)};
    return value_handle(context, COPY_ARRAY(context->arena, Saved, &attributes, 1));
}

Value *pytorch_inner_tensor(Builder *builder, const Value *subclass, const char *attribute) {
    REQUIRE(builder->context, subclass->handle && !subclass->is_complex,
            "its input is no stored subclass of Tensor");
    const Saved *attributes = subclass->handle;
    return pytorch_build_saved(
        builder, (Saved){attributes->storages, pickle_find(attributes->object, attribute)});
}
