// TensorFlow 1 spells control flow as dataflow: Switch and Merge for a conditional, and Enter,
// NextIteration and Exit around them for a loop. This finds the nesting that they stand for.
#pragma once

#include "import/graphdef/units.h"

// The inside of a loop, or one side of a conditional. NULL is the top of a unit.
struct Place {
    Place *outer;
    Port predicate; // none for a loop
    bool is_then;
    Place *other_side;
};

// Fills in the unit's order, in which only NextIteration's users precede what they use, and each
// vertex's place.
void tensorflow_analyse(Unit *unit);
// Where a tensor is alive. A Switch and an Enter are in another place than their outputs.
Place *tensorflow_place_of(Port port);
bool tensorflow_place_holds(const Place *outer, const Place *inner);

bool tensorflow_is_loop_switch(Vertex *vertex);
// Which input of a loop's Merge comes from the round before; -1 for any other vertex.
int tensorflow_back_edge(Vertex *vertex);
// Which input of a conditional's Merge is in the `*branch` that it closes; -1 for any other vertex.
int tensorflow_merged_branch(Vertex *vertex, Place **branch);
