// A network as its file describes it: both encodings, both generations of layers, and the rules
// that say which layers take part.
#include "formats/caffe/read/reader.h"
#include "wire/proto_fields.h"

bool caffe_is_text(Bytes content) {
    for (size_t i = 0; i < content.size && !is_wide_text(content); i++)
        if (content.data[i] < '\t' || (content.data[i] > '\r' && content.data[i] < ' '))
            return false;
    return true;
}

static const char *const v1_types[] = {
    [CAFFE_V1_ACCURACY] = "Accuracy",
    [CAFFE_V1_BNLL] = "BNLL",
    [CAFFE_V1_CONCAT] = "Concat",
    [CAFFE_V1_CONVOLUTION] = "Convolution",
    [CAFFE_V1_DATA] = "Data",
    [CAFFE_V1_DROPOUT] = "Dropout",
    [CAFFE_V1_EUCLIDEAN_LOSS] = "EuclideanLoss",
    [CAFFE_V1_FLATTEN] = "Flatten",
    [CAFFE_V1_HDF5_DATA] = "HDF5Data",
    [CAFFE_V1_HDF5_OUTPUT] = "HDF5Output",
    [CAFFE_V1_IM2COL] = "Im2col",
    [CAFFE_V1_IMAGE_DATA] = "ImageData",
    [CAFFE_V1_INFOGAIN_LOSS] = "InfogainLoss",
    [CAFFE_V1_INNER_PRODUCT] = "InnerProduct",
    [CAFFE_V1_LRN] = "LRN",
    [CAFFE_V1_MULTINOMIAL_LOGISTIC_LOSS] = "MultinomialLogisticLoss",
    [CAFFE_V1_POOLING] = "Pooling",
    [CAFFE_V1_RELU] = "ReLU",
    [CAFFE_V1_SIGMOID] = "Sigmoid",
    [CAFFE_V1_SOFTMAX] = "Softmax",
    [CAFFE_V1_SOFTMAX_LOSS] = "SoftmaxWithLoss",
    [CAFFE_V1_SPLIT] = "Split",
    [CAFFE_V1_TANH] = "TanH",
    [CAFFE_V1_WINDOW_DATA] = "WindowData",
    [CAFFE_V1_ELTWISE] = "Eltwise",
    [CAFFE_V1_POWER] = "Power",
    [CAFFE_V1_SIGMOID_CROSS_ENTROPY_LOSS] = "SigmoidCrossEntropyLoss",
    [CAFFE_V1_HINGE_LOSS] = "HingeLoss",
    [CAFFE_V1_MEMORY_DATA] = "MemoryData",
    [CAFFE_V1_ARGMAX] = "ArgMax",
    [CAFFE_V1_THRESHOLD] = "Threshold",
    [CAFFE_V1_DUMMY_DATA] = "DummyData",
    [CAFFE_V1_SLICE] = "Slice",
    [CAFFE_V1_MVN] = "MVN",
    [CAFFE_V1_ABSVAL] = "AbsVal",
    [CAFFE_V1_SILENCE] = "Silence",
    [CAFFE_V1_CONTRASTIVE_LOSS] = "ContrastiveLoss",
    [CAFFE_V1_EXP] = "Exp",
    [CAFFE_V1_DECONVOLUTION] = "Deconvolution",
};

static CaffeLayer upgraded(Context *context, const CaffeV1Layer *old, const CaffeLayer *defaults) {
    REQUIRE(context, !old->has.layer,
            "its layers are in Caffe's first form, of 2013; upgrade the file with Caffe's "
            "upgrade_net_proto_text");
    CaffeLayer layer = *defaults;
    layer.header = old->header;
#define COPY(label, kind, member, ...)                                                             \
    layer.member = old->member, layer.has.member = old->has.member;
    CAFFE_V1_SHARED_FIELDS(COPY)
#undef COPY
#define BORROW(list) (layer.list.items = old->list.items, layer.list.count = old->list.count)
    BORROW(blobs), BORROW(include), BORROW(exclude);
#undef BORROW
    layer.type = old->type > 0 && old->type < (int64_t)COUNT_OF(v1_types)
                     ? v1_types[old->type]
                     : string_format(context->arena, "V1 type %lld", (long long)old->type);
    for (size_t i = 0; i < MAXIMUM(old->param.count, old->blobs_lr.count); i++)
        PUSH(context->arena, layer.param,
             (CaffeParam){.name = i < old->param.count ? old->param.items[i] : "",
                          .lr_mult = i < old->blobs_lr.count ? old->blobs_lr.items[i] : 1});
    return layer;
}

