// Copying between strided views at close to the speed of memory.
#include "base/encoding.h"
#include "base/threads.h"

#include <string.h>

// The edge of a transposed tile in elements, and how much of a view is ordered per write.
enum { TILE = 32, PIECE_BYTES = 256 << 10, LARGEST_PIECE_BYTES = 8 << 20 };

// One loop of a copy, with strides in bytes.
typedef struct {
    int64_t count, target_stride, source_stride;
} Loop;

// Copies rows.count by columns.count elements.
typedef void (*PlaneCopy)(uint8_t *target, const uint8_t *source, Loop rows, Loop columns);

static void copy_runs(uint8_t *target, const uint8_t *source, Loop rows, Loop columns) {
    for (int64_t row = 0; row < rows.count; row++)
        memcpy(target + row * rows.target_stride, source + row * rows.source_stride,
               (size_t)(columns.count * columns.source_stride));
}

static inline void copy_elements(uint8_t *target, const uint8_t *source, Loop rows, Loop columns,
                                 size_t size) {
    for (int64_t first = 0; first < columns.count; first += 8 * (int64_t)TILE) {
        int64_t end = MINIMUM(first + 8 * (int64_t)TILE, columns.count);
        for (int64_t row = 0; row < rows.count; row++)
            for (int64_t column = first; column < end; column++)
                memcpy(target + row * rows.target_stride + column * columns.target_stride,
                       source + row * rows.source_stride + column * columns.source_stride, size);
    }
}

#define DEFINE_ELEMENT_COPY(size)                                                                  \
    static void copy_elements_##size(uint8_t *target, const uint8_t *source, Loop rows,            \
                                     Loop columns) {                                               \
        copy_elements(target, source, rows, columns, size);                                        \
    }
DEFINE_ELEMENT_COPY(1)
DEFINE_ELEMENT_COPY(2)
DEFINE_ELEMENT_COPY(4)
DEFINE_ELEMENT_COPY(8)

typedef uint32_t Quad __attribute__((vector_size(16)));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Quad){__VA_ARGS__})
#endif

static inline void transpose_quads(uint8_t *target, int64_t target_stride, const uint8_t *source,
                                   int64_t source_stride) {
    Quad a, b, c, d;
    memcpy(&a, source, sizeof a);
    memcpy(&b, source + source_stride, sizeof b);
    memcpy(&c, source + 2 * source_stride, sizeof c);
    memcpy(&d, source + 3 * source_stride, sizeof d);
    Quad low_ab = SHUFFLE(a, b, 0, 4, 1, 5), high_ab = SHUFFLE(a, b, 2, 6, 3, 7);
    Quad low_cd = SHUFFLE(c, d, 0, 4, 1, 5), high_cd = SHUFFLE(c, d, 2, 6, 3, 7);
    a = SHUFFLE(low_ab, low_cd, 0, 1, 4, 5);
    b = SHUFFLE(low_ab, low_cd, 2, 3, 6, 7);
    c = SHUFFLE(high_ab, high_cd, 0, 1, 4, 5);
    d = SHUFFLE(high_ab, high_cd, 2, 3, 6, 7);
    memcpy(target, &a, sizeof a);
    memcpy(target + target_stride, &b, sizeof b);
    memcpy(target + 2 * target_stride, &c, sizeof c);
    memcpy(target + 3 * target_stride, &d, sizeof d);
}

// For 4-byte elements that are adjacent along the rows in the source and along the columns in the
// target, with at least four of each. A last, partial quad overlaps the one before it.
static void transpose_words(uint8_t *target, const uint8_t *source, Loop rows, Loop columns) {
    for (int64_t first = 0; first < columns.count; first += TILE) {
        int64_t end = MINIMUM(first + TILE, columns.count);
        for (int64_t i = 0; i < rows.count; i += 4) {
            int64_t row = MINIMUM(i, rows.count - 4);
            for (int64_t j = first; j < end; j += 4) {
                int64_t column = MINIMUM(j, columns.count - 4);
                transpose_quads(target + row * rows.target_stride + column * 4, rows.target_stride,
                                source + row * 4 + column * columns.source_stride,
                                columns.source_stride);
            }
        }
    }
}

