#include "sched/emit/layout_emitter.h"

#include <algorithm>
#include <bit>
#include <map>

#include "ir/ranges.h"

namespace gpucg::sched {

using tile::Point;

std::optional<Value> linearMap(Value bits, std::span<const int> images) {
  // Bits that move by the same distance move together.
  std::map<int, int> masks;
  for (int from = 0; from < std::ssize(images); ++from) {
    for (auto rest = static_cast<unsigned>(images[from]); rest != 0; rest &= rest - 1) {
      masks[std::countr_zero(rest) - from] |= 1 << from;
    }
  }
  std::optional<Value> sum;
  for (const auto [distance, mask] : masks) {
    const Value picked = mask == (1 << images.size()) - 1 ? bits : bits & mask;
    const Value moved = distance < 0 ? picked >> -distance : picked << distance;
    sum = sum ? *sum ^ moved : moved;
  }
  return sum;
}

std::optional<Value> threadCoordinate(thread::Builder& builder, const tile::Layout& layout,
                                      tile::Along direction) {
  return linearMap(builder.threadId(), mapped(layout.threads, [&](Point point) {
                     return component(point, direction);
                   }));
}

int threadBitsOf(const tile::Layout& layout, tile::Along direction) {
  int bits = 0;
  for (std::size_t bit = 0; bit < layout.threads.size(); ++bit) {
    if (component(layout.threads[bit], direction) != 0) bits |= 1 << bit;
  }
  return bits;
}

Position positionIn(KernelWriter& writer, const tile::Body& body, int dimension,
                    const tile::Layout& layout, tile::Along direction, int firstRegister,
                    Value origin, bool mayLieOutside) {
  const Index& extent = body.dimensions[dimension].extent;
  const int lanes = dimension == body.vectorDimension ? body.lanes : 1;
  const int laneBits = std::countr_zero(static_cast<unsigned>(lanes));
  Value base = origin >> laneBits;
  if (const auto own = threadCoordinate(writer.builder(), layout, direction))
    base = base + cast(*own >> laneBits, origin.type());
  const Coordinate at{.base = base,
                      .shift = component(layout.ofRegister(firstRegister), direction) / lanes};
  const int edge = component(layout.extents(), direction) / lanes;
  if (!mayLieOutside && writer.guards().facts().knownDivisor(extent) % edge == 0) return {.at = at};
  return {
      .at = at,
      .isInside = at.as(writer.builder(), origin.type()) < writer.uniform(extent, origin.type())};
}

SharedView::SharedView(thread::Builder& builder, thread::MemoryId memory, tile::SharedLayout shared,
                       tile::Layout layout)
    : builder_(&builder), memory_(memory), shared_(std::move(shared)), layout_(std::move(layout)) {
  const std::vector<int> images =
      mapped(layout_.threads, [&](Point point) { return shared_.offsetOf(point); });
  own_ = linearMap(builder.threadId(), images).value();
  for (const int image : images) ownBits_ |= image;
}

SharedView SharedView::movedBy(Value elements) const {
  SharedView view = *this;
  view.moved_ = elements;
  return view;
}

SharedView SharedView::movedDown(Value rows) const {
  SharedView view = *this;
  std::vector<int> images = shared_.rows;
  std::fill_n(images.begin(), std::countr_zero(static_cast<unsigned>(layout_.extents().row)), 0);
  if (const auto offset = linearMap(rows, images)) view.own_ = own_ ^ *offset;
  for (const int image : images) view.ownBits_ |= image;
  return view;
}

Value SharedView::offset(Point within) const {
  // Bits that the thread's own part never has can be added, which an address does for free.
  const int constant = shared_.offsetOf(within);
  const Value flipped = own_ ^ (constant & ownBits_);
  return (moved_ ? flipped + *moved_ : flipped) + (constant & ~ownBits_);
}

std::vector<std::vector<int>> SharedView::vectors() const {
  const int widest = tile::kWidestAccessBytes / byteSize(builder_->kernel().memories[memory_].type);
  std::vector<int> members = {0};
  int used = 0;
  while (std::ssize(members) < widest && shared_.keepsRuns(2 * static_cast<int>(members.size()))) {
    const auto next = std::ranges::find_if(layout_.registers, [&](Point point) {
      return shared_.offsetOf(point) == std::ssize(members);
    });
    if (next == layout_.registers.end()) break;
    const int bit = 1 << (next - layout_.registers.begin());
    extend(members, mapped(members, [&](int member) { return member | bit; }));
    used |= bit;
  }
  std::vector<std::vector<int>> groups;
  for (int first = 0; first < layout_.registerCount(); ++first) {
    if ((first & used) == 0)
      groups.push_back(mapped(members, [&](int member) { return first | member; }));
  }
  return groups;
}

Values SharedView::load(Point origin) const {
  const Type type = builder_->kernel().memories[memory_].type;
  Values registers(layout_.registerCount());
  for (const std::vector<int>& group : vectors()) {
    const Values loaded = builder_->load(memory_, offset(origin ^ layout_.ofRegister(group[0])),
                                         type, static_cast<int>(group.size()));
    for (std::size_t i = 0; i < group.size(); ++i) registers[group[i]] = loaded[i];
  }
  return registers;
}

Values SharedView::loadWords(Point origin) const {
  const int perWord = byteSize(Type::I32) / byteSize(builder_->kernel().memories[memory_].type);
  if (perWord <= 1) return load(origin);
  Values words;
  for (const std::vector<int>& group : vectors()) {
    const int count = static_cast<int>(group.size());
    ensure(count >= perWord && group.back() - group.front() == count - 1,
           "a fragment's words do not lie in memory");
    extend(words, builder_->load(memory_, offset(origin ^ layout_.ofRegister(group[0])), Type::I32,
                                 count / perWord));
  }
  return words;
}

void SharedView::store(std::span<const Value> registers, Point origin) const {
  for (const std::vector<int>& group : vectors()) {
    builder_->store(memory_, offset(origin ^ layout_.ofRegister(group[0])),
                    mapped(group, [&](int number) { return registers[number]; }));
  }
}

}  // namespace gpucg::sched
