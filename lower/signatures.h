#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpucg::lower {

struct Parameter {
  std::string name;
  std::optional<std::string> defaultValue;  ///< As the language writes it: `none`, `1e-05`.
};

struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
  bool isElementwise = false;
};

/// Every operator of the language, by each of its names, in alphabetical order.
std::vector<Signature> operatorSignatures();

}  // namespace gpucg::lower
