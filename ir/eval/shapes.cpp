#include "ir/eval/shapes.h"

#include <algorithm>
#include <new>

#include <fmt/format.h>

#include "ir/eval/host.h"

namespace gpucg::eval {
namespace {

std::int64_t bytesOf(Type type, Shape shape) {
  shape.push_back(byteSize(type));
  return countOf(shape);
}

}  // namespace

Shape shapeOf(std::span<const Index> extents, const SizeValues& sizes) {
  Shape shape;
  for (const Index& extent : extents) {
    shape.push_back(gpucg::evaluate(extent, sizes));
    if (shape.back() < 0) badInput({}, "the size {} is {}", toString(extent), shape.back());
  }
  return shape;
}

std::int64_t countOf(std::span<const std::int64_t> shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) {
      badInput({}, "a tensor of shape [{}] is too large", fmt::join(shape, ", "));
    }
  }
  return count;
}

void checkArguments(const loop::Module& module, const SizeValues& sizes,
                    std::span<const HostTensor> inputs) {
  for (const ScalarInput& scalar : module.scalars) {
    if (!sizes.contains(scalar.symbol)) badInput(scalar.location, "{} has no value", scalar.symbol);
  }
  SizeValues symbols = sizes;
  runPreamble(module, symbols);
  const auto wanted = std::ranges::count(module.buffers, BufferRole::Input, &Buffer::role);
  if (std::ssize(inputs) != wanted) {
    badInput({}, "{} takes {} inputs, but got {}", module.name, wanted, inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) checkFit(module.buffers[i], symbols, inputs[i]);
}

void checkFit(const Buffer& buffer, const SizeValues& sizes, const HostTensor& tensor) {
  const Shape shape = shapeOf(buffer.sizes, sizes);
  if (tensor.type != buffer.type || tensor.sizes != shape) {
    badInput(buffer.location, "{} must be {}[{}], but is {}[{}]", buffer.name, nameOf(buffer.type),
             fmt::join(shape, ", "), nameOf(tensor.type), fmt::join(tensor.sizes, ", "));
  }
  if (const std::int64_t bytes = bytesOf(buffer.type, shape); std::ssize(tensor.bytes) != bytes) {
    badInput(buffer.location, "{} must have {} bytes, but has {}", buffer.name, bytes,
             tensor.bytes.size());
  }
}

HostTensor tensorFor(const Buffer& buffer, const SizeValues& sizes) {
  HostTensor tensor = {.type = buffer.type, .sizes = shapeOf(buffer.sizes, sizes)};
  const std::int64_t bytes = bytesOf(tensor.type, tensor.sizes);
  try {
    tensor.bytes.resize(bytes);
  } catch (const std::bad_alloc&) {
    badInput(buffer.location, "{} needs {} bytes, which is more than this host has", buffer.name,
             bytes);
  }
  return tensor;
}

}  // namespace gpucg::eval
