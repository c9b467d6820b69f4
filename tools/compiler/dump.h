#pragma once

#include <string_view>

#include "tools/compiler/pipeline.h"

/// The option `dump`. Each graph gets a folder in it, named by a hash of the text. Without the
/// option, these do nothing.
namespace gpucg::tools {

/// Writes `source.ir`, which is there to read even if compiling then fails.
void dumpText(const Options& options, std::string_view text);

/// Also writes every stage.
void dumpStages(const Options& options, std::string_view text, const Compilation& compilation);

}  // namespace gpucg::tools
