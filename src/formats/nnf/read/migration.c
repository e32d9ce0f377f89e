// What version 1 of the text form said in a recurrent layer's `payload`.
//
// On a Gru, "CIR0" said that it was Circle's own. On an Lstm or an Rnn, a record said that it was
// one of TFLite's fused layers. Those keep their state from call to call, so it becomes state.
#include "build/recurrence.h"
#include "formats/nnf/read/parser.h"
#include "import/state.h"

#include <string.h>

enum { INTEGER_GATE_LIMIT = 8 }; // where TFLite's integer kernel saturates

typedef struct {
    char tag[4];
    int32_t quantizes_asymmetrically;
    float output_scale, cell_scale, hidden_scale; // 0 unless it is an integer LSTM
    int32_t output_zero_point, hidden_zero_point;
} FusedRecord;

bool nnf_sees_payload(NnfParser *parser, Operator op) {
    return parser->version == 1 && operator_takes(op, ATTRIBUTE_direction) &&
           string_equal(scanner_word(&parser->scanner), "payload") &&
           nnf_is_followed_by(parser, "=");
}

Bytes nnf_take_payload(NnfParser *parser) {
    scanner_advance(&parser->scanner);
    scanner_expect(&parser->scanner, '=');
    return nnf_take_string(parser);
}

// The file that was written from such a layer had a batch of 1 in the place of a free one.
static Type state_type(Context *context, const FusedRecord *record, const Value *y,
                       const Value *last, bool is_cell) {
    Type type = {ELEMENT_FLOAT32, *value_shape(last)};
    type.shape.dims[1] = dim_is_known(type.shape.dims[1]) ? type.shape.dims[1] : dim_of(1);
    if (y->type.quantization && record->cell_scale > 0) {
        type.quantization = is_cell
                                ? quantization_single(context, ELEMENT_INT16, record->cell_scale, 0)
                                : y->type.quantization;
        type.element = type.quantization->storage;
    }
    return type;
}

Value *nnf_migrate_payload(Reading *reading, Builder *builder, const NodeSpec *spec, Value *results,
                           Bytes payload) {
    Context *context = reading->context;
    Attributes attributes = *spec->attributes;
    Value *operands[RNN_OPERAND_COUNT] = {0};
    for (int i = 0; i < spec->input_count; i++)
        operands[i] = spec->inputs[i];
    NodeSpec migrated = *spec;
    migrated.inputs = operands;
    migrated.input_count = operators[spec->op].most_inputs;
    migrated.attributes = &attributes;
    attributes.from_circle = bytes_are(payload, "CIR0");
    FusedRecord record = {0};
    if (payload.size == sizeof record && bytes_start_with(payload, "TFL3"))
        memcpy(&record, payload.data, sizeof record);
    attributes.asymmetric_input = record.quantizes_asymmetrically != 0;
    if (record.cell_scale > 0 && spec->op == OP_LSTM && !operands[RNN_RECURRENT_BIAS]) {
        attributes.limit = INTEGER_GATE_LIMIT;
        attributes.limits_share = true;
    }
    bool keeps_state = record.tag[0] && spec->op != OP_GRU && !operands[RNN_FIRST_H] &&
                       !operands[RNN_FIRST_C] && reading->state_mode != STATE_RESET;
    REQUIRE(context, !keeps_state || !builder->outer,
            "it keeps state inside a branch or a loop, which nnferry can't follow; --state reset "
            "starts it from zero each time");
    const char *names[2] = {NULL};
    for (int i = 0; keeps_state && i < recurrence_state_count(spec->op); i++) {
        Type type =
            state_type(context, &record, value_item(results, 0), value_item(results, 1 + i), i);
        names[i] = string_format(context->arena, "%s_%zu", i ? "cell" : "hidden",
                                 reading->state.count - (size_t)i);
        operands[RNN_FIRST_H + i] = reading_state(reading, names[i], &type, NULL, NULL);
    }
    results = build_node(builder, &migrated);
    for (int i = 0; i < 2 && names[i]; i++)
        reading_update_state(reading, names[i],
                             build_reshape(builder, value_item(results, 1 + i),
                                           *value_shape(operands[RNN_FIRST_H + i])));
    return results;
}
