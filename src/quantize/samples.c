#include "quantize/samples.h"

#include "base/file.h"
#include "interpret/calls.h"
#include "verify/arrays.h"
#include "verify/sample.h"
#include "wire/image.h"
#include "wire/npy.h"

#include <math.h>

enum { GENERATED_SAMPLES = 2 };

// The state of one graph before a sample. Two graphs at most take turns.
typedef struct Progress {
    const Graph *graph;
    size_t next;
    Tensor *inputs;
    Preparations preparations;
} Progress;

static Samples samples_create(const Graph *graph, size_t count,
                              Tensor (*load)(const Samples *, size_t, size_t), const void *source) {
    return (Samples){graph, count, .load = load, .source = source,
                     .progress = NEW_ARRAY(graph->context->arena, Progress, 2)};
}

// The samples of one input.
typedef struct {
    Tensor array;
    int64_t rows;     // that one sample takes
    bool has_an_axis; // of its own for the samples, before all of the input's
} Stack;

static Tensor load_from_arrays(const Samples *samples, size_t index, size_t input) {
    Context *context = samples->graph->context;
    const Stack *stack = (const Stack *)samples->source + input;
    const Value *value = samples->graph->inputs.items[input];
    Tensor rows = tensor_sliced(&stack->array, 0, (int64_t)index * stack->rows, stack->rows, 1);
    if (stack->has_an_axis)
        rows = tensor_reshaped(context, &rows, rows.rank - 1, rows.sizes + 1);
    Tensor sample = tensor_converted(context, &rows, value->type.element);
    bool is_finite = true;
    for (int64_t i = 0, count = tensor_count(&sample);
         sample.element == ELEMENT_FLOAT32 && i < count; i++)
        is_finite &= !isnan(((const float *)sample.data)[i]);
    REQUIRE(context, is_finite, "sample %zu of --calibrate has a NaN for the input '%s'", index,
            value->name);
    return sample;
}

// Whether the array's last axes are the input's, from `first` on.
static bool ends_like(const Tensor *array, const Value *input, int first) {
    int extra = array->rank - value_rank(input);
    for (int axis = first; axis < value_rank(input); axis++)
        if (dim_is_known(value_dim(input, axis)) &&
            !dim_is(value_dim(input, axis), array->sizes[axis + extra]))
            return false;
    return true;
}

static const char *layout_hint(const Tensor *array, const Value *input) {
    int rank = array->rank;
    if (value_rank(input) != 4 || rank < 4 || rank > 5)
        return "";
    Tensor first = tensor_transposed(array, permutation_moving(rank, rank - 1, rank - 3));
    Tensor last = tensor_transposed(array, permutation_moving(rank, rank - 3, rank - 1));
    if (ends_like(&first, input, 1))
        return ": the data has its channels last, and the input has them first";
    return ends_like(&last, input, 1)
               ? ": the data has its channels first, and the input has them last"
               : "";
}

static Stack stack_for(const Value *input, const Tensor *array) {
    Context *context = input->graph->context;
    Type given = type_of_tensor(array);
    int rank = value_rank(input);
    Stack stack = {*array, 1, array->rank == rank + 1};
    bool fits = stack.has_an_axis ? ends_like(array, input, 0)
                                  : rank && array->rank == rank && ends_like(array, input, 1);
    REQUIRE(context, fits,
            "the input '%s' is %s, so its samples, along the first axis, can't be %s%s",
            input->name, type_text(context, &input->type), type_text(context, &given),
            layout_hint(array, input));
    REQUIRE(context, element_is_float(array->element) == element_is_float(input->type.element),
            "the input '%s' is %s, but its samples are %s: save them as the model takes them, "
            "after any scaling",
            input->name, element_name(input->type.element), element_name(array->element));
    if (!stack.has_an_axis && dim_is_known(value_dim(input, 0)))
        stack.rows = MAXIMUM(value_size(input, 0), 1);
    REQUIRE(context, array->sizes[0] >= stack.rows,
            "the input '%s' is %s, and %s is not enough for one sample", input->name,
            type_text(context, &input->type), type_text(context, &given));
    return stack;
}

