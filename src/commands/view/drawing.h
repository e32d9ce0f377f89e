// A graph as boxes and arrows, and the ways to print one.
//
// Text from the model reaches a file only through the escaping of that file's language.
#pragma once

#include "commands/report.h"
#include "verify/compare.h"

// A node, an input or an output.
typedef struct {
    const char *kind, *name; // as in "Conv", "conv1"
    const Node *node;        // NULL for an input or an output
    const Value *value;      // its first result, or that input or output
    // Against the other model; NAN if unknown. It is taken at the first value that both have.
    double error;
    const Value *compared; // that value, in the first model
    const char *reason;    // why a Transpose is there
    int depth;             // of subgraphs
    const char *frame;     // the title of the subgraph that starts with this box, or NULL
} Box;

typedef struct {
    size_t from, to; // boxes
    bool enters_subgraph;
} Arrow;

typedef struct {
    const char *title;
    VECTOR(Box) boxes;
    VECTOR(Arrow) arrows;
} Drawing;

// One model, or two side by side.
typedef struct {
    Context *context;
    Drawing drawings[2];
    int count;
    double tolerance; // 0 if no errors were measured
} Sheet;

// drawing.c. `errors` may be empty, and may have `graph` on either side.
Drawing drawing_create(const char *title, const Graph *graph, LayerErrors errors);
// The constant that an operand is, or is only converted from; else NULL. It gets no box.
const Value *drawing_weights(const Value *operand);

// transposes.c. What holds the axes in place on either side of a Transpose.
const char *transpose_reason(const Node *transpose);

// dot.c. The drawings from `first` up to `end` in Graphviz's language. Box 7 of drawing 0 has the
// id "m0b7".
Text dot_print(const Sheet *sheet, int first, int end);
// The fill of a box whose error is at most so many tolerances. The list ends with no colour.
typedef struct {
    double tolerances;
    const char *colour;
} ErrorColour;
extern const ErrorColour error_colours[];

// graphviz.c. Lays the text out with the program `dot`, and gives an SVG file.
const char *graphviz_draw(Context *context, Text dot);

// statistics.c. Adds the members that describe a tensor's numbers, as they are stored.
void report_statistics(Context *context, Report *report, const Tensor *tensor);

// page.c. An HTML file that needs nothing else.
Text page_print(const Sheet *sheet);
