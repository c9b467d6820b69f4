#include "ir/eval/check.h"

#include <algorithm>
#include <functional>

#include <fmt/format.h>

#include "ir/eval/evaluator.h"
#include "ir/eval/host.h"
#include "ir/eval/kernels.h"
#include "ir/eval/random_bits.h"
#include "ir/eval/sample.h"
#include "ir/eval/shapes.h"
#include "ir/eval/unroll.h"
#include "ir/eval/verdict.h"

namespace gpucg::eval {
namespace {

using loop::Module;

/// Picking and comparing an element takes about as long as this many steps.
constexpr std::int64_t kStepsPerComparison = 3;

/// How many of the elements that an update writes join the sample, which might miss them all.
constexpr std::int64_t kWritesSampled = 4096;

/// A control's inside is not observed, so one element may need all of it. Beyond these, the check
/// gives up on it.
constexpr std::int64_t kMostWorkBehindControls = 1'000'000'000;
constexpr std::size_t kMostUnrolledNests = 100'000;

bool isExact(Type type, const Estimate& x) {
  return isFloat(type) ? x.real.isExact() : x.integer.isExact();
}

/// A tensor of one element, which the host fetched as `symbol`.
HostTensor tensorHolding(const Buffer& source, std::int64_t symbol) {
  HostTensor tensor = {source.type, Shape(source.sizes.size(), 1),
                       std::vector<std::byte>(byteSize(source.type))};
  writeElement(tensor, 0,
               isFloat(source.type) ? Estimate(RealEstimate::exactly(std::bit_cast<double>(symbol)))
                                    : IntegerEstimate::exactly(symbol));
  return tensor;
}

class Checker {
 public:
  Checker(const Module& module, const Kernels& kernels, const Observed& observed,
          const Fetched& fetched, const CheckOptions& options)
      : module_(module),
        kernels_(kernels),
        observed_(observed),
        fetched_(fetched),
        seed_(options.seed),
        budget_(options.budget),
        tolerance_(options.tolerance),
        buffersLeft_(std::ssize(observed)) {}

  CheckReport run(const SizeValues& sizes) && {
    for (const auto& [id, tensor] : observed_) report_.elements += countOf(tensor.sizes);
    follow(sizes);
    for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) checkKernel(kernel);
    ensure(buffersLeft_ == 0, "no kernel stores one of the observed buffers");
    return std::move(report_);
  }

 private:
  void giveUp(std::string reason) {
    if (report_.obstacle.empty()) report_.obstacle = std::move(reason);
  }

  /// Finds the nests that the call ran.
  void follow(const SizeValues& sizes) {
    const std::vector<Given> given = kernels_.givenToControls(module_);
    call_ = unroll(module_, sizes,
                   {.fetcher = std::bind_front(&Checker::valueFetched, this),
                    .given = given,
                    .doubt = Doubt::Passes,
                    .mostWork = kMostWorkBehindControls,
                    .mostNests = kMostUnrolledNests});
    if (!call_.isComplete) giveUp("a loop ran too many rounds to follow");
    isStored_.resize(call_.module.buffers.size());
    for (const loop::Nest& nest : call_.module.nests) isStored_[nest.stores.front().buffer] = true;
    for (const auto& [id, tensor] : observed_) {
      if (isStored_.at(id)) checkFit(call_.module.buffers[id], call_.sizes, tensor);
    }
  }

  std::optional<std::int64_t> valueFetched(const loop::Fetch& fetch,
                                           const std::function<Estimate()>& compute) try {
    const Buffer& source = module_.buffers[fetch.source];
    const Estimate wanted = compute();
    if (fetches_ < fetched_.size()) return judgeFetched(fetch.source, fetched_[fetches_++], wanted);
    const IntegerEstimate symbol = symbolFor(source.type, wanted);
    if (symbol.isExact()) return symbol.value;
    giveUp(fmt::format("the host may have read several values from {}", source.name));
    return std::nullopt;
  } catch (const OutOfWork&) {
    giveUp("following the controls costs too much");
    return std::nullopt;
  }

  std::optional<std::int64_t> judgeFetched(BufferId id, std::int64_t got, const Estimate& wanted) {
    const HostTensor tensor = tensorHolding(module_.buffers[id], got);
    if (judge(tensor.type, readElement(tensor, 0), wanted).isAllowed) return got;
    ++report_.elements;
    ++report_.checked;
    record(id, tensor, 0, wanted);
    giveUp("the host read a wrong value");
    return std::nullopt;
  }

  void checkKernel(std::size_t kernel) {
    const std::vector<BufferId> targets = kernels_.resultsOf(kernel);
    if (targets.empty()) return;
    const std::vector<Given> given = kernels_.givenTo(kernel, call_.module);
    const bool isLimited = call_.module.nests.size() > module_.nests.size();
    Evaluator evaluator(
        call_.module, call_.sizes, given, Doubt::Passes,
        isLimited ? kMostWorkBehindControls : std::numeric_limits<std::int64_t>::max());
    for (const BufferId target : targets) {
      ensure(isStored_[target] || !call_.isComplete, "no nest stores {}",
             module_.buffers[target].name);
      try {
        if (isStored_[target]) checkBuffer(target, evaluator);
      } catch (const OutOfWork&) {
        giveUp(fmt::format("computing {} costs too much", module_.buffers[target].name));
      }
      --buffersLeft_;
    }
  }

