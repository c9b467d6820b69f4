#include "tools/cache/pack.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <utility>

#include "ir/error.h"
#include "runtime/error.h"
#include "tools/files/file.h"

namespace gpucg::tools {
namespace {

using runtime::Is;

constexpr runtime::Format kFormat = {"packed cache", "gpucgpak", 1};

struct PackedEntry {
  EntryId id;
  std::string contents;
};

struct PackedTime {
  std::string device;
  std::string kernel;
  std::string inputs;
  std::string candidate;
  std::uint64_t seconds = 0;  ///< The bits of a `double`, which is 0 if the candidate failed.
};

struct Pack {
  std::string build;
  std::vector<PackedEntry> entries;  ///< What was used last comes last, and so stays longest.
  std::vector<PackedTime> times;
};

void transfer(auto& io, Is<PackedEntry> auto& x) { io(x.id, x.contents); }
void transfer(auto& io, Is<PackedTime> auto& x) {
  io(x.device, x.kernel, x.inputs, x.candidate, x.seconds);
}
void transfer(auto& io, Is<Pack> auto& x) { io(x.build, x.entries, x.times); }

bool isSound(const PackedEntry& entry) {
  return static_cast<std::size_t>(entry.id.kind) < kEntryKinds.size();
}

/// The kernel becomes the name of a file.
bool isSound(const PackedTime& time) {
  const auto isPlain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  const auto seconds = std::bit_cast<double>(time.seconds);
  return !time.kernel.empty() && std::ranges::all_of(time.kernel, isPlain) &&
         std::isfinite(seconds) && seconds >= 0;
}

Pack parse(const std::string& path, std::string_view bytes) {
  Pack pack;
  try {
    runtime::Reader reader(unseal(kFormat, bytes), kFormat.name);
    reader(pack);
    reader.finish();
  } catch (const runtime::Error& error) {
    badInput({}, "{}: {}", path, error.what());
  }
  const auto sound = [](const auto& item) { return isSound(item); };
  if (!bytes.empty() || !std::ranges::all_of(pack.entries, sound) ||
      !std::ranges::all_of(pack.times, sound)) {
    badInput({}, "{}: the packed cache is damaged", path);
  }
  return pack;
}

void requireOn(const CompileCache& cache) {
  if (cache.folder().empty()) badInput({}, "there is no folder for caches: set GPUCG_CACHE_DIR");
  if (cache.limit() == 0) badInput({}, "the compile cache is off, since GPUCG_CACHE_SIZE is 0");
  if (!cache.isOn()) badInput({}, "the compile cache is off: gpucg was linked without a build id");
}

}  // namespace

PackReport packCaches(const CompileCache& compiled, const TuningCache& tuning,
                      const std::string& path) {
  requireOn(compiled);
  requireWritable(path);
  Pack pack = {.build = buildId()};
  const std::vector<CompileCache::Listed> listed = compiled.list();
  for (const auto& [id, bytes] : listed) {
    if (auto contents = compiled.peek(id)) pack.entries.push_back({id, std::move(*contents)});
  }
  const TuningEntries tuned = tuning.all();
  for (const auto& [key, times] : tuned) {
    for (const auto& [candidate, seconds] : times) {
      pack.times.push_back({key.device, key.kernel, key.inputs, candidate,
                            std::bit_cast<std::uint64_t>(seconds.value_or(0))});
    }
  }
  runtime::Writer writer;
  writer(pack);
  const std::string file = seal(kFormat, writer.take());
  writeFile(path, std::array{std::string_view(file)});
  return {pack.entries.size(), tuned.size(), file.size(), listed.size() - pack.entries.size()};
}

PackReport unpackCaches(const CompileCache& compiled, const TuningCache& tuning,
                        const std::string& path) {
  requireOn(compiled);
  const std::string file = readFile(path);
  const Pack pack = parse(path, file);

  TuningEntries tuned;
  for (const auto& [device, kernel, inputs, candidate, bits] : pack.times) {
    std::optional<double>& seconds = tuned[{device, kernel, inputs}][candidate];
    if (bits != 0) seconds = std::bit_cast<double>(bits);
  }
  if (!tuned.empty()) tuning.store(tuned, TuningCache::Earlier::Kept);
  for (const auto& [id, contents] : pack.entries) compiled.store(id, contents);
  const auto kept = static_cast<std::size_t>(std::ranges::count_if(
      pack.entries, [&](const PackedEntry& entry) { return compiled.has(entry.id); }));
  return {kept, tuned.size(), file.size(), pack.entries.size() - kept, pack.build == buildId()};
}

}  // namespace gpucg::tools
