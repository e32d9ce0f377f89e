#include "wire/hdf5.h"
#include "support/fuzzing.h"

enum { MOST_MEMORY = 8 << 20 };

static void walk(const Hdf5Object *object) {
    if (!object->problem)
        fuzz_touch((Bytes){object->tensor.data, tensor_bytes(&object->tensor)});
    FOR_EACH (const char *, name, object->member_names)
        walk(map_get(&object->members, name));
}

// Hardly a mutation would get past the checksums, so they are verified only in a second reading.
FUZZ(context, input) {
    static const char *const unwanted[] = {"optimizer", NULL};
    context->memory_limit = MOST_MEMORY;
    context->skips_checksums = true;
    walk(hdf5_read(context, input, unwanted));
    context->skips_checksums = false;
    hdf5_read(context, input, unwanted);
}
