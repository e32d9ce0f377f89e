// What PaddlePaddle's importers share.
//
// Many settings are an operand in one generation or release, and an attribute in another. So the
// functions that take both an `index` and a `name` use the operand if it is there, and else the
// attribute.
#pragma once

#include "formats/paddle/read/program.h"

// The `reader` of an Import.
typedef struct {
    Reading *reading;
    PaddleProgram program;
    PaddleNodes nodes;
    Map parameters;     // by name, a Tensor
    Value *no_value;    // the handle that PADDLE_NO_VALUE stands for
    size_t inner_nodes; // how many have been imported from branches and loops
} PaddleModel;

static inline bool paddle_is_protobuf(const Import *import) {
    return ((const PaddleModel *)import->reader)->program.is_protobuf;
}

// Imports what `body` gives into `scope`.
Values paddle_import_body(PaddleModel *model, const PaddleBody *body, Scope *scope);

// A list of tensors, or an array, is a handle that exists only while reading.
Value *paddle_list_of(Context *context, Values items);
// An operand as a list, in which a tensor is the only item. It is empty if the operand is absent.
Values paddle_list(Import *import, int index);
// The list of a bundle's `count` items.
Value *paddle_list_of_bundle(Context *context, Value *bundle, int count);

// Integers as one vector, which is empty if there are none.
Value *paddle_vector(Import *import, int index, const char *name);
// The same as sizes. Those that depend on data are symbols within `range`.
DimList paddle_sizes(Import *import, int index, const char *name, Interval range);
// The same where they must be constant.
Integers paddle_integers(Import *import, int index, const char *name);
// A single one of those two.
Dim paddle_size(Import *import, int index, const char *name, int64_t fallback);
int paddle_axis(Import *import, int index, const char *name, int fallback, int rank);
// A number of any kind, as a scalar of `element`.
Value *paddle_scalar(Import *import, int index, const char *name, Element element, double fallback);
// The attribute "values" as a tensor of the attribute "shape".
Value *paddle_literal(Import *import, Element element);

// An attribute that names an element. With a `fallback` of NONE it must be there.
Element paddle_element(Import *import, const char *name, Element fallback);
// Whether a layout such as "NCHW" ends with the channels.
bool paddle_is_channels_last(Import *import, const char *name);
// An input that must have between `lowest` and `highest` axes.
Value *paddle_ranked(Import *import, int index, int lowest, int highest);

// The item of the list that is operand 0, at the position that is operand 1.
Value *paddle_import_item(Import *import, const char *name);

// Boxes. A pair is two of a box's four numbers, which lie along the last axis.

// `count` numbers of the last axis.
Value *paddle_numbers(Builder *builder, Value *x, int first, int count);
// Joins the first two pairs of a bundle.
Value *paddle_box_of(Builder *builder, Value *pairs);
// A bundle of the two corners. If it `counts_pixels`, a box includes both its ends.
Value *paddle_decoded_boxes(Builder *builder, Value *offsets, Value *anchors, bool counts_pixels);
// int32 [regions]: the image of each, from the number that each image has. Only a single image
// needs no `counts`.
Value *paddle_images_of_regions(Builder *builder, Dim regions, Value *counts, Dim images);
