#include "formats/onnx/schema.h"

static const OnnxDataType data_types[ELEMENT_COUNT] = {
    [ELEMENT_FLOAT32] = ONNX_TYPE_FLOAT,     [ELEMENT_FLOAT16] = ONNX_TYPE_FLOAT16,
    [ELEMENT_BFLOAT16] = ONNX_TYPE_BFLOAT16, [ELEMENT_FLOAT64] = ONNX_TYPE_DOUBLE,
    [ELEMENT_INT4] = ONNX_TYPE_INT4,         [ELEMENT_INT8] = ONNX_TYPE_INT8,
    [ELEMENT_INT16] = ONNX_TYPE_INT16,       [ELEMENT_INT32] = ONNX_TYPE_INT32,
    [ELEMENT_INT64] = ONNX_TYPE_INT64,       [ELEMENT_UINT4] = ONNX_TYPE_UINT4,
    [ELEMENT_UINT8] = ONNX_TYPE_UINT8,       [ELEMENT_UINT16] = ONNX_TYPE_UINT16,
    [ELEMENT_UINT32] = ONNX_TYPE_UINT32,     [ELEMENT_UINT64] = ONNX_TYPE_UINT64,
    [ELEMENT_BOOL] = ONNX_TYPE_BOOL,
};

Element onnx_element(int64_t data_type) {
    for (Element element = ELEMENT_NONE; element < ELEMENT_COUNT; element++)
        if (data_types[element] == data_type)
            return element;
    return ELEMENT_NONE;
}

OnnxDataType onnx_data_type(Element element) {
    return data_types[element];
}
