#include "wire/safetensors.h"
#include "support/fuzzing.h"

FUZZ(context, input) {
    NamedTensors tensors = safetensors_read(context, input).tensors;
    for (size_t i = 0; i < tensors.count; i++)
        fuzz_touch((Bytes){tensors.items[i].tensor.data, tensor_bytes(&tensors.items[i].tensor)});
}
