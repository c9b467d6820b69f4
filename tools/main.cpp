#include "tools/cli/execute.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only reporting an error can throw, for want of memory.
int main(int argc, char** argv) { return gpucg::cli::execute(argc, argv); }
