#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/index/index.h"

/// Seeded random programs.
namespace gpucg::programs {

struct Style {
  /// Whether the statements must mean the same in Python, with PyTorch's functions.
  bool readsAsPyTorch = false;
  std::string family;  ///< If not empty, most statements are of this one.
  /// Whether it dwells on sizes of 0, strides of 0 and extreme values, which seldom meet otherwise.
  bool isDegenerate = false;
};

struct Program {
  std::string text;
  /// Values for its sizes and strides. The first meet its requirements, and the others may not.
  std::vector<SizeValues> calls;
};

/// Lowering has accepted the program, unless that met an internal error.
Program generate(std::uint64_t seed, const Style& style = {});

}  // namespace gpucg::programs
