// A graph of modules nests as deeply as it is long, so the parser keeps a stack of its own.
#include "formats/torch7/read/objects.h"

#include "wire/cursor.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { TAG_NIL, TAG_NUMBER, TAG_STRING, TAG_TABLE, TAG_OBJECT, TAG_BOOLEAN, TAG_FIRST_FUNCTION };
enum { TAG_LAST_FUNCTION = 8, LONGEST_NUMBER = 40 };

// A tensor or a storage.
struct Numbers {
    Tensor view;      // only a storage's has data
    Numbers *storage; // a storage is its own
    int64_t offset;
    Bytes line; // the text of a storage
};

// An object whose values are still to come.
typedef struct {
    Object *object;
    int64_t left;
    const Object *key; // of a table's next value
    Map *numbered;     // a table's values, by their numbers
} Frame;

typedef struct {
    Context *context;
    Arena *arena, *scratch;
    Cursor cursor;
    bool is_text;
    Map known; // by their ids
    VECTOR(Frame) stack;
} Parser;

const Object *torch7_field(const Object *object, const char *key) {
    return object ? map_get(&object->fields, key) : NULL;
}

size_t torch7_item_count(const Object *object) {
    return object ? object->items.count : 0;
}

const Object *torch7_item(const Object *object, size_t index) {
    return index < torch7_item_count(object) ? object->items.items[index] : NULL;
}

const char *torch7_text(const Object *object, const char *key) {
    const Object *field = torch7_field(object, key);
    return field && field->kind == OBJECT_STRING ? field->text : NULL;
}

bool torch7_is_set(const Object *object, const char *key) {
    const Object *field = torch7_field(object, key);
    return field && (field->kind != OBJECT_BOOLEAN || field->number != 0);
}

