#include "wire/pickle.h"
#include "support/fuzzing.h"

FUZZ(context, input) {
    const Pickle *pickle = pickle_parse(context, input);
    pickle_find(pickle_at(pickle, 0), "key");
    pickle_call_of(pickle, "collections.OrderedDict");
}