// For one 4-byte element in each row of the source, and a target without gaps along the columns.
static void spread_words(uint8_t *target, const uint8_t *source, Loop rows, Loop columns) {
    for (int64_t row = 0; row < rows.count; row++, target += rows.target_stride) {
        uint32_t word;
        memcpy(&word, source + row * rows.source_stride, sizeof word);
        const Quad quad = {word, word, word, word};
        for (int64_t column = 0; column < columns.count; column += 4)
            memcpy(target + 4 * MINIMUM(column, columns.count - 4), &quad, sizeof quad);
    }
}

static PlaneCopy choose_plane_copy(Loop rows, Loop columns, int64_t size) {
    static const PlaneCopy by_size[] = {
        [1] = copy_elements_1, [2] = copy_elements_2, [4] = copy_elements_4, [8] = copy_elements_8};
    if (columns.source_stride == size && columns.target_stride == size)
        return copy_runs;
    if (size == 4 && rows.source_stride == 4 && columns.target_stride == 4 && rows.count >= 4 &&
        columns.count >= 4)
        return transpose_words;
    if (size == 4 && !columns.source_stride && columns.target_stride == 4 && columns.count >= 4)
        return spread_words;
    return by_size[size];
}

// The fewest loops that do the copy, at least two. The last two make the plane: the target's
// innermost axis and, if it is another one, the source's.
static int plan_loops(const Tensor *target, const Tensor *source, Loop *loops) {
    int64_t size = (int64_t)element_size(source->element);
    int count = 2;
    loops[0] = loops[1] = (Loop){1, size, size};
    for (int i = 0; i < source->rank; i++) {
        Loop loop = {source->sizes[i], target->strides[i] * size, source->strides[i] * size};
        const Loop *outer = &loops[count - 1];
        if (loop.count == 1)
            continue;
        if (outer->target_stride == loop.target_stride * loop.count &&
            outer->source_stride == loop.source_stride * loop.count)
            loop.count *= loops[--count].count;
        loops[count++] = loop;
    }
    for (int i = 2; i < count - 2; i++) {
        if (loops[i].source_stride == size) {
            Loop innermost = loops[i];
            loops[i] = loops[count - 2];
            loops[count - 2] = innermost;
        }
    }
    return count;
}

static void run_loops(uint8_t *target, const uint8_t *source, const Loop *loops, int count,
                      PlaneCopy copy_plane) {
    if (count == 2) {
        copy_plane(target, source, loops[0], loops[1]);
        return;
    }
    for (int64_t i = 0; i < loops->count; i++)
        run_loops(target + i * loops->target_stride, source + i * loops->source_stride, loops + 1,
                  count - 1, copy_plane);
}

// A tensor of the same type as `like`, in `memory`.
static Tensor row_major_in(const Tensor *like, const void *memory) {
    Tensor ordered = {like->element, like->rank, .data = memory};
    int64_t stride = 1;
    for (int i = like->rank; i-- > 0; stride *= like->sizes[i]) {
        ordered.sizes[i] = like->sizes[i];
        ordered.strides[i] = stride;
    }
    return ordered;
}

// Numbers are decoded in the order in which they are stored: straight into the target if it has
// that order too, and otherwise tile by tile.
static void assign_decoded(const Tensor *target, const Tensor *source) {
    enum { MOST_IN_TILE = 4096 };
    Tensor plain = *source;
    plain.encoded = NULL;
    int64_t count = tensor_count(source);
    if (tensor_is_contiguous(&plain) && tensor_is_contiguous(target)) {
        tensor_read(source, 0, (size_t)count, tensor_memory(target));
        return;
    }
    int longest = 0, adjacent = -1, last = source->rank - 1;
    for (int axis = 0; axis <= last; axis++) {
        longest = source->sizes[axis] > source->sizes[longest] ? axis : longest;
        adjacent = source->strides[axis] == 1 && source->sizes[axis] > 1 ? axis : adjacent;
    }
    for (int half = 0; count > MOST_IN_TILE && half < 2; half++) {
        int64_t length = source->sizes[longest], start = half * (length / 2);
        Tensor to = tensor_sliced(target, longest, start, (length + half) / 2, 1);
        Tensor from = tensor_sliced(source, longest, start, (length + half) / 2, 1);
        assign_decoded(&to, &from);
    }
    if (count > MOST_IN_TILE)
        return;
    Permutation order = permutation_moving(source->rank, adjacent < 0 ? last : adjacent, last);
    Tensor from = tensor_transposed(source, order), to = tensor_transposed(target, order);
    uint32_t tile[MOST_IN_TILE];
    int64_t run = adjacent < 0 ? 1 : from.sizes[last];
    for (int64_t at = 0; at < count; at += run)
        tensor_read(&from, at, (size_t)run,
                    (uint8_t *)tile + (size_t)at * element_size(from.element));
    plain = row_major_in(&from, tile);
    tensor_assign(&to, &plain);
}

