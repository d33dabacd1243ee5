#include "harness/client/candidate_file.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

#include "embedded/headers.hpp"
#include "harness/client/process.hpp"
#include "harness/client/worker.hpp"
#include "support/cleanup.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

namespace fs = std::filesystem;
using support::InputError;

// NOLINTBEGIN(concurrency-mt-unsafe): nothing sets the environment
std::string variable_or(const char* name, const std::string& otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}
// NOLINTEND(concurrency-mt-unsafe)

void append_words(std::vector<std::string>& command, const std::string& text) {
  std::istringstream words(text);
  for (std::string word; words >> word;) command.push_back(word);
}

class TemporaryFolder {
 public:
  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  static fs::path make() {
    std::string name = variable_or("TMPDIR", "/tmp") + "/thinmm-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw InputError(name, 0, "cannot make a folder to compile in; set TMPDIR");
    return fs::absolute(name);
  }

  fs::path path_ = make();
  support::Cleanup removal_{[this] {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }};
};

std::string default_nvcc() {
  std::istringstream folders(variable_or("PATH", ""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((folder + "/nvcc").c_str(), X_OK) == 0) return "nvcc";
  }
  return variable_or("CUDA_HOME", "/usr/local/cuda") + "/bin/nvcc";
}

std::string compiler_for(const std::string& extension) {
  if (extension == ".c") return variable_or("CC", "cc") + " -O2 -shared -fPIC -pthread";
  if (extension != ".cu") return variable_or("CXX", "c++") + " -std=c++20 -O2 -shared -fPIC -pthread";
  return variable_or("CUDACXX", default_nvcc()) +
         " -std=c++20 -O3 -shared -Xcompiler=-fPIC -lineinfo --expt-relaxed-constexpr -cudart=shared";
}

// Hopper's wgmma needs the card's own target, sm_90a, which nvcc's -arch=native does not choose.
std::string cuda_target(DeviceKind device) {
  const int capability = device == DeviceKind::kCuda ? probe_gpu().capability : 0;
  const std::string target = capability == 0 ? "90a" : std::to_string(capability) + (capability >= 90 ? "a" : "");
  return "-gencode=arch=compute_" + target + ",code=sm_" + target;
}

CandidateFile compile(const std::string& name, const fs::path& source, DeviceKind device) {
  const auto owner = std::make_shared<TemporaryFolder>();
  const fs::path& folder = owner->path();
  for (const auto& [file, text] : embedded::kHeaders) support::write_file_whole(folder / "thinmm" / file, text);
  const std::string compiled = folder / "candidate.so";
  std::vector<std::string> command;
  append_words(command, compiler_for(source.extension()));
  // Both <thinmm/thinmm.h> and "thinmm.h" are found.
  command.insert(command.end(), {"-I", folder, "-I", folder / "thinmm", source, "-o", compiled, "-lm"});
  if (source.extension() == ".cu") {
    command.insert(command.end(), {cuda_target(device), "-Xlinker=--as-needed", "-lcublasLt", "-lcublas"});
  }
  append_words(command, variable_or("THINMM_CANDIDATE_FLAGS", ""));

  const Finished compiler = run_to_end(command, compile_seconds(), folder);
  if (!compiler.succeeded) {
    throw InputError(name, 0, "does not compile: " + command.front() + " " + compiler.end + "\n" + compiler.output);
  }
  return {name, compiled, owner};
}

}  // namespace

std::string library_path(const std::string& file) {
  const fs::path root = fs::path(support::program_folder()).parent_path();
  const fs::path installed = root / THINMM_INSTALL_LIBDIR / file;
  return fs::exists(installed) ? installed : root / "lib" / file;
}

CandidateFile resolve_candidate(const std::string& argument, DeviceKind device) {
  if (argument.empty()) return {"libthinmm", library_path("libthinmm.so")};
  std::error_code error;
  const fs::file_status status = fs::status(argument, error);
  if (error) throw InputError(argument, 0, error.message());
  if (!fs::is_regular_file(status)) throw InputError(argument, 0, "is not a file");
  const fs::path path = fs::absolute(argument);
  const std::string extension = path.extension();
  for (const char* source : {".cu", ".cpp", ".cc", ".cxx", ".c"}) {
    if (extension == source) return compile(argument, path, device);
  }
  if (extension != ".py" && path.filename().string().find(".so") == std::string::npos) {
    throw InputError(argument, 0, "a candidate is a shared library (.so) or a .cu, .cpp, .c or .py file");
  }
  return {argument, path};
}

}  // namespace thinmm::harness
