// What some cells hold, in a form that covers several moments: the ends of two branches, the rounds
// of a loop, or the calls of a model. The tensors and numbers that differ between those *vary*, and
// are what an If gives, a Loop carries, or state keeps.
#pragma once

#include "formats/pytorch/script/machine.h"

typedef struct Outline {
    Object *object; // as it was at the first moment
    Value *value;   // of a tensor, of contents, or of a number that varies
    const char *name;
    bool varies;
    bool is_rebuilt; // other moments have another object, though perhaps with the same value
    VECTOR(struct Outline) items;
} Outline;
typedef VECTOR(Outline *) Outlines;

typedef struct {
    Machine *machine;
    bool keeps_shapes; // what varies must have one known shape; or else only one rank
    bool ranks_differ; // it has met a tensor that doesn't, which became unknown
    // A cell of a later epoch is left over from a trial that served to widen this picture.
    size_t last_epoch;
    size_t ties;          // as picture_has_new_ties last counted them
    const Cell *widening; // for messages
    VECTOR(Cell *) cells;
    Outlines outlines;
    Map has_cell;
} Picture;

Picture picture_create(Machine *machine, bool keeps_shapes);
// Takes in the changed cells that it lacks, as they are now. Returns whether there were any.
bool picture_add(Picture *picture, Changes changes);
// Makes it cover what the cells hold now as well. What it can't cover becomes unknown. Returns
// whether it had to change.
bool picture_widen(Picture *picture);
// Whether more of its tensors may share memory than when this was last asked. Then a write in the
// last trial may have spoiled too little.
bool picture_has_new_ties(Picture *picture);
// Makes everything vary that isn't a constant.
void picture_vary_computed(Picture *picture);
// Whether it covers what the cells hold now.
bool picture_covers(const Picture *picture);

Outlines picture_varying(const Picture *picture);
// For each of those, what is in its place now; or zeroes, if nothing that fits is.
Values picture_gather(const Picture *picture);
// Assigns to the cells, with `values` in the places that vary; or with `unknown`, if they are NULL.
void picture_impose(const Picture *picture, Value *const *values, Object *unknown);
