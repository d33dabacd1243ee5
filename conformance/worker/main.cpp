#include "conformance/worker/serve.hpp"

int main() { return thinmm_worker_main(); }
