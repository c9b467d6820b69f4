#include "ir/program/program.h"

namespace gpucg::program {

const std::string* symbolOf(const Step& step) {
  if (const auto* define = std::get_if<Define>(&step)) return &define->symbol;
  if (const auto* formula = std::get_if<Formula>(&step)) return &formula->symbol;
  if (const auto* fetch = std::get_if<Fetch>(&step)) return &fetch->symbol;
  return nullptr;
}

}  // namespace gpucg::program
