#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/options.h"

namespace gpucg::cli {

enum class Command : std::uint8_t { Run, Dump, Bench, Devices };

/// The command line, as it was typed.
struct Options {
  Command command = Command::Run;
  std::string graph;
  std::vector<std::string> archs;
  std::string mode = "default";
  std::vector<std::string> assignments;  ///< Each `deterministic=true`.
  tools::Options compiler;               ///< What those two come to.
  std::string device = "auto";
  std::vector<std::string> sizes;   ///< Each `B=8`.
  std::vector<std::string> inputs;  ///< Each `F.safetensors` or `x=F.npy`.
  std::optional<std::string> output;
  std::optional<std::string> stage;
  std::uint64_t seed = 0;
  bool noCheck = false;
  bool statistics = false;
  bool json = false;
};

/// Fills `options`. It gives false if it has answered `--help` or `--version` instead.
bool parseArguments(int argc, const char* const* argv, Options& options);

}  // namespace gpucg::cli
