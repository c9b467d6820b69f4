#include "tools/debug/audit.h"

#include <bit>
#include <filesystem>
#include <utility>

#include "ir/graph/parser.h"
#include "tools/compiler/diagnostic.h"
#include "tools/compiler/sizes.h"
#include "tools/debug/symptom.h"
#include "tools/files/file.h"
#include "tools/host_tensor.h"

namespace gpucg::tools {
namespace {

std::string flagsOf(const Options& options) {
  std::string flags = options.arch.empty() ? "" : " --arch " + options.arch;
  if (options.deterministic) flags += " --option deterministic=true";
  if (options.checkPasses) flags += " --check-passes";
  if (options.checkTrials != 1)
    flags += fmt::format(" --option check_trials={}", options.checkTrials);
  if (options.checkTolerance != 1) {
    flags += fmt::format(" --option check_tolerance={}", options.checkTolerance);
  }
  return flags;
}

/// `work` gives what went wrong, if anything did.
void audit(const Specimen& specimen, std::string_view text, const Options& options,
           const std::function<std::string()>& work) {
  if (options.saveFailures.empty()) {
    const std::string failure = work();
    ensure(failure.empty(), "{}", failure);
    return;
  }
  makeFolder(options.saveFailures);
  const std::filesystem::path path =
      fmt::format("{}/{}-{:016x}.ir", options.saveFailures, specimen.graph.name.text,
                  std::hash<std::string_view>()(text));
  save(specimen, path, "The process ended while this graph was at work.", flagsOf(options));
  if (const std::string failure = work(); !failure.empty()) {
    internalError("{}\nTo get a small graph for a report: gpucg minify {} -o small.ir", failure,
                  save(specimen, path, failure, flagsOf(options)));
  }
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
  std::filesystem::remove(tensorFileBeside(path), ignored);
}

void bindSymbols(std::span<const Index> declared, std::span<const std::int64_t> given,
                 SizeValues& sizes) {
  for (std::size_t d = 0; d < declared.size(); ++d) {
    if (const auto symbol = symbolOf(declared[d])) sizes.emplace(*symbol, given[d]);
  }
}

SizeValues sizesOf(const loop::Module& signature, runtime::Inputs inputs) {
  SizeValues sizes;
  for (std::size_t i = 0; i < inputs.scalars.size(); ++i) {
    sizes[signature.scalars[i].symbol] = std::visit(
        [](auto value) { return std::bit_cast<std::int64_t>(value); }, inputs.scalars[i]);
  }
  for (std::size_t i = 0; i < inputs.tensors.size(); ++i) {
    bindSymbols(signature.buffers[i].sizes, inputs.tensors[i].sizes, sizes);
    bindSymbols(signature.buffers[i].strides, inputs.tensors[i].strides, sizes);
  }
  return sizes;
}

}  // namespace

void auditCompilation(std::string_view text, const Options& options,
                      const std::function<void()>& compile) {
  if (options.saveFailures.empty()) {
    compile();
    return;
  }
  Specimen specimen = {.graph = graph::parse(text)};
  std::exception_ptr refusal;
  audit(specimen, text, options, [&]() -> std::string {
    try {
      compile();
    } catch (...) {
      if (const Error error = currentError(); error.kind() == ErrorKind::Internal)
        return error.what();
      refusal = std::current_exception();
    }
    return {};
  });
  if (refusal) std::rethrow_exception(refusal);
}

CallAudit::CallAudit(std::string text, Options options, Placement placement)
    : text_(std::move(text)),
      options_(std::move(options)),
      placement_(std::move(placement)),
      signature_(signatureOf(graph::parse(text_))) {
  if (options_.freeze) {
    badInput({}, "check_passes and save_failures take whole graphs, so turn freeze off for them");
  }
  options_.arch = placement_.target->name;
  options_.maxAutotune = false;  // The caches have what it found.
}

std::string CallAudit::check(runtime::Inputs inputs, const Download& download,
                             const std::atomic<bool>& isInterrupted) {
  const std::scoped_lock lock(mutex_);
  Specimen specimen = {.sizes = sizesOf(signature_, inputs)};
  // A float that changes with every call, such as a learning rate, is no new set of sizes.
  SizeValues key = specimen.sizes;
  for (const ScalarInput& scalar : signature_.scalars) {
    if (isFloat(scalar.type)) key.erase(scalar.symbol);
  }
  if (passed_.contains(key)) return {};

  specimen.graph = graph::parse(text_);
  for (std::size_t i = 0; i < inputs.tensors.size(); ++i) {
    const runtime::TensorView& view = inputs.tensors[i];
    const Buffer& input = signature_.buffers[i];
    std::vector<std::byte> storage(spanBytes(input.type, view.sizes, view.strides));
    if (!storage.empty()) download(storage, view.address);
    specimen.tensors[input.name] =
        rowMajor(input.type, view.sizes, view.strides, std::move(storage));
  }
  const Procedure procedure =
      procedureOf([this] { return placement_; }, options_, 0, &isInterrupted);
  std::string obstacle;
  audit(specimen, text_, options_, [&]() -> std::string {
    const Symptom symptom = Examination(specimen.graph, procedure).of(specimen);
    if (isInterrupted) return {};
    obstacle = symptom.obstacle;
    if (symptom.kind == Symptom::Kind::Internal) return symptom.message;
    return symptom.isFailure() ? toString(symptom) : "";
  });
  if (!isInterrupted) passed_.insert(std::move(key));
  return obstacle;
}

}  // namespace gpucg::tools
