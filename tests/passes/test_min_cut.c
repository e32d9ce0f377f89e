// The minimum cut, against trying every cut.
#include "base/random.h"
#include "passes/layout/min_cut.h"
#include "support/unit.h"

enum { MOST_VERTICES = 10, TRIALS = 500 };

typedef struct {
    int vertex_count;
    int64_t capacities[MOST_VERTICES][MOST_VERTICES];
} Matrix;

// Bit i of `sink_side` stands for vertex i.
static int64_t cost_of(const Matrix *matrix, unsigned sink_side) {
    int64_t cost = 0;
    for (int from = 0; from < matrix->vertex_count; from++)
        for (int to = 0; to < matrix->vertex_count; to++)
            if (!(sink_side >> from & 1) && sink_side >> to & 1)
                cost += matrix->capacities[from][to];
    return cost;
}

// Minimum cuts are closed under intersection, so the one with the fewest vertices is unique.
static unsigned best_by_trying_all(const Matrix *matrix) {
    unsigned best = 1U << CUT_SINK;
    for (unsigned others = 0; others < 1U << (matrix->vertex_count - 2); others++) {
        unsigned side = others << 2 | 1U << CUT_SINK;
        int64_t gain = cost_of(matrix, best) - cost_of(matrix, side);
        if (gain > 0 || (gain == 0 && __builtin_popcount(side) < __builtin_popcount(best)))
            best = side;
    }
    return best;
}

TEST(the_cut_is_the_cheapest_and_has_the_fewest_on_the_sinks_side) {
    uint64_t seed = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        Matrix matrix = {2 + trial % (MOST_VERTICES - 1)};
        Network network = network_create(context->arena);
        for (int vertex = 2; vertex < matrix.vertex_count; vertex++)
            assert_int_equal(network_add_vertex(&network), vertex);
        // Small capacities make ties, and arcs may be parallel or opposed.
        for (int arc = 0; arc < 3 * matrix.vertex_count; arc++) {
            int from = (int)(random_bits(&seed) % (uint64_t)matrix.vertex_count);
            int to = (int)(random_bits(&seed) % (uint64_t)matrix.vertex_count);
            int64_t capacity = (int64_t)(random_bits(&seed) % 4);
            matrix.capacities[from][to] += capacity;
            network_add_arc(&network, from, to, capacity);
        }
        const bool *is_with_sink = network_cut(&network);
        unsigned side = 0;
        for (int vertex = 0; vertex < matrix.vertex_count; vertex++)
            side |= (unsigned)is_with_sink[vertex] << vertex;
        assert_int_equal(side, best_by_trying_all(&matrix));
    }
}

// Models have chains of this length, and a recursive search would overflow the stack on them.
TEST(a_long_chain_is_cut_at_its_one_weak_arc) {
    enum { LENGTH = 200000, WEAK = 1234 };
    Network network = network_create(context->arena);
    int last = CUT_SOURCE;
    for (int i = 0; i < LENGTH; i++) {
        int vertex = network_add_vertex(&network);
        network_add_arc(&network, last, vertex, vertex == WEAK ? 5 : UNCUTTABLE);
        last = vertex;
    }
    network_add_arc(&network, last, CUT_SINK, 6);
    const bool *is_with_sink = network_cut(&network);
    for (int vertex = 2; vertex <= last; vertex++)
        assert_int_equal(is_with_sink[vertex], vertex >= WEAK);
}

RUN_TESTS(cmocka_unit_test(the_cut_is_the_cheapest_and_has_the_fewest_on_the_sinks_side),
          cmocka_unit_test(a_long_chain_is_cut_at_its_one_weak_arc))
