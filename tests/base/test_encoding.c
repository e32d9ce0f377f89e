// Encoded tensors, against the same views of plain ones.
#include "base/encoding.h"
#include "base/random.h"
#include "support/unit.h"

#include <math.h>

enum { ROWS = 67, COLUMNS = 161, COUNT = ROWS * COLUMNS };
static const int64_t sizes[] = {ROWS, COLUMNS};

static Tensor matrix_of(Context *context, Element element, const float *reals) {
    Tensor tensor = tensor_allocate(context, element, 2, sizes);
    element_convert(element, tensor_memory(&tensor), ELEMENT_FLOAT32, reals, COUNT);
    return tensor;
}

static float *whole_numbers(Context *context, int lowest, int highest) {
    float *reals = NEW_ARRAY(context->arena, float, COUNT);
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++)
        reals[i] = (float)(lowest + (int)(random_bits(&seed) % (uint64_t)(highest - lowest + 1)));
    return reals;
}

static Tensor view_of(Context *context, const Tensor *matrix, int kind) {
    Tensor turned = tensor_transposed(matrix, PERMUTATION(1, 0)),
           row = tensor_sliced(matrix, 0, 3, 1, 1);
    const Tensor views[] = {*matrix,
                            turned,
                            row,
                            tensor_sliced(matrix, 1, 5, 101, 1),
                            tensor_sliced(matrix, 1, COLUMNS - 1, 80, -2),
                            tensor_sliced(&turned, 0, 7, 1, 1),
                            tensor_broadcast(&row, 2, sizes),
                            tensor_reshaped(context, matrix, 3, (int64_t[]){ROWS, 7, 23})};
    return kind < (int)COUNT_OF(views) ? views[kind] : (Tensor){0};
}

static void assert_gives(Context *context, const Tensor *encoded, const Tensor *plain) {
    Arena *arena = context->arena;
    assert_null(encoded->data);
    for (int kind = 0; view_of(context, plain, kind).element; kind++) {
        Tensor got = view_of(context, encoded, kind), wanted = view_of(context, plain, kind);
        const uint8_t *bytes = tensor_array(arena, &wanted, wanted.element);
        size_t size = element_size(wanted.element), count = (size_t)tensor_count(&wanted);
        assert_non_null(got.encoded);
        assert_memory_equal(tensor_array(arena, &got, got.element), bytes, count * size);
        uint8_t *part = NEW_ARRAY(arena, uint8_t, (count - 10) * size);
        tensor_read(&got, 3, count - 10, part);
        assert_memory_equal(part, bytes + 3 * size, (count - 10) * size);
        assert_true(tensor_real(&got, 33) == tensor_real(&wanted, 33));
        assert_true(tensor_equal(&got, &wanted) && tensor_hash(&got) == tensor_hash(&wanted));
    }
}

TEST(floats_are_widened_and_halved) {
    const float *reals = whole_numbers(context, -200, 200);
    Tensor wide = matrix_of(context, ELEMENT_FLOAT32, reals),
           half = matrix_of(context, ELEMENT_FLOAT16, reals);
    Tensor brain = matrix_of(context, ELEMENT_BFLOAT16, reals);
    const Tensor encoded[] = {tensor_widened(context, &brain), tensor_widened(context, &half),
                              tensor_halved(context, &wide)};
    assert_gives(context, &encoded[0], &wide);
    assert_gives(context, &encoded[1], &wide);
    assert_gives(context, &encoded[2], &half);
}

TEST(nibbles_are_packed_low_half_first_and_unpacked) {
    static const Element elements[] = {ELEMENT_INT4, ELEMENT_UINT4};
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        int lowest = (int)element_lowest(elements[i]);
        const float *reals = whole_numbers(context, lowest, lowest + 15);
        Tensor plain = matrix_of(context, elements[i], reals);
        Tensor packed = tensor_to_nibbles(context, &plain, 0),
               shifted = tensor_to_nibbles(context, &plain, -lowest);
        assert_true(tensor_real(&shifted, 5) ==
                    reals[10] - (float)lowest + 16 * (reals[11] - (float)lowest));
        Bytes bytes = {tensor_array(context->arena, &packed, ELEMENT_UINT8), (COUNT + 1) / 2};
        Tensor unpacked = tensor_from_nibbles(context, elements[i], 2, sizes, bytes);
        assert_gives(context, &unpacked, &plain);
    }
}

TEST(each_run_is_rounded_by_its_own_scale) {
    enum { RUN = 23 };
    float *reals = whole_numbers(context, -40, 40),
          *scales = NEW_ARRAY(context->arena, float, COUNT / RUN);
    Tensor source = matrix_of(context, ELEMENT_FLOAT32, reals);
    for (int i = 0; i < COUNT; i++) {
        scales[i / RUN] = ldexpf(1, i / RUN % 4);
        reals[i] = fminf(fmaxf(rintf(reals[i] / scales[i / RUN]), -8), 7);
    }
    Tensor plain = matrix_of(context, ELEMENT_INT4, reals);
    Tensor rounded = tensor_rounded(context, &source, ELEMENT_INT4, (int[]){-8, 7}, scales, RUN);
    assert_gives(context, &rounded, &plain);
}

RUN_TESTS(cmocka_unit_test(floats_are_widened_and_halved),
          cmocka_unit_test(nibbles_are_packed_low_half_first_and_unpacked),
          cmocka_unit_test(each_run_is_rounded_by_its_own_scale))
