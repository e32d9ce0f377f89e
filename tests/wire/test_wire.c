// What callers of the wire formats rely on. tests/wire/ compares the bytes with other libraries.
#include "base/file.h"
#include "support/sample_schema.h"
#include "support/unit.h"
#include "wire/flat.h"
#include "wire/flat_builder.h"
#include "wire/json.h"

#include <math.h>

static const float columns[] = {1, 4, 2, 5, 3, 6}, rows[] = {1, 2, 3, 4, 5, 6};
static const Tensor transposed = {ELEMENT_FLOAT32, 2, {2, 3}, {1, 2}, columns};

static bool lies_within(const void *pointer, Bytes bytes) {
    return (uintptr_t)pointer - (uintptr_t)bytes.data < bytes.size;
}

TEST(absent_protobuf_fields_have_their_defaults) {
    const Sample *sample = proto_parse(context->arena, SCHEMA(Sample), bytes_of_string("inner {}"));
    const Sample *absent = sample->inner->inner->inner;
    assert_true(sample->has.inner && !sample->inner->has.inner && !absent->has.small);
    assert_true(absent->small == 7 && absent->flag && absent->colour == COLOUR_GREEN);
    assert_true(absent->float_ == 1e-5F);
    assert_string_equal(absent->filler, "constant");
    assert_string_equal(absent->name, "");
    assert_int_equal(proto_size(context, SCHEMA(Sample), sample), 2);
}

TEST(unknown_protobuf_fields_are_recorded) {
    Bytes text = bytes_of_string("comment: 'x'\ninner {\n strange { deeper: 1 } }");
    const Sample *sample = proto_parse(context->arena, SCHEMA(Sample), text);
    const ProtoUnknown *unknown = sample->inner->header.unknown;
    assert_null(sample->header.unknown);
    assert_string_equal(unknown->name, "strange");
    assert_true(unknown->line == 3 && !unknown->next && sample->inner->header.line == 2);
    sample = proto_decode(context->arena, SCHEMA(Sample), bytes_of_string("\xF0\x01\x05"));
    assert_int_equal(sample->header.unknown->number, 30);
}

TEST(protobuf_weights_are_streamed_and_borrowed) {
    Sample sample = {.data.tensor = &transposed, .floats.tensor = &transposed};
    PROTO_SET(&sample, flag, false);
    proto_write(output_create(context, "never-committed"), SCHEMA(Sample), &sample);
    Bytes file = file_map(context, "never-committed");
    assert_true(bytes_equal(file, proto_encode(context->arena, SCHEMA(Sample), &sample)));

    const Sample *read = proto_decode(context->arena, SCHEMA(Sample), file);
    assert_true(read->has.flag && !read->flag && !read->has.small);
    assert_true(lies_within(read->floats.items, file) && lies_within(read->data.bytes.data, file));
    assert_int_equal(read->floats.count, COUNT_OF(rows));
    assert_memory_equal(read->floats.items, rows, sizeof rows);
    assert_memory_equal(read->data.bytes.data, rows, sizeof rows);
}

TEST(sizes_past_two_gigabytes_are_known_before_writing) {
    Tensor huge = {ELEMENT_FLOAT32, 1, {1 << 29}, {0}, rows};
    Sample sample = {.data.tensor = &huge};
    assert_int_equal(proto_size(context, SCHEMA(Sample), &sample), (UINT64_C(1) << 31) + 6);
    ASSERT_FAILS(context, proto_encode(context->arena, SCHEMA(Sample), &sample), "2 GB");

    FlatBuilder *builder = flat_builder_create(context->arena);
    flat_append(builder, &huge, 16);
    assert_true(flat_size(builder) > FLAT_MAX_SIZE);
    ASSERT_FAILS(context, flat_make_blob(builder, &transposed, 16), "2 GB");
}

enum { SLOT_BYTE, SLOT_LONG, SLOT_REAL, SLOT_NAME, SLOT_NUMBERS, SLOT_BLOB, SLOT_AT, SLOT_ITEMS };

static Bytes write_flat(Context *context, int item_count) {
    FlatBuilder *builder = flat_builder_create(context->arena);
    FlatObjects items = {0};
    for (int i = 0; i < item_count; i++) {
        FlatFields item = {0};
        flat_set_integer(&item, SLOT_BYTE, ELEMENT_INT8, -1, 0);
        flat_set_integer(&item, SLOT_LONG, ELEMENT_INT64, INT64_MIN + i, 0);
        PUSH(context->arena, items, flat_make_table(builder, &item));
    }
    FlatFields root = {0};
    flat_set_integer(&root, SLOT_BYTE, ELEMENT_INT8, 3, 3);
    flat_set_real(&root, SLOT_REAL, ELEMENT_FLOAT32, 0.5, 0);
    flat_set_object(&root, SLOT_NAME, flat_make_string(builder, "name"));
    flat_set_object(&root, SLOT_NUMBERS,
                    flat_make_numbers(builder, ELEMENT_INT64, ELEMENT_FLOAT32, rows, 3));
    flat_set_object(&root, SLOT_BLOB, flat_make_blob(builder, &transposed, 64));
    flat_set_file_offset(&root, SLOT_AT, flat_append(builder, &transposed, 16));
    flat_set_object(&root, SLOT_ITEMS, flat_make_vector(builder, items.items, items.count));
    Output *output = output_create(context, "never-committed");
    flat_write(builder, flat_make_table(builder, &root), "TEST", output);
    assert_int_equal(output_size(output), flat_size(builder));
    return file_map(context, "never-committed");
}