void tensor_assign(const Tensor *target, const Tensor *source) {
    if (tensor_count(source) == 0)
        return;
    if (source->encoded) {
        assign_decoded(target, source);
        return;
    }
    Loop loops[MAX_RANK + 2];
    int count = plan_loops(target, source, loops);
    int64_t size = (int64_t)element_size(source->element);
    run_loops(tensor_memory(target), source->data, loops, count,
              choose_plane_copy(loops[count - 2], loops[count - 1], size));
}

void tensor_copy_to(const Tensor *tensor, void *target) {
    Tensor ordered = row_major_in(tensor, target);
    tensor_assign(&ordered, tensor);
}

// Writes `tensor`, whose axes before `axis` have size 1, in pieces that fit `piece`.
static void write_pieces(const Tensor *tensor, int axis, Buffer *piece, Output *output) {
    if (tensor_bytes(tensor) <= piece->size) {
        Tensor ordered = row_major_in(tensor, piece->data);
        if (tensor->encoded)
            tensor_assign_shared(piece->context, &ordered, tensor);
        else
            tensor_assign(&ordered, tensor);
        output_write(output, piece->data, tensor_bytes(tensor));
        return;
    }
    int64_t length = tensor->sizes[axis];
    int64_t step = MAXIMUM((int64_t)piece->size / ((int64_t)tensor_bytes(tensor) / length), 1);
    for (int64_t start = 0; start < length; start += step) {
        Tensor part = tensor_sliced(tensor, axis, start, MINIMUM(step, length - start), 1);
        write_pieces(&part, axis + 1, piece, output);
    }
}

void tensor_write(const Tensor *tensor, Output *output) {
    size_t bytes = tensor_bytes(tensor);
    if (tensor_is_contiguous(tensor)) {
        output_write(output, tensor->data, bytes);
        return;
    }
    // A piece should stay in the cache, yet use whole cache lines of a transposed source.
    size_t wanted = PIECE_BYTES;
    if (tensor->rank && bytes && tensor->strides[0] == 1)
        wanted = MAXIMUM(wanted, bytes / (size_t)tensor->sizes[0] * 2 * TILE);
    Buffer *piece =
        buffer_create(output_context(output), MINIMUM(bytes, MINIMUM(wanted, LARGEST_PIECE_BYTES)));
    write_pieces(tensor, 0, piece, output);
    buffer_discard(piece);
}

typedef struct {
    const Tensor *target, *source;
    int axis;
} Assignment;

static void assign_range(void *argument, size_t begin, size_t end, int worker) {
    const Assignment *assignment = argument;
    int64_t count = (int64_t)(end - begin);
    Tensor target = tensor_sliced(assignment->target, assignment->axis, (int64_t)begin, count, 1);
    Tensor source = tensor_sliced(assignment->source, assignment->axis, (int64_t)begin, count, 1);
    tensor_assign(&target, &source);
}

void tensor_assign_shared(Context *context, const Tensor *target, const Tensor *source) {
    enum { SHORTEST_SHARED = 8 };
    Assignment assignment = {target, source, -1};
    // The outermost axis of the target that is long enough.
    for (int axis = 0; axis < target->rank; axis++)
        if (target->sizes[axis] >= SHORTEST_SHARED &&
            (assignment.axis < 0 || target->strides[axis] > target->strides[assignment.axis]))
            assignment.axis = axis;
    if (assignment.axis >= 0 && elements_are_worth_sharing((size_t)tensor_count(source)))
        parallel_for(context, (size_t)target->sizes[assignment.axis], assign_range, &assignment);
    else
        tensor_assign(target, source);
}