bool torch7_has_signature(Bytes file) {
    static const char *const texts[] = {"3\n1\n", "4\n1\n", "3\r\n1\r\n", "4\r\n1\r\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (bytes_start_with(file, texts[i]))
            return true;
    uint64_t tag_and_id = file.size >= sizeof tag_and_id ? little_endian_at(file.data, 8) : 0;
    return tag_and_id == (TAG_TABLE | UINT64_C(1) << 32) ||
           tag_and_id == (TAG_OBJECT | UINT64_C(1) << 32);
}

// Numbers and bytes.

static void skip_line_end(Parser *parser) {
    Cursor *cursor = &parser->cursor;
    if (parser->is_text)
        cursor_take(cursor, bytes_start_with(cursor->rest, "\r\n")
                                ? 2
                                : bytes_start_with(cursor->rest, "\n"));
}

// Something must follow it, or it may have lost digits.
static double take_written_number(Parser *parser) {
    Cursor *cursor = &parser->cursor;
    char word[LONGEST_NUMBER + 1];
    size_t size = 0;
    while (cursor->rest.size && isspace(*cursor->rest.data))
        cursor_take(cursor, 1);
    while (size < MINIMUM(cursor->rest.size, LONGEST_NUMBER) && cursor->rest.data[size] > ' ')
        size++;
    cursor_require(cursor, size < cursor->rest.size);
    memcpy(word, cursor_take(cursor, size).data, size);
    word[size] = 0;
    double number;
    cursor_require(cursor, string_to_real(word, &number));
    skip_line_end(parser);
    return number;
}

static double take_number(Parser *parser, Element element) {
    if (parser->is_text)
        return take_written_number(parser);
    double number;
    element_convert(ELEMENT_FLOAT64, &number, element,
                    cursor_take(&parser->cursor, element_size(element)).data, 1);
    return number;
}

static int64_t take_integer(Parser *parser, Element element) {
    double number = take_number(parser, element);
    cursor_require(&parser->cursor, number == floor(number) && fabs(number) < 0x1p53);
    return (int64_t)number;
}

// The number of things that follow, each of which takes at least a byte.
static int64_t take_count(Parser *parser, Element element) {
    int64_t count = take_integer(parser, element);
    cursor_require(&parser->cursor, count >= 0 && (uint64_t)count <= parser->cursor.rest.size);
    return count;
}

static Bytes take_bytes(Parser *parser, int64_t size) {
    Bytes bytes = cursor_take(&parser->cursor, (uint64_t)size);
    if (size)
        skip_line_end(parser);
    return bytes;
}

static const char *take_string(Parser *parser) {
    return string_from_bytes(parser->arena, take_bytes(parser, take_count(parser, ELEMENT_INT32)));
}

// Tensors.

// The element of a class such as torch.CudaHalfTensor, if its name has that ending.
static Element element_of_class(const char *name, const char *ending) {
    static const struct {
        const char *word;
        Element element;
    } words[] = {{"", ELEMENT_FLOAT32},     {"Float", ELEMENT_FLOAT32}, {"Double", ELEMENT_FLOAT64},
                 {"Half", ELEMENT_FLOAT16}, {"Long", ELEMENT_INT64},    {"Int", ELEMENT_INT32},
                 {"Short", ELEMENT_INT16},  {"Char", ELEMENT_INT8},     {"Byte", ELEMENT_UINT8}};
    static const char *const devices[] = {"torch.Cuda", "torch.Cl", "torch."};
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        for (size_t j = 0; string_starts_with(name, devices[i]) && j < COUNT_OF(words); j++) {
            const char *rest = name + strlen(devices[i]);
            if (string_starts_with(rest, words[j].word) &&
                string_equal(rest + strlen(words[j].word), ending))
                return words[j].element;
        }
    return ELEMENT_NONE;
}

// As text it is one line, which is read only if it is needed. Most of a file may be gradients.
static void take_storage(Parser *parser, Element element, Numbers *storage) {
    Cursor *cursor = &parser->cursor;
    int64_t count = take_count(parser, ELEMENT_INT64);
    storage->view = tensor_outline(parser->context, element, 1, &count);
    if (!parser->is_text || element_size(element) == 1 || !count) {
        storage->view.data = take_bytes(parser, count * (int64_t)element_size(element)).data;
        return;
    }
    const uint8_t *end = memchr(cursor->rest.data, '\n', cursor->rest.size);
    cursor_require(cursor, end && end - cursor->rest.data >= count);
    storage->line = cursor_take(cursor, (uint64_t)(end - cursor->rest.data) + 1);
}

static void read_line(Context *context, Numbers *storage) {
    Parser parser = {.cursor = {context, storage->line, "a tensor's numbers are damaged"},
                     .is_text = true};
    Element element = storage->view.element;
    size_t count = (size_t)storage->view.sizes[0], size = element_size(element);
    uint8_t *numbers = arena_allocate(context->arena, count, size);
    for (size_t i = 0; i < count; i++)
        element_convert(element, numbers + i * size, ELEMENT_FLOAT64,
                        &(double){take_written_number(&parser)}, 1);
    cursor_require(&parser.cursor, !parser.cursor.rest.size);
    storage->view.data = numbers;
}

// All of a tensor but its storage. Returns its offset in that.
static int64_t take_view(Parser *parser, Element element, Tensor *view) {
    int rank = rank_checked(parser->context, take_count(parser, ELEMENT_INT32));
    int64_t sizes[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = take_integer(parser, ELEMENT_INT64);
    *view = tensor_outline(parser->context, element, MAXIMUM(rank, 1), sizes);
    for (int axis = 0; axis < rank; axis++)
        view->strides[axis] = take_integer(parser, ELEMENT_INT64);
    return take_integer(parser, ELEMENT_INT64) - 1;
}

// Whether all of the view's numbers are there, and are no more than the storage has.
static bool lies_within(const Tensor *view, int64_t offset, const Tensor *storage) {
    double last = (double)offset;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->strides[axis] < 0)
            return false;
        last += (double)(view->sizes[axis] - 1) * (double)view->strides[axis];
    }
    return offset >= 0 && last < (double)storage->sizes[0] &&
           tensor_count(view) <= storage->sizes[0];
}

bool torch7_read_tensor(Context *context, const Object *object, Tensor *tensor) {
    const Numbers *own = object ? object->numbers : NULL;
    if (!own || !tensor_count(&own->view))
        return false;
    Numbers *storage = own->storage;
    REQUIRE(context,
            storage && storage->storage == storage && storage->view.element == own->view.element &&
                lies_within(&own->view, own->offset, &storage->view),
            "one of its tensors is larger than its storage, so the file is damaged");
    if (!storage->view.data)
        read_line(context, storage);
    *tensor = own->view;
    tensor->data =
        (const uint8_t *)storage->view.data + (size_t)own->offset * element_size(tensor->element);
    return true;
}

// Objects.

static void expect(Parser *parser, Frame frame) {
    if (frame.left)
        PUSH(parser->scratch, parser->stack, frame);
}

static void open_instance(Parser *parser, Object *object) {
    int64_t version = 0;
    object->text = take_string(parser);
    if (string_starts_with(object->text, "V ") && string_to_integer(object->text + 2, &version))
        object->text = take_string(parser);
    Element viewed = element_of_class(object->text, "Tensor");
    Element stored = element_of_class(object->text, "Storage");
    if (!viewed && !stored) {
        REQUIRE(parser->context,
                !string_starts_with(object->text, "tds.") &&
                    !string_equal(object->text, "torch.Generator"),
                "it holds a %s, which nnferry can't read; save the model by itself", object->text);
        // These two write the numbers of their GPUs before their fields.
        bool has_header = string_equal(object->text, "nn.GPU") ||
                          (string_equal(object->text, "nn.DataParallelTable") && version >= 2);
        expect(parser, (Frame){object, 1 + has_header});
        return;
    }
    object->kind = OBJECT_TENSOR;
    Numbers *numbers = object->numbers = NEW(parser->arena, Numbers);
    if (stored) {
        numbers->storage = numbers;
        take_storage(parser, stored, numbers);
    } else {
        numbers->offset = take_view(parser, viewed, &numbers->view);
        expect(parser, (Frame){object, 1});
    }
}

