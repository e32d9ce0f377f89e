// Keeping LiteRT's memory plan from overwriting a tensor that is still needed.
//
// The plan lets a RESHAPE share its operand's memory, and lets some operators compute in place if
// nothing else uses their operand. For a shared operand it asks that of the tensor that first had
// the memory, and forgets those in between. So in
//
//     m = MUL(a, b);  r = RESHAPE(m);  s = ADD(r, c);  t = MAXIMUM(m, d)
//
// m lives in a's memory, which has one user, and the ADD overwrites m. Such an ADD gets a copy.
#include "formats/tflite/write/writer.h"

#include <math.h>

typedef struct {
    const TfliteOperator *producer;
    int use_count;
    bool is_output;
    bool has_borrowed_memory; // it may live where an earlier tensor did
    bool hides_shared_tensor; // it may be the memory of a borrower that has other users
} Life;

TfliteTensor *tflite_emit_copy(Writer *writer, TfliteTensor *x, TfliteTensor *output) {
    enum { MOST_BROADCAST_RANK = 4 };
    TfliteTensor *bound =
        x->type.shape.rank > MOST_BROADCAST_RANK ? x : tflite_real(writer, &x->type, -INFINITY);
    return tflite_emit(writer, BUILTIN_MAXIMUM, NULL, TENSORS(x, bound), output);
}

static Life *life_of(Map *lives, const TfliteTensor *tensor) {
    void **slot = map_slot(lives, KEY_OF(tensor));
    if (!*slot)
        *slot = NEW(lives->arena, Life);
    return *slot;
}

static bool computes_in_place(Builtin builtin) {
    return builtin == BUILTIN_ADD || builtin == BUILTIN_SUB || builtin == BUILTIN_MUL ||
           builtin == BUILTIN_DIV || builtin == BUILTIN_SOFTMAX ||
           builtin == BUILTIN_DYNAMIC_UPDATE_SLICE;
}

// Whether the operator's result may take the place of this operand.
static bool may_overwrite(Context *context, Map *lives, const TfliteOperator *operation,
                          const TfliteTensor *operand) {
    const TfliteTensor *result = operation->outputs.items[0];
    Dim given = shape_count(context, &operand->type.shape);
    Dim made = shape_count(context, &result->type.shape);
    bool differs = dim_is_known(given) && dim_is_known(made) && !dim_equal(given, made);
    const Life *life = life_of(lives, operand);
    return life->producer && life->use_count == 1 && !life_of(lives, result)->is_output &&
           !differs && !(dim_is(given, 1) && element_size(operand->type.element) <= sizeof(float));
}

static void protect_operands(Writer *writer, Map *lives, TfliteOperator *operation) {
    Life *result = life_of(lives, operation->outputs.items[0]);
    for (size_t i = 0; i < operation->inputs.count; i++) {
        TfliteTensor **operand = &operation->inputs.items[i];
        if (!may_overwrite(writer->context, lives, operation, *operand))
            continue;
        result->has_borrowed_memory = true;
        if (life_of(lives, *operand)->hides_shared_tensor) {
            writer->context->location.node = operation->layer;
            *operand =
                tflite_emit_copy(writer, *operand, tflite_temporary(writer, (*operand)->type));
        }
    }
}

void tflite_protect_aliases(Writer *writer) {
    TfliteSubgraph *subgraph = tflite_file(writer)->subgraph;
    Location location = writer->context->location;
    Map lives = {.arena = writer->arena};
    TfliteOperator **operations = subgraph->operators.items;
    size_t count = subgraph->operators.count;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < operations[i]->inputs.count; j++)
            life_of(&lives, operations[i]->inputs.items[j])->use_count++;
    for (size_t i = 0; i < subgraph->outputs.count; i++) {
        life_of(&lives, subgraph->outputs.items[i])->use_count++;
        life_of(&lives, subgraph->outputs.items[i])->is_output = true;
    }
    subgraph->operators.items = NULL;
    subgraph->operators.count = subgraph->operators.capacity = 0;
    for (size_t i = 0; i < count; i++) {
        TfliteOperator *operation = operations[i];
        if (computes_in_place(operation->builtin)) {
            protect_operands(writer, &lives, operation);
        } else if (operation->builtin == BUILTIN_RESHAPE) {
            const Life *operand = life_of(&lives, operation->inputs.items[0]);
            Life *result = life_of(&lives, operation->outputs.items[0]);
            result->has_borrowed_memory = operand->producer && !result->is_output;
            result->hides_shared_tensor =
                result->has_borrowed_memory &&
                (operand->hides_shared_tensor ||
                 (operand->has_borrowed_memory && operand->use_count > 1));
        }
        for (size_t j = 0; j < operation->outputs.count; j++)
            life_of(&lives, operation->outputs.items[j])->producer = operation;
        PUSH(writer->arena, subgraph->operators, operation);
    }
    writer->context->location = location;
}