  void checkBuffer(BufferId id, Evaluator& evaluator) {
    const std::int64_t allowance = budget_ / buffersLeft_;
    Sample sample(observed_.at(id).sizes, randomBits(seed_, id));
    std::vector<std::int64_t> written;
    for (auto added = sample.grow(allowance); !added.empty(); added = sample.grow(allowance)) {
      const std::int64_t before = evaluator.work();
      const std::int64_t comparisons = std::ssize(added) * kStepsPerComparison;
      std::erase_if(added, [&](std::int64_t e) { return std::ranges::binary_search(written, e); });
      compare(id, added, evaluator);
      sample.charge(evaluator.work() - before + comparisons);
      if (sample.size() > 1) continue;
      written = evaluator.writtenIn(id, kWritesSampled);
      std::erase(written, added.front());
      compare(id, written, evaluator);
    }
    budget_ -= std::min(sample.cost(), allowance);
  }

  void compare(BufferId id, std::span<const std::int64_t> elements, Evaluator& evaluator) {
    while (!elements.empty()) {
      const auto batch = elements.first(std::min(Evaluator::kBatch, std::ssize(elements)));
      const std::vector<Estimate> wanted = evaluator.compute(id, batch);
      for (std::size_t i = 0; i < batch.size(); ++i) compare(id, batch[i], wanted[i], evaluator);
      elements = elements.subspan(batch.size());
    }
  }

  void compare(BufferId id, std::int64_t element, Estimate wanted, Evaluator& evaluator) {
    const HostTensor& tensor = observed_.at(id);
    const Estimate got = readElement(tensor, element);
    if (!isExact(tensor.type, wanted)) {
      // Bounds on colliding values would also allow all that lies between them.
      const std::vector<Estimate> rivals = evaluator.rivalsFor(id, element);
      const auto shareFor = [&](const Estimate& x) { return judge(tensor.type, got, x).share; };
      if (!rivals.empty()) wanted = std::ranges::min(rivals, {}, shareFor);
    }
    const Verdict verdict = judge(tensor.type, got, wanted);
    ++report_.checked;
    report_.worstShare = std::max(report_.worstShare, verdict.share);
    if (!verdict.isBounded) ++report_.unbounded;
    if (verdict.share > tolerance_) record(id, tensor, element, wanted);
  }

  void record(BufferId id, const HostTensor& tensor, std::int64_t element, Estimate wanted) {
    ++report_.wrong;
    if (report_.mismatch && (id != wrongBuffer_ || element > wrongElement_)) return;
    for (double* bound : {&wanted.real.low, &wanted.real.high}) {
      const double reach = *bound - wanted.real.value;
      if (tolerance_ != 1 && std::isfinite(reach)) *bound = wanted.real.value + tolerance_ * reach;
    }
    report_.mismatch = mismatchAt(module_.buffers[id], tensor.sizes, element,
                                  readElement(tensor, element), wanted);
    wrongBuffer_ = id;
    wrongElement_ = element;
  }

  const Module& module_;
  const Kernels& kernels_;
  const Observed& observed_;
  const Fetched& fetched_;
  std::uint64_t seed_;
  std::int64_t budget_;
  double tolerance_;
  std::int64_t buffersLeft_;

  Unrolled call_;
  std::vector<bool> isStored_;  ///< For each buffer, whether the call was followed that far.
  std::size_t fetches_ = 0;

  CheckReport report_;
  BufferId wrongBuffer_ = 0;
  std::int64_t wrongElement_ = 0;
};

}  // namespace

CheckReport check(const Module& module, const Module& fused, const SizeValues& sizes,
                  std::span<const HostTensor> inputs, const Observed& observed,
                  const CheckOptions& options, const Fetched& fetched) {
  checkArguments(module, sizes, inputs);
  ensure(fused.buffers.size() >= module.buffers.size(), "fusion has dropped buffers");
  for (const BufferId output : module.outputs) {
    ensure(observed.contains(output), "{} was not observed", module.buffers[output].name);
  }
  const Kernels kernels(fused, inputs, observed);
  return Checker(module, kernels, observed, fetched, options).run(sizes);
}

std::string toString(const Mismatch& mismatch) {
  std::string text = fmt::format("{}[{}] is {}, but should be {}", mismatch.buffer,
                                 fmt::join(mismatch.subscripts, ", "), toString(mismatch.got),
                                 toString(mismatch.wanted));
  if (mismatch.low == mismatch.high) return text;
  return text +
         fmt::format(" (allowed: {} to {})", toString(mismatch.low), toString(mismatch.high));
}

std::string toString(const CheckReport& report) {
  const std::string extent =
      report.sampled() ? fmt::format("{} of {} elements sampled", report.checked, report.elements)
                       : fmt::format("all {} elements", report.elements);
  if (!report.passed()) return fmt::format("failed: {} wrong in {}", report.wrong, extent);
  const std::string unbounded =
      report.unbounded == 0 ? "" : fmt::format(", {} without a bound", report.unbounded);
  if (!report.obstacle.empty()) {
    return fmt::format("incomplete, since {}: none wrong in {} of {} elements{}", report.obstacle,
                       report.checked, report.elements, unbounded);
  }
  return fmt::format("passed: {}{}, worst error {:.0f}% of its bound", extent, unbounded,
                     100 * report.worstShare);
}

}  // namespace gpucg::eval
