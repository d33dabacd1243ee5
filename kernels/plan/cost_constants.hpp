// The cost model's constants, which thinmm-fit-cost rewrites; docs/tuning.md gives the method. They describe an SM, so
// they carry over to other Hopper cards, whose SM count, clusters and bandwidth come from the card.
#pragma once

namespace thinmm {

struct CostConstants {
  double dram_efficiency = 0.9371;
  double sm_bytes_per_ns = 218.8;              // into one SM
  double async_bytes_per_ns = 122.9;           // the same by cp.async
  double l2_bytes_per_ns = 1.847e+04;          // into all of them, where neighbours' requests for one line are merged
  double cluster_l2_bytes_per_ns = 1.365e+04;  // and where neighbours share out K instead
  double load_ns = 990.4;
  double sent_bytes_per_ns = 68.39;
  double stored_bytes_per_ns = 9.787;
  double staged_bytes_per_ns = 3399;

  double stream_start_ns = 2250;
  double packed_start_ns = 1851;
  double plain_start_ns = 2129;
  double cluster_ns = 445.4;
  double peer_ns = 122.5;
  double wave_ns = 1323;

  // Of an SM's issue slots, for one warp's stage in the stream kernel.
  double stream_stage_ns = 1.745;
  double stream_tile_ns = 25.86;
  double stream_token_ns = 0.3694;
  double warps_to_fill_sm = 4.775;

  // For one warpgroup's stage.
  double tensor_ns = 0.01512;  // for each column and unit of width
  double packed_serial_ns = 344.3;
  double packed_decode_ns = 109.1;
  double hidden_serial_ns = 429.5;  // where decoding overlaps wgmma
  double hidden_decode_ns = 2.292;
  double plain_serial_ns = 56.62;
  double plain_operand_ns = 35.2;

  double wide_start_ns = 3007;
  double wide_tensor_ns = 0.01453;
  double wide_lone_gap_ns = 80.05;  // these two for a CTA with one warpgroup
  double wide_lone_serial_ns = 338.5;
  double wide_decode_of_two_ns = 168.2;
  double wide_decode_of_three_ns = 149.6;
  double wide_exposed_share = 0.4786;  // of the tensor cores' time, which decoding does not overlap
  double wide_l2_bytes_per_ns = 1.976e+04;
  double wide_job_ns = 61.59;
  double wide_stored_bytes_per_ns = 19.41;
  double wide_sent_bytes_per_ns = 21.36;
  double wide_cluster_ns = 806.3;
  double wide_crowding = 0.2378;  // how much slower the SMs run when all are busy, as the card's power is limited

  // cuBLASLt's heuristic.
  double cublaslt_start_ns = 5323;
  double cublaslt_sm_flops_per_ns = 6243;
  double cublaslt_sharpness = 2.648;  // of its soft maximum
};

}  // namespace thinmm
