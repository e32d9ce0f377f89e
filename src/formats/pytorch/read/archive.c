// The zip archive that torch.export.save writes, and the tensors in it.
#include "formats/pytorch/read/program.h"

#include <string.h>

enum {
    OLDEST_SCHEMA = 5,
    NEWEST_SCHEMA = 8,
    STRIDED_LAYOUT = 7,
    COMPLEX_HALF = 9,
    COMPLEX_DOUBLE = 11
};

#define OLD_PROGRAM "serialized_exported_program.json" // before PyTorch 2.8
#define HOW_TO_EXPORT                                                                              \
    "\n    program = torch.export.export(model.eval(), (example_input,))"                          \
    "\n    torch.export.save(program, \"model.pt2\")"

const char *pytorch_folder_of(const Zip *zip, const char *name) {
    for (size_t i = 0; i < zip->entries.count; i++) {
        const char *entry = zip->entries.items[i].name, *slash = strchr(entry, '/');
        const char *rest = slash ? slash + 1 : entry;
        if (string_equal(rest, name))
            return string_format(zip->context->arena, "%.*s", (int)(rest - entry), entry);
    }
    return NULL;
}

// What torch.save wrote before it used zip: a pickle that begins with a long magic number.
static bool is_bare_pickle(Bytes content) {
    static const char magic[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    return content.size > 2 && content.data[0] == 0x80 &&
           bytes_start_with((Bytes){content.data + 2, content.size - 2}, magic);
}

const char *pytorch_script_folder(const Zip *zip) {
    const char *folder = pytorch_folder_of(zip, "constants.pkl");
    return folder ? folder : pytorch_folder_of(zip, "attributes.pkl"); // as in PyTorch 1.2
}

Likeness pytorch_detect(Context *context, const char *path, Bytes content) {
    if (!zip_detect(content))
        return is_bare_pickle(content) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    const Zip *zip = zip_try_open(context, content);
    if (!zip) // the reader says what is wrong with it
        return string_ends_with(path, ".pt2") ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
    bool is_ours = pytorch_folder_of(zip, "archive_format") || pytorch_folder_of(zip, "data.pkl") ||
                   pytorch_folder_of(zip, OLD_PROGRAM);
    return is_ours && !pytorch_script_folder(zip) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

const Zip *pytorch_open_zip(Context *context, Bytes content) {
    const Zip *zip = is_bare_pickle(content) ? NULL : zip_open(context, content);
    REQUIRE(context, zip && (!pytorch_folder_of(zip, "data.pkl") || pytorch_script_folder(zip)),
            "this is a checkpoint of torch.save, which has weights but no graph. In Python, make "
            "the model from its source, load the checkpoint, and export it:" HOW_TO_EXPORT);
    const char *folder = pytorch_folder_of(zip, "byteorder");
    REQUIRE(context,
            !folder || bytes_are(zip_get(zip, string_format(context->arena, "%sbyteorder", folder)),
                                 "little"),
            "its weights are big-endian; save the model on a little-endian machine");
    return zip;
}

static const ZipEntry *entry_named(const Archive *archive, const char *start, const char *name,
                                   const char *end) {
    Arena *arena = archive->zip->context->arena;
    return zip_find(archive->zip,
                    string_format(arena, "%s%s%s%s", archive->folder, start, name, end));
}

// The name of the only program in the archive.
static const char *program_name(const Archive *archive) {
    Context *context = archive->zip->context;
    const char *folder = string_format(context->arena, "%smodels/", archive->folder);
    Strings names = {0};
    for (size_t i = 0; i < archive->zip->entries.count; i++) {
        const char *entry = archive->zip->entries.items[i].name;
        if (string_starts_with(entry, folder) && string_ends_with(entry, ".json"))
            PUSH(context->arena, names, path_with_ending(context, entry + strlen(folder), ""));
    }
    REQUIRE(context, names.count,
            "the archive holds no exported program; if it is compiled by AOTInductor, save the "
            "program itself:" HOW_TO_EXPORT);
    REQUIRE(context, names.count == 1,
            "the archive holds several programs (%s); save the one to convert with "
            "torch.export.save",
            string_join(context->arena, names.items, names.count));
    return names.items[0];
}

static Json parse_entry(const Archive *archive, const ZipEntry *entry) {
    Context *context = archive->zip->context;
    return entry ? json_parse(context, zip_contents(archive->zip, entry)) : (Json){context};
}

// Before PyTorch 2.9, the tensors were in dictionaries that torch.save wrote.
static void add_saved(Archive *archive, const ZipEntry *entry) {
    Context *context = archive->zip->context;
    if (!entry || !entry->size)
        return;
    Saved all = pytorch_open_saved(context, zip_contents(archive->zip, entry));
    // What is set in an OrderedDict follows the call that makes it.
    for (size_t i = all.object->kind == PICKLE_CALL ? 2 : 0; i < all.object->items.count; i += 2) {
        Saved one = {all.storages, pickle_at(all.object, i + 1)};
        if (pickle_at(all.object, i)->text)
            map_put(&archive->saved, pickle_at(all.object, i)->text,
                    COPY_ARRAY(context->arena, Saved, &one, 1));
    }
}

static void read_flat_layout(Archive *archive) {
    archive->model = parse_entry(archive, entry_named(archive, "", OLD_PROGRAM, ""));
    add_saved(archive, entry_named(archive, "", "serialized_state_dict", ".pt"));
    add_saved(archive, entry_named(archive, "", "serialized_constants", ".pt"));
}

static void read_layout_of_folders(Archive *archive) {
    const char *name = program_name(archive);
    archive->model = parse_entry(archive, entry_named(archive, "models/", name, ".json"));
    const ZipEntry *weights = entry_named(archive, "data/weights/", name, "_weights_config.json");
    const ZipEntry *constants =
        entry_named(archive, "data/constants/", name, "_constants_config.json");
    archive->weights = json_find(parse_entry(archive, weights), "config");
    archive->constants = json_find(parse_entry(archive, constants), "config");
    add_saved(archive, entry_named(archive, "data/weights/", name, ".pt"));
    add_saved(archive, entry_named(archive, "data/constants/", name, ".pt"));
}

Archive pytorch_open(Context *context, Bytes content) {
    Archive archive = {pytorch_open_zip(context, content), .weights = {context},
                       .constants = {context}, .storages = {context->arena},
                       .saved = {context->arena}};
    REQUIRE(context, !pytorch_script_folder(archive.zip),
            "this is a TorchScript module; give --from torchscript");
    const char *flat = pytorch_folder_of(archive.zip, OLD_PROGRAM);
    archive.folder = flat ? flat : pytorch_folder_of(archive.zip, "archive_format");
    REQUIRE(context, archive.folder, "this archive is not one that torch.export.save wrote");
    (flat ? read_flat_layout : read_layout_of_folders)(&archive);
    Json version = json_get(archive.model, "schema_version");
    int64_t major =
        json_integer(json_kind(version) == JSON_OBJECT ? json_get(version, "major") : version);
    REQUIRE(context, major >= OLDEST_SCHEMA && major <= NEWEST_SCHEMA,
            "its schema has version %lld, and nnferry reads %d to %d, from PyTorch 2.4 on",
            (long long)major, OLDEST_SCHEMA, NEWEST_SCHEMA);
    return archive;
}

bool pytorch_is_complex(Json description) {
    int64_t code = json_integer_or(json_find(description, "dtype"), 0);
    return code >= COMPLEX_HALF && code <= COMPLEX_DOUBLE;
}

Element pytorch_element(Json description) {
    static const Element elements[] = {
        [1] = ELEMENT_UINT8,     [2] = ELEMENT_INT8,     [3] = ELEMENT_INT16,
        [4] = ELEMENT_INT32,     [5] = ELEMENT_INT64,    [6] = ELEMENT_FLOAT16,
        [7] = ELEMENT_FLOAT32,   [8] = ELEMENT_FLOAT64,  [9] = ELEMENT_FLOAT16,
        [10] = ELEMENT_FLOAT32,  [11] = ELEMENT_FLOAT64, [12] = ELEMENT_BOOL,
        [13] = ELEMENT_BFLOAT16, [28] = ELEMENT_UINT16,  [34] = ELEMENT_UINT32,
        [35] = ELEMENT_UINT64};
    Context *context = description.context;
    int64_t code = json_integer(json_get(description, "dtype"));
    REQUIRE(context, (uint64_t)code < COUNT_OF(elements) && elements[code],
            "a tensor has float8 or another type that nnferry lacks (PyTorch's number %lld)",
            (long long)code);
    REQUIRE(context, json_integer(json_get(description, "layout")) == STRIDED_LAYOUT,
            "a tensor is sparse; make it dense with to_dense() before the export");
    return elements[code];
}

// A size as it was during the export, or -1.
static int64_t example_size(Json size) {
    Json hint = json_find(json_find(size, "as_expr"), "hint");
    return json_integer_or(json_find(json_is_null(hint) ? size : hint, "as_int"), -1);
}

bool pytorch_placement(Json description, Placement *placement) {
    Json sizes = json_find(description, "sizes"), strides = json_find(description, "strides");
    placement->rank = rank_checked(description.context, (int64_t)json_count(sizes));
    bool is_known = !json_is_null(description) && json_count(strides) == json_count(sizes);
    for (int i = 0; i < placement->rank && is_known; i++) {
        placement->sizes[i] = example_size(json_at(sizes, (size_t)i));
        placement->strides[i] = example_size(json_at(strides, (size_t)i));
        is_known = placement->sizes[i] >= 0 && placement->strides[i] >= 0;
    }
    return is_known;
}

static Bytes storage_named(Archive *archive, const char *folder, const char *name) {
    Context *context = archive->zip->context;
    const ZipEntry *entry = entry_named(archive, folder, name, "");
    REQUIRE(context, entry, "the archive lacks its entry '%s%s'", folder, name);
    void **slot = map_slot(&archive->storages, bytes_of_string(entry->name));
    if (!*slot) {
        Bytes bytes = zip_contents(archive->zip, entry);
        *slot = COPY_ARRAY(context->arena, Bytes, &bytes, 1);
    }
    return *(Bytes *)*slot;
}

static Tensor view_storage(Json description, Bytes storage, const char *name) {
    Context *context = description.context;
    Placement placement;
    int64_t first = example_size(json_get(description, "storage_offset"));
    REQUIRE(context, pytorch_placement(description, &placement) && first >= 0,
            "the sizes or strides of '%s' are not valid", name);
    return pytorch_view_storage(context, pytorch_element(description),
                                pytorch_is_complex(description), placement, first, storage, name);
}

const char *pytorch_memory_of(const Archive *archive, const char *name) {
    Context *context = archive->zip->context;
    const Saved *saved = map_get(&archive->saved, name);
    PickledTensor tensor;
    if (saved && pytorch_describe_pickled(context, saved->object, &tensor))
        return string_format(context->arena, "%p/%s", (void *)saved->storages, tensor.key);
    Json weight = json_find(archive->weights, name);
    return json_string_or(
        json_find(json_is_null(weight) ? json_find(archive->constants, name) : weight, "path_name"),
        NULL);
}

Value *pytorch_stored(Builder *builder, Archive *archive, const char *name) {
    const Saved *saved = map_get(&archive->saved, name);
    if (saved)
        return pytorch_build_saved(builder, *saved);
    bool is_weight = !json_is_null(json_find(archive->weights, name));
    Json record = json_find(is_weight ? archive->weights : archive->constants, name);
    REQUIRE(builder->context, !json_is_null(record), "the archive lacks the tensor '%s'", name);
    Bytes storage = storage_named(archive, is_weight ? "data/weights/" : "data/constants/",
                                  json_string(json_get(record, "path_name")));
    if (json_boolean(json_get(record, "use_pickle")))
        return pytorch_build_saved(builder, pytorch_open_saved(builder->context, storage));
    Tensor tensor = view_storage(json_get(record, "tensor_meta"), storage, name);
    return build_constant(builder, &tensor);
}
