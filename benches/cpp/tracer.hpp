// What each tracer gives to measure.cpp.
#ifndef TRACER_HPP
#define TRACER_HPP

#include <cstdint>

void start(const char *file);
// Ends the process with an error if the tracer says that it lost an event.
void finish();
extern "C" void empty_scopes(std::uint64_t count);

#endif
