// Variables that change, which are the model's state.
//
// TensorFlow orders reads and changes by control edges. Following them once turns all of that into
// plain data: a node that changes a variable gives its new contents as output 0, and a node that
// takes a variable takes the latest of those. A conditional gives the new contents as a further
// output, and a loop carries them in the place of the variable's handle.
#pragma once

#include "import/graphdef/units.h"

// Follows all that the tensors of the main graph need. The variables that it changes become state,
// but only those of the last call have new contents.
void tensorflow_follow_effects(TensorflowReader *reader, Ports tensors);

// Like tensorflow_input, but for a handle it gives the variable's contents at that time.
Port tensorflow_current_input(Vertex *vertex, size_t index);
// Like tensorflow_result, for a branch or a loop's body, with the contents of what it changes.
Port tensorflow_current_result(Unit *unit, int64_t index);
// Whether a loop's body changes the variable that it is given as that argument.
bool tensorflow_changes_argument(Unit *body, int64_t index);

// The variables that are state, and one's contents after the call. Those are none if it's no state.
Vertices tensorflow_state_variables(const TensorflowReader *reader);
Port tensorflow_final_contents(Vertex *variable);
