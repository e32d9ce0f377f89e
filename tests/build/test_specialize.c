// A graph at given sizes must be what reading it at those sizes gives.
#include "build/builder.h"
#include "formats/nnf/nnf.h"
#include "ir/print.h"
#include "support/unit.h"

static Graph *last_rows(Context *context, const char *n, const char *m) {
    return nnf_parse(
        context,
        string_format(context->arena,
                      "nnf 1 graph g metadata key = \"text\" input x: float32[%s, %s, 2] input z: "
                      "float32[%s] "
                      "a = Slice(x, starts=[0, %s - 1, 0], shape=[%s, 1, 2], steps=[1, 1, 1]) "
                      "b = Reshape(a, shape=[2 * %s]) y = Concat(b, z, axis=0) output y output a",
                      n, m, n, m, n, n));
}

static const char *text_of(const Graph *graph) {
    Text text = {.arena = graph->context->arena};
    graph_print(&text, graph, NULL);
    return text_string(&text);
}

TEST(sizes_are_worked_out) {
    const Graph *general = last_rows(context, "n", "m");
    assert_string_equal(text_of(graph_specialized(general, (Shape[]){SIZES(3, 5, 2), SIZES(3)})),
                        text_of(last_rows(context, "3", "5")));
    Shape partly[] = {SHAPE(dim_of(3), dim_symbol(context, "k"), dim_of(2)), SIZES(3)};
    assert_string_equal(text_of(graph_specialized(general, partly)),
                        text_of(last_rows(context, "3", "k")));
}

TEST(shapes_that_the_graph_does_not_accept_are_refused) {
    const Graph *general = last_rows(context, "n", "m");
    ASSERT_FAILS(context, graph_specialized(general, ((Shape[]){SIZES(3, 5, 2), SIZES(4)})),
                 "can't have the shape");
    ASSERT_FAILS(context, graph_specialized(general, ((Shape[]){SIZES(3, 5, 7), SIZES(3)})),
                 "can't have the shape");
    const Graph *bounded =
        nnf_parse(context, "nnf 1 symbol n(low=2) input x: float32[n] y = Abs(x) output y");
    ASSERT_FAILS(context, graph_specialized(bounded, (Shape[]){SIZES(1)}), "can't have the shape");
}

RUN_TESTS(cmocka_unit_test(sizes_are_worked_out),
          cmocka_unit_test(shapes_that_the_graph_does_not_accept_are_refused))
