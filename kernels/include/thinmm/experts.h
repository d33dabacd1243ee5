/* A layer of experts, with packed weights:
 *
 *   y[t] = sum over slots s of weights[t][s] * down_e(act(gate_e x[t]) * up_e x[t]),   with e = ids[t][s]
 *
 * Products are summed in FP32. The activation is applied to the FP32 sums, and its product with up is rounded to BF16.
 * A slot's down product may be rounded to BF16, whole or in up to four parts along its sum. The slots are weighted and
 * added in FP32, and rounded once. The same call gives the same bits in every run.
 *
 * thinmm.h's rules hold for structs, errors and non-finite values. */
#ifndef THINMM_EXPERTS_H
#define THINMM_EXPERTS_H

#include "ext.h"

#ifdef __cplusplus
extern "C" {
#endif

enum thinmm_experts_limits {
  THINMM_MAX_EXPERTS = 1024,
  THINMM_MAX_EXPERT_EXTENT = 65536, /* of hidden and of inner */
  THINMM_MAX_TOP_K = 65536
};

typedef enum thinmm_activation {
  THINMM_SILU = 0,
  THINMM_GELU = 1,     /* by the error function */
  THINMM_GELU_TANH = 2 /* its approximation by tanh */
} thinmm_activation;

/* Gate and up are [inner, hidden], and down is [hidden, inner]. */
typedef enum thinmm_expert_matrix { THINMM_GATE = 0, THINMM_UP = 1, THINMM_DOWN = 2 } thinmm_expert_matrix;

typedef struct thinmm_experts_weights {
  uint32_t struct_size;
  uint32_t flags; /* THINMM_HOST and THINMM_BATCH_INVARIANT. Every plan is compact, with that flag or without */
  /* BF16 and contiguous. NULL stands for zeros, so that a loader can update the plan one matrix at a time. */
  const void* gate_up;            /* [experts, 2 * inner, hidden]: each expert's gate, then its up */
  const void* down;               /* [experts, hidden, inner] */
  int64_t experts, hidden, inner; /* hidden and inner are multiples of 8 */
  int32_t activation;             /* thinmm_activation */
  uint32_t reserved;
} thinmm_experts_weights;

/* x and y are BF16 and 16-byte aligned, and their pitches are multiples of 8 below 2^30. */
typedef struct thinmm_experts_call {
  uint32_t struct_size;
  uint32_t reserved;
  const void* x; /* [m, hidden] */
  int64_t m, ldx;
  void* y; /* [m, hidden]; overwritten, never read; overlaps no input and no workspace */
  int64_t ldy;
  /* Both [m, top_k] and contiguous. A slot whose id is -1, or otherwise outside 0 to experts - 1, reads no expert and
   * adds nothing, whatever its weight. An id may repeat. */
  const int32_t* ids;
  const float* weights;
  int64_t top_k;
  /* At least thinmm_experts_workspace_bytes(), 256-byte aligned, and with any contents. Calls that may run at the same
   * time need one each. */
  void* workspace;
  size_t workspace_bytes;
} thinmm_experts_call;

typedef struct thinmm_experts thinmm_experts;

/* Packs the weights for the current device, which must be a Hopper GPU. All of the plan's memory comes from allocator,
 * as in thinmm_prepare_with. Synchronises stream. */
THINMM_API thinmm_status thinmm_experts_prepare(const thinmm_experts_weights* weights,
                                                const thinmm_allocator* allocator, void* stream, thinmm_experts** plan);

/* For calls of exactly this size; 0 for a size that is not valid. It stops growing at 131,072 slots. */
THINMM_API size_t thinmm_experts_workspace_bytes(const thinmm_experts* plan, int64_t m, int64_t top_k);

/* Enqueues the layer, with thinmm_project's promises. Only the device reads ids and weights, so a captured graph
 * follows new ones. */
THINMM_API thinmm_status thinmm_experts_run(const thinmm_experts* plan, const thinmm_experts_call* call, void* stream);

/* As thinmm_release. */
THINMM_API void thinmm_experts_release(thinmm_experts* plan);

/* Of all the matrices together. */
THINMM_API thinmm_status thinmm_experts_get_facts(const thinmm_experts* plan, thinmm_plan_facts* facts);

/* The kernels that serve a call of this size, in a word that stays valid; NULL for a size that is not valid. */
THINMM_API const char* thinmm_experts_route(const thinmm_experts* plan, int64_t m, int64_t top_k);

/* Writes one of an expert's matrices, a thinmm_expert_matrix, bit for bit to out with pitch ld. Enqueued on stream. */
THINMM_API thinmm_status thinmm_experts_unpack(const thinmm_experts* plan, int64_t expert, int32_t matrix, void* out,
                                               int64_t ld, void* stream);

/* Replaces one in place, so graphs captured earlier compute with the new weights. Any weights fit, as it allocates
 * room for their escapes; without the memory, the plan is unchanged. Synchronises stream; no call on the plan may be
 * running on another. */
THINMM_API thinmm_status thinmm_experts_update(thinmm_experts* plan, int64_t expert, int32_t matrix, const void* data,
                                               int64_t ld, void* stream);

#ifdef __cplusplus
}
#endif

#endif
