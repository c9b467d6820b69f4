#include "lower/module_builder.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "ir/hash.h"
#include "ir/index/simplify.h"
#include "ir/ranges.h"
#include "lower/dead_code.h"

namespace gpucg::lower {
namespace {

/// The sizes of what a nest stores, whose subscripts are its axes in some order.
Shape storedSizes(const loop::Nest& nest) {
  return mapped(nest.stores.front().subscripts, [&](const Index& subscript) {
    const std::string& name = subscript.terms().front().factors.front().name();
    const auto axis = std::ranges::find(nest.axes, name, &loop::Axis::name);
    return axis != nest.axes.end() ? axis->extent : nest.reduced.front().extent;
  });
}

std::string keyOf(const Formula& formula) {
  return fmt::format("{} {} {} {}", infoOf(formula.op).name, nameOf(formula.operandType),
                     nameOf(formula.type), toString(formula.operands));
}

}  // namespace

ModuleBuilder::ModuleBuilder(std::string name, std::unordered_set<std::string> userNames,
                             Options options)
    : options_(options), scopes_(1), userNames_(std::move(userNames)) {
  module_.name = std::move(name);
}

ModuleBuilder::Moment ModuleBuilder::momentOf(const Index& index) const {
  Moment latest;
  if (moments_.empty()) return latest;
  forEachAtom(index, [&](const Atom& atom) {
    const auto found = atom.kind() == AtomKind::Size ? moments_.find(atom.name()) : moments_.end();
    if (found != moments_.end()) latest = std::max(latest, found->second);
  });
  return latest;
}

loop::Preamble& ModuleBuilder::preambleAt(Moment moment) {
  loop::Block& block = scopes_[moment.depth].block;
  if (moment.controls == 0) return block;
  return std::get<loop::Fetch>(block.controls[moment.controls - 1].kind).then;
}

void ModuleBuilder::require(Requirement requirement) {
  std::vector<Condition> open;
  Moment moment{.depth = depth()};
  for (const Condition& condition : requirement.anyOf) {
    const std::optional<bool> truth = facts().decide(condition);
    if (truth == true) return;
    if (truth) continue;
    addOnce(open, condition);
    moment = std::max(moment, momentOf(condition.value));
  }
  if (open.empty()) badInput(requirement.location, "{}", requirement.message);
  std::vector<Requirement>& requirements = preambleAt(moment).requirements;
  if (std::ranges::count(requirements, open, &Requirement::anyOf) > 0) return;
  if (open.size() == 1) {
    know(open.front());
    if (moment == Moment()) module_.assumptions.push_back(open.front());
  }
  requirement.anyOf = std::move(open);
  requirements.push_back(std::move(requirement));
}

int ModuleBuilder::addFailure(const Failure& failure) {
  const auto [entry, isNew] = failures_.try_emplace(
      fmt::format("{}:{}:{}", failure.location.line, failure.location.column, failure.message),
      static_cast<int>(module_.failures.size()));
  if (isNew) module_.failures.push_back(failure);
  return entry->second;
}

std::string ModuleBuilder::beginStatement(std::string result) {
  return std::exchange(stem_, std::move(result));
}

std::vector<loop::Axis> ModuleBuilder::makeAxes(char letter, const Shape& extents) const {
  std::vector<loop::Axis> axes;
  for (const Index& extent : extents) {
    std::string name = letter + std::to_string(axes.size());
    while (userNames_.contains(name)) name += '_';
    axes.push_back({.name = std::move(name), .extent = simplify(extent, facts())});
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

std::size_t ModuleBuilder::ShapeHash::operator()(const Shape& shape) const {
  std::size_t hash = 0;
  for (const Index& size : shape) hash = mixHash(hash, size.hash());
  return hash;
}

const Shape& ModuleBuilder::rowMajorStrides(const Shape& sizes) {
  if (const auto found = strides_.find(sizes); found != strides_.end()) return found->second;
  // A count of elements that overflows is reported here, where the statement is known.
  std::ignore = product(sizes);
  return strides_.emplace(sizes, contiguousStrides(sizes)).first->second;
}

Tensor ModuleBuilder::addBuffer(Buffer buffer, Origin origin) {
  module_.buffers.push_back(std::move(buffer));
  origins_.push_back(origin);
  return tensorOf(static_cast<BufferId>(module_.buffers.size()) - 1);
}

Tensor ModuleBuilder::addTemporary(Type type, const Shape& sizes, std::string_view role,
                                   Location where, Origin origin) {
  return addBuffer({.name = freshName(role),
                    .type = type,
                    .sizes = sizes,
                    .strides = rowMajorStrides(sizes),
                    .location = where},
                   origin);
}

Tensor ModuleBuilder::addInput(Buffer buffer, bool isUpdated) {
  buffer.role = BufferRole::Input;
  std::ignore = product(buffer.sizes);
  return addBuffer(std::move(buffer), {.isInPlace = isUpdated});
}

Operand ModuleBuilder::addScalar(ScalarInput scalar, bool isSigned) {
  const Index symbol = isSigned ? Index::signedSize(scalar.symbol) : Index::size(scalar.symbol);
  if (!isSigned) {
    scopes_.front().block.requirements.push_back(
        {.anyOf = {lessEqual(0, symbol)},
         .message =
             fmt::format("{} is a size or a stride, so it must not be negative", scalar.symbol),
         .location = scalar.location});
  }
  const Type type = scalar.type;
  if (type == Type::Bool) scalar.type = Type::I64;
  module_.scalars.push_back(std::move(scalar));
  return hostNumber(symbol, type);
}

Tensor ModuleBuilder::addNest(loop::Nest nest, std::string_view role) {
  loop::Nest& kept = scopes_.back().nests.emplace_back(std::move(nest));
  loop::Store& store = kept.stores.front();
  store.buffer = static_cast<BufferId>(module_.buffers.size());
  if (!kept.update && store.subscripts.empty()) store.subscripts = variablesOf(kept.axes);
  const Shape sizes = kept.update ? module_.buffers[kept.update->base].sizes : storedSizes(kept);
  const bool isInPlace = kept.update && origins_[kept.update->base].isInPlace;
  return addTemporary(kept.nodes[store.value].type, sizes, role, kept.location,
                      {.nest = &kept, .depth = depth(), .isInPlace = isInPlace});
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

Index ModuleBuilder::addFormula(Formula formula) {
  const auto [entry, isNew] = formulas_.try_emplace(keyOf(formula));
  if (!isNew) return entry->second;
  // A formula can fail, so it stays in the block that needs it.
  Moment moment{.depth = depth()};
  for (const Index& operand : formula.operands) moment = std::max(moment, momentOf(operand));
  formula.symbol = freshName(infoOf(formula.op).name);
  moments_[formula.symbol] = moment;
  entry->second = Index::signedSize(formula.symbol);
  preambleAt(moment).formulas.push_back(std::move(formula));
  return entry->second;
}

Index ModuleBuilder::addFetch(const Tensor& source, bool isSigned, Location where) {
  const std::string symbol = freshName(isSigned ? "value" : "count");
  addControl({.kind = loop::Fetch{.source = source.buffer, .symbol = symbol}, .location = where});
  moments_[symbol] = {.depth = depth(), .controls = scopes_.back().block.controls.size()};
  return isSigned ? Index::signedSize(symbol) : Index::size(symbol);
}

void ModuleBuilder::openBlock() { scopes_.push_back({.facts = facts()}); }

Index ModuleBuilder::addCounter() {
  const std::string symbol = freshName("round");
  moments_[symbol] = {.depth = depth()};
  return Index::size(symbol);
}

bool ModuleBuilder::outlivesBlock(const Index& index) const {
  return momentOf(index).depth < depth();
}

bool ModuleBuilder::isStoredInBlock(const Tensor& tensor) const {
  return nestOf(tensor) != nullptr && origins_[tensor.buffer].depth == depth();
}

loop::Block ModuleBuilder::closeBlock() {
  Scope& scope = scopes_.back();
  loop::Block block = std::move(scope.block);
  for (const loop::Nest& nest : scope.nests) origins_[nest.stores.front().buffer].nest = nullptr;
  std::ranges::move(scope.nests, std::back_inserter(block.nests));
  std::erase_if(formulas_, [&](const auto& entry) { return !outlivesBlock(entry.second); });
  scopes_.pop_back();
  return block;
}

Tensor ModuleBuilder::addReceiver(Type type, const Shape& sizes, bool isCarried, Location where) {
  return addTemporary(type, sizes, isCarried ? "carried" : "picked", where,
                      {.isInPlace = isCarried});
}

void ModuleBuilder::addControl(loop::Control control) {
  control.place = scopes_.back().nests.size();
  scopes_.back().block.controls.push_back(std::move(control));
}

void ModuleBuilder::offerName(const Tensor& tensor, const std::string& name, Location where) {
  Buffer& buffer = module_.buffers[tensor.buffer];
  if (!generatedNames_.contains(buffer.name)) return;
  buffer.name = name;
  buffer.location = where;
}

void ModuleBuilder::withdrawName(const Tensor& tensor, const std::string& name) {
  Buffer& buffer = module_.buffers[tensor.buffer];
  if (buffer.name == name) buffer.name = freshName("value");
}

bool ModuleBuilder::isUnclaimed(const Tensor& tensor) const {
  return module_.buffers[tensor.buffer].role == BufferRole::Temporary &&
         !origins_[tensor.buffer].updatesInput;
}

void ModuleBuilder::addOutput(const Tensor& tensor, std::string name, Shape strides) {
  Buffer& buffer = module_.buffers[tensor.buffer];
  buffer.name = std::move(name);
  buffer.role = BufferRole::Output;
  buffer.strides = std::move(strides);
  module_.outputs.push_back(tensor.buffer);
}

void ModuleBuilder::addMutation(const Tensor& input, const Tensor& value) {
  origins_[value.buffer].updatesInput = true;
  module_.mutations.push_back({.input = input.buffer, .value = value.buffer});
}

loop::Module ModuleBuilder::finish() && {
  static_cast<loop::Block&>(module_) = closeBlock();
  removeDeadCode(module_);
  return std::move(module_);
}

}  // namespace gpucg::lower
