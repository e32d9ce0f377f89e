// Filters: the steps of compression and checking that a chunk went through on its way to the file.
#pragma once

#include "base/buffer.h"
#include "wire/hdf5/file.h"

typedef struct {
    unsigned number;
    Bytes name;     // which may be empty
    Bytes settings; // numbers of four bytes
} Hdf5Filter;

typedef VECTOR(Hdf5Filter) Hdf5Filters;

// None if the message has no data.
Hdf5Filters hdf5_parse_filters(const Hdf5File *file, Bytes message);

// Undoes `filters` for one chunk after another. Discard its room afterwards.
typedef struct {
    Hdf5File *file;
    Hdf5Filters filters;
    size_t size;  // of a chunk that is unpacked
    Buffer *room; // two halves, which the steps write to in turns
} Hdf5Unpacker;

// The caller has paid for `size`.
Hdf5Unpacker hdf5_unpacker(Hdf5File *file, Hdf5Filters filters, uint64_t size);
// Replaces `chunk` with its contents, which last until the next call, or returns why it can't.
// `skipped` has a bit for each filter that was not applied to this chunk.
const char *hdf5_unpack(const Hdf5Unpacker *unpacker, uint32_t skipped, Bytes *chunk);

// What the function that undoes one filter is given. It returns its result, which is in `target` or
// is a part of `source`, or no data if the source is damaged.
typedef struct {
    Context *context;
    Bytes settings, source;
    uint8_t *target;
    size_t capacity;
} Hdf5Step;

// 0 if there are not so many.
uint32_t hdf5_setting(const Hdf5Step *step, size_t index);
