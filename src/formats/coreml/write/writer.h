// What the parts of the ML Program writer share.
//
// A program computes in float32, float16, int32 and bool. Every other element is carried in one of
// those, except between `quantize` and `dequantize`, and in weights that are stored more compactly.
#pragma once

#include "base/namer.h"
#include "export/operands.h"
#include "export/sizes.h"
#include "export/writer.h"
#include "formats/coreml/schema.h"
#include "ir/state.h"

// A variable of the program. Its element is the one that carries it.
typedef struct {
    MilVariable *variable;
    Type type;
} Operand;

// A block that is being written. It sees the variables and sizes of the outer ones.
typedef struct CoremlScope {
    struct CoremlScope *outer;
    MilBlock block;
} CoremlScope;

typedef enum { IOS_16, IOS_17, IOS_18 } Release;

// A Writer's `file`. Its handles are Operands.
typedef struct {
    const InterfaceRequest *request;
    Release release; // the oldest that has all that the model needs
    Element real;    // in which the current node computes, and so the element of coreml_real
    CoremlScope *scope;
    Output *weights;
    uint32_t blob_count;
    Map *blobs; // the MilValue for each weight, by its contents
    int operator_count;
    Map state_names; // by the name of each piece
    Namer names;     // in the current function
    Map features;    // the name of each value that is an output of the model
} CoremlFile;

static inline CoremlFile *coreml_file(const Writer *writer) {
    return writer->file;
}

// Neighbours of one name form a list. One without an operand is left out.
typedef struct {
    const char *name;
    Operand *operand;
} Argument;

#define SINGLES ELEMENT_BIT(ELEMENT_FLOAT32)
#define REALS (SINGLES | ELEMENT_BIT(ELEMENT_FLOAT16))
#define NUMBERS (REALS | ELEMENT_BIT(ELEMENT_INT32))
#define TRUTHS ELEMENT_BIT(ELEMENT_BOOL)

// The row's operation on operands called x and y.
void *coreml_write_plainly(Writer *writer, const Node *node);
const Target *coreml_target(Context *context, const Options *options);
void coreml_write(Writing *writing);

// Has a node on integers decomposed, as computing it in floats would change its result.
Verdict coreml_check_real(const Target *target, const Node *node);

// Whether the program will hold the value as a constant, perhaps as float16 or quantized.
bool coreml_is_weight(const Value *value);
// Whether a graph has nodes that only the operations of iOS 17, or of iOS 18, can express.
bool coreml_needs_ios17(Graph *graph);
bool coreml_needs_ios18(Graph *graph);

// A new block for the graph's nodes, which takes all operations until it is closed.
void coreml_open_block(Writer *writer);
MilBlock coreml_close_block(Writer *writer);
void coreml_write_nodes(Writer *writer, const Graph *graph);
// Valid until the next one is added.
MilOperation *coreml_last_operation(Writer *writer);

Element coreml_carrier(Element element);
// The type that carries a node's first result.
Type coreml_result_type(const Node *node);
// A name like `wanted` that Core ML allows and that nothing else has.
const char *coreml_unique_name(Writer *writer, const char *wanted);
Operand *coreml_declare(Writer *writer, const char *name, Type type);
MilValue *coreml_string_value(Arena *arena, const char *string);

// Adds an operation. Its results are adjacent, and the first is returned.
Operand *coreml_emit(Writer *writer, const char *operation, const Type *types, int type_count,
                     const Argument *arguments, size_t count);
#define ARGUMENTS(...) (Argument[]){__VA_ARGS__}, COUNT_OF(((Argument[]){__VA_ARGS__}))
#define EMIT(writer, operation, type, ...)                                                         \
    coreml_emit(writer, operation, (Type[]){type}, 1, ARGUMENTS(__VA_ARGS__))
// An operation that gives the node's result, with the node's operand 0 as `x`.
#define EMIT_FOR(writer, operation, node, ...)                                                     \
    EMIT(writer, operation, coreml_result_type(node), {"x", coreml_input(writer, node, 0)},        \
         __VA_ARGS__)

// In its carrier. NULL if the operand is absent.
Operand *coreml_input(Writer *writer, const Node *node, int index);
Operand **coreml_inputs(Writer *writer, const Node *node);
Operand *coreml_operand(Writer *writer, const Value *value);
// Keeps the tensor's element, which must be one that programs have.
MilValue *coreml_stored_value(Writer *writer, const Tensor *tensor);
// An operation that has no operands, only attributes, and that Core ML evaluates while loading.
Operand *coreml_emit_constant(Writer *writer, const char *operation, Type type,
                              const MilAttribute *attributes, size_t count);
// Constants, in their carriers.
Operand *coreml_tensor(Writer *writer, const Tensor *tensor);
Operand *coreml_scalar(Writer *writer, Element element, double real);
Operand *coreml_real(Writer *writer, double real);
Operand *coreml_integer(Writer *writer, int integer);
Operand *coreml_flag(Writer *writer, bool flag);
Operand *coreml_string(Writer *writer, const char *string);
Operand *coreml_integers(Writer *writer, const int *integers, int count);
Operand *coreml_axes(Writer *writer, Axes axes);

// For the Target. The first is false if a piece has too many axes.
bool coreml_keeps_state(const Target *target, const Graph *graph);
void coreml_encode_state(const Target *target, Graph *graph);
// Gives each piece's input the name that its state has in all functions.
void coreml_name_states(Writer *writer, const Signatures *signatures);
// The first and the last operations of a function.
void coreml_read_states(Writer *writer, const Graph *graph, MilFunction *function);
void coreml_write_states(Writer *writer, const Graph *graph);

// Fills in all of `function` but its name, and returns the JSON for COREML_INTERFACE_KEY.
const char *coreml_describe(Writer *writer, const Graph *graph, CoremlFunction *function);
// In which a feature holds a value of the type.
Type coreml_feature_type(Context *context, const Type *type);
// The function may get further outputs.
MilFunction *coreml_write_function(Writer *writer, const Graph *graph, CoremlFunction *interface,
                                   bool is_first);

// An input that --image names. The model gets pixel * scale + bias.
typedef struct {
    CoremlImage *feature;
    Type pixels;
    bool channels_last;
    float scales[3], biases[3];
} ImageInput;

static inline bool image_has_one_scale(const ImageInput *image) {
    return image->scales[0] == image->scales[1] && image->scales[0] == image->scales[2];
}

// NULL if the input stays an array.
const ImageInput *coreml_image_input(Writer *writer, const Value *input);
Operand *coreml_preprocess(Writer *writer, const ImageInput *image, Operand *pixels);
// For --labels: adds the class and a dictionary of the probabilities to the outputs.
void coreml_add_classifier(Writer *writer, const Graph *graph, CoremlFunction *description);

// They give int32 vectors.
extern const SizeSteps coreml_size_steps;
// `size` elements from `start` on, along one axis.
Operand *coreml_slice(Writer *writer, Operand *x, int axis, int start, int size);
Operand *coreml_transpose(Writer *writer, Operand *x, Permutation permutation);
Operand *coreml_concat(Writer *writer, Operand *const *parts, int count, int axis, Type type);
// These return `x` if there is nothing to do.
Operand *coreml_reshape(Writer *writer, Operand *x, Shape shape);
Operand *coreml_cast(Writer *writer, Operand *x, Element element);

bool coreml_has_stored_bias(const Node *node);
