// Ensembles of decision trees, in the older spelling with numbered nodes and in the newer one.
#include "build/forest.h"
#include "build/formula.h"
#include "formats/onnx/read/classical.h"

#include <math.h>
#include <stdlib.h>

// In the order in which TreeEnsemble numbers them.
enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER, LEAF };

// An attribute with a number for each node, or for each leaf.
static const double *column(Import *import, const char *name, size_t count) {
    Reals numbers = onnx_numbers(import, name);
    REQUIRE(import->context, numbers.count == count, "attribute '%s' has %zu numbers, not %zu",
            name, numbers.count, count);
    return numbers.items;
}

static const int64_t *integer_column(Import *import, const char *name, size_t count) {
    Integers integers = import_integers(import, name);
    REQUIRE(import->context, integers.count == count, "attribute '%s' has %zu numbers, not %zu",
            name, integers.count, count);
    return integers.items;
}

// What the spellings share of each node's test.
typedef struct {
    size_t count;
    const int64_t *features, *tracks_missing;
    const double *thresholds;
} Tests;

static Tests read_tests(Import *import, const char *thresholds) {
    const char *missing = "nodes_missing_value_tracks_true";
    import_ignore(import, "nodes_hitrates nodes_hitrates_as_tensor");
    Integers features = import_integers(import, "nodes_featureids");
    return (Tests){features.count, features.items,
                   import_integers(import, missing).count
                       ? integer_column(import, missing, features.count)
                       : NULL,
                   column(import, thresholds, features.count)};
}

static Fork fork_of(const Tests *tests, size_t index, int mode, int64_t if_true, int64_t if_false) {
    static const bool holds[][WAY_COUNT] = {
        [AT_MOST] = {[WAY_LESS] = true, [WAY_EQUAL] = true},
        [BELOW] = {[WAY_LESS] = true},
        [AT_LEAST] = {[WAY_EQUAL] = true, [WAY_GREATER] = true},
        [ABOVE] = {[WAY_GREATER] = true},
        [EQUAL] = {[WAY_EQUAL] = true},
        [UNEQUAL] = {[WAY_LESS] = true, [WAY_GREATER] = true, [WAY_MISSING] = true},
        [MEMBER] = {[WAY_EQUAL] = true}};
    Fork fork = {tests->features[index], tests->thresholds[index]};
    for (int way = 0; way < WAY_COUNT; way++)
        fork.next[way] = holds[mode][way] ? if_true : if_false;
    if (tests->tracks_missing && tests->tracks_missing[index])
        fork.next[WAY_MISSING] = if_true;
    return fork;
}

// The newer spelling

static int compare_reals(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Makes a test for equality into a binary search among sorted members.
static Fork searching(Arena *arena, Forest *forest, Fork equality, const double *members,
                      size_t count) {
    size_t middle = count / 2, counts[] = {[WAY_LESS] = middle, [WAY_GREATER] = count - middle - 1};
    Fork fork = equality;
    fork.threshold = members[middle];
    for (int way = WAY_LESS; way <= WAY_GREATER; way++) {
        if (!counts[way])
            continue;
        Fork half = searching(arena, forest, equality,
                              way == WAY_LESS ? members : members + middle + 1, counts[way]);
        fork.next[way] = (int64_t)forest->forks.count;
        PUSH(arena, forest->forks, half);
    }
    return fork;
}

// Each set ends with a NaN.
static void search_sets(Import *import, Forest *forest, const double *modes, size_t count) {
    Arena *arena = import->context->arena;
    Reals all = onnx_numbers(import, "membership_values");
    for (size_t i = 0, first = 0; i < count; i++) {
        if (modes[i] != MEMBER)
            continue;
        size_t end = first;
        while (end < all.count && !isnan(all.items[end]))
            end++;
        REQUIRE(import->context, end > first, "a node's set has no members");
        double *members = COPY_ARRAY(arena, double, all.items + first, end - first);
        qsort(members, end - first, sizeof *members, compare_reals);
        Fork fork = searching(arena, forest, forest->forks.items[i], members, end - first);
        forest->forks.items[i] = fork;
        first = end + 1;
    }
}

static const int64_t *read_branches(Import *import, const char *nodes, const char *leaves,
                                    size_t count) {
    int64_t *names =
        COPY_ARRAY(import->context->arena, int64_t, integer_column(import, nodes, count), count);
    const int64_t *is_leaf = integer_column(import, leaves, count);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(import->context, names[i] >= 0 && (is_leaf[i] || (size_t)names[i] < count),
                "a tree leads to a node that doesn't exist");
        names[i] = is_leaf[i] ? -1 - names[i] : names[i];
    }
    return names;
}

