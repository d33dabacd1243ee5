// The encoders of images and sound that come with a language model. The plug-ins pack their linear layers too.
#pragma once

#include <cstdint>

#include "reference/model/rank.hpp"

namespace thinmm::reference::model {

// From the whole config, and the language model's hidden size.
using AddTowers = void(Rank& rank, const Config& config, std::int64_t text_hidden);

AddTowers add_llama4_towers;
AddTowers add_mistral3_towers;
AddTowers add_qwen2_towers;
AddTowers add_qwen25_towers;
AddTowers add_qwen3_towers;
AddTowers add_qwen35_towers;
AddTowers add_gemma3_towers;
AddTowers add_gemma4_towers;

}  // namespace thinmm::reference::model
