#include "support/fuzzing.h"
#include "support/sample_schema.h"

#include <assert.h>

static Bytes reprint(Arena *arena, Bytes input) {
    Text text = {.arena = arena};
    proto_print(&text, SCHEMA(Sample), proto_parse(arena, SCHEMA(Sample), input));
    return text_bytes(&text);
}

// What was parsed prints as text that prints as itself.
FUZZ(context, input) {
    Bytes once = reprint(context->arena, input), twice = reprint(context->arena, once);
    assert(bytes_equal(once, twice));
}