static const char *const aggregate_names[] = {"AVERAGE", "SUM", "MIN", "MAX", NULL};
static const Reduction aggregates[] = {REDUCTION_MEAN, REDUCTION_SUM, REDUCTION_MINIMUM,
                                       REDUCTION_MAXIMUM};

static Value *import_ensemble(Import *import) {
    Context *context = import->context;
    uint64_t aggregate = (uint64_t)import_integer(import, "aggregate_function", 1);
    uint64_t transform = (uint64_t)import_integer(import, "post_transform", TRANSFORM_NONE);
    REQUIRE(context, aggregate < COUNT_OF(aggregates) && transform < TRANSFORM_COUNT,
            "its 'aggregate_function' or 'post_transform' is unknown");
    Integers targets = import_integers(import, "leaf_targetids"),
             roots = import_integers(import, "tree_roots");
    Forest forest = {.leaf_count = (int64_t)targets.count,
                     .target_count = import_positive(import, "n_targets", 0),
                     .reduction = aggregates[aggregate]};
    PUSH_ALL(context->arena, forest.roots, roots.items, roots.count);
    const double *weights = column(import, "leaf_weights", targets.count);
    for (size_t i = 0; i < targets.count; i++)
        PUSH(context->arena, forest.votes, (Vote){(int64_t)i, targets.items[i], weights[i]});
    Tests tests = read_tests(import, "nodes_splits");
    const double *modes = column(import, "nodes_modes", tests.count);
    const int64_t *if_true =
        read_branches(import, "nodes_truenodeids", "nodes_trueleafs", tests.count);
    const int64_t *if_false =
        read_branches(import, "nodes_falsenodeids", "nodes_falseleafs", tests.count);
    for (size_t i = 0; i < tests.count; i++) {
        REQUIRE(context, modes[i] >= 0 && modes[i] <= MEMBER, "a node has the unknown mode %g",
                modes[i]);
        PUSH(context->arena, forest.forks,
             fork_of(&tests, i, (int)modes[i], if_true[i], if_false[i]));
    }
    search_sets(import, &forest, modes, tests.count);
    Value *scores = build_forest(import->builder, &forest, onnx_features(import));
    return build_cast(import->builder,
                      onnx_transformed(import->builder, scores, (ScoreTransform)transform),
                      import_input(import, 0)->type.element);
}

// The older spelling

typedef struct {
    int64_t tree, node;
} Address;

static int64_t name_at(Context *context, const Map *names, Address address) {
    const int64_t *name = map_find(names, KEY_OF(address));
    REQUIRE(context, name, "a tree leads to a node that doesn't exist");
    return *name;
}

// Fills in all but the votes, and gives the name of each node by its Address. A tree's first node
// is its root.
static Map read_nodes(Import *import, Forest *forest) {
    static const char *const mode_names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                             "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ",
                                             "",           "LEAF",      NULL};
    Context *context = import->context;
    Tests tests = read_tests(import, "nodes_values");
    const int64_t *trees = integer_column(import, "nodes_treeids", tests.count);
    const int64_t *nodes = integer_column(import, "nodes_nodeids", tests.count);
    const SourceAttribute *modes = import_attribute(import, "nodes_modes");
    REQUIRE(context, modes && modes->kind == SOURCE_STRINGS && modes->count == tests.count,
            "attribute 'nodes_modes' must have a string for each node");
    Map by_address = {.arena = context->arena};
    Address *addresses = NEW_ARRAY(context->arena, Address, tests.count);
    int64_t *names = NEW_ARRAY(context->arena, int64_t, tests.count), fork_count = 0;
    for (size_t i = 0; i < tests.count; i++) {
        names[i] = string_index(mode_names, modes->strings[i]) == LEAF ? -1 - forest->leaf_count++
                                                                       : fork_count++;
        addresses[i] = (Address){trees[i], nodes[i]};
        *map_slot(&by_address, KEY_OF(addresses[i])) = &names[i];
        if (i == 0 || trees[i] != trees[i - 1])
            PUSH(context->arena, forest->roots, names[i]);
    }
    const int64_t *if_true = integer_column(import, "nodes_truenodeids", tests.count);
    const int64_t *if_false = integer_column(import, "nodes_falsenodeids", tests.count);
    for (size_t i = 0; i < tests.count; i++) {
        int mode = string_index(mode_names, modes->strings[i]);
        REQUIRE(context, mode >= 0 && mode != MEMBER, "a node has the unknown mode '%s'",
                modes->strings[i]);
        if (mode != LEAF)
            PUSH(context->arena, forest->forks,
                 fork_of(&tests, i, mode,
                         name_at(context, &by_address, (Address){trees[i], if_true[i]}),
                         name_at(context, &by_address, (Address){trees[i], if_false[i]})));
    }
    return by_address;
}

