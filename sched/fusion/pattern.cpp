#include "sched/fusion/pattern.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ir/hash.h"
#include "ir/index/simplify.h"
#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "ir/tile/layout.h"
#include "sched/analysis/accesses.h"
#include "sched/fusion/axis_maps.h"
#include "sched/plan/machine.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::Node;
using loop::NodeKind;

/// The symbol for the elements of a streaming pattern.
constexpr auto kCount = "n";

/// Rewrites a pattern over one position that counts through its elements.
class Streamer {
 public:
  Streamer(const Nest& nest, Family family, const Context& context)
      : family_(std::move(family)),
        dependence_(nest),
        count_(loop::volumeOf(dependence_.axes())),
        facts_(context.facts) {
    facts_.addRange(position(), count_);
    unflatten(position(), inMemoryOrder(dependence_, ~loop::AxisSet{0}, accessesOf(nest, context)),
              axes_);
    symbols()[kCount] = count_;
  }

  /// Nothing if some index needs the axes apart.
  std::optional<Family> run() && {
    auto& [nest, buffers, addresses] = family_.pattern;
    for (loop::Store& store : nest.stores) {
      store.isInner = (dependence_.of(store) & dependence_.reduced()) != 0;
      store.subscripts = {streamed(buffers[store.buffer].offsetOf(store.subscripts), false)};
    }
    for (Node& node : nest.nodes) {
      const bool isLoad = node.kind == NodeKind::Load;
      if (isLoad) node.indices = {buffers[node.buffer].offsetOf(node.indices)};
      for (Index& index : node.indices) index = streamed(index, !isLoad);
    }
    if (!streams_) return std::nullopt;
    // An offset has no use for a loaded subscript whose stride is 0.
    loop::removeDeadNodes(nest);
    for (Buffer& buffer : buffers) {
      buffer.sizes = {symbolFor(simplify(buffer.span(), facts_), false)};
      buffer.strides = {1};
    }
    const std::vector<loop::Axis> only = {{.name = "i", .extent = Index::size(kCount)}};
    nest.axes.clear();
    (nest.reduced.empty() ? nest.axes : nest.reduced) = only;
    return std::move(family_);
  }

 private:
  static Index position() { return Index::variable("i"); }
  std::map<std::string, Index>& symbols() { return family_.members.front().symbols; }

  Index symbolFor(const Index& value, bool isSigned) {
    if (value == 0 || value == 1) return value;
    if (value == count_) return Index::size(kCount);
    const std::string name = fmt::format("{}{}", kCount, symbols().size());
    symbols()[name] = value;
    return isSigned ? Index::signedSize(name) : Index::size(name);
  }

  Index streamed(const Index& index, bool isSigned) {
    const Index flat = simplify(substitute(index, axes_), facts_);
    const Index step = flat.isUniform() ? 0 : position();
    const Index start = flat - step;
    streams_ = streams_ && start.isUniform() && (isSigned || facts_.proves(lessEqual(0, start)));
    return step + symbolFor(start, isSigned);
  }

  Family family_;
  loop::Dependence dependence_;
  Index count_;
  Facts facts_;
  VariableMap axes_;
  bool streams_ = true;
};

bool hasSymbols(const Pattern& pattern) {
  std::vector<Index> indices = loop::extentsOf(loop::allAxesOf(pattern.nest));
  for (const Node& node : pattern.nest.nodes) extend(indices, node.indices);
  for (const Buffer& buffer : pattern.buffers) indices.push_back(buffer.span());
  return std::ranges::any_of(indices, [](const Index& i) { return contains(i, AtomKind::Size); });
}

/// With a symbol for the extent of its one axis, if that is only ever a whole subscript.
std::optional<Family> withAnyRows(Family family) {
  auto& [nest, buffers, addresses] = family.pattern;
  const auto isLong = [](const loop::Axis& axis) { return axis.extent != 1; };
  if (!has(nest, NodeKind::Reduce) || std::ranges::count_if(nest.axes, isLong) != 1 ||
      hasSymbols(family.pattern)) {
    return std::nullopt;
  }
  loop::Axis& rows = *std::ranges::find_if(nest.axes, isLong);
  const Index count = std::exchange(rows.extent, Index::size(kCount));
  bool fits = true;
  const auto visit = [&](std::span<const Index> indices, Buffer* buffer) {
    for (std::size_t d = 0; d < indices.size(); ++d) {
      if (!contains(indices[d], *rows.variable().asAtom())) continue;
      fits = fits && buffer != nullptr && indices[d] == rows.variable() &&
             (buffer->sizes[d] == count || buffer->sizes[d] == rows.extent);
      if (fits) buffer->sizes[d] = rows.extent;
    }
  };
  for (const Node& node : nest.nodes)
    visit(node.indices, node.kind == NodeKind::Load ? &buffers[node.buffer] : nullptr);
  for (const loop::Store& store : nest.stores) visit(store.subscripts, &buffers[store.buffer]);
  for (Buffer& buffer : buffers) {
    for (std::size_t d = 0; d < buffer.sizes.size(); ++d) {
      if (buffer.sizes[d] == 1) buffer.strides[d] = 0;
    }
  }
  for (Binding& member : family.members) member.symbols[kCount] = count;
  return fits ? std::optional(std::move(family)) : std::nullopt;
}

