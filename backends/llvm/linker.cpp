#include "backends/llvm/linker.h"

#include <array>
#include <csignal>
#include <mutex>
#include <span>
#include <system_error>

#include <lld/Common/Driver.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Signals.h>
#include <llvm/Support/raw_ostream.h>

#include "ir/error.h"

LLD_HAS_DRIVER(elf)

// lld starts every back end and plug-in that LLVM was built with, for optimizations at link time.
// Empty functions in their place keep their code out of the program.
#define GPUCG_ABSENT(name, part) \
  extern "C" void LLVMInitialize##name##part() {}
#include "absent_back_ends.def"
#define HANDLE_EXTENSION(name) \
  llvm::PassPluginLibraryInfo get##name##PluginInfo() { return {}; }
#include <llvm/Support/Extension.def>

namespace gpucg::backends {
namespace {

void check(std::error_code failure) {
  if (!failure) return;
  llvm::SmallString<0> folder;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  badInput({}, "cannot link a kernel in {}: {}; set TMPDIR to a folder with room for files",
           folder.c_str(), failure.message());
}

/// lld knows files only by name.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents = {}) {
    int descriptor = -1;
    check(llvm::sys::fs::createTemporaryFile("gpucg", "o", descriptor, path_));
    remover_.setFile(path_);
    llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
    stream << contents;
    stream.close();
    const std::error_code failure = stream.error();
    stream.clear_error();
    check(failure);
  }

  const char* path() { return path_.c_str(); }

  std::string contents() const {
    const auto buffer = llvm::MemoryBuffer::getFile(path_);
    check(buffer.getError());
    return (*buffer)->getBuffer().str();
  }

 private:
  llvm::SmallString<0> path_;
  llvm::FileRemover remover_;
};

/// On a thread without a large stack for signals, lld would allocate one and leave it there.
class LentSignalStack {
 public:
  explicit LentSignalStack(std::span<std::byte> room) {
    stack_t lent = {};
    lent.ss_sp = room.data();
    lent.ss_size = room.size();
    ::sigaltstack(&lent, &own_);
  }
  LentSignalStack(const LentSignalStack&) = delete;
  LentSignalStack& operator=(const LentSignalStack&) = delete;
  LentSignalStack(LentSignalStack&&) = delete;
  LentSignalStack& operator=(LentSignalStack&&) = delete;
  ~LentSignalStack() { ::sigaltstack(&own_, nullptr); }

 private:
  stack_t own_ = {};
};

}  // namespace

std::string linkShared(std::string_view object) {
  TemporaryFile input(object);
  TemporaryFile output;
  const std::array arguments = {"ld.lld",     "-shared", "--no-undefined", "--threads=1",
                                input.path(), "-o",      output.path()};
  std::string problems;
  llvm::raw_string_ostream messages(problems);
  static std::mutex mutex;  // lld has global state.
  const std::scoped_lock lock(mutex);
  static std::array<std::byte, 1 << 18> room;
  const LentSignalStack stack(room);
  const lld::Result result =
      lld::lldMain(arguments, messages, messages, {{lld::Gnu, &lld::elf::link}});
  // It has put its own signal handlers in the place of the process's.
  llvm::sys::unregisterHandlers();
  ensure(result.retCode == 0, "lld cannot link a kernel: {}", problems);
  return output.contents();
}

}  // namespace gpucg::backends
