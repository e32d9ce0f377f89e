// Conversions between elements, against their definitions.
#include "base/element.h"
#include "support/unit.h"

#include <math.h>

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7C00 };

// Infinity comes out as 65536, the value that rounding treats it as.
static float magnitude_of(unsigned half) {
    int exponent = (int)(half >> 10 & 31), fraction = (int)(half & 1023);
    return exponent ? ldexpf((float)(1024 + fraction), exponent - 25)
                    : ldexpf((float)fraction, -24);
}

TEST(every_float16_widens_exactly_and_comes_back) {
    for (unsigned half = 0; half <= UINT16_MAX; half++) {
        unsigned bits = half & ~(unsigned)HALF_SIGN;
        float real = float_from_half((uint16_t)half);
        assert_int_equal(signbit(real) != 0, half >= HALF_SIGN);
        if (bits > HALF_INFINITY) {
            assert_true(isnan(real) && isnan(float_from_half(half_from_float(real))));
            continue;
        }
        assert_true(fabsf(real) == (bits == HALF_INFINITY ? INFINITY : magnitude_of(bits)));
        assert_int_equal(half_from_float(real), half);
    }
}

TEST(float16_rounds_to_nearest_even) {
    for (unsigned half = 0; half < HALF_INFINITY; half++) {
        float middle = (magnitude_of(half) + magnitude_of(half + 1)) / 2;
        assert_int_equal(half_from_float(nextafterf(middle, 0)), half);
        assert_int_equal(half_from_float(middle), half + half % 2);
        assert_int_equal(half_from_float(nextafterf(middle, INFINITY)), half + 1);
    }
    assert_int_equal(half_from_float(-1e30F), HALF_SIGN | HALF_INFINITY);
}

TEST(bfloat16_rounds_to_nearest_even) {
    const float reals[] = {1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.1p-8F, -INFINITY};
    const uint16_t wanted[] = {0x3F80, 0x3F82, 0x3F81, 0xFF80};
    uint16_t got[COUNT_OF(reals)];
    element_convert(ELEMENT_BFLOAT16, got, ELEMENT_FLOAT32, reals, COUNT_OF(reals));
    assert_memory_equal(got, wanted, sizeof wanted);
}

TEST(floats_saturate_and_integers_wrap) {
    const double reals[] = {-2.9, 1e300, -INFINITY, 300.5};
    const int64_t wanted[] = {-2, INT64_MAX, INT64_MIN, 300};
    int64_t integers[COUNT_OF(reals)];
    uint8_t bytes[COUNT_OF(reals)];
    element_convert(ELEMENT_INT64, integers, ELEMENT_FLOAT64, reals, COUNT_OF(reals));
    assert_memory_equal(integers, wanted, sizeof wanted);
    element_convert(ELEMENT_UINT8, bytes, ELEMENT_INT64, integers, COUNT_OF(reals));
    assert_memory_equal(bytes, "\xFE\xFF\x00\x2C", sizeof bytes);
    element_convert(ELEMENT_BOOL, bytes, ELEMENT_INT64, integers, COUNT_OF(reals));
    assert_memory_equal(bytes, "\1\1\1\1", sizeof bytes);
}

TEST(large_integers_stay_exact) {
    const uint64_t given[] = {(UINT64_C(1) << 53) + 1, UINT64_MAX};
    int64_t integer;
    double real;
    element_convert(ELEMENT_INT64, &integer, ELEMENT_UINT64, &given[0], 1);
    assert_int_equal(integer, given[0]);
    element_convert(ELEMENT_FLOAT64, &real, ELEMENT_UINT64, &given[1], 1);
    assert_true(real == 0x1p64);
}

RUN_TESTS(cmocka_unit_test(every_float16_widens_exactly_and_comes_back),
          cmocka_unit_test(float16_rounds_to_nearest_even),
          cmocka_unit_test(bfloat16_rounds_to_nearest_even),
          cmocka_unit_test(floats_saturate_and_integers_wrap),
          cmocka_unit_test(large_integers_stay_exact))
