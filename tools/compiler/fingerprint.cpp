#include "tools/compiler/fingerprint.h"

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace gpucg::tools {
namespace {

/// Each struct is taken apart by a structured binding, so that a new member cannot be forgotten.
class Fingerprint {
 public:
  std::string of(const thread::Kernel& kernel) && {
    const auto& [name, threads, resident, cluster, canFail, mayRepeat, memories, scalars, maps,
                 registers, body] = kernel;
    addAll(threads, resident, cluster[0], cluster[1], cluster[2], canFail, mayRepeat, memories,
           scalars, maps, registers, body);
    return std::move(bytes_);
  }

 private:
  template <class... Parts>
  void addAll(const Parts&... parts) {
    (add(parts), ...);
  }

  template <class T>
    requires std::is_scalar_v<T>
  void add(T value) {
    const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
    bytes_.append(bytes.data(), bytes.size());
  }

  template <class T>
  void add(const std::optional<T>& value) {
    addAll(value.has_value(), value.value_or(T()));
  }

  template <class T>
  void add(const std::vector<T>& items) {
    add(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) add(item);
  }

  template <class T>
  void add(const SharedVector<T>& values) {
    add(static_cast<const std::vector<T>&>(values));
  }

  void add(const thread::Memory& memory) {
    const auto& [name, type, space, buffer, written, zeroed, byteOffset, elements, hasGaps] =
        memory;
    addAll(type, space, written, zeroed, byteOffset, elements, hasGaps);
  }

  void add(const thread::LaunchValue& value) {
    const auto& [scalar, constant] = value;
    addAll(scalar, constant);
  }

  void add(const thread::TensorMap& map) {
    const auto& [memory, offset, sizes, strides, box, swizzleBytes, roundsToTf32] = map;
    addAll(memory, offset, sizes, strides, box, swizzleBytes, roundsToTf32);
  }

  void add(const thread::SharedTile& tile) {
    const auto& [swizzleBytes, leadingBytes, strideBytes, transposed] = tile;
    addAll(swizzleBytes, leadingBytes, strideBytes, transposed);
  }

  void add(const thread::ScalarArgument& scalar) {
    const auto& [type, value, name] = scalar;
    add(type);
  }

  void add(const thread::Register& value) {
    const auto& [type, name] = value;
    add(type);
  }

  void add(const thread::Instruction& instruction) {
    const auto& [op, results, operands, mask, scalar, relaxed, combines, constant, memory, source,
                 matrix, tiles, immediate, text, body, otherwise] = instruction;
    addAll(op, results, operands, mask, scalar, relaxed, combines, constant.type(),
           constant.integer(), memory, source, matrix, tiles, immediate, body, otherwise);
  }

  std::string bytes_;
};

}  // namespace

std::string fingerprintOf(const thread::Kernel& kernel) { return Fingerprint().of(kernel); }

}  // namespace gpucg::tools
