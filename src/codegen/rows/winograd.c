// When Winograd's way to a 3x3 convolution pays, and its weights. See kernels/winograd.h.
#include "base/threads.h"
#include "codegen/rows/rows.h"
#include "ops/convolution.h"

enum { MOST_POINTS = 6 };

// Rough costs in cycles, which only need to rank the three ways.
#define PRODUCTS_PER_LANE 1.9  // in one cycle
#define CYCLES_PER_WEIGHT 0.45 // to fetch it from memory, and for the room that it takes
#define CYCLES_PER_TRANSFORMED_VECTOR 3.6

static int64_t whole_panels(int64_t channels) {
    return nn_blocks(channels, NN_PANEL) * NN_PANEL;
}

// A `tile` of 1 stands for the direct way.
static double cycles_of(const Processor *processor, const NnGeometry *shape, int tile) {
    double positions = (tile + 2) * (tile + 2), tiles = (double)nn_winograd_tiles(shape, tile);
    double weights = positions * (double)(shape->inputs * shape->outputs);
    double floats = tile == 1
                        ? 0
                        : positions * tiles *
                              (double)(whole_panels(shape->inputs) + whole_panels(shape->outputs));
    return weights * ((tiles + 2) / (PRODUCTS_PER_LANE * processor->lanes) + CYCLES_PER_WEIGHT) +
           floats * CYCLES_PER_TRANSFORMED_VECTOR / MINIMUM(processor->lanes, 8);
}

// How many rows of the result are done at once: so few that the transformed tensors stay in the
// cache, unless that would leave too few tiles to pay for reading the weights again.
static int64_t rows_at_once(const Processor *processor, const NnGeometry *shape, int tile) {
    enum { FEWEST_TILES = 40, MOST_BANDS = 32 };
    int64_t across = shape->images * nn_blocks(shape->width.output, tile),
            down = nn_blocks(shape->height.output, tile);
    int64_t tile_bytes =
        (whole_panels(shape->inputs) + whole_panels(shape->outputs)) * (tile + 2) * (tile + 2) * 4;
    int64_t tiles = MAXIMUM(processor->cache_bytes / 2 / tile_bytes, FEWEST_TILES);
    int64_t bands = MINIMUM(MAXIMUM(across * down / tiles, 1), MINIMUM(down, MOST_BANDS));
    return nn_blocks(down, bands) * tile;
}

static bool suits(const NnAxis *axis) {
    return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
}

typedef struct {
    int points;
    double factors[MOST_POINTS][3]; // what each tap adds at each point
    int64_t inputs, panels;
    const float *direct; // as packed for the direct way
    float *packed;
} Transform;

// A filter is a polynomial. Its value at each point is divided as in Lagrange's interpolation.
static void find_factors(Transform *transform) {
    double a = transform->points == MOST_POINTS ? sqrt(0.5) : 1;
    const double points[] = {0, a, -a, 2 * a, -2 * a};
    int finite = transform->points - 1;
    for (int i = 0; i < finite; i++) {
        double factor = 1;
        for (int j = 0; j < finite; j++)
            factor /= j == i ? 1 : points[i] - points[j];
        for (int tap = 0; tap < 3; tap++) {
            transform->factors[i][tap] = factor;
            factor *= points[i];
        }
    }
    transform->factors[finite][2] = 1;
}

// The nine taps of one input and one panel of outputs are `tap_pitch` apart, and so on.
static void transform_filters(const Transform *transform, const float *taps, int64_t tap_pitch,
                              float *packed, int64_t position_pitch) {
    for (int i = 0; i < transform->points; i++) {
        const double *down = transform->factors[i];
        double row[3][NN_PANEL];
        for (int tap = 0; tap < 3; tap++)
            for (int n = 0; n < NN_PANEL; n++)
                row[tap][n] = down[0] * taps[tap * tap_pitch + n] +
                              down[1] * taps[(3 + tap) * tap_pitch + n] +
                              down[2] * taps[(6 + tap) * tap_pitch + n];
        for (int j = 0; j < transform->points; j++, packed += position_pitch) {
            const double *across = transform->factors[j];
            for (int n = 0; n < NN_PANEL; n++)
                packed[n] =
                    (float)(across[0] * row[0][n] + across[1] * row[1][n] + across[2] * row[2][n]);
        }
    }
}

static void transform_panels(void *argument, size_t begin, size_t end, int worker) {
    const Transform *transform = argument;
    int64_t panel_size = (1 + transform->inputs) * NN_PANEL;
    for (int64_t panel = (int64_t)begin; panel < (int64_t)end; panel++) {
        float *packed = transform->packed + panel * panel_size;
        const float *direct = transform->direct + panel * (1 + 9 * transform->inputs) * NN_PANEL;
        for (int i = 0; i < transform->points * transform->points; i++)
            memset(packed + i * transform->panels * panel_size, 0, NN_PANEL * sizeof(float));
        for (int64_t k = 1; k <= transform->inputs; k++)
            transform_filters(transform, direct + k * NN_PANEL, transform->inputs * NN_PANEL,
                              packed + k * NN_PANEL, transform->panels * panel_size);
    }
}

