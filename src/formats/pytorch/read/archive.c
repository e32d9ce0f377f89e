// The zip archive that torch.export.save writes, and the tensors in it.
#include "formats/pytorch/read/pickled.h"
#include "formats/pytorch/read/program.h"

#include <string.h>

enum { SCHEMA_MAJOR = 8, STRIDED_LAYOUT = 7, COMPLEX_HALF = 9, COMPLEX_DOUBLE = 11 };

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

typedef struct {
    Context *context;
    Bytes content;
    Likeness likeness;
} ArchiveProbe;

static void probe_entries(void *argument) {
    ArchiveProbe *probe = argument;
    const Zip *zip = zip_open(probe->context, probe->content);
    bool is_ours = pytorch_folder_of(zip, "archive_format") || pytorch_folder_of(zip, "data.pkl") ||
                   pytorch_folder_of(zip, "serialized_exported_program.json");
    probe->likeness = is_ours ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

Likeness pytorch_detect(Context *context, const char *path, Bytes content) {
    if (!zip_detect(content))
        return is_bare_pickle(content) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    // The reader says what is wrong with a damaged archive.
    ArchiveProbe probe = {context, content,
                          string_ends_with(path, ".pt2") ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT};
    attempt(context, probe_entries, &probe);
    return probe.likeness;
}

static _Noreturn void refuse_checkpoint(Context *context) {
    fail(context, "this is a checkpoint of torch.save, which only Python can load. Load it there, "
                  "and export the model:" HOW_TO_EXPORT);
}

// torch.export doesn't take such a module.
static _Noreturn void refuse_torchscript(Context *context) {
    fail(context,
         "this is a TorchScript module, which only PyTorch can load. Export it there, and "
         "convert the result:"
         "\n    model = torch.jit.load(\"model.pt\")"
         "\n    torch.onnx.export(model.eval(), (example_input,), \"model.onnx\", dynamo=False)");
}

static _Noreturn void refuse_old_archive(Context *context) {
    fail(context, "PyTorch before 2.9 wrote this archive, with the weights in a pickle that only "
                  "Python can load. Export the model with a newer release:" HOW_TO_EXPORT);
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

Archive pytorch_open(Context *context, Bytes content) {
    if (is_bare_pickle(content))
        refuse_checkpoint(context);
    Archive archive = {zip_open(context, content), .storages = {context->arena}};
    if (pytorch_folder_of(archive.zip, "data.pkl"))
        (pytorch_folder_of(archive.zip, "constants.pkl") ? refuse_torchscript
                                                         : refuse_checkpoint)(context);
    if (pytorch_folder_of(archive.zip, "serialized_exported_program.json"))
        refuse_old_archive(context);
    archive.folder = pytorch_folder_of(archive.zip, "archive_format");
    REQUIRE(context, archive.folder, "this archive is not one that torch.export.save wrote");
    const ZipEntry *order = entry_named(&archive, "", "byteorder", "");
    REQUIRE(context, !order || bytes_are(zip_contents(archive.zip, order), "little"),
            "its weights are big-endian; export the model on a little-endian machine");

    const char *name = program_name(&archive);
    if (entry_named(&archive, "data/weights/", name, ".pt"))
        refuse_old_archive(context);
    archive.model = parse_entry(&archive, entry_named(&archive, "models/", name, ".json"));
    int64_t major = json_integer(json_get(json_get(archive.model, "schema_version"), "major"));
    REQUIRE(context, major == SCHEMA_MAJOR, "its schema has version %lld, and nnferry reads %d",
            (long long)major, SCHEMA_MAJOR);
    const ZipEntry *weights = entry_named(&archive, "data/weights/", name, "_weights_config.json");
    const ZipEntry *constants =
        entry_named(&archive, "data/constants/", name, "_constants_config.json");
    archive.weights = json_find(parse_entry(&archive, weights), "config");
    archive.constants = json_find(parse_entry(&archive, constants), "config");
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

Tensor pytorch_view_storage(Context *context, Element element, const Placement *placement,
                            int64_t first, Bytes storage, const char *name) {
    Tensor tensor = {element, placement->rank};
    if (!element_count_checked(context, tensor.rank, placement->sizes))
        return tensor_allocate(context, element, tensor.rank, placement->sizes);
    int64_t last = first;
    for (int i = 0; i < tensor.rank; i++) {
        tensor.sizes[i] = placement->sizes[i];
        tensor.strides[i] = tensor.sizes[i] > 1 ? placement->strides[i] : 0;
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

// A complex tensor gets a last axis for its two parts.
static Tensor view_storage(Json description, Bytes storage, const char *name) {
    Context *context = description.context;
    Placement placement;
    int64_t first = example_size(json_get(description, "storage_offset"));
    REQUIRE(context, pytorch_placement(description, &placement) && first >= 0,
            "the sizes or strides of '%s' are not valid", name);
    if (pytorch_is_complex(description)) {
        for (int i = 0; i < placement.rank; i++)
            placement.strides[i] = checked_multiply(context, placement.strides[i], 2);
        int last = rank_checked(context, ++placement.rank) - 1;
        placement.sizes[last] = 2;
        placement.strides[last] = 1;
        first = checked_multiply(context, first, 2);
    }
    return pytorch_view_storage(context, pytorch_element(description), &placement, first, storage,
                                name);
}

const char *pytorch_memory_of(const Archive *archive, const char *name) {
    Json weight = json_find(archive->weights, name);
    return json_string_or(
        json_find(json_is_null(weight) ? json_find(archive->constants, name) : weight, "path_name"),
        NULL);
}

Value *pytorch_stored(Builder *builder, Archive *archive, const char *name) {
    bool is_weight = !json_is_null(json_find(archive->weights, name));
    Json record = json_find(is_weight ? archive->weights : archive->constants, name);
    REQUIRE(builder->context, !json_is_null(record), "the archive lacks the tensor '%s'", name);
    Bytes storage = storage_named(archive, is_weight ? "data/weights/" : "data/constants/",
                                  json_string(json_get(record, "path_name")));
    if (json_boolean(json_get(record, "use_pickle")))
        return pytorch_unpickle(builder, storage);
    Tensor tensor = view_storage(json_get(record, "tensor_meta"), storage, name);
    return build_constant(builder, &tensor);
}
