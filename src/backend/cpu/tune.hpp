#pragma once
#include <cstdlib>
#define TUNE(name, value)                                                \
  ([] {                                                                  \
    static const long v = getenv(#name) ? atol(getenv(#name)) : (value); \
    return v;                                                            \
  }())
