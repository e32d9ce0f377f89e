// Weight files: records without names, in the order of the parameters' sorted names.
#include "formats/paddle/read/program.h"
#include "formats/paddle/schema.h"
#include "wire/cursor.h"
#include "wire/proto.h"

#define MISMATCH_ADVICE "so these are the weights of another model"

static const char *sizes_text(Context *context, Integers sizes) {
    Text text = {.arena = context->arena};
    for (size_t i = 0; i < MINIMUM(sizes.count, MAX_RANK); i++)
        text_format(&text, i ? ", %lld" : "%lld", (long long)sizes.items[i]);
    return text_string(&text);
}

// Releases differ in whether a single number has an axis. The bytes that a recurrent layer's
// dropout keeps are declared without a shape.
static bool fits(const Tensor *tensor, Integers declared) {
    if (tensor->element == ELEMENT_UINT8 && !declared.count)
        return true;
    if (tensor_count(tensor) == 1 && declared.count + (size_t)tensor->rank <= 1)
        return !declared.count || declared.items[0] == 1;
    bool agrees = declared.count == (size_t)tensor->rank;
    for (int i = 0; agrees && i < tensor->rank; i++)
        agrees = declared.items[i] < 0 || declared.items[i] == tensor->sizes[i];
    return agrees;
}

static const Tensor *take_record(Cursor *cursor, const PaddleVariable *variable) {
    Context *context = cursor->context;
    cursor->complaint = string_format(
        context->arena, "it ends before the weights '%s' do: it is cut short, or another model's",
        variable->name);
    REQUIRE(context, cursor_take_number(cursor, 4) == 0,
            "where the weights '%s' should begin it has no tensor, so it is no .pdiparams file of "
            "this model",
            variable->name);
    for (uint64_t levels = cursor_take_number(cursor, 8); levels > 0; levels--)
        cursor_take(cursor, cursor_take_number(cursor, 8)); // where sequences begin
    cursor_take(cursor, 4);
    const PaddleTensorDesc *stored =
        proto_decode(context->arena, SCHEMA(PaddleTensorDesc),
                     cursor_take(cursor, cursor_take_number(cursor, 4)));
    Integers sizes = {stored->dims.count, stored->dims.items};
    Element element = paddle_element_numbered(stored->data_type);
    REQUIRE(context, element, "the weights '%s' have the type %lld, which nnferry doesn't read",
            variable->name, (long long)stored->data_type);
    Tensor tensor = tensor_outline(context, element, (int64_t)sizes.count, sizes.items);
    REQUIRE(context, fits(&tensor, variable->sizes),
            "the weights '%s' should have the shape [%s], but have [%s], " MISMATCH_ADVICE,
            variable->name, sizes_text(context, variable->sizes), sizes_text(context, sizes));
    tensor.data = cursor_take(cursor, tensor_bytes(&tensor)).data;
    return COPY_ARRAY(context->arena, Tensor, &tensor, 1);
}

static void read_file(const PaddleProgram *program, const char *path, Strings names, Map *tensors) {
    Context *context = program->context;
    Location location = context->location;
    Cursor cursor = {context, file_map(context, path)};
    context->location = (Location){path};
    FOR_EACH (const char *, name, names)
        if (!map_get(tensors, name))
            map_put(tensors, name, take_record(&cursor, map_get(&program->variables, name)));
    REQUIRE(context, !cursor.rest.size,
            "%zu bytes follow the model's last weights, " MISMATCH_ADVICE, cursor.rest.size);
    context->location = location;
}

Map paddle_parameters(const PaddleProgram *program, const char *path, const char *folder) {
    Context *context = program->context;
    Map tensors = {.arena = context->arena};
    Strings names = {0};
    FOR_EACH (const PaddleVariable *, parameter, program->parameters)
        PUSH(context->arena, names, parameter->name);
    strings_sort(names);
    if (path && names.count)
        read_file(program, path, names, &tensors);
    for (size_t i = 0; !path && i < names.count; i++) {
        const char *own = path_inside(context, folder, names.items[i]);
        REQUIRE(context, file_exists(context, own),
                "there is no .pdiparams file beside it, nor a file for the weights '%s'; give the "
                "weights with --weights",
                names.items[i]);
        if (!map_get(&tensors, names.items[i]))
            read_file(program, own, paddle_name(context->arena, names.items[i]), &tensors);
    }
    return tensors;
}
