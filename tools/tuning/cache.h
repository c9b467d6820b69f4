#pragma once

#include <compare>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpucg::tools {

/// What a set of times holds for.
struct TuningKey {
  std::string device;
  std::string kernel;  ///< Letters, digits, `_` and `-`.
  std::string inputs;

  auto operator<=>(const TuningKey&) const = default;
};

/// Seconds by candidate. One that failed has none.
using Times = std::map<std::string, std::optional<double>>;
using TuningEntries = std::map<TuningKey, Times>;

/// Null if all failed.
const Times::value_type* fastestOf(const Times& times);

using Warn = std::function<void(const std::string& message)>;

/// The times in one cache folder, a JSON file for each kernel. docs/tuning.md has the format.
///
/// Reading never fails: it skips what is damaged, with a warning. A failure to write is bad input.
/// Any number of threads and processes may use one folder.
class TuningCache {
 public:
  /// With an empty `root`, it holds nothing and cannot be written.
  TuningCache(const std::string& root, Warn warn);

  const std::string& folder() const { return folder_; }
  bool exists() const;
  bool isEmpty() const { return kernels().empty(); }

  std::optional<Times> find(const TuningKey& key) const;
  TuningEntries all() const;

  void requireWritable() const;
  /// What becomes of the times of other candidates, in an entry with the same key.
  enum class Earlier : std::uint8_t { Dropped, Kept };
  /// It writes nothing if one of the files is of a later version.
  void store(const TuningEntries& entries, Earlier earlierTimes = Earlier::Dropped) const;
  /// Gives the number of files that it removed.
  std::size_t clear() const;

 private:
  struct Contents {
    TuningEntries entries;
    bool isNewer = false;  ///< Whether a later version of the format must be left alone.
  };

  std::string pathOf(std::string_view kernel) const;
  std::vector<std::string> kernels() const;
  Contents read(const std::string& kernel) const;

  std::string folder_;
  Warn warn_;
};

}  // namespace gpucg::tools
