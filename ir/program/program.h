#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "ir/buffer.h"
#include "ir/formula.h"
#include "ir/host_value.h"
#include "ir/thread/thread.h"

/// The Program level: the host's part of a call.
namespace gpucg::program {

/// Computes a symbol. Like that of a `Formula` or a `Fetch`, it is visible to the end of its list
/// of steps, and may be negative.
struct Define {
  std::string symbol;
  HostValue value;
};

struct Allocate {
  BufferId buffer = 0;
};

/// The last use of a buffer's memory. Any but an input may be given memory again.
struct Release {
  BufferId buffer = 0;
};

/// `to`, which has no memory, takes over that of `from`. They have one type and one layout, and
/// neither is an input.
struct Move {
  BufferId to = 0;
  BufferId from = 0;
};

/// Waits for the launches so far, and reads the buffer's one element: an integer or a bool as it
/// is, a float as the bits of an `f64`. A check that has failed on the device is raised here.
struct Fetch {
  BufferId buffer = 0;
  std::string symbol;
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

struct Repeat;

using Step = std::variant<Define, Formula, Requirement, Allocate, Release, Move, Fetch, Launch,
                          Choose, Repeat>;

/// Runs `test`, and while `condition` then holds, `body` and `test` again. The same buffers have
/// memory each time that `test` starts.
struct Repeat {
  std::string counter;  ///< The finished rounds: a symbol that only the three parts see.
  std::vector<Step> test;
  Condition condition;  ///< It alone also sees the symbols of `test`.
  std::vector<Step> body;
};

struct Variant {
  std::vector<Condition> guards;
  std::vector<Step> steps;
};

struct KernelEntry {
  thread::Kernel code;
  std::string computes;  ///< What was fused into it, such as `linear, gelu`.
  std::string tile;      ///< Its schedule in a few words.
};

/// A call binds the scalars, each other size symbol from the first input size in which it stands
/// alone, and each input's `address()`. It checks every input's type, sizes and strides, then runs
/// the steps.
struct Program {
  std::string name;
  std::string arch;
  std::vector<Buffer> buffers;  ///< Inputs come first, in order. Some may never be allocated.
  std::vector<ScalarInput> scalars;
  std::vector<BufferId> outputs;  ///< A call checks that their strides keep their elements apart.
  /// The inputs that kernels may write. A call checks that each overlaps no input, itself included.
  std::vector<BufferId> updated;
  std::vector<Failure> failures;
  std::vector<KernelEntry> kernels;
  std::vector<Step> steps;
};

/// The symbol that a step defines, or null.
const std::string* symbolOf(const Step& step);

}  // namespace gpucg::program
