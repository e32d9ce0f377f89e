#include "formats/pytorch/read/pickled.h"

#include "formats/pytorch/read/program.h"
#include "wire/pickle.h"

typedef struct {
    const Zip *zip;
    const char *folder;
    const Pickle *attributes;
} Subclass;

static Element element_of_storage(Context *context, const char *name) {
    static const char *const names[ELEMENT_COUNT] = {
        [ELEMENT_FLOAT32] = "torch.FloatStorage",     [ELEMENT_FLOAT16] = "torch.HalfStorage",
        [ELEMENT_BFLOAT16] = "torch.BFloat16Storage", [ELEMENT_FLOAT64] = "torch.DoubleStorage",
        [ELEMENT_INT8] = "torch.CharStorage",         [ELEMENT_INT16] = "torch.ShortStorage",
        [ELEMENT_INT32] = "torch.IntStorage",         [ELEMENT_INT64] = "torch.LongStorage",
        [ELEMENT_UINT8] = "torch.ByteStorage",        [ELEMENT_BOOL] = "torch.BoolStorage"};
    for (Element element = ELEMENT_NONE; name && element < ELEMENT_COUNT; element++)
        if (string_equal(names[element], name))
            return element;
    fail(context, "a pickled tensor has a type that nnferry lacks");
}

// The arguments are the storage, the offset, the sizes and the strides. A storage is described by a
// word, its class, and the name of its entry.
static Value *build_plain(Builder *builder, const Subclass *source, const Pickle *arguments) {
    Context *context = builder->context;
    const Pickle *storage = pickle_at(pickle_at(arguments, 0), 0), *sizes = pickle_at(arguments, 2);
    const char *entry = pickle_at(storage, 2)->text;
    Placement placement = {rank_checked(context, (int64_t)sizes->items.count)};
    REQUIRE(context, entry && pickle_at(arguments, 3)->items.count == sizes->items.count,
            "a pickled tensor is damaged");
    for (int axis = 0; axis < placement.rank; axis++) {
        placement.sizes[axis] = pickle_at(sizes, (size_t)axis)->integer;
        placement.strides[axis] = pickle_at(pickle_at(arguments, 3), (size_t)axis)->integer;
    }
    entry = string_format(context->arena, "%sdata/%s", source->folder, entry);
    Tensor tensor = pytorch_view_storage(
        context, element_of_storage(context, pickle_at(storage, 1)->text), &placement,
        pickle_at(arguments, 1)->integer, zip_get(source->zip, entry), entry);
    return build_constant(builder, &tensor);
}

static Value *build_object(Builder *builder, Subclass source, const Pickle *object) {
    Context *context = builder->context;
    const Pickle *arguments = pickle_call_of(object, "torch._utils._rebuild_parameter");
    object = arguments ? pickle_at(arguments, 0) : object;
    arguments = pickle_call_of(object, "torch._utils._rebuild_tensor_v2");
    if (arguments)
        return build_plain(builder, &source, arguments);
    arguments = pickle_call_of(object, "torch._tensor._rebuild_from_type_v2");
    REQUIRE(context, arguments,
            "a pickle holds an object that only Python can load; make it a plain tensor before the "
            "export");
    source.attributes = pickle_at(arguments, 3);
    return value_handle(context, COPY_ARRAY(context->arena, Subclass, &source, 1));
}

Value *pytorch_unpickle(Builder *builder, Bytes archive) {
    Context *context = builder->context;
    REQUIRE(context, zip_detect(archive),
            "a pickle holds an object that only Python can load; make it a plain tensor before the "
            "export");
    Subclass source = {zip_open(context, archive)};
    source.folder = pytorch_folder_of(source.zip, "data.pkl");
    REQUIRE(context, source.folder, "a pickled tensor is damaged");
    Bytes pickle = zip_get(source.zip, string_format(context->arena, "%sdata.pkl", source.folder));
    return build_object(builder, source, pickle_parse(context, pickle));
}

Value *pytorch_inner_tensor(Builder *builder, const Value *subclass, const char *attribute) {
    REQUIRE(builder->context, subclass->handle && !subclass->is_complex,
            "its input is no stored subclass of Tensor");
    const Subclass *source = subclass->handle;
    return build_object(builder, *source, pickle_find(source->attributes, attribute));
}
