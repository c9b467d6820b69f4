#include "ir/eval/evaluate.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/eval/evaluator.h"
#include "ir/eval/shapes.h"

namespace gpucg::eval {
namespace {

/// The outputs, and the tensors whose checks must run even where no output needs them.
std::vector<BufferId> targetsOf(const loop::Module& module) {
  std::vector<BufferId> targets;
  for (const loop::Nest& nest : module.nests) {
    const BufferId id = nest.stores.front().buffer;
    if (module.buffers[id].role == BufferRole::Output ||
        std::ranges::count(nest.nodes, loop::NodeKind::Check, &loop::Node::kind) > 0) {
      targets.push_back(id);
    }
  }
  return targets;
}

void fill(HostTensor& tensor, BufferId target, Evaluator& evaluator) {
  const std::int64_t count = countOf(tensor.sizes);
  for (std::int64_t first = 0; first < count; first += Evaluator::kBatch) {
    std::vector<std::int64_t> elements(std::min(Evaluator::kBatch, count - first));
    std::iota(elements.begin(), elements.end(), first);
    const std::vector<Estimate> results = evaluator.compute(target, elements);
    for (std::size_t i = 0; i < elements.size(); ++i) writeElement(tensor, elements[i], results[i]);
  }
}

}  // namespace

std::vector<HostTensor> evaluate(const loop::Module& module, const SizeValues& sizes,
                                 std::span<const HostTensor> inputs) {
  checkArguments(module, sizes, inputs);
  std::vector<Given> given(module.buffers.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) given[i].tensor = &inputs[i];
  const std::vector<BufferId> targets = targetsOf(module);
  Evaluator evaluator(module, sizes, given, targets, Doubt::Fails);

  std::map<BufferId, HostTensor> computed;
  for (const BufferId target : targets) {
    fill(computed[target] = tensorFor(module.buffers[target], sizes), target, evaluator);
  }
  std::vector<HostTensor> outputs;
  outputs.reserve(module.outputs.size());
  for (const BufferId output : module.outputs) outputs.push_back(std::move(computed.at(output)));
  return outputs;
}

}  // namespace gpucg::eval