static _Noreturn void fail_on_field(Context *context, const ProtoUnknown *field) {
    while (field->next)
        field = field->next;
    if (field->name)
        fail(context, "line %d: nnferry doesn't know the field '%s', which may change the result",
             field->line, field->name);
    fail(context,
         "nnferry doesn't know field number %u, which may change the result; convert the "
         "prototxt, and give this file as --weights",
         field->number);
}

CaffeNet *caffe_load_net(Reading *reading) {
    Context *context = reading->context;
    CaffeNet *net = (caffe_is_text(reading->content) ? proto_parse : proto_decode)(
        context->arena, SCHEMA(CaffeNet), reading->content);
    for (const ProtoUnknown *field = net->header.unknown; field; field = field->next)
        REQUIRE(context, !string_equal(field->name, "base_lr"),
                "this is a solver, not a network; convert the file that its 'net' names");
    if (net->header.unknown)
        fail_on_field(context, net->header.unknown);
    REQUIRE(context, !net->layer.count || !net->layers.count,
            "it mixes 'layer' with the older 'layers'; use one of the two");
    const CaffeLayer *defaults = proto_defaults(context->arena, SCHEMA(CaffeLayer));
    for (size_t i = 0; i < net->layers.count; i++)
        PUSH(context->arena, net->layer, upgraded(context, &net->layers.items[i], defaults));
    return net;
}

static size_t count_stages(const CaffeState *state, Strings wanted) {
    size_t found = 0;
    for (size_t i = 0; i < wanted.count; i++)
        found += strings_have(state->stage, wanted.items[i]);
    return found;
}

static bool meets_any(const CaffeState *state, const CaffeRule *rules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const CaffeRule *rule = &rules[i];
        if ((!rule->has.phase || rule->phase == CAFFE_PHASE_TEST) &&
            (!rule->has.min_level || state->level >= rule->min_level) &&
            (!rule->has.max_level || state->level <= rule->max_level) &&
            count_stages(state, rule->stage) == rule->stage.count &&
            !count_stages(state, rule->not_stage))
            return true;
    }
    return false;
}

bool caffe_layer_is_active(const CaffeNet *net, const CaffeLayer *layer) {
    if (layer->include.count)
        return meets_any(net->state, layer->include.items, layer->include.count);
    return !meets_any(net->state, layer->exclude.items, layer->exclude.count);
}

static void refuse_unknown_within(Context *context, const ProtoSchema *schema,
                                  const uint8_t *message) {
    static const char *const harmless[] = {"CaffeFiller", "CaffeParam", "CaffeTransform", NULL};
    if (string_index(harmless, schema->name) >= 0)
        return;
    const ProtoHeader *header = (const void *)message;
    if (header->unknown)
        fail_on_field(context, header->unknown);
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->count;
         field++) {
        bool is_there = field->nested && (field->is_repeated || message[field->flag_offset]);
        ProtoValues values = is_there ? proto_values(message, field) : (ProtoValues){0};
        for (size_t i = 0; i < values.count; i++)
            refuse_unknown_within(context, field->nested(), values.items + i * values.item_size);
    }
}

void caffe_refuse_unknown_fields(Context *context, const CaffeLayer *layer) {
    refuse_unknown_within(context, SCHEMA(CaffeLayer), (const uint8_t *)layer);
}
