// Text, maps and permutations.
#include "base/axes.h"
#include "base/map.h"
#include "support/unit.h"

TEST(text_is_made_safe) {
    Text quoted = {.arena = context->arena}, printable = {.arena = context->arena};
    text_append_quoted(&quoted, "\"\\\n\xC3\xBC\xC0\x80");
    assert_string_equal(text_string(&quoted), "\"\\\"\\\\\\u000a\xC3\xBC\\ufffd\\ufffd\"");
    text_append_printable(&printable, "\x1B[2J\xC2\x9B\xC3\xBC\n\xE2\x82");
    assert_string_equal(text_string(&printable), "\\x1b[2J\\xc2\\x9b\xC3\xBC\n\\xe2\\x82");
}

TEST(numbers_are_printed_short_and_exact) {
    Text text = {.arena = context->arena};
    text_append_float(&text, 0.1F);
    text_append(&text, " ");
    text_append_double(&text, 0.1 + 0.2);
    assert_string_equal(text_string(&text), "0.1 0.30000000000000004");
    assert_int_equal(strlen(string_format(context->arena, "%1000d", 1)), 1000);
}

TEST(a_map_keeps_its_keys_as_it_grows) {
    enum { COUNT = 5000 };
    static char values[COUNT];
    Map map = {.arena = context->arena};
    assert_null(map_get(&map, ""));
    for (int i = 0; i < COUNT; i++)
        *map_slot(&map, KEY_OF(i)) = &values[i];
    for (int i = 0; i < 2 * COUNT; i++)
        assert_ptr_equal(map_find(&map, KEY_OF(i)), i < COUNT ? &values[i] : NULL);
}

TEST(permutations_compose_as_transposes_do) {
    Permutation last = permutation_moving(4, 1, 3), swap = PERMUTATION(1, 0, 2, 3);
    assert_true(permutation_equal(last, PERMUTATION(0, 2, 3, 1)));
    assert_true(permutation_equal(permutation_then(last, swap), PERMUTATION(2, 0, 3, 1)));
    assert_true(permutation_is_identity(permutation_then(last, permutation_inverse(last))));
    assert_int_equal(permuted_axes(last, AXIS(1) | AXIS(2)), AXIS(3) | AXIS(1));
    assert_false(permutation_is_valid(PERMUTATION(0, 0)));
}

RUN_TESTS(cmocka_unit_test(text_is_made_safe),
          cmocka_unit_test(numbers_are_printed_short_and_exact),
          cmocka_unit_test(a_map_keeps_its_keys_as_it_grows),
          cmocka_unit_test(permutations_compose_as_transposes_do))
