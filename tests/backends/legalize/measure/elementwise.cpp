#include "measure/elementwise.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/legalize/legalize.h"
#include "ir/thread/builder.h"

namespace gpucg::measure {
namespace {

using thread::Value;
using thread::Values;

constexpr int kThreads = 128;

std::int64_t bitsOf(const Number& number) {
  if (isHalf(number.type())) return halfBits(number.type(), number.real());
  if (number.type() != Type::F32) return number.integer();
  return std::bit_cast<std::int32_t>(static_cast<float>(number.real()));
}

Number numberOf(Type type, std::int64_t bits) {
  if (!isFloat(type)) return Number::ofInteger(type, bits);
  if (isHalf(type)) return Number::ofReal(type, halfValue(type, static_cast<std::uint16_t>(bits)));
  if (type == Type::F64) return Number::ofReal(type, std::bit_cast<double>(bits));
  return Number::ofReal(type, std::bit_cast<float>(static_cast<std::int32_t>(bits)));
}

class DeviceColumn {
 public:
  DeviceColumn(runtime::Device& device, Type type, std::size_t rows)
      : device_(device),
        type_(type),
        bytes_(rows * byteSize(type)),
        address_(device.allocate(bytes_.size())) {}
  DeviceColumn(const DeviceColumn&) = delete;
  DeviceColumn& operator=(const DeviceColumn&) = delete;
  DeviceColumn(DeviceColumn&&) = delete;
  DeviceColumn& operator=(DeviceColumn&&) = delete;
  ~DeviceColumn() { device_.release(address_); }

  runtime::Address address() const { return address_; }

  void write(const Column& column) {
    for (std::size_t row = 0; row < column.size(); ++row) {
      const std::int64_t bits = bitsOf(column[row]);
      std::memcpy(&bytes_[row * byteSize(type_)], &bits, byteSize(type_));
    }
    device_.upload(address_, bytes_);
  }

  Column read(std::size_t rows) {
    device_.download(bytes_, address_);
    Column column(rows);
    for (std::size_t row = 0; row < rows; ++row) {
      std::int64_t bits = 0;
      std::memcpy(&bits, &bytes_[row * byteSize(type_)], byteSize(type_));
      column[row] = numberOf(type_, bits);
    }
    return column;
  }

 private:
  runtime::Device& device_;
  Type type_;
  std::vector<std::byte> bytes_;
  runtime::Address address_;
};

thread::Kernel kernelOf(const Operation& operation, const Columns& operands,
                        const std::optional<Number>& constant, int width, std::size_t rows) {
  thread::Builder builder({.name = "elementwise", .threads = kThreads});
  const Value offset = (builder.blockId() * kThreads + builder.threadId()) * width;
  const Value mask = offset < rows;
  std::vector<Values> loaded;
  for (const Column& column : operands) {
    const Type type = column.front().type();
    const thread::MemoryId input = builder.addMemory({.name = "input", .type = type});
    loaded.push_back(builder.load(input, offset, type, width, mask));
  }
  if (constant) loaded.emplace_back(width, builder.constant(*constant));
  Values results;
  for (int i = 0; i < width; ++i) {
    Values row;
    for (const Values& column : loaded) row.push_back(column[i]);
    results.push_back(builder.apply(operation.op, operation.result, row, operation.relaxed));
  }
  builder.store(builder.addMemory({.name = "output", .type = operation.result, .written = true}),
                offset, results, mask);
  return backends::legalize(std::move(builder).finish());
}

}  // namespace

Runner runnerOf(backends::Simulator& simulator) {
  return {.device = &simulator,
          .compile = [&](const thread::Kernel& kernel) { return simulator.add(kernel); }};
}

Column applyToRows(const Runner& runner, const Operation& operation, const Columns& operands,
                   const std::optional<Number>& constant) {
  runtime::Device& device = *runner.device;
  const int width = 16 / std::max(byteSize(operation.type), byteSize(operation.result));
  const std::size_t rows = operands.front().size();
  const std::size_t threads = (rows + width - 1) / width;

  std::vector<std::unique_ptr<DeviceColumn>> columns;
  std::vector<std::uint64_t> arguments;
  const auto addColumn = [&](Type type) {
    columns.push_back(std::make_unique<DeviceColumn>(device, type, threads * width));
    arguments.push_back(columns.back()->address());
  };
  for (const Column& column : operands) {
    addColumn(column.front().type());
    columns.back()->write(column);
  }
  addColumn(operation.result);

  const thread::Kernel kernel = kernelOf(operation, operands, constant, width, rows);
  const std::string code = runner.compile(kernel);
  device.launch({.kernel = device.load({.name = kernel.name, .code = code}),
                 .grid = {static_cast<std::uint32_t>((threads + kThreads - 1) / kThreads), 1, 1},
                 .threads = kThreads,
                 .arguments = arguments});
  return columns.back()->read(rows);
}

}  // namespace gpucg::measure
