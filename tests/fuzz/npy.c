#include "wire/npy.h"
#include "support/fuzzing.h"

FUZZ(context, input) {
    Tensor tensor = npy_read(context, input);
    fuzz_touch(
        (Bytes){tensor_array(context->arena, &tensor, tensor.element), tensor_bytes(&tensor)});
}