/// A value that is as large as the largest member's, and no more aligned than any member's.
std::int64_t hintFor(const std::string& symbol, const Family& family, const Hints& hints) {
  constexpr double kLargest = 1e18;
  constexpr std::int64_t kLowBits = tile::kWidestAccessBytes - 1;
  double largest = 0;
  double total = 0;
  std::int64_t lowBits = 0;
  for (const Binding& member : family.members) {
    const double value = std::clamp(hints(member.symbols.at(symbol)), 0.0, kLargest);
    largest = std::max(largest, value);
    total += value;
    lowBits |= static_cast<std::int64_t>(value) & kLowBits;
  }
  // The members of elementwise work fill the device together.
  if (symbol == kCount && family.pattern.nest.reduced.empty())
    largest = std::max(largest, std::min(total, kManyElements));
  return (static_cast<std::int64_t>(largest) & ~kLowBits) | lowBits;
}

}  // namespace

bool Pattern::operator==(const Pattern& other) const {
  const auto ofStore = [](const loop::Store& store) {
    return std::tie(store.buffer, store.subscripts, store.value, store.isInner);
  };
  const auto ofBuffer = [](const Buffer& buffer) {
    return std::tuple_cat(std::tie(buffer.type, buffer.sizes, buffer.strides),
                          std::tuple(buffer.role == BufferRole::Input));
  };
  const auto ofUpdate = [](const Nest& of) {
    const auto [base, guard, combines, mayCollide] = of.update.value_or(loop::Update());
    return std::tuple(of.update.has_value(), base, guard, combines, mayCollide);
  };
  return nest.axes == other.nest.axes && nest.reduced == other.nest.reduced &&
         nest.inner == other.nest.inner && nest.nodes == other.nest.nodes &&
         ofUpdate(nest) == ofUpdate(other.nest) &&
         std::ranges::equal(nest.stores, other.nest.stores, {}, ofStore, ofStore) &&
         std::ranges::equal(buffers, other.buffers, {}, ofBuffer, ofBuffer);
}

std::size_t Pattern::hash() const {
  std::size_t hash = loop::volumeOf(nest.axes).hash();
  for (const Node& node : nest.nodes) {
    hash = mixHash(mixHash(hash, static_cast<std::size_t>(node.op)), node.constant.hash());
    hash = mixHash(hash, node.failure);
    for (const Index& index : node.indices) hash = mixHash(hash, index.hash());
  }
  return hash;
}

void adopt(Nest& nest, Family& family, const Context& context) {
  std::vector<BufferId>& actual = family.members.front().buffers;
  const auto rename = [&](BufferId& buffer) {
    const auto place = std::ranges::find(actual, buffer) - actual.begin();
    if (place == std::ssize(actual)) {
      actual.push_back(buffer);
      family.pattern.buffers.push_back(context.buffers[buffer]);
      family.pattern.addresses.push_back(context.buffers[buffer].address());
    }
    buffer = static_cast<BufferId>(place);
  };
  for (Node& node : nest.nodes) {
    if (node.kind == NodeKind::Load) rename(node.buffer);
  }
  for (loop::Store& store : nest.stores) rename(store.buffer);
  if (nest.update) rename(nest.update->base);
}

Family exactFamilyOf(Nest nest, const Context& context) {
  Family family{.members = {Binding()}};
  adopt(nest, family, context);
  family.pattern.nest = std::move(nest);
  return family;
}

Family familyOf(const Nest& nest, const Context& context) {
  Family exact = exactFamilyOf(nest, context);
  // Any member's buffer may be an input, whose address must be guarded.
  for (Buffer& buffer : exact.pattern.buffers) buffer.role = BufferRole::Input;
  const bool isOneRun = nest.reduced.empty() || loop::volumeOf(nest.axes) == 1;
  const Index count = loop::volumeOf(loop::allAxesOf(nest));
  if (!isOneRun || count == 0 || count == 1) return exact;
  return Streamer(nest, exact, context).run().value_or(exact);
}

void uniteByRows(std::vector<Family>& families) {
  for (auto first = families.begin(); first != families.end(); ++first) {
    std::optional<Family> united = withAnyRows(*first);
    if (!united) continue;
    const auto joins = [&](const Family& family) {
      const std::optional<Family> other = withAnyRows(family);
      if (!other || other->pattern != united->pattern) return false;
      extend(united->members, other->members);
      return true;
    };
    const auto end = std::remove_if(first + 1, families.end(), joins);
    if (end == families.end()) continue;
    *first = std::move(*united);
    families.erase(end, families.end());
  }
}

Context contextOf(const Family& family, const Context& context) {
  Context own = context;
  own.buffers = family.pattern.buffers;
  if (family.members.front().symbols.empty()) return own;
  SizeValues hints;
  for (const auto& [symbol, value] : family.members.front().symbols)
    hints[symbol] = hintFor(symbol, family, context.hints);
  own.facts = {};
  own.hints = Hints(std::move(hints), own.buffers);
  return own;
}

Index bound(const Index& index, const Family& family, const Binding& member,
            const Context& context) {
  return substitute(index, [&](const Atom& leaf) -> std::optional<Index> {
    if (const auto found = member.symbols.find(leaf.name()); found != member.symbols.end())
      return found->second;
    const std::vector<Index>& addresses = family.pattern.addresses;
    const auto address = std::ranges::find(addresses, Index(leaf));
    if (address == addresses.end()) return std::nullopt;
    // What the program allocates is aligned to all that a kernel may ask.
    const Buffer& buffer = context.buffers[member.buffers[address - addresses.begin()]];
    return buffer.role == BufferRole::Input ? buffer.address() : 0;
  });
}

}  // namespace gpucg::sched
