#include "build/forest.h"

#include "build/formula.h"
#include "build/shorthand.h"
#include "ops/indices.h"

#include <inttypes.h>
#include <math.h>

// The most numbers in the table of all leaves' scores.
enum { LARGEST_SCORE_TABLE = 1 << 28 };

// In the tables the leaves come first, and each leads to itself.
static int64_t place_of(Context *context, const Forest *forest, int64_t name) {
    REQUIRE(context, name >= -forest->leaf_count && name < (int64_t)forest->forks.count,
            "a tree leads to a node that doesn't exist");
    return name < 0 ? -1 - name : forest->leaf_count + name;
}

// The most forks on a way from a root to a leaf. A fork is visited once all that lead to it were.
static int64_t depth_of(Context *context, const Forest *forest) {
    size_t count = forest->forks.count, visited = 0, queued = 0;
    int64_t *waiting = NEW_ARRAY(context->arena, int64_t, count);
    int64_t *above = NEW_ARRAY(context->arena, int64_t, count), depth = 0;
    size_t *queue = NEW_ARRAY(context->arena, size_t, count);
    FOR_EACH_ITEM (const Fork, fork, forest->forks)
        for (int way = 0; way < WAY_COUNT; way++)
            if (place_of(context, forest, fork->next[way]) >= forest->leaf_count)
                waiting[fork->next[way]]++;
    for (size_t i = 0; i < count; i++)
        if (!waiting[i])
            queue[queued++] = i;
    for (; visited < queued; visited++) {
        int64_t level = above[queue[visited]] + 1;
        depth = MAXIMUM(depth, level);
        for (int way = 0; way < WAY_COUNT; way++) {
            int64_t next = forest->forks.items[queue[visited]].next[way];
            if (next < 0)
                continue;
            above[next] = MAXIMUM(above[next], level);
            if (!--waiting[next])
                queue[queued++] = (size_t)next;
        }
    }
    REQUIRE(context, visited == count, "a tree has a cycle");
    return depth;
}

// int32 [batch, trees]: the leaf that each tree picks.
static Value *build_leaves(Builder *builder, const Forest *forest, Value *x) {
    Context *context = builder->context;
    int64_t count = forest->leaf_count + (int64_t)forest->forks.count, width = value_size(x, 1);
    REQUIRE(context, count <= INT32_MAX / WAY_COUNT, "the trees have too many nodes");
    double *features = NEW_ARRAY(context->arena, double, count);
    double *thresholds = NEW_ARRAY(context->arena, double, count);
    double *ways = NEW_ARRAY(context->arena, double, count *WAY_COUNT);
    for (int64_t i = 0; i < count; i++) {
        Fork fork = i < forest->leaf_count ? (Fork){.next = {-1 - i, -1 - i, -1 - i, -1 - i}}
                                           : forest->forks.items[i - forest->leaf_count];
        REQUIRE(context, fork.feature >= 0 && fork.feature < width,
                "a tree reads feature %" PRId64 " of %" PRId64, fork.feature, width);
        features[i] = (double)fork.feature;
        thresholds[i] = fork.threshold;
        for (int way = 0; way < WAY_COUNT; way++)
            ways[i * WAY_COUNT + way] = (double)place_of(context, forest, fork.next[way]);
    }
    Value *feature_table = build_reals(builder, ELEMENT_INT32, &SHAPE(dim_of(count)), features);
    Value *threshold_table =
        build_reals(builder, x->type.element, &SHAPE(dim_of(count)), thresholds);
    Value *way_table = build_reals(builder, ELEMENT_INT32, &SHAPE(dim_of(count * WAY_COUNT)), ways);

    int64_t trees = (int64_t)forest->roots.count;
    double *roots = NEW_ARRAY(context->arena, double, trees);
    for (int64_t i = 0; i < trees; i++)
        roots[i] = (double)place_of(context, forest, forest->roots.items[i]);
    Value *places =
        build_expand(builder, build_reals(builder, ELEMENT_INT32, &SHAPE(dim_of(trees)), roots),
                     SHAPE(value_dim(x, 0), dim_of(trees)));
    for (int64_t level = depth_of(context, forest); level > 0; level--) {
        Value *feature = BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1), x,
                                    build_gather(builder, feature_table, places, 0));
        Value *way = FORMULA(builder, "i x t: 4 * i + (x < t ? 0 : x == t ? 1 : x > t ? 2 : 3)",
                             places, feature, build_gather(builder, threshold_table, places, 0));
        places = build_gather(builder, way_table, way, 0);
    }
    return places;
}

