// The filters that store numbers as a stream of bits.
#pragma once

#include "wire/hdf5/filter.h"

Bytes hdf5_undo_n_bit(const Hdf5Step *step);
Bytes hdf5_undo_scale_offset(const Hdf5Step *step);
Bytes hdf5_undo_szip(const Hdf5Step *step);
