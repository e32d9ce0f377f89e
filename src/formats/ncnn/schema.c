#include "formats/ncnn/schema.h"

const NcnnWindowKeys ncnn_convolution_keys = {1, .dilation = 2, .stride = 3, 4, 15};
const NcnnWindowKeys ncnn_pooling_keys = {1, .stride = 2, 3, 14};

const char *ncnn_gates(Operator op) {
    return op == OP_LSTM ? "ifog" : op == OP_GRU ? "rzn" : "n";
}

char ncnn_size_letter(int axis, int rank) {
    return (rank == NCNN_MOST_AXES ? "whdc" : "whc")[rank - 1 - axis];
}

int ncnn_size_key(int axis, int rank) {
    char letter = ncnn_size_letter(axis, rank);
    return letter == 'd' ? 11 : letter == 'c' ? 2 : rank - 1 - axis;
}

int ncnn_order_number(Permutation order) {
    int number = 0;
    for (int i = 0; i < order.rank; i++) {
        number *= order.rank - i;
        for (int later = i + 1; later < order.rank; later++)
            number += order.axes[later] < order.axes[i];
    }
    return number;
}

Permutation ncnn_numbered_order(int rank, int number) {
    Permutation order = {(uint8_t)rank};
    unsigned rest = (unsigned)number;
    for (int i = rank - 1; i >= 0; i--) {
        order.axes[i] = (uint8_t)(rest % (unsigned)(rank - i));
        rest /= (unsigned)(rank - i);
        for (int later = i + 1; later < rank; later++)
            if (order.axes[later] >= order.axes[i])
                order.axes[later]++;
    }
    order.axes[0] = rest ? (uint8_t)rank : order.axes[0];
    return order;
}