static Operand transformed_weights(Lowering *lowering, View weights, int tile) {
    const int64_t *sizes = weights.tensor.sizes, *strides = weights.tensor.strides;
    NnPack packing = {
        1, 0, sizes[0], strides[0], {3, 3, sizes[1]}, {strides[2], strides[3], strides[1]}};
    size_t count = packed_float_count(&packing);
    Buffer *direct = buffer_create(lowering->context, count * sizeof(float));
    kernel_run(lowering->context, &(KernelCall){KERNEL_PACK,
                                                &packing,
                                                {view_data(weights), NULL, direct->data},
                                                8 * (double)count});
    Transform transform = {.points = tile + 2,
                           .inputs = sizes[1],
                           .panels = nn_blocks(sizes[0], NN_PANEL),
                           .direct = direct->data};
    count = (size_t)((1 + sizes[1]) * whole_panels(sizes[0]) * transform.points * transform.points);
    Buffer *packed = buffer_create(lowering->context, count * sizeof(float));
    transform.packed = packed->data;
    find_factors(&transform);
    parallel_for(lowering->context, (size_t)transform.panels, transform_panels, &transform);
    buffer_discard(direct);
    return operand_of_buffer(lowering, ELEMENT_FLOAT32, packed);
}

// Positions lie an odd number of cache lines apart, so that they don't evict each other.
static View transformed_tensor(Lowering *lowering, NnWinograd *stage, int64_t channels) {
    stage->plane =
        (nn_winograd_tiles(&stage->shape, stage->tile) * nn_blocks(channels, NN_PANEL) | 1) *
        NN_PANEL;
    return view_create(lowering, ELEMENT_FLOAT32, 3,
                       (int64_t[]){stage->tile + 2, stage->tile + 2, stage->plane});
}

// The rows from `first` on.
static void emit_rows(Lowering *lowering, const Layer *layer, NnWinograd stage, Operand weights,
                      int64_t first, int64_t count) {
    NnSize offsets[NN_BAND_TENSORS];
    nn_band(&stage.shape, &(NnBand){count, first, stage.shape.height.output}, 0, offsets);
    View x = layer->x, y = layer->y, other = layer->other;
    x.offset += offsets[NN_BAND_X];
    y.offset += offsets[NN_BAND_Y];
    other.offset += offsets[NN_BAND_OTHER];
    const NnGeometry *shape = &stage.shape;
    NnWinograd inward = {*shape, stage.tile};
    View spread = transformed_tensor(lowering, &inward, shape->inputs);
    View products = transformed_tensor(lowering, &stage, shape->outputs);
    NnConv product = {
        product_geometry(nn_winograd_tiles(shape, stage.tile), shape->inputs, shape->outputs),
        NO_EPILOGUE};
    product.shape.groups = (stage.tile + 2) * (stage.tile + 2);
    product.shape.x.pixel = whole_panels(shape->inputs);
    product.shape.y.pixel = whole_panels(shape->outputs);
    product.shape.x_group = inward.plane;
    product.shape.y_group = stage.plane;
    Operand bias = operand_of(view_dense(lowering, layer->bias));
    EMIT(lowering, KERNEL_WINOGRAD_INPUT, &inward, 8 * tensor_count(&spread.tensor), operand_of(x),
         operand_of_zeros(lowering, shape->inputs), operand_of(spread));
    EMIT(lowering, KERNEL_CONV, &product, tensor_count(&spread.tensor) * shape->outputs,
         operand_of(spread), weights, {0}, {0}, {0}, operand_of(products));
    EMIT(lowering, KERNEL_WINOGRAD_OUTPUT, &stage, 8 * tensor_count(&products.tensor),
         operand_of(products), bias, layer->constants, operand_of(other), operand_of(y))
        ->overwritable =
        stage.epilogue.adds_other && count >= layer->y.tensor.sizes[1] ? 1U << 3 : 0;
}

bool emit_winograd(Lowering *lowering, const Layer *layer) {
    const ProgramOptions *options = lowering->options;
    const Processor *processor = options->processor;
    NnGeometry shape = layer_geometry(layer, &layer->whole);
    if (options->avoids_winograd || options->saves_space || shape.groups != 1 ||
        !suits(&shape.height) || !suits(&shape.width) || !view_data(layer->weights))
        return false;
    int tile = cycles_of(processor, &shape, 4) < cycles_of(processor, &shape, 2) ? 4 : 2;
    if (cycles_of(processor, &shape, tile) > 0.9 * cycles_of(processor, &shape, 1))
        return false;
    Operand weights = transformed_weights(lowering, layer->weights, tile);
    int64_t count = rows_at_once(processor, &shape, tile);
    for (int64_t first = 0; first < shape.height.output; first += count)
        emit_rows(lowering, layer, (NnWinograd){shape, tile, 0, layer->epilogue}, weights, first,
                  count);
    return true;
}
