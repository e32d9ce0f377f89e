// What the importers of PyTorch's operators share. Arguments are found by their names in ATen's
// schemas. One that is None or has its default is absent; the accessors of source.h read literals.
#pragma once

#include "build/shorthand.h"
#include "formats/pytorch/read/program.h"

// NULL if it is absent.
const Argument *pytorch_argument(Import *import, const char *name);
// A tensor, or a number as a scalar. If it is absent, pytorch_value fails and pytorch_optional
// gives NULL.
Value *pytorch_value(Import *import, const char *name);
Value *pytorch_optional(Import *import, const char *name);
// The first argument, which ATen calls "self" or "input".
Value *pytorch_self(Import *import);
// The items of a list, with NULL for None.
Values pytorch_values(Import *import, const char *name);

// The element of the first result, as it is declared.
Element pytorch_result_element(Import *import);
// An argument cast to that.
Value *pytorch_as_result(Import *import, const char *name);
// The first argument cast to that.
Value *pytorch_operand(Import *import);
// Within bool, integers and floats, Python's numbers yield to scalar tensors, and those to tensors
// with axes. All zeroes has seen no operand.
typedef struct {
    Element widest[3]; // of the tensors with axes, the scalar ones, and the numbers
} Promotion;
void pytorch_promote(Promotion *promotion, Element element, bool is_tensor, int rank);
Element pytorch_promotion_result(const Promotion *promotion);
// The element in which PyTorch combines two arguments.
Element pytorch_promoted(Import *import, const char *first, const char *second);

// Integers that may follow from sizes or data. An absent list is empty.
DimList pytorch_dims(Import *import, const char *name);
Dim pytorch_dim(Import *import, const char *name, Dim fallback);
Shape pytorch_shape(Import *import, const char *name);
// The same where they must be known.
int64_t pytorch_integer(Import *import, const char *name, int64_t fallback);
double pytorch_real(Import *import, const char *name, double fallback);
// One size for each of `rank` axes, or one for all.
void pytorch_window(Import *import, const char *name, int rank, int fallback, int *sizes);
// An axis of `x`, which if it is a scalar has the axes 0 and -1.
int pytorch_axis(Import *import, const char *name, const Value *x, int fallback);
// All axes if the list is absent or empty.
Axes pytorch_axes(Import *import, const char *name, const Value *x);
// Fails if the flag says that the operator is in training.
void pytorch_require_inference(Import *import, const char *flag);
_Noreturn void pytorch_refuse_training(Import *import);
// The first argument as [batch, channels, spatial...], with a batch of one if it has none.
Value *pytorch_batched(Import *import, int spatial_rank);

// Rows for the elementwise Operator that is the variant.
Value *pytorch_import_unary(Import *import);
Value *pytorch_import_binary(Import *import);
// The row's formula, whose names are the arguments. They are cast to the result's element, or where
// that is bool to the one in which they are compared.
Value *pytorch_import_formula(Import *import);
// The `user` is an Import, and the element is that of the scope that pytorch_import_formula makes.
Value *pytorch_find_argument(void *user, const char *name);
// The norm of that order over `axes`.
Value *pytorch_norm(Builder *builder, Value *x, double order, Axes axes, bool keeps);

// A bundle with a vector for each axis: the positions that are not zero.
Value *pytorch_nonzero_columns(Builder *builder, Value *x);
// x with the slices of `update` put, or combined, at the `positions` of an axis.
Value *pytorch_scatter_along(Builder *builder, Value *x, int axis, Value *positions, Value *update,
                             Reduction reduction);

// Ways back through views, as View.put wants them.
Value *pytorch_put_permuted(Import *import, Value *update, int part);
Value *pytorch_put_sliced(Import *import, Value *update, int part);
Value *pytorch_put_part(Import *import, Value *update, int part);
Value *pytorch_put_diagonal(Import *import, Value *update, int part);

// An argument in the result's precision, which may be complex (build/complex.h).
Value *pytorch_maybe_complex(Import *import, const char *name);
// Imports a node that has a complex operand or result.
Value *pytorch_import_complex(Import *import, Value *(*import_real_node)(Import *));
