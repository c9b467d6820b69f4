#include "ir/eval/estimate.h"

#include <cstring>

namespace gpucg::eval {
namespace {

template <class T>
T read(const HostTensor& tensor, std::int64_t element) {
  T value{};
  std::memcpy(&value, &tensor.bytes[element * sizeof(T)], sizeof(T));
  return value;
}

template <class T>
void write(HostTensor& tensor, std::int64_t element, T value) {
  std::memcpy(&tensor.bytes[element * sizeof(T)], &value, sizeof(T));
}

}  // namespace

IntegerEstimate IntegerEstimate::anything(Type type, std::int64_t value) {
  if (type == Type::Bool) return {value, 0, 1};
  if (type == Type::U8) return {value, 0, std::numeric_limits<std::uint8_t>::max()};
  const std::int64_t most = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * byteSize(type));
  return {value, -most - 1, most};
}

Estimate exactly(const Number& number) {
  if (isFloat(number.type())) return RealEstimate::exactly(number.real());
  return IntegerEstimate::exactly(number.integer());
}

Estimate anything(Type type) {
  if (isFloat(type)) return RealEstimate::anything(0);
  return IntegerEstimate::anything(type, 0);
}

Estimate either(Type type, Estimate a, const Estimate& b) {
  if (isFloat(type)) {
    a.real.include(b.real);
  } else {
    a.integer.include(b.integer);
  }
  return a;
}

Estimate readElement(const HostTensor& tensor, std::int64_t element) {
  switch (tensor.type) {
    case Type::Bool:
    case Type::U8:
      return IntegerEstimate::exactly(read<std::uint8_t>(tensor, element));
    case Type::I8:
      return IntegerEstimate::exactly(read<std::int8_t>(tensor, element));
    case Type::I16:
      return IntegerEstimate::exactly(read<std::int16_t>(tensor, element));
    case Type::I32:
      return IntegerEstimate::exactly(read<std::int32_t>(tensor, element));
    case Type::I64:
      return IntegerEstimate::exactly(read<std::int64_t>(tensor, element));
    case Type::F32:
      return RealEstimate::exactly(read<float>(tensor, element));
    case Type::F64:
      return RealEstimate::exactly(read<double>(tensor, element));
    default:
      return RealEstimate::exactly(halfValue(tensor.type, read<std::uint16_t>(tensor, element)));
  }
}

void writeElement(HostTensor& tensor, std::int64_t element, const Estimate& estimate) {
  if (isHalf(tensor.type)) {
    write(tensor, element, halfBits(tensor.type, estimate.real.value));
  } else if (tensor.type == Type::F32) {
    write(tensor, element, static_cast<float>(estimate.real.value));
  } else if (tensor.type == Type::F64) {
    write(tensor, element, estimate.real.value);
  } else {
    const std::size_t size = byteSize(tensor.type);
    std::memcpy(&tensor.bytes[element * size], &estimate.integer.value, size);
  }
}

}  // namespace gpucg::eval
