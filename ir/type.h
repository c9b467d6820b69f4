#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpucg {

/// An element type. In memory a `Bool` is one byte, 0 or 1.
enum class Type : std::uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

inline constexpr std::array kAllTypes = {Type::Bool, Type::U8,  Type::I8,   Type::I16, Type::I32,
                                         Type::I64,  Type::F16, Type::BF16, Type::F32, Type::F64};

constexpr bool isFloat(Type type) { return type >= Type::F16; }
constexpr bool isInteger(Type type) { return type != Type::Bool && !isFloat(type); }
constexpr bool isHalf(Type type) { return type == Type::F16 || type == Type::BF16; }

/// The type in which arithmetic on `type` is done.
constexpr Type computeType(Type type) { return isHalf(type) ? Type::F32 : type; }

constexpr int byteSize(Type type) {
  constexpr std::array kSizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<std::size_t>(type)];
}

std::string_view nameOf(Type type);
std::optional<Type> typeNamed(std::string_view name);

}  // namespace gpucg
