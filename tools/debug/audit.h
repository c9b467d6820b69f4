#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "ir/loop/loop.h"
#include "runtime/tensor.h"
#include "tools/compiler/placement.h"
#include "tools/options.h"

/// What the options `check_passes` and `save_failures` do for a graph that a framework calls. A
/// failure is an internal error. The files are written before the work, in case it crashes, and are
/// removed if it passes.
namespace gpucg::tools {

void auditCompilation(std::string_view text, const Options& options,
                      const std::function<void()>& compile);

/// Checks the first call at each set of sizes, on copies of its inputs. Any thread may use it.
class CallAudit {
 public:
  using Download = std::function<void(std::span<std::byte> to, runtime::Address from)>;

  CallAudit(std::string text, Options options, Placement placement);

  /// The inputs must fit the graph. Gives why the check was incomplete, if it was. One that is
  /// interrupted ends early, finds nothing, and is made again at the next call.
  std::string check(runtime::Inputs inputs, const Download& download,
                    const std::atomic<bool>& isInterrupted);

 private:
  std::string text_;
  Options options_;
  Placement placement_;
  loop::Module signature_;
  std::mutex mutex_;
  std::set<SizeValues> passed_;
};

}  // namespace gpucg::tools
