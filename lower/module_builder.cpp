#include "lower/module_builder.h"

#include <algorithm>

#include "ir/index/simplify.h"

namespace gpucg::lower {

ModuleBuilder::ModuleBuilder(std::string name, std::set<std::string> userNames)
    : module_{.name = std::move(name)}, userNames_(std::move(userNames)) {}

const std::string& ModuleBuilder::nameOf(const Tensor& tensor) const {
  return module_.buffers[tensor.buffer].name;
}

void ModuleBuilder::require(Requirement requirement) {
  std::vector<Condition> open;
  for (const Condition& condition : requirement.anyOf) {
    const std::optional<bool> truth = facts_.decide(condition);
    if (truth == true) return;
    if (!truth && std::ranges::count(open, condition) == 0) open.push_back(condition);
  }
  if (open.empty()) badInput(requirement.location, "{}", requirement.message);
  if (std::ranges::count(module_.requirements, open, &Requirement::anyOf) > 0) return;
  if (open.size() == 1) {
    facts_.assume(open.front());
    module_.assumptions.push_back(open.front());
  }
  requirement.anyOf = std::move(open);
  module_.requirements.push_back(std::move(requirement));
}

int ModuleBuilder::addFailure(const Failure& failure) {
  std::vector<Failure>& failures = module_.failures;
  const auto found = std::ranges::find_if(failures, [&](const Failure& other) {
    return other.location == failure.location && other.message == failure.message;
  });
  const auto place = static_cast<int>(found - failures.begin());
  if (found == failures.end()) failures.push_back(failure);
  return place;
}

std::vector<loop::Axis> ModuleBuilder::makeAxes(char letter, const Shape& extents) const {
  std::vector<loop::Axis> axes;
  for (const Index& extent : extents) {
    std::string name = fmt::format("{}{}", letter, axes.size());
    while (userNames_.contains(name)) name += '_';
    axes.push_back({.name = std::move(name), .extent = simplify(extent, facts_)});
  }
  return axes;
}

std::string ModuleBuilder::freshName(std::string_view role) {
  const std::string base = fmt::format("{}_{}", stem_, role);
  for (int& suffix = lastSuffix_[base];;) {
    std::string name = ++suffix == 1 ? base : fmt::format("{}{}", base, suffix);
    if (!userNames_.contains(name) && generatedNames_.insert(name).second) return name;
  }
}

Tensor ModuleBuilder::tensorOf(BufferId id) const {
  const Buffer& buffer = module_.buffers[id];
  return {.buffer = id, .type = buffer.type, .sizes = buffer.sizes};
}

Tensor ModuleBuilder::addInput(Buffer buffer) {
  buffer.role = BufferRole::Input;
  module_.buffers.push_back(std::move(buffer));
  return tensorOf(static_cast<BufferId>(module_.buffers.size()) - 1);
}

Tensor ModuleBuilder::addNest(loop::Nest nest, std::string_view role) {
  const auto id = static_cast<BufferId>(module_.buffers.size());
  loop::Store& store = nest.stores.front();
  store.buffer = id;
  store.subscripts = variablesOf(nest.axes);
  const Shape sizes = extentsOf(nest.axes);
  module_.buffers.push_back({.name = freshName(role),
                             .type = nest.nodes[store.value].type,
                             .sizes = sizes,
                             .strides = contiguousStrides(sizes),
                             .location = nest.location});
  module_.nests.push_back(std::move(nest));
  return tensorOf(id);
}

std::optional<Tensor> ModuleBuilder::copiedBy(const loop::Nest& nest) const {
  const loop::Node& node = nest.nodes.front();
  if (nest.nodes.size() != 1 || node.kind != loop::NodeKind::Load) return std::nullopt;
  if (module_.buffers[node.buffer].sizes != extentsOf(nest.axes)) return std::nullopt;
  for (std::size_t i = 0; i < nest.axes.size(); ++i) {
    const loop::Axis& axis = nest.axes[i];
    if (axis.extent != 1 && node.indices[i] != axis.variable()) return std::nullopt;
  }
  return tensorOf(node.buffer);
}

void ModuleBuilder::offerName(const Tensor& tensor, const std::string& name, Location where) {
  Buffer& buffer = module_.buffers[tensor.buffer];
  if (!generatedNames_.contains(buffer.name)) return;
  buffer.name = name;
  buffer.location = where;
}

void ModuleBuilder::addOutput(const Tensor& tensor) {
  module_.buffers[tensor.buffer].role = BufferRole::Output;
  module_.outputs.push_back(tensor.buffer);
}

loop::Module ModuleBuilder::finish() && {
  std::vector<bool> needed(module_.buffers.size());
  for (std::size_t id = 0; id < needed.size(); ++id) {
    needed[id] = module_.buffers[id].role != BufferRole::Temporary;
  }
  for (std::size_t i = module_.nests.size(); i-- > 0;) {
    const loop::Nest& nest = module_.nests[i];
    if (!needed[nest.stores.front().buffer]) continue;
    for (const loop::Node& node : nest.nodes) {
      if (node.kind == loop::NodeKind::Load) needed[node.buffer] = true;
    }
  }
  std::erase_if(module_.nests,
                [&](const loop::Nest& nest) { return !needed[nest.stores.front().buffer]; });

  std::vector<BufferId> renamed;
  std::vector<Buffer> kept;
  for (std::size_t id = 0; id < needed.size(); ++id) {
    renamed.push_back(static_cast<BufferId>(kept.size()));
    if (needed[id]) kept.push_back(std::move(module_.buffers[id]));
  }
  module_.buffers = std::move(kept);
  for (BufferId& output : module_.outputs) output = renamed[output];
  for (loop::Nest& nest : module_.nests) {
    nest.stores.front().buffer = renamed[nest.stores.front().buffer];
    for (loop::Node& node : nest.nodes) {
      if (node.kind == loop::NodeKind::Load) node.buffer = renamed[node.buffer];
    }
  }
  return std::move(module_);
}

}  // namespace gpucg::lower
