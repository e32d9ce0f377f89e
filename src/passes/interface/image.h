// Inputs that are images: where their channels are, and making them take pixels (--image).
#pragma once

#include "passes/interface/metadata.h"
#include "passes/legalize/target.h"

typedef struct {
    int channel_axis; // -1 for a grey image without one
    int height_axis;  // the width follows it
    int channels;     // 0 if the shape doesn't show an image
} ImageLayout;

// Whether an image may have so many channels.
bool could_be_channels(Dim dim);
ImageLayout image_layout(const Shape *shape);
// The same, but it fails, with `advice`, unless the input is an image.
ImageLayout image_layout_required(const Value *input, const char *advice);

// An input that takes pixels now, as the source had it.
typedef struct {
    const char *name;
    Type type;
    PixelScaling scaling;
} TakenImage;

typedef struct {
    Strings names;        // --image
    PixelScaling scaling; // --mean, --std and --bgr
    bool has_numbers;     // if not, --bgr goes with the numbers that the model declares
    VECTOR(TakenImage) taken;
} Images;

// How pixels become the numbers of an input: as the flags say, or else as the model declares.
PixelScaling image_scaling(const Images *images, const Value *input);
// Whether the model declares that all scaling of this input is inside it, as after --image.
bool input_takes_pixels(const Value *input);
// Whether a tensor of `type` holds each scaled pixel as the pixel itself, counted from its lowest
// integer, but for how a tie is rounded.
bool type_stores_pixels(const Type *type, const PixelScaling *scaling);
// What a tensor of `type` holds for `pixels`, which have its order of axes and red first. A uint8
// tensor takes them as they are, unless the scaling `is_given`.
Value *build_from_pixels(Builder *builder, Value *pixels, const Type *type,
                         const PixelScaling *scaling);

// Makes the named inputs take pixels, in the form that suits the target, which may be NULL.
void graph_take_pixels(Graph *graph, Images *images, const Target *target);
// In a model that has been quantized since: lets those pixels go straight to its integer kernels.
void graph_keep_pixels_integer(Graph *graph, const Images *images);
// Real numbers for such an input as the source took it, with any further axes first, as the pixels
// that give them. Any other array is returned as it is. `*misfits` is set to the share of the
// numbers that no pixel gives.
Tensor array_as_pixels(const Images *images, const Value *input, const Tensor *array,
                       double *misfits);

// Moves a swap of channels into the weights of the convolution that follows it.
extern const RewriteRule channel_order_rules[];