// With state, an array may be [sequences, calls, ...], where the rest is the input's shape.
static Tensor joined_sequences(Samples *samples, const Value *input, const Tensor *array) {
    Context *context = input->graph->context;
    if (!input->graph->state.count || array->rank != value_rank(input) + 2)
        return *array;
    REQUIRE(context, !samples->calls || samples->calls == (size_t)array->sizes[1],
            "the inputs' sequences differ in length");
    samples->calls = (size_t)array->sizes[1];
    Tensor joined = *array;
    joined.sizes[1] *= joined.sizes[0];
    return tensor_reshaped(context, array, array->rank - 1, joined.sizes + 1);
}

static Samples open_arrays(const Graph *graph, Bytes content, const Images *images) {
    Context *context = graph->context;
    NamedTensors arrays = {0};
    if (npy_detect(content))
        PUSH(context->arena, arrays, (NamedTensor){NULL, npy_read(context, content)});
    else if (bytes_start_with(content, "PK"))
        arrays = npz_read(context, content);
    else
        fail(context, "--calibrate takes an .npz, an .npy or a folder of images");
    Stack *stacks = NEW_ARRAY(context->arena, Stack, graph->inputs.count);
    Samples samples = samples_create(graph, 0, load_from_arrays, stacks);
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        const Value *input = graph->inputs.items[i];
        Tensor array =
            joined_sequences(&samples, input, array_for_input(graph, &arrays, i, "--calibrate"));
        double misfits;
        array = array_as_pixels(images, input, &array, &misfits);
        REQUIRE(context, misfits < 0.05,
                "%.0f%% of the samples' numbers for '%s' come from no pixel under this --mean and "
                "--std; give uint8 pixels, or floats as the source takes them",
                100 * misfits, input->name);
        stacks[i] = stack_for(input, &array);
        buffer_retain(stacks[i].array.buffer);
        size_t count = (size_t)(stacks[i].array.sizes[0] / stacks[i].rows);
        REQUIRE(context, !i || count == samples.count,
                "there are %zu samples for the input '%s', but %zu for '%s'", samples.count,
                graph->inputs.items[0]->name, count, input->name);
        samples.count = count;
    }
    return samples;
}

typedef struct {
    const Images *images;
    Strings paths;
    VECTOR(Bytes) files;
} Album;

static Tensor load_from_images(const Samples *samples, size_t index, size_t input) {
    Context *context = samples->graph->context;
    const Album *album = samples->source;
    Location location = context->location;
    context->location = (Location){album->paths.items[index]};
    Tensor sample = image_as_input(samples->graph->inputs.items[input], album->files.items[index],
                                   album->images);
    context->location = location;
    return sample;
}

// Files that only accompany images, such as labels, are passed over.
static void collect_images(Context *context, Album *album, const char *folder, int levels_left) {
    Strings names = folder_list(context, folder);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = path_join(context, folder, names.items[i]);
        if (names.items[i][0] == '.')
            continue;
        if (folder_exists(context, path)) {
            if (levels_left)
                collect_images(context, album, path, levels_left - 1);
        } else if (path_names_image(path)) {
            Bytes file = file_map(context, path);
            PUSH(context->arena, album->paths, path);
            PUSH(context->arena, album->files, file);
        }
    }
}

static Samples open_images(const Graph *graph, const char *folder, const Images *images) {
    enum { DEEPEST_FOLDER = 4 };
    Context *context = graph->context;
    REQUIRE(context, graph_own_input_count(graph) == 1,
            "images can feed only one input, and the model has %zu: give an .npz",
            graph_own_input_count(graph));
    Album *album = NEW(context->arena, Album);
    album->images = images;
    collect_images(context, album, folder, DEEPEST_FOLDER);
    REQUIRE(context, album->files.count, "this folder has no images");
    return samples_create(graph, album->files.count, load_from_images, album);
}

Samples samples_open(const Graph *graph, const char *path, const Images *images) {
    Context *context = graph->context;
    REQUIRE(context, graph_own_input_count(graph), "the model has no input to calibrate");
    Location location = context->location;
    context->location = (Location){0};
    bool is_folder = folder_exists(context, path);
    Bytes content = is_folder ? (Bytes){0} : file_map(context, path);
    context->location.file = path;
    Samples samples =
        is_folder ? open_images(graph, path, images) : open_arrays(graph, content, images);
    context->location = location;
    return samples;
}

