// The kernels again. On x86-64, build.cmake compiles this file for AVX-512 with VNNI and VBMI.
#define KERNEL_TABLE avx512_kernels
#include "kernels/table.def"
