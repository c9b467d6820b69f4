#include "runtime/tensor.h"

#include <array>

namespace gpucg::runtime {
namespace {

struct TypeInfo {
  std::string_view name;
  int bytes;
};

constexpr std::array<TypeInfo, 10> kTypes = {{
    {"bool", 1},
    {"u8", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
}};

}  // namespace

bool isValid(ElementType type) { return static_cast<std::size_t>(type) < kTypes.size(); }

std::string_view nameOf(ElementType type) {
  return isValid(type) ? kTypes[static_cast<std::size_t>(type)].name : "an unknown type";
}

int byteSize(ElementType type) { return kTypes.at(static_cast<std::size_t>(type)).bytes; }

}  // namespace gpucg::runtime
