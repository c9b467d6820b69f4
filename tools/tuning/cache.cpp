#include "tools/tuning/cache.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include <nlohmann/json.hpp>

#include "ir/error.h"
#include "tools/files/cache_folders.h"
#include "tools/files/file.h"

namespace gpucg::tools {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr std::string_view kExtension = ".json";
constexpr std::string_view kLockName = "/.lock";

/// Nothing unless each is a positive number of microseconds or null, and one is a number.
std::optional<Times> timesIn(const Json& json) {
  if (!json.is_object()) return std::nullopt;
  Times times;
  for (const auto& [candidate, time] : json.items()) {
    std::optional<double>& seconds = times[candidate];
    if (time.is_null()) continue;
    if (!time.is_number() || time.get<double>() <= 0) return std::nullopt;
    seconds = time.get<double>() / 1e6;
  }
  if (fastestOf(times) == nullptr) return std::nullopt;
  return times;
}

/// Adds what is sound of the kernel's entries, and says whether there was anything else.
bool addEntries(const Json& devices, const std::string& kernel, TuningEntries& entries) {
  bool isDamaged = false;
  for (const auto& [device, kernels] : devices.items()) {
    const auto found = kernels.find(kernel);
    const bool hasKernel = found != kernels.end() && found->is_object();
    isDamaged = isDamaged || !hasKernel || kernels.size() > 1;
    if (!hasKernel) continue;
    for (const auto& [inputs, candidates] : found->items()) {
      std::optional<Times> times = timesIn(candidates);
      isDamaged = isDamaged || !times;
      if (times) entries[{device, kernel, inputs}] = std::move(*times);
    }
  }
  return isDamaged;
}

std::string textOf(const TuningEntries& entries) {
  Json json = {{"version", kVersion}};
  for (const auto& [key, times] : entries) {
    Json& candidates = json["devices"][key.device][key.kernel][key.inputs];
    for (const auto& [candidate, seconds] : times) {
      const double nanoseconds = std::max(1.0, std::round(seconds.value_or(0) * 1e9));
      candidates[candidate] = seconds ? Json(nanoseconds / 1e3) : Json();
    }
  }
  return json.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

const Times::value_type* fastestOf(const Times& times) {
  const auto fastest = std::ranges::min_element(
      times, {}, [](const auto& time) { return time.second.value_or(HUGE_VAL); });
  return fastest != times.end() && fastest->second ? &*fastest : nullptr;
}

TuningCache::TuningCache(const std::string& root, Warn warn)
    : folder_(root.empty() ? "" : (fs::path(root) / "tuning").string()), warn_(std::move(warn)) {}

bool TuningCache::exists() const {
  std::error_code ignored;
  return fs::is_directory(folder_, ignored);
}

std::string TuningCache::pathOf(std::string_view kernel) const {
  return fmt::format("{}/{}{}", folder_, kernel, kExtension);
}

std::vector<std::string> TuningCache::kernels() const {
  std::vector<std::string> names;
  if (!exists()) return names;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; file != end; file.increment(error)) {
    if (file->path().extension() == kExtension) names.push_back(file->path().stem().string());
  }
  if (error) warn_(fmt::format("cannot list '{}': {}", folder_, error.message()));
  std::ranges::sort(names);
  return names;
}

TuningCache::Contents TuningCache::read(const std::string& kernel) const {
  const std::string path = pathOf(kernel);
  std::error_code ignored;
  if (folder_.empty() || !fs::exists(path, ignored)) return {};
  Json json;
  try {
    if (fs::is_regular_file(path, ignored)) json = Json::parse(readFile(path), nullptr, false);
  } catch (const Error& error) {
    warn_(error.what());
    return {};
  }

  const auto version = json.find("version");
  const bool hasVersion = version != json.end() && version->is_number_integer();
  if (hasVersion && *version > kVersion) {
    warn_(fmt::format("skipping '{}', which is of version {}; this gpucg reads version {}", path,
                      version->dump(), kVersion));
    return {.isNewer = true};
  }
  const auto devices = json.find("devices");
  Contents contents;
  if (!hasVersion || *version != kVersion || devices == json.end() || !devices->is_object()) {
    warn_(fmt::format("skipping '{}', which is damaged", path));
  } else if (addEntries(*devices, kernel, contents.entries)) {
    warn_(fmt::format("skipping the damaged entries of '{}'", path));
  }
  return contents;
}

std::optional<Times> TuningCache::find(const TuningKey& key) const {
  auto entry = read(key.kernel).entries.extract(key);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

TuningEntries TuningCache::all() const {
  TuningEntries entries;
  for (const std::string& kernel : kernels()) entries.merge(read(kernel).entries);
  return entries;
}

void TuningCache::requireWritable() const {
  if (folder_.empty()) badInput({}, "there is no folder for caches: set GPUCG_CACHE_DIR");
  makeFolder(folder_);
  tools::requireWritable(pathOf("probe"));
}

void TuningCache::store(const TuningEntries& entries, Earlier earlierTimes) const {
  std::map<std::string, TuningEntries> byKernel;
  for (const auto& entry : entries) byKernel[entry.first.kernel].insert(entry);
  requireWritable();
  // Readers need no lock, since a file is replaced at once.
  const FileLock lock(folder_ + std::string(kLockName));
  for (auto& [kernel, merged] : byKernel) {
    Contents earlier = read(kernel);
    if (earlier.isNewer)
      badInput({}, "cannot write '{}': it is of a later version", pathOf(kernel));
    merged.merge(earlier.entries);
    // What that has left behind are the entries with the same keys.
    for (auto& [key, times] : earlier.entries) {
      if (earlierTimes == Earlier::Kept) merged[key].merge(times);
    }
  }
  for (const auto& [kernel, merged] : byKernel) replaceFile(pathOf(kernel), textOf(merged));
}

std::size_t TuningCache::clear() const {
  if (!exists()) return 0;
  const FileLock lock(folder_ + std::string(kLockName));
  const std::vector<std::string> names = kernels();
  for (const std::string& kernel : names) {
    std::error_code error;
    fs::remove(pathOf(kernel), error);
    if (error) badInput({}, "cannot remove '{}': {}", pathOf(kernel), error.message());
  }
  return names.size();
}

}  // namespace gpucg::tools
