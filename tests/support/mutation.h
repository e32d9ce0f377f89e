// Changes to a bundle that keep it well-formed, and so reach past the parsers: a number in text, a
// word, a line, a field of a protobuf message, or an aligned integer of a FlatBuffer.
#pragma once

#include "support/bundle.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

typedef struct {
    Arena *arena;
    uint64_t state;
    Bytes input;
    Bytes result;
} Mutation;

static size_t below(Mutation *mutation, size_t end) {
    mutation->state = mutation->state * 6364136223846793005U + 1442695040888963407U;
    return end ? (size_t)(mutation->state >> 33) % end : 0;
}

static int64_t awkward_integer(Mutation *mutation) {
    static const int64_t large[] = {11,        33,        256,       65536,
                                    1 << 30,   INT32_MAX, INT32_MIN, 1LL << 32,
                                    1LL << 40, 1LL << 62, INT64_MAX, INT64_MIN};
    return below(mutation, 2) ? (int64_t)below(mutation, 10) - 3
                              : large[below(mutation, COUNT_OF(large))];
}

static Bytes spliced(Mutation *mutation, Bytes whole, Bytes part, Bytes replacement) {
    Text text = {.arena = mutation->arena};
    size_t start = (size_t)(part.data - whole.data);
    text_append_bytes(&text, whole.data, start);
    text_append_bytes(&text, replacement.data, replacement.size);
    text_append_bytes(&text, part.data + part.size, whole.size - start - part.size);
    return text_bytes(&text);
}

// Takes `part` out, or puts `other` in its place or before it.
static Bytes shuffled(Mutation *mutation, Bytes whole, Bytes part, Bytes other) {
    size_t choice = below(mutation, 3);
    return spliced(mutation, whole, (Bytes){part.data, choice == 0 ? 0 : part.size},
                   (Bytes){other.data, choice == 1 ? 0 : other.size});
}

static int is_in_word(int byte) {
    return isalnum(byte) || byte == '_';
}

static int is_in_line(int byte) {
    return byte != '\n';
}

static int is_in_item(int byte) {
    return !strchr(",[]{}()\n", byte);
}

// Some run of bytes that all belong.
static Bytes any_run(Mutation *mutation, Bytes text, int (*belongs)(int)) {
    size_t start = below(mutation, text.size);
    while (start < text.size && !belongs(text.data[start]))
        start++;
    size_t end = start;
    while (start && belongs(text.data[start - 1]))
        start--;
    while (end < text.size && belongs(text.data[end]))
        end++;
    return (Bytes){text.data + start, end - start};
}

static Bytes mutate_text(Mutation *mutation, Bytes text) {
    static const char *const reals[] = {"1e30", "1e999", "nan", "0.5", "1e-30", "null", "[]"};
    size_t choice = below(mutation, 8);
    if (choice < 4) {
        const char *number =
            choice ? string_format(mutation->arena, "%" PRId64, awkward_integer(mutation))
                   : reals[below(mutation, COUNT_OF(reals))];
        return spliced(mutation, text, any_run(mutation, text, isdigit), bytes_of_string(number));
    }
    int (*belongs)(int) = choice < 6 ? is_in_word : choice == 6 ? is_in_line : is_in_item;
    Bytes part = any_run(mutation, text, belongs), other = any_run(mutation, text, belongs);
    if (belongs == is_in_word)
        return spliced(mutation, text, part, other);
    // With the separator that follows.
    part.size += part.data + part.size < text.data + text.size;
    other.size += other.data + other.size < text.data + text.size;
    return shuffled(mutation, text, part, other);
}

static Bytes mutate_binary(Mutation *mutation, Bytes bytes) {
    size_t width = below(mutation, 4) ? 4 : 8;
    if (bytes.size >= width && below(mutation, 2)) {
        int64_t integer = awkward_integer(mutation);
        return spliced(mutation, bytes,
                       (Bytes){bytes.data + below(mutation, bytes.size / width) * width, width},
                       (Bytes){(const uint8_t *)&integer, width});
    }
    if (!bytes.size)
        return bytes;
    uint8_t *copy = COPY_ARRAY(mutation->arena, uint8_t, bytes.data, bytes.size);
    size_t size = LLVMFuzzerMutate(copy, bytes.size, bytes.size);
    return (Bytes){copy, below(mutation, 8) ? bytes.size : size};
}

