// pip installs no system packages, so a wheel takes libhdf5 from h5py, on which it depends.
#pragma once

#include "base/context.h"

// A handle as dlopen gives. NULL if this build is not for a wheel, or h5py has brought no library.
void *hdf5_open_from_h5py(Context *context);
