#include <map>
#include <utility>

#include "ir/ranges.h"
#include "tools/cache/pack.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/job.h"
#include "tools/cli/json.h"
#include "tools/cli/messages.h"
#include "tools/table.h"
#include "tools/tuning/report.h"

namespace gpucg::cli {
namespace {

using tools::CacheFolders;
using tools::CompileCache;
using tools::Row;
using tools::TunableKernel;
using tools::TuningCache;
using tools::TuningEntries;

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

TuningCache globalCache() {
  const std::string root = CacheFolders::fromEnvironment().global;
  if (root.empty()) badInput({}, "there is no global cache: set GPUCG_GLOBAL_CACHE_DIR");
  return {root, warn};
}

TuningCache localCache() { return {CacheFolders::fromEnvironment().local, warn}; }

std::string entriesText(const TuningEntries& entries) {
  std::map<std::string, std::vector<Row>> byDevice;
  for (const auto& [key, times] : entries) {
    std::vector<Row>& rows = byDevice[key.device];
    if (rows.empty()) rows.push_back({"", "kernel", "inputs", "us", "fastest candidate"});
    const auto& [candidate, seconds] = *tools::fastestOf(times);
    rows.push_back({"", key.kernel, key.inputs, tools::microseconds(*seconds), candidate});
  }
  std::string text;
  for (const auto& [device, rows] : byDevice) {
    text += fmt::format("  {}\n{}", device, tools::formatTable(rows, "<<<><"));
  }
  return text;
}

Json entryJson(const TuningEntries::value_type& entry) {
  const auto& [key, times] = entry;
  const auto& [candidate, seconds] = *tools::fastestOf(times);
  return {{"device", key.device},       {"kernel", key.kernel}, {"inputs", key.inputs},
          {"candidates", times.size()}, {"fastest", candidate}, {"time_us", *seconds * 1e6}};
}

std::string bytesText(std::uint64_t bytes) {
  return tools::formatBytes(static_cast<double>(bytes));
}

/// As text and as JSON.
std::pair<std::string, Json> describeCompiled() {
  const CompileCache cache = CompileCache::fromEnvironment();
  std::array<std::size_t, tools::kEntryKinds.size()> counts = {};
  std::uint64_t total = 0;
  for (const auto& [id, bytes] : cache.list()) {
    ++counts.at(static_cast<std::size_t>(id.kind));
    total += bytes;
  }
  const auto [programs, kernels, binaries] = counts;
  const Json json = {{"folder", cache.folder().empty() ? Json() : Json(cache.folder())},
                     {"programs", programs},
                     {"kernels", kernels},
                     {"binaries", binaries},
                     {"bytes", total},
                     {"limit_bytes", cache.limit()}};
  if (cache.folder().empty()) return {"compiled: none\n", json};
  return {
      fmt::format("compiled: {}, {} and {} in {}, {} {}\n",
                  counted(programs, "program", "programs"), counted(kernels, "kernel", "kernels"),
                  counted(binaries, "binary", "binaries"), cache.folder(), bytesText(total),
                  cache.isOn() ? "of " + bytesText(cache.limit()) : "(off)"),
      json};
}

Outcome packOutcome(const Options& options, const tools::PackReport& report, std::string_view verb,
                    std::string_view preposition) {
  if (options.json) {
    return {toText({{"file", options.pack},
                    {"bytes", report.bytes},
                    {"compiled", report.compiled},
                    {"tuned", report.tuned},
                    {"left_out", report.leftOut}})};
  }
  return {fmt::format("{} {} compiled and {} {} {} ({}).\n", verb, report.compiled,
                      counted(report.tuned, "tuned entry", "tuned entries"), preposition,
                      options.pack, bytesText(report.bytes))};
}

Outcome listEntries(const Options& options) {
  const CacheFolders folders = CacheFolders::fromEnvironment();
  auto [text, compiled] = describeCompiled();
  Json json = {{"compiled", compiled}};
  for (const auto& [name, root] : {std::pair("global", folders.global), {"local", folders.local}}) {
    const TuningCache cache(root, warn);
    const TuningEntries entries = cache.all();
    json[name] = {{"folder", root.empty() ? Json() : Json(cache.folder())},
                  {"entries", mapped(entries, entryJson)}};
    text += root.empty() ? fmt::format("{}: none\n", name)
                         : fmt::format("{}: {} in {}\n", name,
                                       counted(entries.size(), "entry", "entries"), cache.folder());
    text += entriesText(entries);
  }
  return {options.json ? toText(json) : text};
}

Json lookupJson(const TunableKernel& kernel) {
  return {{"names", kernel.names},
          {"device", kernel.key.device},
          {"kernel", kernel.key.kernel},
          {"inputs", kernel.key.inputs},
          {"cache", kernel.seconds ? Json(nameOf(kernel.basis)) : Json()},
          {"choice", kernel.offers[kernel.choice].summary},
          {"time_us", kernel.seconds ? Json(*kernel.seconds * 1e6) : Json()}};
}

Outcome lookUpKernels(const Options& options, std::string_view text) {
  tools::Source source = tools::readSource(text, options.compiler);
  const SizeValues sizes = readGiven(source, options).sizes;
  const tools::Placement placement = placementOf(options, tools::parseDevice(options.device));
  const runtime::DeviceProperties device = propertiesOf(placement);
  const tools::Tuned tuned = tools::Tuner(device, *placement.target, tuningListener())
                                 .compile(sourceOfCalls(std::move(source), options), sizes);

  std::vector<Row> rows = {{"kernel", "inputs", "cache", "us", "schedule"}};
  std::size_t hits = 0;
  for (const TunableKernel& kernel : tuned.kernels) {
    hits += kernel.seconds ? 1 : 0;
    rows.push_back({labelOf(kernel), kernel.excerpt.isHinted ? kernel.key.inputs : "no hints",
                    kernel.seconds ? std::string(nameOf(kernel.basis)) : "miss",
                    kernel.seconds ? tools::microseconds(*kernel.seconds) : "-",
                    kernel.offers[kernel.choice].summary});
  }
  const std::size_t misses = tuned.kernels.size() - hits;
  if (options.json) {
    return {toText(
        {{"hits", hits}, {"misses", misses}, {"kernels", mapped(tuned.kernels, lookupJson)}})};
  }
  return {fmt::format("{} and {} on {}, running {}\n{}", counted(hits, "hit", "hits"),
                      counted(misses, "miss", "misses"), device.name, placement.target->name,
                      rows.size() == 1 ? "" : "\n" + tools::formatTable(rows, "<<<><"))};
}

}  // namespace

Outcome showCache(const Options& options, std::string_view text) {
  return options.graph ? lookUpKernels(options, text) : listEntries(options);
}

Outcome mergeCache(const Options& options) {
  const TuningCache global = globalCache();
  const TuningEntries entries = localCache().all();
  global.store(entries, TuningCache::Earlier::Kept);
  if (options.json) return {toText({{"merged", entries.size()}, {"folder", global.folder()}})};
  return {fmt::format("Merged {} into {}.\n", counted(entries.size(), "entry", "entries"),
                      global.folder())};
}

Outcome clearCache(const Options& options) {
  const TuningCache cache = options.global ? globalCache() : localCache();
  Json json;
  std::string text;
  const auto clear = [&](const auto& each, Json& report) {
    const std::size_t files = each.clear();
    report.update({{"removed", files}, {"folder", each.folder()}});
    text += fmt::format("Removed {} from {}.\n", counted(files, "file", "files"), each.folder());
  };
  if (!options.keepsTimes) clear(cache, json);
  if (!options.global) clear(CompileCache(CacheFolders::fromEnvironment().local), json["compiled"]);
  return {options.json ? toText(json) : text};
}

Outcome packCache(const Options& options) {
  const auto report =
      tools::packCaches(CompileCache::fromEnvironment(), localCache(), options.pack);
  if (report.leftOut > 0) {
    warn(fmt::format("left out {}", counted(report.leftOut, "damaged entry", "damaged entries")));
  }
  return packOutcome(options, report, "Packed", "into");
}

Outcome unpackCache(const Options& options) {
  const auto report =
      tools::unpackCaches(CompileCache::fromEnvironment(), localCache(), options.pack);
  if (report.leftOut > 0) {
    warn(fmt::format("there was no room for {}: raise GPUCG_CACHE_SIZE",
                     counted(report.leftOut, "entry", "entries")));
  }
  if (!report.isOfThisBuild) {
    warn(
        "another build of gpucg packed this, and each build uses only its own programs and "
        "kernels");
  }
  return packOutcome(options, report, "Unpacked", "from");
}

}  // namespace gpucg::cli
