// A PaddlePaddle program of either generation.
//
// In both, operators run in order and may overwrite variables, also from inside a branch or a loop.
// The two parsers give that one form, in which operators have the names, the order of operands and
// the attributes of the JSON generation. variables.c then turns it into source nodes.
#pragma once

#include "import/source.h"

// What the file declares of a tensor.
typedef struct {
    const char *name;
    Element element; // NONE for one that nnferry lacks
    Integers sizes;  // -1 where free
} PaddleVariable;
typedef VECTOR(const PaddleVariable *) PaddleVariables;

typedef struct PaddleBlock PaddleBlock;

// The inputs and outputs of `node` are variables. Three kinds of statement are not plain operators:
// - "if" runs the first block if its input is true, and else the second;
// - "while" runs its block for as long as the variable that is its input is true;
// - one without an operation gives each output what the matching input held, all at once.
typedef struct {
    SourceNode node;
    PaddleBlock *blocks[2];
} PaddleStatement;

struct PaddleBlock {
    VECTOR(PaddleStatement) statements;
};

typedef struct {
    const char *name, *variable;
} PaddleFetch;

typedef struct {
    Context *context;
    bool is_protobuf;
    PaddleBlock block;
    Map variables; // by name, a PaddleVariable
    PaddleVariables feeds, parameters;
    VECTOR(PaddleFetch) fetches;
} PaddleProgram;

// Each fills in a program that has its context and its empty map.
void paddle_parse_protobuf(PaddleProgram *program, Bytes content);
void paddle_parse_json(PaddleProgram *program, Bytes content);

// For the parsers.
const PaddleVariable *paddle_declare(PaddleProgram *program, PaddleVariable variable);
// A position that no call fills is left without a name.
void paddle_add_fetch(PaddleProgram *program, int64_t column, PaddleFetch fetch);
void paddle_append(PaddleProgram *program, PaddleBlock *block, SourceNode node);
void paddle_require_depth(const PaddleProgram *program, int depth);
// From the number that stands for an element in the protobuf generation and in weight files.
Element paddle_element_numbered(int64_t number);
// A list of one.
Strings paddle_name(Arena *arena, const char *name);

// The tensors of the program's parameters, by name. `folder` has a file for each, unless they are
// all in `path`.
Map paddle_parameters(const PaddleProgram *program, const char *path, const char *folder);

// In the place of a tensor's name, for a variable that has no value yet.
#define PADDLE_NO_VALUE "(no value)"

// A block as source nodes, in which each tensor is made once.
typedef struct {
    VECTOR(SourceNode) nodes;
    // A branch gives the outputs of its "if". A loop's body takes what its "while" carries, which
    // are the node's inputs after the condition, and gives the next condition and the same again.
    Strings arguments, results;
} PaddleBody;

// The `data` of a source node.
typedef struct {
    const PaddleVariable *result; // the first, or NULL if it isn't declared
    PaddleBody bodies[2];
} PaddleNodeData;

typedef struct {
    PaddleBody body; // whose results are the wanted tensors
    Map variables;   // by a tensor's name, the PaddleVariable that it is a version of
    Map overwritten; // by a parameter's name, the tensor that it holds in the end, if that is
                     // another
} PaddleNodes;

// The nodes for what the variables `wanted` hold in the end. A variable's last version has its
// name, unless that is taken by what it held as an input or a parameter.
PaddleNodes paddle_nodes(const PaddleProgram *program, Strings wanted);
