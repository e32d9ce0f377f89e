#include "wire/npy.h"

#include "wire/cursor.h"
#include "wire/scanner.h"
#include "wire/zip.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8, DATA_ALIGNMENT = 64 };

static const char *const type_codes[ELEMENT_COUNT] = {
    [ELEMENT_FLOAT16] = "f2", [ELEMENT_FLOAT32] = "f4", [ELEMENT_FLOAT64] = "f8",
    [ELEMENT_INT8] = "i1",    [ELEMENT_INT16] = "i2",   [ELEMENT_INT32] = "i4",
    [ELEMENT_INT64] = "i8",   [ELEMENT_UINT8] = "u1",   [ELEMENT_UINT16] = "u2",
    [ELEMENT_UINT32] = "u4",  [ELEMENT_UINT64] = "u8",  [ELEMENT_BOOL] = "b1"};

typedef struct {
    Element element;
    bool is_big_endian, is_fortran, has_shape;
    VECTOR(int64_t) sizes;
} Header;

static const char *take_string(Scanner *scanner, const char *expected) {
    if (scanner->token.kind != TOKEN_STRING)
        scanner_fail_expecting(scanner, expected);
    return string_from_bytes(scanner->arena, scanner_take_strings(scanner));
}

static void parse_type(Scanner *scanner, Header *header) {
    const char *type = take_string(scanner, "the type of an array of plain numbers");
    header->is_big_endian = *type == '>';
    for (int element = 0; element < ELEMENT_COUNT; element++)
        if (string_equal(type_codes[element], type + strspn(type, "<>|=")))
            header->element = (Element)element;
    REQUIRE(arena_context(scanner->arena), header->element,
            "an array has the type '%.40s'; only real numbers, integers and bools can be read",
            type);
}

static void parse_shape(Scanner *scanner, Header *header) {
    header->has_shape = true;
    scanner_expect(scanner, '(');
    while (!scanner_accept(scanner, ')')) {
        Bytes digits = bytes_of_string(scanner_word(scanner));
        digits.size -= digits.size && digits.data[digits.size - 1] == 'L'; // from Python 2
        int64_t size;
        if (!string_to_integer(string_from_bytes(scanner->arena, digits), &size))
            scanner_fail_expecting(scanner, "the size of an array");
        PUSH(scanner->arena, header->sizes, size);
        scanner_advance(scanner);
        scanner_accept(scanner, ',');
    }
}

// The header is a Python dictionary.
static Header parse_header(Arena *arena, Bytes text) {
    Header header = {0};
    Scanner scanner = scanner_start(arena, text);
    scanner_expect(&scanner, '{');
    while (!scanner_accept(&scanner, '}')) {
        const char *key = take_string(&scanner, "a key of an .npy header");
        scanner_expect(&scanner, ':');
        if (string_equal(key, "descr")) {
            parse_type(&scanner, &header);
        } else if (string_equal(key, "shape")) {
            parse_shape(&scanner, &header);
        } else {
            header.is_fortran = string_equal(scanner_word(&scanner), "True");
            if (!string_equal(key, "fortran_order") ||
                !(header.is_fortran || string_equal(scanner_word(&scanner), "False")))
                scanner_fail(&scanner, "the .npy header is corrupt");
            scanner_advance(&scanner);
        }
        scanner_accept(&scanner, ',');
    }
    REQUIRE(arena_context(arena), header.element && header.has_shape,
            "the .npy header lacks a type or a shape");
    return header;
}

static Bytes with_bytes_swapped(Context *context, Bytes bytes, size_t size) {
    uint8_t *swapped = buffer_create(context, bytes.size)->data;
    for (size_t i = 0; i < bytes.size; i++)
        swapped[i] = bytes.data[i ^ (size - 1)];
    return (Bytes){swapped, bytes.size};
}

bool npy_detect(Bytes file) {
    return bytes_start_with(file, MAGIC);
}