// Boosting grows a tree for one target. Then a leaf needs one weight, and not a row of them. This
// gives the target of each tree, or NULL if some tree votes for several.
static const int64_t *targets_of_trees(Arena *arena, const Forest *forest) {
    enum { NONE = -1 };
    int64_t *of_leaf = NEW_ARRAY(arena, int64_t, forest->leaf_count);
    for (int64_t i = 0; i < forest->leaf_count; i++)
        of_leaf[i] = NONE;
    FOR_EACH_ITEM (const Vote, vote, forest->votes) {
        if (of_leaf[vote->leaf] != NONE)
            return NULL;
        of_leaf[vote->leaf] = vote->target;
    }
    int64_t *of_tree = NEW_ARRAY(arena, int64_t, forest->roots.count);
    size_t *reached_by = NEW_ARRAY(arena, size_t, forest->forks.count); // a tree's number, from 1
    VECTOR(int64_t) open = {0};
    for (size_t tree = 0; tree < forest->roots.count; tree++) {
        int64_t target = NONE;
        PUSH(arena, open, forest->roots.items[tree]);
        while (open.count) {
            int64_t name = open.items[--open.count];
            if (name < 0 && of_leaf[-1 - name] != NONE) {
                if (target != NONE && target != of_leaf[-1 - name])
                    return NULL;
                target = of_leaf[-1 - name];
            } else if (name >= 0 && reached_by[name] != tree + 1) {
                if (reached_by[name])
                    return NULL;
                reached_by[name] = tree + 1;
                PUSH_ALL(arena, open, forest->forks.items[name].next, WAY_COUNT);
            }
        }
        of_tree[tree] = MAXIMUM(target, 0);
    }
    return of_tree;
}

static double *new_scores(Context *context, int64_t rows, int64_t columns, double fill) {
    if (rows > LARGEST_SCORE_TABLE / columns)
        fail_at_limit(context, "its leaves have more than the limit of %d scores",
                      LARGEST_SCORE_TABLE);
    double *scores = NEW_ARRAY(context->arena, double, rows *columns);
    for (int64_t i = 0; i < rows * columns; i++)
        scores[i] = fill;
    return scores;
}

static Value *sum_by_target(Builder *builder, const Forest *forest, Value *leaves,
                            const int64_t *targets, Element element) {
    int64_t trees = (int64_t)forest->roots.count;
    double *weights = new_scores(builder->context, forest->leaf_count, 1, 0);
    FOR_EACH_ITEM (const Vote, vote, forest->votes)
        weights[vote->leaf] = vote->weight;
    double *belongs = new_scores(builder->context, forest->target_count, trees, 0);
    for (int64_t tree = 0; tree < trees; tree++)
        belongs[targets[tree] * trees + tree] = 1;
    Value *votes = build_gather(
        builder, build_reals(builder, element, &SHAPE(dim_of(forest->leaf_count)), weights), leaves,
        0);
    return BUILD(builder, OP_DENSE, votes,
                 build_reals(builder, element, &SHAPE(dim_of(forest->target_count), dim_of(trees)),
                             belongs));
}

static Value *reduce_rows(Builder *builder, const Forest *forest, Value *leaves,
                          Reduction reduction, Element element) {
    double none = reduction == REDUCTION_SUM       ? 0
                  : reduction == REDUCTION_MINIMUM ? INFINITY
                                                   : -INFINITY;
    double *scores = new_scores(builder->context, forest->leaf_count, forest->target_count, none);
    FOR_EACH_ITEM (const Vote, vote, forest->votes) {
        double *score = &scores[vote->leaf * forest->target_count + vote->target];
        *score = none == 0 ? *score + vote->weight : (none > 0 ? fmin : fmax)(*score, vote->weight);
    }
    Value *table = build_reals(
        builder, element, &SHAPE(dim_of(forest->leaf_count), dim_of(forest->target_count)), scores);
    Value *y =
        build_reduce(builder, build_gather(builder, table, leaves, 0), reduction, AXIS(1), false);
    return none == 0 ? y : FORMULA(builder, "y: Abs(y) == inf ? 0 : y", y);
}

Value *build_forest(Builder *builder, const Forest *forest, Value *x) {
    Context *context = builder->context;
    REQUIRE(context, forest->roots.count && forest->target_count > 0,
            "it has no trees, or no targets");
    FOR_EACH_ITEM (const Vote, vote, forest->votes)
        REQUIRE(context,
                vote->leaf >= 0 && vote->leaf < forest->leaf_count && vote->target >= 0 &&
                    vote->target < forest->target_count,
                "a weight belongs to a leaf or a target that doesn't exist");
    Value *leaves = build_leaves(builder, forest, x);
    bool averages = forest->reduction == REDUCTION_MEAN;
    Reduction reduction = averages ? REDUCTION_SUM : forest->reduction;
    const int64_t *targets =
        reduction == REDUCTION_SUM ? targets_of_trees(context->arena, forest) : NULL;
    Value *y = targets ? sum_by_target(builder, forest, leaves, targets, x->type.element)
                       : reduce_rows(builder, forest, leaves, reduction, x->type.element);
    return averages ? build_with_scalar(builder, OP_DIVIDE, y, (double)forest->roots.count) : y;
}
