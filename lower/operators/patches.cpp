#include "lower/operators/patches.h"

#include <ranges>
#include <vector>

#include "ir/index/simplify.h"
#include "ir/ranges.h"

namespace gpucg::lower {
namespace {

/// The load that is all of the tensor's nest, if it is a view.
const loop::Node* loadOf(const loop::Nest* nest) {
  if (nest == nullptr || nest->update || nest->nodes.size() != 1) return nullptr;
  return nest->nodes[0].kind == loop::NodeKind::Load ? nest->nodes.data() : nullptr;
}

struct Address {
  BufferId buffer;
  Subscripts at;

  bool operator==(const Address&) const = default;
};

Address throughViews(const ModuleBuilder& module, Address address, const Facts& facts) {
  for (;;) {
    for (Index& subscript : address.at) subscript = simplify(subscript, facts);
    const loop::Nest* nest = module.nestOf(module.tensorOf(address.buffer));
    const loop::Node* load = loadOf(nest);
    if (load == nullptr) return address;
    VariableMap axes;
    for (std::size_t i = 0; i < nest->axes.size(); ++i) axes[nest->axes[i].name] = address.at[i];
    address = {load->buffer,
               mapped(load->indices, [&](const Index& i) { return substitute(i, axes); })};
  }
}

struct History {
  Tensor origin;
  std::vector<const loop::Nest*> updates;  ///< The last comes first.
};

History historyOf(const ModuleBuilder& module, const Tensor& tensor) {
  History history{.origin = tensor};
  while (!module.isUpdatedInPlace(history.origin)) {
    const loop::Nest* nest = module.nestOf(history.origin);
    if (nest == nullptr || !nest->update) break;
    history.updates.push_back(nest);
    history.origin = module.tensorOf(nest->update->base);
  }
  return history;
}

bool isViewOf(const ModuleBuilder& module, const Tensor& view, const Tensor& base,
              const Embedding& toBase) {
  const loop::Nest ranges{.axes = module.makeAxes('i', view.sizes)};
  const Facts facts = factsOf(ranges, module.facts());
  const Subscripts at = variablesOf(ranges.axes);
  return throughViews(module, {view.buffer, at}, facts) ==
         throughViews(module, {base.buffer, toBase(at)}, facts);
}

}  // namespace

bool showsUpdatedInPlace(const Site& site, const Tensor& tensor) {
  const ModuleBuilder& module = site.module();
  for (Tensor shown = tensor;;) {
    shown = historyOf(module, shown).origin;
    if (module.isUpdatedInPlace(shown)) return true;
    const loop::Node* load = loadOf(module.nestOf(shown));
    if (load == nullptr) return false;
    shown = module.tensorOf(load->buffer);
  }
}

std::optional<Tensor> patched(const Site& site, const Tensor& base, const Tensor& part,
                              const Embedding& toBase) {
  ModuleBuilder& module = site.module();
  const History history = historyOf(module, part);
  if (!isViewOf(module, history.origin, base, toBase)) return std::nullopt;
  Tensor result = base;
  for (const loop::Nest* update : std::views::reverse(history.updates)) {
    loop::Nest moved = *update;
    const Facts facts = factsOf(moved, module.facts());
    Subscripts& at = moved.stores.front().subscripts;
    at = mapped(toBase(at), [&](const Index& subscript) { return simplify(subscript, facts); });
    if (moved.update) moved.update->base = result.buffer;
    result = module.addNest(std::move(moved), site.name());
  }
  return result;
}

Tensor rearranged(const Site& site, const Tensor& x, const Shape& shape, const Embedding& toSource,
                  const Embedding& toResult) {
  const ModuleBuilder& module = site.module();
  const History history = historyOf(module, x);
  const loop::Node* load = loadOf(module.nestOf(history.origin));
  if (!history.updates.empty() && load != nullptr) {
    const Tensor shown = module.tensorOf(load->buffer);
    if (shown.sizes == shape && showsUpdatedInPlace(site, shown)) {
      if (const auto result = patched(site, shown, x, toResult)) return *result;
    }
  }
  return site.view(x, shape, toSource);
}

}  // namespace gpucg::lower