Tensor npy_read(Context *context, Bytes file) {
    REQUIRE(context, npy_detect(file), "this is not an .npy array; save it with numpy.save");
    uint8_t version = *bytes_slice(context, file, VERSION_OFFSET, 2, "an .npy header").data;
    REQUIRE(context, version >= 1 && version <= 3, "version %d of .npy is unknown", version);
    size_t width = version == 1 ? 2 : 4;
    uint64_t length = little_endian_at(
        bytes_slice(context, file, LENGTH_OFFSET, width, "an .npy header").data, width);
    Header header = parse_header(context->arena, bytes_slice(context, file, LENGTH_OFFSET + width,
                                                             length, "an .npy header"));

    int rank = rank_checked(context, (int64_t)header.sizes.count);
    Permutation order = permutation_identity(rank);
    int64_t sizes[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        order.axes[i] = (uint8_t)(header.is_fortran ? rank - 1 - i : i);
        sizes[i] = header.sizes.items[order.axes[i]];
    }
    size_t size = element_size(header.element);
    Bytes data =
        bytes_slice(context, file, LENGTH_OFFSET + width + length,
                    (uint64_t)element_count_checked(context, rank, sizes) * size, "an .npy array");
    if (header.is_big_endian)
        data = with_bytes_swapped(context, data, size);
    Tensor stored = tensor_borrow(context, header.element, rank, sizes, data);
    return tensor_transposed(&stored, order);
}

static Tensor storable(Context *context, const Tensor *tensor) {
    if (type_codes[tensor->element])
        return *tensor;
    if (tensor->element == ELEMENT_BFLOAT16)
        return tensor_converted(context, tensor, ELEMENT_FLOAT32);
    Tensor widened = *tensor;
    widened.element = tensor->element == ELEMENT_INT4 ? ELEMENT_INT8 : ELEMENT_UINT8;
    return widened;
}

static Bytes make_header(Arena *arena, const Tensor *tensor) {
    enum { PREFIX_SIZE = LENGTH_OFFSET + 2 };
    Text text = {.arena = arena};
    text_append_bytes(&text, MAGIC "\1\0\0\0", PREFIX_SIZE);
    text_format(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                element_size(tensor->element) == 1 ? '|' : '<', type_codes[tensor->element]);
    for (int i = 0; i < tensor->rank; i++)
        text_format(&text, "%s%" PRId64, i ? ", " : "", tensor->sizes[i]);
    text_append(&text, tensor->rank == 1 ? ",), }" : "), }");
    text_format(&text, "%*s\n", (int)(DATA_ALIGNMENT - 1 - text.size % DATA_ALIGNMENT), "");
    uint16_t length = (uint16_t)(text.size - PREFIX_SIZE);
    memcpy(text.data + LENGTH_OFFSET, &length, sizeof length);
    return text_bytes(&text);
}

void npy_write(Output *output, const Tensor *tensor) {
    Tensor stored = storable(output_context(output), tensor);
    Bytes header = make_header(output_context(output)->arena, &stored);
    output_write(output, header.data, header.size);
    tensor_write(&stored, output);
}

NamedTensors npz_read(Context *context, Bytes file) {
    REQUIRE(context, zip_detect(file), "this is not an .npz archive; save it with numpy.savez");
    const Zip *zip = zip_open(context, file);
    const char *outer = context->location.node;
    NamedTensors tensors = {0};
    FOR_EACH_ITEM (const ZipEntry, entry, zip->entries) {
        Bytes name = bytes_of_string(entry->name);
        name.size -= string_ends_with(entry->name, ".npy") ? strlen(".npy") : 0;
        NamedTensor named = {string_from_bytes(context->arena, name)};
        context->location.node = named.name;
        named.tensor = npy_read(context, zip_contents(zip, entry));
        PUSH(context->arena, tensors, named);
    }
    context->location.node = outer;
    return tensors;
}

void npz_write(Output *output, const NamedTensors *tensors) {
    Context *context = output_context(output);
    ZipWriter writer = {output};
    Map written = {.arena = context->arena};
    FOR_EACH_ITEM (const NamedTensor, named, *tensors) {
        REQUIRE(context, !map_get(&written, named->name), "two arrays are named '%s'", named->name);
        map_put(&written, named->name, named);
        Tensor stored = storable(context, &named->tensor);
        zip_add(&writer, string_format(context->arena, "%s.npy", named->name),
                make_header(context->arena, &stored), &stored);
    }
    zip_finish(&writer);
}