// Reads a value up to the first value within it. If there are such, it leaves a frame for them.
static const Object *open_value(Parser *parser) {
    int64_t tag = take_integer(parser, ELEMENT_INT32);
    cursor_require(&parser->cursor, tag >= TAG_NIL && tag <= TAG_LAST_FUNCTION);
    if (tag == TAG_NIL)
        return NULL;
    void **known = NULL;
    if (tag == TAG_TABLE || tag == TAG_OBJECT || tag > TAG_FIRST_FUNCTION) {
        int64_t id = take_integer(parser, ELEMENT_INT32);
        known = map_slot(&parser->known, KEY_OF(id));
        if (*known)
            return *known;
    }
    Object *object = NEW(parser->arena, Object);
    object->fields.arena = parser->arena;
    if (known)
        *known = object;
    if (tag == TAG_NUMBER || tag == TAG_BOOLEAN) {
        object->kind = tag == TAG_NUMBER ? OBJECT_NUMBER : OBJECT_BOOLEAN;
        object->number = take_number(parser, tag == TAG_NUMBER ? ELEMENT_FLOAT64 : ELEMENT_INT32);
    } else if (tag == TAG_STRING) {
        object->kind = OBJECT_STRING;
        object->text = take_string(parser);
    } else if (tag == TAG_TABLE) {
        object->kind = OBJECT_TABLE;
        expect(parser, (Frame){object, 2 * take_count(parser, ELEMENT_INT32)});
    } else if (tag == TAG_OBJECT) {
        object->kind = OBJECT_INSTANCE;
        open_instance(parser, object);
    } else { // byte code, and then the values that it has captured
        object->kind = OBJECT_FUNCTION;
        take_bytes(parser, take_count(parser, ELEMENT_INT32));
        expect(parser, (Frame){object, 1});
    }
    return object;
}

static void add_entry(Parser *parser, Frame *frame, const Object *value) {
    Object *table = frame->object;
    const Object *key = frame->key;
    if (key && value && key->kind == OBJECT_STRING) {
        if (!torch7_field(table, key->text))
            PUSH(parser->arena, table->keys, key->text);
        map_put(&table->fields, key->text, value);
    } else if (key && value && key->kind == OBJECT_NUMBER) {
        if (!frame->numbered)
            frame->numbered = COPY_ARRAY(parser->scratch, Map, &(Map){parser->scratch}, 1);
        *map_slot(frame->numbered, KEY_OF(key->number)) = (void *)value;
    }
    while (!frame->left && frame->numbered) {
        double next = (double)table->items.count + 1;
        const Object *item = map_find(frame->numbered, KEY_OF(next));
        if (!item)
            break;
        PUSH(parser->arena, table->items, item);
    }
}

// Gives a finished value to the object that it is in.
static void deliver(Parser *parser, Frame *frame, const Object *value) {
    Object *object = frame->object;
    frame->left--;
    if (object->kind == OBJECT_TENSOR) {
        object->numbers->storage = value ? value->numbers : NULL;
    } else if (object->kind == OBJECT_TABLE && frame->left % 2) {
        frame->key = value;
    } else if (object->kind == OBJECT_TABLE) {
        add_entry(parser, frame, value);
    } else if (object->kind == OBJECT_INSTANCE && !frame->left) {
        REQUIRE(parser->context, value && value->kind == OBJECT_TABLE,
                "the class %s saves itself in a way of its own, or the file is damaged",
                object->text);
        *object = (Object){OBJECT_INSTANCE, .text = object->text, .fields = value->fields,
                           .keys = value->keys};
    }
}

const Object *torch7_parse(Context *context, Bytes file) {
    Arena *scratch = arena_create(context);
    Parser parser = {
        context,
        context->arena,
        scratch,
        {context, file, "the file is cut short or damaged, or is from a 32-bit system"},
        file.size && isdigit(*file.data),
        {scratch}};
    const Object *value;
    do {
        size_t depth = parser.stack.count;
        value = open_value(&parser);
        for (bool is_finished = parser.stack.count == depth; is_finished && parser.stack.count;) {
            Frame *frame = &parser.stack.items[parser.stack.count - 1];
            deliver(&parser, frame, value);
            is_finished = !frame->left;
            value = frame->object;
            parser.stack.count -= is_finished;
        }
    } while (parser.stack.count);
    arena_destroy(scratch);
    return value;
}
