#include "cli/worker/entries.hpp"

int main() { return thinmm_worker_main(); }
