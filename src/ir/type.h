// What is known about a tensor before it has contents.
#pragma once

#include "base/tensor.h"
#include "ir/dim.h"

// One Dim an axis. Places past the rank hold zero.
typedef struct {
    int rank;
    Dim dims[MAX_RANK];
} Shape;

// From Dims, and from plain integers.
#define SHAPE(...) ((Shape){(int)COUNT_OF(((Dim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SIZES(...)                                                                                 \
    shape_of_sizes((int)COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

Shape shape_of_sizes(int rank, const int64_t *sizes);
// The same for numbers from a file.
Shape shape_checked(Context *context, const int64_t *sizes, size_t count);
Shape shape_filled(int rank, int64_t size);
bool shape_is_known(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
// Whether no known sizes differ. Two spellings of a free size may differ and still be equal.
bool shape_may_equal(const Shape *a, const Shape *b);
// Fills `sizes`, or fails as dim_required does.
void shape_required(Context *context, const Shape *shape, int64_t *sizes, const char *what);
// The product of the sizes from axis `first` up to, but without, `end`; and of all of them.
Dim shape_product(Context *context, const Shape *shape, int first, int end);
Dim shape_count(Context *context, const Shape *shape);
// The axes whose size is known to be 1.
Axes shape_unit_axes(const Shape *shape);
// The axis of `to` that a reshape makes of `axis` of `from`, or -1 if it doesn't survive whole.
int shape_reshaped_axis(Context *context, const Shape *from, const Shape *to, int axis);

void shape_append(Context *context, Shape *shape, Dim dim);
// Appends the sizes of `from`, from axis `first` up to, but without, `end`.
void shape_extend(Context *context, Shape *shape, const Shape *from, int first, int end);
Shape shape_inserted(Context *context, const Shape *shape, int axis, Dim dim);
Shape shape_without(const Shape *shape, Axes axes);
Shape shape_permuted(const Shape *shape, Permutation permutation);
// With leading ones up to `rank`.
Shape shape_padded(const Shape *shape, int rank);
// NumPy's rule. Fails if two known sizes clash.
Shape shape_broadcast(Context *context, const Shape *a, const Shape *b);
const char *shape_text(Context *context, const Shape *shape);

// Bounds on some numbers, both included.
typedef struct {
    double low, high;
    bool is_whole; // it is known that none has a fraction
} RealRange;

// real = scale * (stored - zero_point). Immutable once it is part of a type.
typedef struct {
    Element storage;
    int axis;       // the axis along which the scales vary, or -1 for a single one
    int block_size; // if not 0, the scales have the tensor's shape with `axis` divided by this
    size_t count;
    const float *scales;
    const int32_t *zero_points;
} Quantization;

// Both check the numbers and copy them. NULL zero points are zero.
const Quantization *quantization_create(Context *context, const Quantization *description);
const Quantization *quantization_single(Context *context, Element storage, float scale,
                                        int64_t zero_point);
// Either may be NULL.
bool quantization_equal(const Quantization *a, const Quantization *b);
// The lowest and highest real numbers that can be stored.
RealRange quantization_range(const Quantization *quantization);
// Whether every zero point is 0.
bool quantization_is_symmetric(const Quantization *quantization);
// What becomes of the quantization of a tensor of `shape` when it is transposed.
const Quantization *quantization_permuted(Context *context, const Quantization *quantization,
                                          const Shape *shape, Permutation permutation);
// Between stored integers and row-major reals. Quantizing rounds half to even and saturates.
void dequantize_to(Context *context, const Tensor *stored, const Quantization *quantization,
                   float *reals);
void quantize_to(const float *reals, const Quantization *quantization, const Tensor *stored);

typedef struct {
    Element element; // as stored
    Shape shape;
    const Quantization *quantization; // NULL for plain numbers
} Type;

Type type_of_tensor(const Tensor *tensor);
// The element of the numbers that the tensor stands for: float32 if it is quantized.
Element type_real_element(const Type *type);
bool type_equal(const Type *a, const Type *b);
bool type_may_equal(const Type *a, const Type *b);
// Fails if a size is negative, a limit is passed or the quantization doesn't fit.
void type_check(Context *context, const Type *type);
// As in `float32[batch, 3, 224, 224]`.
const char *type_text(Context *context, const Type *type);
