#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/allocator.h"
#include "runtime/plan.h"
#include "runtime/program.h"
#include "runtime/tensor.h"

namespace gpucg::runtime {

/// One call of a valid program. It checks the inputs, does the arithmetic and takes the branches; a
/// subclass says what allocating and launching mean. Planning and running thus cannot disagree.
class Interpreter {
 public:
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  Interpreter(Interpreter&&) = delete;
  Interpreter& operator=(Interpreter&&) = delete;
  virtual ~Interpreter() = default;

  void interpret();

 protected:
  Interpreter(const Program& program, std::span<const TensorView> inputs);

  virtual void onInput(std::uint32_t buffer, Address address, std::size_t bytes) = 0;
  virtual void onAllocate(const BufferRequest& request) = 0;
  virtual void onRelease(std::uint32_t buffer) = 0;
  /// Only for a grid that is not empty.
  virtual void onLaunch(const LaunchSite& site, const LaunchInfo& info) = 0;

  const Program& program() const { return *program_; }
  std::int64_t valueOf(Slot slot) const { return slots_[slot]; }
  bool isInput(std::size_t buffer) const { return buffer < inputs_.size(); }

  /// Such as ` (B = 4, S = 100)`, to end a message with.
  std::string describeSizes() const;

 private:
  void checkSignature() const;
  void bind(const Symbol& symbol);
  /// Gives the place of the next instruction.
  std::size_t execute(std::size_t place);
  std::int64_t compute(const Instruction& instruction) const;
  void checkInput(const Layout& layout);
  void allocate(const Layout& layout);
  void launch(const LaunchSite& site);

  /// Reads a layout's slots into `sizes_` and `strides_`.
  void resolve(const Layout& layout);
  std::size_t bytesOf(std::uint32_t buffer) const;
  std::int64_t strideOf(std::uint32_t input, std::size_t dimension) const;

  [[noreturn]] void rejectInput(std::size_t input, std::string_view cause) const;
  [[noreturn]] void reject(std::string_view cause, Place place = {}) const;

  const Program* program_;
  std::span<const TensorView> inputs_;
  std::vector<std::int64_t> slots_;
  std::vector<std::int64_t> sizes_;
  std::vector<std::int64_t> strides_;
};

}  // namespace gpucg::runtime
