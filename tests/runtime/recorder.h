#pragma once

#include <cstring>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/text.h"

namespace gpucg::runtime {

/// A device and an allocator that only write down what they are asked. Buffer `i` is at `1024 * i`.
class Recorder final : public Device, public Allocator {
 public:
  static constexpr Address kErrorWord = 7000;

  const DeviceProperties& properties() const override { return properties_; }
  Address allocate(std::size_t /*bytes*/) override { return 0; }
  void release(Address /*address*/) noexcept override {}
  void upload(Address /*to*/, std::span<const std::byte> /*from*/) override {}
  void download(std::span<std::byte> /*to*/, Address /*from*/) override {}
  ErrorWord newErrorWord() override { return {&errorWord, kErrorWord}; }
  void synchronize(Stream /*stream*/) override { note("synchronize"); }

  void fetch(std::span<std::byte> to, Address from, Stream /*stream*/) override {
    note(concat("fetch ", from));
    std::memcpy(to.data(), &fetched.at(0), to.size());
    fetched.pop_front();
  }

  KernelHandle load(const KernelImage& image) override {
    note(concat("load ", image.code));
    const std::scoped_lock lock(mutex_);
    return &names_.emplace_back(image.name);
  }

  void launch(const LaunchRequest& request) override {
    const std::vector<std::int64_t> grid(request.grid.begin(), request.grid.end());
    const std::vector<std::int64_t> arguments(request.arguments.begin(), request.arguments.end());
    note(concat(*static_cast<std::string*>(request.kernel), " ", grid, " ", request.threads, " ",
                request.sharedBytes, " ", arguments));
  }

  Address allocate(const BufferRequest& request) override {
    note(concat(request.isOutput ? "output " : "temporary ", request.buffer, " ", request.bytes));
    return 1024 * static_cast<Address>(request.buffer) + misalignment;
  }
  void release(int buffer, Address address) noexcept override {
    note(concat("release ", buffer, " ", address));
  }
  void move(int to, int from) override { note(concat("move ", from, " to ", to)); }
  void finishInput(int buffer) noexcept override { note(concat("finish ", buffer)); }

  std::vector<std::string> log;
  std::deque<std::int64_t> fetched;  ///< What the next fetches give.
  std::int32_t errorWord = 0;
  Address misalignment = 0;

 private:
  void note(std::string entry) {
    const std::scoped_lock lock(mutex_);
    log.push_back(std::move(entry));
  }

  DeviceProperties properties_;
  std::mutex mutex_;
  std::deque<std::string> names_;
};

/// Such as `bad input at 1:13: ...`, or `no error`.
std::string errorOf(const auto& action) {
  try {
    action();
    return "no error";
  } catch (const Error& error) {
    constexpr std::array kKinds = {"bad input", "unsupported", "device", "internal"};
    return concat(kKinds.at(static_cast<std::size_t>(error.kind())), " at ", error.line(), ":",
                  error.column(), ": ", error.what());
  }
}

}  // namespace gpucg::runtime