// The names of the attributes that hold the votes begin with `kind`.
static Forest read_forest(Import *import, const char *kind) {
    Arena *arena = import->context->arena;
    Forest forest = {
        .reduction = aggregates[import_choice(import, "aggregate_function", aggregate_names, 1)]};
    Map names = read_nodes(import, &forest);
    Integers targets = import_integers(import, string_format(arena, "%s_ids", kind));
    const int64_t *trees =
        integer_column(import, string_format(arena, "%s_treeids", kind), targets.count);
    const int64_t *nodes =
        integer_column(import, string_format(arena, "%s_nodeids", kind), targets.count);
    const double *weights = column(import, string_format(arena, "%s_weights", kind), targets.count);
    for (size_t i = 0; i < targets.count; i++) {
        int64_t name = name_at(import->context, &names, (Address){trees[i], nodes[i]});
        if (name < 0)
            PUSH(arena, forest.votes, (Vote){-1 - name, targets.items[i], weights[i]});
    }
    return forest;
}

static Value *based_scores(Import *import, const Forest *forest) {
    Value *scores = build_forest(import->builder, forest, onnx_features(import));
    Value *base = onnx_number_vector(import, "base_values", scores->type.element);
    REQUIRE(import->context, !base || value_size(base, 0) == forest->target_count,
            "its base values don't fit its scores");
    return build_cast(import->builder, build_affine(import->builder, scores, NULL, base),
                      ELEMENT_FLOAT32);
}

static Value *import_regressor(Import *import) {
    Forest forest = read_forest(import, "target");
    forest.target_count = import_positive(import, "n_targets", 0);
    return onnx_transformed(import->builder, based_scores(import, &forest),
                            onnx_score_transform(import));
}

// For two classes, exporters give just the second's score. It is a probability if no weight is
// negative, and otherwise a margin.
static Value *import_classifier(Import *import) {
    Builder *builder = import->builder;
    Forest forest = read_forest(import, "class");
    ScoreTransform transform = onnx_score_transform(import);
    forest.target_count = onnx_class_count(import, "classlabels_int64s");
    bool has_one_score = forest.target_count == 2, is_margin = false;
    FOR_EACH_ITEM (const Vote, vote, forest.votes) {
        has_one_score &= vote->target == 0;
        is_margin |= vote->weight < 0;
    }
    forest.target_count -= has_one_score;
    Value *scores = based_scores(import, &forest), *choice = scores;
    if (has_one_score) {
        REQUIRE(import->context,
                transform == TRANSFORM_NONE || (transform == TRANSFORM_LOGISTIC && is_margin),
                "runtimes disagree on how one score for two classes is transformed");
        choice = build_with_scalar(builder, OP_GREATER, scores, is_margin ? 0 : 0.5);
        scores =
            CONCAT(builder, 1, FORMULA(builder, is_margin ? "s: -s" : "s: 1 - s", scores), scores);
    }
    return BUNDLE(import->context, onnx_label(import, "classlabels_int64s", choice),
                  onnx_transformed(builder, scores, transform));
}

const ImportRow onnx_classical_trees_imports[] = {
    {"ai.onnx.ml.TreeEnsemble", import_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", import_classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", import_regressor},
    {NULL},
};
