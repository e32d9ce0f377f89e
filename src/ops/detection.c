// NonMaxSuppression.
#include "kernels/kernels.h"
#include "ops/rule.h"

#include <stdlib.h>
#include <string.h>

enum { BOXES, SCORES, OVERLAP_THRESHOLD, SCORE_THRESHOLD };

static void infer_non_max_suppression(Inference *inference) {
    static const char *const names[] = {"the boxes", "the scores", "the overlap threshold",
                                        "the score threshold"};
    for (int i = BOXES; i <= SCORE_THRESHOLD; i++) {
        int rank = MAXIMUM(2 - i, 0);
        infer_require_float(inference, i, names[i]);
        infer_require_rank(inference, i, rank, rank, names[i]);
    }
    const Shape *boxes = &inference->inputs[BOXES]->shape;
    infer_same(inference, boxes->dims[1], dim_of(4), "the numbers in a box and 4");
    infer_same(inference, boxes->dims[0], inference->inputs[SCORES]->shape.dims[0],
               "the numbers of boxes and of scores");
    REQUIRE(inference->context, inference->attributes.most_boxes >= 0, "can't choose %d boxes",
            inference->attributes.most_boxes);
    infer_output(inference, ELEMENT_INT32, SHAPE(dim_of(inference->attributes.most_boxes)));
    infer_output(inference, ELEMENT_INT32, (Shape){0});
}

typedef struct {
    float score;
    int32_t index;
} Detection;

static int compare_detections(const void *left, const void *right) {
    const Detection *a = left;
    const Detection *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void evaluate_non_max_suppression(Evaluation *evaluation) {
    const float *boxes = evaluation_input(evaluation, BOXES, ELEMENT_FLOAT32);
    const float *scores = evaluation_input(evaluation, SCORES, ELEMENT_FLOAT32);
    const float *most_overlap = evaluation_input(evaluation, OVERLAP_THRESHOLD, ELEMENT_FLOAT32);
    const float *least_score = evaluation_input(evaluation, SCORE_THRESHOLD, ELEMENT_FLOAT32);
    int total = checked_int(evaluation->context, evaluation->inputs[SCORES]->sizes[0]);
    Detection *candidates = evaluation_scratch(evaluation, (size_t)total + 1, sizeof *candidates);
    size_t count = 0;
    for (int i = 0; i < total; i++)
        if (scores[i] > *least_score)
            candidates[count++] = (Detection){scores[i], i};
    qsort(candidates, count, sizeof *candidates, compare_detections);

    int size = evaluation->attributes->most_boxes;
    int32_t *chosen = evaluation_output(evaluation, 0, ELEMENT_INT32);
    int32_t length = 0;
    for (size_t i = 0; i < count && length < size; i++) {
        const float *box = boxes + (size_t)4 * (size_t)candidates[i].index;
        bool survives = true;
        for (int j = 0; survives && j < length; j++)
            survives =
                !(nn_box_overlap(box, boxes + (size_t)4 * (size_t)chosen[j]) > *most_overlap);
        if (survives)
            chosen[length++] = candidates[i].index;
    }
    for (int i = length; i < size; i++)
        chosen[i] = 0;
    memcpy(evaluation_output(evaluation, 1, ELEMENT_INT32), &length, sizeof length);
}

const OperatorRule non_max_suppression_rule = {.infer = infer_non_max_suppression,
                                               .evaluate = evaluate_non_max_suppression};