TEST(flatbuffers_come_back_aligned) {
    enum { COUNT = 3000 };
    Bytes file = write_flat(context, COUNT);
    FlatTable root = flat_root(context, file);
    assert_true(flat_has_identifier(file, "TEST") && !flat_has(root, SLOT_BYTE));
    assert_int_equal(flat_integer(root, SLOT_BYTE, ELEMENT_INT8, 3), 3);
    assert_true(flat_real(root, SLOT_REAL, ELEMENT_FLOAT32, 0) == 0.5);
    assert_string_equal(flat_string(root, SLOT_NAME), "name");
    assert_string_equal(flat_string(flat_table(root, 20), SLOT_NAME), "");

    Tensor numbers = flat_numbers(root, SLOT_NUMBERS, ELEMENT_INT64);
    assert_true(tensor_is_dense(&numbers) && numbers.sizes[0] == 3);
    assert_int_equal(tensor_integer(&numbers, 2), 3);
    Bytes blob = flat_bytes(root, SLOT_BLOB), wanted = {(const uint8_t *)rows, sizeof rows};
    assert_true((blob.data - file.data) % 64 == 0 && bytes_equal(blob, wanted));
    uint64_t offset = (uint64_t)flat_integer(root, SLOT_AT, ELEMENT_UINT64, 0);
    assert_true(offset % 16 == 0);
    assert_true(bytes_equal(bytes_slice(context, file, offset, sizeof rows, "it"), wanted));

    FlatVector items = flat_vector(root, SLOT_ITEMS);
    for (int i = 0; i < COUNT; i++) {
        FlatTable item = flat_table_at(items, i);
        assert_int_equal(flat_integer(item, SLOT_BYTE, ELEMENT_INT8, 0), -1);
        assert_int_equal(flat_integer(item, SLOT_LONG, ELEMENT_INT64, 0), INT64_MIN + i);
        assert_int_equal((item.position + item.slots.data[2 * (size_t)SLOT_LONG]) % 8, 0);
        assert_ptr_equal(item.slots.data, flat_table_at(items, 0).slots.data);
    }
    ASSERT_FAILS(context, flat_table_at(items, COUNT), "item 3000 of a list of 3000");
    file.size = (size_t)(blob.data - file.data) + 1;
    ASSERT_FAILS(context, flat_bytes(flat_root(context, file), SLOT_BLOB), "truncated");
}

static Json parse(Context *context, const char *text) {
    return json_parse(context, bytes_of_string(text));
}

TEST(json_is_read_as_python_writes_it) {
    Json root = parse(context, "\xEF\xBB\xBF{\"z\": [NaN, -Infinity, 9223372036854775807, 2.0],"
                               "\r\n \"a\": null, \"text\": \"\\u00fc\"}\n");
    Json list = json_get(root, "z");
    assert_true(isnan(json_real(json_at(list, 0))) && json_real(json_at(list, 1)) == -INFINITY);
    assert_int_equal(json_integer(json_at(list, 2)), INT64_MAX);
    assert_int_equal(json_integer(json_at(list, 3)), 2);
    assert_string_equal(json_keys(root).items[1], "a");
    assert_string_equal(json_string(json_get(root, "text")), "\xC3\xBC");
    assert_true(json_boolean_or(json_find(json_find(root, "a"), "b"), true));
    assert_int_equal(json_integer(parse(context, "12")), 12);
    assert_string_equal(
        json_text(parse(context, "{\"a\": 1, \"b\": [-1E-05, null, {}, \"\\/\"], \"a\": false}")),
        "{\"a\":false,\"b\":[-1E-05,null,{},\"/\"]}");

    ASSERT_FAILS(context, json_at(list, 4), "'z' should be a longer list");
    ASSERT_FAILS(context, json_integer(json_at(list, 0)), "should be a whole number, but is NaN");
    ASSERT_FAILS(context, json_get(root, "b"), "'b' is missing");
    ASSERT_FAILS(context, json_integer(parse(context, "9223372036854775808")), "smaller");
}

TEST(bad_json_is_located) {
    ASSERT_FAILS(context, parse(context, "{\n  \"a\" 1}"), "line 2, column 7");
    ASSERT_FAILS(context, parse(context, "[1] 2"), "more follows");
    ASSERT_FAILS(context, parse(context, "[1"), "the end of the text");
    ASSERT_FAILS(context, parse(context, ""), "the end of the text");
    static const char *const wrong[] = {
        "[\"a\" \"b\"]", "[1,]",  "[,1]",    "{1: 2}",           "0x10", "-", "1e",
        "nan",           "-null", "\"\\q\"", "{\"a\\u0000\": 1}"};
    for (volatile size_t i = 0; i < COUNT_OF(wrong); i++)
        ASSERT_FAILS(context, parse(context, wrong[i]), "not valid JSON");
    char deep[2 * JSON_MAX_DEPTH] = "";
    ASSERT_FAILS(context, parse(context, memset(deep, '[', sizeof deep - 1)), "too deep");
}

RUN_TESTS(cmocka_unit_test(absent_protobuf_fields_have_their_defaults),
          cmocka_unit_test(unknown_protobuf_fields_are_recorded),
          cmocka_unit_test(protobuf_weights_are_streamed_and_borrowed),
          cmocka_unit_test(sizes_past_two_gigabytes_are_known_before_writing),
          cmocka_unit_test(flatbuffers_come_back_aligned),
          cmocka_unit_test(json_is_read_as_python_writes_it), cmocka_unit_test(bad_json_is_located))
