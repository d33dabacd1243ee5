// From figures to a verdict.
#pragma once

#include <vector>

#include "perf/result/result.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

// Whether the A/A control's whole interval lies more than 1% from 1.
bool control_is_off(const Result& result);

// The worst verdict of any figure against its floor.
Verdict verdict_of_floors(const Result& result);

// Rejects cold times in which the card's memory could not deliver even one byte for each weight.
std::vector<Rejection> find_impossible_times(const reference::Workload& workload, const Result& result);

// Sets the verdict, and adds the reasons for it and the warnings.
void judge(Result& result);

}  // namespace thinmm::perf
