// What lib/libthinmm_worker.so exports. Each serves the parent's requests, and returns an exit status.
#pragma once

namespace thinmm::harness {
struct PythonHooks;
}

extern "C" {
// For bin/thinmm-worker.
__attribute__((visibility("default"))) int thinmm_worker_main();
// For thinmm_worker.py, which can load Python candidates too.
__attribute__((visibility("default"))) int thinmm_worker_python_main(const thinmm::harness::PythonHooks* hooks);
}
