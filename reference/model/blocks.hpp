// One block of each kind of language model, from its section of the config.
#pragma once

#include <cstdint>

#include "reference/model/rank.hpp"

namespace thinmm::reference::model {

using AddBlock = void(Rank& rank, const Config& text, std::int64_t index);

AddBlock add_llama_block;
AddBlock add_llama4_block;
AddBlock add_phi_block;
AddBlock add_mixtral_block;
AddBlock add_qwen_moe_block;
AddBlock add_qwen_hybrid_block;
AddBlock add_qwen_hybrid_moe_block;
AddBlock add_gemma4_block;
AddBlock add_chatglm_block;
AddBlock add_glm_moe_block;
AddBlock add_glm_latent_block;

}  // namespace thinmm::reference::model
