#pragma once

#include <set>
#include <string>
#include <string_view>

#include "ir/host_value.h"

namespace gpucg::sched {

class Names {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  /// `wanted`, with a number if it is taken.
  std::string fresh(const std::string& wanted);

 private:
  std::set<std::string> taken_;
};

/// Its letters and digits, with one underscore for each run of anything else between them.
std::string identifierFrom(std::string_view text);

/// A name that says what the value is, such as `D_x_S_shift`.
std::string symbolFor(const HostValue& value);

}  // namespace gpucg::sched
