#pragma once

namespace gpucg::cli {

/// The whole `gpucg` command. It gives the exit status.
int execute(int argc, const char* const* argv);

}  // namespace gpucg::cli
