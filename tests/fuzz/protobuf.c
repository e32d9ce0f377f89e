#include "support/fuzzing.h"
#include "support/sample_schema.h"

#include <assert.h>

// What was decoded encodes to bytes that encode to themselves.
FUZZ(context, input) {
    Arena *arena = context->arena;
    Bytes once = proto_encode(arena, SCHEMA(Sample), proto_decode(arena, SCHEMA(Sample), input));
    Bytes twice = proto_encode(arena, SCHEMA(Sample), proto_decode(arena, SCHEMA(Sample), once));
    assert(bytes_equal(once, twice));
}
