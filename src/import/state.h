// Reading what a model remembers between calls (ir/state.h). --state and --carry apply here.
#pragma once

#include "import/reading.h"

struct ReadState {
    StateLink link;
    const char *source_name; // of the source's tensor that `link.after` is still to be built from
};

// Declares a piece, or finds it by its name, and returns what it holds before a call. Under
// --state reset that is a constant. `initial` is NULL for real zeroes.
//
// What it holds after the call is given later, by reading_update_state. Or else `after_name`
// names the source's tensor for source_import_model to build. With neither, it stays as it was.
Value *reading_state(Reading *reading, const char *name, const Type *type, const Tensor *initial,
                     const char *after_name);
// Fails unless the piece keeps its shape. It does nothing if no piece has the name.
void reading_update_state(Reading *reading, const char *name, Value *after);
// The `after_name`s that are still to be built; and the way to give their values, in that order.
// Building them may declare further pieces.
Strings reading_pending_state(const Reading *reading);
void reading_complete_state(Reading *reading, Values afters);
// The --carry for an input, or NULL.
Carry *reading_carry(const Reading *reading, const char *input);

// For reading_finish: takes the outputs that --carry names out of the lists, and gives all pieces.
void reading_take_carried(Reading *reading, Values *outputs, Strings *names);
StateLinks reading_state_links(const Reading *reading);