static Tensor load_kept(const Samples *samples, size_t index, size_t input) {
    return ((const Tensor *const *)samples->source)[index][input];
}

Samples samples_of_inputs(const Graph *graph, const Tensor *inputs) {
    return samples_create(graph, 1, load_kept,
                          COPY_ARRAY(graph->context->arena, const Tensor *, &inputs, 1));
}

typedef struct {
    const Graph *graph;
    SampleStyle style;
    const Tensor *inputs;
} Generation;

static void generate(void *argument) {
    Generation *generation = argument;
    const Graph *graph = generation->graph;
    generation->inputs = graph_sample_inputs(graph, generation->style);
    tensors_release(graph_run(graph, generation->inputs, NULL), (size_t)graph_output_count(graph));
}

Samples samples_generated(const Graph *graph) {
    const Tensor **kept = NEW_ARRAY(graph->context->arena, const Tensor *, GENERATED_SAMPLES);
    Samples samples = samples_create(graph, 0, load_kept, kept);
    samples.is_generated = true;
    int size_styles = graph_has_free_inputs(graph) ? SIZE_STYLES : 1;
    for (int style = 0; style < size_styles * VALUE_STYLES && !samples.count; style++) {
        for (int round = 0; round < GENERATED_SAMPLES; round++) {
            Generation generation = {
                graph, {style % size_styles, (ValueStyle)(style / size_styles), round}};
            if (!attempt(graph->context, generate, &generation))
                break;
            kept[samples.count++] = generation.inputs;
        }
    }
    return samples;
}

Tensor *samples_load(const Samples *samples, size_t index) {
    Context *context = samples->graph->context;
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, samples->graph->inputs.count);
    for (size_t i = 0; i < graph_own_input_count(samples->graph); i++) {
        inputs[i] = samples->load(samples, index, i);
        buffer_retain(inputs[i].buffer);
        if (samples->orders)
            inputs[i] = tensor_transposed(&inputs[i], samples->orders[i]);
    }
    return inputs;
}

static Tensor *run_next(const Samples *samples, Progress *progress, const Observer *observer) {
    const Graph *graph = progress->graph;
    Tensor *inputs = samples_load(samples, progress->next++);
    inputs_copy_state(graph, inputs, progress->inputs);
    Tensor *outputs = graph_run_with(
        graph, inputs, (RunSettings){observer, .preparations = &progress->preparations});
    tensors_release(inputs, graph->inputs.count);
    inputs_carry_state(graph, progress->inputs, outputs);
    for (int i = graph_own_output_count(graph); i < graph_output_count(graph); i++) {
        buffer_release(outputs[i].buffer);
        outputs[i] = (Tensor){0};
    }
    return outputs;
}

// The graph's progress, moved to the front, in the place of the one that has waited longer.
static Progress *progress_of(const Samples *samples, const Graph *graph) {
    Progress *latest = samples->progress, other = latest[1];
    if (latest->graph == graph)
        return latest;
    if (other.graph != graph) {
        if (other.graph)
            tensors_release(other.inputs, other.graph->inputs.count);
        preparations_release(&other.preparations);
        other = (Progress){graph, SIZE_MAX,
                           NEW_ARRAY(graph->context->arena, Tensor, graph->inputs.count)};
    }
    latest[1] = *latest;
    *latest = other;
    return latest;
}

Tensor *samples_run(const Samples *samples, size_t index, const Graph *graph,
                    const Observer *observer) {
    Context *context = graph->context;
    ProgressHandler handler = context->on_progress;
    context->on_progress = NULL;
    size_t first = !graph->state.count ? index
                   : samples->calls    ? index - index % samples->calls
                                       : 0;
    Progress *progress = progress_of(samples, graph);
    if (progress->next <= first || progress->next > index) {
        inputs_start_state(graph, progress->inputs);
        progress->next = first;
    }
    while (progress->next < index)
        graph_release_outputs(graph, run_next(samples, progress, NULL));
    Tensor *outputs = run_next(samples, progress, observer);
    context->on_progress = handler;
    return outputs;
}
