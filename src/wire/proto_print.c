// Structs to protobuf's text format.
#include "wire/proto_fields.h"

#include <inttypes.h>

static void print_string(Text *text, ProtoBytes contents) {
    Bytes bytes = contents.bytes;
    if (contents.tensor)
        bytes = (Bytes){tensor_array(text->arena, contents.tensor, contents.tensor->element),
                        tensor_bytes(contents.tensor)};
    text_append(text, "\"");
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (byte == '"' || byte == '\\')
            text_format(text, "\\%c", byte);
        else if (byte < ' ' || byte > '~')
            text_format(text, "\\%03o", byte);
        else
            text_append_bytes(text, &byte, 1);
    }
    text_append(text, "\"");
}

static void print_integer(Text *text, const ProtoField *field, int64_t integer) {
    const char *name = field->enumeration ? proto_enum_name(field->enumeration(), integer) : NULL;
    if (name)
        text_append(text, name);
    else if (proto_traits[field->type].lowest == 0)
        text_format(text, "%" PRIu64, (uint64_t)integer);
    else
        text_format(text, "%" PRId64, integer);
}

static void print_scalar(Text *text, const ProtoField *field, const uint8_t *item) {
    if (field->type == PROTO_STRING || field->type == PROTO_BYTES)
        print_string(text, proto_contents(field, item));
    else if (field->type == PROTO_FLOAT)
        text_append_float(text, *(const UnalignedFloat *)item);
    else if (field->type == PROTO_DOUBLE)
        text_append_double(text, *(const UnalignedDouble *)item);
    else if (field->type == PROTO_BOOL)
        text_append(text, *item ? "true" : "false");
    else
        print_integer(text, field, *(const int64_t *)item);
}

static void print_message(Text *text, const ProtoSchema *schema, const uint8_t *message,
                          int indent) {
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->count;
         field++) {
        ProtoValues values = proto_values(message, field);
        if (values.tensor)
            values.items = tensor_array(text->arena, values.tensor, values.tensor->element);
        for (size_t i = 0; i < values.count; i++) {
            const uint8_t *item = values.items + i * values.item_size;
            text_format(text, "%*s%.*s%s", indent, "", (int)proto_field_name(field).size,
                        field->name, field->nested ? " {\n" : ": ");
            if (field->nested) {
                print_message(text, field->nested(), item, indent + 2);
                text_format(text, "%*s}", indent, "");
            } else {
                print_scalar(text, field, item);
            }
            text_append(text, "\n");
        }
    }
}

void proto_print(Text *text, const ProtoSchema *schema, const void *message) {
    print_message(text, schema, message, 0);
}
