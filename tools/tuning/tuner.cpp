#include "tools/tuning/tuner.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>
#include <utility>

#include "ir/ranges.h"
#include "runtime/gpu.h"
#include "tools/tuning/known_device.h"

namespace gpucg::tools {
namespace {

using Basis = TunableKernel::Basis;
using Offers = std::span<const sched::Offer>;

/// Within this of the fastest, the cost model's choice stands: the rest is noise.
constexpr double kNoise = 1.005;
/// Copying this many times the L2 cache's size evicts it.
constexpr std::size_t kFlushedCaches = 4;

TuningKey keyOf(const std::string& device, const Excerpt& excerpt) {
  return {device, excerpt.name(), excerpt.isHinted ? excerpt.signature() : ""};
}

/// Gives why the times are stale, or else nothing.
std::string adopt(TunableKernel& kernel, Times times, Basis basis) {
  const auto offerOf = [&](const Times::value_type& entry) {
    return std::ranges::find(kernel.offers, entry.first, &sched::Offer::summary);
  };
  const std::string fastest = fastestOf(times)->first;
  // Merging keeps the times of other builds' candidates beside those that still hold.
  std::erase_if(times, [&](const auto& entry) { return offerOf(entry) == kernel.offers.end(); });
  const auto first = times.find(kernel.offers.front().summary);
  if (first == times.end()) return "it has no time for the cost model's choice";
  const Times::value_type* best = fastestOf(times);
  if (best == nullptr || (times.size() == 1 && best->first != fastest))
    return fmt::format("'{}' is no candidate", fastest);
  if (first->second && *first->second <= *best->second * kNoise) best = &*first;
  kernel.basis = basis;
  kernel.choice = offerOf(*best) - kernel.offers.begin();
  kernel.seconds = best->second;
  return "";
}

std::size_t placeOf(const TunableKernel& kernel, Offers offers) {
  const std::string& chosen = kernel.offers[kernel.choice].summary;
  const auto found = std::ranges::find(offers, chosen, &sched::Offer::summary);
  return kernel.basis == Basis::CostModel || found == offers.end() ? 0 : found - offers.begin();
}

/// Kernels' names start with their numbers, of which the shorter is the smaller.
bool comesBefore(const std::string& a, const std::string& b) {
  const auto numberOf = [](const std::string& name) {
    return std::pair(name.find('_'), std::string_view(name));
  };
  return numberOf(a) < numberOf(b);
}

bool isDue(const TunableKernel& kernel, const TuneOptions& options) {
  return options.repeats || kernel.basis == Basis::CostModel;
}

}  // namespace

Tuner::Tuner(const runtime::DeviceProperties& device, const Target& target, TuningListener listener,
             CacheFolders folders)
    : device_(fmt::format("{}, {} multiprocessors, {}", device.name, device.multiprocessors,
                          target.name)),
      target_(&target),
      listener_(std::move(listener)),
      folders_(std::move(folders)) {}

void Tuner::warnOnce(const std::string& message) {
  if (holds(warned_, message)) return;
  warned_.push_back(message);
  if (listener_.onWarning) listener_.onWarning(message);
}

void Tuner::consultCaches(TunableKernel& kernel, std::vector<std::string>& warnings) const {
  for (const auto& [root, basis] :
       {std::pair(folders_.global, Basis::GlobalCache), {folders_.local, Basis::LocalCache}}) {
    const TuningCache cache(root, [&](const std::string& text) { warnings.push_back(text); });
    const std::optional<Times> times = cache.find(kernel.key);
    if (!times) continue;
    const std::string whyStale = adopt(kernel, *times, basis);
    if (whyStale.empty()) return;
    warnings.push_back(fmt::format("skipping the stale entry for {} on {} in '{}': {}",
                                   kernel.key.kernel, kernel.key.inputs, cache.folder(), whyStale));
  }
}

Tuned Tuner::compile(Source source, const SizeValues& sizes) {
  std::mutex mutex;
  std::map<TuningKey, TunableKernel> kernels;
  std::vector<std::string> warnings;
  const auto advise = [&](const sched::Subject& subject, Offers offers) -> std::size_t {
    if (offers.size() < 2) return 0;
    Excerpt excerpt = excerptOf(subject);
    const TuningKey key = keyOf(device_, excerpt);
    const std::scoped_lock lock(mutex);
    const auto [entry, isNew] = kernels.try_emplace(key);
    TunableKernel& kernel = entry->second;
    if (isNew) {
      kernel = {
          .key = key, .excerpt = std::move(excerpt), .offers = {offers.begin(), offers.end()}};
      consultCaches(kernel, warnings);
    }
    addOnce(kernel.names, subject.name);
    return placeOf(kernel, offers);
  };

  Tuned tuned = {tools::compile(std::move(source), *target_, sizes, {.advise = advise})};
  for (auto& [key, kernel] : kernels) {
    std::ranges::sort(kernel.names, comesBefore);
    tuned.kernels.push_back(std::move(kernel));
  }
  std::ranges::sort(tuned.kernels, comesBefore, [](const auto& k) { return k.names.front(); });
  std::ranges::sort(warnings);
  for (const std::string& warning : warnings) warnOnce(warning);
  return tuned;
}

void Tuner::record(TunableKernel& kernel, const TuneOptions& options) {
  const std::string& name = kernel.names.front();
  if (!kernel.trial->obstacle.empty()) {
    warnOnce(fmt::format("{} is not tuned: {}", name, kernel.trial->obstacle));
    return;
  }
  Times times;
  for (const Candidate& candidate : kernel.trial->candidates) {
    std::optional<double>& seconds = times[candidate.offer.summary];
    if (candidate.standing) seconds = candidate.standing->seconds;
  }
  const auto hasFailed = [](const Candidate& candidate) { return !candidate.standing; };
  if (const auto failed = std::ranges::count_if(kernel.trial->candidates, hasFailed); failed > 0) {
    const auto first = std::ranges::find_if(kernel.trial->candidates, hasFailed);
    warnOnce(fmt::format("{} of the {} candidates for {} failed, first '{}': {}", failed,
                         times.size(), name, first->offer.summary, first->fault));
  }
  if (fastestOf(times) == nullptr) return;
  if (kernel.basis == Basis::GlobalCache && options.checks) {
    warnOnce(fmt::format("the global cache's times for {} come first until the new ones are merged",
                         name));
  }
  adopt(kernel, times, Basis::Trial);
  if (!options.checks) return;
  try {
    TuningCache(folders_.local, std::bind_front(&Tuner::warnOnce, this))
        .store({{kernel.key, times}});
  } catch (const Error& error) {
    warnOnce(fmt::format("the times are not kept: {}", error.what()));
  }
}

void Tuner::tune(Tuned& tuned, runtime::Device& device, const Clock& clock,
                 const TuneOptions& options) {
  const auto due = std::ranges::count_if(tuned.kernels, [&](auto& k) { return isDue(k, options); });
  const std::vector<std::size_t> before = mapped(tuned.kernels, &TunableKernel::choice);
  int number = 0;
  for (TunableKernel& kernel : tuned.kernels) {
    if (!isDue(kernel, options)) continue;
    const std::string label = fmt::format("{} ({} of {})", kernel.names.front(), ++number, due);
    const auto onPhase = [&](const std::string& phase) {
      if (listener_.onProgress) listener_.onProgress(fmt::format("tuning {}: {}", label, phase));
    };
    const Offers offers =
        Offers(kernel.offers).first(std::min(options.candidates, kernel.offers.size()));
    kernel.trial = runTrial(kernel.excerpt, offers, tuned.compilation, device,
                            {clock, options.seed, options.checks, onPhase});
    record(kernel, options);
    if (listener_.onTrial) listener_.onTrial(kernel);
  }
  if (before == mapped(tuned.kernels, &TunableKernel::choice)) return;

  const auto advise = [&](const sched::Subject& subject, Offers offers) -> std::size_t {
    const auto kernel = std::ranges::find_if(
        tuned.kernels, [&](const TunableKernel& k) { return holds(k.names, subject.name); });
    return kernel == tuned.kernels.end() ? 0 : placeOf(*kernel, offers);
  };
  tuned.compilation = tools::compile(tuned.compilation.source, *target_, {}, {.advise = advise});
}

void Tuner::tune(Tuned& tuned, runtime::GpuId gpu, const TuneOptions& options) {
  if (std::ranges::none_of(tuned.kernels, [&](auto& k) { return isDue(k, options); })) return;
  const std::unique_ptr<runtime::Gpu> device = runtime::openGpu(gpu);
  std::optional<Stopwatch> stopwatch;
  const auto clock = [&](const Workload& workload) {
    const auto cacheBytes = static_cast<std::size_t>(device->properties().cacheBytes);
    if (!stopwatch) stopwatch.emplace(*device, kFlushedCaches * cacheBytes);
    return stopwatch->sample(workload, workload.copies);
  };
  tune(tuned, *device, clock, options);
}

void warnIfUntunable(const Placement& placement, const Options& options,
                     const TuningListener& listener) {
  if (options.maxAutotune && !placement.gpu && listener.onWarning) {
    listener.onWarning(
        "max_autotune measures nothing without a GPU: the cost model's choice is used");
  }
}

Tuned compileFor(const Placement& placement, const runtime::DeviceProperties& device, Source source,
                 const SizeValues& sizes, const Options& options, const TuningListener& listener) {
  warnIfUntunable(placement, options, listener);
  const bool tunes = options.maxAutotune && placement.gpu;
  if (!tunes && !hasTuningCaches()) return {compile(std::move(source), *placement.target, sizes)};

  Tuner tuner(device, *placement.target, listener);
  Tuned tuned = tuner.compile(std::move(source), sizes);
  if (tunes) tuner.tune(tuned, *placement.gpu, {});
  return tuned;
}

runtime::DeviceProperties bestKnownDevice(const Target& target) {
  const std::string ending = fmt::format(" multiprocessors, {}", target.name);
  std::map<std::string, int> counts;
  const auto [global, local] = CacheFolders::fromEnvironment();
  for (const std::string& root : {global, local}) {
    // What is damaged is reported if a kernel asks for it.
    for (const auto& [key, times] : TuningCache(root, [](const std::string&) {}).all()) {
      if (key.device.ends_with(ending)) ++counts[key.device];
    }
  }
  const auto best = std::ranges::max_element(counts, {}, [](const auto& n) { return n.second; });
  if (best == counts.end()) return {};
  const std::string_view key(best->first.data(), best->first.size() - ending.size());
  const std::size_t comma = key.rfind(", ");
  if (comma == std::string_view::npos) return {};
  runtime::DeviceProperties device = {.name = std::string(key.substr(0, comma))};
  std::from_chars(key.data() + comma + 2, key.data() + key.size(), device.multiprocessors);
  return device;
}

bool hasTuningCaches() {
  const auto [global, local] = CacheFolders::fromEnvironment();
  const Warn ignore = [](const std::string&) {};
  return !TuningCache(global, ignore).isEmpty() || !TuningCache(local, ignore).isEmpty();
}

}  // namespace gpucg::tools
