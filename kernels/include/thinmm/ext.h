/* What libthinmm offers beyond thinmm.h. A candidate kernel need not implement any of it.
 * Structs follow thinmm.h's rule: zero-initialise them and set struct_size. */
#ifndef THINMM_EXT_H
#define THINMM_EXT_H

#include "thinmm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* "major.minor.patch" */
THINMM_API const char* thinmm_version(void);

/* ---- A plan's weights ---- */

typedef enum thinmm_format {
  THINMM_FORMAT_PLAIN = 0,  /* BF16 as given: packing would not pay */
  THINMM_FORMAT_PACKED = 1, /* BF16 in the lossless 12-bit format */
  THINMM_FORMAT_HI_LO = 2   /* FP32 as two BF16 terms */
} thinmm_format;

typedef struct thinmm_plan_facts {
  uint32_t struct_size;
  int32_t format;          /* thinmm_format */
  uint64_t original_bytes; /* n * k elements of the weights' type */
  uint64_t packed_bytes;   /* the copy that the decode kernels read; 0 if they read the caller's matrix */
  uint64_t owned_bytes;    /* all that the plan allocated */
  uint64_t escapes;        /* weights outside their row's exponent window, counted even if the plan stays plain */
  uint64_t spilled;        /* those of them that did not fit their tile's own records */
  const char* reason;      /* why this format, in a sentence; valid until the plan is updated or released */
} thinmm_plan_facts;

THINMM_API thinmm_status thinmm_get_facts(const thinmm_plan* plan, thinmm_plan_facts* facts);

/* Writes the original weights, bit for bit, to out[n, k] with pitch ld, decoding the packed copy where there is
 * one. Enqueued on stream. */
THINMM_API thinmm_status thinmm_unpack(const thinmm_plan* plan, void* out, int64_t ld, void* stream);

/* Replaces the weights by data[n, k] in place, so graphs captured earlier compute with the new ones. Synchronises
 * stream; no call on the plan may be running on another. Without THINMM_COMPACT such graphs also read the caller's
 * matrix: change that first, and pass the same data and ld as at prepare. THINMM_UNSUPPORTED, with the plan
 * unchanged, where the new weights need more room than the plan has. */
THINMM_API thinmm_status thinmm_update(thinmm_plan* plan, const void* data, int64_t ld, void* stream);

/* ---- The caller's allocator ---- */

typedef struct thinmm_allocator {
  uint32_t struct_size;
  uint32_t reserved;
  void* context;
  /* 256-byte aligned memory (host memory for THINMM_HOST), usable on stream; NULL if there is none. */
  void* (*allocate)(void* context, size_t bytes, void* stream);
  void (*release)(void* context, void* memory);
} thinmm_allocator;

/* thinmm_prepare, taking all of the plan's memory from allocator, whose context must outlive the plan.
 * NULL means the library's own. */
THINMM_API thinmm_status thinmm_prepare_with(const thinmm_weights* weights, const thinmm_allocator* allocator,
                                             void* stream, thinmm_plan** plan);

/* ---- Routes: a kernel and its configuration, named by a word such as "plain:width=64:across=2:split=2" ---- */

/* A route for every compiled kernel that can serve this plan's format, flags and device. A name is valid until the
 * plan is searched or released; NULL past the end. */
THINMM_API size_t thinmm_route_count(const thinmm_plan* plan);
THINMM_API const char* thinmm_route_name(const thinmm_plan* plan, size_t index);

/* Makes every later call take this route, or answer THINMM_UNSUPPORTED where the route cannot serve it (too many
 * rows of x, an odd alignment). NULL returns the choice to the dispatcher. Not thread-safe against other calls on
 * the plan, and not for use inside a graph capture. */
THINMM_API thinmm_status thinmm_force_route(thinmm_plan* plan, const char* name);

/* Each replaces the plan's list of routes with those worth timing for contiguous calls of this size:
 * shapes of our own kernels, best estimate first, or cuBLASLt's configurations with FP32 reductions, in both
 * orientations, its heuristic's first. */
THINMM_API thinmm_status thinmm_search_kernels(thinmm_plan* plan, int64_t m, int64_t rows);
THINMM_API thinmm_status thinmm_search_library(thinmm_plan* plan, int64_t m, int64_t rows);

/* Replaces it with the variants of one route that are worth timing: the same kernel with other hints. Hints that depend
 * on each other form a group and vary together. Groups count from 0, and past the last the list is empty. */
THINMM_API thinmm_status thinmm_search_variants(thinmm_plan* plan, const char* name, size_t group);

typedef struct thinmm_route_choice {
  uint32_t struct_size;
  uint32_t reserved;
  char name[120];
  char reason[256];
} thinmm_route_choice;

/* The route that thinmm_project would take, and why. Only the alignment of the call's pointers matters here, so
 * they may be NULL, and no workspace is needed. */
THINMM_API thinmm_status thinmm_explain_route(const thinmm_plan* plan, const thinmm_call* call,
                                              thinmm_route_choice* choice);

/* ---- Tuning tables ---- */

/* Plans prepared afterwards consult this table, written by `thinmm tune`, before the built-in ones; NULL unloads
 * it. A table for another card than the current device or another table version is refused. The environment
 * variable THINMM_TABLE names a table too; there a refused table is ignored, with a message on stderr. */
THINMM_API thinmm_status thinmm_load_table(const char* path);

#ifdef __cplusplus
}
#endif

#endif
