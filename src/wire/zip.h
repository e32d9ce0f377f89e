// Zip archives: reading stored and deflated entries, and writing stored ones.
#pragma once

#include "base/map.h"
#include "base/tensor.h"
#include "base/text.h"

// An archive may unpack to ZIP_FREE_BYTES, and ZIP_MAX_RATIO times its own size on top.
enum { ZIP_FREE_BYTES = 256 << 20, ZIP_MAX_RATIO = 100 };

typedef struct {
    const char *name;
    uint64_t size;
    Bytes packed;
    uint32_t checksum;
    bool is_deflated;
    bool is_link; // its contents are then the path that it leads to
} ZipEntry;

typedef struct {
    Context *context;
    VECTOR(ZipEntry) entries; // in the archive's order
    Map by_name;
} Zip;

// Whether `file` begins as an archive does.
bool zip_detect(Bytes file);
// Other data may come before the archive. The result lives as long as the context.
const Zip *zip_open(Context *context, Bytes file);
// For telling formats apart: NULL where zip_open would fail.
const Zip *zip_try_open(Context *context, Bytes file);
// If no entry has the name, zip_find returns NULL and zip_get fails.
const ZipEntry *zip_find(const Zip *zip, const char *name);
Bytes zip_get(const Zip *zip, const char *name);
// A stored entry is borrowed, and a deflated one unpacked. Either is checked at each call.
Bytes zip_contents(const Zip *zip, const ZipEntry *entry);
// Makes `path` a folder with the archive's files in it (base/mount.h), if it has any.
void zip_mount(const Zip *zip, const char *path);

// Start one as `ZipWriter writer = {output}`. The same entries give the same bytes.
typedef struct {
    Output *output;
    Text directory;
    uint64_t count;
} ZipWriter;

// An entry of `head` and then, unless it is NULL, the row-major bytes of `tensor`.
void zip_add(ZipWriter *writer, const char *name, Bytes head, const Tensor *tensor);
void zip_finish(ZipWriter *writer);
