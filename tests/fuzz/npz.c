#include "support/fuzzing.h"
#include "wire/npy.h"

FUZZ(context, input) {
    NamedTensors tensors = npz_read(context, input);
    for (size_t i = 0; i < tensors.count; i++)
        fuzz_touch((Bytes){tensors.items[i].tensor.data, tensor_bytes(&tensors.items[i].tensor)});
}
