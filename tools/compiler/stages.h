#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tools/compiler/pipeline.h"

namespace gpucg::tools {

/// A point of the pipeline that can be read as text. Exactly one of its printers is set.
struct Stage {
  std::string_view name;
  std::string_view extension;
  std::string (*ofSource)(const Source&) = nullptr;
  std::string (*ofCompilation)(const Compilation&) = nullptr;
};

/// In the pipeline's order.
std::span<const Stage> allStages();

/// An unknown name is bad input; a stage with no back end is unsupported.
const Stage& stageNamed(std::string_view name);

/// The stage, with every variant of every kernel.
std::string stageText(const Stage& stage, const Compilation& compilation);

}  // namespace gpucg::tools
