#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/program/program.h"

namespace gpucg::program {

enum class Source : std::uint8_t { Size, Stride, Address };

/// A symbol that a call reads from an input.
struct Binding {
  std::string symbol;
  Source source = Source::Size;
  BufferId input = 0;
  int dimension = 0;
};

/// Each symbol that is not a scalar input, from the first size in which it stands alone, else from
/// the first such stride; then every input's address.
std::vector<Binding> bindingsOf(const Program& program);

}  // namespace gpucg::program
