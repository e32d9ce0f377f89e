// When a writer may use a resize of its own.
#include "formats/nnf/nnf.h"
#include "ops/resize.h"
#include "support/unit.h"

static bool agrees(Context *context, const char *from, const char *attributes,
                   Coordinates coordinates, Rounding rounding) {
    const char *text = string_format(
        context->arena, "nnf 1 input x: float32[%s] y = Resize(x, axes=[0], %s) output y", from,
        attributes);
    return resize_agrees_with(nnf_parse(context, text)->last, coordinates, rounding);
}

TEST(rules_that_pick_the_same_pixels_agree) {
    const char *halving = "shape=[4], coordinates=half_pixel, rounding=half_down";
    assert_true(agrees(context, "8", halving, COORDINATES_ASYMMETRIC, ROUNDING_FLOOR));
    assert_false(agrees(context, "8", halving, COORDINATES_PIXEL_CENTRE, ROUNDING_FLOOR));
    assert_false(agrees(context, "7", halving, COORDINATES_ASYMMETRIC, ROUNDING_FLOOR));
}

TEST(a_scale_counts_unless_it_is_the_ratio) {
    assert_true(agrees(context, "4", "shape=[6], scales=[1.5], interpolation=linear",
                       COORDINATES_ASYMMETRIC, ROUNDING_FLOOR));
    assert_false(agrees(context, "4", "shape=[6], scales=[1.7], interpolation=linear",
                        COORDINATES_ASYMMETRIC, ROUNDING_FLOOR));
}

TEST(free_sizes_need_a_whole_factor_or_the_same_rule) {
    const char *doubling = "shape=[2 * n], scales=[2], coordinates=half_pixel, rounding=half_up";
    assert_true(agrees(context, "n", doubling, COORDINATES_ASYMMETRIC, ROUNDING_FLOOR));
    assert_false(agrees(context, "n", doubling, COORDINATES_ASYMMETRIC, ROUNDING_HALF_UP));
    const char *growing = "shape=[n + 3], interpolation=linear, coordinates=pytorch_half_pixel";
    assert_true(agrees(context, "n", growing, COORDINATES_HALF_PIXEL, ROUNDING_FLOOR));
    assert_false(agrees(context, "n", growing, COORDINATES_ALIGN_CORNERS, ROUNDING_FLOOR));
    // The last bit of the ratio can move a pixel.
    assert_false(agrees(context, "n", "shape=[n + 3]", COORDINATES_ASYMMETRIC, ROUNDING_FLOOR));
}

RUN_TESTS(cmocka_unit_test(rules_that_pick_the_same_pixels_agree),
          cmocka_unit_test(a_scale_counts_unless_it_is_the_ratio),
          cmocka_unit_test(free_sizes_need_a_whole_factor_or_the_same_rule))
