// A Python file as a candidate. Python hosts the worker (thinmm_worker.py) and hands it callbacks.
#pragma once

#include <memory>
#include <string>

#include "harness/server/serve.hpp"

namespace thinmm::harness {

struct PythonHooks;

std::unique_ptr<Candidate> load_python(const PythonHooks& hooks, const std::string& path, Context& context);

}  // namespace thinmm::harness
