// Protocol buffers in their JSON form.
#pragma once

#include "wire/json.h"
#include "wire/proto.h"

// Like proto_decode. Fields that the schema lacks are skipped, as they are in a binary file.
// `file_size` sets the budget of memory.
void *proto_from_json(Arena *arena, const ProtoSchema *schema, Json json, size_t file_size);
