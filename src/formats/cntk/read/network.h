// A CNTK model as tensors and the functions between them, without its blocks.
//
// CNTK's shapes list the fastest axis first, and leave out the *dynamic* axes: the batch, and the
// steps of a sequence. The other axes are *static*. In the graph a tensor is
// [batch, steps, static axes in reverse], with as many of the first two as it has dynamic axes.
#pragma once

#include "formats/cntk/read/dictionary.h"

// How many dynamic axes a tensor has.
enum { CNTK_FIXED, CNTK_BATCH, CNTK_SEQUENCES };

typedef struct CntkFunction CntkFunction;
typedef struct CntkLoop CntkLoop;

typedef struct {
    const char *id;
    const char *name;               // the stored one or NULL, until all have a unique one
    CntkFunction *producer;         // NULL for a variable
    const CntkDictionary *variable; // NULL for a result
    bool is_input;                  // or else a variable has a value
    const CntkShape *declared;      // of a result, if a placeholder for it gives all its sizes
    int dynamic_rank;
    size_t use_count; // as an operand, as an output of the model, or in a flag
    bool is_needed;   // by the outputs
    // How many of the uses lie in the loop that has counted last.
    const CntkLoop *counted_by;
    size_t inner_use_count;
} CntkTensor;
typedef VECTOR(CntkTensor *) CntkTensors;

// The `data` of its node.
struct CntkFunction {
    const CntkDictionary *stored;
    const char *id;
    SourceNode node;
    CntkTensors inputs, outputs;
    CntkLoop *loop; // that it is a part of, or NULL
    // For the search for cycles.
    size_t number, lowest_reached, next_input;
    bool is_on_stack;
};
typedef VECTOR(CntkFunction *) CntkFunctions;

// A recurrence. The file has no operator for one, but a cycle through PastValue or FutureValue.
// The walk sees the whole cycle as one node, whose `data` this is.
struct CntkLoop {
    CntkFunctions members;
    CntkFunctions delays;  // the members that give an earlier step's value
    CntkTensors sequences; // of which each step takes an item
    CntkTensors outputs;
    SourceGraph step; // of the members
    bool has_product; // as the cell of an RNN has
};

typedef struct {
    Reading *reading;
    CntkFunctions functions;
    CntkTensors inputs, outputs;
    Map tensors;     // by name
    bool is_in_step; // a loop's body is being built, where sequences have no axis of steps
} CntkNetwork;

// network.c: finds the functions and tensors, and gives each tensor its name.
CntkNetwork cntk_network(Reading *reading, const CntkDictionary *file);
// Whether the function has the operator.
bool cntk_is(const CntkFunction *function, const char *operation);
// How many steps a PastValue or a FutureValue reaches.
int64_t cntk_offset(const CntkFunction *delay);

// loops.c: works out the dynamic axes of all results, and gives `graph` its nodes.
void cntk_describe(CntkNetwork *network, SourceGraph *graph);
