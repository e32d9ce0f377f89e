#include "ops/lanes.h"

#include "base/threads.h"

// Below this many elements, waking the threads costs more than they save.
enum { LEAST_PARALLEL_WORK = 1 << 15 };

Lanes lanes_between(const Tensor *tensor, int first, int end) {
    return (Lanes){tensor_count_between(tensor, 0, first), tensor_count_between(tensor, first, end),
                   tensor_count_between(tensor, end, tensor->rank)};
}

const void *evaluation_dense(Evaluation *evaluation, const Tensor *tensor) {
    if (tensor_is_dense(tensor) || tensor_count(tensor) == 0)
        return tensor->data;
    void *copy =
        evaluation_scratch(evaluation, (size_t)tensor_count(tensor), element_size(tensor->element));
    tensor_copy_to(tensor, copy);
    return copy;
}

Element evaluation_element(const Evaluation *evaluation, int index) {
    return type_real_element(evaluation->input_types[index]);
}

const void *lanes_gather(Evaluation *evaluation, const Tensor *tensor, Axes axes, Lanes *lanes) {
    int first = axes ? axes_first(axes) : 0;
    Tensor moved = tensor_transposed(tensor, permutation_gathering(tensor->rank, axes, first));
    *lanes = lanes_between(&moved, first, first + axes_count(axes));
    return evaluation_dense(evaluation, &moved);
}

typedef struct {
    Element element;
    const char *source;
    char *target;
    double *workspace; // two rows a worker
    size_t length;
    RowFunction function;
    const void *settings;
} RowJob;

static void map_rows(void *argument, size_t begin, size_t end, int worker) {
    const RowJob *job = argument;
    size_t row_bytes = job->length * element_size(job->element);
    double *numbers = job->workspace + (size_t)worker * 2 * job->length;
    for (size_t index = begin; index < end; index++) {
        Row row = {numbers, numbers + job->length, (int64_t)job->length, (int64_t)index};
        element_convert(ELEMENT_FLOAT64, numbers, job->element, job->source + index * row_bytes,
                        job->length);
        job->function(&row, job->settings);
        element_convert(job->element, job->target + index * row_bytes, ELEMENT_FLOAT64, numbers,
                        job->length);
    }
}

// `like` with its sizes, but row-major over `data`.
static Tensor row_major_like(const Tensor *like, const void *data) {
    Tensor tensor = *like;
    tensor.data = data;
    tensor.buffer = NULL;
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.strides[axis] = tensor_count_between(like, axis + 1, like->rank);
    return tensor;
}

void rows_map(Evaluation *evaluation, const Tensor *x, Axes axes, RowFunction function,
              const void *settings) {
    int first = x->rank - axes_count(axes);
    Permutation order = permutation_gathering(x->rank, axes, first);
    Tensor source = tensor_transposed(x, order);
    Lanes lanes = lanes_between(&source, first, x->rank);
    size_t count = (size_t)tensor_count(x);

    void *result = evaluation_output(evaluation, 0, x->element);
    Tensor whole = row_major_like(x, result);
    Tensor target = tensor_transposed(&whole, order);
    bool is_direct = tensor_is_contiguous(&target);
    bool is_parallel = lanes.outer > 1 && count >= LEAST_PARALLEL_WORK;
    size_t workers = is_parallel ? (size_t)MAXIMUM(evaluation->context->threads, 1) : 1;
    RowJob job = {
        .element = x->element,
        .source = evaluation_dense(evaluation, &source),
        .target =
            is_direct ? result : evaluation_scratch(evaluation, count, element_size(x->element)),
        .workspace =
            evaluation_scratch(evaluation, workers * 2 * (size_t)lanes.length, sizeof(double)),
        .length = (size_t)lanes.length,
        .function = function,
        .settings = settings,
    };
    if (is_parallel)
        parallel_for(evaluation->context, (size_t)lanes.outer, map_rows, &job);
    else
        map_rows(&job, 0, (size_t)lanes.outer, 0);
    if (!is_direct) {
        Tensor rows = row_major_like(&source, job.target);
        tensor_assign(&target, &rows);
    }
}

// Four partial sums, so that an addition need not wait for the one before it.
double dot_product(const double *a, const double *b, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}
