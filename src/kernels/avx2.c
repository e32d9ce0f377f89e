// The kernels again. On x86-64, build.cmake compiles this file for AVX2 and FMA.
#define KERNEL_TABLE avx2_kernels
#include "kernels/table.def"
