#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sched/context.h"

namespace gpucg::sched {

/// What a variant may ask of a call, beyond what is proved.
struct Latitude {
  /// The last three all allow guards on addresses, and differ in those on sizes.
  enum class Alignment : std::uint8_t { None, Addresses, AsHinted, AnySize };

  Alignment alignment = Alignment::None;
  bool narrowIndices = false;
  bool boundedRows = false;
};

inline constexpr Latitude kHintedLatitude = {
    .alignment = Latitude::Alignment::AsHinted, .narrowIndices = true, .boundedRows = true};

/// The conditions under which one variant of a kernel is right. A question whose answer is "yes"
/// may have added one.
class Guards {
 public:
  Guards(const Context& context, Latitude latitude);

  const Context& context() const { return *context_; }
  /// The same guards, for a context that differs only in its buffers.
  Guards within(const Context& context) const;
  /// The same guards, which will bound no more rows.
  Guards settled() const;
  const Latitude& latitude() const { return latitude_; }
  /// What is proved, and what is guarded.
  const Facts& facts() const { return facts_; }

  bool divisible(const Index& value, std::int64_t divisor);
  bool aligned(const Buffer& buffer);
  /// Whether 32 bits hold the value, with room for a tile and a constant offset beyond it.
  bool narrow(const Index& magnitude);
  /// Only the variant that may ask for nothing says no to what is open.
  bool positive(const Index& value);
  bool atMost(const Index& value, std::int64_t limit);
  /// Whether `atMost` would say yes.
  bool couldBeAtMost(const Index& value, std::int64_t limit) const;

  /// Guards the condition, whatever the latitude.
  void require(const Condition& condition);

  std::vector<Condition> conditions() const;
  bool mindsAddresses() const { return mindsAddresses_; }
  /// A guard that a size is a multiple, which the hinted sizes fail.
  std::optional<Condition> divisibilityAgainstHints() const;
  /// Whether every call that passes these passes `other`'s.
  bool implies(const Guards& other) const;

 private:
  void add(const Condition& condition);

  const Context* context_;
  Latitude latitude_;
  Facts facts_;
  std::vector<Condition> conditions_;
  std::vector<Index> narrow_;
  bool mindsAddresses_ = false;
};

}  // namespace gpucg::sched
