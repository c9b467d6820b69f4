#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "ir/buffer.h"
#include "ir/host_value.h"
#include "ir/thread/thread.h"

/// The Program level: the host's part of a call.
namespace gpucg::program {

/// Computes a size symbol. It is visible to the end of its list of steps.
struct Define {
  std::string symbol;
  HostValue value;
};

struct Allocate {
  BufferId buffer = 0;
};

/// The last use of a temporary or an input.
struct Release {
  BufferId buffer = 0;
};

/// Launches `Program::kernels[kernel]`, unless the grid is empty. The kernel's global memories say
/// which buffers it gets, and the names of its scalars which symbols.
struct Launch {
  int kernel = 0;
  std::array<Index, 3> grid = {1, 1, 1};
  Index bytes;  ///< The least memory traffic that the work needs.
  Index flops;  ///< Twice the multiplications of a contraction, else 0.
};

struct Variant;

/// Runs the first variant whose guards all hold. The last has none.
struct Choose {
  std::vector<Variant> variants;
};

using Step = std::variant<Define, Requirement, Allocate, Release, Launch, Choose>;

struct Variant {
  std::vector<Condition> guards;
  std::vector<Step> steps;
};

struct KernelEntry {
  thread::Kernel code;
  std::string computes;  ///< What was fused into it, such as `linear, gelu`.
  std::string tile;      ///< Its schedule in a few words.
};

/// A call binds each size symbol from the first input size in which it stands alone, and each
/// input's `address()`. It checks every input's type, sizes and strides, then runs the steps.
struct Program {
  std::string name;
  std::string arch;
  std::vector<Buffer> buffers;  ///< Inputs come first, in order. Some may never be allocated.
  std::vector<BufferId> outputs;
  std::vector<Failure> failures;
  std::vector<KernelEntry> kernels;
  std::vector<Step> steps;
};

}  // namespace gpucg::program
