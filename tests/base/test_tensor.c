// Strided views and copies, against a loop that visits one element at a time.
#include "base/file.h"
#include "base/tensor.h"
#include "support/unit.h"

static int64_t draw(uint64_t *seed, int64_t below) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*seed >> 33) % below;
}

static uint8_t *copy_naively(Arena *arena, const Tensor *view) {
    int64_t size = (int64_t)element_size(view->element), count = tensor_count(view);
    uint8_t *ordered = NEW_ARRAY(arena, uint8_t, count * size);
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = 0, rest = i;
        for (int axis = view->rank; axis-- > 0; rest /= view->sizes[axis])
            offset += rest % view->sizes[axis] * view->strides[axis];
        memcpy(ordered + i * size, (const uint8_t *)view->data + offset * size, (size_t)size);
    }
    return ordered;
}

// Its data is unaligned, and ends where its allocation does.
static Tensor noise(Arena *arena, uint64_t *seed, Element element, int rank, const int64_t *sizes) {
    Context *context = arena_context(arena);
    size_t size = (size_t)element_count_checked(context, rank, sizes) * element_size(element);
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, size + 1) + 1;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)draw(seed, 256);
    return tensor_borrow(context, element, rank, sizes, (Bytes){bytes, size});
}

static Tensor random_view(Arena *arena, uint64_t *seed) {
    static const Element elements[] = {ELEMENT_UINT8, ELEMENT_INT16, ELEMENT_FLOAT32,
                                       ELEMENT_FLOAT32, ELEMENT_INT64};
    static const int64_t longest[] = {1, 300, 70, 13, 7, 5};
    int rank = (int)draw(seed, COUNT_OF(longest));
    int64_t sizes[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        sizes[i] = draw(seed, 50) ? 1 + draw(seed, longest[rank]) : 0;
    Element element = elements[draw(seed, COUNT_OF(elements))];
    Tensor view = noise(arena, seed, element, rank, sizes);
    for (int i = 0; i < rank; i++) {
        int64_t size = view.sizes[i], choice = draw(seed, 8);
        if (choice == 0)
            view = tensor_sliced(&view, i, size - 1, size, -1);
        else if (choice == 1)
            view = tensor_sliced(&view, i, 1, size / 2, 2);
        else if (choice == 2 && size == 1)
            view.sizes[i] = 5, view.strides[i] = 0;
        view = tensor_transposed(&view, permutation_moving(rank, i, (int)draw(seed, i + 1)));
    }
    return view;
}

static void assert_holds(Arena *arena, const Tensor *view, const uint8_t *wanted) {
    uint8_t *got = NEW_ARRAY(arena, uint8_t, tensor_bytes(view));
    tensor_copy_to(view, got);
    assert_true(memcmp(got, wanted, tensor_bytes(view)) == 0);
}

TEST(copies_and_reshapes_keep_row_major_order) {
    Arena *arena = arena_create(context);
    uint64_t seed = 1;
    for (int trial = 0; trial < 3000; trial++, arena_reset(arena)) {
        Tensor view = random_view(arena, &seed);
        const uint8_t *wanted = copy_naively(arena, &view);
        assert_holds(arena, &view, wanted);

        int64_t sizes[3] = {tensor_count(&view), 1, 1};
        for (int i = 1; i < 3; i++) {
            for (sizes[i] = 1 + draw(&seed, 12); sizes[0] % sizes[i];)
                sizes[i]--;
            sizes[0] /= sizes[i];
        }
        Tensor reshaped = tensor_reshaped(context, &view, 3, sizes);
        assert_holds(arena, &reshaped, wanted);

        Tensor dense = tensor_converted(context, &view, view.element);
        assert_true(tensor_is_dense(&dense) && tensor_equal(&dense, &view));
        assert_int_equal(tensor_hash(&dense), tensor_hash(&view));
    }
}

TEST(large_views_are_written_in_pieces) {
    static const int64_t shapes[][3] = {{70, 3, 1001}, {2, 3, 70001}, {70001, 3, 2}};
    const Permutation orders[] = {PERMUTATION(2, 1, 0), PERMUTATION(0, 2, 1), PERMUTATION(1, 0, 2)};
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        Tensor tensor = noise(context->arena, &seed, ELEMENT_FLOAT32, 3, shapes[i]);
        for (size_t j = 0; j < COUNT_OF(orders); j++) {
            Tensor view = tensor_transposed(&tensor, orders[j]);
            const char *path = string_format(context->arena, "never-committed-%zu-%zu", i, j);
            tensor_write(&view, output_create(context, path));
            Bytes wanted = {copy_naively(context->arena, &view), tensor_bytes(&view)};
            assert_true(bytes_equal(file_map(context, path), wanted));
        }
    }
}

TEST(sizes_from_a_file_are_checked) {
    const int64_t huge[] = {INT64_C(1) << 32, 0, INT64_C(1) << 32}, negative[] = {-1}, two[] = {2};
    ASSERT_FAILS(context, element_count_checked(context, 3, huge), "limit");
    ASSERT_FAILS(context, element_count_checked(context, 1, negative), "size -1");
    ASSERT_FAILS(context, tensor_borrow(context, ELEMENT_INT32, 1, two, bytes_of_string("1234567")),
                 "needs 8 bytes, but has 7");
}

RUN_TESTS(cmocka_unit_test(copies_and_reshapes_keep_row_major_order),
          cmocka_unit_test(large_views_are_written_in_pieces),
          cmocka_unit_test(sizes_from_a_file_are_checked))
