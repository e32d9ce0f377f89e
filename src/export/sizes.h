// Computing free sizes inside the written file.
//
// In the graph a size such as `2 * batch` is an expression. A file must compute it when it runs:
// it reads `batch` off the first tensor that has it, and multiplies. This finds those tensors and
// the steps. A format says how to write each step, which gives the handle of an integer vector.
#pragma once

#include "export/writer.h"

// A tensor of the file from which sizes can be read: `dims` are its shape, or else its contents.
typedef struct {
    void *handle;
    DimList dims;
    bool is_contents;
} SizeHolder;

typedef struct {
    void *(*constant)(Writer *writer, const int64_t *sizes, int count);
    // The holder's sizes from position `first` on.
    void *(*read)(Writer *writer, const SizeHolder *holder, int first, int count);
    // One step of arithmetic on vectors of one number. The view gives the step and its operands.
    void *(*combine)(Writer *writer, DimView view, void *left, void *right);
    // A vector of `count` sizes, from shorter ones. NULL if only single sizes are asked for.
    void *(*join)(Writer *writer, void *const *parts, int part_count, int count);
    // A symbol that no tensor in scope has. If this is NULL or gives NULL, the model is refused.
    void *(*capture)(Writer *writer, Dim symbol);
    bool is_text; // the steps are expressions, so an earlier one is not worth using again
} SizeSteps;

// Begins the scope of a graph, which also sees the sizes of the scopes that are open; and ends it.
void sizes_open_scope(Writer *writer, const SizeSteps *steps);
void sizes_close_scope(Writer *writer);
// Notes that a tensor has this shape; or that it is a vector of these sizes.
void sizes_note_shape(Writer *writer, const void *handle, const Shape *shape);
void sizes_note_contents(Writer *writer, const void *handle, DimList dims);
// Whether some tensor has the size as it is; and whether it follows from those that tensors have.
bool size_is_held(const Writer *writer, Dim dim);
bool size_is_computable(const Writer *writer, Dim dim);
// The handle of a vector that holds `dims`. Each is computed only once in a scope.
void *export_sizes(Writer *writer, const Dim *dims, int count);
