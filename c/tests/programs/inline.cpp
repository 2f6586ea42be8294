// A scope in an inline function, whose callsite would by default be shared with other modules.
#include "solco.hpp"

inline void empty() { SOLCO_SCOPE("app", "empty"); }

extern "C" void scope() { empty(); }
