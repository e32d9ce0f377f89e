// The kernels for any processor that the library itself runs on.
#define KERNEL_TABLE baseline_kernels
#include "kernels/table.def"
