// The attributes of an object, as far as they are text.
#pragma once

#include "wire/hdf5/header.h"

// Puts Strings into `attributes` by name, in the arena of that map.
void hdf5_read_attributes(Hdf5File *file, Hdf5Header header, Map *attributes);