static Bytes varint_of(Mutation *mutation, uint64_t number) {
    uint8_t *bytes = NEW_ARRAY(mutation->arena, uint8_t, 10);
    size_t size = 0;
    do {
        bytes[size++] = (uint8_t)((number & 127) | (number > 127 ? 128 : 0));
    } while (number >>= 7);
    return (Bytes){bytes, size};
}

// Moves `*at` past the end of `bytes` if the number is cut short.
static uint64_t take_varint(Bytes bytes, size_t *at) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && *at < bytes.size; shift += 7) {
        number |= (uint64_t)(bytes.data[*at] & 127) << shift;
        if (bytes.data[(*at)++] < 128)
            return number;
    }
    *at = bytes.size + 1;
    return 0;
}

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_DELIMITED = 2, WIRE_32_BITS = 5 };

typedef struct {
    int type;
    Bytes whole, varint, payload; // the varint is the value, or the payload's size
} WireField;
typedef VECTOR(WireField) WireFields;

// None unless the bytes are a protobuf message.
static WireFields wire_fields(Mutation *mutation, Bytes bytes) {
    WireFields fields = {0};
    for (size_t at = 0; at < bytes.size;) {
        size_t start = at;
        int type = (int)(take_varint(bytes, &at) & 7);
        size_t value = at;
        bool has_varint = type == WIRE_VARINT || type == WIRE_DELIMITED;
        uint64_t number = has_varint ? take_varint(bytes, &at) : 0;
        uint64_t size = type == WIRE_VARINT      ? 0
                        : type == WIRE_DELIMITED ? number
                        : type == WIRE_64_BITS   ? 8
                        : type == WIRE_32_BITS   ? 4
                                                 : UINT64_MAX;
        if (at > bytes.size || size > bytes.size - at)
            return (WireFields){0};
        PUSH(mutation->arena, fields,
             (WireField){type,
                         {bytes.data + start, at + size - start},
                         {bytes.data + value, at - value},
                         {bytes.data + at, size}});
        at += size;
    }
    return fields;
}

static bool looks_like_text(Bytes bytes) {
    for (size_t i = 0; i < MINIMUM(bytes.size, 64); i++)
        if (!isprint(bytes.data[i]) && !isspace(bytes.data[i]))
            return false;
    return true;
}

static Bytes mutate_content(Mutation *mutation, Bytes bytes) {
    if (looks_like_text(bytes))
        return below(mutation, 8) ? mutate_text(mutation, bytes) : mutate_binary(mutation, bytes);
    WireFields fields = wire_fields(mutation, bytes);
    if (!fields.count)
        return mutate_binary(mutation, bytes);
    WireField field = fields.items[below(mutation, fields.count)];
    WireField other = fields.items[below(mutation, fields.count)];
    if (below(mutation, 10) == 0)
        return shuffled(mutation, bytes, field.whole, other.whole);
    if (other.whole.size > field.whole.size)
        field = other;
    if (field.type == WIRE_VARINT)
        return spliced(mutation, bytes, field.varint,
                       varint_of(mutation, (uint64_t)awkward_integer(mutation)));
    Bytes payload = mutate_content(mutation, field.payload);
    if (field.type == WIRE_DELIMITED)
        payload =
            spliced(mutation, payload, (Bytes){payload.data, 0}, varint_of(mutation, payload.size));
    return spliced(mutation, bytes,
                   (Bytes){field.varint.data, field.varint.size + field.payload.size}, payload);
}

static void mutate_bundle(void *argument) {
    Mutation *mutation = argument;
    BundledFile files[MOST_BUNDLED_FILES];
    size_t count = bundle_split(mutation->input, files);
    if (!count)
        return;
    Bytes content = files[below(mutation, 2) ? 0 : below(mutation, count)].content;
    mutation->result =
        spliced(mutation, mutation->input, content, mutate_content(mutation, content));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    Context *context = context_create();
    Mutation mutation = {context->arena, seed, {data, size}};
    if (below(&mutation, 32))
        context_guard(context, mutate_bundle, &mutation);
    if (mutation.result.size && mutation.result.size <= capacity)
        memcpy(data, mutation.result.data, size = mutation.result.size);
    else
        size = LLVMFuzzerMutate(data, size, capacity);
    if (size && below(&mutation, 4) == 0)
        data[0] = (uint8_t)('a' + below(&mutation, 26));
    context_destroy(context);
    return size;
}
